"""Which marks count as Markdown, and which are somebody's text."""

import subprocess
import sys

import pytest

from tests.channels.letters import DISKS
from wakeful.channels.markup.blocks import simplified
from wakeful.channels.markup.reading import read
from wakeful.channels.markup.writing import HTML, SLACK, plain_text
from wakeful.channels.protocol import without_control_codes


def rendered(text, markup=HTML, **how):
    return markup.render(list(simplified(read(text, **how), markup.features, 1000)))


@pytest.mark.parametrize(
    "text",
    [
        "__init__.py and __main__.py, __name__ == '__main__'",
        "2*3*4, 2**3**4, a*b*c, (a+b)*(c+d)*(e), 2 * 3 * 4, 长*宽*高",
        "rm *.o src/*.c",
        "**/*.py and src/**/test/*/a",
        "snake_case_name, /srv/_old_/x, def f(*args, **kwargs)",
        "~5 GB to ~6 GB, ~/a and ~/b",
        r"C:\Users\me <b> &amp; &copy; a[0](1) [x]",
        r'\\server\share C:\me\.ssh {"a": "\"b\""} \d+\.\d+',
        r"C:\me\_build\*.log D:\$Recycle.Bin\(old)\#1 \\server\share\_x_ a\b\-c",
        "In C:\\Temp\\\nrun make \\\nall",
        "COUNT(*), SUM(*) of $.a[*].b[*], '*' or \"*\" or '*', ^a.*b and c.*",
        "2024. A year\n2024. The same year",
        "[ERROR]: disk",
        "[1]: https://a.example/unused",
        "[a](javascript:alert(1)) [b](./file.md)",
        "first line\nsecond line\n\nnext",
    ],
)
def test_what_is_not_meant_as_markdown_stays(text):
    assert plain_text(read(text)) == text


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("_a_ *b* __c d__ ***e*** ~~f~~", "<i>a</i> <i>b</i> <b>c d</b> <b><i>e</i></b> <s>f</s>"),
        ("**注意：**正文，这是**“引号”**的", "<b>注意：</b>正文，这是<b>“引号”</b>的"),  # noqa: RUF001
        ("**.env** is **/tmp/x**.", "<b>.env</b> is <b>/tmp/x</b>."),
        (r"\*a\* ``b`c``", "*a* <code>b`c</code>"),
        ('[a](https://b.example "c")', '<a href="https://b.example">a</a> (c)'),
        ("[a][1]\n\n[1]: https://b.example", '<a href="https://b.example">a</a>'),
        ("[![a](https://b.example/c.png)](https://d.example)", '<a href="https://d.example">a</a>'),
        (
            "(https://a.example/b_(c)).",
            '(<a href="{0}">{0}</a>).'.format("https://a.example/b_(c)"),
        ),
        (r"**C:\Temp\** *a.* my\_own\_file", r"<b>C:\Temp\</b> <i>a.</i> my_own_file"),
        (
            "https://a.example/it's?b[]=1 'https://a.example'[2]",
            '<a href="https://a.example/it%27s?b%5B%5D=1">https://a.example/it\'s?b[]=1</a> '
            "'<a href=\"https://a.example\">https://a.example</a>'[2]",
        ),
        ("One.  Two.\nThree.  Four.", "One.\xa0 Two.<br/>Three.\xa0 Four."),
    ],
)
def test_what_is_meant_as_markdown_counts(text, html):
    assert rendered(text) == f"<p>{html}</p>"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("| a | b |\n|-|-|\n| `x|y` | z |\nAfter", "a   b\n──  ──────\n`x  y` | z\nAfter"),
        ("| a | b |\n|-|-|\n| x<br>y |", "a    b\n───  ─\nx y"),
        (f"| a | b |\n|-|-|\n| {'x' * 60} | y |", f"• a: {'x' * 60}\n  b: y"),
        (f"| a | b |\n|-|-|\n| {'x' * 60} | |", f"• a | b\n• {'x' * 60} | "),
        ("~~~ DISK FULL ~~~\nsda1", "DISK FULL ~~~\n\nsda1"),
        ("````md\n```\ncode\n```\n````\n**after**", "```\ncode\n```\nafter"),
        ("```\nnever closed **", "never closed **"),
        ("1. a\n1. b\n\nThen\n\n5. c\n9. d", "1. a\n2. b\n\nThen\n\n5. c\n9. d"),
        ("*   a\n    b\n*   c", "• a\n  b\n• c"),
        ("~~off~~ on", "~off~ on"),
    ],
)
def test_blocks_as_plain_text(text, shown):
    assert plain_text(read(text)) == shown


