"""What is taken out of a model's text, and what stays."""

import random
import time

import pytest

from wakeful.domain.delivery import is_silent, without_markers
from wakeful.domain.tools import TOOLS
from wakeful.runtimes.answer.narration import find_text_call, is_narration, without_reporting
from wakeful.runtimes.answer.tracker import readable

FINE = "Disk is fine."
LIST = '{"name": "list_files", "arguments": {}}'
BAR = "\uff5c"
REASONED = [
    "<thought>plan</thought>Disk is fine.",
    "<think>\nplan\n</think>\n\nDisk is fine.",
    '<THINKING mode="deep">plan</THINKING>Disk is fine.<reasoning>more</reasoning>',
    "<seed:think>plan</seed:think>Disk is fine.",
    "<think>it`s `</think>` that ends this\n```\n</think>Disk is fine.",
    "plan\n</think>\n\nDisk is fine.",
    "we should look </think>\n\nDisk is fine.",
    "I should look.</think>Disk is fine.",
    "<think>plan</think>more plan</think>Disk is fine.",
    "Disk is fine.\n<thinking>never closed",
    "Disk is fine. <think>never closed",
    "[THINK]plan[/THINK]Disk is fine.",
    "◁think▷plan◁/think▷Disk is fine.",
    "<think>plan</think>\n<answer>Disk is fine.</answer>",
    "<|START_THINKING|>plan<|END_THINKING|><|START_RESPONSE|>Disk is fine.<|END_RESPONSE|>",
    "<|channel>thought\nplan<channel|>Disk is fine.",
    "<|channel|>analysis<|message|>plan<|end|><|start|>assistant<|channel|>final<|message|>"
    "Disk is fine.<|return|>",
    "analysisWe need to look.assistantfinalDisk is fine.",
    "Disk is fine.<|im_end|>",
    "Disk is <think> or is it?\n</think>fine.",
    "计划</think>Disk is fine.",
    "- look (df)</think>Disk is fine.",
    "1. Look.\n2. Tell.\n</think>\nDisk is fine.",
    "Disk is <think>or is it?\nYes</think>fine.",
    "<reasoning>plan</reasoning>Disk is fine.",
]
CITED = [
    '<cite index="1-2,3-4">Disk is fine.</cite>',
    '(cite index="1-2">Disk is fine.</cite>',
    "Disk is fine. \ue200cite\ue202turn0search0\ue202turn0news1\ue201",
    "Disk is fine.\ue200cite\ue202turn0sea",
    "Disk is fine. citeturn0search0turn0search1",
    '\ue200entity\ue202["part","Disk","a drive"]\ue201 is fine.',
    "Disk is fine【4:0†source】【F:df.txt†L1-L2】.",
    "Disk is fine. :contentReference[oaicite:0]{index=0}",
    "[cite_start]Disk is fine [cite: 1, 2].",
    "<co>Disk</co: 0:[0]> is fine.",
    'Disk is fine.<grok:render type="x"><argument name="citation_id">3</argument></grok:render>',
]
CALLS = [
    f"<tool_call>{LIST}</tool_call>",
    f"Let me look <tool_call>\n{LIST}",
    "<tool_call>\n<function=shell>\n<parameter=command>df</parameter>\n</function>\n</tool_call>",
    "<tool_call>shell\n<arg_key>command</arg_key><arg_value>df</arg_value></tool_call>",
    '[TOOL_CALLS]shell[ARGS]{"command": "df"}',
    'shell[ARGS]{"command": "df"}',
    f"[TOOL_CALLS] [{LIST}]",
    '<|python_tag|>brave_search.call(query="tea")',
    '<function=shell>{"command": "df"}</function>',
    '[shell(command="df"), list_files()]',
    "list_files()",
    f"<{BAR}tool▁calls▁begin{BAR}><{BAR}tool▁call▁begin{BAR}>function<{BAR}tool▁sep{BAR}>shell",
    f'<{BAR}DSML{BAR}function_calls>\n<{BAR}DSML{BAR}invoke name="shell">',
    "<|tool_calls_section_begin|><|tool_call_begin|>functions.shell:0",
    "<|channel|>analysis<|message|>plan<|end|><|start|>assistant<|channel|>commentary "
    'to=functions.shell <|constrain|>json<|message|>{"command":"df"}<|call|>',
    'analysisWe look.assistantcommentary to=functions.shell json{"command":"df"}',
    '<function_calls>\n<invoke name="Bash">\n<parameter name="command">df</parameter>\n</invoke>',
    '<minimax:tool_call><invoke name="shell">',
    'Disk is full</parameter>\n<parameter name="output">91%',
    "<read_file>\n<path>df.txt</path>\n</read_file>",
    '<read_file path="df.txt"/>',
    "<|tool_call>call:shell{command:df}<tool_call|>",
    "```tool_code\nprint(default_api.list_files())\n```",
    LIST,
    f"I will look.\n[{LIST}]",
    f"```json\n{LIST}\n```",
    f"Let me check the disk.\n```\n{LIST}\n```",
    '{"type": "function", "name": "shell", "parameters": {"command": "df"}}',
    '{\n  "arguments": {"path": "."},\n  "name": "list_files"\n}',
    '{"tool_calls": [{"id": "1", "function": {"name": "Bash", "arguments": "{}"}}]}',
    "{'tool': 'shell', 'args': {'command': 'df'}}",
    '{"action": "search", "action_input": "tea"}',
    'Ich sehe nach.\n{"name": "Bash", "arguments": {"command": "df"}}',
    f"Moment.\n{LIST}",
    f"Ich sehe nach: {LIST}",
    f"Ich sehe nach:\n```json\n{LIST}\n```",
    'The disk looks odd. <read_file path="df.txt"/>',
    "The disk looks odd. <shell><command>df</command></shell>",
    "我来看看<tool_call>shell",
    "Action: shell\nAction Input: df",
    'functions.read_file({"path": "df.txt"})',
    'read_file {"path": "df.txt"}',
]
ANSWERS = [
    "Models write `<think>plan</think>` and ``<thought>`` first.",
    "Like so:\n\n```xml\n<think>plan</think>\n<tool_call>{}</tool_call>\nNO_REPLY\n```\nAnd so on.",
    f"The fixture that fails holds this:\n\n~~~\n{LIST}\n~~~",
    f"It chokes on `{LIST}`.",
    "- Fix the <think> parser\n- Handle a missing </think> tag\n- Parse <tool_call> blocks",
    "- Drop a lone </think>\n- Release 2.1",
    "New issues:\n1. [Bug] </think> appears in output (#12)\n2. Bug: </think> Is Shown",
    "- **<think>** blocks leak\n- [<tool_call> is not parsed](https://a.example)\n- <|im_end|> too",
    "1. 模型输出包含<think>标签\n2. 文档错误",
    "输出里多了</think>标签。Qwen3 的<tool_call>标签无法解析。",
    "支持<think>和</think>标签的解析。",
    "Модель выводит «<think>» в ответе. Ещё 3 ошибки.",
    "It handles <think>...</think> blocks and the <think>/</think> split. 3 tests fail.",
    "Fix the <think> parser.\nIt drops `<think>x</think>` twice.",
    "| Tag | Count |\n|---|---|\n| <think> | 3 |\n| <b> | 4 |",
    "Tags seen: <think>, <reasoning>, <answer>. 3 prompts have them.",
    "<review>\n<verdict>no</verdict>\n<reasoning>It drops a column.</reasoning>\n</review>",
    '3 bad requests, such as {"name": "get_weather", "arguments": {"city": "Oslo"}} at 09:12.',
    '{"name": "build", "arguments": ["-O2"]}',
    '{"jobs": [{"name": "fetch"}, {"name": "shell"}]}',
    'Here is the payload:\n```json\n{"name": "deploy", "arguments": {}}\n```',
    'Use this:\n```js\nfetch("/api")\n```',
    'The file has <fetch depth="1"/> set, and mail to=functions.team@a.example bounced.',
    "Ports: [web: 80] [db: 5432]",
    "Let's take a break!",
    "Time to report your hours.",
    "Looking for a job?",
    "analysisId is null in 3 rows.",
    "As <cite>Hamlet</cite> has it [1].",
    "【公告】价格上涨。",
    '{"name": "resize", "parameters": {"width": 3}}',
    '{"name": "Ada"}',
    "fetch() is slow (see the log)\nshell: bash",
    '```js\nfetch("/api")\n  .then(show)\n```',
    "It printed [SILENT] twice",
    "3 mails came from NO_REPLY",
    "Status: HEARTBEAT_OK",
    "NO_REPLY.txt was deleted.",
    "db FAILED\nweb HEARTBEAT_OK",
    "- Drop a lone </think>\n\nThat is the whole release.",
    "NO_REPLY is the sender's name.",
    "NO_REPLY_ADDRESS is unset\nno_reply\nadmin\n",
    "    indented\n",
    "I checked the backup server. It is down.",
    "I checked and the disk failed.",
    "I will report that Acme collapsed.",
    "Let me check: 91% full.",
    "The report is ready now.",
    "I submitted the form.",
    "Monday:\n- Now the report",
    "我检查了磁盘\uff0c空间不足。",
    "Yes.",
    "Time to submit the report.",
    "Lunch is at one. I'll call you.",
    "The site is back. All good now.",
]


