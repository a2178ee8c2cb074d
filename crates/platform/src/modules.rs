//! Works out which kernel modules to load, and in what order, from a kernel's two indexes.
//!
//! `modules.builtin` has one path a line. `modules.dep` has lines of `PATH: PATH PATH…`, which give
//! all that a module needs, directly or not, to be loaded from right to left. A module's name is
//! its file's name without `.ko`, with `_` for `-`.

use anyhow::{Context, Result};

/// The paths to load so that all of `wanted` are present, each after those that it needs.
pub(crate) fn load_order<'a>(
    wanted: &[&str],
    builtin: &str,
    dependencies: &'a str,
) -> Result<Vec<&'a str>> {
    let mut order = Vec::new();
    for &module in wanted {
        if builtin.lines().any(|path| name(path) == module) {
            continue;
        }
        let (path, needs) = dependencies
            .lines()
            .filter_map(|line| line.split_once(':'))
            .find(|(path, _)| name(path) == module)
            .with_context(|| format!("the kernel has no {module}, built in or as a module"))?;
        for path in needs.split_whitespace().rev().chain([path]) {
            if !order.contains(&path) {
                order.push(path);
            }
        }
    }
    Ok(order)
}

pub(crate) fn name(path: &str) -> String {
    let file = path.rsplit_once('/').map_or(path, |(_, file)| file);
    file.trim_end_matches(".ko").replace('-', "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUILTIN: &str = "fs/ext4.ko\ncrypto/crc32c-generic.ko\n";
    const DEPENDENCIES: &str = "\
        v/virtio.ko:\n\
        v/ring.ko: v/virtio.ko\n\
        v/virtio-mmio.ko: v/ring.ko v/virtio.ko\n\
        b/virtio_blk.ko: v/ring.ko v/virtio.ko\n";

    #[test]
    fn each_module_loads_once_and_after_what_it_needs() {
        let order = load_order(&["virtio_mmio", "virtio_blk"], BUILTIN, DEPENDENCIES).unwrap();
        assert_eq!(order, ["v/virtio.ko", "v/ring.ko", "v/virtio-mmio.ko", "b/virtio_blk.ko"]);
    }

    #[test]
    fn what_is_built_in_needs_no_loading() {
        assert!(load_order(&["ext4", "crc32c_generic"], BUILTIN, DEPENDENCIES).unwrap().is_empty());
    }

    #[test]
    fn a_driver_that_the_kernel_lacks_is_named() {
        let error = load_order(&["mmio"], BUILTIN, DEPENDENCIES).unwrap_err();
        assert_eq!(error.to_string(), "the kernel has no mmio, built in or as a module");
    }
}
