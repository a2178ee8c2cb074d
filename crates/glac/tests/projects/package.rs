//! The Debian package, installed over a throw-away copy of this machine's system folders.

use glac_testkit::user::User;
use glac_testkit::{Namespace, Server, TestImage};

const INSTALL_AND_USE: &str = r#"
mount -t tmpfs tmpfs layers
for folder in usr etc var; do
    mkdir layers/$folder layers/$folder.work
    mount -t overlay -o lowerdir=/$folder,upperdir=layers/$folder,workdir=layers/$folder.work overlay /$folder
done
# So that the package finds no service manager of the machine's own.
mount -t tmpfs tmpfs /run
rm -rf /var/lib/glac /etc/glac
unset GLAC_CONFIG GLAC_DATA_DIR
PATH=/usr/bin:/usr/sbin:/bin:/sbin

dpkg --install glac_*.deb >&2
mkdir -p /var/lib/glac && mount --bind data /var/lib/glac
systemd-analyze verify --man=no glac.service glac-shutdown.service
unit() { sed -n "s/^$2=//p" /usr/lib/systemd/system/$1.service; }
trap 'glac host shutdown >&2' EXIT
$(unit glac ExecStart) --detach --pool-size 0 >&2
glac images import "$1" --name busybox >&2
glac sandboxes create --name kept --image busybox --memory 128M >&2
glac sandboxes exec kept 'echo $((6 * 7)) >/dev/shm/answer'

echo 'log = "warn"' >>/etc/glac/glac.toml
dpkg --install glac_*.deb >&2
$(unit glac-shutdown ExecStop) >&2
$(unit glac ExecStart) --detach >&2
glac sandboxes exec kept cat /dev/shm/answer
tail -1 /etc/glac/glac.toml

dpkg --purge glac >&2
trap - EXIT
test ! -e /usr/bin/glac -a ! -e /etc/glac -a -e /var/lib/glac/admin.key
! grep /var/lib/glac/host /proc/mounts
"#;

#[test]
fn the_package_installs_runs_a_sandbox_upgrades_and_goes_leaving_the_data() {
    Namespace::empty().enter();
    let (server, image) = (Server::unstarted("data"), TestImage::busybox());
    let user = User::of(&server);
    user.write("script", INSTALL_AND_USE);
    let said = user.ok(&format!(
        "{}/../../scripts/package --program {} --output . >&2
        mkdir layers data; unshare --mount bash -euo pipefail script {}",
        env!("CARGO_MANIFEST_DIR"),
        server.program().display(),
        image.archive("oci-archive").display(),
    ));
    assert_eq!(said, "42\nlog = \"warn\"");
}