@pytest.mark.parametrize("said", REASONED + CITED)
def test_only_the_answer_is_left(said):
    assert readable(said) == FINE
    assert find_text_call(FINE, TOOLS) is None


@pytest.mark.parametrize(
    "said",
    [
        '<cite url="https://a.example/x_(y)">Tea</cite> is up.',
        "Tea\ue200cite\ue202https://a.example/x_(y)\ue201 is up.",
        "\ue200url\ue202Tea\ue202https://a.example/x_(y)\ue201 is up.",
        "Tea【https://a.example/x_(y)†L1-L2】 is up.",
    ],
)
def test_an_address_in_a_citation_becomes_a_link(said):
    assert readable(said) == "Tea ([source](https://a.example/x_%28y%29)) is up."


@pytest.mark.parametrize("said", CALLS)
def test_a_call_written_as_text_is_found(said):
    assert find_text_call(readable(said), TOOLS) is not None


@pytest.mark.parametrize("said", ANSWERS)
def test_an_answer_that_only_looks_like_a_leak_stays_whole(said):
    assert without_reporting(without_markers(readable(said))) == said
    assert find_text_call(said, TOOLS) is None
    assert not is_narration(said, "Done")


@pytest.mark.parametrize(
    "said",
    [
        "Disk is fine.\n\nNO_REPLY",
        "Disk is fine.\r\n**HEARTBEAT_OK**\r\n",
        "[SILENT]\nDisk is fine.",
        "[SILENT] Disk is fine.",
        "HEARTBEAT_OK - Disk is fine.",
        "NO_REPLYDisk is fine.",
        "Disk is fine. NO_REPLY.",
        "Disk is fine.[SILENT]",
        "Disk is fine.\n`NO_REPLY`\n[SILENT",
    ],
)
def test_a_marker_beside_news_is_dropped_and_the_news_is_not(said):
    assert (without_markers(said), is_silent(said)) == (FINE, False)


