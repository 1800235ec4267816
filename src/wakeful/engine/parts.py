"""TEMPORARY: the old bag, until its last user asks for what it needs."""

from dataclasses import dataclass

from wakeful.activation.checker import Checker
from wakeful.channels.router import ChannelRouter
from wakeful.config.home import Home
from wakeful.config.masking import Masker
from wakeful.config.secrets import Secrets
from wakeful.config.settings import LiveSettings
from wakeful.delivery.routes import Routes
from wakeful.engine.budgets import Budgets
from wakeful.engine.clock import Clock
from wakeful.engine.cluster import Cluster
from wakeful.engine.identity import Identity, Signing
from wakeful.engine.preparing.preflight import Preflight
from wakeful.engine.upkeep.copies import UndoCopies
from wakeful.ledger.ledger import Ledger
from wakeful.runtimes.registry import Runtimes


@dataclass
class Parts:
    identity: Identity
    signing: Signing
    home: Home
    settings: LiveSettings
    secrets: Secrets
    clock: Clock
    ledger: Ledger
    budgets: Budgets
    checker: Checker
    router: ChannelRouter
    routes: Routes
    runtimes: Runtimes
    cluster: Cluster
    preflight: Preflight
    copies: UndoCopies

    def __post_init__(self) -> None:
        self.name, self.url = self.identity.name, self.identity.url
        self.owner_token, self.signing_key = self.identity.owner_token, self.signing.key
        self.company = self.cluster

    @property
    def address(self) -> str:
        return self.identity.address

    @property
    def mask(self) -> Masker:
        return Masker(self.secrets.every_value())

    @property
    def labels(self) -> list[str]:
        return self.identity.labels
