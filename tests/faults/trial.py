"""One trial: set a host to work, deal the blows, and take the record."""

from contextlib import ExitStack

from tests.faults.blows import Blows
from tests.faults.inquest import take_record
from tests.faults.machine import Disk, SteppedClock, adopt_orphans, kill_family
from tests.faults.workload import Inbox, Workload
from tests.support.host import Host
from tests.support.model_server import ModelServer
from wakeful.ledger.connect import read_only_sqlite_engine


def trial(folder, seed, kills):
    adopt_orphans()
    with ExitStack() as stack:
        host = Host(folder)
        disk, clock = stack.enter_context(Disk(host)), SteppedClock(host)
        stack.callback(kill_family)
        model, inbox = stack.enter_context(ModelServer()), stack.enter_context(Inbox())
        work = Workload(host, model, inbox)
        work.begin()
        blows = Blows(seed, host, model, work, clock, disk)
        blows.deal(kills)
        database = read_only_sqlite_engine(str(host.home / "wakeful.db"))
        return take_record(
            host, work, database, now=clock.now, blows=blows.dealt, setting=f"disk: {disk.kind}"
        )
