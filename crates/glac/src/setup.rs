//! `glac setup`, and the part of it that `serve` needs.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::time::Duration;

use glac_platform::{BASE_IMAGE, Cache, FirecrackerSource, Kernel};
use glac_vmm::{Choice, VmmChoice};
use indicatif::ProgressBar;

pub fn run(cache_dir: &Path, vmm: &Choice, images: &[String]) -> anyhow::Result<()> {
    let images: Vec<_> = images.iter().map(String::as_str).collect();
    let images = if images.is_empty() { &[BASE_IMAGE] } else { &images[..] };
    let cache = Cache::new(cache_dir);
    let kernel = prepare(&cache, images)?;
    if vmm.lacks_firecracker() {
        let source = FirecrackerSource::from_env();
        match showing_steps("Firecracker", |on_step| cache.prepare_firecracker(&source, on_step)) {
            Ok(_) => {}
            Err(error) if vmm.vmm == VmmChoice::Auto => eprintln!("{error:#}. QEMU will serve."),
            Err(error) => return Err(error),
        }
    }
    let (release, images) = (kernel.release, images.join(", "));
    Ok(writeln!(
        io::stdout(),
        "Linux {release} and {images} are ready in {}.",
        cache_dir.display()
    )?)
}

/// Prepares whatever of the kernel and `images` is missing.
pub fn prepare(cache: &Cache, images: &[&str]) -> anyhow::Result<Kernel> {
    // A misspelt name is refused before anything is downloaded.
    images.iter().try_for_each(|name| cache.image(name).map(drop))?;
    let kernel = showing_steps("guest kernel", |on_step| cache.prepare_kernel(on_step))?;
    for name in images {
        showing_steps(name, |on_step| cache.prepare_image(name, on_step))?;
    }
    Ok(kernel)
}

/// Shows a spinner on a terminal, and a line for each step elsewhere.
fn showing_steps<T>(subject: &str, work: impl FnOnce(&(dyn Fn(&str) + Sync)) -> T) -> T {
    let spinner = io::stderr().is_terminal().then(ProgressBar::new_spinner);
    let result = work(&|step| match &spinner {
        Some(spinner) => {
            spinner.set_message(format!("{subject}: {step}"));
            spinner.enable_steady_tick(Duration::from_millis(100));
        }
        None => eprintln!("{subject}: {step}"),
    });
    spinner.inspect(ProgressBar::finish_and_clear);
    result
}
