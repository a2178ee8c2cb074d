//! Starts a process without copying the agent, and without waiting for it.
//!
//! As with `vfork`, the child shares the agent's memory until it calls `execve`, so no page table
//! is copied. Unlike with `vfork` the agent carries on, because loading a program can wait for a
//! slow disk, or for ever on a FUSE mount. The child holds a pipe that closes on exec or exit,
//! and until then the agent leaves its stack and its plan alone.
//!
//! The child also shares the agent's heap and thread-local storage. So it makes raw system calls
//! and nothing else: it does not allocate, set `errno` or panic.

use std::arch::asm;
use std::ffi::CString;
use std::io;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::sync::{Arc, OnceLock};

use libc::c_long;
use rustix::pipe::PipeFlags;
use rustix::process::Pid;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::plan::Plan;
use crate::poll;

const CLONE_INTO_CGROUP: u64 = 1 << 33;

/// In units of 16 bytes, which is the alignment that a stack needs.
const STACK: usize = 1024;

/// What the child was doing when it failed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    Setup,
    Workdir,
    Cwd,
    Exec,
}

/// A process that may not have reached its program yet.
pub struct Launch {
    pub pid: Pid,
    done: AsyncFd<OwnedFd>,
    /// Leaked if the launch is dropped early, since the child may still be using it.
    lent: ManuallyDrop<(Arc<Script>, Vec<MaybeUninit<u128>>)>,
}

/// All that the child reads.
struct Script {
    plan: Plan,
    /// The addresses of the plan's strings, each list ending in zero.
    argv: Vec<usize>,
    envp: Vec<usize>,
    stdio: [RawFd; 3],
    done: RawFd,
    /// Only the child sets it, so setting it never waits.
    failure: OnceLock<(Step, i32)>,
}

impl Launch {
    pub fn start(plan: Plan, stdio: &[OwnedFd; 3], cgroup: impl AsFd) -> io::Result<Self> {
        let (done, held) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
        let done = poll::register(done, Interest::READABLE)?;
        let addresses =
            |all: &[CString]| all.iter().map(|s| s.as_ptr() as usize).chain([0]).collect();
        let script = Arc::new(Script {
            argv: addresses(&plan.args),
            envp: addresses(&plan.env),
            plan,
            stdio: stdio.each_ref().map(AsRawFd::as_raw_fd),
            done: held.as_raw_fd(),
            failure: OnceLock::new(),
        });
        let mut stack = Vec::with_capacity(STACK);
        let args = libc::clone_args {
            flags: libc::CLONE_VM as u64 | CLONE_INTO_CGROUP,
            exit_signal: libc::SIGCHLD as u64,
            stack: stack.as_mut_ptr() as u64,
            stack_size: (STACK * size_of::<u128>()) as u64,
            cgroup: cgroup.as_fd().as_raw_fd() as u64,
            pidfd: 0,
            child_tid: 0,
            parent_tid: 0,
            tls: 0,
            set_tid: 0,
            set_tid_size: 0,
        };
        // SAFETY: the stack and the script are on the heap, and `lent` keeps them there until the
        // child has left this address space.
        let pid = unsafe { clone(&args, &script) }.map_err(io::Error::from_raw_os_error)?;
        let pid = Pid::from_raw(pid as i32).ok_or(io::ErrorKind::InvalidData)?;
        Ok(Self { pid, done, lent: ManuallyDrop::new((script, stack)) })
    }

    /// Waits until the child runs its program or is dead, and says why if it gave up.
    pub async fn failure(self) -> Option<(Plan, Step, io::Error)> {
        // Nothing is written to the pipe, so the only event is its closing. The kernel closes a
        // process's files after it has let go of its memory.
        drop(self.done.readable().await.ok()?);
        let (script, _stack) = ManuallyDrop::into_inner(self.lent);
        let Script { plan, failure, .. } = Arc::into_inner(script)?;
        failure.into_inner().map(|(step, errno)| (plan, step, io::Error::from_raw_os_error(errno)))
    }
}

extern "C" fn child(script: &Script) -> ! {
    let (step, errno) = match set_up(script) {
        Ok(()) => (Step::Exec, exec(script)),
        Err(failure) => failure,
    };
    let _ = script.failure.set((step, errno));
    let code = if errno == libc::ENOENT { 127 } else { 126 };
    loop {
        // SAFETY: it takes no pointer.
        let _ = unsafe { syscall(libc::SYS_exit, [code, 0, 0]) };
    }
}

