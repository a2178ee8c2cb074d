"""An agent's tool loop. The model's tools run in a sandbox, where they can harm nothing of yours.

pip install anthropic ./sdk/python
ANTHROPIC_API_KEY=... python examples/tool_loop.py "How many primes are below a million?"
"""

import sys

from anthropic import Anthropic
from anthropic.types import MessageParam, ToolParam, ToolResultBlockParam, ToolUseBlock

from glac import ApiError, Glac, Sandbox

MODEL = "claude-sonnet-5-6"
MAX_TURNS = 30
MAX_OUTPUT = 10_000

TOOLS: list[ToolParam] = [
    {
        "name": "bash",
        "description": "Run a command as root, on Debian with Python and git.",
        "input_schema": {
            "type": "object",
            "properties": {"command": {"type": "string"}},
            "required": ["command"],
        },
    },
    {
        "name": "write_file",
        "description": "Write a text file, making the folders above it.",
        "input_schema": {
            "type": "object",
            "properties": {"path": {"type": "string"}, "content": {"type": "string"}},
            "required": ["path", "content"],
        },
    },
]


def use_tool(sbx: Sandbox, call: ToolUseBlock) -> ToolResultBlockParam:
    """A tool's failure goes back to the model, which can try something else."""
    failed = False
    try:
        match call.name, call.input:
            case "bash", {"command": str(command)}:
                result = sbx.run(["bash", "-c", command], timeout_ms=120_000)
                end = "timed out" if result.timed_out else f"exit code {result.exit_code}"
                text = f"{(result.stdout + result.stderr)[-MAX_OUTPUT:]}[{end}]"
            case "write_file", {"path": str(path), "content": str(content)}:
                text = f"wrote {sbx.files.write(path, content).size_bytes} bytes"
            case _:
                text, failed = "there is no such tool, or an argument is missing", True
    except ApiError as error:
        text, failed = str(error), True
    return {"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": failed}


def main(task: str) -> None:
    messages: list[MessageParam] = [{"role": "user", "content": task}]
    with Anthropic() as claude, Glac() as glac, glac.sandboxes.create() as sbx:
        for _ in range(MAX_TURNS):
            reply = claude.messages.create(
                model=MODEL, max_tokens=8192, tools=TOOLS, messages=messages
            )
            results = []
            for block in reply.content:
                if block.type == "text":
                    print(block.text)
                elif block.type == "tool_use":
                    print(f"> {block.name} {block.input}")
                    results.append(use_tool(sbx, block))
            if not results:
                return
            messages.append({"role": "assistant", "content": reply.content})
            messages.append({"role": "user", "content": results})
    sys.exit(f"the model had not finished after {MAX_TURNS} turns")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: tool_loop.py TASK")
    main(sys.argv[1])
