"""How one confined command is started."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    before_exec: Callable[[], None] | None = None
    descriptor: int | None = None
    """What `before_exec` needs. It lasts as long as this does, also if the start is cancelled."""

    def __del__(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
