//! What only the registers themselves can show: widths, wrapping, status bits and aliases.

use crate::support::bank::*;
use crate::support::by_msr::{DirectCounters, has_full_width_aliases, writable};
use crate::support::by_perf::core_event;
use crate::support::events::*;
use crate::support::overflow::{may_overflow, start, status_rises};
use harness::prelude::*;
use msr_dev::Error::Faulted;

/// How far below its limit a counter starts when it is meant to overflow.
const HEADROOM: u64 = 1000;

fn near_the_limit(counter: Counter) -> u64 {
    counter.bank.mask(host::current()) - HEADROOM + 1
}

/// A counter wraps at its width. The result is what it counted, worked out from where it ended.
#[pmu_case(may_overflow(counter))]
#[uses(Registers)]
#[for_each(counter in counters(host, EVERY_BANK))]
#[test_case(=> usual_bounds(counter))]
fn msr_wrap(counter: Counter) -> Result<u64> {
    let (direct, reference) =
        (DirectCounters::take(&[counter])?, Reference::for_counting(Instructions)?);
    start(&direct, counter, near_the_limit(counter))?;
    reference.run();
    direct.stop(counter)?;
    Ok(direct.value(counter)?.saturating_add(HEADROOM))
}

/// An overflow sets the counter's bit in the global status register, and only an overflow does.
#[pmu_case(may_overflow(counter))]
#[uses(Registers)]
#[for_each(counter in counters(host, &[Core, General, Fixed]).into_iter().filter(|counter| counter.bank.global(host).is_some()))]
#[whether("the status bit rises without an overflow, and with one")]
#[test_case(=> (false, true))]
fn msr_status_bit(counter: Counter) -> Result<(bool, bool)> {
    Ok((status_rises(counter, 0)?, status_rises(counter, near_the_limit(counter))?))
}

/// A running counter goes on from a value written to it. The result is how far it has got from
/// there.
#[pmu_case(writable(counter))]
#[uses(Registers)]
#[for_each(counter in counters(host, EVERY_BANK))]
#[test_case(=> Within(1, N / 10))]
fn msr_write_while_running(counter: Counter) -> Result<u64> {
    const WRITTEN: u64 = 1 << 30;
    let direct = DirectCounters::take(&[counter])?;
    start(&direct, counter, 0)?;
    workload::spin(10 * N);
    direct.load(counter, WRITTEN)?;
    workload::spin(N / 100);
    direct.stop(counter)?;
    direct.value(counter)?.checked_sub(WRITTEN).with_context(|| blame("the write had no effect"))
}

/// `rdpmc` returns what the counter's MSR holds.
#[pmu_case(writable(counter), own_task, rdpmc_is_on)]
#[vouches_for(Rdpmc)]
#[for_each(counter in counters(host, EVERY_BANK))]
#[test_case(=> Holds)]
fn rdpmc_agrees_with_msr(counter: Counter) -> Result<Holds> {
    let direct = DirectCounters::take(&[counter])?;
    // Mapping any event of the core PMU allows the instruction.
    let event = core_event(Instructions.code(counter.bank)?, true, false)?
        .with(flag::DISABLED)
        .open(Target::SELF)?;
    let _permit = ring::Ring::map(&event)?;
    direct.load(counter, near_the_limit(counter))?;
    let (by_rdpmc, by_msr) = (workload::x86::rdpmc(counter.rdpmc_number()), direct.value(counter)?);
    ensure!(
        by_rdpmc == by_msr && by_msr != 0,
        blame(&format!("rdpmc gave {by_rdpmc:#x}, but the MSR {by_msr:#x}"))
    );
    Ok(Holds)
}

/// What became of a write.
#[derive(Debug, PartialEq)]
enum Written {
    Reads(Hex),
    Faults,
}

/// The counter reads this afterwards.
struct Keeps(u64);

impl std::fmt::Debug for Keeps {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        Written::Reads(Hex(self.0)).fmt(f)
    }
}

impl Matcher<Written> for Keeps {
    fn matches(&self, seen: &Written) -> bool {
        *seen == Written::Reads(Hex(self.0))
    }

