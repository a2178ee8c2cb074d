# Generated from docs/openapi.json by scripts/generate.py. Do not edit.
"""What the server answers with."""

from datetime import datetime
from typing import Any, Literal, TypeAlias

from ._model import Model


class Account(Model):
    """Has a plan, and projects that share its limits."""

    name: str
    plan: str
    running_instances: int
    """How many instances of its projects are starting or running."""


class AccountList(Model):
    """One page of accounts."""

    accounts: list[Account]
    next_cursor: str | None
    """The `cursor` of the next page, or null on the last."""


ApiKeyId: TypeAlias = str
"""An API key's id: `key-` and 20 characters of `a-z0-9`."""
ProjectId: TypeAlias = str
"""A project's id: `prj-` and 20 characters of `a-z0-9`."""


class ApiKey(Model):
    """A key to one project."""

    created_at: datetime
    id: ApiKeyId
    key: str | None
    """What to send as `Authorization: Bearer KEY`. Only the answer that made it has this."""
    name: str | None
    project: ProjectId


class ApiKeyList(Model):
    """One page of keys."""

    keys: list[ApiKey]
    next_cursor: str | None
    """The `cursor` of the next page, or null on the last."""


Durability: TypeAlias = Literal["async", "sync"] | str
"""What a drive holds after its host is lost: with `async` a consistent state that is a few
seconds old, and with `sync` everything for which `fsync` has returned."""


class AppDrive(Model):
    """A cube's drive. If the project has none of this name, it is made, and starts with what the
    image has at `path`."""

    durability: Durability | None
    """The same. Default: `async`."""
    name: str
    path: str
    size_bytes: int | None
    """Of a drive that has to be made. Default: 10 GiB."""


AppId: TypeAlias = str
"""A cube's id: `app-` and 20 characters of `a-z0-9`."""


class CheckpointRequest(Model):
    """Turns checkpoints on."""

    every_seconds: int | None
    """From 1 to 600. Default: 10."""


CommandLine: TypeAlias = str | list[str]
"""A string runs under `sh -c`. A list is a program, looked up on the PATH, and its arguments."""
DeployStatus: TypeAlias = Literal["deploying", "ready", "failed"] | str
"""How a deploy stands."""
EgressDefault: TypeAlias = Literal["allow", "deny"] | str
"""What becomes of a connection that no entry names."""


class Egress(Model):
    """Where a sandbox may connect to. Private ranges and the host are closed whatever this says."""

    allow: list[str]
    """Addresses, CIDR ranges, domains and `*.domain`, each with an optional `:port`."""
    default: EgressDefault | None
    """For what no entry names. It may be left out, and is then `allow`, if `allow` is empty."""
    deny: list[str]
    """The same. These win over `allow`."""


FailureCode: TypeAlias = (
    Literal[
        "invalid_image",
        "image_pull_failed",
        "start_failed",
        "ready_timeout",
        "boot_failed",
        "step_failed",
        "unknown",
    ]
    | str
)
"""Why a sandbox did not start, for programs. New codes may be added."""


class InstanceCounts(Model):
    """A cube's instances, of all its versions."""

    running: int
    sleeping: int
    starting: int


class Keys(Model):
    """Where a request has its key, of up to 256 bytes: in `header`, or in `path_segment`."""

    delete_after_idle_ms: int | None
    """How long an instance may sleep before it is deleted. Default: for ever."""
    header: str | None
    max: int | None
    """How many keys may have instances, up to 100,000. Default: 10,000."""
    path_segment: int | None
    """Counted from 1."""


class LimitsRequest(Model):
    """The size of a new sandbox. What is absent is the host's base size."""

    disk_bytes: int | None
    """The size of the root disk, from 8 GiB to 1 TiB. Default: 8 GiB."""
    memory_bytes: int | None
    """A multiple of 2 MiB, and at least 128 MiB."""
    vcpus: int | None


class Ready(Model):
    """How to tell that a service is ready: by `port`, by `port` and `path`, or by `command`."""

    command: CommandLine | None
    """This command, run with the service's user and variables, exits with 0."""
    path: str | None
    """It answers an HTTP GET of this path, on `port`, with a status below 400."""
    port: int | None
    """It takes TCP connections on this port of the guest's loopback."""
    timeout_ms: int | None
    """How long it may take. Default: 120,000; at most 3,600,000."""


