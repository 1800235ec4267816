"""A refused host shows under Needs attention, where one click allows it."""

from playwright.sync_api import expect

from tests.support.model_server import call, report
from tests.support.web_server import WebServer


def test_one_click_allows_a_refused_host(host, model, page, browse):
    host.configure(model.config())
    with WebServer() as site:
        url, address = site.serve("/", "Hello"), site.url.removeprefix("http://")
        odd = call("fetch", url="http://<img src=x>.test/") + call("fetch", url="http://ads.test/")
        steps = [call("fetch", url=url) + odd, report()]
        task = host.add("Intranet", prompt="Read it", network="listed", allowHost=["old.test"])
        model.script(*steps)
        run = host.run_now(task)

        row = page.locator("#attention .refusal")
        expect(row).to_contain_text("Private address")
        expect(row).to_contain_text("<img src=x>.test")
        expect(row.get_by_role("button", name="Allow")).to_have_count(2)
        phone = browse(host, phone=True, locale="zh-CN")
        phone.goto("/refusals")
        expect(phone.get_by_role("button", name=f"允许 {address}")).to_be_visible()
        phone.goto("/")
        name = phone.locator("#attention code", has_text="ads.test").bounding_box()
        button = phone.get_by_role("button", name="允许 ads.test").bounding_box()
        assert button["y"] < name["y"] < button["y"] + button["height"]
        row.get_by_role("button", name=f"Allow {address}").click()
        expect(row).not_to_contain_text(address)
        assert host.task(task)["allowHost"] == [address, "old.test"]

        model.script(*steps)
        host.run_now(task)
        assert len(site.visits) == 1

    page.goto(f"/runs/{run['id']}")
    expect(page.locator("#connections li", has_text=address)).to_contain_text("Refused")
    page.goto(f"/tasks/{task}")
    page.locator("#refusals").get_by_role("button", name="Dismiss").click()
    expect(page.locator("#refusals")).to_have_count(0)


def test_allowing_warns_that_a_task_file_will_undo_it(host, model, browse):
    host.configure(model.config())
    file = host.workspace / "brief.md"
    file.write_text("---\nnetwork: listed\n---\nRead")
    host.cli("apply", str(file))
    model.script(call("fetch", url="http://news.test/"), report())
    host.run_now("brief")
    page = browse(host, phone=True, locale="zh-CN")
    page.goto("/refusals")
    page.get_by_role("button", name="允许 news.test").click()
    expect(page.locator(".toast")).to_contain_text(f"该任务来自 {file}")
    assert host.task("brief")["allowHost"] == ["news.test"]
