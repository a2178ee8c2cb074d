//! The Firecracker driver, against a stand-in that runs in the real jail.
//!
//! This binary is also that stand-in, when it is given Firecracker's arguments, so it has a harness
//! of its own. Other arguments select the tests whose names contain them.

#![allow(clippy::unwrap_used, reason = "tests fail by panicking")]

mod captures;
mod fixture;
mod jail;
mod running;
mod stand_in;
mod strictness;

use std::process::ExitCode;

macro_rules! tests {
    ($($test:path,)*) => {
        vec![$((stringify!($test), (|| fixture::block_on($test())) as fn())),*]
    };
}

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    stand_in::main(&args).unwrap_or_else(|| run_tests(&args))
}

fn run_tests(args: &[&str]) -> ExitCode {
    let mut tests = tests![
        running::a_boot_asks_for_its_size_dirty_tracking_and_kvm_clock,
        running::disks_come_in_order_and_their_flushes_are_real,
        running::newer_fields_go_only_to_a_version_that_has_them,
        running::a_disk_put_in_a_slot_is_there_after_a_restore,
        running::a_capture_cuts_the_agent_off_and_a_pause_does_not,
        running::a_halt_on_the_console_stops_the_vm,
        running::an_exit_stops_the_vm,
        running::an_adopted_vm_can_be_captured_and_is_still_watched,
        running::destroying_leaves_no_process_mount_or_control_group,
        running::a_refusal_or_a_crash_at_boot_gives_the_vmms_words_and_leaves_nothing,
        captures::copies_map_the_templates_own_file_and_never_change_it,
        captures::changes_are_in_memory_before_it_is_first_read,
        captures::a_vm_with_no_template_is_restored_from_its_changes_alone,
        captures::time_asleep_is_counted_if_asked_for_and_the_host_can,
        captures::a_development_build_and_its_release_do_not_share_captures,
        captures::a_capture_that_does_not_load_says_why,
        captures::a_vm_carries_on_after_a_refused_capture,
        captures::a_vmm_that_dies_during_a_capture_gives_none,
        jail::each_vmm_is_a_user_of_its_own_with_no_capabilities,
        jail::a_vmm_cannot_fork_or_have_any_but_unix_sockets,
        jail::a_vmm_can_write_only_to_its_own_disks,
        jail::an_inserted_disk_is_mounted_like_the_others,
        jail::a_vmm_is_handed_its_tap_and_has_no_tun_driver,
        strictness::the_stand_in_refuses_what_firecracker_would,
    ];
    let (flags, filters): (Vec<&str>, Vec<&str>) = args.iter().partition(|it| it.starts_with('-'));
    tests.retain(|(name, _)| filters.is_empty() || filters.iter().any(|it| name.contains(it)));
    let mut have_passed = true;
    for (name, test) in tests {
        if flags.contains(&"--list") {
            println!("{name}: test");
            continue;
        }
        let has_passed = std::panic::catch_unwind(test).is_ok();
        println!("test {name} ... {}", if has_passed { "ok" } else { "FAILED" });
        have_passed &= has_passed;
    }
    if have_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
