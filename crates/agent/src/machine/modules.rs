//! Loads kernel modules, so that an image needs no `modprobe`.
//!
//! The kernel asks for a name or an alias, such as `fs-overlay`. `depmod` has written the tables:
//!
//! ```text
//! modules.dep       kernel/net/bridge/bridge.ko: kernel/net/802/stp.ko kernel/net/llc/llc.ko
//! modules.alias     alias rtnl-link-bridge bridge          (the alias is a shell pattern)
//! modules.softdep   softdep libcrc32c pre: crc32c post: …  (names or aliases)
//! modules.devname   tun net/tun c10:200                    (opening the node loads the module)
//! ```

use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode};
use rustix::io::Errno;

/// Devices that are meant for every user.
const PUBLIC_NODES: [&str; 2] = ["/dev/fuse", "/dev/net/tun"];

pub fn folder() -> PathBuf {
    Path::new("/lib/modules").join(&*rustix::system::uname().release().to_string_lossy())
}

/// Loads every module in `folder`, in name order. A kernel of the operator's own rejects them, and
/// has its drivers built in.
pub fn load_folder(folder: &Path) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
    files.sort();
    for file in files {
        load(&file);
    }
}

/// Loads whatever goes by `name`, and says whether any such module is now in the kernel.
pub fn probe(name: &str) -> bool {
    let folder = folder();
    let table = |name| fs::read_to_string(folder.join(name)).unwrap_or_default();
    let index = Index {
        dep: table("modules.dep"),
        alias: table("modules.alias"),
        softdep: table("modules.softdep"),
    };
    let wanted = index.resolve(name);
    let mut found = false;
    for file in index.load_order(name) {
        found |= load(&folder.join(file)) && wanted.contains(&file);
    }
    found
}

fn load(file: &Path) -> bool {
    let Ok(file) = File::open(file) else { return false };
    matches!(rustix::system::finit_module(file, c"", 0), Ok(()) | Err(Errno::EXIST))
}

pub fn make_static_nodes(folder: &Path) -> io::Result<()> {
    let table = fs::read_to_string(folder.join("modules.devname"))?;
    for (name, kind, device) in table.lines().filter_map(static_node) {
        let path = Path::new("/dev").join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        match rustix::fs::mknodat(CWD, &path, kind, Mode::RUSR | Mode::WUSR, device) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let mut present = PUBLIC_NODES.into_iter().filter(|node| Path::new(node).exists());
    present.try_for_each(|node| fs::set_permissions(node, Permissions::from_mode(0o666)))
}

fn static_node(line: &str) -> Option<(&str, FileType, u64)> {
    let mut words = line.split_whitespace().skip(1);
    let (name, (kind, numbers)) = (words.next()?, words.next()?.split_at_checked(1)?);
    let kind = if kind == "b" { FileType::BlockDevice } else { FileType::CharacterDevice };
    let (major, minor) = numbers.split_once(':')?;
    Some((name, kind, rustix::fs::makedev(major.parse().ok()?, minor.parse().ok()?)))
}

struct Index {
    dep: String,
    alias: String,
    softdep: String,
}

impl Index {
    /// The files to load for `name`, each after those that it needs.
    fn load_order(&self, name: &str) -> Vec<&str> {
        let (mut seen, mut order) = (Vec::new(), Vec::new());
        for file in self.resolve(name) {
            self.visit(file, &mut seen, &mut order);
        }
        order
    }

    fn visit<'a>(&'a self, file: &'a str, seen: &mut Vec<&'a str>, order: &mut Vec<&'a str>) {
        if seen.contains(&file) {
            return;
        }
        seen.push(file);
        let needs = self.modules().find(|&(module, _)| module == file).unwrap_or_default().1;
        for before in needs.split_whitespace().rev().chain(self.soft(file, "pre:")) {
            self.visit(before, seen, order);
        }
        order.push(file);
        for after in self.soft(file, "post:") {
            self.visit(after, seen, order);
        }
    }

    /// The file of the module called `name`, or else of each one that has it as an alias.
    fn resolve(&self, name: &str) -> Vec<&str> {
        if let Some(file) = self.file(name) {
            return vec![file];
        }
        let aliases = self.alias.lines().filter_map(|l| l.strip_prefix("alias ")?.split_once(' '));
        aliases.filter(|(alias, _)| fits(alias, name)).filter_map(|(_, to)| self.file(to)).collect()
    }

    fn soft(&self, file: &str, section: &str) -> Vec<&str> {
        let lines =
            self.softdep.lines().filter_map(|l| l.strip_prefix("softdep ")?.split_once(' '));
        lines
            .filter(|(module, _)| same(module, name_of(file)))
            .filter_map(|(_, rest)| rest.split_once(section))
            .flat_map(|(_, names)| names.split_whitespace().take_while(|word| !word.ends_with(':')))
            .flat_map(|name| self.resolve(name))
            .collect()
    }

    fn file(&self, name: &str) -> Option<&str> {
        self.modules().map(|(file, _)| file).find(|file| same(name_of(file), name))
    }

    fn modules(&self) -> impl Iterator<Item = (&str, &str)> {
        self.dep.lines().filter_map(|line| line.split_once(':'))
    }
}

