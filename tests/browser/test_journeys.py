"""The main ways through Home, the tasks, a task and a run."""

import pytest
from playwright.sync_api import expect

from tests.support import acp_agent
from tests.support.host import Host
from tests.support.lived_in import live_in
from tests.support.model_server import Hang, call, report, text


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def confirm(page, name):
    press(page.locator("#confirm"), name)


def test_run_watch_it_live_and_talk_on(host, model, page):
    host.configure(model.config())
    thinking = Hang(text("## Two files\n\nBoth are **fine**.") + report("Looked at two files"))
    model.script(text("Let me look.") + call("list_files", path="."), thinking)
    page.goto(f"/tasks/{host.add('Review', prompt='Review the folder')}")
    press(page, "Run now")
    log = page.get_by_role("log")
    expect(log).to_contain_text("list_files")
    expect(log).to_contain_text("Working…")
    page.get_by_label("Continue the conversation").fill("And the third?")

    thinking.release()
    expect(page.locator("#result")).to_contain_text("Looked at two files")
    expect(page.locator("#machinery")).to_contain_text("Completed")
    model.script(text("There is no third."))
    press(page, "Send")
    expect(log).to_contain_text("There is no third.")
    expect(log).to_contain_text("Let me look.")


def test_answer_an_agents_question_from_home(host, page, tmp_path):
    host.configure(acp_agent.config(tmp_path))
    agent = host.call("agent create", workspace=str(host.workspace), runtime="scripted")["agent"]
    host.call("agent update", id=agent["agentId"], permission_mode="read-only")
    prompt = acp_agent.script(acp_agent.ask("execute", title="make"), acp_agent.say("Made"))
    turn = host.call("session start", agent=agent["agentId"], prompt=prompt)["run"]
    page.get_by_role("link", name="Answer it").click()
    page.locator(".answers button").first.click()
    expect(page.locator("#machinery")).to_contain_text("Completed")
    assert "Made" in host.call("run get", id=turn["id"])["run"]["output"]


def test_cancel_a_run(host, page):
    run = host.run_now(host.add(script="echo Begun; sleep 60"), wait=False)
    page.goto(f"/runs/{run['id']}")
    expect(page.get_by_role("log")).to_contain_text("Begun")
    press(page, "Cancel run")
    confirm(page, "Cancel run")
    expect(page.locator("#machinery")).to_contain_text("Cancelled")


def test_fail_mend_and_read_the_result(host, page):
    host.run_once("Backup", script="cat volume")
    attention, results = page.locator("#attention"), page.locator("#results")
    expect(attention).to_contain_text("Backup")
    (host.workspace / "volume").write_text("Saved **12** files")
    press(attention, "Retry")
    expect(page.get_by_text("Nothing needs you.")).to_be_visible()
    expect(results.locator(".unread")).to_contain_text("Saved 12 files")

    results.get_by_role("link", name="Backup").click()
    expect(page.locator("#output strong")).to_have_text("12")
    expect(page.locator("#changes .good")).to_contain_text("Saved **12** files")
    expect(page.locator("#mark-read")).to_have_count(0)
    page.goto("/")
    expect(results.locator("li:not(.unread)")).to_contain_text("Backup")


def test_approve_a_draft_from_home(host, receiver, page):
    channel = host.add_channel("team", receiver)
    run = host.run_once("Update", script="echo Dear all", hold="always", deliver=[channel])
    press(page.locator("#attention"), "Approve")
    expect(page.locator("#attention")).to_have_count(0)
    assert host.delivered(run, "sent")["text"].strip() == "Dear all"


def test_a_delivery_that_failed_stays_until_it_is_given_up(host, page):
    (host.workspace / "taken").touch()
    host.call("channel add", name="folder", url=f"file://{host.workspace}/taken/out")
    host.delivered(host.run_once(script="echo Hello", deliver=["folder"]), "failed")
    attention = page.locator("#attention")
    expect(attention).to_contain_text("Did not reach folder")
    for delivery in host.call("task overview")["deliveries"]:
        press(attention.locator(f"#{delivery['id']}"), "Let it go")
    expect(attention).to_have_count(0)


def test_comment_and_the_agent_hears(host, model, page):
    host.configure(model.config())
    page.goto(f"/tasks/{host.run_once(prompt='Write the brief')['taskId']}")
    page.get_by_label("Comment", exact=True).fill("Leave out the weather")
    press(page, "Comment")
    expect(page.locator("#comments .prose")).to_have_text("Leave out the weather")
    expect(page.get_by_label("Comment", exact=True)).to_have_value("")
    model.wait_for(2)
    assert b"Leave out the weather" in model.requests[1].raw


