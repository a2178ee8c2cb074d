# Generated from docs/openapi.json by scripts/generate.py. Do not edit.
"""What calls take, as keyword arguments and as the dictionaries within them."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal, Required, TypeAlias, TypedDict


class CodeRequest(TypedDict, total=False):
    """Python to run, as a notebook's cell."""

    code: Required[str]
    context: str | None
    """The name of the set of variables to run it in, which is made at first use. Default:
    `default`."""
    cwd: str | None
    """The context's working folder, from this run on."""
    env: Mapping[str, str]
    """Variables on top of the image's and the sandbox's, for this run."""
    timeout_ms: int | None
    """Interrupt the code once it has run for this long. Default: never."""


CommandLine: TypeAlias = str | Sequence[str]
"""A string runs under `sh -c`. A list is a program, looked up on the PATH, and its arguments."""
Encoding: TypeAlias = Literal["utf-8", "base64"]
"""How `stdin`, `stdout` and `stderr` are written in JSON. With `utf-8`, the default, bytes that
are not UTF-8 become U+FFFD."""


class TtySize(TypedDict, total=False):
    """The size of a terminal, in characters."""

    cols: Required[int]
    rows: Required[int]


class CommandRequest(TypedDict, total=False):
    """A command to start."""

    command: CommandLine | None
    """Required, except with `tty`, where it defaults to the user's shell."""
    cwd: str | None
    """The working folder. Default: the image's `WORKDIR`, else the user's home."""
    encoding: Encoding
    env: Mapping[str, str]
    """Variables on top of the image's and the sandbox's."""
    open_stdin: bool
    """Keep the input open after `stdin`, for more to be sent."""
    stdin: str | None
    """The command's input, in `encoding`."""
    timeout_ms: int | None
    """Kill the command, and all that it started, after this long. Default: never."""
    tty: TtySize | None
    """Run it on a terminal of this size."""
    user: str | None
    """`NAME`, `UID`, `NAME:GROUP` or `UID:GID`. Default: root."""


class CreateAccount(TypedDict, total=False):
    """An account to make."""

    name: Required[str]
    plan: str | None
    """Default: `free`."""


class CreateApiKey(TypedDict, total=False):
    """A key to make."""

    name: str | None
    """Unique among the project's keys. It works wherever the id does."""


Durability: TypeAlias = Literal["async", "sync"]
"""What a drive holds after its host is lost: with `async` a consistent state that is a few
seconds old, and with `sync` everything for which `fsync` has returned."""


class AppDrive(TypedDict, total=False):
    """A cube's drive. If the project has none of this name, it is made, and starts with what the
    image has at `path`."""

    durability: Durability | None
    """The same. Default: `async`."""
    name: Required[str]
    path: Required[str]
    size_bytes: int | None
    """Of a drive that has to be made. Default: 10 GiB."""


class CheckpointRequest(TypedDict, total=False):
    """Turns checkpoints on."""

    every_seconds: int | None
    """From 1 to 600. Default: 10."""


EgressDefault: TypeAlias = Literal["allow", "deny"]
"""What becomes of a connection that no entry names."""


class Egress(TypedDict, total=False):
    """Where a sandbox may connect to. Private ranges and the host are closed whatever this says."""

    allow: Sequence[str]
    """Addresses, CIDR ranges, domains and `*.domain`, each with an optional `:port`."""
    default: EgressDefault | None
    """For what no entry names. It may be left out, and is then `allow`, if `allow` is empty."""
    deny: Sequence[str]
    """The same. These win over `allow`."""


class Keys(TypedDict, total=False):
    """Where a request has its key, of up to 256 bytes: in `header`, or in `path_segment`."""

    delete_after_idle_ms: int | None
    """How long an instance may sleep before it is deleted. Default: for ever."""
    header: str | None
    max: int | None
    """How many keys may have instances, up to 100,000. Default: 10,000."""
    path_segment: int | None
    """Counted from 1."""


class LimitsRequest(TypedDict, total=False):
    """The size of a new sandbox. What is absent is the host's base size."""

    disk_bytes: int | None
    """The size of the root disk, from 8 GiB to 1 TiB. Default: 8 GiB."""
    memory_bytes: int | None
    """A multiple of 2 MiB, and at least 128 MiB."""
    vcpus: int | None


class Ready(TypedDict, total=False):
    """How to tell that a service is ready: by `port`, by `port` and `path`, or by `command`."""

    command: CommandLine | None
    """This command, run with the service's user and variables, exits with 0."""
    path: str | None
    """It answers an HTTP GET of this path, on `port`, with a status below 400."""
    port: int | None
    """It takes TCP connections on this port of the guest's loopback."""
    timeout_ms: int | None
    """How long it may take. Default: 120,000; at most 3,600,000."""