fn set_up(Script { plan, stdio, done, .. }: &Script) -> Result<(), (Step, i32)> {
    // SAFETY: the only pointers passed below are to the plan's data, which the calls only read,
    // and every effect is on the child alone.
    let call = |step, number, args| unsafe { syscall(number, args).map_err(|errno| (step, errno)) };
    let enter = |step, dir: &CString| call(step, libc::SYS_chdir, [dir.as_ptr() as usize, 0, 0]);
    let setup = |number, args| call(Step::Setup, number, args);

    // The agent's descriptors 0 to 3 are open for good, so none of these is overwritten early. The
    // rest are closed now rather than on exec, or a slow start would hold other commands' pipes.
    for (target, &fd) in stdio.iter().enumerate() {
        setup(libc::SYS_dup3, [fd as usize, target, 0])?;
    }
    setup(libc::SYS_dup3, [*done as usize, 3, libc::O_CLOEXEC as usize])?;
    setup(libc::SYS_close_range, [4, u32::MAX as usize, 0])?;

    setup(libc::SYS_setsid, [0; 3])?;
    if plan.terminal {
        setup(libc::SYS_ioctl, [0, libc::TIOCSCTTY as usize, 0])?;
    }
    for (resource, limit) in &plan.limits.0 {
        setup(libc::SYS_setrlimit, [*resource as usize, limit.as_ptr() as usize, 0])?;
    }
    setup(libc::SYS_rt_sigprocmask, [libc::SIG_SETMASK as usize, &0u64 as *const u64 as usize, 0])?;
    if let Some(workdir) = &plan.workdir {
        enter(Step::Workdir, workdir)?;
    }

    let user = &plan.user;
    setup(libc::SYS_setgroups, [user.groups.len(), user.groups.as_ptr() as usize, 0])?;
    for (number, id) in [(libc::SYS_setresgid, user.gid), (libc::SYS_setresuid, user.uid)] {
        if id != 0 {
            setup(number, [id as usize; 3])?;
        }
    }
    if let Some(home) = &plan.home {
        let _ = enter(Step::Cwd, home);
    }
    if let Some(cwd) = &plan.cwd {
        enter(Step::Cwd, cwd)?;
    }
    Ok(())
}

/// Searches as a shell does, and returns only with the reason why nothing could be run.
fn exec(Script { plan, argv, envp, .. }: &Script) -> i32 {
    let mut reason = libc::ENOENT;
    for file in &plan.candidates {
        let file = file.as_ptr();
        let args = [file as usize, argv.as_ptr() as usize, envp.as_ptr() as usize];
        // SAFETY: a C string, and two lists of them that end in null.
        match unsafe { syscall(libc::SYS_execve, args) } {
            Ok(_) | Err(libc::ENOENT | libc::ENOTDIR) => {}
            // A folder on the path that is closed to the user does not make the program exist.
            Err(libc::EACCES) => {
                // SAFETY: a C string.
                let found = unsafe { syscall(libc::SYS_access, [file as usize, 0, 0]) };
                if !plan.searched || found.is_ok() {
                    reason = libc::EACCES;
                }
            }
            Err(errno) => return errno,
        }
    }
    reason
}

/// Calls `clone3`, and runs [`child`] in the new process.
///
/// # Safety
///
/// The stack in `args`, and `script`, must stay untouched for as long as the child uses them.
unsafe fn clone(args: &libc::clone_args, script: &Script) -> Result<usize, i32> {
    let result: isize;
    // SAFETY: to the parent this is an ordinary system call. The child wakes with the same
    // registers on its own aligned stack, and never comes back from the call.
    unsafe {
        asm!(
            "syscall",
            "test rax, rax",
            "jnz 2f",
            "mov rdi, rdx",
            "call {child}",
            "2:",
            child = sym child,
            inlateout("rax") libc::SYS_clone3 as isize => result,
            in("rdi") args,
            in("rsi") size_of::<libc::clone_args>(),
            in("rdx") script,
            out("rcx") _,
            out("r11") _,
        );
    }
    usize::try_from(result).map_err(|_| -result as i32)
}

/// A system call that leaves `errno` alone. A fourth argument is always the size of a signal set,
/// which is what the one call here that has four needs.
///
/// # Safety
///
/// The arguments must be valid for the call.
unsafe fn syscall(number: c_long, [a, b, c]: [usize; 3]) -> Result<usize, i32> {
    let result: isize;
    // SAFETY: the caller vouches for the call, and the kernel changes only these registers.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") a,
            in("rsi") b,
            in("rdx") c,
            in("r10") size_of::<u64>(),
            out("rcx") _,
            out("r11") _,
            options(nostack),
        );
    }
    usize::try_from(result).map_err(|_| -result as i32)
}
