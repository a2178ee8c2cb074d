//! `glac doctor`: what this host has, what it lacks, and how to mend that. It changes nothing.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use glac_platform::{Cache, DEFAULT_IMAGES};
use glac_vmm::{Accel, Vmm};
use indicatif::HumanBytes;

use crate::data_dir::DataDir;
use crate::settings::Settings;

const LITTLE_SPACE: u64 = 2 << 30;

enum Finding {
    Fine(String),
    /// Glac works, but its operator should know.
    Note(String),
    Broken(String),
}

use Finding::{Broken, Fine, Note};

pub fn run(settings: &Settings) -> io::Result<ExitCode> {
    let cache = Cache::new(&settings.cache_dir);
    let vmm = cache.firecracker().and_then(|it| Vmm::detect(&settings.vmm, it.as_deref()));
    let findings = [
        ("VMM", Some(vmm_finding(&vmm))),
        ("accelerator", vmm.as_ref().ok().map(|vmm| accelerator(vmm.accel()))),
        ("limits", Some(limits())),
        ("FUSE", Some(fuse())),
        ("network", Some(network())),
        ("tools", Some(tools())),
        ("guest kernel", Some(kernel(&cache, settings.kernel.as_deref()))),
        ("default image", Some(default_image(&cache))),
        ("disk space", Some(space(&settings.data_dir))),
        ("server", Some(server(&settings.data_dir))),
    ];

    let mut code = ExitCode::SUCCESS;
    for (subject, finding) in findings {
        let (mark, text) = match finding {
            None => continue,
            Some(Fine(text)) => ("ok", text),
            Some(Note(text)) => ("note", text),
            Some(Broken(text)) => {
                code = ExitCode::FAILURE;
                ("FAIL", text)
            }
        };
        writeln!(io::stdout(), "{mark:<4}  {subject:<13}  {text}")?;
    }
    Ok(code)
}

fn vmm_finding(vmm: &anyhow::Result<Vmm>) -> Finding {
    match vmm {
        Ok(vmm) => {
            let finding = if vmm.is_second_best() { Note } else { Fine };
            finding(format!("{}, because {}", vmm.name(), vmm.because()))
        }
        Err(error) => Broken(format!("{error:#}")),
    }
}

fn accelerator(accel: &Accel) -> Finding {
    match accel {
        _ if let Err(error) = accel.check() => Broken(format!("{error:#}")),
        Accel::Kvm => Fine("KVM, because /dev/kvm makes VMs".into()),
        Accel::Tcg { because } => Note(format!(
            "TCG (emulation), because {because}. It is for development: slow, and no security \
             boundary. For KVM, use bare metal or turn on nested virtualisation"
        )),
    }
}

fn limits() -> Finding {
    match glac_vmm::check_cgroups() {
        Ok(version) => {
            Fine(format!("cgroup v{version}, with the cpu, memory and pids controllers"))
        }
        Err(error) => Broken(format!("{error:#}; mount them under /sys/fs/cgroup")),
    }
}

fn fuse() -> Finding {
    if Path::new("/dev/fuse").exists() {
        Fine("/dev/fuse is there to serve disks through".into())
    } else {
        Broken(
            "/dev/fuse is missing; run `modprobe fuse`, or pass the device to this container"
                .into(),
        )
    }
}

fn network() -> Finding {
    match glac_net::check_nft() {
        Err(error) => Broken(format!("{error:#}")),
        Ok(version) if Path::new("/dev/net/tun").exists() => {
            Fine(format!("{version}, and /dev/net/tun"))
        }
        Ok(_) => Broken(
            "/dev/net/tun is missing; run `modprobe tun`, or pass the device to this container"
                .into(),
        ),
    }
}

fn tools() -> Finding {
    let missing = glac_platform::missing_tools();
    if missing.is_empty() {
        return Fine("all that building images needs is installed".into());
    }
    let (programs, mut packages): (Vec<_>, Vec<_>) =
        missing.iter().map(|tool| (tool.program, tool.package)).unzip();
    packages.dedup();
    Broken(format!("{} missing; run `apt-get install {}`", programs.join(", "), packages.join(" ")))
}

fn kernel(cache: &Cache, custom: Option<&Path>) -> Finding {
    match (custom, cache.kernel()) {
        (Some(path), _) if path.is_file() => Fine(format!("{}, from --kernel", path.display())),
        (Some(path), _) => Broken(format!("--kernel {} is not a file", path.display())),
        (None, Ok(Some(kernel))) => Fine(format!("Linux {}", kernel.release)),
        (None, Ok(None)) => not_prepared(),
        (None, Err(error)) => Broken(format!("{error:#}")),
    }
}

fn default_image(cache: &Cache) -> Finding {
    let [best, base] = DEFAULT_IMAGES;
    match DEFAULT_IMAGES.map(|name| cache.image(name)) {
        [Err(error), _] | [_, Err(error)] => Broken(format!("{error:#}")),
        [Ok(Some(_)), _] => Fine(best.into()),
        [_, Ok(Some(_))] => Fine(format!("{base} stands in, until `glac setup {best}` is run")),
        _ => not_prepared(),
    }
}

fn not_prepared() -> Finding {
    Note("not prepared yet; run `sudo glac setup`, or let `glac serve` do it".into())
}

fn space(data_dir: &Path) -> Finding {
    let space = data_dir.ancestors().find_map(|dir| rustix::fs::statvfs(dir).ok());
    let free = space.map_or(0, |space| space.f_bavail * space.f_frsize);
    let text = format!("{} free for {}", HumanBytes(free), data_dir.display());
    if free < LITTLE_SPACE { Note(format!("only {text}; free some up")) } else { Fine(text) }
}

fn server(data_dir: &Path) -> Finding {
    let dir = DataDir::at(data_dir);
    match (dir.user(), std::fs::read_to_string(dir.url())) {
        (Some(pid), Ok(url)) => Fine(format!("pid {pid}, at {}", url.trim())),
        _ if rustix::process::geteuid().is_root() => {
            Fine("not running; start it with `glac serve`".into())
        }
        _ => Note("only root can tell whether it runs; setup, serve and host need root too".into()),
    }
}
