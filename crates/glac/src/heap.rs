//! Having the C library give back the memory that a burst of work has used.
//!
//! Left alone, it makes eight heaps for each core, and lets each keep up to 64 MiB that is free.

use std::time::Duration;

const TRIM_EVERY: Duration = Duration::from_secs(20);

/// Buffers for chunks and transfers are smaller, and reusing them saves a fault for each page.
const LARGE_BYTES: i32 = 2 << 20;

/// For a process that is to live long, before it has a second thread.
pub fn limit() {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    // SAFETY: no other thread is using the allocator, and it checks these values itself.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, cores.min(8) as i32);
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE_BYTES);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * LARGE_BYTES);
    }
}

/// Gives back the free pages between what is in use, now and then, which nothing else would.
pub fn keep_trimmed() -> std::io::Result<()> {
    let trim = || loop {
        std::thread::sleep(TRIM_EVERY);
        // SAFETY: it takes the allocator's own locks, and touches only what is free.
        unsafe { libc::malloc_trim(0) };
    };
    std::thread::Builder::new().name("heap".into()).spawn(trim).map(drop)
}
