"""A stand-in for Anthropic's Messages API and OpenAI's Responses API, for the real CLIs.

What it does depends on the user's last prompt:

    run: LINE    has the agent run that shell line, and then says "ran: OUTPUT"
    recall       says the conversation's first prompt
    hang         never answers
    other        says "heard: PROMPT"
"""

import json
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "test-key"


def texts(content):
    blocks = [{"text": content}] if isinstance(content, str) else content
    return [block["text"] for block in blocks if "text" in block]


def prompts_in(content):
    """The CLIs put context of their own in the user's turns, within tags or under a heading."""
    return [text.strip() for text in texts(content) if not text.lstrip().startswith(("<", "#"))]


def decide(turns):
    """`turns` are ("prompt", TEXT) and ("output", TEXT). Gives ("say" or "run", TEXT)."""
    kind, text = turns[-1] if turns else ("prompt", "")
    if kind == "output":
        return "say", f"ran: {text.strip()}"
    if text == "hang":
        threading.Event().wait()
    if text.startswith("run: "):
        return "run", text.removeprefix("run: ")
    return "say", turns[0][1] if text == "recall" else f"heard: {text}"


def anthropic(request):
    turns = []
    for content in (turn["content"] for turn in request["messages"] if turn["role"] == "user"):
        turns += [("prompt", text) for text in prompts_in(content)]
        results = [it for it in content if isinstance(it, dict) and it["type"] == "tool_result"]
        turns += [("output", texts(it["content"])[0].split("\n\n<")[0]) for it in results]
    action, text = decide(turns)
    if action == "say":
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    else:
        block = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": text})}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    message |= {"model": request["model"], "content": [], "usage": usage}
    stop = {"stop_reason": "end_turn" if action == "say" else "tool_use"}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def openai(request):
    turns = []
    for item in request["input"]:
        if item.get("role") == "user":
            turns += [("prompt", text) for text in prompts_in(item["content"])]
        elif item["type"].endswith("call_output"):
            turns.append(("output", "".join(texts(item["output"])).rpartition("Output:")[2]))
    action, text = decide(turns)
    if action == "say":
        content = [{"type": "output_text", "text": text}]
        item = {"type": "message", "role": "assistant", "content": content}
    else:
        item = {"type": "function_call", "call_id": uuid.uuid4().hex, "name": "exec_command"}
        item["arguments"] = json.dumps({"cmd": text, "login": False, "yield_time_ms": 30000})
    response = {"id": f"resp_{uuid.uuid4().hex}"}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        # This is what makes Codex give up on WebSockets at once.
        self.send_error(426)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        api = {"/v1/messages": anthropic, "/v1/responses": openai}.get(self.path.split("?")[0])
        if api is None:
            return self.send_error(404)
        if self.headers["x-api-key"] != KEY and f"Bearer {KEY}" != self.headers["Authorization"]:
            return self.send_error(400, "the key is wrong")
        events = api(json.loads(body))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        for event in events:
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())


ThreadingHTTPServer((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
