"""One trial of chats: have people talk to a host, deal the blows, and take the record."""

from contextlib import ExitStack

from tests.faults.chat.blows import Blows, Tripwire
from tests.faults.chat.inquest import take_record
from tests.faults.chat.services import Slack, Telegram
from tests.faults.chat.workload import Workload
from tests.faults.machine import Disk, adopt_orphans, kill_family
from tests.faults.stores import on_postgres, on_sqlite
from tests.support.host import Host
from tests.support.model_server import ModelServer


def trial(folder, given):
    adopt_orphans()
    with ExitStack() as stack:
        host, seed = Host(folder), given.seed
        disk, tripwire = stack.enter_context(Disk(host)), Tripwire(host)
        host.env |= {"SABOTAGE": "1"} if given.sabotage else {}
        store = stack.enter_context(on_postgres(seed) if given.postgres else on_sqlite(host))
        model, *servers = (stack.enter_context(it()) for it in (ModelServer, Telegram, Slack))
        stack.callback(kill_family)
        work = Workload(seed, given.chat, host, model, servers, store.config)
        work.begin()
        blows = Blows(seed, host, model, work, disk, store, tripwire)
        with store.faulty(blows.dealt):
            blows.deal(given.kills)
        work.go_on_to(1)
        setting = f"{type(store).__name__}, disk: {disk.kind}"
        patience = 5 if given.sabotage else 90
        return take_record(host, work, model, store.engine(), blows, setting, patience)