Region: TypeAlias = Literal["na", "eu", "ap"]
"""A group of hosts that share an object store."""


class Ulimit(TypedDict, total=False):
    """A resource limit. -1 is unlimited."""

    hard: Required[int]
    soft: Required[int]


class Runtime(TypedDict, total=False):
    """Settings of the guest, as in Docker."""

    dns: Sequence[str]
    """The IP addresses of name servers."""
    shm_size_bytes: int | None
    """The size of `/dev/shm`."""
    sysctls: Mapping[str, str]
    """Kernel settings, by names such as `net.core.somaxconn`."""
    tmpfs: Mapping[str, str]
    """Mount points and their options, such as `size=64m,exec`. A list of `PATH[:OPTIONS]` is
    also taken."""
    ulimits: Mapping[str, Ulimit]
    """Limits for each command, by names such as `nofile`. One number sets both the soft and the
    hard limit. A list of `{name, soft, hard}` is also taken. `nofile` is at most 524,288."""


class Scale(TypedDict, total=False):
    """How many instances a cube has, and when they sleep."""

    concurrency: int
    """How many requests an instance without a key is given at once. Default: 100."""
    max: int | None
    """The most instances without a key, up to 1,000. Default: 10, or `min` if that is more. With
    a drive there is one."""
    min: int
    """How many never sleep. Default: 0."""
    queue: int
    """How many more may wait, from 1 to 10,000. Default: 256."""
    sleep_after_seconds: int
    """How long an instance must go unused to sleep. Default: 30."""
    sleep_hold_max_ms: int
    """How long holds on `/run/sbx/awake` can delay a sleep: 0 to 900,000. Default: 30,000."""


Signal: TypeAlias = str | int
"""A signal's name, with or without `SIG`, or its number on Linux."""


class StopRequest(TypedDict, total=False):
    """How to stop a sandbox's processes before a restart or deletion."""

    grace_ms: int | None
    """How long they have to end before they are killed. Default: 10,000; at most 600,000."""
    signal: Signal | None
    """Default: the image's `STOPSIGNAL`, else SIGTERM."""


class CreateApp(TypedDict, total=False):
    """What a new cube is to be."""

    args: Sequence[str] | None
    """Given to the image's `ENTRYPOINT`, or to a `command` that is a list, in place of `CMD`."""
    checkpoint: CheckpointRequest | None
    """For keyed instances, and the one that has a drive. Default: off."""
    command: CommandLine | None
    """Runs in place of the image's `ENTRYPOINT` and `CMD`."""
    delete_after_ms: int
    """How long an instance without a key or a drive may go unused before it is deleted. Default
    and maximum: 3,600,000."""
    drive: AppDrive | None
    """Gives it exactly one instance, which has this drive."""
    egress: Egress | None
    """Default: all of the outside is allowed."""
    env: Mapping[str, str]
    image: Required[str]
    """An OCI reference, or the name of an imported or built image. A new cube must have one."""
    image_pull_secret: str | None
    """The name of a secret that holds `username:password` for the image's registry."""
    keys: Keys | None
    """Gives each key an instance of its own."""
    limits: LimitsRequest
    """Default: 1 vCPU and 256 MiB."""
    name: Required[str]
    """1 to 63 of `a-z`, `0-9` and `-`, unique among the project's cubes."""
    port: int | None
    """Where requests to its `url` go. A public cube must have one."""
    public: bool
    """Whether it has a `url`, which anyone may use. Default: true."""
    ready: Ready | None
    """Default: it takes connections on `port` or, without one, has run for a second."""
    regions: Sequence[Region]
    """Where it runs, with `scale` for each. A request is answered in the region where it
    arrives, if that is one of these, and else in the first. Default: the control plane's."""
    runtime: Runtime
    scale: Scale
    secret_env: Mapping[str, str]
    """Variables and the names of their secrets. An instance gets the values current when it is
    made."""
    stop: StopRequest
    user: str | None
    """Default: the image's `USER`."""
    workdir: str | None
    """Default: the image's `WORKDIR`."""


