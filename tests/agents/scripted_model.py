"""A model that makes the tool calls it is given, one a turn, in each of the agents' wire formats."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ScriptedModel(ThreadingHTTPServer):
    """`calls` are (tool, arguments). `before_turn(n)` runs when the model is asked for its n-th call."""

    def __init__(self, calls, before_turn=lambda turn: None):
        super().__init__(("127.0.0.1", 0), _Endpoint)
        self.calls, self.before_turn = calls, before_turn
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def next_call(self, request):
        self.requests.append(request)
        turn = len(tool_results(request))
        # Agents also ask for titles and summaries, with no tools on offer.
        if not request.get("tools") or turn >= len(self.calls):
            return None
        self.before_turn(turn)
        return (f"call_{turn}", *self.calls[turn])


def tool_results(value):
    """The parts of a request that report a tool's outcome, in order."""
    if isinstance(value, list):
        return [found for item in value for found in tool_results(item)]
    if not isinstance(value, dict):
        return []
    kind = str(value.get("type"))
    if (
        value.get("role") == "tool"
        or "functionResponse" in value
        or kind.endswith(("tool_result", "call_output"))
    ):
        return [value]
    return tool_results([item for key, item in value.items() if key != "tools"])


class _Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        route = self.path.partition("?")[0]
        for ending, stream in _STREAMS.items():
            if route.endswith(ending):
                self._send("text/event-stream", "".join(map(_frame, stream(self.server.next_call(request)))))
                return
        self._send("application/json", json.dumps({"input_tokens": 1, "totalTokens": 1, **_gemini(None)[0]}))

    def _send(self, content_type, text):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def _frame(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    return (f"event: {event['type']}\n" if "type" in event else "") + _frame(json.dumps(event))


def _anthropic(call):
    if call:
        call_id, tool, arguments = call
        block = {"type": "tool_use", "id": call_id, "name": tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Finished."}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"to_{call and call[0]}", "type": "message", "role": "assistant", "model": "scripted"}
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use" if call else "end_turn"},
            "usage": usage,
        },
        {"type": "message_stop"},
    ]


def _responses(call):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Finished."}]}
    if call:
        call_id, tool, arguments = call
        item = {"call_id": call_id, "name": tool}
        if isinstance(arguments, str):  # a patch
            item |= {"type": "custom_tool_call", "input": arguments}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(arguments)}
    return [
        {"type": "response.created", "response": {"id": "reply"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "reply", "status": "completed", "output": [item]}},
    ]


def _gemini(call):
    part = {"functionCall": {"name": call[1], "args": call[2]}} if call else {"text": "Finished."}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


def _chat(call):
    delta = {"role": "assistant", "content": "Finished."}
    if call:
        function = {"name": call[1], "arguments": json.dumps(call[2])}
        tool_call = {"index": 0, "id": call[0], "type": "function", "function": function}
        delta = {"role": "assistant", "tool_calls": [tool_call]}
    chunk = {"id": "reply", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
    end = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}
    return [
        {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        {**chunk, "choices": [end], "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}},
        "[DONE]",
    ]


_STREAMS = {
    "/messages": _anthropic,
    "/responses": _responses,
    ":streamGenerateContent": _gemini,
    "/chat/completions": _chat,
}
