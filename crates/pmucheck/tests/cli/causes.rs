//! The cause that is given is the true one, or none.

use crate::machines::*;
use crate::program::*;
use host::path;
use nix::libc;
use os::process;
use rstest::rstest;
use serde_json::json;

fn cause(machine: &Capture, facility: &str) -> String {
    let unmet = &machine.doctor()["access"][facility];
    format!("{}; {}", unmet["cause"], unmet["remedy"])
}

/// A machine of an architecture whose cpuinfo says nothing of hypervisors, with no core PMU.
fn other_architecture() -> Capture {
    Capture::like("zen4")
        .with(path::CPUINFO, "processor : 0\nCPU implementer : 0x41")
        .without_pmus(&["cpu"])
}

#[rstest]
#[case("armv8_cortex_a72", Some("0-1"))]
#[case("apple_firestorm_pmu", Some("0"))]
#[case("cpum_cf", None)]
fn a_core_pmu_is_found_whatever_its_name(#[case] name: &str, #[case] cpus: Option<&str>) {
    let machine = other_architecture().with(&pmu_file(name, "type"), "77");
    let machine =
        cpus.iter().fold(machine, |machine, cpus| machine.with(&pmu_file(name, "cpus"), cpus));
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
    let machine =
        files.iter().fold(other_architecture(), |machine, (file, text)| machine.with(file, text));
    assert_eq!(machine.doctor()["host"]["platform"], platform);
    assert_eq!(cause(&machine, "core_pmu").contains("hypervisor"), platform == "guest");
}

#[test]
fn hidden_is_told_from_absent() {
    let machine = Capture::like("zen4");
    std::fs::remove_dir_all(format!("{}/sys", machine.root())).unwrap();
    assert!(cause(&machine, "core_pmu").contains("sysfs is not mounted"));
    assert!(
        machine
            .fates(&["ibs::period::"])
            .iter()
            .all(|cause| cause.contains("sysfs is not mounted"))
    );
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
    let machine = Capture::like("zen4")
        .used_with(u64::MAX)
        .with(path::UID_MAP, uids)
        .with(path::SELINUX_ENFORCE, enforce);
    let machine =
        machine.probed("sandbox", json!({"is_filtered": true, "malformed_call": malformed_call}));
    let said = cause(&machine.probed("access", json!({"kernel": libc::EACCES})), "kernel");
    assert!(said.contains(words), "{said}");
}

#[test]
fn a_filter_that_kills_is_survived() {
    on_own_thread(|| {
        process::privilege::filter_system_call(
            libc::SYS_perf_event_open,
            libc::SECCOMP_RET_KILL_PROCESS,
        )
        .unwrap();
        pmucheck(&["doctor"]).exits(0).prints("seccomp filter (it kills the caller)");
        pmucheck(&["run", "perf-core"]).exits(4);
        pmucheck(&["run", "perf-core", "--require", "perf-core"])
            .exits(1)
            .prints("required but ran nothing");
    });
}

#[test]
fn lockdown_is_seen_without_securityfs() {
    let machine = Capture::like("zen4")
        .probed("msr", json!(0))
        .probed("sandbox", json!({"raw_io_refused": true}));
    let _ = std::fs::remove_file(format!("{}/{}", machine.root(), path::LOCKDOWN));
    assert!(cause(&machine, "msr_writes").contains("lockdown"));
}

#[test]
fn events_that_cpuid_marks_absent_are_not_asked_for() {
    let none_of_seven = json!({"10": {"eax": 0x0730_0401, "ebx": 0x7f, "ecx": 0, "edx": 0}});
    let fates = Capture::like("hybrid")
        .probed("cpuid", none_of_seven)
        .fates(&["pmc::generic_event::", "perf-core::mixed_group"]);
    assert!(fates.iter().all(|cause| cause.contains("CPUID marks")), "{fates:?}");
}

#[test]
fn the_watchdog_of_power_costs_no_row() {
    let watched = Capture::like("power10").with(path::WATCHDOG, "1");
    pmucheck(&["doctor", "--root", &watched.root()]).prints("on, without a counter");
    assert_eq!(watched.rows(&[]), Capture::like("power10").with(path::WATCHDOG, "0").rows(&[]));
}

#[test]
fn the_folder_above_a_capture_is_refused() {
    pmucheck(&["doctor", "--root", &fixture("")]).refuses("not a capture");
}

#[rstest]
#[case::loongarch("CPU Family\t: Loongson-64bit\nModel Name\t: Loongson-3A6000", "Loongson-3A6000")]
#[case::mips("cpu model\t: Cavium Octeon III V0.2", "Cavium Octeon III V0.2")]
#[case::riscv("hart\t: 1\nisa\t: rv64imafdc\nuarch\t: sifive,u74-mc", "sifive,u74-mc")]
#[case::s390("vendor_id : IBM/S390\nmachine : 3931", "IBM/S390 3931")]
fn the_processor_is_named_on_any_architecture(#[case] cpuinfo: &str, #[case] name: &str) {
    assert_eq!(Capture::like("zen4").with(path::CPUINFO, cpuinfo).doctor()["host"]["cpu"], name);
}

