"""A baseline from before checkpoints named their form loses no news and makes none.

`old_baselines.json` has the state and the hint that such a host stored for each first reply here.
"""

import json
from pathlib import Path

import pytest

from tests.activation.test_feeds import rss
from wakeful.activation.baselines import digest, state_file
from wakeful.domain.trigger import Checkpoint

pytestmark = pytest.mark.anyio

HTML, XML = "text/html", "application/xml"
SECRETS = {"KEY": "hunter2"}
SHOP = "<table><tr><td>Tea<td>3</table><img alt=Leaf><noscript>Hi</noscript><p>hunter2<p>"
# The kind, selector and content type; a reply, with a place for a value; two values; their news.
CASES = {
    "words": ("url", None, HTML, "<p>Tea<p>{}", "a", "<a href=//a.test>b</a>", "b <http://a.test>"),
    "markup": ("url", None, HTML, SHOP + "{}", "a", "<a href=//a.test>b</a>", "b <http://a.test>"),
    "in a file": ("url", None, HTML, SHOP + "long " * 500 + "<p>{}", "a", "b", "-a\n+b"),
    "links": ("url", "li", HTML, "<li><a href=/1>{}</a>", "a", "b", "-a\n+b"),
    "garbled": ("url", None, f"{HTML}; charset=latin1", "\udc80 {}", "5", "4", "4"),
    "undecodable": ("url", None, "text/csv; charset=utf-8", "a,{}", "\udce5", "\udcf1", "⟨F1⟩"),
    "attribute": ("url", "meta", HTML, "<meta content={}>", "5.00", "4.00", "4.00"),
    "empty": ("url", "p", HTML, "<p class=box>{}", "", "Alert", "+Alert"),
    "xml": ("url", "b", XML, "<a><b c='1'>{}</b></a>", "5", "4", "-5\n+4"),
    "json": ("url", None, "application/json", "[0.10000000000000001, {}]", "5", "4", "+ 4"),
    "feed": ("feed", None, XML, rss(["1 /1 A a Mon", "{0} /{0} B b Tue"]), "2", "3", "/3"),
    "no ids": ("feed", None, XML, rss(["_ /1 \udc80 a Mon", "_ {} B b Tue"]), "/2", "/3", "/3"),
    "one id": ("feed", None, XML, rss(["N/A /1 A a Mon", "N/A {} B b Tue"]), "/2", "/3", "/3"),
}


def publish(web, name, value, after=""):
    _, _, content_type, template, *_ = CASES[name]
    body = (template.format(value) + after).encode(errors="surrogateescape")
    return web.serve("/", body, content_type, headers={"ETag": digest(value + after)})


def restore(task, name):
    stored = json.loads(Path(__file__).with_name("old_baselines.json").read_text())[name]
    watch, text = task.source, json.dumps(stored["state"], sort_keys=True)
    subject = digest(json.dumps([watch.kind, watch.target, watch.select]))[:12]
    value = {"watch": subject, "digest": stored["digest"]}
    (task.folder / "baselines").mkdir(parents=True)
    if stored["inline"]:
        value["state"] = stored["state"]
    else:
        state_file(task.folder, stored["digest"]).write_text(text)
    hint = stored["hint"] and stored["hint"] | {"url": digest(watch.target)}
    key = digest(json.dumps([subject, [], stored["digest"]]))
    (task.folder / "hint.json").write_text(json.dumps([key, hint]))
    task.checkpoint = Checkpoint(revision=1, value=value)
    return task


@pytest.fixture
def upgraded(web, watch):
    def make(name):
        kind, select, _, _, first, *_ = CASES[name]
        return restore(watch(kind, publish(web, name, first), SECRETS, select=select), name)

    return make


@pytest.mark.parametrize("name", CASES)
async def test_the_same_reply_is_quiet_and_a_later_change_is_news(web, upgraded, name):
    task = upgraded(name)
    for commit in (False, True):
        assert (await task.check(commit=commit)).reason.code == "unchanged"
    assert await task.is_still()
    publish(web, name, CASES[name][5])
    assert (await task.check()).decision == "activate"


@pytest.mark.parametrize("name", CASES)
async def test_what_changed_meanwhile_is_news_once(web, upgraded, name):
    task, (*_, second, news) = upgraded(name), CASES[name]
    publish(web, name, second)
    await task.check("test", commit=False)
    assert news in (await task.news()).text
    publish(web, name, second, after=" " if name != "undecodable" else "\n")
    assert await task.is_still()


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"undecodable", "attribute", "one id"}))
async def test_noise_meanwhile_is_quiet_unless_the_baseline_was_blind(web, upgraded, name):
    task = upgraded(name)
    publish(web, name, CASES[name][4], after=" ")
    assert (await task.check()).decision == "quiet"


async def test_an_entry_that_had_dropped_out_is_still_remembered(web, upgraded):
    feed = upgraded("feed")
    web.serve("/", rss(["1 /1 A a Mon"]))
    assert (await feed.check()).decision == "quiet"
    publish(web, "feed", "2")
    assert (await feed.check()).decision == "quiet"


async def test_a_commands_output_with_a_secret_and_a_raw_byte(watch, workspace):
    (workspace / "f").write_bytes(b"hunter2 \xff")
    output = restore(watch("command", "cat f", SECRETS), "command")
    assert (await output.check()).reason.code == "unchanged"
    (workspace / "f").write_bytes(b"hunter2 \xfe")
    assert (await output.news()).text == "-[secret] \\xff\n+[secret] \\xfe"
