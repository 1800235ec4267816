import re
from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st

from wakeful.channels.apprise_child.dialects import json_bytes, utf8_bytes, utf16_units
from wakeful.channels.apprise_child.layout import MOST_PAGES, Layout, Letter
from wakeful.channels.apprise_child.markup import TELEGRAM, defuse_mentions
from wakeful.channels.splitting import first_piece

PROSE = [
    "word",
    " ",
    "\n",
    "\n\n",
    ". ",
    "日本。",
    "😀",
    "e\u0301",
    '"',
    "<",
    "&",
    "@all",
    "x" * 90,
]
MARKS = ["**", "*", "`", "\n```\n", "\n```py\n", "\n# ", "[", "](https://a.example/?b&c)", "</b>"]
SIZES = st.sampled_from([utf16_units, utf8_bytes, json_bytes])


def texts(atoms):
    runs = st.tuples(st.sampled_from(atoms), st.integers(1, 4))
    return st.lists(runs, min_size=10, max_size=40).map(lambda rs: "".join(a * n for a, n in rs))


def layout(limit, size=len, render=str, **more):
    usual = {"render_title": str, "title_limit": 250}
    return Layout(limit=limit, size=size, render=render, **usual | more)


def pages(layout, text, title="Brief"):
    return layout.pages(Letter(title, text, "wakeful run get run_1"))


@given(texts(PROSE + MARKS), st.integers(8, 300), SIZES)
def test_pieces_fit_and_rejoin_exactly(text, limit, size):
    rest = text
    while rest:
        piece = first_piece(rest, limit, lambda piece: size(piece) <= limit)
        assert piece
        assert rest.startswith(piece)
        assert size(piece) <= limit
        rest = rest[len(piece) :]


@given(texts(PROSE), st.text(min_size=1, max_size=300), st.integers(400, 900), SIZES)
def test_pages_fit_with_their_titles_and_lose_no_word(text, title, limit, size):
    made = pages(layout(limit, size, defuse_mentions, title_shares_limit=True), f"a{text}", title)
    assert all(size(f"{page.title}\r\n{page.body}") <= limit for page in made)
    rejoined = "".join(page.body for page in made)
    assert re.sub(r"[\s\u200b]", "", rejoined) == re.sub(r"\s", "", f"a{text}")


@given(texts(PROSE + MARKS), st.integers(150, 600))
def test_every_page_is_sound_markup_for_telegram(text, limit):
    for page in pages(layout(limit, utf16_units, TELEGRAM), text):
        assert utf16_units(page.body) <= limit
        root = ElementTree.fromstring(f"<p>{page.body}</p>")
        assert {element.tag for element in root.iter()} <= {"p", "b", "code", "pre", "a"}


def test_a_cut_prefers_paragraphs_then_lines_then_sentences_then_words():
    def first(text):
        return first_piece(text, 30, lambda _: True)

    start = "A start that is long"
    assert first(f"{start}\n\nb\nc. d e and so on") == f"{start}\n\n"
    assert first(f"{start}\nc. d e and so on") == f"{start}\n"
    assert first(f"{start}. d e and so on") == f"{start}. "
    assert first(f"{start} enough together") == f"{start} enough "
    assert first("x" * 29 + "e\u0301") == "x" * 29


def test_code_that_is_cut_stays_code():
    made = pages(layout(100), "```py\n" + "print(1)\n" * 30 + "```")
    assert len(made) > 2
    assert all(re.fullmatch(r"```(py)?\n(print\(1\)\n)+```", page.body) for page in made)


def test_a_limit_on_lines_is_kept():
    assert [page.body for page in pages(layout(100, most_lines=2), "a\nb\nc")] == ["a\nb\n", "c"]


def test_a_text_without_end_says_where_the_rest_is():
    made = pages(layout(160), "word " * 200_000)
    assert len(made) == MOST_PAGES
    assert (made[-1].title, made[-1].body) == ("Brief (50/50)", "The rest: wakeful run get run_1")
