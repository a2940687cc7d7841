//! What a sample says: the raw registers, and the fields that the driver decodes from them.

use crate::support::raw::{self, Raw};
use crate::support::sampling::{miss_caches, prepare, samples_of};
use crate::support::unit::*;
use cpuinfo::Cpuid;
use harness::Oops;
use harness::prelude::*;
use sample::{ADDR, DATA_SRC, PHYS_ADDR, WEIGHT};
use workload::x86::long_loop;

/// Three registers for fetch and seven for op, and one more for each capability that brings one.
fn registers(host: &Host, unit: Unit) -> usize {
    let (always, optional) = if unit == Fetch {
        (3, &[FETCH_EXTENDED][..])
    } else {
        (7, &[BRANCH_TARGET, OP_DATA4][..])
    };
    always + optional.iter().filter(|capability| capability.is_on(host)).count()
}

/// A raw record starts with the capabilities, repeats the sample's address, and has as many
/// registers as the hardware.
#[pmu_case(ibs(unit), raw::safe_to_record(unit), system_wide)]
#[test_case(Fetch => registers(host, Fetch))]
#[test_case(Op => registers(host, Op))]
fn raw_record(unit: Unit) -> Result<usize> {
    let attr = unit.calm()?.sample(sample::RAW | sample::IP);
    let samples = samples_of(attr, prepare(unit)?, 8, || long_loop(CALM_PERIOD))?;
    let exact = samples
        .iter()
        .find(|sample| sample.misc & misc::EXACT_IP != 0)
        .context("no sample is marked exact")?;
    let (raw, capabilities) = (Raw::of(exact)?, host::current().probes.cpuid.leaf(Cpuid::IBS).eax);
    ensure!(
        raw.capabilities == capabilities,
        "the record has capabilities {:#x}, but CPUID {capabilities:#x}",
        raw.capabilities
    );
    ensure!(exact.ip == Some(raw.word(raw::ADDRESS)), "the sample's address is not the register's");
    Ok(raw.words.len())
}

/// Without the stack protector, a small overflow of a buffer can go unnoticed.
fn stack_protector(host: &Host) -> Gate {
    procfs(host)?;
    let is_built_in = !host.is_live
        || host.read("proc/kallsyms").is_some_and(|all| all.contains(" __stack_chk_fail"));
    let remedy = "build it with CONFIG_STACKPROTECTOR_STRONG and CONFIG_KALLSYMS";
    require(is_built_in, "the kernel shows no sign of a stack protector", remedy)
}

/// The longest raw record, with both a branch target and OpData4, fits the driver's buffer. The
/// result is its registers.
#[pmu_case(ibs(Op), has(BRANCH_TARGET), has(OP_DATA4), disposable, system_wide, stack_protector)]
#[test_case(=> 9.since("ibs-raw-overflow", Oops("stack is corrupted in: perf_ibs_handle_irq")))]
fn longest_raw_record() -> Result<usize> {
    raw_record(Op)
}

/// Whether some sample of a loop of loads that miss describes that load in this field.
#[pmu_case(ibs(Op), system_wide)]
#[whether("a sample describes the load")]
#[test_case(DATA_SRC => true.since("ibs-data-src", false))]
#[test_case(ADDR => true.since("ibs-data-src", false))]
#[test_case(PHYS_ADDR => true.since("ibs-data-src", false))]
#[test_case(WEIGHT => true.since("ibs-data-src", false))]
fn describes_load(field: u64) -> Result<bool> {
    const OPERATION_IS_LOAD: u64 = 1 << 1;
    const WITHIN_PAGE: u64 = 0xfff;
    let word = Box::new(0);
    let address = &raw const *word as u64;
    let samples = samples_of(Op.calm()?.sample(field), prepare(Op)?, 128, || miss_caches(&word))?;
    Ok(samples.iter().any(|sample| {
        sample.data_src.is_some_and(|source| source & OPERATION_IS_LOAD != 0)
            || sample.addr == Some(address)
            || sample.phys_addr.is_some_and(|physical| {
                physical != 0 && physical & WITHIN_PAGE == address & WITHIN_PAGE
            })
            || sample.weight > Some(0)
    }))
}
