//! What `doctor` says of Arm machines, and of the architectures that the lab has no machine for.

use crate::machines::*;
use crate::program::*;
use host::path;
use rstest::rstest;
use serde_json::json;

#[test]
fn big_and_little_cores_are_named() {
    pmucheck(&["doctor", "--root", &fixture("big-little")])
        .exits(0)
        .prints("Arm Cortex-A55 (aarch64)")
        .prints("armv8_cortex_a76 (Arm Cortex-A76, tested on CPU 2)")
        .prints("on, without a counter");
}

#[test]
fn the_host_is_the_kind_of_core_that_is_tested() {
    let machine = Capture::like("big-little").with(path::ONLINE, "2-3");
    let host = &machine.doctor()["host"];
    let keys = ["vendor", "arch", "implementer", "cpu"].map(|key| &host[key]);
    assert_eq!(json!(keys), json!(["other", "aarch64", "0x41", "Arm Cortex-A76"]));
}

#[test]
fn the_watchdog_holds_a_counter_only_with_pseudo_nmis() {
    let machine = Capture::like("big-little").with(path::CMDLINE, "irqchip.gicv3_pseudo_nmi=1");
    pmucheck(&["doctor", "--root", &machine.root()]).exits(0).prints("on: it holds a counter");
}

#[rstest]
#[case(&[(path::DMI[0], "Amazon EC2"), (path::DMI[1], "c7g.large")], json!("Amazon EC2 c7g.large"))]
#[case(&[(path::DMI[0], "Amazon EC2"), (path::DMI[1], "c7g.metal")], json!(null))]
#[case(&[(path::HYPERVISOR[1], "xen,xen-4.17\0xen,xen\0")], json!("xen,xen-4.17"))]
#[case(&[(path::BOARD, "linux,dummy-virt\0")], json!("linux,dummy-virt"))]
fn the_hypervisor_is_named_by_the_firmware(
    #[case] files: &[(&str, &str)],
    #[case] name: serde_json::Value,
) {
    let machine = files
        .iter()
        .fold(Capture::like("big-little"), |machine, (file, text)| machine.with(file, text));
    assert_eq!(machine.doctor()["hypervisor"], name);
}

#[rstest]
#[case("riscv64", "processor\t: 0\nisa\t: rv64imafdc\n")]
#[case("s390x", "vendor_id : IBM/S390\n")]
#[case("armv7l", "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xc0f\n")]
fn another_architecture_is_not_taken_for_arm64(#[case] arch: &str, #[case] cpuinfo: &str) {
    let machine = Capture::like("big-little").with(path::ARCH, arch).with(path::CPUINFO, cpuinfo);
    assert_eq!(machine.doctor()["host"]["arch"], arch);
    assert_eq!(machine.fates(&["arm"]), ["not a 64-bit Arm processor".to_owned()].into());
    assert_eq!(
        machine.fates(&["perf-core::sysfs_fixed_type::software"]),
        ["runs".to_owned()].into()
    );
}
