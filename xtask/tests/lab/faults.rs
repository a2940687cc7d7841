//! Each way in which a model can misbehave turns a row red, with a message that points at the
//! cause.

use crate::support::*;
use report::Verdict::*;
use rstest::rstest;

/// `cargo xtask test` runs the cases named `sample`, and with `--wide` all of them.
#[rstest]
#[case("counts-zero", "zen4", "pmc::generic_event pmc::counter_mask::perf_core_0", "counted")]
#[case::sample("counts-double", "zen4", "pmc::generic_event::instructions", "counted double")]
#[case("narrow-counter", "zen4", "pmc::msr_amd_width::core_5_0xff0123456789", "only 32 bits wide")]
#[case("split-aliases", "zen4", "pmc::msr_alias", "aliases are not shared")]
#[case(
    "lost-interrupt",
    "zen4",
    "pmc::overflow_interrupt::core_0 ibs::period::fetch_0x1007",
    "interrupt"
)]
#[case(
    "no-privilege-filter",
    "zen4",
    "pmc::privilege_filters::perf_core_0",
    "privilege filter is ignored"
)]
#[case("wild-value", "zen4", "pmc::generic_event::instructions", "counts too much")]
#[case("firmware-counter", "zen4", "pmc::amd_event::perf_core_1_branches", "count")]
#[case(
    "counts-double",
    "zen4-kvm",
    "kvm::instructions::core_5 kvm::migrated_count",
    "expected a count from"
)]
#[case("lost-interrupt", "zen4-kvm", "kvm::each_period", "but saw 0")]
#[case("lost-branch", "sapphirerapids", "lbr::path::any_branch bts::every_branch", "path")]
#[case::sample(
    "pebs-skid",
    "sapphirerapids",
    "pebs::eventing_instruction::2 pebs::data_address",
    "expected"
)]
#[case("swapped-metrics", "sapphirerapids", "pmc::retiring_slots", "expected 90..=110")]
#[case("dead-small-core", "alderlake", "pmc::migrating_task", "counted nothing")]
#[case("energy-unit", "zen4-uncore", "uncore::plausible_power", "expected")]
#[case("uncore-narrow-counter", "zen4-uncore", "uncore::amd_l3_wrap", "expected")]
#[case::sample("uncore-stride", "snowridge", "uncore::exact_counts::pcie3", "stride")]
#[case("uncore-upper-half", "snowridge", "uncore::upper_half::pcie3", "but saw 0x237")]
#[case("uncore-narrow-counter", "snowridge", "uncore::exact_counts::pcie3", "width")]
#[ignore = "needs the lab"]
fn a_fault_fails_rows(
    #[case] fault: &str,
    #[case] machine: &str,
    #[case] rows: &str,
    #[case] cause: &str,
) {
    Lab::run(1, &format!("{rows} --machine {machine} --fault {fault}"))
        .guest(machine)
        .are(Fail, cause);
}

#[rstest]
#[case(
    "dead-counter",
    "pmc::amd_event::perf_core_5_i pmc::counter_mask::msr_core_5",
    "counter 5 ran but counted nothing"
)]
#[case("lost-interrupt", "ibs::spacing::op ibs::describes_load", "ibs_op gives no sample")]
#[ignore = "needs the lab"]
fn a_broken_unit_is_explained_once(#[case] fault: &str, #[case] rows: &str, #[case] cause: &str) {
    let lab = Lab::run(
        1,
        &format!("{rows} --machine zen4 --fault {fault} --condition watchdog --condition rough"),
    );
    lab.guest("zen4").are(Fail, cause);
    assert_eq!(
        (lab.report("zen4").notes.len(), lab.1.matches("result:").count()),
        (1, 1),
        "{}",
        lab.1
    );
    assert!(!lab.1.contains("KVM"));
}

/// Where others might use the PMU, the same sight is inconclusive. It is never a skip.
#[rstest]
#[case("", 1, Fail, "nothing else is using it")]
#[case("--append pmucheck.properties=disposable,test-port", 3, Inconclusive, "no program is seen")]
#[ignore = "needs the lab"]
fn a_counter_that_is_left_enabled_is_not_put_down_to_another_program(
    #[case] options: &str,
    #[case] status: i32,
    #[case] verdict: report::Verdict,
    #[case] words: &str,
) {
    let rows = "uncore::attribute::pcie3 uncore::upper_half::pcie3 --jobs 1";
    let lab = Lab::run(
        status,
        &format!("{rows} --machine snowridge --fault uncore-stuck-enable {options}"),
    );
    lab.guest("snowridge").with("upper_half").are(verdict, words);
}

#[test]
#[ignore = "needs the lab"]
fn a_kernel_that_does_not_use_the_pmus_interrupt_fails_the_run() {
    let lab =
        Lab::run(1, "pmc::generic_event pmc::overflow_interrupt --machine zen4 --append nolapic");
    lab.guest("zen4").with("lab::interrupt").are(Fail, "has an interrupt");
}

#[test]
#[ignore = "needs the lab"]
fn a_row_that_takes_the_kernel_down_fails_and_the_rest_still_run() {
    let lab = Lab::run(
        1,
        "pmc::generic_event::cycles pmc::msr_wrap::core_0 --machine zen4 --fault faulting-rdpmc",
    );
    let guest = lab.guest("zen4");
    guest.with("generic_event").are(Fail, "general protection fault");
    guest.with("msr_wrap").are(Pass, "");
    assert!(lab.consoles().contains("Kernel panic"));
}

#[test]
#[ignore = "needs the lab"]
fn a_kernel_that_registers_no_ibs_fails_the_run() {
    let guest =
        Lab::run(1, "ibs --machine zen4 --append initcall_blacklist=amd_ibs_init").guest("zen4");
    guest.with("lab::registers::ibs_op").are(Fail, "did not register");
    guest.with("ibs::period").are(Skip, "the CPU has IBS but the driver did not register");
}
