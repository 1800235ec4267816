"""An MCP server whose one tool, `echo`, says the variable WORD. It starts in milliseconds."""

import json
import os
import sys


def echo_server():
    """A block for config.toml, which takes the word from the secret WORD."""
    return (
        f"[mcp.echo]\ncommand = {json.dumps(sys.executable)}\n"
        f'args = {json.dumps(["-I", "-S", __file__])}\nenv = {{ WORD = "${{WORD}}" }}\n'
    )


if __name__ == "__main__":
    tool = {"name": "echo", "description": "Echo", "inputSchema": {"type": "object"}}
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "echo", "version": "1"},
        },
        "tools/list": {"tools": [tool | {"annotations": {"readOnlyHint": True}}]},
        "tools/call": {"content": [{"type": "text", "text": f"The word is {os.environ['WORD']}"}]},
    }
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            result = results.get(message["method"])
            reply = {"result": result} if result else {"error": {"code": -32601, "message": "No"}}
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