class DeploymentApp(TypedDict, total=False):
    """One cube of a deployment."""

    args: Sequence[str] | None
    """Given to the image's `ENTRYPOINT`, or to a `command` that is a list, in place of `CMD`."""
    checkpoint: CheckpointRequest | int | None
    """For keyed instances, and the one that has a drive. Default: off."""
    command: CommandLine | None
    """Runs in place of the image's `ENTRYPOINT` and `CMD`."""
    delete_after_ms: int
    """How long an instance without a key or a drive may go unused before it is deleted. Default
    and maximum: 3,600,000."""
    depends_on: Sequence[str]
    """The names of others in the deployment that must be ready before it is started."""
    drive: AppDrive | None
    """Gives it exactly one instance, which has this drive."""
    egress: Egress | None
    """Default: all of the outside is allowed."""
    env: Mapping[str, str]
    image: Required[str]
    """An OCI reference, or the name of an imported or built image. A new cube must have one."""
    image_pull_secret: str | None
    """The name of a secret that holds `username:password` for the image's registry."""
    keys: Keys | None
    """Gives each key an instance of its own."""
    limits: LimitsRequest
    """Default: 1 vCPU and 256 MiB."""
    name: Required[str]
    """1 to 63 of `a-z`, `0-9` and `-`, unique among the project's cubes."""
    port: int | None
    """Where requests to its `url` go. A public cube must have one."""
    public: bool
    """Whether it has a `url`, which anyone may use. Default: true."""
    ready: Ready | None
    """Default: it takes connections on `port` or, without one, has run for a second."""
    regions: Sequence[Region]
    """Where it runs, with `scale` for each. A request is answered in the region where it
    arrives, if that is one of these, and else in the first. Default: the control plane's."""
    runtime: Runtime
    scale: Scale
    secret_env: Mapping[str, str]
    """Variables and the names of their secrets. An instance gets the values current when it is
    made."""
    stop: StopRequest
    user: str | None
    """Default: the image's `USER`."""
    workdir: str | None
    """Default: the image's `WORKDIR`."""


class CreateDeployment(TypedDict, total=False):
    """Cubes to create or change: all of them, or none."""

    apps: Required[Sequence[DeploymentApp]]
    """From 1 to 64, each with all of its settings."""
    name: str | None
    """Marks the cubes as belonging together. A cube that has another, or none, is not taken
    over."""


class CreateDrive(TypedDict, total=False):
    """What a new, empty drive is to be."""

    durability: Durability
    name: str | None
    """Unique among the project's drives. It works wherever the id does."""
    region: Region | None
    """Default: the control plane's, or the next that has a host."""
    size_bytes: int | None
    """From 16 MiB to 1 TiB. Default: 10 GiB. Only what is written takes space."""


class CreatePlan(TypedDict, total=False):
    """A plan to make."""

    max_memory_bytes: Required[int]
    """A multiple of 2 MiB, from 128 MiB to 1 TiB."""
    max_requests_per_second: int | None
    """Default: no limit."""
    max_running_instances: int | None
    """0 keeps all of an account's instances asleep. Default: no limit."""
    max_vcpus: Required[int]
    """From 1 to 32."""
    name: Required[str]


class CreateProject(TypedDict, total=False):
    """A project to make."""

    account: str | None
    """Default: the first account, which is named `default`."""
    name: Required[str]
    """Unique among all projects. It works wherever the id does."""


class DriveMount(TypedDict, total=False):
    """A drive for a sandbox to mount."""

    name: Required[str]
    """The drive's name or id."""
    path: Required[str]
    """An absolute path, which is made if it is missing."""
    read_only: bool
    """The sandbox sees the drive as it was when the sandbox last booted. Any number may, beside
    its one writer."""


Init: TypeAlias = Literal["systemd"]
"""The image's own first process, which makes the sandbox a server rather than a container."""


class VolumeMount(TypedDict, total=False):
    """A volume for a sandbox to mount. It is made if the project has none of this name."""

    copy: bool
    """A new one starts with what the image has at `path`."""
    name: Required[str]
    path: Required[str]
    """An absolute path, which is made if it is missing."""
    size_bytes: int | None
    """From 16 MiB to 1 TiB. Default: 10 GiB. A volume that is smaller grows to this."""


WakeForTimers: TypeAlias = Literal["owed", "all", "none"]
"""Which of its programs' timers a sleeping sandbox is woken for. A timer is `owed` if it was
pending when the sandbox fell quiet or a process last started, or was set for over 65 seconds."""


