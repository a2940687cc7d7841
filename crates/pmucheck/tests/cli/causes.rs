//! The cause that is given is the true one, or none.

use crate::machines::*;
use crate::program::*;
use host::path;
use nix::libc;
use os::process;
use rstest::rstest;
use serde_json::json;

fn cause(machine: &Machine, facility: &str) -> String {
    let unmet = &machine.doctor()["access"][facility];
    format!("{}; {}", unmet["cause"], unmet["remedy"])
}

/// A machine of an architecture whose cpuinfo says nothing of hypervisors, with no core PMU.
fn other_architecture() -> Machine {
    Machine::like("zen4").with(path::CPUINFO, "processor : 0\nCPU implementer : 0x41").without_pmus(&["cpu"])
}

#[rstest]
#[case("armv8_cortex_a72", Some("0-1"))]
#[case("apple_firestorm_pmu", Some("0"))]
#[case("cpum_cf", None)]
fn a_core_pmu_is_found_whatever_its_name(#[case] name: &str, #[case] cpus: Option<&str>) {
    let machine = other_architecture().with(&pmu_file(name, "type"), "77");
    let machine = cpus.iter().fold(machine, |machine, cpus| machine.with(&pmu_file(name, "cpus"), cpus));
    assert_eq!(machine.doctor()["core_pmu"], name);
}

#[rstest]
#[case(&[(path::DMI[0], "QEMU")], "guest")]
#[case(&[(path::DMI[0], "Amazon EC2"), (path::DMI[1], "c7g.large")], "guest")]
#[case(&[(path::DMI[0], "Amazon EC2"), (path::DMI[1], "c7g.metal")], "metal")]
#[case(&[(path::BOARD, "riscv-virtio\0")], "guest")]
#[case(&[(path::BOARD, "raspberrypi,4-model-b\0brcm,bcm2711\0")], "metal")]
#[case(&[(path::SYSINFO, "LPAR Name: A\nVM00 Control Program: z/VM 7.3.0")], "guest")]
#[case(&[(path::SYSINFO, "LPAR Name: A")], "metal")]
fn a_guest_is_told_from_metal(#[case] files: &[(&str, &str)], #[case] platform: &str) {
    let machine = files.iter().fold(other_architecture(), |machine, (file, text)| machine.with(file, text));
    assert_eq!(machine.doctor()["host"]["platform"], platform);
    assert_eq!(cause(&machine, "core_pmu").contains("hypervisor"), platform == "guest");
}

#[test]
fn hidden_is_told_from_absent() {
    let machine = Machine::like("zen4");
    std::fs::remove_dir_all(format!("{}/sys", machine.root())).unwrap();
    assert!(cause(&machine, "core_pmu").contains("sysfs is not mounted"));
    assert!(machine.fates(&["ibs::period::"]).iter().all(|cause| cause.contains("sysfs is not mounted")));
}

#[rstest]
#[case(libc::EACCES, "0 0 4294967295", "0", "blocked by a seccomp filter")]
#[case(libc::EINVAL, "0 1000 1", "0", "does not count in a user namespace")]
#[case(libc::EINVAL, "0 0 4294967295", "1", "SELinux")]
#[case(libc::EINVAL, "0 0 4294967295", "0", "could not tell")]
fn whoever_refuses_root_is_named(
    #[case] malformed_call: i32,
    #[case] uids: &str,
    #[case] enforce: &str,
    #[case] words: &str,
) {
    let machine =
        Machine::like("zen4").used_with(u64::MAX).with(path::UID_MAP, uids).with(path::SELINUX_ENFORCE, enforce);
    let machine = machine.probed("sandbox", json!({"is_filtered": true, "malformed_call": malformed_call}));
    let said = cause(&machine.probed("access", json!({"kernel": libc::EACCES})), "kernel");
    assert!(said.contains(words), "{said}");
}

#[test]
fn a_filter_that_kills_is_survived() {
    on_own_thread(|| {
        process::privilege::filter_system_call(libc::SYS_perf_event_open, libc::SECCOMP_RET_KILL_PROCESS).unwrap();
        pmucheck(&["doctor"]).exits(0).prints("seccomp filter (it kills the caller)");
        pmucheck(&["run", "perf-core"]).exits(4);
        pmucheck(&["run", "perf-core", "--require", "perf-core"]).exits(1).prints("required but ran nothing");
    });
}

#[test]
fn lockdown_is_seen_without_securityfs() {
    let machine = Machine::like("zen4").probed("msr", json!(0)).probed("sandbox", json!({"raw_io_refused": true}));
    let _ = std::fs::remove_file(format!("{}/{}", machine.root(), path::LOCKDOWN));
    assert!(cause(&machine, "msr_writes").contains("lockdown"));
}

#[test]
fn events_that_cpuid_marks_absent_are_not_asked_for() {
    let none_of_seven = json!({"10": {"eax": 0x0730_0401, "ebx": 0x7f, "ecx": 0, "edx": 0}});
    let fates = Machine::like("hybrid")
        .probed("cpuid", none_of_seven)
        .fates(&["pmc::generic_event::", "perf-core::mixed_group"]);
    assert!(fates.iter().all(|cause| cause.contains("CPUID marks")), "{fates:?}");
}

#[test]
fn the_watchdog_of_power_costs_no_row() {
    let watched = Machine::like("power10").with(path::WATCHDOG, "1");
    pmucheck(&["doctor", "--root", &watched.root()]).prints("on, without a counter");
    assert_eq!(watched.rows(&[]), Machine::like("power10").with(path::WATCHDOG, "0").rows(&[]));
}

#[test]
fn the_folder_above_a_capture_is_refused() {
    pmucheck(&["doctor", "--root", &fixture("")]).refuses("not a capture");
}