Region: TypeAlias = Literal["na", "eu", "ap"] | str
"""A group of hosts that share an object store."""


class Ulimit(Model):
    """A resource limit. -1 is unlimited."""

    hard: int
    soft: int


class Runtime(Model):
    """Settings of the guest, as in Docker."""

    dns: list[str]
    """The IP addresses of name servers."""
    shm_size_bytes: int | None
    """The size of `/dev/shm`."""
    sysctls: dict[str, str]
    """Kernel settings, by names such as `net.core.somaxconn`."""
    tmpfs: dict[str, str]
    """Mount points and their options, such as `size=64m,exec`. A list of `PATH[:OPTIONS]` is
    also taken."""
    ulimits: dict[str, Ulimit]
    """Limits for each command, by names such as `nofile`. One number sets both the soft and the
    hard limit. A list of `{name, soft, hard}` is also taken. `nofile` is at most 524,288."""


class Scale(Model):
    """How many instances a cube has, and when they sleep."""

    concurrency: int | None
    """How many requests an instance without a key is given at once. Default: 100."""
    max: int | None
    """The most instances without a key, up to 1,000. Default: 10, or `min` if that is more. With
    a drive there is one."""
    min: int | None
    """How many never sleep. Default: 0."""
    queue: int | None
    """How many more may wait, from 1 to 10,000. Default: 256."""
    sleep_after_seconds: int | None
    """How long an instance must go unused to sleep. Default: 30."""
    sleep_hold_max_ms: int | None
    """How long holds on `/run/sbx/awake` can delay a sleep: 0 to 900,000. Default: 30,000."""


Signal: TypeAlias = str | int
"""A signal's name, with or without `SIG`, or its number on Linux."""


class StopRequest(Model):
    """How to stop a sandbox's processes before a restart or deletion."""

    grace_ms: int | None
    """How long they have to end before they are killed. Default: 10,000; at most 600,000."""
    signal: Signal | None
    """Default: the image's `STOPSIGNAL`, else SIGTERM."""


class App(Model):
    """An image that is run as a service. Its settings are those of `version` or, while it has
    none, of `latest`."""

    args: list[str] | None
    """Given to the image's `ENTRYPOINT`, or to a `command` that is a list, in place of `CMD`."""
    checkpoint: CheckpointRequest | None
    """For keyed instances, and the one that has a drive. Default: off."""
    command: CommandLine | None
    """Runs in place of the image's `ENTRYPOINT` and `CMD`."""
    created_at: datetime
    delete_after_ms: int
    """How long an instance without a key or a drive may go unused before it is deleted. Default
    and maximum: 3,600,000."""
    deployment: str | None
    """The `name` of the deployment that it belongs to."""
    drive: AppDrive | None
    """Gives it exactly one instance, which has this drive."""
    egress: Egress | None
    """Default: all of the outside is allowed."""
    env: dict[str, str]
    failure: str | None
    """Why that version could not be deployed."""
    failure_code: FailureCode | None
    id: AppId
    image: str
    """An OCI reference, or the name of an imported or built image. A new cube must have one."""
    image_pull_secret: str | None
    """The name of a secret that holds `username:password` for the image's registry."""
    instances: InstanceCounts
    keys: Keys | None
    """Gives each key an instance of its own."""
    latest: int
    """The number of its newest version."""
    limits: LimitsRequest
    """Default: 1 vCPU and 256 MiB."""
    name: str
    """Also its name on the project network."""
    port: int | None
    """Where requests to its `url` go. A public cube must have one."""
    public: bool
    """Whether it has a `url`, which anyone may use. Default: true."""
    ready: Ready | None
    """Default: it takes connections on `port` or, without one, has run for a second."""
    regions: list[Region]
    """Where it runs, with `scale` for each. A request is answered in the region where it
    arrives, if that is one of these, and else in the first. Default: the control plane's."""
    runtime: Runtime
    scale: Scale
    secret_env: dict[str, str]
    """Variables and the names of their secrets. An instance gets the values current when it is
    made."""
    status: DeployStatus
    """`deploying` while any deploy or rollback is, then `ready` if a version is serving."""
    stop: StopRequest
    url: str | None
    """Null unless it is public."""
    user: str | None
    """Default: the image's `USER`."""
    version: int | None
    """The number of the version that is serving."""
    workdir: str | None
    """Default: the image's `WORKDIR`."""


