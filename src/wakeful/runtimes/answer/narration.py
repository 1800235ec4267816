"""Telling an answer from what is not one: an agent's talk about its steps, or a tool call as text.

It knows English and Chinese. What it does not know counts as an answer, so that no news is lost.
A call that is written as text is never run: it may be quoted from a page that the model has read.
"""

import re
from collections.abc import Collection

from wakeful.runtimes.answer.markup import HAN, is_mention, line_before, or_code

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


_ARGUMENTS = "arguments|parameters|args|params|input|action_input|tool_input"
_CALL = or_code(
    r"(?P<token>"
    # Hermes, Qwen, GLM, MiniMax, Claude and their like.
    r"<(?:\w{1,12}:)?(?:tool_?calls?|function_?calls?|tool_use|tool_code|use_mcp_tool)"
    r"(?: [^<>\n]{0,200})?>|<function[=(][\w.-]{1,100}|<(?:\w{1,12}:)?invoke name="
    r"|</(?:\w{1,12}:)?(?:tool_call|invoke)>"
    r"|</(?:\w{1,12}:)?parameter>\s{0,20}<(?:\w{1,12}:)?parameter[ =]"
    # The special tokens of DeepSeek, Kimi, Granite, Llama, Gemma, Cohere and InternLM.
    r"|< ?[|\uff5c]{1,2} ?(?:tool[_▁]call|DSML|python_(?:tag|start)|START_ACTION|action_start)"
    r"[^<>\n]{0,100}>|<start_function_call>"
    r"|\[(?:TOOL_CALLS?|TOOL_REQUEST)\]|✿FUNCTION✿"  # Mistral, LM Studio, Qwen-Agent.
    r")"
    # Harmony, Gemini and ReAct, and a transcript's way to show a call.
    r"|(?P<addressed>to=functions\.[\w-]++(?![@.])|<\|channel\|>\w{1,20} to="
    r"|\bcall:default_api[:.])"
    r"|(?m:^Action: ?[\w.-]{1,100}\s{1,5}Action Input:|^\[(?:Calling tool|Tool [Cc]all):)"
    # Bare JSON.
    r"""|\{\s*+"(?:tool_calls?|function_call|function)" ?: ?\[?\s*+\{"""
    r"""|\{\s*+(?:"(?:type|id)": ?"[^"\n]{0,100}",\s*+){0,2}"""
    r"""["'](?:name|tool|tool_name|function|action|recipient_name)["'] ?: ?"""
    r"""["'](?P<in_json>[\w.-]{1,100})["']\s*+"""
    rf"""(?:\}}|,\s*+["'](?P<key>{_ARGUMENTS})["'] ?:(?! ?\[))"""
    r"""|\{\s*+"arguments": ?[{"][\s\S]{0,2000}?"name": ?"(?P<last>[\w.-]{1,100})"\s*+\}"""
    # A line that is the tool's name and its arguments: as in Python, as JSON or as XML.
    r"|(?m:^[ \t]{0,8}(?:\[|print\()?(?P<bare>[\w.-]{1,100}+)"
    r"""(?:\((?:\s{0,20}(?:\w{1,50} ?=|[{"'])|\)[\])]?[ \r]*+$|\), ?\w)"""
    r"""|(?=(?:\[ARGS\]|:?\s{0,2})\{\s*+["}])))"""
    r"|<(?P<element>[\w-]{1,100}+)(?:>\s*+[<{]| \w{1,50}=| ?/>)"
)
_CALL_FENCE = re.compile(r"[ \t]*+`{3,}+(?:tool_code|tool_call|tool_use)\b")
_JAVASCRIPT = ("js", "javascript", "ts", "typescript")  # It has a fetch() of its own.
_LONGEST_LEAD = 600


def find_text_call(text: str, tools: Collection[str], *, in_report: bool = False) -> int | None:
    """Where the first call begins. One in backticks is a quotation, unless nothing else is said.

    A report is itself a real call, so code or JSON after a finding is more likely quoted there.
    """
    for found in _CALL.finditer(text):
        if found["fence"] and _CALL_FENCE.match(found[0]):
            return found.start()
        if not found["code"] and _is_call(found, tools, in_report):
            return found.start()
    before, _, rest = text.partition("```")
    language, _, rest = rest.partition("\n")
    block, _, after = rest.rpartition("```")
    if block and language.strip() not in _JAVASCRIPT and is_narration(f"{before}\n{after}"):
        calls = [it for it in _CALL.finditer(block) if not it["code"] and _is_call(it, tools)]
        if _says_something(before):  # Such as "Here is the payload:".
            calls = [it for it in calls if not in_report and _names_a_tool(it, tools)]
        # Code such as fetch("/api") is an answer, unless it is all that the block holds.
        if any(not it["bare"] or "=" in it[0] or block.count("\n") == 1 for it in calls):
            return len(before)
    return None


def _is_call(found: re.Match[str], tools: Collection[str], in_report: bool = False) -> bool:
    if found["token"] or found["addressed"]:
        return bool(found["addressed"]) or not is_mention(found)
    is_known = _names_a_tool(found, tools)
    if not (
        is_known or found["key"] in ("arguments", "action_input", "tool_input") or found["last"]
    ):
        return False
    if found.start() <= _LONGEST_LEAD and not _says_something(found.string[: found.start()]):
        return True
    begins_line = not line_before(found).strip("[ \t")
    # An element such as <shell/> may be anyone's XML, unless it has children or our kind of name.
    is_ours = found["element"] and ("_" in found["element"] or found[0].endswith(("<", "{")))
    is_whole_call = is_known and bool(found["key"] or is_ours)
    return (begins_line and is_whole_call) if in_report else (begins_line or is_whole_call)


def _names_a_tool(found: re.Match[str], tools: Collection[str]) -> bool:
    name = found["in_json"] or found["last"] or found["bare"] or found["element"]
    # Models and external agents put prefixes before a name: functions.shell, mcp__server__shell.
    return name is None or name in tools or re.split(r"\.|__", name)[-1] in tools


def _says_something(lead: str) -> bool:
    return not is_narration(lead.rstrip(":\uff1a[ \r\n"))
