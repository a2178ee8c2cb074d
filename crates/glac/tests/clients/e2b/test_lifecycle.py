import uuid
from datetime import UTC, datetime, timedelta

import e2b
import httpx
import pytest
from e2b import NotFoundException, SandboxException, SandboxQuery, SandboxState


def left(sandbox):
    return (sandbox.get_info().end_at - datetime.now(UTC)).total_seconds()


def remember(sandbox):
    sandbox.files.write("kept", "disk")
    sandbox.commands.run("echo ' memory' >/dev/shm/kept")


def recall(sandbox):
    return sandbox.commands.run("cat kept /dev/shm/kept; true").stdout.strip()


def fetch(sandbox, port, **headers):
    url = sandbox.connection_config.api_url
    return httpx.get(url, headers={"Host": sandbox.get_host(port), **headers}, timeout=60)


def test_sandboxes_are_described_listed_by_page_and_killed(sdk, create):
    labels = {"a b": f"c&d=%{uuid.uuid4()}"}
    first, second = create(metadata=labels), create(metadata=labels)
    info = first.get_info()
    assert (info.template_id, info.metadata, info.state) == ("base", labels, SandboxState.RUNNING)
    assert info.cpu_count >= 1 and info.memory_mb >= 128 and 200 < left(first) <= 300

    pages = sdk.Sandbox.list(query=SandboxQuery(metadata=labels), limit=1)
    assert [it.sandbox_id for it in pages.next_items()] == [second.sandbox_id] and pages.has_next
    assert [it.sandbox_id for it in pages.next_items()] == [first.sandbox_id]
    assert not pages.has_next
    second.pause()
    paused = sdk.Sandbox.list(query=SandboxQuery(metadata=labels, state=[SandboxState.PAUSED]))
    assert [it.sandbox_id for it in paused.next_items()] == [second.sandbox_id]

    assert first.is_running() and first.kill()
    assert not first.is_running() and not first.kill()
    with pytest.raises(NotFoundException):
        first.get_info()
    with pytest.raises(SandboxException, match="was not found"):
        first.commands.run("true")


def test_a_timeout_kills_and_connecting_only_lengthens_it(sdk, create, until):
    sandbox = create(timeout=100)
    sdk.Sandbox.connect(sandbox.sandbox_id, timeout=10)
    assert 30 < left(sandbox) <= 100
    sandbox.connect(timeout=1000)
    assert left(sandbox) > 900
    sandbox.set_timeout(1)
    until(lambda: not sandbox.is_running())
    assert not sandbox.kill()


def test_a_pause_keeps_processes_and_only_connecting_ends_it(sdk, create):
    sandbox = create()
    remember(sandbox)
    waiter = sandbox.commands.run("cat", background=True, stdin=True, timeout=0)
    waiter.disconnect()
    sandbox.pause()
    assert sandbox.get_info().state == SandboxState.PAUSED and not sandbox.is_running()
    assert not sandbox.pause()
    assert fetch(sandbox, 8000).json()["error"]["code"] == "suspended"

    again = sdk.Sandbox.connect(sandbox.sandbox_id)
    assert recall(again) == "disk memory" and sandbox.is_running()
    assert [it.pid for it in again.commands.list()] == [waiter.pid]


def test_a_timeout_may_pause_even_a_busy_one_and_any_use_may_resume(create, until):
    sandbox = create(lifecycle={"on_timeout": "pause"})
    busy = sandbox.commands.run("while sleep 0.2; do :; done", background=True, timeout=0)
    busy.disconnect()
    sandbox.set_timeout(1)
    until(lambda: fetch(sandbox, 8000).status_code == 409)
    assert sandbox.get_info().state == SandboxState.PAUSED
    assert sandbox.connect().commands.kill(busy.pid)

    resuming = create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    resuming.pause()
    assert resuming.get_info().state == SandboxState.PAUSED
    assert resuming.commands.run("echo up").stdout == "up\n"
    assert resuming.get_info().state == SandboxState.RUNNING and left(resuming) > 200


