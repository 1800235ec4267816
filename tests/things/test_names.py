"""What a Thing may be called, and what counts as mentioning it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeful.domain.thing import clean_name, key_of, mentioned
from wakeful.errors import WakefulError

KEYS = set(map(key_of, ["Office move", "api", "API v2", "Straße", "搬家", "हिन्दी", "node.js"]))


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("See #OFFICE_move, then (#api).", ["office-move", "api"]),
        ("#api-v2 and #api... and #api", ["api-v2", "api"]),
        ("#STRASSE #node.js's #हिन्दी", ["strasse", "node.js", "हिन्दी"]),
        ("总结\uff03搬家的进展和#api的问题", ["搬家", "api"]),
        ("#apis #api-v3 #api.md #हिन्दीभाषी", []),
        ("#123 #fff C#api &#api;\n# api\n##api", []),
        ("https://example.com/?q=#api example.com/a#api [up](#api)", []),
    ],
)
def test_mentions(text, found):
    assert mentioned(text, KEYS) == found


@pytest.mark.parametrize("name", ["", "#", "123", "1.5", "a/b", "end.", "a\0", "x" * 61])
def test_a_name_that_no_prompt_could_mention_is_refused(name):
    with pytest.raises(WakefulError, match="at least one letter"):
        clean_name(name)


@given(st.text(st.characters(categories=["L", "M", "N"]) | st.sampled_from(" -_."), max_size=12))
def test_every_name_can_be_mentioned(name):
    try:
        key = key_of(clean_name(name))
    except WakefulError:
        return
    assert mentioned(f"About #{key}, please", {key}) == [key]
