# shellcheck shell=bash
# What the scripts share: becoming root, and installing only what the machine lacks.

REPO=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# An ordinary user's PATH lacks the folders that hold mke2fs, depmod and ip.
PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin

# What running Glac needs. PROGRAM:PACKAGE is met by the program, wherever it came from; a bare
# PACKAGE must itself be installed.
RUN_NEEDS=(
    ca-certificates
    debian-archive-keyring
    depmod:kmod
    mke2fs:e2fsprogs
    mmdebstrap:mmdebstrap
    mount:mount
    nft:nftables
    qemu-system-x86_64:qemu-system-x86
    unshare:util-linux
    xz:xz-utils
)
# And building it.
HOST_NEEDS=(build-essential curl:curl "${RUN_NEEDS[@]}")

# shellcheck source-path=SCRIPTDIR source=clients.sh
source "$REPO/scripts/clients.sh"

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

# Runs a command as root, with the settings of Glac, Rust and proxies that sudo would drop. They
# are passed by name, so that no key shows in the list of processes.
as_root() {
    if ((EUID == 0)); then
        "$@"
        return
    fi
    has sudo || die "this needs root: install sudo, or run it as root"
    local names
    names=$(compgen -e | sed -nE '/^(GLAC_|CARGO|RUST)|_(proxy|PROXY)$/p' | paste -sd,)
    sudo ${names:+"--preserve-env=$names"} -- "$@"
}

# Runs a command as root, in namespaces that keep its mounts and ports off the machine and give it
# no route out. A proxy could not be reached from there, and would swallow requests for loopback.
isolated() (
    unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
    as_root env PATH="$PATH" HOME="$HOME" unshare --net --mount -- \
        sh -c 'ip link set lo up && exec "$@"' sh "$@"
)

apt_get() {
    as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
        apt-get -q -o DPkg::Lock::Timeout=300 "$@"
}

update_package_lists() {
    has apt-get || die "this script needs Debian or Ubuntu"
    # One broken third-party source fails the update, and need not stop an install.
    apt_get update || say "Some package lists could not be updated; trying with the others"
}

is_met() {
    case $1 in
        *:*) has "${1%%:*}" ;;
        *) [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed ]] ;;
    esac
}