class CreateSandbox(TypedDict, total=False):
    """What a new sandbox is to be. Every field is optional."""

    awake_ports: Sequence[int] | None
    """Up to 16 ports whose upgraded connections keep it awake, in place of its own CPU use,
    traffic and timers."""
    checkpoint: CheckpointRequest | int | None
    """Default, or null: off."""
    connection_idle_seconds: int | None
    """How long such a connection may be silent before it is closed: 1 to 86,400."""
    delete_after_idle_ms: int | None
    """How long it may sleep without waking before it is deleted."""
    drives: Sequence[DriveMount]
    egress: Egress | None
    """Default: all of the outside is allowed."""
    env: Mapping[str, str]
    """Variables for commands and the service. With `secret_env`, at most 256 KiB."""
    expires_at: datetime | str | None
    """When to delete it."""
    hostname: str | None
    """The guest's host name. Default: the id. It cannot be changed."""
    image: str | None
    """An OCI reference, by tag or digest, or the name of an imported or built image. Default:
    `glac/default`, or with `init`, `glac/ubuntu`."""
    image_pull_secret: str | None
    """The name of a secret that holds `username:password` for the image's registry."""
    init: Init | None
    limits: LimitsRequest
    metadata: Mapping[str, str]
    """Up to 64 labels, with keys of up to 128 bytes and values of up to 4,096. `product` is
    reserved."""
    name: str | None
    """1 to 63 of `a-z`, `0-9` and `-`, unique in the project. It works wherever the id does."""
    project_network: bool | None
    """Whether it is on its project's private network. It cannot be changed."""
    public_links: bool | None
    """Whether the links of all its ports are open to anyone."""
    public_ports: Sequence[int] | None
    """Ports that are open to anyone, through their links and at `ipv6_address`. At most 256."""
    ready: Ready | None
    """Default: the service is ready once it has run for a second."""
    region: Region | None
    """Where to make it. Default: where its drives and volumes are, else the control plane's
    region, or the next that has room."""
    runtime: Runtime
    secret_env: Mapping[str, str]
    """Variables and the names of their secrets. A command gets the value current when it starts."""
    sleep_after_seconds: int | None
    """How long it must be idle to sleep: at least 1, or null for never. Default: 30."""
    sleep_hold_max_ms: int | None
    """How long holds on `/run/sbx/awake` can delay a sleep: 0 to 900,000. Default: 30,000."""
    sleep_notice_ms: int | None
    """How much warning of an idle sleep `/run/sbx/awake` gives: 1 to 60,000. Default: none."""
    snapshot: str | None
    """The id or name of a snapshot to carry on from, in place of an image."""
    start: bool
    """The service is the image's own `ENTRYPOINT` and `CMD`, run as its `USER`."""
    start_command: CommandLine | None
    """A service that is running, as root, before the sandbox takes its first call."""
    stop: StopRequest
    suspend_at: datetime | str | None
    """From this time it is saved, whatever it is doing, and nothing wakes it."""
    template: str | None
    """The id or name of a template to copy, in place of an image."""
    volumes: Sequence[VolumeMount]
    """With `drives`, at most 8. They are mounted before any command or service runs."""
    wake_for_timers: WakeForTimers | None
    """Default: `owed`."""


class CreateSnapshot(TypedDict, total=False):
    """A snapshot to take."""

    name: str | None
    """Unique among the project's snapshots. It works wherever the id does."""


class CreateSshKey(TypedDict, total=False):
    """A key to let in at the SSH gateway."""

    name: str | None
    """Unique among the project's keys. It works wherever the id does."""
    public_key: Required[str]
    """The line in a file such as `id_ed25519.pub`. Ed25519, ECDSA and RSA keys work."""


Mode: TypeAlias = str
"""Permission bits, with setuid, setgid and sticky, as an octal string such as `0644`."""
CopyStep = TypedDict(
    "CopyStep",
    {
        "content": str | None,
        "from": str | None,
        "mode": Mode | None,
        "owner": str | None,
        "paths": Sequence[str],
        "to": Required[str],
        "upload": str | None,
    },
    total=False,
)


class Step(TypedDict, total=False):
    """One thing to do, and `title` or `args` to go with it. Values are taken as they are: only
    the shell of a `run` expands variables."""

    args: Mapping[str, str]
    """Variables for this `run` alone, on top of the image's."""
    cmd: Sequence[str] | None
    copy: CopyStep | None
    entrypoint: Sequence[str] | None
    env: Mapping[str, str] | None
    """Adds to the image's variables."""
    expose: Sequence[str] | None
    """Adds to the image's `exposed_ports`."""
    labels: Mapping[str, str] | None
    """Adds to the image's labels."""
    run: CommandLine | None
    """Must exit with 0 within an hour. What it leaves running is killed."""
    shell: Sequence[str] | None
    """For Dockerfiles that build on the image. A `run` does not go by it."""
    stop_signal: Signal | None
    title: str | None
    """What the log and a failure call it."""
    user: str | None
    """Who later steps, and the image's own service, run as."""
    workdir: str | None
    """Where later steps and commands start. It is made if it is missing."""


class BuildStage(TypedDict, total=False):
    """A build that is only there to be copied from."""

    image: Required[str]
    name: Required[str]
    steps: Sequence[Step]


