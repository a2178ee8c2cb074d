"""What a stream does when its connection breaks."""

import io
import random
from contextlib import closing

import pytest
from proxy import CUT_AFTER, CUT_BEFORE, Cut, answer, refusal
from support import unique

from glac import BrokenConnectionError, CommandLostError, FileChangedError, ForbiddenError

CONTENT = random.Random(2).randbytes(400_000)
READ = r"GET .*/files\?"


def test_output_arrives_once_over_connections_that_break(flaky_sbx, proxy):
    command = flaky_sbx.exec(["cat"], open_stdin=True)
    output = command.output()
    for index, piece in enumerate([b"one\xe6", b"\x97", b"\xa5two"]):
        command.write_stdin(piece)
        assert next(output).text == ["one", "", "日two"][index]
        proxy.fail("/output", CUT_BEFORE, refusal(), Cut(10))
        proxy.cut_all()
    command.close_stdin()
    assert list(output) == []


def test_output_carries_on_from_the_host_that_its_sandbox_has_moved_to(flaky_sbx, proxy):
    moved = {"error": {"code": "moved", "message": "it has", "retryable": False}}
    command = flaky_sbx.exec("echo one; echo two")
    proxy.fail(
        "/output", answer(200, [{"offset": 0, "stream": "stdout", "data": "b25lCg=="}, moved])
    )
    assert "".join(piece.text for piece in command.output()) == "one\ntwo\n"


def test_a_gap_is_reported_and_a_lost_command_raises(flaky_sbx, proxy):
    lost = {"error": {"code": "command_lost", "message": "it stopped", "retryable": False}}
    lines = [{"offset": 0, "dropped": 512}, {"offset": 512, "stream": "stdout", "data": "aGkK"}]
    proxy.fail("/output", answer(200, [*lines, lost]))
    output = flaky_sbx.commands.handle("exe").output()
    piece = next(output)
    assert (piece.dropped, piece.offset, piece.text) == (512, 512, "hi\n")
    with pytest.raises(CommandLostError, match="it stopped"):
        next(output)


def test_a_handle_on_the_service_keeps_to_the_run_that_it_first_found(flaky_sbx, proxy):
    first = flaky_sbx.exec("echo first")
    proxy.fail("/exec/service", answer(200, first.info.raw))
    assert flaky_sbx.commands.handle("service").wait().stdout == "first\n"


def test_events_arrive_once_even_when_the_name_that_was_followed_has_gone(flaky, proxy, create):
    sbx = create(name=unique())
    with closing(flaky.events.follow(sandbox=sbx.info.name)) as events:
        seen = [next(events)]
        proxy.fail("/events", CUT_BEFORE, Cut(10))
        proxy.cut_all()
        sbx.wait()
        sbx.delete()
        while seen[-1].type != "sandbox.deleted":
            seen.append(next(events))
    assert seen == list(flaky.events.list(sandbox=sbx.id))


def test_a_download_resumes_from_its_position(flaky_sbx, proxy, path, tmp_path):
    flaky_sbx.files.write(path, CONTENT)
    proxy.fail(READ, Cut(100_000), CUT_BEFORE, refusal(), Cut(100_000))
    flaky_sbx.files.download(path, tmp_path / "local")
    assert (tmp_path / "local").read_bytes() == CONTENT
    assert "Range: bytes=" in proxy.seen(READ)[-1].head

    proxy.fail(READ, Cut(100_000))
    part = b"".join(flaky_sbx.files.read_stream(path, offset=5, length=300_000))
    assert part == CONTENT[5:300_005]
    proxy.fail(READ, Cut(100_000))
    assert flaky_sbx.files.read_bytes(path) == CONTENT


@pytest.mark.parametrize("replacement", [CONTENT[::-1], b"short"], ids=["same size", "shorter"])
def test_a_download_never_joins_two_files(flaky_sbx, sbx, proxy, path, replacement):
    sbx.files.write(f"{path}/file", CONTENT)
    sbx.files.symlink(f"{path}/link", "file")
    proxy.fail(READ, Cut(100_000))
    stream = flaky_sbx.files.read_stream(f"{path}/link")
    next(stream)
    sbx.files.write(f"{path}/file", replacement)
    with pytest.raises(FileChangedError):
        list(stream)


def test_a_failed_download_leaves_the_old_file_and_nothing_else(flaky_sbx, proxy, path, tmp_path):
    flaky_sbx.files.write(path, CONTENT)
    (local := tmp_path / "local").write_text("old")
    proxy.fail(READ, Cut(100_000), refusal(403, "forbidden", retryable=False))
    with pytest.raises(ForbiddenError):
        flaky_sbx.files.download(path, local)
    assert (list(tmp_path.iterdir()), local.read_text()) == ([local], "old")


def test_an_upload_starts_again_from_where_its_source_began(flaky_sbx, proxy, path):
    source = io.BytesIO(b"skipped" + CONTENT)
    source.seek(7)
    proxy.fail("PUT", CUT_BEFORE, refusal(), CUT_AFTER)
    flaky_sbx.files.upload(source, path)
    assert flaky_sbx.files.read_bytes(path) == CONTENT


def test_an_upload_gives_up_on_a_spent_source_or_after_three_breaks(flaky_sbx, proxy, path):
    proxy.fail("PUT", CUT_AFTER)
    with pytest.raises(BrokenConnectionError):
        flaky_sbx.files.upload(iter([b"once"]), path)
    proxy.fail("PUT", *[CUT_BEFORE] * 3)
    with pytest.raises(BrokenConnectionError):
        flaky_sbx.files.write(path, "again")
    assert flaky_sbx.files.read(path) == "once"
