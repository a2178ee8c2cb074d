//! `/run/sbx/awake`, through which any program can hold its guest awake.
//!
//! ```text
//! program   +  -  ?             one more hold, one fewer, or neither
//! agent     held OWN ALL\n      for each of those
//! agent     sleep MS[ cap]\n    before an idle sleep
//! ```

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use glac_protocol::idleness::{self, Notice};
use parking_lot::Mutex;
use rustix::net::{SendFlags, send};
use tokio::io::AsyncReadExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;

use crate::machine::boot::DATA_ONLY;

const FOLDER: &str = "/run/sbx";
const SOCKET: &str = "/run/sbx/awake";

/// Each costs memory that the kernel will never take back from the agent.
const MOST_CONNECTIONS: u32 = 1024;

#[derive(Clone, Default)]
pub struct Holds(Arc<Shared>);

#[derive(Default)]
struct Shared {
    counts: Mutex<Counts>,
    is_dozing: watch::Sender<bool>,
    notice: watch::Sender<String>,
}

#[derive(Default)]
struct Counts {
    holds: u64,
    connections: u32,
    released_at: Option<Instant>,
}

/// One connection's share of the counts.
struct Holder {
    shared: Arc<Shared>,
    own: u64,
}

impl Holds {
    /// Makes the socket unless it is there. A mount on `/run` hides it.
    pub fn offer(&self) {
        let listen = || {
            fs::create_dir_all(FOLDER)?;
            // So that the socket is not on the disk, which may be full.
            rustix::mount::mount("tmpfs", FOLDER, "tmpfs", DATA_ONLY, c"size=4k,mode=755")?;
            let listener = UnixListener::bind(SOCKET)?;
            fs::set_permissions(SOCKET, Permissions::from_mode(0o666)).map(|()| listener)
        };
        if !Path::new(SOCKET).exists() {
            match listen() {
                Ok(listener) => drop(tokio::spawn(self.clone().accept(listener))),
                Err(error) => crate::log(&format_args!("cannot make {SOCKET}: {error}")),
            }
        }
    }

    pub fn report(&self) -> idleness::Holds {
        let counts = self.0.counts.lock();
        let released_ms_ago = counts.released_at.map(|at| at.elapsed().as_millis() as u64);
        idleness::Holds { count: counts.holds, released_ms_ago, listeners: counts.connections }
    }

    pub fn announce(&self, Notice { in_ms, is_final }: Notice) {
        let cap = if is_final { " cap" } else { "" };
        self.0.notice.send_replace(format!("sleep {in_ms}{cap}\n"));
    }

    /// Answers nothing until it is roused, so that every hold which was answered has been reported.
    pub fn doze(&self) {
        self.0.is_dozing.send_replace(true);
    }

    pub fn rouse(&self) {
        self.0.is_dozing.send_if_modified(std::mem::take);
    }

    async fn accept(self, listener: UnixListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => self.admit(stream),
                // Memory is short, which passes.
                Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    }

    fn admit(&self, stream: UnixStream) {
        let mut counts = self.0.counts.lock();
        if counts.connections < MOST_CONNECTIONS {
            counts.connections += 1;
            let notices = self.0.notice.subscribe();
            tokio::spawn(Holder { shared: self.0.clone(), own: 0 }.serve(stream, notices));
        }
    }
}

impl Holder {
    async fn serve(
        mut self,
        mut stream: UnixStream,
        mut notices: watch::Receiver<String>,
    ) -> io::Result<()> {
        let mut bytes = [0; 64];
        loop {
            let lines = tokio::select! {
                _ = notices.changed() => notices.borrow_and_update().clone(),
                read = stream.read(&mut bytes) => {
                    let len @ 1.. = read? else { return Ok(()) };
                    let _ = self.shared.is_dozing.subscribe().wait_for(|is| !is).await;
                    bytes[..len].iter().map(|byte| self.answer(*byte)).collect()
                }
            };
            // A program that never reads its answers loses them, and its holds still count.
            let _ = send(&stream, lines.as_bytes(), SendFlags::NOSIGNAL);
        }
    }

    fn answer(&mut self, byte: u8) -> String {
        let all = match byte {
            b'+' => self.hold(self.own + 1),
            b'-' => self.hold(self.own.saturating_sub(1)),
            b'?' => self.hold(self.own),
            _ if byte.is_ascii_whitespace() => return String::new(),
            _ => return "error send +, - or ?\n".into(),
        };
        format!("held {} {all}\n", self.own)
    }

    /// Gives everyone's count.
    fn hold(&mut self, own: u64) -> u64 {
        let mut counts = self.shared.counts.lock();
        counts.holds = counts.holds - self.own + own;
        if std::mem::replace(&mut self.own, own) > 0 && counts.holds == 0 {
            counts.released_at = Some(Instant::now());
        }
        counts.holds
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.hold(0);
        self.shared.counts.lock().connections -= 1;
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

    use super::*;

    fn connect(holds: &Holds) -> BufReader<UnixStream> {
        let (ours, theirs) = UnixStream::pair().unwrap();
        holds.admit(theirs);
        BufReader::new(ours)
    }

    async fn say(program: &mut BufReader<UnixStream>, text: &str) -> String {
        program.write_all(text.as_bytes()).await.unwrap();
        let mut line = String::new();
        program.read_line(&mut line).await.unwrap();
        line
    }

    async fn settle() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }

    #[tokio::test]
    async fn a_program_gives_up_only_its_own_holds_and_all_of_them_when_it_goes() {
        let holds = Holds::default();
        let (mut first, mut second) = (connect(&holds), connect(&holds));
        assert_eq!(say(&mut first, " \r\n+").await, "held 1 1\n");
        assert_eq!(say(&mut first, "+").await, "held 2 2\n");
        assert_eq!(say(&mut second, "-").await, "held 0 2\n");
        assert_eq!(say(&mut second, "x").await, "error send +, - or ?\n");
        assert_eq!(holds.report().released_ms_ago, None);
        drop(first);
        settle().await;
        assert_eq!(say(&mut second, "?").await, "held 0 0\n");
        assert!(holds.report().released_ms_ago.is_some());
    }

    #[tokio::test]
    async fn a_program_that_never_reads_is_still_heard() {
        let holds = Holds::default();
        let mut program = connect(&holds);
        program.write_all(&[b'+'; 1 << 20]).await.unwrap();
        while holds.report().count < 1 << 20 {
            settle().await;
        }
        assert_eq!(say(&mut program, "").await, "held 1 1\n");
    }

    #[tokio::test]
    async fn a_hold_that_comes_after_the_last_look_is_answered_only_on_waking() {
        let holds = Holds::default();
        let mut program = connect(&holds);
        holds.doze();
        program.write_all(b"+").await.unwrap();
        settle().await;
        assert_eq!(holds.report().count, 0);
        holds.rouse();
        assert_eq!(say(&mut program, "").await, "held 1 1\n");
    }
}
