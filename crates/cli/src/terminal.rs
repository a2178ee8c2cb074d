//! Connecting this terminal to one in a sandbox.

use std::future::pending;
use std::io;
use std::time::Duration;

use anyhow::{Context, Result};
use glac_client::Terminal;
use glac_types::TtySize;
use rustix::termios::{Termios, tcgetwinsize};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};

use crate::attach::{Attached, Ending};
use crate::escape::Escape;
use crate::signals::Signals;
use crate::stdio::{self, TerminalMode};

const END_OF_FILE: u8 = 0x04;
const END_OF_FILE_EVERY: Duration = Duration::from_secs(1);

/// How to take part in a terminal.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Seat {
    pub offset: u64,
    /// Keep this size, whatever this terminal's is.
    pub fixed_size: Option<TtySize>,
    /// Whether the end of standard input is passed on. It is not, by one who joins.
    pub pass_end_on: bool,
}

/// This terminal's size, or the traditional one where there is none.
pub(crate) fn size() -> TtySize {
    let size = tcgetwinsize(io::stdout()).or_else(|_| tcgetwinsize(io::stdin())).ok();
    size.map(|size| TtySize { cols: size.ws_col, rows: size.ws_row })
        .filter(|size| size.cols > 0 && size.rows > 0)
        .unwrap_or(TtySize { cols: 80, rows: 24 })
}

pub(crate) async fn connect(to: Attached<'_>, seat: Seat, signals: &mut Signals) -> Result<Ending> {
    let mut resized = signal(SignalKind::window_change())?;
    let (resize, sizes) = watch::channel(seat.fixed_size.unwrap_or_else(size));
    let (typed, keys) = mpsc::channel(stdio::QUEUE);
    let _raw = TerminalMode::change(Termios::make_raw).context("cannot set up this terminal")?;

    let session = stdio::print(|screen| async move {
        let terminal = Terminal { offset: seat.offset, size: sizes, keys, screen };
        Ok(to.client.attach(to.sandbox, to.exec, terminal).await?)
    });
    let resizing = async {
        while seat.fixed_size.is_none() && resized.recv().await.is_some() {
            resize.send_replace(size());
        }
        pending().await
    };
    tokio::select! {
        // A screen that has missed some of its past is no worse for it.
        result = session => Ok(Ending::Exited { exit: result?.0, dropped: 0 }),
        result = type_keys(typed, seat.pass_end_on) => result.map(|()| Ending::Left(None)),
        signal = signals.next() => Ok(Ending::Left(Some(signal))),
        never = resizing => never,
    }
}

/// Passes standard input on. Returns when the user leaves.
async fn type_keys(typed: mpsc::Sender<Vec<u8>>, pass_end_on: bool) -> Result<()> {
    let mut input = stdio::read_stdin();
    let mut escape = Escape::default();
    while let Some(keys) = input.recv().await {
        let keys = escape.filter(&keys.context("cannot read standard input")?);
        // A send fails only when the session has ended, which is reported there.
        if !keys.is_empty() {
            let _ = typed.send(keys).await;
        }
        if escape == Escape::Left {
            // Lets the keys before the escape go out, unless the connection is down.
            let sent = typed.reserve_many(typed.max_capacity());
            let _ = tokio::time::timeout(Duration::from_secs(1), sent).await;
            return Ok(());
        }
    }
    if pass_end_on && escape != Escape::LineStart {
        // A shell takes no end of file in the middle of a line.
        let _ = typed.send(escape.filter(b"\n")).await;
    }
    // A terminal's end of file is a key, which ends one read and is lost if the reader changes the
    // terminal's mode first, as a shell does. A pipe's end lasts, so the key is pressed again.
    while pass_end_on && typed.send(vec![END_OF_FILE]).await.is_ok() {
        tokio::time::sleep(END_OF_FILE_EVERY).await;
    }
    pending().await
}
