"""Splitting: each part is well formed and fits, and nothing is lost."""

import itertools
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.channels import readers
from wakeful.channels.markup.blocks import simplified
from wakeful.channels.markup.layout import MOST_PAGES, Layout, Letter, defuse_mentions
from wakeful.channels.markup.reading import LONGEST_PARSED, read
from wakeful.channels.markup.sizes import json_bytes, utf8_bytes, utf16_units
from wakeful.channels.markup.splitting import first_piece
from wakeful.channels.markup.writing import (
    COMMONMARK,
    DINGTALK,
    DISCORD,
    FEISHU,
    HTML,
    MAIL,
    PLAIN,
    SLACK,
    TELEGRAM,
    WECOM,
)

SEEDS = range(30)
PROSE = [" ", " ", "\n", "\n\n", ". ", "日本。", "😀", "e\u0301", '"', "<", "&", "@all", "x" * 90]
MARKS = [
    *("**", "*", "_", "__", "~~", "~", "`", "``", "\\", "!", "[", "]", "(", ")", "|", "#", ":"),
    *("\n# ", "\n> ", "\n- ", "\n  - ", "\n      - ", "\n7. ", "\n1) ", "\n---\n", "\n===\n", "\t"),
    *("\n```\n", '\n```py title="x"\n', "\n~~~\n", "\n    ", "   ", "\n\n| a | b |\n|-|-:|\n| "),
    *(" | ", " |\n| ", "](https://a.example/(b)?c&d)", " <https://b.example> ", "\n[1]: "),
    *("</b>", "<img src=x>", "&amp;", " https://c.example/_d_ ", "![", "](javascript:x)"),
    *(" **{}** ", "*{}*", "`{}`", "~~{}~~", "**{}:**", "[{}](https://d.example)", "***{}***"),
]
SIZES = [utf16_units, utf8_bytes, json_bytes]
MARKUPS = {
    "plain": (PLAIN, readers.from_text),
    "telegram": (TELEGRAM, readers.from_telegram),
    "slack": (SLACK, readers.from_slack),
    "discord": (DISCORD, readers.from_discord),
    "matrix": (HTML, readers.from_html),
    "mail": (MAIL, readers.from_html),
    "feishu": (FEISHU, readers.from_markdown),
    "wecom": (WECOM, readers.from_markdown),
    "dingtalk": (DINGTALK, readers.from_markdown),
    "ntfy": (COMMONMARK, readers.from_markdown),
}


def any_markdown(chance, atoms):
    """Marks in any order, and among them words that are all different. Gives both."""
    pieces = chance.choices([*PROSE, *MARKS, *["{} "] * 25], k=atoms)
    count = itertools.count()
    text = re.sub("{}", lambda _: f"w{next(count)}q", "".join(pieces))
    without_languages = re.sub(r"(?m)^\W*(```|~~~)\s?w\d+q *$", "", text)  # A fence's is not shown.
    return text, re.findall(r"w\d+q", without_languages)


def layout(limit, size=len, markup=PLAIN, **more):
    return Layout(markup=markup, limit=limit, size=size, **{"title_limit": 250} | more)


def pages(layout, text, title="Brief", from_script=False):
    return layout.pages(
        Letter(title, text, "wakeful run get 1"), read(text, from_script=from_script)
    )


def without_spaces(text):
    return re.sub(r"[\s\u200b]", "", text)


@given(st.lists(st.sampled_from(PROSE), max_size=60), st.integers(8, 300), st.sampled_from(SIZES))
def test_pieces_fit_and_rejoin_exactly(atoms, limit, size):
    rest = "".join(atoms)
    while rest:
        piece = first_piece(rest, limit, lambda piece: size(piece) <= limit)
        assert piece
        assert rest.startswith(piece)
        assert size(piece) <= limit
        rest = rest[len(piece) :]


@pytest.mark.parametrize("name", MARKUPS)
def test_for_any_markdown_each_part_is_well_formed_and_fits_and_no_word_is_lost(name):
    markup, reader = MARKUPS[name]
    for seed in SEEDS:
        chance = random.Random(f"{name} {seed}")
        text, words = any_markdown(chance, 120)
        limit, size = chance.randint(300, 600) * (3 if name == "mail" else 1), chance.choice(SIZES)
        more = {"title_limit": chance.choice([0, 250]), "finish": defuse_mentions}
        made = pages(layout(limit, size, markup, **more), text, "T", chance.random() < 0.2)
        assert all(size(page.body) <= limit for page in made), seed
        trees = [reader(page.body) for page in made]
        shown = "".join(re.sub(r"T \(\d+/\d+\)", "", readers.words(tree)) for tree in trees)
        shown = without_spaces(shown + "".join(it for t in trees for it in readers.addresses(t)))
        assert [word for word in words if word not in shown] == [], seed


