//! The seccomp filter that Firecracker starts under. It has three jobs.
//!
//! It denies what no VMM needs. An official release adds strict filters of its own for each thread,
//! but other builds add none.
//!
//! And it holds Firecracker at the calls that hand the guest's memory to KVM, when that memory has
//! been mapped and nothing has read it. That tells where the memory is, which the API does not. It
//! is also the moment to put a capture's changed pages over the template: Firecracker loads only one
//! file, and a merged one would share no page with other guests.
//!
//! Last, Firecracker can take a TAP only by its name. So it is held as it asks for one, and the
//! descriptor that it asks through is replaced by the VM's own. It then needs neither the TUN driver
//! nor a place in the guests' network namespace.

use std::io;
use std::mem::{offset_of, zeroed};
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use anyhow::{Context, ensure};
use fs_err::os::unix::fs::FileExt;
use libc::{seccomp_data, seccomp_notif, seccomp_notif_addfd, seccomp_notif_resp, sock_filter};
use rustix::ioctl::opcode;
use rustix::process::Pid;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;
const FIRST_X32_CALL: u32 = 0x4000_0000;

/// `KVM_SET_USER_MEMORY_REGION` and its longer successor. Both begin with these fields:
///
/// ```text
/// slot:u32 flags:u32 guest_address:u64 size:u64 host_address:u64
/// ```
const SET_MEMORY: [u32; 2] =
    [opcode::write::<[u8; 32]>(0xae, 0x46), opcode::write::<[u8; 160]>(0xae, 0x49)];

const ATTACH_TAP: u32 = libc::TUNSETIFF as u32;

#[rustfmt::skip]
const DENIED: &[libc::c_long] = {
    use libc::*;
    &[
        SYS_fork, SYS_vfork, SYS_unshare, SYS_setns, SYS_chroot, SYS_pivot_root, SYS_mount,
        SYS_umount2, SYS_open_tree, SYS_move_mount, SYS_fsopen, SYS_open_by_handle_at, SYS_ptrace,
        SYS_process_vm_readv, SYS_process_vm_writev, SYS_pidfd_getfd, SYS_bpf, SYS_perf_event_open,
        SYS_userfaultfd, SYS_io_uring_setup, SYS_keyctl, SYS_add_key, SYS_request_key, SYS_splice,
        SYS_vmsplice, SYS_modify_ldt, SYS_personality, SYS_syslog,
    ]
};

#[derive(Debug)]
pub struct Filter(Vec<sock_filter>);

impl Filter {
    pub fn new() -> Self {
        use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W};
        let op = |code: u32, jt, jf, k| sock_filter { code: code as u16, jt, jf, k };
        let load = |offset: usize| op(BPF_LD | BPF_W | BPF_ABS, 0, 0, offset as u32);
        let argument = |index: usize| load(offset_of!(seccomp_data, args) + 8 * index);
        let give = |verdict| op(BPF_RET, 0, 0, verdict);
        let when = |test, value, verdict| [op(BPF_JMP | test, 0, 1, value), give(verdict)];
        let unless = |test, value, verdict| [op(BPF_JMP | test, 1, 0, value), give(verdict)];
        let allow = libc::SECCOMP_RET_ALLOW;
        let fail = |errno| libc::SECCOMP_RET_ERRNO | errno as u32;
        let deny = fail(libc::EPERM);
        // Runs `rules` on one call alone, which is allowed if they come to no verdict.
        let call = |number: libc::c_long, rules: &[sock_filter]| {
            let others = op(BPF_JMP | BPF_JEQ, 0, rules.len() as u8 + 1, number as u32);
            [&[others], rules, &[give(allow)]].concat()
        };

        let mut program = vec![load(offset_of!(seccomp_data, arch))];
        program.extend(unless(BPF_JEQ, AUDIT_ARCH_X86_64, deny));
        program.push(load(offset_of!(seccomp_data, nr)));
        program.extend(when(BPF_JGE, FIRST_X32_CALL, deny));
        let held = [SET_MEMORY[0], SET_MEMORY[1], ATTACH_TAP];
        let hold = held.map(|request| when(BPF_JEQ, request, libc::SECCOMP_RET_USER_NOTIF));
        program.extend(call(libc::SYS_ioctl, &[&[argument(1)], hold.as_flattened()].concat()));
        let unix_only = unless(BPF_JEQ, libc::AF_UNIX as u32, deny);
        for number in [libc::SYS_socket, libc::SYS_socketpair] {
            program.extend(call(number, &[&[argument(0)], &unix_only[..]].concat()));
        }
        let threads_only = unless(BPF_JSET, libc::CLONE_THREAD as u32, deny);
        program.extend(call(libc::SYS_clone, &[&[argument(0)], &threads_only[..]].concat()));
        // A filter cannot read its flags. Told that it does not exist, libc uses `clone`.
        program.extend(when(BPF_JEQ, libc::SYS_clone3 as u32, fail(libc::ENOSYS)));
        program.extend(DENIED.iter().flat_map(|number| when(BPF_JEQ, *number as u32, deny)));
        program.push(give(allow));
        Self(program)
    }

    /// Puts the calling process under it without allocating, and gives what a [`Gate`] is made of.
    pub fn install(&self) -> io::Result<OwnedFd> {
        let program =
            libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
        // SAFETY: the kernel only reads `program`, and the `len` instructions that it points at.
        let listener = unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &program) };
        if listener < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(unsafe { OwnedFd::from_raw_fd(listener as _) })
    }
}