    fn diagnose(&self, seen: &Written) -> Option<String> {
        let is_narrow = *seen == Written::Reads(Hex(self.0 & u64::from(u32::MAX)));
        Some(blame(if is_narrow {
            "the counter is only 32 bits wide"
        } else {
            "the counter does not hold what it was given"
        }))
    }
}

fn write_and_read(counter: Counter, alias: u32, value: u64) -> Result<Written> {
    let direct = DirectCounters::take(&[counter])?;
    direct.load_through(counter, alias, 0).context("the valid twin was refused")?;
    match direct.load_through(counter, alias, value) {
        Err(Faulted(_)) => Ok(Written::Faults),
        written => written
            .map_err(Into::into)
            .and_then(|()| Ok(Written::Reads(Hex(direct.value(counter)?)))),
    }
}

/// AMD's counters keep the low 48 bits of what is written.
#[pmu_case(writable(counter))]
#[uses(Registers)]
#[vouches_for(Counting)]
#[for_each(counter in counters(host, &[Legacy, Core]))]
#[test_case(0x2345_6789 => Keeps(0x2345_6789))]
#[test_case(0xff01_2345_6789 => Keeps(0xff01_2345_6789))]
#[test_case(0xffff_ff01_2345_6789 => Keeps(0xff01_2345_6789))]
fn msr_amd_width(counter: Counter, value: u64) -> Result<Written> {
    write_and_read(counter, counter.count(), value)
}

/// Intel's original counter registers take 32 bits and extend their sign.
#[pmu_case(writable(counter))]
#[uses(Registers)]
#[for_each(counter in counters(host, &[General]))]
#[test_case(0x2345_6789 => Keeps(0x2345_6789))]
#[test_case(0xffff_ff01_2345_6789 => Keeps(0x2345_6789))]
#[test_case(0x8000_0001 => Keeps(0xffff_ffff_8000_0001 & General.mask(host)))]
fn msr_sign_extension(counter: Counter, value: u64) -> Result<Written> {
    write_and_read(counter, counter.count(), value)
}

fn full_width(host: &Host) -> Gate {
    require(
        has_full_width_aliases(host),
        "the counters have no full-width aliases",
        use_the_lab("snowridge"),
    )
}

/// Intel's full-width aliases keep what fits the counter, and fault on anything wider.
#[pmu_case(writable(counter), full_width)]
#[uses(Registers)]
#[vouches_for(Counting)]
#[for_each(counter in counters(host, &[General]))]
#[test_case(0x2345_6789 => Keeps(0x2345_6789))]
#[test_case(0xff01_2345_6789 & General.mask(host) => Keeps(0xff01_2345_6789 & General.mask(host)); "0xff0123456789")]
#[test_case(0xffff_ff01_2345_6789 => Written::Faults)]
fn msr_full_width(counter: Counter, value: u64) -> Result<Written> {
    write_and_read(counter, counter.full_width_alias(), value)
}

/// The first four core counters are the legacy ones: what is written through one bank is read
/// through the other.
#[pmu_case(writable(Counter { bank: from, index }))]
#[uses(Registers)]
#[vouches_for(Counting)]
#[for_each(index in 0..Core.size(host).min(4))]
#[test_case(Legacy, Core => Holds)]
#[test_case(Core, Legacy => Holds)]
fn msr_alias(index: u32, from: Bank, to: Bank) -> Result<Holds> {
    let (written, read) = (Counter { bank: from, index }, Counter { bank: to, index });
    let direct = DirectCounters::take(&[written])?;
    // A select value that leaves the counter off.
    for (register, alias, value) in [
        (written.select(), read.select(), 0x5ac0 + u64::from(index)),
        (written.count(), read.count(), 0x1234_5678),
    ] {
        direct.msrs.write(register, value)?;
        let seen = direct.msrs.read(alias)?;
        ensure!(
            seen == value,
            blame(&format!(
                "wrote {value:#x} to {register:#x}, but {alias:#x} has {seen:#x}: the aliases are \
                 not shared"
            ))
        );
    }
    Ok(Holds)
}
