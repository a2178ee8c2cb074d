from concurrent.futures import ThreadPoolExecutor

import pytest
from proxy import CUT_BEFORE, Cut, refusal
from support import eventually, read_until

from glac import ConflictError, NotFoundError


def test_a_terminal_takes_keys_and_sizes_and_ends_with_its_command(sbx):
    with sbx.terminal("stty size; read a; stty size; exit $a", cols=100, rows=30) as terminal:
        read_until(terminal, "30 100")
        terminal.resize(120, 40)
        terminal.send("5\n")
        assert "40 120" in "".join(output.text for output in terminal)
        assert terminal.exit.exit_code == 5
        with pytest.raises(ConflictError, match="ended"):
            terminal.send("late")


def test_a_terminal_outlives_its_connection_and_a_token_can_attach(connect, sbx):
    with sbx.terminal() as first:
        first.send("echo one-$((1))\n")
        read_until(first, "one-1")
    assert first.read() is None
    scoped = connect(key=sbx.token(["tty"]).token).sandboxes.handle(sbx.id)
    with scoped.commands.handle(first.id).attach(offset=first.offset) as second:
        second.send("echo two-$((2)); exit\n")
        text = "".join(output.text for output in second)
    assert "two-2" in text
    assert "one-1" not in text


def test_a_read_that_times_out_loses_nothing(sbx):
    with sbx.terminal("read a; echo got $a") as terminal:
        with pytest.raises(TimeoutError):
            terminal.read(timeout=0.01)
        terminal.send("x\n")
        assert "".join(output.text for output in terminal) == "x\r\ngot x\r\n"


def test_output_arrives_once_over_connections_that_break(flaky_sbx, proxy):
    proxy.fail("/tty", CUT_BEFORE, refusal(), Cut(5_000), Cut(9_000), CUT_BEFORE, Cut(1))
    with flaky_sbx.terminal("seq -f '%g日' 5000") as terminal:
        text = "".join(output.text for output in terminal)
    assert text == "".join(f"{n}日\r\n" for n in range(1, 5001))


def test_one_can_read_while_another_sends_and_closing_ends_the_read(flaky_sbx, sbx, proxy):
    with ThreadPoolExecutor() as pool, flaky_sbx.terminal(["cat"]) as terminal:
        proxy.cut_all()
        reading = pool.submit(read_until, terminal, "hello\r\nhello")
        eventually(lambda: len(proxy.seen("/tty")) == 2)
        terminal.send("hello\n")
        reading.result()
        rest = pool.submit(list, terminal)
        terminal.close()
        assert "".join(output.text for output in rest.result()).strip() == ""
    sbx.commands.handle(terminal.id).kill()


def test_a_refusal_to_attach_is_an_api_error(sbx):
    with pytest.raises(NotFoundError) as caught:
        sbx.commands.handle("exe-" + "0" * 20).attach()
    assert caught.value.request_id
