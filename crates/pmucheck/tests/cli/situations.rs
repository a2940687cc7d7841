//! Situations in which other PMU tools and tests have misled their users. The lab's tests have
//! those that need a guest.

use crate::machines::{Capture, pmu_file};
use crate::program::*;
use event::Open;
use event::abi::{flag, software};
use event::{Attr, Errno, Target};
use host::path;
use nix::sys::resource::{Resource, setrlimit};
use os::process;
use os::process::privilege::{CAP_PERFMON, CAP_SYS_ADMIN};
use report::{Report, Verdict};
use rstest::rstest;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

const PERIOD_ROWS: &str = "ibs::period::";
const RING_ROWS: &str = "perf-core::wrap_around::";

fn only(fate: &str) -> BTreeSet<String> {
    [fate.into()].into()
}

/// Every row passed; or, where `doctor` says that perf events are denied, none ran.
#[track_caller]
fn assert_all_pass(report: &Report, allowed: bool) {
    let wanted = if allowed { Verdict::Pass } else { Verdict::Skip };
    assert!(report.cases.iter().all(|record| record.verdict == wanted), "{report:#?}");
}

/// Runs a copy of the program that anyone can reach, as a user with no privileges and no lockable
/// memory.
fn unprivileged(arguments: &[&str]) -> Ran {
    const NOBODY: u32 = 65_534;
    let directory = scratch();
    fs::set_permissions(directory.path(""), Permissions::from_mode(0o755)).unwrap();
    // Another test's child could inherit a descriptor with which we wrote the copy, and keep it
    // from being run.
    Ran::of(Command::new("install").args([&program(), &directory.path("pmucheck")])).exits(0);
    let mut command = command_at(directory.path("pmucheck"), arguments);
    process::with_limit(&mut command, Resource::RLIMIT_MEMLOCK, 0);
    // Root of a user namespace that has no other user is unprivileged already.
    let only_user = fs::read_to_string("/proc/self/uid_map")
        .is_ok_and(|map| map.split_whitespace().skip(2).eq(["1"]));
    if nix::unistd::getuid().is_root() && !only_user {
        command.uid(NOBODY).gid(NOBODY);
    }
    Ran::of(command.current_dir("/"))
}

fn unprivileged_doctor() -> Value {
    unprivileged(&["doctor", "--format", "json"]).exits(0).json()
}

/// What `work` says in a process of its own, for changes that cannot be undone.
fn in_a_child(work: impl FnOnce() -> String) -> String {
    let report = |link: &mut process::Link| link.send(work().as_bytes()).is_err().into();
    let mut child = process::Child::fork(Duration::from_secs(60), report).unwrap();
    String::from_utf8(child.link.receive().unwrap()).unwrap()
}

#[test]
fn workloads_need_no_memory_made_executable() {
    use capctl::prctl::{MDWEFlags, set_mdwe};
    let outcome = in_a_child(|| {
        let denied =
            set_mdwe(MDWEFlags::REFUSE_EXEC_GAIN).map_err(|error| Errno::from_raw(error.code()));
        // Before Linux 6.3 there is no such rule to set.
        assert!(matches!(denied, Ok(()) | Err(Errno::EINVAL)), "{denied:?}");
        workload::spin(1 << 20);
        workload::enter_kernel(10);
        workload::Pages::new(4).unwrap().touch(0..4);
        "done".into()
    });
    assert_eq!(outcome, "done");
}

#[test]
fn rows_of_an_old_kernel_name_the_missing_commit() {
    pmucheck(&["fixes", &stored("report.json")])
        .prints("missing     ibs-min-period")
        .prints("b2fc7b282bf7 \"perf/amd/ibs: Add PMU specific minimum period\", in 6.15");
}

#[rstest]
#[case("6.14.0", false)]
#[case("6.15.0", true)]
#[case("7.0.0", true)]
#[case("7.3.0", true)]
#[case("10.0.0", true)]
fn versions_are_ordered_and_never_decide_what_runs(#[case] release: &str, #[case] promised: bool) {
    let machine = Capture::like("zen4").with(path::RELEASE, release);
    assert_eq!(machine.rows(&["ibs"]), Capture::like("zen4").rows(&["ibs"]));
    let version = host::Host::from_capture(machine.root().as_ref()).unwrap().version.unwrap();
    assert_eq!(catalogue::find("ibs-min-period").unwrap().is_promised_by(version), promised);
}

