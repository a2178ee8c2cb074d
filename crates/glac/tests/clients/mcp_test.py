"""The MCP server, as the official client sees it."""

import base64
import json
import os
import re
import uuid
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

import anyio
import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

pytestmark = pytest.mark.anyio

URL, KEY = os.environ["GLAC_API_URL"], os.environ["GLAC_API_KEY"]
BOUND = 25_000


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@asynccontextmanager
async def connect(transport, mode="auto", url=URL):
    if transport == "stdio":
        env = {"GLAC_API_URL": url, "GLAC_API_KEY": KEY}
        async with Client(
            StdioServerParameters(command="glac", args=["mcp"], env=env), mode=mode
        ) as it:
            yield it
        return
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {KEY}"}, timeout=None)
    async with (
        http,
        Client(streamable_http_client(f"{url}/mcp", http_client=http), mode=mode) as it,
    ):
        yield it


class Box:
    """`await box.run(command=…)` calls `sandbox_run` on one sandbox, and gives its text."""

    def __init__(self, client, name):
        self.client, self.name = client, name

    async def call(self, tool, **arguments):
        return await self.client.call_tool(f"sandbox_{tool}", {"sandbox": self.name, **arguments})

    def __getattr__(self, tool):
        async def text(fails=False, **arguments):
            result = await self.call(tool, **arguments)
            assert result.is_error == fails, result
            assert len(result.content[0].text.encode()) < BOUND
            return result.content[0].text

        return text


@asynccontextmanager
async def sandbox(client, **fields):
    name = f"mcp-{uuid.uuid4().hex}"
    made = await client.call_tool("sandbox_create", {"name": name, **fields})
    assert not made.is_error and name in made.content[0].text, made
    yield Box(client, name)
    await Box(client, name).delete()


@pytest.fixture(scope="module", params=["stdio", "http"])
async def box(request):
    fields = {"image": "small", "memory_mib": 128, "env": {"A": "a"}}
    async with connect(request.param) as client, sandbox(client, **fields) as it:
        yield it


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_old_and_new_clients_get_the_tools_that_the_manual_lists(transport, mode):
    manual = Path(os.environ["GLAC_TEST_REPO"], "docs/mcp.md").read_text()
    async with connect(transport, mode) as client:
        assert (client.protocol_version >= "2026") == (mode == "auto")
        tools = (await client.list_tools()).tools
        assert {it.name for it in tools} == set(re.findall(r"^\| `(\w+)`", manual, re.MULTILINE))
        assert all(tool.description for tool in tools)
        assert not (await client.call_tool("sandbox_list")).is_error


async def test_a_command_gives_both_streams_and_its_exit_code(box):
    command = "echo $A$B $PWD; cat; echo oops >&2; exit 3"
    said = await box.run(command=command, env={"B": "b"}, cwd="/bin", stdin="in\n")
    assert sorted(said.splitlines()) == ["[exit code 3]", "ab /bin", "in", "oops"]


async def test_long_output_is_cut_in_the_middle_and_can_all_be_read(box):
    said = await box.run(command="seq 15000 | sed s/$/中/")
    whole = "".join(f"{number}中\n" for number in range(1, 15001))
    assert said.startswith("1中\n") and said.endswith("15000中\n[exit code 0]")
    command = re.search(r"bytes were cut; sandbox_output reads (\S+) from offset", said)[1]

    offset = 0
    while True:
        page = await box.output(command_id=command, offset=offset)
        more = re.search(r"more bytes are at offset (\d+)", page)
        end = int(more[1]) if more else None
        assert page.startswith(whole.encode()[offset:end].decode())
        if not more:
            break
        offset = end
    assert offset > 3 * 20_000


async def test_a_command_that_outlasts_its_wait_is_followed_or_killed(box):
    waiting = "until [ -e /go ]; do sleep 0.1; done; echo went"
    started = [await box.run(command=line, wait_seconds=0) for line in (waiting, "sleep 9999")]
    first, second = (
        re.search(r"still running; sandbox_output follows (\S+)", it)[1] for it in started
    )
    assert await box.kill(command_id=second) == "[exit code 137]"
    await box.write_file(path="/go", content="")
    assert await box.output(command_id=first, wait_seconds=170) == "went\n[exit code 0]"


async def test_files_are_read_in_pages_and_images_are_shown(box):
    text = "é中" * 6000
    assert await box.write_file(path="/a b/t", content=text) == "Wrote 30000 bytes to /a b/t"
    page, _, note = (await box.read_file(path="/a b/t")).rpartition("\n")
    offset = int(re.fullmatch(r"\[The file was cut; \d+ more bytes are at offset (\d+)]", note)[1])
    assert page + await box.read_file(path="/a b/t", offset=offset) == text

    picture = base64.b64encode(b"\x89PNG\r\n\x1a\n\0" + os.urandom(40_000)).decode()
    await box.write_file(path="/a b/sub/p", content=picture, base64=True)
    [shown] = (await box.call("read_file", path="/a b/sub/p")).content
    assert (shown.mime_type, shown.data) == ("image/png", picture)
    assert "binary file" in await box.read_file(path="/bin/busybox", fails=True)
    assert await box.list_files(path="/a b") == "sub/\nt\t30000\n"


