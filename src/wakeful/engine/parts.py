"""What the engine is made of. The host chooses the parts; tests swap the clock."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from wakeful.activation.checker import Checker
from wakeful.config.home import Home
from wakeful.config.secrets import Secrets
from wakeful.config.settings import LiveSettings
from wakeful.engine.clock import Clock
from wakeful.ledger.ledger import Ledger
from wakeful.processes.scope import Supervisor
from wakeful.runtimes.protocol import Runtime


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
    checker: Checker
    runtimes: Mapping[str, Runtime]
