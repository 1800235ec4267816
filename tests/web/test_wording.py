"""Markdown, languages and schedules in words."""

import pytest

from wakeful.web.formats import cron_in_chinese
from wakeful.web.languages import choose
from wakeful.web.markdown import code_spans, excerpt, markdown


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> <img src=x onerror=alert(1)>",
        "[a](javascript:alert(1)) [b](data:text/html,x) [c](/sign-out) <javascript:alert(1)>",
        '```"><img src=x>\ncode\n```',
        "<b>" * 40_000,
    ],
    ids=["tags", "links", "fence", "long"],
)
def test_text_never_becomes_markup(text):
    for html in (markdown(text), code_spans(text)):
        assert not any(tag in html for tag in ("<script", "<img", "<a ", "<b>"))


def test_an_image_is_only_a_link():
    html = markdown('![a "chart"](https://example.com/c.png?secret=1)')
    assert "<img" not in html
    assert '<a href="https://example.com/c.png?secret=1" rel="noreferrer"' in html


def test_a_table_is_aligned_without_inline_style():
    html = markdown("# Title\n\n| a |\n|--:|\n| 1 |")
    assert '<td class="align-right">' in html
    assert "style" not in html
    assert "<h3>Title</h3>" in html


def test_commands_in_a_message_are_code():
    assert code_spans("Use `a <b>`.") == "Use <code>a &lt;b&gt;</code>."


def test_a_gist_is_one_plain_line():
    assert excerpt("## News\n\n**Two** `things`\nhappened") == "News · Two things happened"
    assert excerpt("word " * 100, 9) == "word word…"


@pytest.mark.parametrize(
    ("wanted", "chosen"),
    [("zh-CN,zh;q=0.9,en;q=0.8", "zh"), ("de, en-GB;q=0.7, zh;q=0.5", "en"), (",*", "en")],
)
def test_the_first_language_that_we_speak_is_chosen(wanted, chosen):
    assert choose(wanted) == chosen


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        ("0 8 * * *", "每天 08:00"),
        ("30 17 * * MON-fri", "每周一至周五 17:30"),
        ("0 9 * * 0,3", "每周日、周三 09:00"),
        ("5 6 1 * *", "每月 1 日 06:05"),
        ("*/15 * * * *", "每 15 分钟"),
        ("0 9 1 * mon", "按 cron 0 9 1 * mon"),
        ("0 9 * * 5#2", "按 cron 0 9 * * 5#2"),
    ],
)
def test_cron_in_chinese(cron, words):
    assert cron_in_chinese(cron) == words
