//! The guest kernel's command line, which is the same on both VMMs.

use crate::{Accel, accel};

/// `panic=-1` and `reboot=t` make a panic or a reboot end the VMM at once, and `oops=panic` a lesser
/// fault, which could leave the guest running with no agent. Compacting memory ahead of need would
/// wake an idle guest twice a second, and make shared pages private. With AppArmor on, Docker starts
/// no container in an image that lacks its tools. SELinux and TOMOYO slow each `exec`, even with no policy.
const KERNEL_OPTIONS: &str = "console=ttyS0 quiet panic=-1 reboot=t pci=off i8042.noaux i8042.nokbd \
    nowatchdog rcupdate.rcu_cpu_stall_suppress=1 cryptomgr.notests sysctl.vm.compaction_proactiveness=0 \
    lsm=landlock,lockdown,yama,bpf oops=panic";

/// Address randomisation defeats the cache of translated code. Clearing pages, checking copies and
/// accounting for pressure are dear there.
const EMULATED_KERNEL_OPTIONS: &str = "tsc=reliable norandmaps init_on_alloc=0 mitigations=off \
    hardened_usercopy=off randomize_kstack_offset=off psi=0";

/// The command line of a guest's kernel. On KVM a restore moves kvm-clock against the time-stamp
/// counter, which the kernel must not take for a fault.
pub fn kernel_options(accel: &Accel) -> String {
    match accel {
        Accel::Kvm => format!("{KERNEL_OPTIONS} clocksource=kvm-clock tsc=nowatchdog"),
        Accel::Tcg { .. } => {
            let khz = accel::tsc_khz();
            format!("{KERNEL_OPTIONS} {EMULATED_KERNEL_OPTIONS} tsc_early_khz={khz}")
        }
    }
}
