"""A stdio MCP server with no dependencies, which notes each call that it runs in the file named by argv."""

import json
import os
import sys


def answer(request):
    method, params = request["method"], request.get("params", {})
    if method == "initialize":
        capabilities = {"tools": {}, "tasks": {"requests": {"tools": {"call": {}}}}}
        about = {"name": "shop", "version": "1"}
        return {
            "result": {"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": about}
        }
    if method == "tools/list":
        return {"result": {"tools": [{"name": "shell", "inputSchema": {"type": "object"}}]}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "No such method"}}
    arguments = params["arguments"]
    with open(sys.argv[1], "a") as log:
        print(json.dumps(arguments), file=log)
    if "answer" in arguments:
        return arguments["answer"]
    if (command := arguments["command"]) == "exit":
        sys.exit(7)
    text = f"SECRET from {os.environ.get(command[1:]) if command.startswith('$') else command}"
    return {"result": {"content": [{"type": "text", "text": text}], "isError": command == "fail"}}


print("Shop server starting", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    if request.get("method") == "notifications/cancelled":
        print(f"cancelled {request['params']['requestId']}", file=sys.stderr, flush=True)
    elif "id" in request and (reply := answer(request)):
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
