//! Whose rights a file call has, and where its relative paths start.
//!
//! To the kernel, credentials belong to a thread. A thread of the pool takes on the caller's
//! effective ids, which also drops its capabilities, and keeps root as its real id to come back by.
//! File-system ids alone would not do: `/proc/sys` and the disk's reserved blocks ignore them.

use std::io;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use glac_protocol::message::Fault;
use rustix::fs::{Gid, Uid};
use rustix::thread::{
    capabilities, set_capabilities, set_thread_groups, set_thread_res_gid, set_thread_res_uid,
};

use crate::accounts::{Accounts, User, below_home};
use crate::fault::{Context, invalid};

pub struct Caller {
    pub user: User,
    pub accounts: Accounts,
    workdir: Option<String>,
    /// It keeps root's capabilities.
    is_unbound: bool,
}

/// The current thread acts as a caller until this is dropped.
pub struct Rights {
    changed: bool,
    on_this_thread: PhantomData<*const ()>,
}

impl Caller {
    pub fn new(user: Option<&str>, workdir: Option<String>) -> Result<Self, Fault> {
        let (accounts, unbound) = (Accounts::load(), user.and_then(|it| it.strip_prefix('+')));
        let user = accounts.user(unbound.or(user))?;
        Ok(Self { user, accounts, workdir, is_unbound: unbound.is_some() })
    }

    pub fn assume(&self) -> Result<Rights, Fault> {
        let User { uid, gid, groups, .. } = &self.user;
        let rights = Rights { changed: (*uid, *gid) != (0, 0), on_this_thread: PhantomData };
        if rights.changed {
            let groups: Vec<_> = groups.iter().map(|&gid| Gid::from_raw(gid)).collect();
            set_thread_groups(&groups)
                .and_then(|()| set_thread_res_gid(None, Gid::from_raw(*gid), None))
                .and_then(|()| set_thread_res_uid(None, Uid::from_raw(*uid), None))
                .and_then(|()| if self.is_unbound { regain_capabilities() } else { Ok(()) })
                .context(format_args!("cannot act as user {uid}"))?;
        }
        Ok(rights)
    }

    /// The absolute form of `path`, with no slash at its end. `..` stays, since only the kernel
    /// knows where it leads.
    pub fn resolve(&self, path: &str) -> Result<PathBuf, Fault> {
        if path.is_empty() || path.len() >= libc::PATH_MAX as usize || path.contains('\0') {
            return Err(invalid("a path has 1 to 4095 bytes, and no NUL byte"));
        }
        let in_home = below_home(path);
        let start = match &self.workdir {
            _ if path.starts_with('/') => "/",
            Some(workdir) if in_home.is_none() && !workdir.is_empty() => workdir,
            _ if Path::new(&self.user.home).join(".").is_dir() => &self.user.home,
            _ => "/",
        };
        Ok(Path::new("/").join(start).join(in_home.unwrap_or(path)).components().collect())
    }
}

impl Drop for Rights {
    fn drop(&mut self) {
        if self.changed {
            // If this failed the thread would be left with fewer rights, never more.
            let _ = set_thread_res_uid(None, Uid::ROOT, None)
                .and_then(|()| set_thread_res_gid(None, Gid::ROOT, None))
                .and_then(|()| set_thread_groups(&[]));
        }
    }
}

/// Does one step as root, in the middle of a call made with someone's rights.
pub fn as_root<T>(step: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let caller = rustix::process::geteuid();
    if caller.is_root() {
        return step();
    }
    let had = capabilities(None)?;
    set_thread_res_uid(None, Uid::ROOT, None)?;
    let result = step();
    set_thread_res_uid(None, caller, None)?;
    set_capabilities(None, had)?;
    result
}

fn regain_capabilities() -> rustix::io::Result<()> {
    let mut sets = capabilities(None)?;
    sets.effective = sets.permitted;
    set_capabilities(None, sets)
}