class CreateTemplate(TypedDict, total=False):
    """The fields of a sandbox, and how to build it. `name` is the template's."""

    awake_ports: Sequence[int] | None
    """Up to 16 ports whose upgraded connections keep it awake, in place of its own CPU use,
    traffic and timers."""
    checkpoint: CheckpointRequest | None
    """Default, or null: off."""
    connection_idle_seconds: int | None
    """How long such a connection may be silent before it is closed: 1 to 86,400."""
    delete_after_idle_ms: int | None
    """How long it may sleep without waking before it is deleted."""
    egress: Egress | None
    """Default: all of the outside is allowed."""
    env: Mapping[str, str]
    """Variables for commands and the service. With `secret_env`, at most 256 KiB."""
    hostname: str | None
    """The guest's host name. Default: the id. It cannot be changed."""
    image: str | None
    """An OCI reference, by tag or digest, or the name of an imported or built image. Default:
    `glac/default`, or with `init`, `glac/ubuntu`."""
    image_pull_secret: str | None
    """The name of a secret that holds `username:password` for the image's registry."""
    init: Init | None
    limits: LimitsRequest
    metadata: Mapping[str, str]
    """Up to 64 labels, with keys of up to 128 bytes and values of up to 4,096. `product` is
    reserved."""
    name: str | None
    """1 to 63 of `a-z`, `0-9` and `-`, unique in the project. It works wherever the id does."""
    no_cache: bool
    """Runs every step anew."""
    project_network: bool | None
    """Whether it is on its project's private network. It cannot be changed."""
    public_ports: Sequence[int] | None
    """Ports that are open to anyone, through their links and at `ipv6_address`. At most 256."""
    ready: Ready | None
    """Default: the service is ready once it has run for a second."""
    replace: bool
    """It gets `name` only once it is ready, and the template that has it then is deleted. If its
    steps and settings are that one's, the answer is that one."""
    runtime: Runtime
    secret_env: Mapping[str, str]
    """Variables and the names of their secrets. A command gets the value current when it starts."""
    sleep_after_seconds: int | None
    """How long it must be idle to sleep: at least 1, or null for never. Default: 30."""
    sleep_hold_max_ms: int | None
    """How long holds on `/run/sbx/awake` can delay a sleep: 0 to 900,000. Default: 30,000."""
    sleep_notice_ms: int | None
    """How much warning of an idle sleep `/run/sbx/awake` gives: 1 to 60,000. Default: none."""
    stages: Sequence[BuildStage]
    """Other builds, for `copy` steps to take files from. With `steps`, at most 1,000 steps."""
    start: bool
    """The service is the image's own `ENTRYPOINT` and `CMD`, run as its `USER`."""
    start_command: CommandLine | None
    """A service that is running, as root, before the sandbox takes its first call."""
    steps: Sequence[Step] | None
    """What to do to `image`, which may be `scratch`. The result is kept as an image too, under
    `name`."""
    stop: StopRequest
    wake_for_timers: WakeForTimers | None
    """Default: `owed`."""


Scope: TypeAlias = Literal["exec", "files", "tty", "ports"]
"""What a token may be used for."""


class CreateToken(TypedDict, total=False):
    """A token to make."""

    expires_in_seconds: int | None
    """Default: an hour. At most a year."""
    scopes: Required[Sequence[Scope]]


class CreateVersion(TypedDict, total=False):
    """The settings to change. Null restores a default. `scale`, `limits` and `stop` are changed
    field by field, and any other is replaced whole."""

    args: Sequence[str] | None
    """Given to the image's `ENTRYPOINT`, or to a `command` that is a list, in place of `CMD`."""
    checkpoint: CheckpointRequest | int | None
    """For keyed instances, and the one that has a drive. Default: off."""
    command: CommandLine | None
    """Runs in place of the image's `ENTRYPOINT` and `CMD`."""
    delete_after_ms: int
    """How long an instance without a key or a drive may go unused before it is deleted. Default
    and maximum: 3,600,000."""
    drive: AppDrive | None
    """Gives it exactly one instance, which has this drive."""
    egress: Egress | None
    """Default: all of the outside is allowed."""
    env: Mapping[str, str]
    image: str
    """An OCI reference, or the name of an imported or built image. A new cube must have one."""
    image_pull_secret: str | None
    """The name of a secret that holds `username:password` for the image's registry."""
    keys: Keys | None
    """Gives each key an instance of its own."""
    limits: LimitsRequest
    """Default: 1 vCPU and 256 MiB."""
    port: int | None
    """Where requests to its `url` go. A public cube must have one."""
    public: bool
    """Whether it has a `url`, which anyone may use. Default: true."""
    ready: Ready | None
    """Default: it takes connections on `port` or, without one, has run for a second."""
    regions: Sequence[Region]
    """Where it runs, with `scale` for each. A request is answered in the region where it
    arrives, if that is one of these, and else in the first. Default: the control plane's."""
    runtime: Runtime
    scale: Scale
    secret_env: Mapping[str, str]
    """Variables and the names of their secrets. An instance gets the values current when it is
    made."""
    stop: StopRequest
    user: str | None
    """Default: the image's `USER`."""
    workdir: str | None
    """Default: the image's `WORKDIR`."""


