"""Signs that a prompt will not survive alone."""

import re
from collections.abc import Iterator

from wakeful.domain.spec import TaskSpec
from wakeful.errors import msg

_UNSEEN = re.compile(
    r"\b(?:as (?:we |i |you )?(?:just |previously |already )?(?:discussed|agreed|said earlier)"
    r"|(?:we|you and i) (?:just |previously )?(?:discussed|talked about|spoke about|agreed on)"
    r"|(?:i|you) (?:just )?(?:mentioned|showed you|told you|sent you)"
    r"|(?:our|this) (?:earlier |previous |last )?(?:conversation|chat|discussion)"
    r"|(?:like|same as) (?:before|last time|earlier)|(?:mentioned|discussed|from) earlier"
    r"|wie besprochen|comme (?:convenu|discuté)|como (?:hablamos|acordamos|combinado))\b"
    r"|\A.{0,40}\b(?:the|as) above\b"  # Further in, it may mean the prompt's own text.
    r"|刚才|之前(?:说|讨论|提到)的|先ほど|さっき",
    re.IGNORECASE,
)
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = re.compile(
    r"(?<![A-Za-z0-9/=_.-])(?:20\d\d[-/]\d\d?[-/]\d\d?|\d\d?[./]\d\d?[./]20\d\d"  # Not in a path.
    rf"|{_DAY}(?: of)? (?!may \D){_MONTH}\b(?:,? 20\d\d)?|{_MONTH}\.? {_DAY}\b(?:,? 20\d\d)?"
    r"|(?:20\d\d年)?\d\d?月\d\d?[日号])",
    re.IGNORECASE,
)


def prompt_warnings(spec: TaskSpec) -> Iterator[str]:
    if spec.prompt is None:
        return
    if not spec.is_bound and (found := _UNSEEN.search(spec.prompt)):
        yield msg(
            'Its prompt says "{words}", but a run has not seen that conversation. '
            "Put what it needs in the prompt.",
            words=found[0],
        )
    if (spec.repeats or spec.has_events) and (found := _DATE.search(spec.prompt)):
        yield msg(
            'Its prompt has the fixed date "{date}", which is the same at every run. '
            'If it should move, write "today" or "the last 7 days".',
            date=found[0],
        )
