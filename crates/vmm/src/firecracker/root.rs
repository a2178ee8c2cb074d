//! Firecracker's root folder: a tiny file system, in a mount namespace of its own, on which each
//! of its files is mounted. It goes with the process, and the host's own mounts never show it.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Gid, Mode, Uid};
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount,
    mount_bind, mount_change, mount_remount, unmount,
};
use rustix::thread::{ThreadNameSpaceType, UnshareFlags};

use crate::process::Process;

/// The numbers of `/dev/kvm`, which are the same on every Linux.
const KVM: (u32, u32) = (10, 232);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Run,
    Write,
}

impl Access {
    fn flags(self) -> MountFlags {
        let flags = match self {
            Self::Read => MountFlags::RDONLY | MountFlags::NOEXEC,
            Self::Run => MountFlags::RDONLY,
            Self::Write => MountFlags::NOEXEC,
        };
        flags | MountFlags::BIND | MountFlags::NOSUID | MountFlags::NODEV
    }
}

/// The plan for one, worked out beforehand because a forked child may not allocate.
#[derive(Debug, Default)]
pub struct Root {
    /// These and all that follow are relative to it. Parents sort first.
    folders: BTreeSet<CString>,
    files: Vec<CString>,
    mounts: Vec<(CString, CString, MountFlags)>,
}

impl Root {
    /// Shows the host's file or folder `source` at the absolute path `inside`.
    pub fn show(&mut self, inside: &Path, source: &Path, access: Access) -> io::Result<()> {
        let target = if fs_err::metadata(source)?.is_dir() {
            self.folder(inside)?
        } else {
            self.empty_file(inside)?
        };
        self.mounts.push((text(&std::path::absolute(source)?)?, target, access.flags()));
        Ok(())
    }

    pub fn empty_file(&mut self, inside: &Path) -> io::Result<CString> {
        inside.parent().map(|parent| self.folder(parent)).transpose()?;
        self.files.push(relative(inside)?);
        relative(inside)
    }

    fn folder(&mut self, inside: &Path) -> io::Result<CString> {
        for folder in inside.ancestors().filter(|folder| folder.parent().is_some()) {
            self.folders.insert(relative(folder)?);
        }
        relative(inside)
    }

    /// Gives the steps by which a new process makes it, enters it, and becomes `user`.
    ///
    /// It is first mounted on `site`, an empty folder.
    pub fn entrance(
        mut self,
        site: &Path,
        user: u32,
    ) -> io::Result<impl Fn() -> io::Result<()> + use<>> {
        self.folder(Path::new("/dev"))?;
        let (site, uid, gid) = (text(site)?, Uid::from_raw(user), Gid::from_raw(user));
        Ok(move || {
            // SAFETY: this flag leaves the descriptor table alone.
            unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS)? };
            mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
            let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
            mount(c"jail", &*site, c"tmpfs", flags, c"mode=755,size=4k")?;
            rustix::process::chdir(&*site)?;
            self.furnish(uid)?;

            // The old root ends up on top of the new one, from where it can be taken away.
            rustix::process::pivot_root(c".", c".")?;
            unmount(c".", UnmountFlags::DETACH)?;
            rustix::thread::set_thread_groups(&[])?;
            rustix::thread::set_thread_res_gid(gid, gid, gid)?;
            Ok(rustix::thread::set_thread_res_uid(uid, uid, uid)?)
        })
    }

    fn furnish(&self, user: Uid) -> io::Result<()> {
        rustix::process::umask(Mode::from(0o022));
        for folder in &self.folders {
            rustix::fs::mkdir(&**folder, Mode::from(0o755))?;
        }
        let files = self.files.iter().map(|file| (&**file, FileType::RegularFile, 0));
        let kvm = (c"dev/kvm", FileType::CharacterDevice, rustix::fs::makedev(KVM.0, KVM.1));
        for (path, kind, device) in files.chain([kvm]) {
            rustix::fs::mknodat(CWD, path, kind, Mode::from(0o600), device)?;
            rustix::fs::chown(path, Some(user), None)?;
        }
        for (source, target, flags) in &self.mounts {
            mount_bind(&**source, &**target)?;
            mount_remount(&**target, *flags, c"")?;
        }
        Ok(())
    }
}

/// Shows the host's file `source` in place of one in the root of a process that is running.
pub fn cover(process: &Process, inside: &Path, source: &Path) -> io::Result<()> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    let file = rustix::mount::open_tree(CWD, source, flags)?;
    let visit = || {
        // SAFETY: this flag leaves the descriptor table alone.
        unsafe { rustix::thread::unshare_unsafe(UnshareFlags::FS)? };
        rustix::thread::move_into_thread_name_spaces(process.handle(), ThreadNameSpaceType::MOUNT)?;
        let whole = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH;
        rustix::mount::move_mount(&file, c"", CWD, inside, whole)?;
        // A copy of a shared mount is its peer, so whatever covered it next would show on the host.
        mount_change(inside, MountPropagationFlags::PRIVATE)?;
        mount_remount(inside, Access::Write.flags(), c"")
    };
    // A thread that has been in there is of no further use.
    Ok(std::thread::scope(|scope| scope.spawn(visit).join()).expect("it does not panic")?)
}

fn relative(inside: &Path) -> io::Result<CString> {
    text(&inside.components().skip(1).collect::<PathBuf>())
}

fn text(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}
