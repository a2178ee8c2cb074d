//! Guest memory, laid out as on x86: up to 3 GiB from address zero, and the rest from 4 GiB.

use std::fs::File;
use std::io;
use std::ptr::null_mut;

use anyhow::ensure;
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous};

const LOW: u64 = 3 << 30;
const KVM_SET_USER_MEMORY_REGION: libc::Ioctl = 0x4020_ae46;

#[derive(Debug, Default)]
pub struct Memory(Vec<&'static mut [u8]>);

impl Memory {
    /// Maps it, and then hands each region to a descriptor that stands for KVM.
    pub fn map(bytes: u64, file: Option<&File>) -> anyhow::Result<Self> {
        let (access, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
        let (mut memory, mut slots) = (Self::default(), Vec::new());
        let regions = [(0, 0, bytes.min(LOW)), (LOW, 4 << 30, bytes.saturating_sub(LOW))];
        for (offset, guest_address, size) in regions.into_iter().filter(|region| region.2 > 0) {
            // SAFETY: a new mapping at an address of the kernel's choice, which is never unmapped.
            let region: &mut [u8] = unsafe {
                let at = match file {
                    Some(file) => mmap(null_mut(), size as _, access, flags, file, offset)?,
                    None => mmap_anonymous(null_mut(), size as _, access, flags)?,
                };
                std::slice::from_raw_parts_mut(at.cast(), size as _)
            };
            slots.push([slots.len() as u64, guest_address, size, region.as_mut_ptr() as u64]);
            memory.0.push(region);
        }
        for slot in &slots {
            // SAFETY: the request only reads these 32 bytes.
            unsafe { libc::ioctl(0, KVM_SET_USER_MEMORY_REGION, slot.as_ptr()) };
            // Only a call that the jail has let through gets as far as /dev/null's refusal.
            let error = io::Error::last_os_error();
            ensure!(error.raw_os_error() == Some(libc::ENOTTY), "KVM took no memory: {error}");
        }
        Ok(memory)
    }

    /// `offset` counts through the regions laid end to end.
    pub fn byte(&mut self, offset: u64) -> &mut u8 {
        match offset.checked_sub(LOW) {
            None => &mut self.0[0][offset as usize],
            Some(above) => &mut self.0[1][above as usize],
        }
    }
}
