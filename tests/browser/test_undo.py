"""Reading and undoing a run's changes, and marking a file as data."""

from playwright.sync_api import expect

from tests.browser.test_creating import press
from tests.support.model_server import call


def confirm(page, label):
    press(page, label)
    page.locator("#confirm").get_by_role("button", name=label).click()


def work(host, model, command):
    host.configure(model.config())
    model.script(call("shell", command=command))
    return host.run_once("agent", prompt="Work")["id"]


def test_a_run_is_undone_and_redone_from_its_page(host, model, page, audit):
    (notes := host.workspace / "<b>notes").write_text("mine\n")
    run = work(host, model, "echo '<i>run' > '<b>notes'; touch later; touch $(seq -f z%g 10)")
    (host.workspace / "later").write_text("edited")
    page.goto(f"/runs/{run}")
    page.locator("#files summary", has_text="<b>notes").click()
    expect(page.locator("#files .diff .good").last).to_have_text("+<i>run")
    audit(page)

    confirm(page, "Undo")
    expect(page.locator("#files .notice")).to_contain_text("later It has been changed since.")
    assert notes.read_text() == "mine\n"
    page.get_by_role("link", name="More files").click()
    expect(page.locator("#files summary")).to_have_count(2)
    confirm(page, "Redo")
    expect(page.get_by_role("button", name="Undo")).to_be_visible()
    assert notes.read_text() == "<i>run\n"


def test_a_held_file_is_marked_as_data_and_unmarked(host, model, page, audit):
    work(host, model, "echo new > chart.png")
    task = host.add(script="cat chart.png")
    page.goto(f"/tasks/{task}")
    audit(page)
    confirm(page, "Mark as data")
    expect(page.locator("#approvals .badge")).to_have_text("Marked as data")
    assert host.run_now(task)["output"] == "new\n"
    press(page, "Remove the mark")
    expect(page.locator("#approvals .badge")).to_have_text("Waits for approval")