#[test]
fn an_ordinary_user_gets_swfilt_or_a_skip_for_privilege() {
    let old = Capture::like("zen4").used_with(0);
    assert_eq!(old.fates(&[PERIOD_ROWS]), only("perf_event_paranoid=2 forbids system-wide events"));
    assert_eq!(old.fates(&["ibs::ordinary_user::"]), only("the IBS driver has no swfilt format"));
    let new = ["ibs_fetch", "ibs_op"]
        .iter()
        .fold(old, |machine, pmu| machine.with(&pmu_file(pmu, "format/swfilt"), "config2:0"));
    assert_eq!(new.fates(&[PERIOD_ROWS]), only("perf_event_paranoid=2 forbids system-wide events"));
    assert_eq!(new.fates(&["ibs::ordinary_user::"]), only("runs"));
}

#[rstest]
#[case("", "IBS is turned off in firmware")]
#[case("hypervisor", "the hypervisor does not expose IBS")]
#[case("ibs", "the CPU has IBS but the driver did not register")]
fn the_reasons_for_no_ibs_are_told_apart(#[case] flags: &str, #[case] cause: &str) {
    let machine = Capture::like("zen4")
        .replacing(path::CPUINFO, "ibs", flags)
        .without_pmus(&["ibs_fetch", "ibs_op"]);
    assert_eq!(machine.fates(&[PERIOD_ROWS]), only(cause));
}

#[test]
fn a_cloud_guest_is_told_that_the_hypervisor_hides_the_pmu() {
    let guest =
        Capture::like("zen4").replacing(path::CPUINFO, "ibs perfctr_core perfmon_v2", "hypervisor");
    let diagnosis = guest.without_pmus(&["cpu", "ibs_fetch", "ibs_op"]).doctor();
    assert_eq!(diagnosis["suites"]["pmc"]["runnable"], 0, "so --require pmc is fatal");
    assert_eq!(diagnosis["suites"]["pmc"]["skips"][0]["cause"], "the hypervisor exposes no PMU");
    assert!(diagnosis["suites"]["perf-core"]["runnable"].as_u64() > Some(100));
}

#[rstest]
#[ignore = "needs perf events"]
fn repeat_shows_the_spread() {
    let row = GREEN_ROW;
    pmucheck(&["run", row, "--repeat", "3"]).exits(0).prints("3 of 3 pass: ");
}

#[rstest]
#[case("-1", 0, "system_wide", None)]
#[case("2", 0, "own_task", None)]
#[case("2", 0, "system_wide", Some("CAP_PERFMON"))]
#[case("2", CAP_PERFMON, "system_wide", None)]
#[case("3", 0, "own_task", Some("CAP_SYS_ADMIN"))]
#[case("3", CAP_PERFMON, "own_task", Some("CAP_SYS_ADMIN"))]
#[case("4", CAP_PERFMON, "kernel", Some("CAP_SYS_ADMIN"))]
#[case("4", CAP_SYS_ADMIN, "system_wide", None)]
fn the_level_and_the_capability_that_would_work_are_named(
    #[case] level: &str,
    #[case] capabilities: u64,
    #[case] access: &str,
    #[case] needed: Option<&str>,
) {
    let diagnosis =
        Capture::like("zen4").used_with(capabilities).with(path::PARANOID, level).doctor();
    let facility = &diagnosis["access"][access];
    assert_eq!(facility["available"], needed.is_none());
    if let Some(capability) = needed {
        assert!(
            facility["cause"]
                .as_str()
                .unwrap()
                .starts_with(&format!("perf_event_paranoid={level} "))
        );
        assert!(facility["remedy"].as_str().unwrap().contains(capability));
    }
}

#[rstest]
fn no_paranoid_file_means_no_perf_events(#[values(0, CAP_PERFMON)] capabilities: u64) {
    let machine = Capture::like("zen4").used_with(capabilities).without(path::PARANOID);
    assert_eq!(machine.fates(&[RING_ROWS]), only("the kernel has no perf events"));
}

