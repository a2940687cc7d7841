//! `KVM_ARM_VCPU_PMU_V3_FILTER`, with which a VMM limits the events that its guest may count.

use crate::support::arm::*;
use harness::prelude::*;

const ALLOW: u8 = 0;
const DENY: u8 = 1;

const fn one(action: u8, event: u64) -> Control {
    Control::Filter(event as u16, 1, action)
}

fn guest_with(filters: &[Control]) -> Result<Guest> {
    let mut guest = unborn_guest()?;
    for filter in filters {
        guest.control(*filter)?;
    }
    guest.prepared()
}

/// Whether a guest can count instructions, and whether its cycle counter runs. The first range sets
/// the opposite default.
#[pmu_case(counting)]
#[whether("the guest counts instructions, and cycles")]
#[test_case(vec![one(DENY, INST_RETIRED)] => (false, true); "instructions are denied")]
#[test_case(vec![one(ALLOW, INST_RETIRED)] => (true, false); "instructions are allowed")]
#[test_case(vec![Control::Filter(9, 9, DENY)] => (true, false); "a range that ends with cycles")]
#[test_case(vec![Control::Filter(0, 32, ALLOW), one(DENY, INST_RETIRED)] => (false, true); "a hole in a range")]
fn arm_filter(filters: Vec<Control>) -> Result<(bool, bool)> {
    let mut guest = guest_with(&filters)?;
    guest.start_cycle_counter(0)?;
    Ok((guest.count(0, INST_RETIRED)? > 0, guest.read(PMCCNTR_EL0)? > 0))
}

/// A guest is not told of an event that it may not count. The result is whether it is told of
/// instructions and of cycles.
#[pmu_case(vpmu)]
#[whether("the guest is told of instructions, and of cycles")]
#[test_case(=> (false, true))]
fn arm_filtered_event_ids() -> Result<(bool, bool)> {
    let advertised = guest_with(&[one(DENY, INST_RETIRED)])?.read(PMCEID0_EL0)?;
    Ok((advertised >> INST_RETIRED & 1 == 1, advertised >> CPU_CYCLES & 1 == 1))
}

/// Software increments are never filtered.
#[pmu_case(vpmu)]
#[test_case(=> 1)]
fn arm_filtered_increment() -> Result<u64> {
    let mut guest = guest_with(&[one(DENY, SW_INCR)])?;
    guest.start(0, SW_INCR, 0)?;
    guest.write(PMSWINC_EL0, 0b01)?;
    guest.read(pmevcntr(0))
}

/// A filter must have a known action and lie among the events, and must come before the PMU is in
/// use.
#[pmu_case(vpmu)]
#[test_case(one(2, CPU_CYCLES), false => Refused(EINVAL); "an unknown action")]
#[test_case(Control::Filter(u16::MAX, 2, DENY), false => Refused(EINVAL); "past the last event")]
#[test_case(one(DENY, CPU_CYCLES), true => Refused(EBUSY); "too late")]
fn arm_filter_request(filter: Control, has_run: bool) -> Result<Answer> {
    let mut guest = unborn_guest()?;
    let twin = guest.control(one(DENY, INST_RETIRED));
    if has_run {
        guest.run(1)?;
    }
    Answer::beside(twin, || guest.control(filter))
}
