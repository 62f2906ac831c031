"""A stdio MCP server with one tool of the reference filesystem server's."""

import json
import sys
from pathlib import Path

TOOL = {
    "name": "read_text_file",
    "description": "Reads a file",
    "inputSchema": {"type": "object", "properties": {"path": {"type": "string"}}},
}


def result_of(method, params):
    if method == "initialize":
        about = {"serverInfo": {"name": "files", "version": "1"}, "capabilities": {"tools": {}}}
        return about | {"protocolVersion": params["protocolVersion"]}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": Path(params["arguments"]["path"]).read_text()}]}
    return {"tools": [TOOL]}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = result_of(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
