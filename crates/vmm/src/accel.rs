//! Choosing between hardware virtualisation and emulation.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Context, ensure};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AccelChoice {
    Auto,
    Kvm,
    Tcg,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Accel {
    Kvm,
    /// Emulation: slow, and no security boundary.
    Tcg {
        /// Why it is not KVM.
        because: String,
    },
}

impl Accel {
    /// One that is asked for is taken on trust, so that a host can be set up for KVM without it.
    pub fn detect(choice: AccelChoice) -> anyhow::Result<Self> {
        Ok(match choice {
            AccelChoice::Tcg => Self::Tcg { because: "it was asked for".into() },
            AccelChoice::Kvm => Self::Kvm,
            AccelChoice::Auto => match check_cpu(&cpu_info()?).and_then(|()| create_kvm_vm()) {
                Ok(()) => Self::Kvm,
                Err(error) => Self::Tcg { because: format!("{error:#}") },
            },
        })
    }

    /// Whether it works here. The CPU is not looked at: with a guest kernel made for it, KVM can do
    /// without the CPU's help.
    pub fn check(&self) -> anyhow::Result<()> {
        match self {
            Self::Kvm => create_kvm_vm().context("KVM was asked for, but does not work"),
            Self::Tcg { .. } => Ok(()),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Kvm => "KVM",
            Self::Tcg { .. } => "TCG",
        }
    }

    pub fn is_emulated(&self) -> bool {
        *self != Self::Kvm
    }
}

/// A `/dev/kvm` that works without these flags is paravirtual, and a stock kernel hangs on it.
fn check_cpu(cpu_info: &str) -> anyhow::Result<()> {
    let mut flags = field(cpu_info, "flags").unwrap_or_default().split_whitespace();
    ensure!(
        flags.any(|flag| flag == "vmx" || flag == "svm"),
        "the CPU offers no hardware virtualisation (neither vmx nor svm)"
    );
    Ok(())
}

fn create_kvm_vm() -> anyhow::Result<()> {
    const KVM_CREATE_VM: libc::Ioctl = 0xae01;
    let kvm = fs_err::OpenOptions::new().read(true).write(true).open("/dev/kvm")?;
    // SAFETY: this request takes a number, not a pointer.
    let vm = unsafe { libc::ioctl(kvm.as_raw_fd(), KVM_CREATE_VM, 0) };
    if vm < 0 {
        return Err(io::Error::last_os_error()).context("/dev/kvm cannot make a VM");
    }
    // SAFETY: the descriptor is new, and nothing else owns it.
    drop(unsafe { OwnedFd::from_raw_fd(vm) });
    Ok(())
}

pub(crate) fn cpu_model() -> anyhow::Result<String> {
    let info = cpu_info()?;
    let [name, family, model] =
        ["model name", "cpu family", "model"].map(|key| field(&info, key).unwrap_or("?"));
    Ok(format!("{name} ({family}/{model})"))
}

fn cpu_info() -> io::Result<String> {
    fs_err::read_to_string("/proc/cpuinfo")
}

fn field<'a>(cpu_info: &'a str, key: &str) -> Option<&'a str> {
    let mut fields = cpu_info.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

/// The rate of the host's time-stamp counter. An emulated guest reads that counter directly, and
/// has no reliable timer to measure it against.
pub(crate) fn tsc_khz() -> u64 {
    /// Both clocks at one instant: the tightest of several tries, since any may be preempted.
    fn sample() -> (Instant, u64) {
        let tries = (0..32).map(|_| {
            let before = Instant::now();
            // SAFETY: every x86-64 CPU has this instruction, and it touches no memory.
            let ticks = unsafe { std::arch::x86_64::_rdtsc() };
            (before.elapsed(), before, ticks)
        });
        tries.min().map(|(_, at, ticks)| (at, ticks)).expect("there were tries")
    }

    static KHZ: OnceLock<u64> = OnceLock::new();
    *KHZ.get_or_init(|| {
        let (start, first) = sample();
        thread::sleep(Duration::from_millis(20));
        let (end, last) = sample();
        (u128::from(last - first) * 1_000_000 / (end - start).as_nanos()) as u64
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cpu_with_vmx_or_svm_counts_as_having_kvm() {
        assert!(check_cpu("model\t: 1\nflags\t\t: fpu vmx sse\n").is_ok());
        assert!(check_cpu("flags\t\t: fpu svm\n").is_ok());
        assert!(check_cpu("flags\t\t: fpu hypervisor svm_lock\nvmx flags\t: ept\n").is_err());
    }
}
