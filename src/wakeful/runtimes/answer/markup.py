"""Removing the reasoning, chat-template tokens and citation markup that leak into a reply.

Markup that a model quotes or talks about is kept. An address in a citation is kept as a link.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress

# A fenced block, which runs to the end if it is not closed, or a code span within one line.
_CODE = (
    r"(?P<code>(?sm:^[ \t>]{0,20}(?P<fence>`{3,}+(?=[^`\n]*+$)|~{3,}+)"
    r".*?(?:^[ \t>]{0,20}(?P=fence)[`~]*+[ \t\r]*+$|\Z))"
    r"|(?<![`\\])(?P<ticks>`{1,3}+)(?!`)[^\n]{1,1000}?(?<!`)(?P=ticks)(?!`))"
)
HAN = "\u3400-\u9fff"
_LIST_ITEM = re.compile(r"[ \t]*(?:[-*+>]|#+|\d+[.)]) |[ \t]*(?:\||\d+、)")
_BETWEEN_SENTENCES = re.compile(r"(?:\A|[.!?。\uff01\uff1f>])\s*\Z")
_END_OF_A_WORD = re.compile(rf"[^\W_{HAN}]|%")
_SENTENCE_GOES_ON = re.compile(
    r" [^A-Z{\[<]|[\"')\]*_`/,.:;!?»\u201d\u2019」』、。\uff09\uff0c]|标[签记]|[和与或等的块]"
)
_MORE_WORDS = re.compile(rf" \w|[{HAN}]")
_LINE_END = re.compile(r"\r?\n|\Z")


def or_code(pattern: str) -> re.Pattern[str]:
    """Matches the pattern, or a piece of code as the group `code`, so that a scan skips code."""
    return re.compile(f"{_CODE}|{pattern}")


def replace_unquoted(
    pattern: re.Pattern[str], replacement: Callable[[re.Match[str]], str], text: str
) -> str:
    """As `re.sub` with a pattern from `or_code`, but code stays as it is."""
    return pattern.sub(lambda found: found["code"] or replacement(found), text)


def is_mention(tag: re.Match[str]) -> bool:
    """Whether the tag is a word of a sentence, as in "Fix the <think> parser"."""
    text, before = tag.string, line_before(tag)
    if not is_in_a_sentence(tag) or _END_OF_A_WORD.match(before[-1]):
        return False
    is_listed = bool(_LIST_ITEM.match(before))
    if _LINE_END.match(text, tag.end()):  # A paragraph would end in a full stop.
        return before.endswith(" ") and (is_listed or not text.startswith("\n\n", tag.end()))
    return sentence_goes_on(tag) or (is_listed and bool(_MORE_WORDS.match(text, tag.end())))


def is_in_a_sentence(tag: re.Match[str]) -> bool:
    """Whether a sentence, a list's item or a table's row has begun before it, and not ended."""
    before = line_before(tag)
    return bool(_LIST_ITEM.fullmatch(before)) or not _BETWEEN_SENTENCES.search(before[-10:])


def sentence_goes_on(tag: re.Match[str]) -> bool:
    return bool(_SENTENCE_GOES_ON.match(tag.string, tag.end()))


def line_before(found: re.Match[str]) -> str:
    """What precedes it on its line, up to 1,000 characters."""
    return found.string[max(found.start() - 1000, 0) : found.start()].rpartition("\n")[2]


_NAME = (
    r"(?i:(?:\w{1,12}:)?(?:think|thinking|thoughts?|reasoning|reflection|inner_monologue"
    r"|(?:reasoning_)?scratchpad|assistant_thinking))"
)
_OPEN = (
    rf"<{_NAME}(?: \w+=[^<>\n]{{0,200}}(?<!/))? ?>"
    r"|\[THINK\]|◁think▷|<\|START_THINKING\|>|<\|begin_of_thought\|>"  # Mistral, Kimi, Cohere.
    r"|<\|channel>thought"  # Gemma.
    r"|<\|channel\|>(?:analysis|commentary)<\|message\|>"  # Harmony, of gpt-oss.
    r"|\Aanalysis(?=[A-Z])"  # Harmony from a server that drops special tokens.
)
_CLOSE = (
    rf"</{_NAME} ?>|\[/THINK\]|◁/think▷|<\|END_THINKING\|>|<\|end_of_thought\|>|<channel\|>"
    r"|<\|channel\|>final(?: ?<\|constrain\|>\w+)?<\|message\|>|assistantfinal"
)
_TAG = or_code(f"(?P<open>{_OPEN})|{_CLOSE}")
# In Harmony, a call that follows the reasoning ends it too.
_END = re.compile(rf"(?<!`)(?:{_CLOSE})|(?=to=functions\.)")
_TEMPLATE_TOKEN = or_code(
    r"<\|(?:im_)?start\|>assistant|<(?:end_of_turn|turn\|)>|<\uff5cend▁of▁sentence\uff5c>"
    r"|<\|(?:end|return|im_end|eot_id|eom_id|eot|endoftext|(?:begin|end)_of_(?:box|solution)"
    r"|(?:START|END)_(?:RESPONSE|TEXT)|END_OF_TURN_TOKEN)\|>"
)
_XML_START = re.compile(r"\s*<(?!think|thought|reasoning|reflection|answer|final)[a-z?]", re.I)
_LONGEST_PLACEHOLDER = 30
"""Characters, such as the dots of "It strips <think>...</think> blocks"."""
_WRAPPED = re.compile(r"<(answer|final|final_answer|response)>(.*)</\1>", re.DOTALL)


def without_reasoning(text: str) -> str:
    answer = _outside_tags(text)
    if answer != text and (wrapped := _WRAPPED.fullmatch(answer.strip())):
        answer = wrapped[2]
    return replace_unquoted(_TEMPLATE_TOKEN, lambda it: it[0] if is_mention(it) else "", answer)


def _outside_tags(text: str) -> str:
    kept: list[str] = []
    place, end, has_ends = 0, None, True
    while tag := _TAG.search(text, place):
        if tag["open"] and has_ends and not (end and end.start() >= tag.end()):
            end = _END.search(text, tag.end())
            has_ends = end is not None  # So that many unclosed tags cost one search.
        if tag["open"] and end and _is_part_of_answer(tag, end):
            kept.append(text[place : end.end()])
            place = end.end()
        elif tag["open"] and end and _is_a_pair(tag, end):
            kept.append(text[place : tag.start()])
            place = end.end()
        elif tag["code"] or tag[0] == "analysis" or _is_named(tag):
            kept.append(text[place : tag.end()])
            place = tag.end()
        elif tag["open"]:  # Never closed, so all the rest is reasoning.
            return "".join(kept) + text[place : tag.start()]
        else:  # The chat template opened it, so all that went before is reasoning.
            kept, place = [], tag.end()
    return "".join(kept) + text[place:]


def _is_part_of_answer(tag: re.Match[str], end: re.Match[str]) -> bool:
    """Whether a pair of tags is an element of an XML answer, or words of its sentences."""
    if tag[0].startswith(("<reasoning", "<reflection")) and _XML_START.match(tag.string):
        return True
    is_short = end.start() - tag.end() <= _LONGEST_PLACEHOLDER
    return is_short and is_in_a_sentence(tag) and sentence_goes_on(end)


def _is_a_pair(tag: re.Match[str], end: re.Match[str]) -> bool:
    """Whether `end` closes `tag`. A mention is not closed by a mention, or past another tag."""
    if not is_mention(tag):
        return True
    return not is_mention(end) and not _TAG.search(tag.string, tag.end(), end.start())


def _is_named(lone_tag: re.Match[str]) -> bool:
    """Reasoning may end in the middle of a sentence, but never begins there."""
    return is_in_a_sentence(lone_tag) if lone_tag["open"] else is_mention(lone_tag)


_CITATION = or_code(
    # Claude and Cohere put the cited words between tags. HTML's own <cite> has no such attribute.
    r"[<(](?:\w{1,12}:)?cite (?P<source>(?:index|url|href|source)=[^<>]{0,2000})>"
    r"(?:(?P<words>(?:(?!</?(?:\w{1,12}:)?cite\b)[\s\S])*+)</(?:\w{1,12}:)?cite>)?"
    r"|</?co(?:: ?[\d,:\[\] ]{1,100})>|<co>|\[cite_start\]"
    r"|(?P<space> ?)(?:"
    r"\ue200(?P<fields>[^\ue200\ue201\n]{0,4000}+)\ue201"  # OpenAI's private-use markers,
    r"|\ue200\w*+(?:\ue202\w*+)++|(?:file)?cite(?:turn\d+[a-z]+\d+)+"  # also cut off, or bare.
    r"|【[^【】†\n]{0,2000}+†[^【】\n]{1,2000}+】|【(?:https?://|turn\d)[^【】\s]{1,2000}+】"
    r"|:?contentReference\[oaicite:\d+\](?:\{index=\d+\})?"
    r"|\[(?:cite: ?|citation:|web:)\d[\d, -]{0,100}\]"  # Gemini, DeepSeek, Grok.
    r"|<(?P<tag>grok:render|oai-mem-citation)\b(?:(?!</?(?P=tag))[\s\S])*+</(?P=tag)>"
    r")"
)
WORD_MARKERS = ("entity\ue202", "url\ue202", "link_title\ue202")
"""The prefixes of OpenAI's markers that stand for words of the sentence."""
_ADDRESS = re.compile(r"https?://[^\s\"'<>†】\ue200-\ue206]+")
_IN_LINK = str.maketrans({"(": "%28", ")": "%29"})


def without_citation_markup(text: str) -> str:
    return replace_unquoted(_CITATION, _plain_citation, text)


def _plain_citation(markup: re.Match[str]) -> str:
    if markup["source"] is not None:
        return without_citation_markup(markup["words"] or "") + _links(markup["source"])
    if (marker := markup["fields"] or "").startswith(WORD_MARKERS):
        _, *fields = marker.split("\ue202")
        return markup["space"] + _entity_name(fields[0]) + _links(" ".join(fields[1:]))
    return _links(markup[0])


def _entity_name(field: str) -> str:
    """An entity is given as ["city", "Paris", "capital of France"]."""
    with suppress(ValueError, RecursionError):
        match json.loads(field):
            case [_, str(name), *_]:
                return name
    return field


def _links(markup: str) -> str:
    addresses = dict.fromkeys(_ADDRESS.findall(markup))
    return "".join(f" ([source]({address.translate(_IN_LINK)}))" for address in addresses)
