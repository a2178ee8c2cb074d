//! Network, process and mount namespaces that together play one boot of a machine.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;

use rustix::thread::{UnshareFlags, move_into_link_name_space};

/// `unshare` outlives all that runs there, so the lock on `$0` shows whether anything still does.
const POWER: &str =
    r#"exec 3>"$0"; flock 3; exec unshare --net --pid --fork --mount-proc sh -ec "$1""#;

/// Its first process. It reaps orphans until its input closes, which even a killed test does, and
/// then the kernel kills all the others.
const INIT: &str = "ip link set lo up
mkdir -p /run/glac; mount -t tmpfs -o mode=700 tmpfs /run/glac
cat /proc/sys/kernel/random/uuid >/run/glac/boot_id
mount --bind /run/glac/boot_id /proc/sys/kernel/random/boot_id
echo; cat; exit";

#[derive(Debug)]
pub struct Machine(Child);

impl Machine {
    /// `lock` is held until the last of its processes has gone.
    pub fn boot(lock: &Path) -> Self {
        let mut power = Command::new("sh");
        power.args(["-c", POWER]).arg(lock).arg(INIT).process_group(0);
        let mut power = power.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let said = BufReader::new(power.stdout.as_mut().unwrap()).read_line(&mut String::new());
        assert_eq!(said.unwrap(), 1, "a machine did not boot");
        Self(power)
    }

    /// Its network namespace, as `ip` takes it.
    pub fn network(&self) -> String {
        self.namespace("net")
    }

    /// The sockets and processes that `work` makes stay there. It cannot start a thread.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let namespaces =
            ["net", "pid_for_children", "mnt"].map(|it| File::open(self.namespace(it)).unwrap());
        let inside = || {
            // SAFETY: this flag leaves the descriptor table alone.
            unsafe { rustix::thread::unshare_unsafe(UnshareFlags::FS) }.unwrap();
            namespaces.iter().for_each(|it| move_into_link_name_space(it.as_fd(), None).unwrap());
            work()
        };
        thread::scope(|scope| scope.spawn(inside).join().unwrap())
    }

    /// Kills all that runs there. It ends only once the test's own children among those have been
    /// waited for, which is for `reap` to do.
    pub fn power_off(mut self, reap: impl FnOnce()) {
        drop(self.0.stdin.take());
        reap();
        let _ = self.0.wait();
    }

    fn namespace(&self, kind: &str) -> String {
        format!("/proc/{}/ns/{kind}", self.0.id())
    }
}
