"""The SDK's half of the agents' protocol. `large/` has the real ones."""

import pytest
from proxy import answer, refusal

from glac import AgentError, Glac, Output
from glac._transcript import Transcript

STAND_IN = r"""#!/bin/sh
[ "$1" = claude ] || { echo '{"glac": {"refused": "no agent is called '$1'"}}'; exit 2; }
prompt=$(cat)
[ "$prompt" = crash ] && { echo 'out of luck' >&2; exit 3; }
[ "$prompt" = linger ] && trap '' TERM
echo '{"glac": {"started": true}}'
case $prompt in hang|linger) exec sleep 1000;; esac
echo '{"glac": {"conversation": "after-'$prompt'"}}'
printf '{"type": "init", "args": "%s", ' "$*"
printf '"as": "%s"}\n' "$(id -un) $PWD $MODE"
echo '{"glac": 1, "type": "about glac"}'
echo warning >&2
echo '{"glac": {"result": {"ok": true, "text": "heard '$prompt'"}}}'
"""


@pytest.fixture(scope="module")
def agents(share):
    sandbox = share()
    with Glac() as glac:
        files = glac.sandboxes.handle(sandbox).files
        files.write("/usr/local/bin/glac-run-agent", STAND_IN, mode=0o755)
    return sandbox


@pytest.fixture
def host(glac, agents):
    return glac.sandboxes.handle(agents)


def test_a_run_gives_the_clis_events_and_then_the_result(host):
    run = host.agent("claude").run("hi", cwd="/tmp", model="m", env={"MODE": "x"}, args=["-v"])
    assert list(run) == [
        {"type": "init", "args": "claude --model m -- -v", "as": "user /tmp x"},
        {"type": "about glac", "glac": 1},
    ]
    result = run.wait()
    assert (result.ok, result.text, result.conversation) == (True, "heard hi", "after-hi")
    assert (result.exit_code, result.stderr, result.cancelled) == (0, "warning\n", False)


def test_a_later_run_resumes_even_if_the_one_before_was_never_read(host):
    agent = host.agent("claude")
    agent.run("one")
    assert next(iter(agent.run("two")))["args"] == "claude --resume after-one --"
    picked_up = host.agent("claude", conversation=agent.conversation)
    assert next(iter(picked_up.run("three")))["args"] == "claude --resume after-two --"


def test_a_conversation_that_cannot_be_found_is_not_silently_dropped(flaky, agents, proxy):
    agent = flaky.sandboxes.handle(agents).agent("claude")
    agent.run("one")
    proxy.fail("/output", refusal(404, "not_found", retryable=False))
    with pytest.raises(AgentError, match="conversation is unknown"):
        agent.run("two")
    assert next(iter(agent.run("two")))["args"] == "claude --"


@pytest.mark.parametrize(
    ("prompt", "grace_ms", "code"), [("hang", 600_000, 143), ("linger", 1, 137)]
)
def test_cancelling_asks_first_and_then_kills(host, prompt, grace_ms, code):
    agent = host.agent("claude", conversation="earlier")
    run = agent.run(prompt)
    run.cancel(grace_ms=grace_ms)
    result = run.wait()
    assert (result.ok, result.cancelled, result.exit_code) == (False, True, code)
    assert next(iter(agent.run("next")))["args"] == "claude --resume earlier --"


def test_cancelling_a_run_that_has_ended_changes_nothing(host):
    run = host.agent("claude").run("hi")
    result = run.wait()
    run.cancel()
    assert run.wait() == result


def test_an_agent_that_cannot_start_raises_the_cause(host, sbx):
    with pytest.raises(AgentError, match="no agent is called nobody"):
        host.agent("nobody").run("hi")
    with pytest.raises(AgentError, match="exited with 3 before it started: out of luck"):
        host.agent("claude").run("crash")
    with pytest.raises(AgentError, match="glac/agents"):
        sbx.agent("claude").run("hi")


def test_an_image_that_lacks_the_user_is_the_wrong_image(flaky, proxy):
    error = {"code": "invalid_field", "message": "no such user", "field": "user"}
    proxy.fail("/exec", answer(400, {"error": error}))
    with pytest.raises(AgentError, match="glac/agents"):
        flaky.sandboxes.handle("any").agent("claude").run("hi")


def test_a_line_that_is_too_long_or_too_deep_is_passed_over():
    transcript = Transcript()
    pieces = [b'{"long": "', b"x" * (17 << 20), b'"}\n', b"[" * 100_000, b'\n{"a": 1}\n']
    events = [event for data in pieces for event in transcript.feed(Output("stdout", 0, data, ""))]
    assert [list(event) for event in events] == [["a"]]