class Fork(TypedDict, total=False):
    """Copies to make of a sandbox."""

    count: int | None
    """From 1 to 100. Default: 1."""


class ForkDrive(TypedDict, total=False):
    """A copy to make of a drive."""

    durability: Durability | None
    """Default: the original's."""
    name: str | None
    """The copy's name."""


class KillRequest(TypedDict, total=False):
    """A signal for a command's process group."""

    signal: Signal
    """Default: SIGTERM."""


class MakeDir(TypedDict, total=False):
    """A folder to make, with those above it. The fields may come in the query or in the body."""

    mode: Mode | None
    """In octal. Default: 0755."""
    path: Required[str]
    """A relative path starts in the folder where commands start."""
    user: str | None
    """Whose rights to use. Default: root."""


class MakeSymlink(TypedDict, total=False):
    """A symlink to make. It replaces anything but a folder."""

    target: Required[str]
    """What it points to, which need not exist."""


MoveFile = TypedDict("MoveFile", {"from": Required[str], "to": Required[str]}, total=False)


class PullImage(TypedDict, total=False):
    """An image to fetch from its registry."""

    image: Required[str]
    """An OCI reference, by tag or digest."""
    image_pull_secret: str | None
    """The name of a secret that holds `username:password` for the registry."""


class PutSecret(TypedDict, total=False):
    """A secret's new value."""

    value: Required[str]
    """At most 64 KiB. For `image_pull_secret`, `username:password`."""


class Rollback(TypedDict, total=False):
    """Which version to return to."""

    version: int | None
    """Default: the newest that is `ready` and older than the one that is serving."""


class RunOnce(TypedDict, total=False):
    """A command, and the sandbox that lives only to run it."""

    command: CommandLine | None
    """Required, except with `tty`, where it defaults to the user's shell."""
    cwd: str | None
    """The working folder. Default: the image's `WORKDIR`, else the user's home."""
    delete_after_idle_ms: int | None
    """How long it may sleep without waking before it is deleted."""
    drives: Sequence[DriveMount]
    egress: Egress | None
    """Default: all of the outside is allowed."""
    encoding: Encoding
    env: Mapping[str, str]
    """Variables for commands and the service. With `secret_env`, at most 256 KiB."""
    expires_at: datetime | str | None
    """When to delete it."""
    hostname: str | None
    """The guest's host name. Default: the id. It cannot be changed."""
    image: str | None
    """An OCI reference, by tag or digest, or the name of an imported or built image. Default:
    `glac/default`, or with `init`, `glac/ubuntu`."""
    image_pull_secret: str | None
    """The name of a secret that holds `username:password` for the image's registry."""
    init: Init | None
    limits: LimitsRequest
    metadata: Mapping[str, str]
    """Up to 64 labels, with keys of up to 128 bytes and values of up to 4,096. `product` is
    reserved."""
    name: str | None
    """1 to 63 of `a-z`, `0-9` and `-`, unique in the project. It works wherever the id does."""
    open_stdin: bool
    """Keep the input open after `stdin`, for more to be sent."""
    project_network: bool | None
    """Whether it is on its project's private network. It cannot be changed."""
    public_links: bool | None
    """Whether the links of all its ports are open to anyone."""
    public_ports: Sequence[int] | None
    """Ports that are open to anyone, through their links and at `ipv6_address`. At most 256."""
    ready: Ready | None
    """Default: the service is ready once it has run for a second."""
    region: Region | None
    """Where to make it. Default: where its drives and volumes are, else the control plane's
    region, or the next that has room."""
    runtime: Runtime
    secret_env: Mapping[str, str]
    """Variables and the names of their secrets. A command gets the value current when it starts."""
    sleep_after_seconds: int | None
    """How long it must be idle to sleep: at least 1, or null for never. Default: 30."""
    sleep_hold_max_ms: int | None
    """How long holds on `/run/sbx/awake` can delay a sleep: 0 to 900,000. Default: 30,000."""
    sleep_notice_ms: int | None
    """How much warning of an idle sleep `/run/sbx/awake` gives: 1 to 60,000. Default: none."""
    snapshot: str | None
    """The id or name of a snapshot to carry on from, in place of an image."""
    start: bool
    """The service is the image's own `ENTRYPOINT` and `CMD`, run as its `USER`."""
    start_command: CommandLine | None
    """A service that is running, as root, before the sandbox takes its first call."""
    stdin: str | None
    """The command's input, in `encoding`."""
    stop: StopRequest
    suspend_at: datetime | str | None
    """From this time it is saved, whatever it is doing, and nothing wakes it."""
    template: str | None
    """The id or name of a template to copy, in place of an image."""
    timeout_ms: int | None
    """Kill the command, and all that it started, after this long. Default: never."""
    tty: TtySize | None
    """Run it on a terminal of this size."""
    user: str | None
    """`NAME`, `UID`, `NAME:GROUP` or `UID:GID`. Default: root."""
    volumes: Sequence[VolumeMount]
    """With `drives`, at most 8. They are mounted before any command or service runs."""
    wake_for_timers: WakeForTimers | None
    """Default: `owed`."""