class AppList(Model):
    """One page of cubes."""

    apps: list[App]
    next_cursor: str | None
    """The `cursor` of the next page, or null on the last."""


LogSource: TypeAlias = Literal["stdout", "stderr", "request", "platform"] | str
"""Who wrote a line. `platform` tells of deploys and crashes."""


class LoggedRequest(Model):
    """A request that has been answered."""

    duration_ms: float
    """Until the head of the answer."""
    method: str
    path: str
    """Without the query, which may hold secrets."""
    status: int
    wake_ms: float | None
    """The part of that for which it waited for an instance to start or wake, if it did."""


SandboxId: TypeAlias = str
"""A sandbox's id: `sbx-` and 20 characters of `a-z0-9`."""


class AppLog(Model):
    """One line of a cube's log."""

    at: datetime
    id: str
    """Later lines have greater ids. It serves as a `cursor`."""
    instance: SandboxId | None
    request: LoggedRequest | None
    source: LogSource
    text: str
    """Without its line end, and cut at 8 KiB. For a request, the same as `request` in words."""
    version: int | None


class AppLogList(Model):
    """One page of a cube's log."""

    logs: list[AppLog]
    next_cursor: str | None
    """The `cursor` of the next page, or null on the last."""


class AppMinute(Model):
    """The requests of the minute that begins `at`."""

    at: datetime
    errors: int
    requests: int


class Latencies(Model):
    """Percentiles of the time until the head of an answer."""

    p50: float
    p95: float
    p99: float


class AppMetrics(Model):
    """What a cube has done since the server started."""

    errors: int
    """Those of them with a status of 500 or more."""
    in_flight: int
    """Those that instances have now, upgraded connections among them."""
    instances: InstanceCounts
    latency_ms: Latencies | None
    """Of the last 1,024 requests. Null until there is one."""
    minutes: list[AppMinute]
    """Those minutes of the last hour that had requests, oldest first."""
    queued: int
    requests: int
    """Those that have been answered, by the cube or with an error of Glac's."""
    since: datetime
    wakes: int
    """Those that waited for an instance to start or wake."""


Stage: TypeAlias = Literal["pulling", "unpacking", "booting", "starting_service"] | str
"""A step of a start or a pull."""


class Progress(Model):
    """How far a start or a pull has come."""

    done_bytes: int
    stage: Stage
    total_bytes: int
    """0 where the stage has no known size."""


class AppVersion(Model):
    """One deploy of a cube. Its settings never change."""

    app: AppId
    args: list[str] | None
    """Given to the image's `ENTRYPOINT`, or to a `command` that is a list, in place of `CMD`."""
    checkpoint: CheckpointRequest | None
    """For keyed instances, and the one that has a drive. Default: off."""
    command: CommandLine | None
    """Runs in place of the image's `ENTRYPOINT` and `CMD`."""
    created_at: datetime
    delete_after_ms: int
    """How long an instance without a key or a drive may go unused before it is deleted. Default
    and maximum: 3,600,000."""
    drive: AppDrive | None
    """Gives it exactly one instance, which has this drive."""
    egress: Egress | None
    """Default: all of the outside is allowed."""
    env: dict[str, str]
    failure: str | None
    """Why it is `failed`."""
    failure_code: FailureCode | None
    image: str
    """An OCI reference, or the name of an imported or built image. A new cube must have one."""
    image_digest: str | None
    """The image that it keeps to wherever the tag moves, once that is known."""
    image_pull_secret: str | None
    """The name of a secret that holds `username:password` for the image's registry."""
    keys: Keys | None
    """Gives each key an instance of its own."""
    limits: LimitsRequest
    """Default: 1 vCPU and 256 MiB."""
    number: int
    """Counts from 1."""
    port: int | None
    """Where requests to its `url` go. A public cube must have one."""
    progress: Progress | None
    """How far it has come, while it is `deploying`."""
    public: bool
    """Whether it has a `url`, which anyone may use. Default: true."""
    ready: Ready | None
    """Default: it takes connections on `port` or, without one, has run for a second."""
    regions: list[Region]
    """Where it runs, with `scale` for each. A request is answered in the region where it
    arrives, if that is one of these, and else in the first. Default: the control plane's."""
    runtime: Runtime
    scale: Scale
    secret_env: dict[str, str]
    """Variables and the names of their secrets. An instance gets the values current when it is
    made."""
    serving: bool
    """Whether it is the one that gets the cube's requests."""
    status: DeployStatus
    stop: StopRequest
    user: str | None
    """Default: the image's `USER`."""
    workdir: str | None
    """Default: the image's `WORKDIR`."""


