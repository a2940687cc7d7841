//! Moves an overflow across a path, and says what came of it.

use crate::support::overflow::{Overflow, ensure_free_counters};
use crate::support::path::Path;
use crate::support::rules::{CountTooHigh, LEAP, WrongSamples, judge};
use crate::support::symbols::name_of;
use crate::support::trial::{Seen, Stage, Stretch};
use harness::prelude::*;
use host::Property;
use std::collections::BTreeSet;
use std::ffi::CString;
use std::fmt;

/// Without `--slow`, so many points of a path are tried.
const SAMPLE: u64 = 3;
/// So many more may be, until the path has been covered.
const SPARE: u64 = 384;
/// With it every point is, unless a path has more than these.
const MOST_POINTS: u64 = 12_000;

/// A point at which a rule was broken.
struct Broken {
    point: u64,
    address: Option<u64>,
    error: Error,
}

/// What came of a sweep.
pub struct Swept {
    length: u64,
    points: u64,
    /// The kernel's addresses at which the overflow fell.
    addresses: BTreeSet<u64>,
    broken: Option<Broken>,
}

impl fmt::Debug for Swept {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some(Broken { point, address, error }) = &self.broken else {
            let (points, length, addresses) = (self.points, self.length, self.addresses.len());
            let plural = if points == 1 { "" } else { "s" };
            return write!(
                f,
                "{points} point{plural} of {length} instructions, at {addresses} of the kernel's \
                 addresses"
            );
        };
        let place = address.map_or(String::new(), |address| format!(", in {}", name_of(address)));
        write!(f, "that with the overflow at point {point}{place}, {error:#}. ")?;
        write!(f, "`--point {point}` tries just that one")
    }
}

/// No point broke a rule.
pub struct Unmoved;

impl fmt::Debug for Unmoved {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("the same outcome at every point")
    }
}

impl Matcher<Swept> for Unmoved {
    fn matches(&self, seen: &Swept) -> bool {
        seen.broken.is_none()
    }
}

/// At some point the overflow got no sample.
#[derive(Debug)]
pub struct LosesASample;

impl Matcher<Swept> for LosesASample {
    fn matches(&self, seen: &Swept) -> bool {
        let wrong = seen.broken.as_ref().and_then(|it| it.error.downcast_ref::<WrongSamples>());
        wrong.is_some_and(|wrong| wrong.samples + 1 == *wrong.wanted.start())
    }
}

/// At some point the event's count leapt.
#[derive(Debug)]
pub struct CountLeaps;

impl Matcher<Swept> for CountLeaps {
    fn matches(&self, seen: &Swept) -> bool {
        seen.broken.as_ref().is_some_and(|it| it.error.is::<CountTooHigh>())
    }
}

/// At some point a sample's size was not that of its fields.
#[derive(Debug)]
pub struct WrongSampleSize;

impl Matcher<Swept> for WrongSampleSize {
    fn matches(&self, seen: &Swept) -> bool {
        let malformed = seen.broken.as_ref().and_then(|it| it.error.downcast_ref());
        matches!(malformed, Some(ring::Malformed::Truncated | ring::Malformed::Excess(_)))
    }
}

/// Sets the limit on the sample rate, until the result is dropped. For the kind `Throttling`, a task's
/// first sample of a tick then throttles it, and for the others none does.
fn limit_for(overflow: Overflow) -> Result<Vec<Setting>> {
    const DEFAULT_RATE: i64 = 100_000;
    const ADJUSTMENT: &str = "perf_cpu_time_max_percent";
    let throttles = overflow == Overflow::Throttling;
    let rate = if throttles { ticks_per_second()? as i64 } else { DEFAULT_RATE };
    // The rate cannot be set while the kernel's own adjustment of it is off.
    let adjusting = Setting::new(ADJUSTMENT, 25)?;
    let mut settings = vec![Setting::new("perf_event_max_sample_rate", rate)?, adjusting];
    if !throttles {
        // A slow handler must not lower the limit again. This is the first to be undone.
        settings.insert(0, Setting::new(ADJUSTMENT, 0)?);
    }
    Ok(settings)
}

/// So many points that are spread evenly over a path.
fn points(wanted: u64, length: u64, grain: u64) -> Vec<u64> {
    let step = length.div_ceil(wanted).max(1).next_multiple_of(grain);
    (step / 2 / grain * grain..length).step_by(step as usize).collect()
}

