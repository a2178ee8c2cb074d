import io
import os
import random
from datetime import UTC, datetime
from pathlib import PurePosixPath

import pytest

from glac import ForbiddenError, NotFoundError

CONTENT = random.Random(1).randbytes(600_000)


def test_odd_names_and_text_stay_as_they_are(sbx, path):
    name, text = "日本語 a+b%20#?&=.txt", "línea\r\n\u2028\0"
    entry = sbx.files.write(PurePosixPath(path, name), text, mode=0o600)
    assert (entry.name, entry.mode, entry.size_bytes) == (name, "0600", len(text.encode()))
    assert [each.name for each in sbx.files.list(path)] == [name]
    assert sbx.files.read(f"{path}/{name}") == sbx.run(["cat", entry.path]).stdout == text


def test_entries_can_be_made_moved_changed_and_removed(sbx, path):
    files, then = sbx.files, datetime(2020, 1, 2, 3, 4, 5, tzinfo=UTC)
    assert files.mkdir(f"{path}/a/b", mode="0750").mode == "0750"
    files.write(f"{path}/a/one", "12345")
    assert files.move(f"{path}/a/one", f"{path}/two").path == f"{path}/two"
    entry = files.set_attributes(f"{path}/two", mode=0o755, size_bytes=2, modified_at=then)
    assert (entry.mode, entry.size_bytes, entry.modified_at) == ("0755", 2, then)
    files.symlink(f"{path}/link", "two")
    assert files.stat(f"{path}/link").target == "two"
    assert b"".join(files.read_stream(f"{path}/link")) == b"12"
    files.remove(path, recursive=True)
    with pytest.raises(NotFoundError):
        files.stat(path)


def test_a_part_of_a_file_can_be_read_and_written(sbx, path):
    sbx.files.write(path, b"0123456789")
    sbx.files.write(path, "ab", offset=2)
    assert sbx.files.read_bytes(path, offset=1, length=4) == b"1ab4"
    assert b"".join(sbx.files.read_stream(path, offset=8)) == b"89"
    assert sbx.files.read_bytes(path, offset=10) == b""
    assert list(sbx.files.read_stream(path, offset=11, length=1)) == []
    with pytest.raises(ValueError, match="length"):
        sbx.files.read_bytes(path, length=0)


def test_calls_have_the_rights_of_their_user(sbx, path):
    sbx.files.write(path, "private", mode=0o600)
    with pytest.raises(ForbiddenError) as caught:
        sbx.files.read(path, user="user")
    assert caught.value.code == "permission_denied"


def test_an_upload_takes_a_path_an_open_file_or_pieces(sbx, path, tmp_path):
    local = tmp_path / "local"
    local.write_bytes(CONTENT)
    opened = io.BytesIO(b"skipped" + CONTENT)
    opened.seek(7)
    for index, source in enumerate([local, opened, iter([CONTENT[:9], b"", CONTENT[9:]])]):
        progress = []
        sbx.files.upload(source, f"{path}/{index}", on_progress=progress.append)
        assert sbx.files.read_bytes(f"{path}/{index}") == CONTENT
        assert progress[0] < progress[-1] == len(CONTENT)


def test_a_download_goes_to_a_path_or_an_open_file(sbx, path, tmp_path):
    sbx.files.write(path, CONTENT)
    local, link, opened = tmp_path / "local", tmp_path / "link", io.BytesIO()
    local.write_text("old")
    local.chmod(0o750)
    link.symlink_to(local)
    assert sbx.files.download(path, link) == sbx.files.download(path, opened) == len(CONTENT)
    assert local.read_bytes() == opened.getvalue() == CONTENT
    assert (link.is_symlink(), local.stat().st_mode & 0o777) == (True, 0o750)


def test_a_download_writes_into_a_pipe_and_does_not_replace_it(sbx, path, tmp_path, cleanup):
    sbx.files.write(path, "piped")
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    cleanup.callback(os.close, reader)
    sbx.files.download(path, pipe)
    assert os.read(reader, 100) == b"piped"


def test_an_empty_file_and_one_of_unknown_size_can_be_copied(sbx, path, tmp_path):
    assert sbx.files.write(path, "").size_bytes == 0
    assert sbx.files.download(path, tmp_path / "empty") == 0
    assert (tmp_path / "empty").read_bytes() == b""
    assert b"".join(sbx.files.read_stream("/proc/version")).startswith(b"Linux")


def test_a_source_that_fails_raises_its_own_error_and_changes_nothing(sbx, path):
    def failing():
        yield b"partial"
        raise OSError("the disk is on fire")

    sbx.files.write(path, "old")
    with pytest.raises(OSError, match="on fire"):
        sbx.files.upload(failing(), path)
    with pytest.raises(TypeError, match="binary mode"):
        sbx.files.upload(io.StringIO("text"), path)
    with pytest.raises(TypeError):
        sbx.files.write(path, 7)
    assert sbx.files.read(path) == "old"


def test_a_large_upload_that_is_refused_raises_the_refusal(sbx):
    with pytest.raises(ForbiddenError):
        sbx.files.write("/etc/refused", bytes(32 << 20), user="user")


def test_a_watch_tells_what_happens_in_a_folder_until_that_has_gone(sbx, path):
    sbx.files.mkdir(path)
    with sbx.files.watch(path) as events:
        sbx.run(["sh", "-c", 'mkdir "$0/a" && rm -r "$0"', path])
        told = [(event.type, event.path) for event in events]
    assert told == [("created", f"{path}/a"), ("deleted", f"{path}/a"), ("deleted", path)]
    with pytest.raises(NotFoundError), sbx.files.watch(path):
        pass
