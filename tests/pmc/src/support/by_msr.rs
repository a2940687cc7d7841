//! Programs counters through their MSRs. The interrupt bit is never set, since nothing here could
//! take the interrupt.

use crate::support::bank::*;
use cpu::msr::MSR_IA32_PERF_CAPABILITIES;
use cpuinfo::Cpuid;
use harness::prelude::*;
use msr_dev::{Msr, Restore, SavedMsrs};

const SELECT_USER: u64 = 1 << 16;
const SELECT_KERNEL: u64 = 1 << 17;
const SELECT_ENABLE: u64 = 1 << 22;
/// A fixed counter's four bits of the shared control register.
const FIXED_KERNEL: u64 = 1 << 0;
const FIXED_USER: u64 = 1 << 1;
const FIXED_BITS: u64 = 0xf;

/// The bits of the select register that are set while the counter is in use.
fn enable_bits(counter: Counter) -> u64 {
    if counter.bank == Fixed {
        (FIXED_KERNEL | FIXED_USER) << (4 * counter.index)
    } else {
        SELECT_ENABLE
    }
}

pub fn read_on_test_cpu(host: &Host, register: u32) -> Option<u64> {
    Msr::open(host.test_cpu().filter(|_| host.is_live)?).and_then(|msr| msr.read(register)).ok()
}

pub fn is_in_use(host: &Host, counter: Counter) -> bool {
    read_on_test_cpu(host, counter.select())
        .is_some_and(|select| select & enable_bits(counter) != 0)
}

/// The counter's registers may be written, and nothing else is using it.
pub fn writable(host: &Host, counter: Counter) -> Gate {
    msr_writes(host)?;
    let what = "the counter is running, so the row leaves it alone";
    require_free(host, is_in_use(host, counter), what, Shared::CoreCounters)
}

/// Whether Intel's general counters have their full-width aliases.
pub fn has_full_width_aliases(host: &Host) -> bool {
    const HAS_CAPABILITIES: u32 = 1 << 15;
    const FULL_WIDTH_WRITES: u64 = 1 << 13;
    host.probes.cpuid.leaf(Cpuid::FEATURES).ecx & HAS_CAPABILITIES != 0
        && read_on_test_cpu(host, MSR_IA32_PERF_CAPABILITIES)
            .is_some_and(|capabilities| capabilities & FULL_WIDTH_WRITES != 0)
}

/// The register through which a count can be written, and so restored, whole.
fn widest(counter: Counter) -> u32 {
    if counter.bank == General && has_full_width_aliases(host::current()) {
        counter.full_width_alias()
    } else {
        counter.count()
    }
}

/// Some counters on the pinned CPU, with all their registers saved. They count whatever runs on
/// that CPU.
pub struct DirectCounters {
    _alone: Alone,
    pub msrs: SavedMsrs,
}

impl DirectCounters {
    pub fn take(counters: &[Counter]) -> Result<Self> {
        let global = counters.first().and_then(|counter| counter.bank.global(host::current()));
        let bits = counters.iter().fold(0, |bits, counter| bits | counter.global_bit());
        // The controls come first, so that the counters are stopped before their values are
        // restored.
        let mut saved: Vec<Restore> =
            counters.iter().map(|counter| Restore::Plain(counter.select())).collect();
        saved.extend(counters.iter().map(|counter| Restore::Plain(widest(*counter))));
        if let Some(Global { status, control, clear }) = global {
            saved.extend([
                Restore::Plain(control),
                Restore::Status { register: status, clear, bits },
            ]);
        }
        let msrs = SavedMsrs::take(pin()?, &saved)?;
        if let Some(Global { control, .. }) = global {
            msrs.write(control, msrs.read(control)? | bits)?;
        }
        Ok(Self { _alone: Alone::start(), msrs })
    }

    /// Has the counter count the event `code` in these modes. With neither mode it stops.
    pub fn program(&self, counter: Counter, code: u64, user: bool, kernel: bool) -> Result<()> {
        let bits = |for_user: u64, for_kernel: u64| {
            (for_user * u64::from(user)) | (for_kernel * u64::from(kernel))
        };
        let select = match (counter.bank, 4 * counter.index) {
            (Fixed, shift) => {
                self.msrs.read(counter.select())? & !(FIXED_BITS << shift)
                    | bits(FIXED_USER, FIXED_KERNEL) << shift
            }
            _ => code | bits(SELECT_USER | SELECT_ENABLE, SELECT_KERNEL | SELECT_ENABLE),
        };
        Ok(self.msrs.write(counter.select(), select)?)
    }

    pub fn stop(&self, counter: Counter) -> Result<()> {
        self.program(counter, 0, false, false)
    }

    pub fn load(&self, counter: Counter, value: u64) -> Result<()> {
        Ok(self.msrs.write(widest(counter), value)?)
    }

    /// Writes `value` to one particular alias of the counter.
    pub fn load_through(
        &self,
        counter: Counter,
        alias: u32,
        value: u64,
    ) -> Result<(), msr_dev::Error> {
        self.msrs.write_through(alias, widest(counter), value)
    }

    pub fn value(&self, counter: Counter) -> Result<u64> {
        Ok(self.msrs.read(counter.count())?)
    }
}