@pytest.mark.parametrize("name", sorted(MARKUPS.keys() - {"plain", "slack"}))
def test_for_any_markdown_a_reader_sees_each_character_and_no_mark_of_ours(name):
    markup, reader = MARKUPS[name]
    for seed in SEEDS:
        text, _ = any_markdown(random.Random(f"{name} {seed}"), 60)
        for block in simplified(read(text), markup.features, 1000):
            if block.kind != "rule":
                cells = (span.text for row in block.rows for cell in row for span in cell)
                meant = without_spaces(block.text + "".join(cells))
                shown = without_spaces(readers.words(reader(markup.render([block]))))
                if name == "telegram" and block.marker:
                    shown = shown[len(block.marker) :]
                assert shown == meant, seed


def test_a_cut_prefers_paragraphs_then_lines_then_sentences_then_words():
    def first(text):
        return first_piece(text, 30, lambda _: True)

    start = "A start that is long"
    assert first(f"{start}\n\nb\nc. d e and so on") == f"{start}\n\n"
    assert first(f"{start}\nc. d e and so on") == f"{start}\n"
    assert first(f"{start}. d e and so on") == f"{start}. "
    assert first(f"{start} enough together") == f"{start} enough "
    assert first("x" * 29 + "e\u0301") == "x" * 29


def test_a_title_of_any_length_leaves_room_for_the_text():
    for title_limit in (0, 250):
        chosen = layout(160, utf8_bytes, TELEGRAM, title_limit=title_limit, title_shares_limit=True)
        made = pages(chosen, "word " * 100, "早<" * 300)
        own_field = [page.title if title_limit else "" for page in made]
        assert all(utf8_bytes(a + b.body) <= 160 for a, b in zip(own_field, made, strict=True))
        assert sum(page.body.count("word") for page in made) == 100


def test_code_that_is_cut_stays_code():
    made = pages(layout(100, markup=DISCORD), "```py\n" + "  print(1)\n" * 30 + "```")
    assert len(made) > 2
    assert all(re.fullmatch(r"```py\n(  print\(1\)\n)+```", page.body) for page in made)


def test_bold_text_and_a_link_that_are_cut_stay_so():
    made = pages(layout(120, markup=TELEGRAM), f"**[{'word ' * 40}end](https://a.example)**")
    assert len(made) > 2
    assert all(re.fullmatch('<b><a href="https://a.example">.+</a></b>', it.body) for it in made)


def test_a_table_that_is_cut_has_its_header_in_each_part():
    rows = [f"| {number} | row |" for number in range(40)]
    made = pages(layout(200, markup=WECOM), "\n".join(["| N | Of |", "|-|-|", *rows]))
    lines = [page.body.split("\n") for page in made]
    assert len(made) > 2
    assert all(part[:2] == ["| N | Of |", "| --- | --- |"] for part in lines)
    assert [row for part in lines for row in part[2:]] == rows


def test_a_row_or_an_address_that_is_longer_than_a_part_arrives_whole():
    url = "https://a.example/" + "b" * 500
    text = f"| N | Of |\n|-|-|\n| 1 | {'word ' * 100}|\n\n[label]({url})"
    made = pages(layout(200, markup=WECOM), text)
    whole = "".join(page.body for page in made)
    assert max(len(page.body) for page in made) <= 200
    assert (whole.count("word"), f"({url})" in whole) == (100, True)


def test_a_list_goes_on_counting_in_the_next_part_and_a_heading_stays_with_its_text():
    text = "".join(f"1. {'word ' * 7}\n" for _ in range(4)) + f"\n## Next\n\n{'more ' * 12}"
    made = pages(layout(90), text)
    assert [page.body[:4] for page in made] == ["1. w", "3. w", "Next"]


def test_a_limit_on_lines_is_kept():
    assert [page.body for page in pages(layout(100, most_lines=2), "a\nb\nc")] == ["a\nb", "c"]


def test_a_text_without_end_says_where_the_rest_is():
    made = pages(layout(160), "word " * 200_000)
    assert len(made) == MOST_PAGES
    assert (made[-1].title, made[-1].body) == ("Brief (50/50)", "The rest: wakeful run get 1")


def test_what_is_too_long_to_parse_is_kept_as_it_was_written():
    lines = LONGEST_PARSED // 100
    [page] = pages(layout(10**6, markup=HTML), f"**a**{'.' * 94}\n" * (lines + 3))
    assert (page.body.count("<b>a</b>"), page.body.count("**a**")) == (lines, 3)


@pytest.mark.parametrize(
    "text",
    [
        "> " * 500 + "core",
        "- " * 500 + "core",
        "".join(f"{'  ' * depth}- a\n" for depth in range(60)) + "  " * 60 + "- core",
        "*a " * 500 + "core" + " a*" * 500,
        "[" * 500 + "core" + "](https://a.example)" * 500,
        "![" * 500 + "core" + "](https://a.example)" * 500,
        "|a" * 200 + "|\n" + "|-" * 200 + "|\n" + "b\n" * 400 + "core",
    ],
    ids=["quotes", "lists", "stairs", "emphasis", "links", "images", "cells"],
)
def test_what_is_nested_deeply_is_not_lost(text):
    made = pages(layout(4096, markup=TELEGRAM), text)
    assert "core" in "".join(page.body for page in made)
