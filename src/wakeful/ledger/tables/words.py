"""Text as search terms. Splitting it here makes both databases agree, in any language."""

import re
import unicodedata
from bisect import bisect_left
from itertools import pairwise

# Thai, kana, Chinese characters and Hangul: scripts in which a space does not mark each word.
_UNSPACED = "\u0e01-\u0e4e\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff"
_RUNS = re.compile(f"([{_UNSPACED}]+)|([^\\W_{_UNSPACED}]+)")
_ACCENTS = re.compile("[\u0300-\u036f]")
_LONGEST_TERM = 64
_SNIPPET = 160
_FILLER_WORDS = """
    a about after all also am an and any are as at be been before but by can could did do does
    each for from had has have he her here him his how i if in into is it its just me more my no
    not of on only or our out please s she should so some t than that the their them then there
    these they this to up us was we were what when where which who why will with would you your
    一个 一下 什么 他们 你的 可以 我们 我的 这个 那个 的 了 是 我 请
"""


def terms_of(text: str) -> list[str]:
    """The terms under which a text is indexed."""
    return _terms(text, with_characters=True)


def required_terms(query: str) -> list[str]:
    """The terms that a text must hold to match the query."""
    return _terms(query, with_characters=False)


def key_terms(query: str) -> list[str]:
    """The terms that say what a query is about."""
    return [term for term in required_terms(query) if term not in _FILLERS]


def snippet(text: str, query: str) -> str:
    """One line of the text, round the first place that matches."""
    line = " ".join(text.split())
    folded = _fold(line)
    patterns = (
        rf"(?<![a-z0-9]){term}s?(?![a-z0-9])" if term.isascii() else term
        for term in required_terms(query[:1000])
    )
    found = re.search("|".join(patterns), folded)
    place = found.start() if found else 0
    if len(folded) != len(line):  # Folding made ß into ss, or the like, and so moved the match.
        place = bisect_left(range(len(line)), place, key=lambda end: len(_fold(line[:end])))
    start = max(0, min(place - _SNIPPET // 4, len(line) - _SNIPPET))
    end = start + _SNIPPET
    return f"{'…' if start else ''}{line[start:end]}{'…' if end < len(line) else ''}"


def _terms(text: str, *, with_characters: bool) -> list[str]:
    terms = []
    for unspaced, word in dict.fromkeys(_RUNS.findall(_fold(text))):
        if word:
            plural = len(word) > 3 and word[-1] == "s" != word[-2]
            terms.append((word[:-1] if plural else word)[:_LONGEST_TERM])
            continue
        # Overlapping pairs find a word of any length, with no dictionary.
        terms += map("".join, pairwise(unspaced))
        if with_characters or len(unspaced) == 1:
            terms += unspaced
    return list(dict.fromkeys(terms))


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare)


_FILLERS = frozenset(required_terms(_FILLER_WORDS))