fn name_of(file: &str) -> &str {
    file.rsplit('/').next().unwrap_or(file).trim_end_matches(".ko")
}

/// In the names of modules, `-` and `_` are one character.
fn same(a: &str, b: &str) -> bool {
    let fold = |byte| if byte == b'-' { b'_' } else { byte };
    a.len() == b.len() && a.bytes().map(fold).eq(b.bytes().map(fold))
}

fn fits(pattern: &str, name: &str) -> bool {
    let Some(fixed) = pattern.find(['*', '?', '[']) else { return same(pattern, name) };
    let Some((_, rest)) = name.split_at_checked(fixed).filter(|(a, _)| same(a, &pattern[..fixed]))
    else {
        return false;
    };
    let (Ok(pattern), Ok(rest)) = (CString::new(&pattern[fixed..]), CString::new(rest)) else {
        return false;
    };
    // SAFETY: both are C strings that outlive the call.
    unsafe { libc::fnmatch(pattern.as_ptr(), rest.as_ptr(), 0) == 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(name: &str) -> Vec<String> {
        let index = Index {
            dep: "net/bridge.ko: net/stp.ko net/llc.ko\nnet/stp.ko: net/llc.ko\nnet/llc.ko:\n\
                  lib/libcrc.ko:\nx86/crc-intel.ko:\ncrypto/crc_generic.ko:\nnet/extra.ko: lib/libcrc.ko\n"
                .into(),
            alias: "# Aliases\nalias rtnl-link-bridge bridge\nalias crc crc_intel\n\
                    alias crc crc_generic\nalias char-major-[1-3]-* llc\nalias stp extra\n"
                .into(),
            softdep: "softdep libcrc pre: crc absent post: extra\n".into(),
        };
        index.load_order(name).into_iter().map(|file| name_of(file).to_owned()).collect()
    }

    #[test]
    fn a_module_comes_after_those_it_needs() {
        assert_eq!(order("rtnl-link-bridge"), ["llc", "stp", "bridge"]);
    }

    #[test]
    fn a_name_wins_over_an_alias() {
        assert_eq!(order("stp"), ["llc", "stp"]);
    }

    #[test]
    fn soft_dependencies_surround_the_module_and_may_form_a_cycle() {
        assert_eq!(order("libcrc"), ["crc-intel", "crc_generic", "libcrc", "extra"]);
    }

    #[test]
    fn aliases_are_patterns() {
        assert_eq!(order("char-major-2-17"), ["llc"]);
        assert!(order("char-major-4-17").is_empty());
    }

    #[test]
    fn static_nodes_are_read_and_comments_are_not() {
        let tun = ("net/tun", FileType::CharacterDevice, rustix::fs::makedev(10, 200));
        assert_eq!(static_node("tun net/tun c10:200"), Some(tun));
        assert_eq!(static_node("# Device nodes to trigger on-demand module loading."), None);
    }
}