class AppVersionList(Model):
    """One page of a cube's versions."""

    next_cursor: str | None
    """The `cursor` of the next page, or null on the last."""
    versions: list[AppVersion]


class CodeContext(Model):
    """A set of variables, with a kernel of its own."""

    busy: bool
    """Whether code is running in it."""
    cwd: str | None
    """Its kernel's working folder, if it has a kernel."""
    execution_count: int
    """How many runs its kernel has had."""
    name: str


class CodeContextList(Model):
    """One page of contexts."""

    contexts: list[CodeContext]
    next_cursor: str | None
    """The `cursor` of the next page, or null on the last."""


class CodeError(Model):
    """An exception."""

    name: str
    """Its class, or `KernelDied`."""
    traceback: str
    value: str


class RichResult(Model):
    """Something that code has shown, such as a plot or a table."""

    data: dict[str, Any]
    """Its forms, by media type, as in Jupyter. `image/png` and `image/jpeg` are in base64."""
    main: bool
    """Whether it is the value of the code's last expression."""


class CodeResult(Model):
    """All that came of some code."""

    error: CodeError | None
    """The exception that ended it."""
    execution_count: int | None
    """Its number among its kernel's runs, from 1."""
    restarted: bool
    """Whether the context's kernel has died, during this run or since the one before, and so its
    variables are gone."""
    timed_out: bool
    """Whether it was interrupted at `timeout_ms`."""
    truncated: bool
    """Whether the end of the output is missing. The first 12 MiB or 10,000 results are kept."""
    results: list[RichResult]
    stderr: str
    stdout: str


class DeployedApp(Model):
    """What a deployment does to one cube."""

    changed: bool
    """False if that version was serving already, with the same settings and image."""
    id: AppId
    name: str
    version: int


DeploymentId: TypeAlias = str
"""A deployment's id: `dep-` and 20 characters of `a-z0-9`."""


class Deployment(Model):
    """How a deployment stands. It is kept for a week."""

    apps: list[DeployedApp]
    created_at: datetime
    failure: str | None
    """Which cube failed, and why. Every cube is then as it was before."""
    failure_code: FailureCode | None
    id: DeploymentId
    name: str | None
    status: DeployStatus


DriveId: TypeAlias = str
"""A drive's id: `drv-` and 20 characters of `a-z0-9`."""


class Drive(Model):
    """A disk that is copied to the object store as it is written."""

    behind_seconds: float
    """The age of its oldest write that is not in the object store yet."""
    created_at: datetime
    durability: Durability
    error: str | None
    """Why it is not being copied, or why a read of it has failed."""
    forked_from: DriveId | None
    """The drive that it is a fork of, which may have been deleted since."""
    id: DriveId
    name: str | None
    region: Region
    sandbox: SandboxId | None
    """The sandbox that may write to it."""
    size_bytes: int
    stored_bytes: int
    """How much of it is stored, before compression and sharing."""


class DriveList(Model):
    """One page of drives."""

    drives: list[Drive]
    next_cursor: str | None
    """The `cursor` of the next page, or null on the last."""


EntryKind: TypeAlias = Literal["file", "directory", "symlink", "other"] | str
"""What kind of thing a path is. Devices, pipes and sockets are `other`."""
Mode: TypeAlias = str
"""Permission bits, with setuid, setgid and sticky, as an octal string such as `0644`."""


class Entry(Model):
    """A file's description. Bytes of a name that are not UTF-8 appear as U+FFFD."""

    group: str
    """A name, or the number where there is none."""
    mode: Mode
    modified_at: datetime
    name: str
    owner: str
    """A name, or the number where there is none."""
    path: str
    """The absolute path."""
    size_bytes: int
    target: str | None
    """What a symlink points to."""
    type: EntryKind


class EntryList(Model):
    """All that a folder holds."""

    entries: list[Entry]