COLUMNS = [
    "               total        used\nMem:           15842        3021",
    "NAME   READY\n----   -----\nweb    1/1",
    "a\t1\nb\t2",
    'Traceback (most recent call last):\n  File "a.py", line 1\n    f(*a)\nError: *b*',
    "--- a/f\n+++ b/f\n@@ -1 +1 @@\n- old\n+ new",
    "+ added\n- removed",
]


@pytest.mark.parametrize("output", COLUMNS)
def test_columns_are_code_even_amid_markdown(output):
    blocks = read(f"## Disk\n{output}\n\n**Done**")
    assert [block.kind for block in blocks] == ["heading", "code", "paragraph"]
    assert blocks[1].text == output


@pytest.mark.parametrize(
    "output",
    [
        *COLUMNS[:3],
        DISKS,
        "* main\n  dev",
        "# m h dom mon dow\n* * * * * backup\n*/5 * * * * poll",
        "+ added\n- removed\n> prompt\n1) a\n1) b",
        "Title\n=====\n\n\n\\\\server\\share\\_x\n---",
        "    indented\n\n        more",
    ],
)
def test_a_scripts_plain_output_is_unchanged(output):
    assert plain_text(read(output, from_script=True)) == output


@pytest.mark.parametrize(
    "text", ["# Disk\n\n- a", "## Disk\n- a", "**Full**\n- a", "|a|\n|-|\n|b|", "`sda` is\nfull"]
)
def test_a_script_may_print_markdown(text):
    assert rendered(text, from_script=True) == rendered(text)


@pytest.mark.parametrize(
    ("text", "mrkdwn"),
    [
        ("__init__.py, 2*3*4, 2 * 3, ~5 GB, a_b", "`__init__.py`, 2*3*4, 2 * 3, ~5 GB, a_b"),
        ("~5 and ~~six~~", "`~5` and ~six~"),
        ("这是**重点**内容", "这是\u200b*重点*\u200b内容"),
        ("**a * `b`**", "*a* `*` `b`"),
        ("**a\nb**", "*a*\n*b*"),
        ("[a>b](https://c.example/d|e)", "<https://c.example/d%7Ce|a&gt;b>"),
        ("````\n```\n````", "```\n`\u200b`\u200b`\n```"),
    ],
)
def test_slack_reads_no_marks_but_ours(text, mrkdwn):
    assert rendered(text, SLACK) == mrkdwn


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("\x1b[1;38;5;196ma\x1b[0m \x1b[38:2::1:2:3mb\x1b(B\x1b[m \x9b31mc", "a b c"),
        ("\x1b[?25l\x1b[2K\x1b7a\x1b8\x07\x7f", "a"),
        ("\x1b]0;title\x07\x1b]8;;https://a.example\x1b\\a\x1b]8;;\x1b\\", "a"),
        ("\x1b]never ended\nnext\x1b", "never ended\nnext"),
        ("\ufeff# From a file\r\n", "# From a file\n"),
        ("a\r\rb", "a\n\nb"),
        ("b\bbo\bo_\bx", "box"),
        ("a\r\nb\r\r\n10%\r99%\fc\td", "a\nb\n10%\n99%\nc\td"),
        ("a\0\ud83d 👩\u200d💻 [31m", "a\ufffd\ufffd 👩\u200d💻 [31m"),
    ],
    ids=ascii,
)
def test_a_terminals_codes_are_removed(text, clean):
    assert without_control_codes(text) == clean


@pytest.mark.long
def test_the_host_does_not_load_the_parser():
    code = "import sys, wakeful.host.serve; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "wakeful.channels.kinds" in loaded.split()
    assert "markdown_it" not in loaded.split()
