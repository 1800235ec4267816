"""What the engine is made of. The host chooses the parts; tests swap the clock."""

from dataclasses import dataclass, field

from wakeful.activation.checker import Checker
from wakeful.channels.router import ChannelRouter
from wakeful.config.home import Home
from wakeful.config.masking import Masker
from wakeful.config.secrets import Secrets
from wakeful.config.settings_file import LiveSettings
from wakeful.delivery.routes import Routes
from wakeful.domain.spec import TaskSpec
from wakeful.engine.clock import Clock
from wakeful.engine.company import Company
from wakeful.engine.running.budgets import Budgets
from wakeful.ledger.ledger import Ledger
from wakeful.processes.scope import Supervisor
from wakeful.runtimes.registry import Runtimes


@dataclass(frozen=True)
class Parts:
    name: str
    url: str
    owner_token: str = field(repr=False)
    home: Home
    settings: LiveSettings
    secrets: Secrets
    clock: Clock
    ledger: Ledger
    supervisor: Supervisor
    budgets: Budgets
    checker: Checker
    router: ChannelRouter
    routes: Routes
    runtimes: Runtimes
    company: Company

    @property
    def address(self) -> str:
        """Where other people and services reach this host."""
        return self.settings.get().public_url or self.url

    @property
    def mask(self) -> Masker:
        """For text that comes from outside any run."""
        return Masker(self.secrets.every_value())

    @property
    def labels(self) -> list[str]:
        """What --host may say to mean this host."""
        return [self.name.lower(), *self.settings.get().host_labels]

    def signing_key(self) -> str:
        """For links and sign-ins, which any host of a fleet must accept."""
        return self.company.signing_key or self.owner_token

    def warm_channels(self, spec: TaskSpec) -> None:
        """Get ready to send a result that is sure to come soon."""
        for name in self.routes.for_results(spec) if spec.deliver_when != "failure" else ():
            if channel := self.routes.channels.get(name):
                self.router.warm(channel.url)