#[test]
fn a_real_ordinary_user_has_what_the_level_allows() {
    let diagnosis = unprivileged_doctor();
    let (level, access) = (diagnosis["paranoid"].as_i64(), &diagnosis["access"]);
    let allowed = access["own_task"]["available"] == true;
    assert_eq!(access["system_wide"]["available"], allowed && level <= Some(0));
    if let Some(level @ 1..) = level.filter(|_| allowed) {
        assert_eq!(
            access["system_wide"]["cause"],
            format!("perf_event_paranoid={level} forbids system-wide events")
        );
    }
    assert_all_pass(
        &unprivileged(&["run", "perf-core::group_member::", "--format", "json"]).report(),
        allowed,
    );
}

#[rstest]
fn a_seccomp_filter_is_named(#[values(Errno::EPERM, Errno::ENOSYS)] errno: Errno) {
    let report = sandboxed(errno, &["run", RING_ROWS, "--format", "json"]).exits(4).report();
    let has_perf_events = std::path::Path::new("/").join(path::PARANOID).exists();
    for record in report.cases {
        assert_eq!(
            record.detail.contains(&format!("blocked by a seccomp filter ({errno:?})")),
            has_perf_events
        );
        assert!(!record.remedy.unwrap().contains("sysctl"));
    }
}

#[rstest]
#[case(
    "sys/kernel/security/lockdown",
    "none [integrity] confidentiality",
    0,
    "kernel lockdown forbids MSR writes"
)]
#[case("sys/module/msr/parameters/allow_writes", "off", 0, "the msr module has allow_writes=off")]
#[case("sys/kernel/security/lockdown", "[none] integrity", Errno::ENOENT as i32, "the msr module is not loaded")]
fn the_reasons_for_no_msr_writes_are_told_apart(
    #[case] file: &str,
    #[case] text: &str,
    #[case] errno: i32,
    #[case] cause: &str,
) {
    let machine = Capture::like("zen4").with(file, text).probed("msr", json!(errno));
    assert_eq!(machine.doctor()["access"]["msr_writes"]["cause"], cause);
    assert!(machine.fates(&["pmc", "--allow-msr-writes"]).contains(cause));
}

#[test]
fn msr_writes_need_consent() {
    let (machine, cause) = (Capture::like("zen4"), "the row writes MSRs, which taints the kernel");
    assert!(
        machine.fates(&["pmc"]).contains(cause)
            && !machine.fates(&["pmc", "--allow-msr-writes"]).contains(cause)
    );
}

#[test]
fn a_real_affinity_mask_of_the_last_cpu_alone_is_kept_to() {
    let last = *affinity::allowed().unwrap().last().unwrap();
    let report = on_own_thread(|| {
        affinity::pin_to(last).unwrap();
        pmucheck(&["run", "perf-core::group_leader::on_one_cpu", "--format", "json"]).report()
    });
    assert_eq!(report.host.pinned_cpu, Some(last));
    assert_all_pass(&report, offers("own_task"));
}

#[rstest]
#[case("0,8,16", json!([1, 2, 8, 9]), 8)]
#[case("0-4095", json!([2000, 4095]), 2000)]
fn the_cpu_is_both_allowed_and_online(
    #[case] online: &str,
    #[case] allowed: Value,
    #[case] cpu: usize,
) {
    let machine = Capture::like("zen4").with(path::ONLINE, online).probed("allowed_cpus", allowed);
    pmucheck(&["doctor", "--root", &machine.root()])
        .prints(&format!("CPU used              {cpu}, of "));
}

#[test]
fn the_watchdog_is_pointed_out() {
    let machine = Capture::like("zen4").with(path::WATCHDOG, "1");
    pmucheck(&["doctor", "--root", &machine.root()])
        .prints("holds a counter (sysctl kernel.nmi_watchdog=0");
}

