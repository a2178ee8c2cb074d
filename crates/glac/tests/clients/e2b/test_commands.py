import pytest
from e2b import CommandExitException, InvalidArgumentException, PtySize, TimeoutException


def test_a_command_has_an_account_a_folder_and_variables(sbx):
    line = "echo $USER $PWD $OF_SANDBOX $OWN $E2B_SANDBOX_ID"
    assert sbx.commands.run(line).stdout == f"user /home/user 1 {sbx.sandbox_id}\n"
    ran = sbx.commands.run(line, user="root", cwd="/tmp", envs={"OWN": "é"})
    assert ran.stdout == f"root /tmp 1 é {sbx.sandbox_id}\n"
    with pytest.raises(InvalidArgumentException, match="/absent"):
        sbx.commands.run("true", cwd="/absent")


def test_output_is_streamed_and_a_failure_is_raised_with_it(sbx):
    heard = []
    with pytest.raises(CommandExitException) as raised:
        sbx.commands.run("seq 50000; echo oops >&2; exit 3", on_stderr=heard.append)
    assert (raised.value.exit_code, raised.value.error) == (3, "exit status 3")
    assert raised.value.stdout.split() == [str(it + 1) for it in range(50000)]
    assert "".join(heard) == "oops\n"


def test_a_timeout_kills_and_a_dropped_stream_does_not(sbx, until):
    with pytest.raises(TimeoutException):
        sbx.commands.run("sleep 1000", timeout=1)
    until(lambda: sbx.commands.list() == [])

    started = sbx.commands.run("read x; echo $$ $x; cat", background=True, stdin=True)
    started.disconnect()
    [listed] = sbx.commands.list()
    assert (listed.pid, listed.cmd) == (started.pid, "/bin/bash")
    again = sbx.commands.connect(started.pid)
    sbx.commands.send_stdin(started.pid, "fed\n")
    sbx.commands.close_stdin(started.pid)
    assert again.wait().stdout == f"{started.pid} fed\n"


def test_killing_says_whether_there_was_anything_to_kill(sbx):
    sleeper = sbx.commands.run("sleep 1000", background=True)
    assert sleeper.kill() and not sleeper.kill() and not sbx.commands.kill(999999)
    with pytest.raises(CommandExitException) as raised:
        sleeper.wait()
    assert raised.value.exit_code == -1


@pytest.mark.newest
def test_input_may_be_a_stream(sdk, sbx):
    counter = sbx.commands.run("wc -c", background=True, stdin=True)
    pieces = [bytes(50_000)] * 20
    if sdk.is_async:
        stream = sbx.commands.stream_input(counter.pid)
        for piece in pieces:
            stream.send(piece)
        stream.close()
    else:
        sbx.commands.stream_input(counter.pid, pieces)
    counter.close_stdin()
    assert counter.wait().stdout == "1000000\n"


def test_a_terminal_is_typed_in_resized_found_again_and_killed(sdk, sbx):
    shown, size = [], PtySize(rows=24, cols=80)
    early = {"on_data": shown.append} if sdk.is_async else {}
    first = sbx.pty.create(size, **early)
    first.disconnect()
    terminal = sbx.pty.connect(first.pid, **early)
    sbx.pty.resize(first.pid, PtySize(rows=30, cols=100))
    sbx.pty.send_stdin(first.pid, b"stty size; exit\n")
    assert terminal.wait(**({} if sdk.is_async else {"on_pty": shown.append})).exit_code == 0
    assert b"30 100" in b"".join(shown)

    other = sbx.pty.create(size, **early)
    assert sbx.pty.kill(other.pid) and not sbx.pty.kill(other.pid)
