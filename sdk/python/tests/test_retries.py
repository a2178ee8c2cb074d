"""What a call does when its connection breaks or the server is busy."""

import re
import socket

import pytest
from proxy import CUT_AFTER, CUT_BEFORE, answer, refusal
from support import unique

from glac import BrokenConnectionError, NotFoundError, UnavailableError, UnreachableError

MISHAPS = [CUT_BEFORE, refusal(), CUT_AFTER, answer(502, b"<h1>Bad Gateway</h1>"), CUT_AFTER]


def test_a_retry_never_runs_a_command_twice(flaky_sbx, proxy, path):
    proxy.fail("POST .*/run", *MISHAPS)
    assert flaky_sbx.run(f"echo run >>{path}; cat {path}").stdout == "run\n"
    proxy.fail("POST .*/exec$", *MISHAPS)
    flaky_sbx.exec(f"echo exec >>{path}").wait()
    assert flaky_sbx.files.read(path) == "run\nexec\n"


def test_a_retry_makes_one_sandbox_and_a_delete_that_went_through_succeeds(flaky, proxy):
    labels = {"test": unique()}
    proxy.fail("POST /v1/sandboxes$", CUT_AFTER)
    proxy.fail("DELETE", CUT_AFTER)
    sbx = flaky.sandboxes.create(metadata=labels)
    assert [each.id for each in flaky.sandboxes.list(labels=labels)] == [sbx.id]
    sbx.delete()
    assert list(flaky.sandboxes.list(labels=labels)) == []


def test_a_delete_that_was_only_refused_still_reports_what_is_not_there(flaky_sbx, proxy, path):
    proxy.fail("DELETE", refusal())
    with pytest.raises(NotFoundError):
        flaky_sbx.files.remove(path)


@pytest.mark.parametrize(
    "call",
    [
        lambda glac, sbx: glac.run("true"),
        lambda glac, sbx: glac.keys.create("default"),
        lambda glac, sbx: sbx.restart(),
        lambda glac, sbx: sbx.update(name="renamed"),
        lambda glac, sbx: sbx.files.move("/a", "/b"),
        lambda glac, sbx: sbx.commands.handle("exe").kill(),
        lambda glac, sbx: sbx.commands.handle("exe").write_stdin("data"),
        lambda glac, sbx: sbx.contexts.interrupt(),
    ],
)
def test_a_call_that_could_act_twice_is_repeated_only_if_it_was_refused(flaky, proxy, call):
    proxy.fail("", refusal(), CUT_BEFORE)
    with pytest.raises(BrokenConnectionError):
        call(flaky, flaky.sandboxes.handle(unique()))
    assert len(proxy.seen("")) == 2


def test_a_takeover_is_waited_out_but_by_no_call_that_a_lost_host_may_have_done(flaky, proxy):
    takeover = [
        refusal(code="fenced"),
        refusal(code="standby"),
        refusal(409, "moved", retryable=False),
        refusal(code="node_unavailable"),
    ]
    proxy.fail("/healthz", *takeover)
    assert flaky.health().version
    proxy.fail("/restart", *takeover)
    with pytest.raises(UnavailableError, match="node_unavailable"):
        flaky.sandboxes.handle(unique()).restart()


def test_input_arrives_once_over_connections_that_break(flaky_sbx, proxy):
    command = flaky_sbx.exec(["cat"], stdin="é", open_stdin=True)
    proxy.fail("/stdin", CUT_AFTER, CUT_BEFORE, CUT_AFTER)
    command.write_stdin("two")
    proxy.fail("/stdin", CUT_AFTER)
    command.write_stdin("three", close=True)
    assert command.wait().stdout == "étwothree"


def test_the_wait_is_at_least_what_retry_after_asks(flaky, proxy):
    proxy.fail("/healthz", refusal(429, "rate_limited", Retry_After=1))
    assert flaky.health().version
    first, second = proxy.seen("/healthz")
    assert second.at - first.at >= 1


def test_a_wait_beyond_the_patience_raises_the_refusal(connect, proxy):
    proxy.fail("/healthz", refusal(Retry_After=3600), refusal())
    with pytest.raises(UnavailableError) as caught:
        connect(url=proxy.url).health()
    assert (caught.value.retryable, caught.value.retry_after) == (True, 3600)
    with pytest.raises(UnavailableError):
        connect(url=proxy.url, patience=0).health()


def test_a_server_that_has_never_answered_is_not_waited_for(connect, cleanup):
    # Bound but not listening, so that it refuses and nobody else can take its port.
    closed = cleanup.enter_context(socket.socket())
    closed.bind(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{closed.getsockname()[1]}"
    with pytest.raises(UnreachableError, match=re.escape(url)):
        connect(url=url, patience=float("inf")).health()
