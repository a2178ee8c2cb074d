#!/usr/bin/python3
"""Runs a coding agent's own CLI unattended, on the prompt that is its input.

It prints the CLI's JSON events as they are, among lines of its own, so that the SDKs need know no
CLI:

    {"glac": {"started": true}} or {"glac": {"refused": MESSAGE}}    first
    {"glac": {"conversation": ID}}                                   what --resume takes
    {"glac": {"result": {"ok": BOOL, "text": TEXT}}}                 last, unless it gets SIGTERM
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Progress:
    conversation: str | None = None
    ok: bool = False
    text: str = ""
    cancelled: bool = False


@dataclass
class Agent:
    # Any one of them will do, and the first is the usual one.
    keys: list[str]
    command: Callable[[str | None, list[str]], list[str]]
    note: Callable[[Progress, dict[str, Any]], None]


def claude_command(resume: str | None, options: list[str]) -> list[str]:
    unattended = "--print --output-format stream-json --verbose --dangerously-skip-permissions"
    return ["claude", *unattended.split(), *([f"--resume={resume}"] if resume else []), *options]


def note_claude(progress: Progress, event: dict[str, Any]) -> None:
    if event.get("type") == "system" and event.get("subtype") == "init":
        progress.conversation = event["session_id"]
    elif event.get("type") == "result":
        progress.ok = not event["is_error"]
        progress.text = event.get("result") or "\n".join(event.get("errors", []))


def codex_command(resume: str | None, options: list[str]) -> list[str]:
    unattended = "exec --json --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox"
    if url := os.environ.get("OPENAI_BASE_URL"):
        options = ["--config", f"openai_base_url={json.dumps(url)}", *options]
    prompt = ["resume", "--", resume, "-"] if resume else ["-"]
    return ["codex", *unattended.split(), *options, *prompt]


def note_codex(progress: Progress, event: dict[str, Any]) -> None:
    match event:
        case {"type": "thread.started", "thread_id": conversation}:
            progress.conversation = conversation
        case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
            progress.text = text
        case {"type": "turn.completed"}:
            progress.ok = True
        case {"type": "turn.failed", "error": {"message": text}}:
            progress.ok, progress.text = False, text


CLAUDE_KEYS = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"]
CLAUDE_CLOUDS = [f"CLAUDE_CODE_USE_{cloud}" for cloud in ("BEDROCK", "VERTEX", "FOUNDRY")]
AGENTS = {
    "claude": Agent(CLAUDE_KEYS + CLAUDE_CLOUDS, claude_command, note_claude),
    "codex": Agent(["CODEX_API_KEY"], codex_command, note_codex),
}


def say(**line: Any) -> None:
    print(json.dumps({"glac": line}), flush=True)


def objection(name: str, resume: str | None) -> str | None:
    # Codex would take anything else for a name that it does not know, and begin afresh.
    if resume is not None and not re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){4}[0-9a-f]{8}", resume):
        return f"{resume!r} is not a conversation's id"
    if name not in AGENTS:
        return f"there is no agent {name!r}; there are {' and '.join(AGENTS)}"
    keys = AGENTS[name].keys
    if not any(map(os.environ.get, keys)):
        return f"{name} needs {keys[0]}; keep the key as a secret, and name it in `secret_env`"
    return None


def kill_the_rest() -> None:
    """The CLIs' tools leave the process group, but cannot leave the command's cgroup."""
    cgroup = Path("/proc/self/cgroup").read_text().strip().rpartition("::")[2]
    pids = set(Path(f"/sys/fs/cgroup{cgroup}/cgroup.procs").read_text().split())
    if others := pids - {str(os.getpid())}:
        for prefix in [], ["sudo", "-n"]:
            subprocess.run([*prefix, "kill", "-KILL", *others], stderr=subprocess.DEVNULL)


def follow(agent: Agent, command: list[str]) -> int:
    progress = Progress()
    # The CLI gets the signal too, and is given the time to save its conversation.
    signal.signal(signal.SIGTERM, lambda *_: setattr(progress, "cancelled", True))
    with subprocess.Popen(command, stdout=subprocess.PIPE) as cli:
        assert cli.stdout
        say(started=True)
        for line in cli.stdout:
            try:
                event = json.loads(line)
            except ValueError:
                event = None
            is_event = isinstance(event, dict)
            stream = sys.stdout.buffer if is_event else sys.stderr.buffer
            stream.write(line.rstrip(b"\n") + b"\n")
            stream.flush()
            if is_event:
                known = progress.conversation
                agent.note(progress, event)
                if progress.conversation != known:
                    say(conversation=progress.conversation)
    if progress.cancelled:
        kill_the_rest()
        return 128 + signal.SIGTERM
    say(result={"ok": progress.ok and cli.returncode == 0, "text": progress.text})
    return cli.returncode if cli.returncode >= 0 else 128 - cli.returncode


def main() -> int:
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser("glac-run-agent", epilog="What follows -- goes to the CLI.")
    parser.add_argument("agent")
    parser.add_argument("--resume")
    parser.add_argument("--model")
    given = parser.parse_args(words[:split])
    if refusal := objection(given.agent, given.resume):
        say(refused=refusal)
        return os.EX_CONFIG
    agent = AGENTS[given.agent]
    options = ([f"--model={given.model}"] if given.model else []) + words[split + 1 :]
    return follow(agent, agent.command(given.resume, options))


if __name__ == "__main__":
    sys.exit(main())