/// What becomes of a call that was held: it is carried out, or said to have been.
const GO_ON: u32 = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
const DONE: u32 = 0;

/// Where Firecracker is held. Once this is dropped, it can give KVM no more memory.
#[derive(Debug)]
pub struct Gate {
    listener: AsyncFd<OwnedFd>,
    pid: Pid,
}

impl Gate {
    pub fn new(listener: OwnedFd, pid: Pid) -> io::Result<Self> {
        // SAFETY: an `OwnedFd` stays open, and the same, until it is dropped.
        let listener = unsafe { AsyncFd::register_with_interest(listener, Interest::READABLE)? };
        Ok(Self { listener, pid })
    }

    /// Waits until `bytes` of memory have been mapped, runs `meanwhile` before any of it is read,
    /// and says where it is.
    pub async fn admit<F: Future<Output = anyhow::Result<()>>>(
        self,
        bytes: u64,
        meanwhile: impl FnOnce(Vec<Range<u64>>) -> F,
    ) -> anyhow::Result<(Self, Vec<Range<u64>>)> {
        let memory = fs_err::File::open(format!("/proc/{}/mem", self.pid))?;
        let (mut regions, mut left, mut floor) = (Vec::new(), bytes, 0);
        loop {
            let call = self.next().await.context("the VMM has exited")?;
            ensure!(
                call.data.args[1] as u32 != ATTACH_TAP,
                "the VMM gave its guest too little memory"
            );
            let mut fields = [[0; 8]; 4];
            memory.read_exact_at(fields.as_flattened_mut(), call.data.args[2])?;
            let [_, guest_address, size, address] = fields.map(u64::from_ne_bytes);
            ensure!(size <= left && guest_address >= floor, "the VMM laid out memory unexpectedly");
            regions.push(address..address.saturating_add(size));
            (left, floor) = (left - size, guest_address.saturating_add(size));
            if left == 0 {
                meanwhile(regions.clone()).await?;
                return self.answer(&call, GO_ON).map(|()| (self, regions));
            }
            self.answer(&call, GO_ON)?;
        }
    }

    /// Waits until a TAP is asked for, and gives this one.
    pub async fn hand_over(self, tap: &OwnedFd) -> anyhow::Result<Self> {
        const ADD: u32 = opcode::write::<seccomp_notif_addfd>(b'!', 3);
        let call = self.next().await.context("the VMM has exited")?;
        ensure!(call.data.args[1] as u32 == ATTACH_TAP, "the VMM laid out memory unexpectedly");
        let swap = seccomp_notif_addfd {
            id: call.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SETFD as u32,
            srcfd: tap.as_raw_fd() as u32,
            newfd: call.data.args[0] as u32,
            newfd_flags: libc::O_CLOEXEC as u32,
        };
        // SAFETY: the kernel reads one `seccomp_notif_addfd`.
        if unsafe { libc::ioctl(self.listener.as_raw_fd(), ADD as _, &swap) } < 0 {
            return Err(io::Error::last_os_error()).context("giving the VMM its TAP");
        }
        self.answer(&call, DONE).map(|()| self)
    }

    async fn next(&self) -> io::Result<seccomp_notif> {
        const RECEIVE: u32 = opcode::read_write::<seccomp_notif>(b'!', 0);
        let mut ready = self.listener.readable().await?;
        if ready.ready().is_read_closed() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        // Only one thread makes these calls, so there is no other until this one has passed.
        ready.clear_ready();
        // SAFETY: it is all integers, and the kernel insists on zeros.
        let mut call: seccomp_notif = unsafe { zeroed() };
        // SAFETY: the kernel writes one `seccomp_notif`.
        match unsafe { libc::ioctl(self.listener.as_raw_fd(), RECEIVE as _, &mut call) } {
            0 => Ok(call),
            _ => Err(io::Error::last_os_error()),
        }
    }

    fn answer(&self, call: &seccomp_notif, flags: u32) -> anyhow::Result<()> {
        const SEND: u32 = opcode::read_write::<seccomp_notif_resp>(b'!', 1);
        let verdict = seccomp_notif_resp { id: call.id, val: 0, error: 0, flags };
        // SAFETY: the kernel reads one `seccomp_notif_resp`.
        match unsafe { libc::ioctl(self.listener.as_raw_fd(), SEND as _, &verdict) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()).context("the VMM has exited"),
        }
    }
}
