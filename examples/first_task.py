"""Start the host, schedule a first task on this checkout, and watch it finish."""

import json
import subprocess
import sys
import time
from pathlib import Path

WAKEFUL = Path(sys.executable).with_name("wakeful")
CHECKOUT = Path(__file__).parent.parent
PROMPT = "Read README.md, and say in two sentences what this project does."
SCRIPT = 'echo "Wakeful is $(find src -name "*.py" -exec cat {} + | wc -l) lines of Python."'


def wakeful(*words):
    print(f"\n$ wakeful {subprocess.list2cmdline(words)}", flush=True)
    if subprocess.run([WAKEFUL, *words], cwd=CHECKOUT).returncode:
        sys.exit(1)


def data(*words):
    return json.loads(subprocess.check_output([WAKEFUL, *words, "--json"]))["data"]


wakeful("host", "start")
model = data("status")["model"]
action = ("--prompt", PROMPT, "--tools", "read_file") if model else ("--script", SCRIPT)
name = time.strftime("first-task-%m%d-%H%M%S")
wakeful("task", "add", name, "--in", "2s", *action)

while not (runs := data("task", "runs", name)["items"]):
    time.sleep(0.2)
wakeful("run", "logs", runs[0]["id"], "--follow")
wakeful("task", "runs", name, "--full")

print(
    "\nThe host is still running; `wakeful host stop` ends it. To get that command, run:\n"
    f"  . {WAKEFUL.with_name('activate')}"
)
if not model:
    print("That task was a script, as no model is configured. `wakeful init` connects one.")
result = data("run", "get", runs[0]["id"])["run"]
sys.exit(result["status"] != "completed" or (result["result"] or {}).get("status") == "failure")
