import pytest

from glac import ConflictError, InvalidRequestError


def test_an_exit_code_is_a_result(sbx):
    result = sbx.run("echo out; echo err >&2; exit 7")
    assert (result.exit_code, result.stdout, result.stderr) == (7, "out\n", "err\n")
    assert sbx.run(["no-such-program"]).exit_code == 127
    timed_out = sbx.run(["sleep", "1000"], timeout_ms=1)
    assert (timed_out.timed_out, timed_out.signal) == (True, 9)


def test_a_list_runs_as_it_is_and_options_reach_the_command(sbx):
    command = ("sh", "-c", 'echo "$0 $A $PWD $(id -un)"', "$HOME; 日本")
    result = sbx.run(command, env={"A": "b"}, cwd="/etc", user="user")
    assert result.stdout == "$HOME; 日本 b /etc user\n"


def test_input_and_output_keep_every_byte(sbx):
    result = sbx.run(["cat"], stdin=bytes(range(256)))
    assert result.stdout_bytes == bytes(range(256))
    assert result.stdout == bytes(range(128)).decode() + "\ufffd" * 128


def test_callbacks_get_the_output_that_the_result_has(sbx):
    out, err = [], []
    result = sbx.run(
        "cat; echo b >&2; exit 1", stdin="é", on_stdout=out.append, on_stderr=err.append
    )
    assert (result.exit_code, result.truncated) == (1, False)
    assert ("".join(out), "".join(err)) == (result.stdout, result.stderr) == ("é", "b\n")


def test_a_character_that_is_split_between_pieces_arrives_whole(sbx):
    command = sbx.exec(["cat"], stdin=b"a\xe6\x97", open_stdin=True)
    output = command.output()
    assert next(output).text == "a"
    command.write_stdin(b"\xa5\xe6", close=True)
    assert [piece.text for piece in output] == ["日", "\ufffd"]


def test_output_can_be_read_so_far_and_from_a_position(sbx):
    command = sbx.exec(["cat"], stdin="0123456789", open_stdin=True)
    assert next(iter(command)).end == 10
    assert [(p.offset, p.data) for p in command.output(offset=4, follow=False)] == [(4, b"456789")]
    command.close_stdin()
    assert command.wait().exit_code == 0
    with pytest.raises(ConflictError) as caught:
        command.write_stdin("late")
    assert caught.value.code == "command_ended"


def test_a_command_can_be_found_fed_and_killed_by_another_handle(sbx):
    started = sbx.exec(["cat"], stdin="a", open_stdin=True)
    assert started.id in [each.id for each in sbx.commands.list()]
    found = sbx.commands.get(started.id)
    assert found.info.status == "running"
    found.write_stdin("b")
    assert next(found.output(offset=1)).text == "b"
    found.kill("SIGHUP")
    assert started.wait().exit_code == 129
    found.kill()
    assert found.info.signal == 1


def test_an_unknown_option_is_refused_by_name(sbx):
    with pytest.raises(InvalidRequestError, match="timeout"):
        sbx.run("true", timeout=5)
