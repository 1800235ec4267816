"""Telling an agent's talk about its own steps from an answer.

It knows English and Chinese. What it does not know counts as an answer, so that no news is lost.
"""

import re

from wakeful.runtimes.answer.markup import HAN

_LONGEST = 600
"""Characters. Narration is short, and so is the part of a text that is searched for it."""
_WORD = re.compile(rf"[{HAN}]|[^\W{HAN}]+")
_SENTENCE_END = re.compile(r"(?<=[.!?:…])(?=\s)|(?<=[\n。\uff01\uff1f\uff1a])")


def words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


_EXCLAMATIONS = words("ok okay alright great perfect good excellent done got it 好的")
_FILLER = _EXCLAMATIONS | words(
    """now so and the all everything task check checks analysis has been is are complete completed
    finished successfully success 了已经任务检查完成毕功"""
)
# A sentence of nothing but these words names no subject, so it can hold no news.
_EMPTY_WORDS = _FILLER | words(
    """i m ll ve s am me my us let will can need needed to going go ahead have just next then a this
    that these what enough with for of as on based back up here first finally final finish report
    reporting reported report_result submit submitting submitted call calling tool function record
    summarize summarise summary provide give wrap compile finalize result results finding findings
    outcome status output answer information data details gathered necessary
    吧我们来让将会要现在接下面先再然后一最终本次该这个把向您你并且进行报告汇提交总结调用使工具果
    所需全部信息获取得到收集"""
)
_OF_REPORTING = re.compile(
    r"report_result|\b(?:reporting|submitting)(?:\.| (?:the|my|now|back|it|results?)\b)"
    r"|\bi (?:now )?have (?:\w+ ){1,4}(?:need|information|data)"
    r"|\b(?:let me|let's|now,? i|i(?:'ll| will| can| am|'m) now)\b.*\b(?:report|result|summar|wrap)"
    r"|\b(?:i'll|i will|i'm|i am|i've|i have) .*(?:\bresult|\bfinding|report.* now|report it)"
    r"|^here(?: is|'s) (?:my|the) (?:final )?(?:report|result|summary)\.$"
    r"|(?:让我|现在我|接下来我|我现在|我来|我将).*(?:报告|汇报|总结|结果|信息)"
    r"|(?:报告|汇报|提交).*结果|现在汇报"
)
_STEP = re.compile(
    r"(?:(?:ok(?:ay)?|alright|great|perfect|good|now|next|first|then|so|finally)\W+)*"
    r"(?:(?:let me|let's|i'll|i will|i'm going to|i am going to|i need to|i can now"
    r"|time to(?= report(?! your)))"
    r"(?: now| first| just| quickly| also| go ahead and)* "
    r"(?:report|submit|call|summari[sz]e|wrap|finali[sz]e|finish|record|compile|provide|send|check"
    r"|look|see|read|list|search|fetch|run|try|verify|start|use|get|save|update|write|put"
    r"|take(?= a.{0,12} look))"
    r"|(?:i|i've|i have)(?: now)? (?:checked|looked|read|reviewed|gathered|reported"
    r"|(?:finished|completed) (?:\w+ing|(?:the|my) (?:check|analysis|review|search)))"
    r"|(?:i'm |i am )?(?:reporting|submitting|checking|searching|looking|reading|fetching)"
    r"(?= (?:the|my|for|at|into|now|again)\b|\W*$))\b"
    r"|(?:好的\W*)?(?:现在|接下来|下面)?(?:让我|我来|我将|我先|我现在|正在)(?:来|先)?"
    r"(?:报告|汇报|提交|总结|调用|检查|查看|看|读取|搜索|整理)"
)
# What makes the rest of such a sentence a statement.
_STATES = re.compile(
    r"[\d?\uff1f]|[,;:(\uff0c\u2013\u2014]\W*\w|\s-\s|n't\b|[是不没未已]"
    r"|\b(?:is|are|was|were|has|had|no|not|nothing|and|but|that"
    r"|which|because|since|as|fail\w*|show\w*|found|down|again|tomorrow|later)\b"
)


def is_narration(text: str, summary: str = "", *, even_filler: bool = True) -> bool:
    """Whether the text only tells of the agent's steps, or of what the summary says anyway.

    `even_filler` is what to make of a text that is no more than "OK" or "Task complete".
    """
    if len(text) > _LONGEST:
        return False
    sentences = [it for it in _SENTENCE_END.split(_plain(text)) if it.strip()]
    if len(sentences) == 1 and re.search(r"^\D*[:\uff1a]\s*$", sentences[0]):
        return True  # In any language, it announces what never came.
    said = [it.strip() for it in sentences if not words(it) <= _FILLER]
    if not said:
        return even_filler
    return all(_is_reporting(it) or _is_step(it, summary) for it in said)


def without_reporting(text: str) -> str:
    """Remove sentences such as "Let me report the result now" from the start and the end."""
    first = _SENTENCE_END.split(text[:_LONGEST])
    start = _reporting_length(first[:-1] if len(text) > _LONGEST else first)  # Not half of one.
    text = text[start:]
    last = _SENTENCE_END.split(text[-_LONGEST:])[::-1]
    end = _reporting_length(last[:-1] if len(text) > _LONGEST else last)
    return text[: len(text) - end].strip() if start or end else text


def _reporting_length(sentences: list[str]) -> int:
    length = passed = 0
    for sentence in sentences:
        plain = _plain(sentence).strip()
        passed += len(sentence)
        if _is_reporting(plain):
            length = passed
        elif plain and not (plain[0].isalpha() and words(plain) <= _EXCLAMATIONS):
            break
    return length


def _is_reporting(sentence: str) -> bool:
    is_empty = sentence[:1].isalpha() and words(sentence) <= _EMPTY_WORDS
    return is_empty and bool(_OF_REPORTING.search(sentence))


def _is_step(sentence: str, summary: str) -> bool:
    if "report_result" in sentence:
        rest = sentence
    elif step := _STEP.match(sentence):
        rest = sentence[step.end() :]
    else:
        return False
    return not _STATES.search(rest) or words(rest) - words(summary) <= _EMPTY_WORDS


def _plain(text: str) -> str:
    return text.lower().replace("\u2019", "'").replace("**", "")
