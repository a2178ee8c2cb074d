import io
import random
import uuid

import httpx
import pytest
from e2b import (
    FilesystemEventType,
    FileType,
    InvalidArgumentException,
    NotFoundException,
    SandboxException,
)

CONTENT = random.Random(1).randbytes(700_000)


@pytest.fixture
def folder():
    return f"/srv/{uuid.uuid4().hex}"


def test_files_are_written_in_every_form_and_belong_to_the_account(sbx, folder):
    written = sbx.files.write("notes/日本 語.txt", "línea")
    assert (written.name, written.path) == ("日本 語.txt", "/home/user/notes/日本 語.txt")
    assert sbx.files.read("~/notes/日本 語.txt") == "línea"

    sbx.files.write(f"{folder}/stream", io.BytesIO(CONTENT))
    sbx.files.write(f"{folder}/gzip", CONTENT, gzip=True)
    several = [{"path": f"{folder}/deep/{name}", "data": CONTENT} for name in "ab"]
    assert [it.path for it in sbx.files.write_files(several)] == [it["path"] for it in several]
    for name in "stream", "gzip", "deep/a", "deep/b":
        assert sbx.files.read(f"{folder}/{name}", format="bytes") == CONTENT
    sbx.files.write(f"{folder}/roots", "", user="root")
    paths = f"{folder}/deep", f"{folder}/gzip", f"{folder}/roots"
    assert [sbx.files.get_info(it).owner for it in paths] == ["user", "user", "root"]

    with pytest.raises(NotFoundException):
        sbx.files.read("absent")
    with pytest.raises(SandboxException, match=r"does not support.*metadata"):
        sbx.files.write("labelled", "", metadata={"a": "b"})


def test_folders_are_made_listed_moved_and_removed(sbx, folder):
    assert sbx.files.make_dir(f"{folder}/a/b") and not sbx.files.make_dir(f"{folder}/a")
    sbx.files.write(f"{folder}/file", "four")
    with pytest.raises(InvalidArgumentException):
        sbx.files.make_dir(f"{folder}/file")
    moved = sbx.files.rename(f"{folder}/file", f"{folder}/new/file")
    assert (moved.type, moved.size, moved.permissions) == (FileType.FILE, 4, "-rw-r--r--")

    sbx.commands.run(f"ln -s new {folder}/link")
    listed = lambda path, depth: [it.path[len(folder) :] for it in sbx.files.list(path, depth)]  # noqa: E731
    assert listed(folder, 1) == ["/a", "/link", "/new"]
    assert listed(folder, 2) == ["/a", "/a/b", "/link", "/new", "/new/file"]
    assert listed(f"{folder}/link", 1) == ["/link/file"]
    assert sbx.files.get_info(f"{folder}/link").symlink_target == "new"

    sbx.files.remove(folder)
    sbx.files.remove(folder)
    assert not sbx.files.exists(folder)
    with pytest.raises(NotFoundException):
        sbx.files.list(folder)


def test_a_watcher_tells_each_change_once_and_goes_when_it_is_stopped(sdk, sbx, folder, until):
    sbx.files.make_dir(f"{folder}/below")
    events, options = [], {"recursive": True, "include_entry": True}
    watcher = sbx.files.watch_dir(folder, *[events.append] * sdk.is_async, **options)

    def told(count):
        events.extend([] if sdk.is_async else watcher.get_new_events())
        return len(events) >= count

    sbx.files.write(f"{folder}/below/a", "one")
    until(lambda: told(2))
    assert events[0].entry.size == 3
    sbx.files.write(f"{folder}/below/a", "two")
    sbx.commands.run(f"cd {folder}; mv below/a b; chmod 600 b; rm b")
    until(lambda: told(7))
    kinds = "CREATE", "WRITE", "WRITE", "RENAME", "CREATE", "CHMOD", "REMOVE"
    assert [it.type for it in events] == [FilesystemEventType[it] for it in kinds]
    assert [it.name for it in events] == ["below/a"] * 4 + ["b"] * 3

    watcher.stop()
    count = "cat /proc/[0-9]*/cmdline | grep -ac 'watch.[d]eep'; true"
    until(lambda: sbx.commands.run(count).stdout == "0\n")
    with pytest.raises(NotFoundException):
        sbx.files.watch_dir("/absent", *[print] * sdk.is_async)
    with pytest.raises(InvalidArgumentException, match="cannot watch"):
        sbx.files.watch_dir("/etc/passwd", *[print] * sdk.is_async)


def test_a_signed_url_is_good_for_one_use_of_one_path_for_a_while(sbx, folder):
    path = f"{folder}/a b"
    upload = sbx.upload_url(path, use_signature_expiration=600)
    assert httpx.post(upload, files={"file": ("ignored", CONTENT)}).json()[0]["path"] == path
    assert httpx.get(sbx.download_url(path)).content == CONTENT
    expired = sbx.download_url(path, use_signature_expiration=-10)
    for url in upload, expired, sbx.download_url(path).replace("a%20b", "other"):
        assert httpx.get(url).status_code == 401