async def test_a_long_listing_is_cut_and_carries_on(box):
    await box.run(
        command="mkdir /many; cd /many; touch $(seq -w 150 | sed s/$/$(printf %0200d 0)/)"
    )
    *names, note = (await box.list_files(path="/many")).splitlines()
    assert note.endswith(f"{150 - len(names)} more entries are at offset {len(names)}]")
    names += (await box.list_files(path="/many", offset=len(names))).splitlines()
    assert [int(name[:3]) for name in names] == list(range(1, 151))


async def test_a_link_opens_a_private_port(box):
    await box.run(command="mkdir /www; echo hello >/www/index.html; httpd -p 8000 -h /www")
    link = urlsplit(await box.link(port=8000))
    headers = {"Host": link.netloc, "Glac-Token": link.query.removeprefix("sandbox_token=")}
    assert httpx2.get(URL, headers=headers, timeout=None).text == "hello\n"


async def test_snapshots_and_forks_carry_on_and_are_listed(box):
    await box.write_file(path="/kept", content="before")
    snapshot = json.loads(await box.snapshot())["id"]
    [fork] = (Box(box.client, it) for it in json.loads(await box.fork()))
    await box.write_file(path="/kept", content="after")
    async with sandbox(box.client, snapshot=snapshot) as copy:
        assert [await it.read_file(path="/kept") for it in (copy, fork)] == ["before"] * 2
    assert not (await box.client.call_tool("snapshot_delete", {"snapshot": snapshot})).is_error

    listed = page = (await box.client.call_tool("sandbox_list")).content[0].text
    while more := re.search(r'cursor "(.*)" has more', page):
        page = (await box.client.call_tool("sandbox_list", {"cursor": more[1]})).content[0].text
        listed += page
    assert fork.name in listed and copy.name not in listed
    await fork.delete()


async def test_checkpoints_are_turned_on_read_and_turned_off(box):
    assert json.loads(await box.checkpoint(every_seconds=600))["every_seconds"] == 600
    assert json.loads(await box.checkpoint())["every_seconds"] == 600
    assert await box.checkpoint(enabled=False) == "Checkpoints are off."
    assert "from 1 to 600" in await box.checkpoint(every_seconds=0, fails=True)


async def test_a_new_sandbox_mounts_drives_and_volumes_by_path():
    name, headers = f"mcp-{uuid.uuid4().hex}", {"Authorization": f"Bearer {KEY}"}
    fields = {"image": "small", "memory_mib": 128, "drives": {"/d": name}, "volumes": {"/v": name}}
    with httpx2.Client(base_url=f"{URL}/v1", headers=headers, timeout=None) as api:
        api.post("/drives", json={"name": name, "size_bytes": 16 << 20}).raise_for_status()
        async with connect("http") as client, sandbox(client, **fields) as it:
            mounts = await it.run(command="cat /proc/mounts", wait_seconds=600)
            assert " /d ext4 " in mounts and " /v ext4 " in mounts
            assert "volume" in await it.checkpoint(fails=True)
        for kind in "drives", "volumes":
            api.delete(f"/{kind}/{name}").raise_for_status()


async def test_code_gives_values_plots_and_errors_within_bounds(box):
    async with sandbox(box.client, image="glac/code") as it:
        plot = "import matplotlib.pyplot as plt; x = 6; plt.plot([x]); print('a' * 99999); x * 7"
        text, image = (await it.call("run_code", code=plot, timeout_seconds=600)).content
        assert "bytes were cut here" in text.text and "\n42\n" in text.text
        assert len(text.text) < BOUND and base64.b64decode(image.data).startswith(b"\x89PNG")
        stopped = await it.run_code(code="while x: pass", timeout_seconds=1, fails=True)
        assert "KeyboardInterrupt" in stopped and stopped.endswith("its time ran out]")

        async with anyio.create_task_group() as calls:
            calls.start_soon(
                lambda: it.run_code(code="open('/in', 'w')\nwhile x: pass", timeout_seconds=3600)
            )
            await it.run(command="until [ -e /in ]; do sleep 0.2; done", wait_seconds=600)
            calls.cancel_scope.cancel()
        assert await it.run_code(code="x") == "6"


async def test_a_mistake_is_a_result_that_names_its_cause(box):
    assert "glac/code" in await box.run_code(code="1", fails=True)
    assert "unknown field `comand`" in await box.run(comand="true", fails=True)
    assert "`command`: is empty" in await box.run(command="", fails=True)
    assert "at most 3600" in await box.run(command="true", wait_seconds=9999, fails=True)
    assert "/absent" in await box.read_file(path="/absent", fails=True)
    assert "there is no sandbox" in await Box(box.client, "absent").delete(fails=True)
    refused = await box.client.call_tool("sandbox_create", {"name": "No Name"})
    assert refused.is_error and "is not a name" in refused.content[0].text
    with pytest.raises(MCPError, match="tool not found"):
        await box.client.call_tool("absent")


async def test_a_server_that_is_down_is_named_and_does_not_end_the_relay():
    async with connect("stdio", url="http://127.0.0.1:1") as client:
        assert "127.0.0.1:1" in await Box(client, "a").delete(fails=True)
        with pytest.raises(MCPError, match=r"127\.0\.0\.1:1"):
            await client.list_tools()