/// What a sweep of this kind has yet to show, if it is to have covered its path.
fn lack(overflow: Overflow, path: Path, trials: &[(u64, Seen)]) -> Option<Error> {
    // A trial that met `power-read-overflow` was not judged, and so is no evidence.
    let judged = || trials.iter().filter(|(_, seen)| seen.count.unwrap_or(0) < LEAP);
    let any = |is_shown: fn(&Stretch) -> bool| judged().any(|(_, seen)| is_shown(&seen.in_path));
    if !any(|first| first.address.is_some()) {
        Some(Error::msg("no overflow fell within the kernel"))
    } else if overflow == Overflow::Throttling && !any(|first| first.throttles > 0) {
        Some(Error::msg("no overflow was throttled"))
    } else if path == Path::Swap && !any(|first| first.is_in_partner) {
        // The thread does far less than a period of work by itself. Whether the two follow each
        // other is the scheduler's choice, and a swap of their contexts is no promise.
        Some(inconclusive("the event never ran on into the other thread"))
    } else {
        None
    }
}

pub fn sweep(overflow: Overflow, path: Path) -> Result<Swept> {
    traced(overflow, path, false)
}

/// The same for a row that is about a known defect, and so passes over none.
pub fn strict_sweep(overflow: Overflow, path: Path) -> Result<Swept> {
    traced(overflow, path, true)
}

fn traced(overflow: Overflow, path: Path, is_strict: bool) -> Result<Swept> {
    // A trace of the steps would lengthen the path, and so move its points.
    let (swept, trials) = os::trace::unheard(|| {
        let mut trials = Vec::new();
        let swept = Stage::new(overflow, path, is_strict).and_then(|it| across(it, &mut trials));
        (swept, trials)
    });
    trials.iter().for_each(|(point, seen)| os::trace::say(|| format!("point {point}: {seen:x?}")));
    swept
}

fn across(mut stage: Stage, trials: &mut Vec<(u64, Seen)>) -> Result<Swept> {
    let (overflow, path, mut alone) = (stage.overflow, stage.path, Alone::start());
    let _limit = limit_for(overflow)?;
    // The first passage takes the page faults.
    let length = stage.length()?.min(stage.length()?);
    if overflow == Overflow::Throttling {
        // A preemption could bring a tick, and so hide the throttle of one trial.
        stage.is_primed =
            stage.trial(0)?.in_path.throttles + stage.trial(0)?.in_path.throttles == 0;
    }
    let mut swept = Swept { length, points: 0, addresses: BTreeSet::new(), broken: None };
    let is_whole = stage.is_strict || host::current().has(Property::WholeSweeps);
    let spread = |wanted| points(wanted, length, overflow.grain());
    let (wanted, spare) = match harness::search::chosen().point {
        Some(point) => (vec![point], vec![]),
        None if is_whole => (spread(MOST_POINTS), vec![]),
        // This one tells of `sigtrap-at-exit`, which a few points would show only by luck.
        None if (overflow, path) == (Overflow::Sigtrap, Path::Exit) => {
            (points(SPARE / 8, length * 5 / 4, 1), spread(SPARE))
        }
        // Interrupts are off for much of a path, so a few points may all miss the kernel. The way
        // into a path may also be longer than when it was measured.
        None => (spread(SAMPLE), points(SPARE, 3 * length, overflow.grain())),
    };
    for (nth, point) in wanted.iter().chain(&spare).copied().enumerate() {
        if nth >= wanted.len() && lack(overflow, path, trials).is_none() {
            break;
        }
        // The kernel's own report of a warning or an oops then has the point.
        nix::sys::prctl::set_name(&CString::new(format!("point {point}"))?)?;
        if nth % 32 == 31 {
            // Tasks that have been starved for a second would preempt one trial after another.
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        alone.begin_trial();
        let seen = stage.trial(point);
        let address = seen.as_ref().ok().and_then(|seen| seen.in_path.address);
        let verdict = seen.and_then(|seen| {
            let verdict = judge(&stage, &seen);
            trials.push((point, seen));
            verdict
        });
        if let Err(error) = verdict {
            alone.end_with_this_trial();
            swept.broken = Some(Broken { point, address, error });
            return Ok(swept);
        }
        swept.points += 1;
        swept.addresses.extend(address);
        if swept.points % 1000 == 0 {
            eprintln!("{} of {} points", swept.points, wanted.len());
        }
    }
    if let (Some(lack), None) = (lack(overflow, path, trials), harness::search::chosen().point) {
        return Err(lack.context(format!("the path was not covered by {swept:?}")));
    }
    drop(stage);
    ensure_free_counters()?;
    Ok(swept)
}