SandboxStatus: TypeAlias = Literal["starting", "running", "sleeping", "failed"]
"""Where a sandbox is in its life."""
SleepTier: TypeAlias = Literal["paused", "saved", "disk"]
"""What is left of a sleeping sandbox: frozen memory, saved memory, or only its disk."""


class SleepRequest(TypedDict, total=False):
    """How to put a sandbox to sleep."""

    tier: SleepTier | None
    """Default: `paused`. A sandbox that sleeps more deeply already stays as it is."""


class UpdateAccount(TypedDict, total=False):
    """Changes to an account."""

    plan: str
    """Instances beyond the new plan are put to sleep."""


class UpdateDrive(TypedDict, total=False):
    """Changes to a drive."""

    size_bytes: int | None
    """Enlarges it, up to 1 TiB. This wakes the sandbox that writes to it."""


class UpdateFile(TypedDict, total=False):
    """Changes to a file. On a symlink, `modified_at` alone changes the link itself."""

    mode: Mode | None
    modified_at: datetime | str | None
    size_bytes: int | None
    """Cut the file to this size, or fill it up with zeros."""


class UpdatePlan(TypedDict, total=False):
    """Changes to a plan. An absent key leaves its value alone, and null removes a limit.
    Instances beyond the new plan are put to sleep."""

    max_memory_bytes: int
    max_requests_per_second: int | None
    max_running_instances: int | None
    max_vcpus: int


class UpdatePrices(TypedDict, total=False):
    """New prices, which hold from now on. An absent key leaves its value alone."""

    cpu_hour_usd: float
    memory_gib_hour_usd: float
    state_gb_month_usd: float


class UpdateProject(TypedDict, total=False):
    """Changes to a project. An absent key leaves its value alone, and null removes it."""

    delete_after_idle_days: int | None
    """From 1 to 3,650. Sandboxes that have slept this long already are deleted at once."""
    spend_cap_usd: float | None
    """For each calendar month, in UTC."""


class UpdateLimits(TypedDict, total=False):
    """Changes to a sandbox's size."""

    disk_bytes: int | None
    """Enlarges the root disk, up to 1 TiB. This wakes the sandbox."""


class UpdateStop(TypedDict, total=False):
    """Changes to how a sandbox is stopped. Null restores the default."""

    grace_ms: int | None
    signal: Signal | None


class UpdateSandbox(TypedDict, total=False):
    """Changes to a sandbox. An absent key leaves its value alone, and null removes it."""

    awake_ports: Sequence[int] | None
    """Replaces all the ports, for open connections too."""
    checkpoint: CheckpointRequest | int | None
    """Null turns checkpoints off, and removes them."""
    connection_idle_seconds: int | None
    """Null: no limit."""
    delete_after_idle_ms: int | None
    """A sleep that has begun counts from its beginning."""
    egress: Egress | None
    """Replaces all the rules, at once and for open connections too."""
    env: Mapping[str, str] | None
    """Replaces all the variables. Running commands keep theirs."""
    expires_at: datetime | str | None
    """When to delete it."""
    limits: UpdateLimits
    metadata: Mapping[str, str] | None
    """Replaces all the labels."""
    name: str | None
    public_links: bool | None
    """Whether the links of all its ports are open to anyone."""
    public_ports: Sequence[int] | None
    """Replaces all the public ports, at once."""
    secret_env: Mapping[str, str] | None
    """Replaces all the variables that come from secrets."""
    sleep_after_seconds: int | None
    """Null: never."""
    sleep_hold_max_ms: int | None
    """Null restores the default."""
    sleep_notice_ms: int | None
    """Null: no warning."""
    stop: UpdateStop | None
    suspend_at: datetime | str | None
    """From this time it is saved, whatever it is doing, and nothing wakes it. Null lets it wake
    again."""
    wake_for_timers: WakeForTimers | None
    """Null restores the default."""


