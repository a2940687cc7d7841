//! An event that traces into its AUX area.

use event::Cursor;
use harness::prelude::*;
use ring::{AuxArea, Body, Mode, Ring};
use workload::landmarks::Step;
use workload::x86_paths::known_path;

/// A source, a target, and a word of flags.
pub const RECORD_BYTES: u64 = 24;
/// What one turn of the known path writes.
pub const TURN_BYTES: u64 = Step::ALL.len() as u64 * RECORD_BYTES;
/// With its ring, this is within what any user may lock.
pub const AREA_BYTES: u64 = 256 << 10;

pub const PERF_AUX_FLAG_TRUNCATED: u64 = 1;
pub const PERF_AUX_FLAG_OVERWRITE: u64 = 2;

pub fn has_pmu(host: &Host) -> Gate {
    host.sysfs()?;
    let cause = match (host.cpu.has_flag("bts"), host.cpu.has_flag("pti")) {
        (false, _) => "the processor offers no BTS",
        (true, true) => "the kernel has no intel_bts while it isolates page tables",
        (true, false) => "the kernel registered no intel_bts",
    };
    require(host.pmu("intel_bts").is_some(), cause, use_the_lab("sapphirerapids"))
}

/// The row may trace itself. Even a trace of user mode has addresses of the kernel's.
pub fn bts(host: &Host) -> Gate {
    has_pmu(host)?;
    kernel_access(host)
}

/// A disabled event that traces user mode.
pub fn tracer() -> Result<Attr> {
    let pmu = host::current().pmu("intel_bts").context("there is no intel_bts")?;
    Ok(pmu.event(0).with(flag::DISABLED | flag::EXCLUDE_KERNEL).read_format(format::TIMES))
}

/// What a `PERF_RECORD_AUX` announces.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Chunk {
    pub offset: u64,
    pub size: u64,
    pub flags: u64,
}

pub struct Trace {
    pub area: AuxArea,
    pub ring: Ring,
    pub event: Event,
}

impl Trace {
    pub fn new(attr: Attr, mode: Mode) -> Result<Self> {
        pin()?;
        let event = attr.open(Target::SELF).map_err(|error| match error.errno {
            EBUSY => found_taken(
                "BTS is busy, as it is while the LBR or PT is in use",
                Shared::OtherUnit,
            ),
            _ => error.into(),
        })?;
        let mut ring = Ring::map(&event)?;
        ring.place_aux_area(ring.bytes(), AREA_BYTES);
        Ok(Self {
            area: AuxArea::map(&event, ring.bytes(), AREA_BYTES as usize, mode)?,
            ring,
            event,
        })
    }

    /// Traces so many turns of the known path.
    pub fn run(&self, turns: u64) -> Result<()> {
        Ok(self.event.during(|| _ = known_path(turns))?)
    }

    /// The chunks that have been announced since the last call.
    pub fn chunks(&mut self) -> Result<Vec<Chunk>> {
        let as_chunk = |record: ring::Record| match record.body {
            Body::Aux { offset, size, flags } => Some(Chunk { offset, size, flags }),
            _ => None,
        };
        Ok(self.ring.drain()?.into_iter().filter_map(as_chunk).collect())
    }

    /// The source and the target of each branch in these chunks.
    pub fn branches(&self, chunks: &[Chunk]) -> Vec<(u64, u64)> {
        let in_chunk = |chunk: &Chunk| {
            let bytes = self.area.copy(chunk.offset, chunk.size);
            let words = Cursor(&bytes).words(bytes.len() as u64 / 8).unwrap_or_default();
            words.chunks_exact(3).map(|record| (record[0], record[1])).collect::<Vec<_>>()
        };
        chunks.iter().flat_map(in_chunk).collect()
    }
}

/// How many turns of the known path these branches are. They must have every step, in order, from
/// the first on.
pub fn whole_turns(branches: &[(u64, u64)]) -> Result<u64> {
    let path = known_path(0);
    let within = branches.iter().filter(|(from, to)| path.contains(*from) && path.contains(*to));
    let mut steps = 0;
    for ((from, to), wanted) in within.zip(Step::ALL.into_iter().cycle()) {
        let seen = path.step(*from, *to);
        ensure!(
            seen == Some(wanted),
            "branch {steps} of the path should be {wanted:?}, but is {seen:?}"
        );
        steps += 1;
    }
    // The last turn does not take its conditional branch.
    Ok((steps + 1) / Step::ALL.len() as u64)
}