def test_filter_then_act_on_many_and_on_one(host, page):
    ids = [host.add(f"Job {n}", script="true", tags=["ops"] * (n < 2)) for n in range(3)]
    page.goto("/tasks")
    page.get_by_label("Tag").select_option("ops")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_label("Select all").check()
    expect(page.locator("#bulk")).to_contain_text("2 selected")
    press(page.locator("#bulk"), "Archive")
    confirm(page, "Archive")
    expect(page.get_by_text("No task matches")).to_be_visible()
    assert [host.task(it)["status"] == "archived" for it in ids] == [True, True, False]

    page.get_by_role("link", name="Archived").click()
    row = page.locator(f"#{ids[0]}")
    row.get_by_label("More for").click()
    press(row, "Delete")
    confirm(page, "Cancel")
    row.get_by_label("More for").click()
    press(row, "Restore")
    expect(row).to_have_count(0)
    page.goto(f"/tasks/{ids[0]}")
    for step in ("Stop", "Start", "Stop"):
        press(page, step)
    page.get_by_label("More").click()
    press(page, "Delete")
    confirm(page, "Delete")
    expect(page).to_have_url("/tasks")
    expect(page.locator("tbody tr")).to_have_count(1)


def test_snooze_a_task_and_quieten_a_channel(host, page):
    task = host.add(script="true", cron="0 9 * * *")
    page.goto(f"/tasks/{task}")
    press(page, "Snooze")
    press(page, "For a day")
    press(page, "End the snooze")
    expect(page.get_by_text("Snoozed until")).to_have_count(0)
    press(page, "Snooze")
    page.get_by_label("Until").fill("2099-01-01T08:00")
    press(page.locator("#snooze"), "Snooze")
    expect(page.get_by_text("Snoozed until")).to_contain_text("2099")

    host.call("channel add", name="notes", url=f"file://{host.workspace}/notes")
    page.goto("/settings/channels")
    row = page.locator("#channel-notes")
    press(row, "Quiet hours")
    row.get_by_role("textbox", name="Quiet hours").fill("10pm-7am")
    press(row, "Save")
    expect(row).to_contain_text("Quiet hours 22:00-07:00")
    press(row, "Quiet hours")
    press(row, "Send at any hour")
    expect(row).not_to_contain_text("22:00-07:00")


def test_pause_and_resume(host, page):
    host.add(script="true")
    press(page, "Pause all")
    page.get_by_label("Until").fill("2001-01-01T08:00")
    press(page, "Pause")
    expect(page.get_by_role("alert")).to_contain_text("has passed")
    page.get_by_label("Until").fill("2099-01-01T08:00")
    press(page, "Pause")
    expect(page.get_by_text("All tasks are paused.")).to_contain_text("1 Jan 2099 08:00")
    press(page, "Resume all")
    expect(page.get_by_text("All tasks are paused.")).to_have_count(0)


def test_nobodys_text_is_markup_or_is_fetched(host, page):
    trick = f'<img src="{host.url}/seen"> ![x]({host.url}/seen) <b id="bold">'
    (host.workspace / "said").write_text(trick)
    run = host.run_once(trick, script="cat said")
    host.call("task comment", id=run["taskId"], body=trick)
    asked = []
    page.on("request", lambda it: asked.append(it.url))
    for path in ("/", "/tasks", f"/tasks/{run['taskId']}", f"/runs/{run['id']}"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text('<b id="bold">')
        expect(page.locator("main img, #bold")).to_have_count(0)
    assert f"{host.url}/seen" not in asked


@pytest.fixture(scope="module")
def lived_in(tmp_path_factory):
    with Host(tmp_path_factory.mktemp("lived-in")) as host:
        host.ids = live_in(host)
        yield host


def test_each_mark_of_a_timeline_explains_itself(lived_in, browse):
    page = browse(lived_in)
    page.goto(f"/tasks/{lived_in.ids['Release watch']}")
    for lane, said in [
        ("checks", "checked and quiet"),
        ("gaps", "were missed"),
        ("downtime", "The host was down from"),
        ("runs", "It fired."),
    ]:
        page.locator(f"svg.{lane} a").first.click()
        expect(page.locator("#explanation")).to_contain_text(said)
    page.get_by_text("Checkpoint, revision").click()
    expect(page.locator("#detector pre")).to_contain_text('"latest": "18.2"')
    page.get_by_role("link", name="Open the run").click()
    expect(page.locator("#output")).to_contain_text("Version 18.2 is out.")


@pytest.mark.parametrize(
    "options",
    [{"locale": "zh-CN"}, {"color_scheme": "dark", "phone": True}],
    ids=["wide-light-chinese", "narrow-dark"],
)
def test_every_page_is_accessible_and_fits(lived_in, browse, audit, options):
    page = browse(lived_in, **options)
    tasks = [lived_in.ids[name] for name in ("Morning brief", "Release watch", "Nightly backup")]
    runs = [lived_in.task(task)["lastRun"]["id"] for task in tasks]
    for path in ["/", "/tasks", *(f"/tasks/{it}" for it in tasks), *(f"/runs/{it}" for it in runs)]:
        page.goto(path)
        audit(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def test_a_failing_check_needs_attention_until_it_works(host, page):
    task = host.add("Prices", message="New!", every="1h", watchCommand="cat prices")
    host.cli("task", "check-now", task)
    row = page.locator(f"#attention #check-{task}")
    expect(row).to_contain_text("Its check failed")
    failing = host.call("task list", all=True, failing=True, summary=True)
    assert [it["id"] for it in failing["items"]] == [task]
    assert failing["summary"]["counts"]["failing"] == 1
    (host.workspace / "prices").write_text("12")
    press(row, "Check again")
    expect(row).to_have_count(0)
