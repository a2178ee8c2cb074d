//! QEMU keeps a guest's ACPI tables, a few KiB, in a block of 2 MiB for which it asks for a huge page.

use std::io;
use std::os::fd::AsRawFd;

use crate::memory::PAGE;
use crate::process::Process;

const BLOCK: u64 = 2 << 20;

/// Has the kernel split that page, by calling all but its end cold. From Linux 6.12 on, it then frees
/// the parts that hold only zeros, and it joins no cold parts again. No byte of QEMU's memory changes.
pub fn shrink(qemu: &Process) -> io::Result<()> {
    let maps = fs_err::read_to_string(format!("/proc/{}/maps", qemu.pid()))?;
    for block in maps.lines().filter_map(huge_block) {
        let most = libc::iovec { iov_base: block as _, iov_len: (BLOCK - PAGE) as _ };
        let (call, handle) = (libc::SYS_process_madvise, qemu.handle().as_raw_fd());
        // SAFETY: the kernel reads the one `iovec`, whose address is in the other process.
        if unsafe { libc::syscall(call, handle, &most, 1usize, libc::MADV_COLD, 0) } < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

/// Where a line of `maps` starts, if it is anonymous and one huge page exactly.
fn huge_block(line: &str) -> Option<u64> {
    let [addresses, "rw-p", _, _, _] = Vec::from_iter(line.split_whitespace())[..] else {
        return None;
    };
    let (start, end) = addresses.split_once('-')?;
    let (start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
    (start.is_multiple_of(BLOCK) && end - start == BLOCK).then_some(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_anonymous_mapping_of_one_huge_page_is_taken_for_the_block() {
        let maps = "\
            7f0908000000-7f090ffff000 rwxp 00000000 00:00 0\n\
            7f0914100000-7f0914300000 rw-p 00000000 00:00 0\n\
            7f0914400000-7f0914600000 rw-p 00000000 00:01 7    /memfd:template (deleted)\n\
            7f0915800000-7f0915a00000 rw-p 00000000 00:00 0 \n\
            7f0915a00000-7f0915c00000 ---p 00000000 00:00 0\n";
        assert_eq!(Vec::from_iter(maps.lines().filter_map(huge_block)), [0x7f09_1580_0000]);
    }
}
