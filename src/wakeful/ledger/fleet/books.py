"""The fleet's part of the ledger, within one transaction."""

from wakeful.ledger.books import Books
from wakeful.ledger.fleet.errands import Errands
from wakeful.ledger.fleet.files import Baselines, Files
from wakeful.ledger.fleet.hosts import Hosts
from wakeful.ledger.fleet.jobs import Jobs
from wakeful.ledger.fleet.placement import Keepers, Needs
from wakeful.ledger.fleet.spans import Spans


class FleetBooks:
    def __init__(self, books: Books) -> None:
        connection, touched = books.connection, books.touched
        self.hosts = Hosts(connection, touched)
        self.jobs = Jobs(connection, touched)
        self.needs = Needs(connection, touched)
        self.keepers = Keepers(connection)
        self.files = Files(connection, touched)
        self.baselines = Baselines(connection)
        self.spans = Spans(connection)
        self.errands = Errands(connection, touched)
