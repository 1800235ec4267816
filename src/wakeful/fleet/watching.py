"""Dividing the tasks that wait for file events among the hosts."""

from wakeful.domain.host import Need, Timing
from wakeful.domain.task import Task
from wakeful.engine.engine import Engine
from wakeful.fleet.abilities import can
from wakeful.fleet.placing import Left, Placing
from wakeful.ledger.fleet.transaction import FleetTransaction
from wakeful.ledger.transaction import Reader, Transaction


class Watching:
    def __init__(self, engine: Engine, timing: Timing) -> None:
        self._engine = engine
        self._timing = timing
        self._left: Left = {}

    async def follow(self) -> None:
        """Listen for the file events that fall to this host."""
        engine = self._engine
        ours, loose, with_baseline = await engine.ledger.read(self._look)
        if loose:
            ours += await engine.ledger.write(lambda tx: self._take(tx, loose))
        if not engine.dispatcher.stopping:
            engine.dispatcher.listen_for(ours, unseen={task.id for task in ours} - with_baseline)

    def _look(self, tx: Reader) -> tuple[list[Task], list[str], set[str]]:
        """The tasks that stay ours, those that may change hands, and all that have a baseline."""
        if not (tasks := tx.tasks.woken_by_files()):
            return [], [], set()
        fleet, name = FleetTransaction(tx), self._engine.parts.name
        needs = {task.id: Need.of_work(task.spec).key for task in tasks}
        keepers, answers = fleet.keepers.among(needs), fleet.needs.answers({*needs.values()})
        ours, loose = [], []
        for task in tasks:
            if keepers.get(task.id) == name and can(answers[needs[task.id]], name):
                ours.append(task)
            elif keepers.get(task.id) in (None, name):
                loose.append(task.id)
        return ours, loose, tx.events.with_baseline()

    def _take(self, tx: Transaction, task_ids: list[str]) -> list[Task]:
        placing = Placing(tx, self._engine.parts, self._timing, self._left)
        keepers = FleetTransaction(tx).keepers.among(task_ids)
        tasks = filter(None, map(tx.tasks.get, task_ids))
        taken = [task for task in tasks if placing.keeps(task, keepers.get(task.id))]
        self._left = placing.left
        return taken