Cause: TypeAlias = (
    Literal[
        "call",
        "timer",
        "packet",
        "input",
        "idle",
        "plan",
        "spend_cap",
        "suspension",
        "no_capacity",
        "restart",
        "guest",
        "failed_save",
        "drain",
        "recovery",
        "unknown",
    ]
    | str
)
"""Why a sandbox slept, woke or stopped. New causes may be added."""
SleepTier: TypeAlias = Literal["paused", "saved", "disk"] | str
"""What is left of a sleeping sandbox: frozen memory, saved memory, or only its disk."""


class EventData(Model):
    """Those details that an event's type has."""

    cause: Cause | None
    duration_ms: int | None
    """How long a wake took."""
    failure_code: FailureCode | None
    from_: str | None
    """The host that it has left."""
    image: str | None
    """A new sandbox's image."""
    name: str | None
    """A new sandbox's name."""
    reason: str | None
    """Why its saved memory could not be loaded. Or why it moved: `host_lost`, `host_stopped` or
    `drain`."""
    state_at: datetime | None
    """The instant that it carries on from."""
    tier: SleepTier | None
    """The tier that it went to, or woke from."""
    to: str | None
    """The host that it has come to."""
    with_processes: bool | None
    """Whether it moved, or came back from its host's loss or reboot, with its processes."""


class Event(Model):
    """Something that happened."""

    at: datetime
    data: EventData
    id: str
    """A cursor for `after`. A later event's sorts after it."""
    sandbox: SandboxId
    type: str
    """`sandbox.` and then `created`, `started`, `slept`, `saved`, `woke`, `stopped`,
    `memory_lost`, `restored`, `moved`, `failed` or `deleted`. New types may be added."""


class EventList(Model):
    """One page of events."""

    events: list[Event]
    next_cursor: str | None
    """The `cursor` of the next page, or null on the last."""


ExecId: TypeAlias = str
"""A command's id: `exe-` and 20 characters of `a-z0-9`."""
ExecStatus: TypeAlias = Literal["running", "exited", "lost"] | str
"""Where a command is in its life. It is `lost` if its guest stopped while it ran."""


class TtySize(Model):
    """The size of a terminal, in characters."""

    cols: int
    rows: int


class Exec(Model):
    """A command that has been started."""

    command: CommandLine | None
    """Null for the user's shell."""
    duration_ms: int | None
    """How long it ran, once it has exited."""
    exit_code: int | None
    """Once it has exited: the exit code, or 128 plus the number of the signal that ended it."""
    id: ExecId
    output_bytes: int
    """How much it has written to both streams, which is the position of its next byte."""
    pid: int | None
    """The id of its process in the guest."""
    service: bool
    """Whether it is the sandbox's service."""
    signal: int | None
    """The number of the signal that ended it."""
    started_at: datetime
    status: ExecStatus
    timed_out: bool
    tty: TtySize | None
    """The size of its terminal, if it has one."""


class ExecList(Model):
    """One page of commands."""

    execs: list[Exec]
    next_cursor: str | None
    """The `cursor` of the next page, or null on the last."""


class Exit(Model):
    """How a command ended."""

    exit_code: int
    """The exit code, or 128 plus the number of the signal that ended it."""
    signal: int | None
    """The number of the signal that ended it."""
    timed_out: bool


FileEventKind: TypeAlias = (
    Literal["created", "written", "deleted", "moved_away", "attributes", "overflow"] | str
)
"""A move is `moved_away` at the old path and `created` at the new. `overflow` says that some
were missed."""


class FileEvent(Model):
    """A change in a folder that is watched."""

    path: str
    """Absolute."""
    type: FileEventKind


class Checkpoint(Model):
    """How a sandbox's checkpoints stand."""

    behind_seconds: float | None
    """How much of its running would be lost with its host. Null until there is one."""
    error: str | None
    """Why the last could not be taken or stored."""
    every_seconds: int
    last_at: datetime | None
    """The instant of the newest that is wholly stored."""
    stored_bytes: int
    """What that one holds beyond the sandbox's template and drives, before compression."""


Init: TypeAlias = Literal["systemd"] | str
"""The image's own first process, which makes the sandbox a server rather than a container."""


class Limits(Model):
    """The size of a sandbox."""

    disk_bytes: int
    """The size of the root disk."""
    memory_bytes: int
    vcpus: int


