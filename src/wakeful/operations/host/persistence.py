"""What receipts and `status` say of logouts and reboots."""

import os

from wakeful.config.home import Home
from wakeful.domain.types import Model
from wakeful.engine.upkeep.persistence import MARK, outlook


class Persistence(Model):
    outlives_logout: bool
    outlives_reboot: bool
    meaning: str


def persistence(home: Home) -> Persistence:
    return Persistence.model_validate(outlook(home, managed=MARK in os.environ))
