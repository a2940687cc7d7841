//! Shows that MSRs are written only with consent, and are always put back. It runs in a lab guest.

use crate::support::bank::*;
use crate::support::by_msr::DirectCounters;
use crate::support::events::Instructions;
use harness::prelude::*;
use harness::{Observation, Sight};
use msr_dev::Msr;
use std::time::Duration;

/// The kernel takes this taint at the first write through the msr device.
fn was_ever_written(host: &Host) -> bool {
    const CPU_OUT_OF_SPEC: u64 = 1 << 2;
    host.read("proc/sys/kernel/tainted").unwrap().parse::<u64>().unwrap() & CPU_OUT_OF_SPEC != 0
}

fn every_register(host: &Host) -> Vec<(Hex, Hex)> {
    let msr = Msr::open(host.test_cpu().unwrap()).unwrap();
    let of = |counter: Counter| {
        let global = counter
            .bank
            .global(host)
            .into_iter()
            .flat_map(|global| [global.control, global.status]);
        [counter.select(), counter.count()].into_iter().chain(global)
    };
    let registers = counters(host, EVERY_BANK).into_iter().flat_map(of);
    registers.map(|register| (Hex(register.into()), Hex(msr.read(register).unwrap()))).collect()
}

/// Leaves every counter running and overflowed, and then ends in the way that `end` does.
fn disturb(host: &Host, end: fn() -> Observation) -> Observation {
    let (before, all) = (every_register(host), counters(host, EVERY_BANK));
    let direct = DirectCounters::take(&all).unwrap();
    for counter in all {
        direct.load(counter, counter.bank.mask(host)).unwrap();
        direct.program(counter, Instructions.code(counter.bank).unwrap(), true, true).unwrap();
    }
    assert_ne!(every_register(host), before);
    end()
}

fn hang() -> Observation {
    loop {
        workload::spin(1000);
    }
}

#[test]
#[serial_test::file_serial(msr)]
#[ignore = "writes MSRs: cargo xtask nextest --machine zen4 -- -p pmc --lib --run-ignored only"]
fn msrs_are_written_only_with_consent_and_always_restored() {
    let host = host::current();
    disposable(host).unwrap();
    let (consenting, cases) = (
        host.clone().with_consent(host::Consent {
            msr_writes: true,
            disposable: true,
            slow: false,
        }),
        harness::cases(host),
    );
    let (harmless, writing): (Vec<_>, Vec<_>) = cases
        .iter()
        .filter(|case| case.gate(&consenting).is_ok())
        .partition(|case| case.gate(host).is_ok());
    assert!(!harmless.is_empty() && !writing.is_empty());
    harmless.iter().for_each(|case| drop(case.run(host)));
    assert!(!was_ever_written(host), "a row wrote an MSR without consent");

    let before = every_register(host);
    // The rdpmc rows map an event, upon which the kernel itself clears counters that it has used.
    for case in writing.iter().filter(|case| !case.id.contains("rdpmc")) {
        let record = case.run(host);
        assert_eq!(every_register(host), before, "after {record:?}");
    }
    assert!(was_ever_written(host), "the taint does not show writes");

    let endings: [fn() -> Observation; 3] =
        [|| Observation::new(Sight::Expected, "passed"), || panic!("on purpose"), hang];
    for (end, outcome) in endings.into_iter().zip(["passed", "on purpose", "timed out"]) {
        let observation = Observation::isolated(Duration::from_millis(200), || disturb(host, end));
        assert!(observation.detail.contains(outcome), "{observation:?}");
        assert_eq!(every_register(host), before, "after a case that {outcome}");
    }
}