class MountedDrive(Model):
    """A drive that a sandbox has."""

    id: DriveId | None
    """Null if it is a copy that came with a fork or a snapshot, and goes with the sandbox."""
    name: str
    path: str
    read_only: bool


VolumeId: TypeAlias = str
"""A volume's id: `vol-` and 20 characters of `a-z0-9`."""


class MountedVolume(Model):
    """A volume that a sandbox has."""

    copy: bool
    id: VolumeId | None
    """Null if it is a copy that came with a fork or a snapshot, and goes with the sandbox."""
    name: str
    path: str
    size_bytes: int


SandboxStatus: TypeAlias = Literal["starting", "running", "sleeping", "failed"] | str
"""Where a sandbox is in its life."""
SnapshotId: TypeAlias = str
"""A snapshot's id: `snp-` and 20 characters of `a-z0-9`."""


class Stop(Model):
    """How a sandbox's processes are stopped before a restart or deletion."""

    grace_ms: int
    """How long they have to end before they are killed."""
    signal: Signal


TemplateId: TypeAlias = str
"""A template's id: `tpl-` and 20 characters of `a-z0-9`."""
WakeForTimers: TypeAlias = Literal["owed", "all", "none"] | str
"""Which of its programs' timers a sleeping sandbox is woken for. A timer is `owed` if it was
pending when the sandbox fell quiet or a process last started, or was set for over 65 seconds."""


class Sandbox(Model):
    """A microVM that is addressed by its id or name."""

    awake_because: str | None
    """What keeps it from sleeping, in words, when it is `running`."""
    awake_connections: int
    """How many upgraded connections its `awake_ports` have."""
    awake_ports: list[int]
    checkpoint: Checkpoint | None
    """Null: checkpoints are off."""
    connection_idle_seconds: int | None
    created_at: datetime
    delete_after_idle_ms: int | None
    drives: list[MountedDrive]
    egress: Egress | None
    env: dict[str, str]
    expires_at: datetime | None
    """When it is deleted."""
    failure: str | None
    """Why it did not start, when it is `failed`."""
    failure_code: FailureCode | None
    forked_from: SandboxId | None
    """The sandbox that it is a fork of, which may have been deleted since."""
    host: str
    """The name of its host."""
    hostname: str
    id: SandboxId
    image: str
    """The image that it was made from."""
    image_digest: str | None
    """The digest of the image's manifest, once it is known."""
    image_pull_secret: str | None
    init: Init | None
    ipv6_address: str | None
    """Where its public ports take TCP connections."""
    limits: Limits
    memory_lost: str | None
    """Why it last booted from its disk, though it had saved memory to carry on from."""
    metadata: dict[str, str]
    """Its labels, and the platform's `product`."""
    name: str | None
    progress: Progress | None
    """How far it has come, while it is `starting`."""
    project_address: str | None
    """Its address on the project's network, if it is a member."""
    project_network: bool
    public_links: bool
    """Whether the links of all its ports are open to anyone."""
    public_ports: list[int]
    ready: Ready | None
    region: Region
    """That of its host."""
    runtime: Runtime
    secret_env: dict[str, str]
    """Variables and the names of their secrets. The values are never shown."""
    sleep_after_seconds: int | None
    """Null: it never sleeps by itself."""
    sleep_hold_max_ms: int | None
    sleep_notice_ms: int | None
    sleep_tier: SleepTier | None
    """How deeply it sleeps, when it is `sleeping`."""
    sleeping_since: datetime | None
    """When its sleep began, when it is `sleeping`."""
    snapshot: SnapshotId | None
    """The snapshot that it was made from, which may have been deleted since."""
    start: bool
    start_command: CommandLine | None
    status: SandboxStatus
    stop: Stop
    suspend_at: datetime | None
    """From when it is kept asleep."""
    template: TemplateId | None
    """The named template that it was made from, which may have been deleted since."""
    volumes: list[MountedVolume]
    wake_for_timers: WakeForTimers | None


class Forks(Model):
    """The sandboxes that a fork made."""

    sandboxes: list[Sandbox]


class Health(Model):
    status: str
    """Always `ok`."""
    version: str
    """The server's version."""


HostStatus: TypeAlias = (
    Literal["ready", "draining", "unreachable", "lost", "stopped", "unknown"] | str
)
"""How a host stands with the control plane. New statuses may be added."""