#[rstest]
#[case("CentaurHauls")]
#[case("  Shanghai  ")]
fn any_x86_processor_runs_the_rows_that_need_no_vendors_events(#[case] vendor: &str) {
    let machine = Capture::like("zen4").replacing(path::CPUINFO, "AuthenticAMD", vendor);
    let rows =
        ["pmc::generic_event::", "perf-core::user_callchain::", "perf-core::kernel_callchain::"];
    assert_eq!(machine.fates(&rows), ["runs".to_owned()].into());
}

#[rstest]
#[case::k8(0xf, "has no IBS")]
#[case::griffin(0x11, "has no IBS")]
#[case::bobcat(0x14, "offers no IBS")]
#[case::zen(0x19, "firmware")]
fn firmware_is_blamed_only_where_it_has_a_switch_for_ibs(
    #[case] family: u32,
    #[case] blamed: &str,
) {
    let cpuinfo =
        format!("vendor_id : AuthenticAMD\ncpu family : {family}\nmodel : 1\nflags : fpu");
    let machine =
        Capture::like("zen4").with(path::CPUINFO, &cpuinfo).without_pmus(&["ibs_op", "ibs_fetch"]);
    assert!(machine.fates(&["ibs::period::"]).iter().all(|fate| fate.contains(blamed)));
}

#[rstest]
#[case("Linux version 4.4.0 #1 SMP Sun Jan 10 15:06:54 PST 2016", "4.4.0", "gVisor")]
#[case(
    "Linux version 4.4.0-19041-Microsoft (gcc version 5.4.0) #1237-Microsoft",
    "4.4.0-19041-Microsoft",
    "WSL 1"
)]
fn what_only_imitates_linux_is_named(
    #[case] banner: &str,
    #[case] release: &str,
    #[case] name: &str,
) {
    let machine = Capture::like("zen4")
        .with(path::BANNERS[0], banner)
        .without(path::RELEASE)
        .without(path::PARANOID);
    let machine = machine.without_pmus(&["cpu", "ibs_op", "ibs_fetch", "software"]);
    let diagnosis =
        machine.probed("access", json!({"own-task": 19, "kernel": 19, "system-wide": 19})).doctor();
    assert_eq!(diagnosis["host"]["release"], release);
    assert!(
        diagnosis["access"]["core_pmu"]["cause"].as_str().unwrap().contains(name),
        "{diagnosis}"
    );
}

#[test]
fn a_missing_device_node_is_told_from_a_missing_module() {
    let machine = Capture::like("zen4")
        .probed("msr", json!(2))
        .with("sys/module/msr/parameters/allow_writes", "default");
    assert!(
        machine.doctor()["access"]["msr_reads"]["cause"]
            .as_str()
            .unwrap()
            .contains("no device node")
    );
}

#[test]
fn a_folder_within_a_capture_is_refused() {
    let machine = Capture::like("zen4");
    pmucheck(&["doctor", "--root", &format!("{}proc", machine.root())]).refuses("did you mean");
}

#[test]
fn without_procfs_cpuid_still_tells_a_guest() {
    let kvm =
        json!({"1073741824": {"eax": 0, "ebx": 0x4b4d_564b, "ecx": 0x564b_4d56, "edx": 0x4d}});
    assert_eq!(
        Capture::like("zen4").without(path::CPUINFO).probed("cpuid", kvm).doctor()["host"]["platform"],
        "guest"
    );
}

#[rstest]
#[case("25", 0, false)]
#[case("0", 0, true)]
#[case("25", u64::MAX, true)]
fn only_a_user_who_can_restore_the_limit_may_risk_it(
    #[case] percent: &str,
    #[case] capabilities: u64,
    #[case] runs: bool,
) {
    let machine =
        Capture::like("zen4").with(path::CPU_TIME_PERCENT, percent).with(path::PARANOID, "-1");
    let fates = machine
        .used_with(capabilities)
        .fates(&["ibs::period::", "pmc::overflow_interrupt::core_2"]);
    assert!(
        fates.iter().all(|fate| if runs {
            fate == "runs"
        } else {
            fate.contains("cannot restore")
        }),
        "{fates:?}"
    );
}

#[test]
fn a_kvm_within_a_guest_is_not_asked_to_tell_guest_from_host() {
    let kvm =
        json!({"1073741824": {"eax": 0, "ebx": 0x4b4d_564b, "ecx": 0x564b_4d56, "edx": 0x4d}});
    let nested = Capture::like("zen4")
        .replacing(path::CPUINFO, " ibs", " ibs hypervisor")
        .probed("cpuid", kvm);
    let host = host::Host::from_capture(nested.root().as_ref()).unwrap();
    assert!(harness::needs::guest_only_bit(&host).is_err());
}