# Installs the packages of those needs, written as in HOST_NEEDS, that are not met.
install_packages() {
    [[ $(uname -sm) == "Linux x86_64" ]] || die "Glac runs on x86-64 Linux, and this is $(uname -sm)"
    local need missing=()
    for need; do
        is_met "$need" || missing+=("${need#*:}")
    done
    ((${#missing[@]} > 0)) || return 0
    say "Installing ${missing[*]}"
    update_package_lists
    apt_get install --yes --no-install-recommends "${missing[@]}"
}

# Cargo runs in the repository, because that is where it and rustup look for their settings.
repo_cargo() {
    (cd "$REPO" && cargo "$@")
}

cargo_is_at_least() {
    local version
    version=$(repo_cargo --version 2>/dev/null) || return 1
    version=${version#cargo }
    printf '%s\n' "$1" "${version%% *}" | sort --version-sort --check=quiet
}

# Puts a new enough Cargo on the PATH. It edits no shell profile, and keeps the default toolchain.
install_rust() {
    local wanted
    wanted=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' "$REPO/Cargo.toml")
    cargo_is_at_least "$wanted" && return
    PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    cargo_is_at_least "$wanted" && return
    export RUSTUP_TOOLCHAIN=$wanted
    RUSTUP_AUTO_INSTALL=0 cargo_is_at_least "$wanted" && return

    say "Installing Rust $wanted"
    if has rustup; then
        rustup toolchain install "$wanted" --profile minimal --no-self-update
    else
        curl --proto '=https' --tlsv1.2 -fsSL https://sh.rustup.rs |
            sh -s -- -y --no-modify-path --profile minimal --default-toolchain "$wanted"
    fi
    hash -r
    cargo_is_at_least "$wanted" || die "$(command -v cargo) is older than $wanted; take it off the PATH"
}

install_rust_linters() {
    cargo fmt --version &>/dev/null || rustup component add rustfmt
    cargo clippy --version &>/dev/null || rustup component add clippy
}

# Where Cargo puts what it builds, which a variable or a configuration file may have moved.
target_dir() {
    repo_cargo metadata --no-deps --format-version 1 | sed 's/.*"target_directory":"\([^"]*\)".*/\1/'
}

# Installing this package would start a registry that listens on every address, now and at each
# boot. The tests start their own, so only the program is taken from it.
install_registry_program() (
    has docker-registry && exit
    say "Unpacking docker-registry into /usr/local/bin"
    update_package_lists
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch" || exit
    apt-get -q download docker-registry
    dpkg-deb --extract docker-registry_*.deb package
    as_root install package/usr/bin/docker-registry /usr/local/bin/
)

# Without the setting, the package would make a database and start it, now and at each boot.
install_postgres() {
    compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null && return
    local setting=/etc/postgresql-common/createcluster.d/glac-tests.conf
    as_root install -D --mode=644 /dev/null "$setting"
    echo 'create_main_cluster = false' | as_root tee "$setting" >/dev/null
    install_packages postgresql
    as_root rm "$setting"
}

# Puts a program that Debian does not package in NAME/bin of the target folder. Its version is
# fixed, since each one finds other faults.
install_python_tool() {
    local name=$1 version=$2 tools
    tools=$(target_dir)/$name
    [[ $("$tools/bin/$name" --version 2>/dev/null) == *" $version" ]] && return
    say "Installing $name $version"
    /usr/bin/python3 -m venv --clear "$tools"
    "$tools/bin/pip" install --quiet "$name==$version"
}

# The same with a package of conda-forge's: install_from_conda NAME PROGRAM PACKAGE.
install_from_conda() {
    local own installer
    own=$(target_dir)/$1 installer=$(target_dir)/conda-installer
    [[ -x $own/bin/$2 ]] && return
    say "Installing $3"
    /usr/bin/python3 -m venv "$installer"
    "$installer/bin/pip" install --quiet py-rattler==0.30.0
    "$installer/bin/python" - "$own" "$3" <<'END'
import asyncio, os, sys, rattler

async def main():
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [sys.argv[2]], virtual_packages=machine)
    await rattler.install(records, sys.argv[1], show_progress=False)

asyncio.run(main())
# The library's threads may still be calling into Python, and crash it if it shuts down under them.
os._exit(0)
END
}

install_s3_server() {
    install_packages python3-pip-whl python3-venv
    install_from_conda seaweedfs weed "seaweedfs 4.*"
}

# Real Redis, Node, PostgreSQL and SQLite, as a layer for a test's image. Nothing is installed on the machine.
unpack_services() {
    local layer
    layer=$(target_dir)/services.tar
    tar -tf "$layer" ./usr/bin/sqlite3 &>/dev/null && return
    say "Unpacking Redis, Node, PostgreSQL and SQLite for the tests"
    mkdir -p "${layer%/*}"
    as_root mmdebstrap --quiet --variant=extract --include=redis-server,nodejs,postgresql-15,sqlite3 \
        --keyring=/usr/share/keyrings/debian-archive-keyring.gpg bookworm - \
        "${GLAC_DEBIAN_MIRROR:-http://deb.debian.org/debian}" |
        mmtarfilter --path-exclude='/'{bin,sbin,etc,var,dev}'/*' \
            --path-exclude='/usr/share/'{doc,locale,man,i18n,perl}'/*' \
            --path-exclude='*/'{bitcode,perl,gconv}'/*' \
            --path-exclude='*/lib'{LLVM,z3,perl}'*' >"$layer.draft"
    mv "$layer.draft" "$layer"
}

# Unless one is named. In the machine's own, `glac setup` may have changed the default images.
use_cache() {
    # Tests run in their crates' folders, where a relative path would mean another cache.
    GLAC_CACHE_DIR=$(realpath -m "${GLAC_CACHE_DIR:-$1}")
    export GLAC_CACHE_DIR
}

# Installs what the tests need, and moves to the repository.
prepare_tests() {
    install_packages "${HOST_NEEDS[@]}" busybox-static chromium:chromium dnsmasq:dnsmasq-base \
        fonts-dejavu-core htpasswd:apache2-utils \
        ip:iproute2 iptables:iptables openssl:openssl python3-pip-whl python3-venv rsync:rsync \
        runc:runc shellcheck:shellcheck skopeo:skopeo sqlite3:sqlite3 ssh:openssh-client umoci:umoci \
        init-system-helpers systemd-analyze:systemd
    install_registry_program
    install_postgres
    install_rust
    unpack_services
    install_python_tool schemathesis 4.32.5
    install_clients
    install_e2b
    install_s3_server
    install_from_conda compose docker-compose "docker-compose 5.*"

    use_cache /var/cache/glac-tests
    cd "$REPO" || exit
}