@pytest.mark.parametrize(
    "said", ["", " no_reply. ", "[SILENT", "[NO_REPLY]", "```\nNO_REPLY\n```", "NO_REPLY\n[SILENT]"]
)
def test_a_marker_alone_is_silence(said):
    assert (without_markers(said), is_silent(said)) == ("", True)


@pytest.mark.parametrize(
    "said",
    [
        "Let me report the result now.",
        "Perfect! I now have all the information I need. I\u2019ll submit my findings.",
        "I checked the disk usage. Reporting now...",
        "Now I'll report that the disk is 91% full.",
        "Calling `report_result`.",
        "The check is complete. Based on the output, I'll report the result now.",
        "**Got it.** Submitting the final report now.",
        "Ich rufe jetzt report_result auf.",
        "Voici le résultat :",
        "好的\uff0c现在我来汇报结果。",
        "让我检查一下磁盘。",
        "Task completed successfully.",
    ],
)
def test_narration_is_known(said):
    assert is_narration(said, "Disk is 91% full")


def test_any_mix_of_leaks_leaves_each_answer():
    chance = random.Random(1)
    wrappers = [
        "<think>plan `x</think>{}",
        "{}\n<thought>\nplan\n</thought>",
        '<cite index="1-1">{}</cite>',
        "{}\ue200cite\ue202turn0search0\ue201",
        "{}\n\nNO_REPLY",
        "Let me report the result now.\n\n{}",
    ]
    for _ in range(200):
        said = answer = chance.choice([FINE, "Use `<think>` here.", "磁盘已满。", "- a\n- b"])
        for wrapper in sorted(chance.sample(wrappers, 3), key=lambda it: "\n\n" in it):
            said = wrapper.format(said)
        assert without_reporting(without_markers(readable(said))) == answer, said


@pytest.mark.parametrize(
    "piece", ["a <think> b ", "` ``", '<cite index="1">', "【", '{"arguments": {', " ", "```a`\n"]
)
def test_a_long_reply_takes_no_long_time(piece):
    said = piece * (100_000 // len(piece)) + "NO_REPLY x"
    began = time.process_time()
    find_text_call(without_reporting(without_markers(readable(said))), TOOLS)
    assert time.process_time() - began < 1
