"""Text that looks like markup, or is very long, stays text and stays on a phone's screen."""

import shlex

from tests.support.host import eventually
from tests.support.model_server import call, error, report, text

NAME = """<i id=odd>"{x}' שלום """ + "W" * 50
TEXT = (
    f"{NAME}{'W' * 200} </textarea></pre><script>document.title='odd'</script> {{{{7*7}}}} %s\n\n"
    "![picture](http://127.0.0.1:1/p.png) [link](javascript:alert(1)) <img src=x id=odd> `<b>`"
)
WHAT_IS_WRONG = """() => [
  ...document.querySelectorAll("#odd, main img, main script, [href^=javascript]"),
  ...(document.documentElement.scrollWidth > 390 ? [...document.querySelectorAll("main *")] : [])
    .filter((it) => it.getBoundingClientRect().right > 390 || it.scrollWidth > 390).slice(-2),
].map((it) => it.outerHTML.slice(0, 200))"""


def fill(host, model):
    """Put it wherever a person, a model or a program can, and give the pages that show it."""
    (folder := host.workspace / NAME).mkdir()
    channel, tag = "c" * 40, "t" * 40
    host.call("channel add", name=channel, url=f"file://{host.workspace}/out")
    host.call("token create", name=NAME, scopes=["read"])
    agent = host.call("agent create", workspace=str(folder), name=NAME)["agent"]["agentId"]
    model.script(text(TEXT) + call("read_file", path=TEXT), report(TEXT, output=TEXT))
    fields = {"prompt": TEXT, "cron": "@daily", "tags": [tag], "workspace": str(folder)}
    run = host.run_once(NAME, deliver=[channel], hold="always", **fields)
    task, draft = run["taskId"], host.delivered(run, "held")["id"]
    model.script(text(TEXT))
    host.call("task comment", id=task, body=TEXT)
    eventually(lambda: host.call("session state", id=run["sessionId"])["state"] == "idle")
    model.script(error(400, TEXT))
    failed = host.run_now(task)["id"]
    complains = f"printf %s {shlex.quote(TEXT)} >&2; exit 1"
    script = host.run_once(f"{NAME} 2", script=complains)["id"]
    watch = host.add(f"{NAME} 3", message=TEXT, every="1h", watchCommand=complains)
    host.cli("task", "check-now", watch)
    model.script(text(TEXT))
    goal = host.call("goal create", agent=agent, objective=TEXT, maxTurns=1)["goal"]
    eventually(lambda: host.call("session state", id=goal["sessionId"])["state"] == "idle")
    record = host.call("record create", text=f"{TEXT} #{tag}")["record"]["id"]
    thing = host.call("thing create", name="W" * 60, summary=TEXT)["thing"]["id"]
    host.call("thing link", name=thing, target=record, note=NAME)
    host.call("memory add", text=TEXT)
    host.call("profile update", name="default", userNotes=TEXT, persona=TEXT)
    return [
        *("/", "/tasks", f"/tasks/{task}", f"/tasks/{task}/edit", f"/tasks/{task}/trials"),
        *(f"/tasks/{watch}", f"/runs/{run['id']}", f"/runs/{failed}", f"/runs/{script}", "/new"),
        *("/outbox", "/outbox?status=all", f"/outbox/{draft}", "/calendar", "/usage", "/goals"),
        *("/agents", f"/agents/{agent}", "/sessions?tasks=1", f"/sessions/{goal['sessionId']}"),
        *("/records", f"/records/{record}", "/things", f"/things/{thing}", "/memory"),
        *("/memory/notes", "/settings/channels", "/settings/tokens", "/sessions?query=picture"),
    ]


def test_odd_text_is_only_text_on_every_page(new_host, model, browse):
    new_host.configure(model.config())
    paths, page = fill(new_host.start(), model), browse(new_host, phone=True)
    wrong = {}
    for path in paths:
        page.goto(path)
        wrong[path] = page.evaluate(WHAT_IS_WRONG)
    assert not (found := [f"{path}: {it}" for path in paths for it in wrong[path]]), "\n".join(
        found
    )