@pytest.mark.newest
def test_a_pause_may_give_up_memory_and_may_be_kept_only_for_a_while(slow_sdk, until):
    sandbox = slow_sdk.Sandbox.create()
    remember(sandbox)
    sandbox.pause(mode="filesystem")
    assert recall(sandbox.connect()) == "disk"
    sandbox.pause()
    assert sandbox.get_info().paused_expires_at is None
    sandbox.set_paused_retention(1)
    query = SandboxQuery(state=[SandboxState.PAUSED])
    listed = lambda: [it.sandbox_id for it in slow_sdk.Sandbox.list(query=query).next_items()]  # noqa: E731
    until(lambda: sandbox.sandbox_id not in listed())


@pytest.mark.newest
def test_a_create_that_is_sent_again_makes_no_second_one(create):
    key = str(uuid.uuid4())
    assert create(idempotency_key=key).sandbox_id == create(idempotency_key=key).sandbox_id


def test_snapshots_and_forks_have_memory_and_disk(sdk, create):
    source, name = create(), f"My_{uuid.uuid4().hex}:v1"
    remember(source)
    with pytest.raises(SandboxException, match="a template has the name"):
        source.create_snapshot(name="base")
    snapshot = source.create_snapshot(name=name)
    assert [it.snapshot_id for it in source.list_snapshots().next_items()] == [snapshot.snapshot_id]
    assert recall(create(name)) == "disk memory"
    assert sdk.Sandbox.delete_snapshot(snapshot.snapshot_id)
    assert not sdk.Sandbox.delete_snapshot(snapshot.snapshot_id)

    forks = source.fork(count=2, timeout=1000)
    assert [recall(it) for it in forks] == ["disk memory"] * 2 and left(forks[0]) > 900
    assert [it.kill() for it in forks] == [True] * 2


def test_metrics_are_of_the_period_that_is_asked_for(sbx, until):
    sample = until(lambda: sbx.commands.run("true") and sbx.get_metrics())[-1]
    assert 0 < sample.mem_used <= sample.mem_total and 0 <= sample.cpu_used_pct <= 100
    assert sbx.get_metrics(start=datetime.now(UTC) + timedelta(hours=1)) == []


def test_ports_are_public_unless_the_sandbox_says_otherwise(sbx, create):
    private = create(network={"allow_public_traffic": False})
    token = {"E2B-Traffic-Access-Token": private.traffic_access_token}
    assert fetch(private, 8000).status_code == 401
    for reply in fetch(sbx, 8000), fetch(private, 8000, **token):
        assert reply.json()["error"]["code"] == "port_closed"


def test_network_rules_become_egress_rules(create):
    def egress():
        config = sandbox.connection_config
        key = {"Authorization": f"Bearer {config.api_key.replace('e2b_', 'glac_')}"}
        url = f"{config.api_url}/v1/sandboxes/{sandbox.sandbox_id}"
        return list(httpx.get(url, headers=key).json()["egress"].values())

    sandbox = create(allow_internet_access=False)
    assert egress() == ["deny", [], []]
    sandbox.update_network({"deny_out": ["192.0.2.0/24"], "allow_out": ["192.0.2.0/25"]})
    assert egress() == ["allow", [], ["192.0.2.128/25"]]
    assert sandbox.get_info().network["deny_out"] == ["192.0.2.0/24"]
    sandbox.update_network({"deny_out": [e2b.ALL_TRAFFIC], "allow_out": ["*.example.test"]})
    with pytest.raises(SandboxException, match="denyOut"):
        sandbox.update_network({"deny_out": ["not an address"]})
    assert egress() == ["deny", ["*.example.test"], []]


def test_what_is_missing_or_not_supported_is_named(create):
    with pytest.raises(SandboxException, match="absent"):
        create("absent")
    with pytest.raises(SandboxException, match=r"does not support.*maskRequestHost"):
        create(network={"mask_request_host": "localhost"})
    with pytest.raises(Exception, match=r"does not support.*POST /volumes"):
        e2b.Volume.create("data")