class CommandOptions(TypedDict, total=False):
    """A command to start."""

    cwd: str | None
    """The working folder. Default: the image's `WORKDIR`, else the user's home."""
    env: Mapping[str, str]
    """Variables on top of the image's and the sandbox's."""
    timeout_ms: int | None
    """Kill the command, and all that it started, after this long. Default: never."""
    user: str | None
    """`NAME`, `UID`, `NAME:GROUP` or `UID:GID`. Default: root."""


class RunOnceOptions(TypedDict, total=False):
    """A command, and the sandbox that lives only to run it."""

    cwd: str | None
    """The working folder. Default: the image's `WORKDIR`, else the user's home."""
    delete_after_idle_ms: int | None
    """How long it may sleep without waking before it is deleted."""
    drives: Sequence[DriveMount]
    egress: Egress | None
    """Default: all of the outside is allowed."""
    env: Mapping[str, str]
    """Variables for commands and the service. With `secret_env`, at most 256 KiB."""
    expires_at: datetime | str | None
    """When to delete it."""
    hostname: str | None
    """The guest's host name. Default: the id. It cannot be changed."""
    image: str | None
    """An OCI reference, by tag or digest, or the name of an imported or built image. Default:
    `glac/default`, or with `init`, `glac/ubuntu`."""
    image_pull_secret: str | None
    """The name of a secret that holds `username:password` for the image's registry."""
    init: Init | None
    limits: LimitsRequest
    metadata: Mapping[str, str]
    """Up to 64 labels, with keys of up to 128 bytes and values of up to 4,096. `product` is
    reserved."""
    name: str | None
    """1 to 63 of `a-z`, `0-9` and `-`, unique in the project. It works wherever the id does."""
    project_network: bool | None
    """Whether it is on its project's private network. It cannot be changed."""
    public_links: bool | None
    """Whether the links of all its ports are open to anyone."""
    public_ports: Sequence[int] | None
    """Ports that are open to anyone, through their links and at `ipv6_address`. At most 256."""
    ready: Ready | None
    """Default: the service is ready once it has run for a second."""
    region: Region | None
    """Where to make it. Default: where its drives and volumes are, else the control plane's
    region, or the next that has room."""
    runtime: Runtime
    secret_env: Mapping[str, str]
    """Variables and the names of their secrets. A command gets the value current when it starts."""
    sleep_after_seconds: int | None
    """How long it must be idle to sleep: at least 1, or null for never. Default: 30."""
    sleep_hold_max_ms: int | None
    """How long holds on `/run/sbx/awake` can delay a sleep: 0 to 900,000. Default: 30,000."""
    sleep_notice_ms: int | None
    """How much warning of an idle sleep `/run/sbx/awake` gives: 1 to 60,000. Default: none."""
    snapshot: str | None
    """The id or name of a snapshot to carry on from, in place of an image."""
    start: bool
    """The service is the image's own `ENTRYPOINT` and `CMD`, run as its `USER`."""
    start_command: CommandLine | None
    """A service that is running, as root, before the sandbox takes its first call."""
    stop: StopRequest
    suspend_at: datetime | str | None
    """From this time it is saved, whatever it is doing, and nothing wakes it."""
    template: str | None
    """The id or name of a template to copy, in place of an image."""
    timeout_ms: int | None
    """Kill the command, and all that it started, after this long. Default: never."""
    user: str | None
    """`NAME`, `UID`, `NAME:GROUP` or `UID:GID`. Default: root."""
    volumes: Sequence[VolumeMount]
    """With `drives`, at most 8. They are mounted before any command or service runs."""
    wake_for_timers: WakeForTimers | None
    """Default: `owed`."""


class CodeOptions(TypedDict, total=False):
    """Python to run, as a notebook's cell."""

    context: str | None
    """The name of the set of variables to run it in, which is made at first use. Default:
    `default`."""
    cwd: str | None
    """The context's working folder, from this run on."""
    env: Mapping[str, str]
    """Variables on top of the image's and the sandbox's, for this run."""
    timeout_ms: int | None
    """Interrupt the code once it has run for this long. Default: never."""


class PlanOptions(TypedDict, total=False):
    """A plan to make."""

    max_memory_bytes: Required[int]
    """A multiple of 2 MiB, from 128 MiB to 1 TiB."""
    max_requests_per_second: int | None
    """Default: no limit."""
    max_running_instances: int | None
    """0 keeps all of an account's instances asleep. Default: no limit."""
    max_vcpus: Required[int]
    """From 1 to 32."""
