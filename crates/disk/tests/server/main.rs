//! The disk server as its users see it: real processes, a real mount, real file systems.
//!
//! The server must be entered from a single-threaded `main`, which the standard harness does not
//! offer. So this binary has a harness of its own, and is the server when called as `serve DIR`.
//! Other arguments select the tests whose names contain them.

// Clippy recognises test code by `#[test]`, which only the standard harness has.
#![allow(clippy::unwrap_used)]

mod cluster;
mod files;
mod fixture;
mod recovery;

use std::panic;
use std::path::Path;
use std::process::ExitCode;

macro_rules! tests {
    ($($test:path),* $(,)?) => {
        [$((stringify!($test), (|| fixture::block_on($test())) as fn())),*]
    };
}

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    if let [command, dir] = &args[..]
        && command == "serve"
    {
        return glac_disk::server_main(Path::new(dir));
    }
    let tests = tests![
        cluster::a_drive_and_its_image_move_to_another_region_and_are_swept_from_the_first,
        files::disks_from_one_snapshot_are_independent_and_outlive_it,
        files::a_removed_or_replaced_disk_is_cut_off_from_its_old_user,
        files::another_user_can_use_an_open_disk_but_not_open_one,
        files::a_corrupt_chunk_is_an_io_error,
        files::ext4_stays_clean_through_a_capture_and_gives_back_what_it_trims,
        files::memory_and_descriptors_stay_bounded,
        recovery::a_killed_worker_goes_unnoticed,
        recovery::another_binary_takes_over_without_cutting_disks,
        recovery::a_killed_server_is_reported_and_loses_nothing,
        recovery::an_unmount_from_outside_is_reported_and_mended,
        recovery::a_power_cut_keeps_what_was_flushed,
        recovery::a_full_host_disk_is_enospc_and_removal_still_works,
        recovery::another_users_write_waits_for_room_and_says_so,
        recovery::concurrent_opens_share_one_server_and_shutdown_leaves_nothing,
        recovery::a_server_that_cannot_start_says_why,
    ];
    let filters: Vec<_> = args.iter().filter(|arg| !arg.starts_with('-')).collect();
    let mut outcome = ExitCode::SUCCESS;
    for (name, test) in tests {
        if !filters.is_empty() && !filters.iter().any(|filter| name.contains(*filter)) {
            continue;
        }
        if args.iter().any(|arg| arg == "--list") {
            println!("{name}: test");
        } else if panic::catch_unwind(test).is_ok() {
            println!("test {name} ... ok");
        } else {
            println!("test {name} ... FAILED");
            outcome = ExitCode::FAILURE;
        }
    }
    outcome
}