class Host(Model):
    """A machine that runs instances. Its figures are as of its last report."""

    cores: int
    disk_available_bytes: int
    disk_total_bytes: int
    last_seen_at: datetime | None
    """When it last renewed its lease with this control plane."""
    memory_available_bytes: int
    memory_capacity_bytes: int
    """The most that it lets that come to."""
    memory_reserved_bytes: int
    """The sizes of its running instances, added up."""
    memory_total_bytes: int
    name: str
    object_store: str | None
    """Where it copies to. Without one, its sandboxes cannot leave it."""
    region: Region
    running_instances: int
    """Those that are starting or running."""
    sandboxes: int
    """All that are placed on it, sleeping ones too."""
    status: HostStatus
    vmm: str
    """The VMM, its release, the accelerator and the CPU. Saved memory needs the same."""


class HostList(Model):
    """One page of hosts."""

    hosts: list[Host]
    next_cursor: str | None
    """The `cursor` of the next page, or null on the last."""


class ImageSettings(Model):
    """How an image asks for its programs to be run."""

    cmd: list[str]
    entrypoint: list[str]
    env: dict[str, str]
    exposed_ports: list[str]
    """Such as `80/tcp`. They are a note for people, and open nothing."""
    labels: dict[str, str]
    on_build: list[str]
    """Its `ONBUILD` instructions."""
    shell: list[str]
    """What a Dockerfile that builds on it runs lines with."""
    stop_signal: str | None
    user: str | None
    workdir: str | None


ImageSource: TypeAlias = Literal["platform", "pulled", "imported", "built"] | str
"""Where an image came from: with Glac, from a registry, from an archive, or from a template's
steps."""


class Image(Model):
    """An image that the server holds."""

    config: ImageSettings | None
    created_at: datetime
    """When it came to this server."""
    digest: str
    """The digest of its manifest."""
    name: str
    """What to give as a sandbox's `image`."""
    size_bytes: int
    source: ImageSource


class ImageList(Model):
    """One page of images."""

    images: list[Image]
    next_cursor: str | None
    """The `cursor` of the next page, or null on the last."""


class Plan(Model):
    """What an account may use."""

    max_memory_bytes: int
    """Of one instance."""
    max_requests_per_second: int | None
    """Calls to the API, over all the account's projects. Null: no limit."""
    max_running_instances: int | None
    """Starting or running at once, over all the account's projects. Null: no limit."""
    max_vcpus: int
    """Of one instance."""
    name: str


class PlanList(Model):
    """One page of plans."""

    next_cursor: str | None
    """The `cursor` of the next page, or null on the last."""
    plans: list[Plan]


class PortLink(Model):
    """Where a port of a sandbox is served."""

    public: bool
    """Whether it needs no key or token."""
    url: str


class Prices(Model):
    """The operator's prices."""

    cpu_hour_usd: float
    """For an hour of CPU time."""
    memory_gib_hour_usd: float
    state_gb_month_usd: float


class Project(Model):
    """What sandboxes, images, secrets and keys belong to."""

    account: str
    created_at: datetime
    delete_after_idle_days: int | None
    """How long a sandbox that has no `delete_after_idle_ms` may sleep before it is deleted."""
    id: ProjectId
    name: str
    plan: str
    """Its account's plan."""
    spend_cap_usd: float | None
    """Once `spent_usd` reaches this, its sandboxes are put to sleep and stay so."""
    spent_usd: float
    """What it has cost in this calendar month, in UTC."""


class ProjectList(Model):
    """One page of projects."""

    next_cursor: str | None
    """The `cursor` of the next page, or null on the last."""
    projects: list[Project]


class RunResult(Model):
    """A command that has ended, with its output."""

    duration_ms: int
    exit_code: int
    """The exit code, or 128 plus the number of the signal that ended it."""
    id: ExecId
    signal: int | None
    """The number of the signal that ended it."""
    stderr: str
    """In the request's `encoding`."""
    stdout: str
    """In the request's `encoding`."""
    timed_out: bool
    truncated: bool
    """Whether the start of the output is missing. The last 16 MiB are kept."""


class SandboxList(Model):
    """One page of sandboxes."""

    next_cursor: str | None
    """The `cursor` of the next page, or null on the last."""
    sandboxes: list[Sandbox]


