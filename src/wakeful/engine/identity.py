"""Who this host is, and where it is reached."""

from dataclasses import dataclass, field
from datetime import datetime

from wakeful.config.settings import LiveSettings
from wakeful.engine.cluster import Cluster


@dataclass(frozen=True)
class Identity:
    name: str
    url: str
    owner_token: str = field(repr=False)
    started_at: datetime
    settings: LiveSettings

    @property
    def address(self) -> str:
        """Where other people and services reach this host."""
        return self.settings.get().public_url or self.url

    @property
    def labels(self) -> list[str]:
        """What --host may say to mean this host."""
        return [self.name.lower(), *self.settings.get().host_labels]


@dataclass(frozen=True)
class Signing:
    identity: Identity
    cluster: Cluster

    def key(self) -> str:
        """For links and sign-ins, which any host of a fleet must accept."""
        return self.cluster.signing_key or self.identity.owner_token
