# Generated from _async/client.py by scripts/generate.py. Do not edit.
"""The way in."""

from datetime import date
from typing import Self, Unpack

from .. import _operations as op
from .. import params, types
from .._settings import discover
from ..results import RunResult
from .admin import Accounts, Hosts, Keys, Plans, Projects
from .commands import command_body, run_command
from .cubes import Cubes, Deployments
from .project import Events, Secrets, SshKeys
from .sandboxes import Sandboxes, Snapshots
from .storage import Drives, Volumes
from .templates import Images, Templates, Uploads
from .transport import Transport


class Glac:
    """A client of one server, with one key. Leaving an `with` block closes its connections.

    `url` and `key` default to `GLAC_API_URL` and `GLAC_API_KEY`, then to what `glac login` saved,
    then to the local server's. `patience` is for how many seconds an outage is waited out; zero
    turns retries off.
    """

    def __init__(
        self, *, url: str | None = None, key: str | None = None, patience: float = 30
    ) -> None:
        if not patience >= 0:
            raise ValueError(f"`patience` must be at least 0 seconds, not {patience}")
        self._transport = transport = Transport(discover(url, key), patience)
        self.sandboxes = Sandboxes(transport)
        self.snapshots = Snapshots(transport)
        self.cubes = Cubes(transport)
        self.deployments = Deployments(transport)
        self.drives = Drives(transport)
        self.volumes = Volumes(transport)
        self.templates = Templates(transport)
        self.uploads = Uploads(transport)
        self.images = Images(transport)
        self.secrets = Secrets(transport)
        self.ssh_keys = SshKeys(transport)
        self.events = Events(transport)
        self.plans = Plans(transport)
        self.accounts = Accounts(transport)
        self.projects = Projects(transport)
        self.keys = Keys(transport)
        self.hosts = Hosts(transport)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.url}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes its connections. Sandboxes and commands carry on."""
        self._transport.close()

    @property
    def url(self) -> str:
        return self._transport.url

    def run(
        self,
        command: params.CommandLine,
        *,
        stdin: str | bytes | None = None,
        **options: Unpack[params.RunOnceOptions],
    ) -> RunResult:
        """Runs a command in a sandbox that lives only for this call."""
        # The sandbox goes with a broken connection, and the record of what has run goes with it.
        request = op.RUN_ONCE(body=command_body(command, stdin, options), repeatable=False)
        return run_command(self._transport, request)

    def project(self) -> types.Project:
        """The key's own project."""
        return self._transport.call(op.GET_OWN_PROJECT())

    def update_project(self, **changes: Unpack[params.UpdateProject]) -> types.Project:
        """Changes the fields that are given. `None` means none."""
        return self._transport.call(op.UPDATE_OWN_PROJECT(body=changes))

    def usage(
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
        return (self._transport.call(op.GET_USAGE(query=query))).usage

    def prices(self) -> types.Prices:
        return self._transport.call(op.GET_PRICES())

    def update_prices(self, **changes: Unpack[params.UpdatePrices]) -> types.Prices:
        """For the operator."""
        return self._transport.call(op.UPDATE_PRICES(body=changes))

    def metrics(self) -> str:
        """For the operator: the server's metrics, as Prometheus text."""
        return (self._transport.fetch(op.METRICS())).decode()

    def health(self) -> types.Health:
        return self._transport.call(op.HEALTH())
