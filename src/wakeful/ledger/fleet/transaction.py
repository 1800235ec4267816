"""The fleet's part of the ledger, within one transaction."""

from wakeful.ledger.fleet.errands import Errands
from wakeful.ledger.fleet.files import Baselines, Files
from wakeful.ledger.fleet.hosts import Hosts
from wakeful.ledger.fleet.jobs import Jobs
from wakeful.ledger.fleet.placement import Keepers, Needs
from wakeful.ledger.fleet.spans import Spans
from wakeful.ledger.transaction import Reader


class FleetTransaction:
    def __init__(self, tx: Reader) -> None:
        connection, touched = tx.connection, tx.touched
        self.hosts = Hosts(connection, touched)
        self.jobs = Jobs(connection, touched)
        self.needs = Needs(connection, touched)
        self.keepers = Keepers(connection)
        self.files = Files(connection, touched)
        self.baselines = Baselines(connection)
        self.spans = Spans(connection)
        self.errands = Errands(connection, touched)
