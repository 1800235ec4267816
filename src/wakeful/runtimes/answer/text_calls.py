"""Finding a tool call that a model wrote as text.

None is ever run: the text may be quoted from a page that the model has read.
"""

import re
from collections.abc import Collection

from wakeful.runtimes.answer.markup import is_mention, line_before, or_code
from wakeful.runtimes.answer.narration import is_narration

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