class Sample(Model):
    """What a sandbox takes of its host."""

    at: datetime
    cpu_percent: float
    """Of one core, since the sample before."""
    disk_bytes: int
    """What it has written to its disk, on top of what it was made from."""
    memory_bytes: int
    """The host's memory that it shares with no other sandbox."""


class SandboxMetrics(Model):
    """A sandbox's recent samples, oldest first. The last is of now."""

    samples: list[Sample]


class Secret(Model):
    """A secret, without its value."""

    created_at: datetime
    name: str
    updated_at: datetime
    """When its value was last set."""


class SecretList(Model):
    """One page of secrets."""

    next_cursor: str | None
    """The `cursor` of the next page, or null on the last."""
    secrets: list[Secret]


class Snapshot(Model):
    """A sandbox's memory, processes and disk at one instant."""

    created_at: datetime
    id: SnapshotId
    image: str
    image_digest: str
    limits: Limits
    """The size of every sandbox that is made from it."""
    name: str | None
    pause_us: int
    """How long the sandbox stood still for it, in microseconds."""
    sandbox: SandboxId
    """The sandbox that it was taken of, which may have been deleted since."""
    saved_memory_bytes: int
    """How much of the memory differed from the template's, and was saved."""


class SnapshotList(Model):
    """One page of snapshots."""

    next_cursor: str | None
    """The `cursor` of the next page, or null on the last."""
    snapshots: list[Snapshot]


SshKeyId: TypeAlias = str
"""An SSH key's id: `key-` and 20 characters of `a-z0-9`."""


class SshKey(Model):
    """A key that opens every sandbox of its project over SSH."""

    created_at: datetime
    fingerprint: str
    """As `ssh-keygen -l` prints it."""
    id: SshKeyId
    name: str | None
    public_key: str


class SshKeyList(Model):
    """One page of SSH keys."""

    next_cursor: str | None
    """The `cursor` of the next page, or null on the last."""
    ssh_keys: list[SshKey]


TemplateStatus: TypeAlias = Literal["building", "ready", "failed"] | str
"""Where a template is in its life."""


class Template(Model):
    """A booted image, kept under a name for sandboxes to be copied from."""

    created_at: datetime
    egress: Egress | None
    env: dict[str, str]
    failure: str | None
    """Why it could not be built, when it is `failed`."""
    failure_code: FailureCode | None
    hostname: str | None
    id: TemplateId
    image: str
    image_digest: str | None
    """The image that it keeps to wherever the tag moves, once that is known."""
    image_pull_secret: str | None
    init: Init | None
    limits: Limits
    metadata: dict[str, str]
    name: str | None
    pooled: int
    """How many running copies of it are waiting to be handed out."""
    progress: Progress | None
    """How far it has come, while it is `building`."""
    project_network: bool
    public_ports: list[int]
    ready: Ready | None
    runtime: Runtime
    secret_env: dict[str, str]
    start: bool
    start_command: CommandLine | None
    status: TemplateStatus
    stop: StopRequest


class TemplateList(Model):
    """One page of templates."""

    next_cursor: str | None
    """The `cursor` of the next page, or null on the last."""
    templates: list[Template]


class Token(Model):
    """A credential for one sandbox."""

    expires_at: datetime
    token: str


class Uploaded(Model):
    """An archive for `copy` steps. It is kept for a day after it was last sent, read or used."""

    digest: str
    """`sha256:` and the hash of its bytes, in hex."""
    size_bytes: int


class Usage(Model):
    """What one group used."""

    cost_usd: float
    """At the prices that held when it was used."""
    cpu_ms: int
    group: str
    """A sandbox's id, a product, a day in UTC or a label's value."""
    memory_mib_ms: int
    """Reserved memory, rounded up to 128 MiB, while running or paused."""
    state_gb_months: float
    """Bytes kept while saved or on disk. A GB is 10^9 bytes, and a month 730 hours."""


class UsageReport(Model):
    """Each group that used something, in order."""

    usage: list[Usage]


class Volume(Model):
    """A disk that is made on first use, and never leaves its host."""

    created_at: datetime
    id: VolumeId
    name: str
    sandbox: SandboxId | None
    """The sandbox that has it."""
    size_bytes: int
    stored_bytes: int
    """What it takes of its host's disk, before sharing."""


class VolumeList(Model):
    """One page of volumes."""

    next_cursor: str | None
    """The `cursor` of the next page, or null on the last."""
    volumes: list[Volume]