#[rstest]
#[case("5.15.90.1-microsoft-standard-WSL2", "", Some("5.15.90"))]
#[case("6.14-amd64", "", Some("6.14.0"))]
#[case("4.18.0-553.60.1.el8_10.x86_64", "", Some("4.18.0"))]
#[case("6.1.0-50-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.176-1", Some("6.1.176"))]
#[case("5.10.0-32-amd64", "#1 SMP Debian 5.10.223-1", Some("5.10.223"))]
#[case("6.1.0-50-amd64", "", None)]
#[case("6.12.117+deb13-amd64", "", Some("6.12.117"))]
#[case("4.14.0-rc7+", "", Some("4.14.0"))]
#[case("", "", None)]
fn odd_release_strings(#[case] release: &str, #[case] banner: &str, #[case] version: Option<&str>) {
    let diagnosis =
        Capture::like("zen4").with(path::RELEASE, release).with("proc/version", banner).doctor();
    assert_eq!(
        [&diagnosis["host"]["release"], &diagnosis["host"]["version"]],
        [&json!(release), &json!(version)]
    );
}

#[test]
fn rings_fit_with_a_memlock_limit_of_zero() {
    let report =
        unprivileged(&["run", RING_ROWS, "perf-core::watermark::", "--format", "json"]).report();
    assert_all_pass(&report, unprivileged_doctor()["access"]["own_task"]["available"] == true);
}

#[test]
#[ignore = "needs perf events, and a perf_event_paranoid of 0 or more"]
fn a_ring_that_is_too_large_blames_the_lock_limit() {
    const BEYOND_ANY_ALLOWANCE: usize = 1 << 32;
    // At level -1 there is no limit, and the ring would really be allocated.
    assert!(host::Host::live().paranoid() >= Some(0));
    let message = in_a_child(|| {
        setrlimit(Resource::RLIMIT_MEMLOCK, 0, 0).unwrap();
        capctl::CapState::empty().set_current().unwrap();
        let event = Attr::software(software::DUMMY)
            .with(flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV)
            .open(Target::SELF);
        let pages = BEYOND_ANY_ALLOWANCE / ring::page_size();
        event
            .and_then(|event| ring::Ring::map_pages(&event, pages, ring::Mode::Keep))
            .unwrap_err()
            .to_string()
    });
    assert!(message.contains("lock limit"), "{message}");
}

#[test]
fn the_layout_follows_the_mode_and_the_driver_follows_its_name() {
    const ISA_3_0_WITH_EBB: u64 = 0x1080_0000;
    let partition = Capture::like("power10")
        .replacing(path::CPUINFO, "POWER10", "POWER9")
        .replacing(path::CPUINFO, "pvr 0080", "pvr 0082")
        .with(&pmu_file("cpu", "caps/pmu_name"), "Power11")
        .probed("hwcap2", json!(ISA_3_0_WITH_EBB));
    let fates = partition.fates(&["power"]);
    assert!(fates.contains("the row is for the event codes of POWER10 and later"), "{fates:?}");
    assert!(fates.contains("the row is for the POWER9 driver"), "{fates:?}");
    assert!(!fates.contains("the row is for POWER9's event codes"), "{fates:?}");
}

#[test]
fn mmcr_rows_skip_on_the_generic_driver() {
    let (machine, rows) = (Capture::like("power10"), ["power::field::"]);
    assert!(machine.fates(&rows).contains("runs"));
    let fates = machine.with(&pmu_file("cpu", "caps/pmu_name"), "ISAv3").fates(&rows);
    assert!(fates.iter().all(|cause| cause.contains("generic ISAv3 driver")), "{fates:?}");
}

#[rstest]
#[case(json!([0, 1, 2, 3]), "cpu_core", 0)]
#[case(json!([1, 2]), "cpu_core", 1)]
#[case(json!([3]), "cpu_atom", 3)]
fn a_hybrid_processor_has_a_pmu(#[case] allowed: Value, #[case] pmu: &str, #[case] cpu: usize) {
    let diagnosis = Capture::like("hybrid").probed("allowed_cpus", allowed).doctor();
    assert_eq!(
        [&diagnosis["core_pmu"], &diagnosis["host"]["pinned_cpu"]],
        [&json!(pmu), &json!(cpu)]
    );
    assert!(diagnosis["suites"]["pmc"]["runnable"].as_u64() > Some(0));
}

#[test]
fn records_that_straddle_the_end_of_the_ring_are_read_whole() {
    assert_all_pass(
        &pmucheck(&["run", RING_ROWS, "--format", "json"]).report(),
        offers("own_task"),
    );
}
