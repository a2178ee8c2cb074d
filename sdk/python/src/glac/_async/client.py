"""The way in."""

from datetime import date
from typing import Self, Unpack

from .. import _operations as op
from .. import params, types
from .._settings import discover
from ..results import RunResult
from .admin import AsyncAccounts, AsyncHosts, AsyncKeys, AsyncPlans, AsyncProjects
from .commands import command_body, run_command
from .cubes import AsyncCubes, AsyncDeployments
from .project import AsyncEvents, AsyncSecrets, AsyncSshKeys
from .sandboxes import AsyncSandboxes, AsyncSnapshots
from .storage import AsyncDrives, AsyncVolumes
from .templates import AsyncImages, AsyncTemplates, AsyncUploads
from .transport import AsyncTransport


class AsyncGlac:
    """A client of one server, with one key. Leaving an `async with` block closes its connections.

    `url` and `key` default to `GLAC_API_URL` and `GLAC_API_KEY`, then to what `glac login` saved,
    then to the local server's. `patience` is for how many seconds an outage is waited out; zero
    turns retries off.
    """

    def __init__(
        self, *, url: str | None = None, key: str | None = None, patience: float = 30
    ) -> None:
        if not patience >= 0:
            raise ValueError(f"`patience` must be at least 0 seconds, not {patience}")
        self._transport = transport = AsyncTransport(discover(url, key), patience)
        self.sandboxes = AsyncSandboxes(transport)
        self.snapshots = AsyncSnapshots(transport)
        self.cubes = AsyncCubes(transport)
        self.deployments = AsyncDeployments(transport)
        self.drives = AsyncDrives(transport)
        self.volumes = AsyncVolumes(transport)
        self.templates = AsyncTemplates(transport)
        self.uploads = AsyncUploads(transport)
        self.images = AsyncImages(transport)
        self.secrets = AsyncSecrets(transport)
        self.ssh_keys = AsyncSshKeys(transport)
        self.events = AsyncEvents(transport)
        self.plans = AsyncPlans(transport)
        self.accounts = AsyncAccounts(transport)
        self.projects = AsyncProjects(transport)
        self.keys = AsyncKeys(transport)
        self.hosts = AsyncHosts(transport)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.url}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Closes its connections. Sandboxes and commands carry on."""
        await self._transport.close()

    @property
    def url(self) -> str:
        return self._transport.url

    async def run(
        self,
        command: params.CommandLine,
        *,
        stdin: str | bytes | None = None,
        **options: Unpack[params.RunOnceOptions],
    ) -> RunResult:
        """Runs a command in a sandbox that lives only for this call."""
        # The sandbox goes with a broken connection, and the record of what has run goes with it.
        request = op.RUN_ONCE(body=command_body(command, stdin, options), repeatable=False)
        return await run_command(self._transport, request)

    async def project(self) -> types.Project:
        """The key's own project."""
        return await self._transport.call(op.GET_OWN_PROJECT())

    async def update_project(self, **changes: Unpack[params.UpdateProject]) -> types.Project:
        """Changes the fields that are given. `None` means none."""
        return await self._transport.call(op.UPDATE_OWN_PROJECT(body=changes))

    async def usage(
        self,
        *,
        start: date | str | None = None,
        end: date | str | None = None,
        group_by: str | None = None,
    ) -> list[types.Usage]:
        """What the project has used, by `sandbox`, `product`, `day` or `label:KEY`.

        `start` and `end` are days or times, and default to the beginning of the month and now.
        """
        query = {"from": start, "to": end, "group_by": group_by}
        return (await self._transport.call(op.GET_USAGE(query=query))).usage

    async def prices(self) -> types.Prices:
        return await self._transport.call(op.GET_PRICES())

    async def update_prices(self, **changes: Unpack[params.UpdatePrices]) -> types.Prices:
        """For the operator."""
        return await self._transport.call(op.UPDATE_PRICES(body=changes))

    async def metrics(self) -> str:
        """For the operator: the server's metrics, as Prometheus text."""
        return (await self._transport.fetch(op.METRICS())).decode()

    async def health(self) -> types.Health:
        return await self._transport.call(op.HEALTH())
