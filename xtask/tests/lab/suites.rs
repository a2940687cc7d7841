//! Each suite is green where it should be, and red where it should be.

use crate::support::*;
use report::Verdict::*;

/// Variants of other machines that would add minutes. `cargo xtask prove --only machines` has them.
const LEFT_TO_PROVE: [&str; 29] = [
    "airmont-np",
    "alderlake-big",
    "arrowlake",
    "arrowlake-u",
    "clearwaterforest",
    "elkhartlake",
    "emeraldrapids",
    "emeraldrapids-uncore",
    "graniterapids",
    "graniterapids-uncore",
    "haswell-uncore",
    "icelake",
    "icelake-d",
    "icelake-uncore",
    "meteorlake",
    "neoverse-n1-no-pmu",
    "power10-sweeps",
    "sapphirerapids-maxcpus",
    "sapphirerapids-no-lbr",
    "sapphirerapids-untyped",
    "sierraforest",
    "skylake-uncore",
    "snowridge-timer",
    "tigerlake",
    "zen2",
    "zen3-sweeps",
    "zen4-kvm-mediated",
    "zen4-nested",
    "zen4-errata",
];

/// The default machines run whole, and each of the others runs the tables that set it apart.
#[test]
#[ignore = "needs the lab"]
fn the_machines_are_as_blessed() {
    let names = lab::machines()
        .iter()
        .map(|machine| machine.name.as_str())
        .filter(|name| !LEFT_TO_PROVE.contains(name));
    let options: String = names.clone().map(|name| format!(" --machine {name}")).collect();
    let lab = Lab::run(0, &format!("--brief --check{options}"));
    for name in names {
        assert!(lab.guest(name).count(Pass) > 0, "nothing passes on {name}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn absent_capabilities_are_honoured() {
    let lab = Lab::run(
        0,
        "ibs::l3missonly ibs::streaming_stores pmc::overflow_interrupt --machine k10 --machine \
         zen3 --machine ibs-all --machine no-pmu",
    );
    let overflow_rows = |name| lab.guest(name).with("pmc::").count(Pass);
    assert_eq!(["no-pmu", "k10", "zen3"].map(overflow_rows), [0, 4, 6]);
    lab.guest("zen3").with("l3missonly").are(Skip, "l3missonly");
    lab.guest("ibs-all").are(Pass, "");
    lab.guest("no-pmu").are(Skip, "the hypervisor does not expose IBS");
}

#[test]
#[ignore = "needs the lab"]
fn qemus_own_pmus_keep_the_instruction_clock() {
    for (row, machine) in [("arm::extended_type", "neoverse-n2"), ("power::cycles", "power10")] {
        let report =
            Lab::run(0, &format!("{row} --machine {machine} --host-clock")).report(machine);
        assert_eq!(report.lab.others["clock"], "instructions");
        Rows(report.cases).are(Pass, "");
    }
}

#[test]
#[ignore = "needs the lab"]
fn several_cpus_run_on_either_clock() {
    for (option, clock) in [("", "instructions"), ("--host-clock", "host")] {
        let report = Lab::run(0, &format!("perf-core::times_on_cpu --machine zen4-smp {option}"))
            .report("zen4-smp");
        assert_eq!(report.lab.others["clock"], clock);
        Rows(report.cases).are(Pass, "");
    }
}
