"""Whatever shortcut a list takes, it gives what reading every task would."""

import random
from collections import Counter
from datetime import UTC, datetime

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, Table

from wakeful.domain import lifecycle
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import TaskStatus
from wakeful.ledger import connect
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.tables import task_filter
from wakeful.ledger.tables.memories import Record
from wakeful.ledger.tables.task_batches import TaskRows
from wakeful.ledger.tables.task_filter import Filter
from wakeful.ledger.tables.tasks import definition_columns, state_columns

pytestmark = pytest.mark.anyio
NOW = datetime(2027, 3, 1, 8, tzinfo=UTC)
FOLDERS = ("/a", "/a/b", "/a-b", "/A", "/ab")
WORDS = ("Straße", "早报提醒", 'say "hi"', "50%_off", "a OR b", "brief", "\\d*")


def any_spec(dice):
    script = " ".join(dice.sample(WORDS, 2))
    return TaskSpec(name=dice.choice(WORDS), script=script, workspace=dice.choice(FOLDERS))


def churn(tx, dice):
    kept = [lifecycle.create(any_spec(dice), NOW) for _ in range(40)]
    for task in kept[:20]:
        tx.tasks.add(task)
    tx.task_batches.add(TaskRows.of(task, NOW) for task in kept[20:])
    for task in dice.choices(kept, k=40):
        task.status = dice.choice([TaskStatus.RUNNING, TaskStatus.ARCHIVED])
        tx.tasks.save(task)
    for task in dice.sample(kept, 15):
        task.spec = any_spec(dice)
        tx.tasks.redefine(task)
    for task in (reworded := dice.sample(kept, 15)):
        task.spec = any_spec(dice)
    tx.task_batches.replace(TaskRows.of(task, NOW) for task in reworded)
    for _ in range(10):
        tx.tasks.delete(kept.pop(dice.randrange(len(kept))).id)
    return kept[::-1]


def matches(task, status, text):
    held = f"{task.spec.name}\n{task.spec.script}".casefold()
    shown = task.status is status if status else task.status is not TaskStatus.ARCHIVED
    return shown and (text is None or text == task.id or text.casefold() in held)


async def test_lists_and_counts_keep_up_with_changes(tmp_path, database_url, monkeypatch):
    monkeypatch.setattr(task_filter, "_COMMON", 12)  # Some of the words are commoner, some rarer.
    ledger, dice = Ledger(str(tmp_path / "wakeful.db"), database_url), random.Random(3)
    tasks = await ledger.write(lambda tx: churn(tx, dice))

    def compare(tx):
        assert tx.tasks.counts() == Counter(task.status for task in tasks)
        for text in (None, *WORDS, "STRASSE", "早报", '"', "ief\0", "nowhere", tasks[0].id):
            for status in (None, TaskStatus.RUNNING, TaskStatus.ARCHIVED):
                found = [task for task in tasks if matches(task, status, text)]
                here = [task.id for task in found if task.spec.workspace in ("/a", "/a/b")]
                which = Filter(status, text=text, within="/a")
                assert [task.id for task in tx.tasks.page(50, None, which).items] == here
                assert tx.tasks.count_elsewhere(which) == len(found) - len(here)

    await ledger.read(compare)
    await ledger.close()


async def test_the_tasks_of_an_older_ledger_are_found_too(tmp_path, database_url):
    path = str(tmp_path / "wakeful.db")
    spec = TaskSpec(name="pricing", script="true", workspace="/a", record_id="rec_1")
    task = lifecycle.create(spec, NOW)
    task.status, task.state.failing_since = TaskStatus.RUNNING, NOW
    row = state_columns(task) | definition_columns(spec)
    row |= {"id": task.id, "state": task.state.model_dump_json()}
    row |= dict.fromkeys(("created_at", "updated_at", "anchor"), 0)
    del row["record_id"], row["failing_since"]
    engine = connect.postgres_engine(database_url) if database_url else connect.sqlite_engine(path)
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "wakeful.ledger:migrations")
        command.upgrade(config, "0008")
        connection.execute(Table("tasks", MetaData(), autoload_with=connection).insert(), row)
    engine.dispose()

    def look(tx):
        tx.records.add(Record(id="rec_1", text="A note", tags=[], created_at=NOW))
        assert tx.records.get("rec_1").task_ids == [task.id]
        assert tx.tasks.counts() == {"running": 1}
        for which in (Filter(text="prici"), Filter(within="/a"), Filter(failing=True)):
            assert tx.tasks.count(which) == 1

    ledger = Ledger(path, database_url)
    await ledger.write(look)
    await ledger.close()
