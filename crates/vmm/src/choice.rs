//! Choosing a VMM.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use crate::firecracker::Firecracker;
use crate::qemu::Qemu;
use crate::{Accel, AccelChoice, Driver, Vmm};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VmmChoice {
    Auto,
    Firecracker,
    Qemu,
}

/// What the operator has asked for.
#[derive(Debug, Clone)]
pub struct Choice {
    pub vmm: VmmChoice,
    pub accel: AccelChoice,
    /// The only Firecracker that will do.
    pub firecracker: Option<PathBuf>,
}

impl Choice {
    /// Whether it would be Firecracker, if only the host had one that works.
    pub fn lacks_firecracker(&self) -> bool {
        self.vmm != VmmChoice::Qemu
            && self.firecracker.is_none()
            && Accel::detect(self.accel).is_ok_and(|accel| accel == Accel::Kvm)
            && find_firecracker(None).is_err()
    }
}

impl Vmm {
    /// Settles on an accelerator and a VMM, or says what is missing. `downloaded` is a Firecracker
    /// for when the settings and the PATH have none that works.
    pub fn detect(choice: &Choice, downloaded: Option<&Path>) -> anyhow::Result<Self> {
        let accel = Accel::detect(choice.accel)?;
        let qemu = |because: String| {
            let qemu =
                Qemu::find().with_context(|| format!("QEMU is needed, because {because}"))?;
            Self::new(Driver::Qemu(qemu), accel.clone(), because)
        };
        match (choice.vmm, &accel, &choice.firecracker) {
            (VmmChoice::Qemu, ..) => qemu("it was asked for".into()),
            (VmmChoice::Auto, Accel::Tcg { .. }, _) => qemu("only it can do without KVM".into()),
            (VmmChoice::Firecracker, Accel::Tcg { because }, _) => {
                bail!("Firecracker needs KVM, and this host would emulate, because {because}")
            }
            (_, Accel::Kvm, Some(program)) => Self::firecracker(program),
            (vmm, Accel::Kvm, None) => match find_firecracker(downloaded) {
                Ok((found, because)) => {
                    Self::new(Driver::Firecracker(found), accel, because.into())
                }
                Err(error) if vmm == VmmChoice::Auto => {
                    Ok(Self { is_second_best: true, ..qemu(format!("{error:#}"))? })
                }
                Err(error) => Err(error),
            },
        }
    }

    /// This Firecracker, with no look at whether KVM works.
    pub fn firecracker(program: &Path) -> anyhow::Result<Self> {
        let driver = Driver::Firecracker(Firecracker::at(program)?);
        Self::new(driver, Accel::Kvm, "the settings name it".into())
    }
}

fn find_firecracker(downloaded: Option<&Path>) -> anyhow::Result<(Firecracker, &'static str)> {
    let installed = on_path("firecracker").map(|program| Firecracker::at(&program));
    match (installed, downloaded) {
        (Some(Ok(installed)), _) => Ok((installed, "it is on the PATH")),
        (_, Some(program)) => Ok((Firecracker::at(program)?, "`glac setup` downloaded it")),
        (Some(Err(refusal)), None) => Err(refusal),
        (None, None) => bail!(
            "there is no Firecracker; `glac setup` downloads it, or put one on the PATH or in \
             --firecracker"
        ),
    }
}

pub(crate) fn on_path(name: &str) -> Option<PathBuf> {
    let dirs = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&dirs).map(|dir| dir.join(name)).find(|path| path.is_file())
}

/// What a program prints for one option, on its first line.
pub(crate) fn ask(program: &Path, option: &str) -> anyhow::Result<String> {
    let output = std::process::Command::new(program).arg(option).output();
    let output = output.with_context(|| format!("running {}", program.display()))?;
    ensure!(output.status.success(), "{} {option} failed ({})", program.display(), output.status);
    Ok(String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or_default().into())
}
