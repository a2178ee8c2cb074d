import os
from contextlib import closing
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import httpx
import pytest
from support import eventually, unique

from glac import (
    ConflictError,
    ForbiddenError,
    InvalidRequestError,
    NotFoundError,
    SandboxFailedError,
)


def test_leaving_the_block_deletes_the_sandbox_even_after_an_exception(glac):
    with pytest.raises(ZeroDivisionError), glac.sandboxes.create() as sbx:
        sbx.files.write("/srv/job.sh", "echo $((6 * 7))")
        assert sbx.run(["sh", "/srv/job.sh"]).stdout == "42\n"
        raise ZeroDivisionError
    with pytest.raises(NotFoundError):
        sbx.refresh()


def test_leaving_the_block_does_not_mind_a_sandbox_that_has_gone(glac):
    with glac.sandboxes.create() as sbx:
        sbx.delete()
    with pytest.raises(NotFoundError):
        sbx.delete()


def test_a_one_off_command_gets_input_and_the_sandboxs_fields(glac):
    result = glac.run("cat; hostname; exit 3", stdin="from ", hostname="once")
    assert (result.exit_code, result.stdout) == (3, "from once\n")


def test_an_update_tells_absent_from_none_and_a_handle_follows_a_renaming(glac, create):
    name, renamed = unique(), unique()
    expiry = (datetime.now(UTC) + timedelta(hours=1)).replace(microsecond=0)
    created = create(name=name, sleep_after_seconds=900, expires_at=expiry)
    sbx = glac.sandboxes.handle(name)

    info = sbx.update(name=renamed)
    assert (info.name, info.sleep_after_seconds, info.expires_at) == (renamed, 900, expiry)
    info = sbx.update(sleep_after_seconds=None)
    assert (info.name, info.sleep_after_seconds, info.expires_at) == (renamed, None, expiry)
    assert sbx.info is info
    assert sbx.id == created.id == glac.sandboxes.get(renamed).id

    with pytest.raises(ConflictError) as caught:
        create(name=renamed)
    assert caught.value.code == "name_taken"


def test_checkpoints_are_turned_on_by_an_object_or_a_number_and_off_by_none(glac, sbx):
    assert sbx.update(checkpoint={"every_seconds": 600}).checkpoint.every_seconds == 600
    assert sbx.update(checkpoint=300).checkpoint.every_seconds == 300
    assert sbx.update(checkpoint=None).checkpoint is None
    with pytest.raises(InvalidRequestError) as caught:
        glac.sandboxes.create(checkpoint=0)
    assert caught.value.field == "checkpoint.every_seconds"


def test_forks_and_snapshots_are_copies_and_a_list_reads_every_page(glac, create, cleanup):
    labels = {"test": unique(), "odd": "a=b&c 日本"}
    sbx = create(metadata=labels)
    sbx.files.write("/srv/state", "before")
    snapshot = sbx.snapshot(unique())
    forks = [cleanup.enter_context(fork) for fork in sbx.fork(2)]
    sbx.files.write("/srv/state", "after")
    restored = create(snapshot=snapshot.name)

    assert [each.files.read("/srv/state") for each in [*forks, restored]] == ["before"] * 3
    assert forks[0].info.forked_from == sbx.id
    listed = glac.sandboxes.list(labels=labels, page_size=1)
    assert sorted(each.id for each in listed) == sorted(s.id for s in [sbx, *forks, restored])
    assert list(glac.sandboxes.list(labels=labels, status="failed")) == []

    assert glac.snapshots.get(snapshot.name).id == snapshot.id
    assert snapshot.id in [each.id for each in glac.snapshots.list()]
    glac.snapshots.delete(snapshot.id)
    with pytest.raises(NotFoundError):
        glac.snapshots.get(snapshot.id)


def test_a_sleeping_sandbox_wakes_for_a_call_and_its_events_say_so(glac, create):
    sbx = create()
    assert sbx.wait().status == "running"
    with closing(glac.events.follow(sandbox=sbx.id)) as events:
        assert sbx.sleep("paused").sleep_tier == "paused"
        assert sbx.run("echo awake").stdout == "awake\n"
        woke = next(event for event in events if event.type == "sandbox.woke")
    assert (woke.sandbox, woke.data.cause) == (sbx.id, "call")

    first, *rest = glac.events.list(sandbox=sbx.id, page_size=2)
    assert first.type == "sandbox.created"
    assert woke in rest
    assert list(glac.events.list(sandbox=sbx.id, after=first.id))[: len(rest)] == rest
    assert sbx.metrics()[-1].memory_bytes > 0


def test_waiting_for_a_sandbox_that_cannot_start_raises_the_cause(create):
    sbx = create(image=os.environ["GLAC_TEST_PULLABLE"].rpartition("/")[0] + "/absent")
    with pytest.raises(SandboxFailedError, match="absent"):
        sbx.wait()
    assert sbx.info.failure_code in ("image_pull_failed", "invalid_image")
    with pytest.raises(SandboxFailedError):
        sbx.run("true")


def test_a_handle_makes_no_call_so_a_token_serves_as_the_key(connect, sbx):
    scoped = connect(key=sbx.token(["exec"], expires_in_seconds=600).token).sandboxes.handle(sbx.id)
    assert scoped.run("echo yes").stdout == "yes\n"
    assert scoped.exec("echo too").wait().stdout == "too\n"
    with pytest.raises(ForbiddenError):
        scoped.files.list("/")
    with pytest.raises(RuntimeError, match="refresh"):
        _ = scoped.info


def test_a_link_with_a_token_opens_a_port_that_is_not_public(sbx, path, cleanup):
    sbx.files.write(f"{path}/index.html", "hello")
    server = sbx.exec(["busybox", "httpd", "-f", "-p", "8123", "-h", path])
    cleanup.callback(server.wait)
    cleanup.callback(server.kill)

    def get(link):
        _, host, _, query, _ = urlsplit(link)
        url = f"{os.environ['GLAC_API_URL']}/?{query}"
        return httpx.get(url, headers={"Host": host}, trust_env=False, timeout=None)

    link = sbx.url(8123, token=True)
    assert get(sbx.url(8123)).status_code == 401
    eventually(lambda: get(link).status_code != 502)
    assert get(link).text == "hello"
