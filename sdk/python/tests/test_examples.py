import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support import REPO


def run_example(name, *args, **env):
    command = [sys.executable, REPO / "examples" / name, *args]
    return subprocess.check_output(command, env=os.environ | env, text=True)


def use(name, **arguments):
    return {"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": arguments}


class ScriptedModel(BaseHTTPRequestHandler):
    """Answers the Messages API with the next turn of a script, and keeps what it was asked."""

    def do_POST(self):
        self.server.requests.append(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        )
        content = self.server.script.pop(0)
        body = {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "scripted",
            "content": content,
            "stop_reason": "tool_use" if content[-1]["type"] == "tool_use" else "end_turn",
            "usage": {"input_tokens": 1, "output_tokens": 1},
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def model():
    with HTTPServer(("127.0.0.1", 0), ScriptedModel) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def test_the_tool_loop_runs_the_models_tools_in_a_sandbox(model):
    model.script = [
        [
            use("write_file", path="/srv/sum.sh", content="echo $((40 + 2))"),
            use("bash", command="sh /srv/sum.sh"),
        ],
        [use("write_file", path="/etc", content="a folder is in the way")],
        [{"type": "text", "text": "The answer is 42."}],
    ]
    url = f"http://127.0.0.1:{model.server_port}"
    output = run_example(
        "tool_loop.py", "Add it up", ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="test", no_proxy="*"
    )
    assert output.endswith("The answer is 42.\n")

    task, (written, ran), (failed,) = (r["messages"][-1]["content"] for r in model.requests)
    assert task == "Add it up"
    assert (written["tool_use_id"], written["is_error"]) == ("toolu_write_file", False)
    assert ran["content"] == "42\n[exit code 0]"
    assert failed["is_error"]
    assert "/etc" in failed["content"]


def test_forking_keeps_the_fix_that_passes():
    lines = run_example("fork_fixes.py").splitlines()
    assert lines[0] == "before: fails"
    assert [line.rpartition(": ")[2] for line in lines[1:4]] == ["fails", "passes", "fails"]
    assert "    return (ordered[middle] + ordered[~middle]) / 2" in lines[4:]
