"""The same spellings of a schedule, by the API, a task file, the form and an import."""

# ruff: noqa: RUF001 (Full-width marks are among the spellings.)

import pytest

from wakeful.errors import WakefulError
from wakeful.web.pages.creating.form import TaskForm

pytestmark = pytest.mark.anyio


@pytest.fixture
def database_url():
    return None


async def apply(world, **keys):
    lines = "".join(f"{key}: {value}\n" for key, value in keys.items())
    (world.workspace / "filed.md").write_text(f"---\nscript: date\n{lines}---\n", encoding="utf-8")
    return (await world.call("apply", path=str(world.workspace / "filed.md")))["items"][0]


async def store_cron(world, name, cron):
    def write(tx):
        [task] = tx.tasks.named(name, 1, None, None)
        task.spec.cron = cron
        tx.tasks.redefine(task)

    await world.engine.ledger.write(write)


async def test_each_interface_takes_the_same_spellings(world):
    typed = {"cron": "０ ＊ * * sat-sun", "jitter": "五分钟", "deadline": "2027年4月1日 下午三点"}
    typed |= {"tz": "Asia/Shanghai"}
    await world.add("called", activeHours="9am-5pm", **typed)
    await apply(world, active_hours="9am-5pm", **typed)
    answers = {"name": "posted", "action": "script", "script": "date", "schedule": "cron"}
    form = TaskForm(answers | typed | {"active-hours": "9am-5pm"})
    await world.call("task add", **form.as_new())
    for name in ("called", "filed", "posted"):
        task = await world.task(name)
        assert [task[key] for key in ("cron", "activeHours", "jitter", "deadline")] == [
            *("0 * * * sat,sun", "09:00-17:00", "5m", "2027-04-01T07:00:00.000Z")
        ]


async def test_an_idle_step_is_refused_but_a_task_that_has_one_still_runs(world):
    with pytest.raises(WakefulError, match="--every 90m"):
        await world.add(cron="*/90 * * * *")
    with pytest.raises(WakefulError, match=r"filed\.md:3: .*--every 90m"):
        await apply(world, cron="*/90 * * * *")

    await apply(world, cron="0 * * * *", tz="UTC")
    await store_cron(world, "filed", "*/90 * * * *")
    await apply(world, cron="*/90 * * * *", tz="UTC", timeout="1m")
    await world.call("task update", id="filed", script="true")
    await world.live_for("2h")
    assert (await world.task("filed"))["schedule"] == "At the start of every hour (UTC)"
    assert await world.story("filed") == ["01:00 schedule completed", "02:00 schedule completed"]
    await apply(world, tz="UTC")
    assert (await world.task("filed"))["cron"] is None


async def test_an_import_keeps_the_slots_that_a_job_had(world):
    jobs = [
        {"key": key, "where": key, "name": key, "choices": {"script": "true", "cron": cron}}
        for key, cron in {"idle": "*/90 * * * *", "backwards": "0 9 * * fri-mon"}.items()
    ]
    imported = await world.call("import", source="crontab", jobs=jobs, tz="UTC")
    [task], [skipped] = imported["items"], imported["skipped"]
    assert (task["cron"], task["losses"]) == ("0 * * * *", [])
    assert "never taken" in task["warnings"][-1]
    assert skipped["code"] == "cron_invalid"  # Crons disagree on what it means.


async def test_an_uneven_step_and_a_zone_with_a_reversed_sign_are_warned_of(world):
    made = await world.call(
        "task add", name="odd", script="true", cron="*/45 * * * *", tz="Etc/GMT+8"
    )
    assert made["task"]["schedule"] == (
        "At minutes 0 and 45 of every hour (Etc/GMT+8, which is UTC-08:00)"
    )
    warnings = " ".join(made["receipt"]["warnings"])
    assert "--every 45m" in warnings
    assert "opposite sign. Zones at UTC+08:00: Asia/Shanghai" in warnings
