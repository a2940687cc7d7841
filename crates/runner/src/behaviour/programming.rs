//! Enables each event for a moment, while the lab watches what the driver writes.

use super::events::Trial;
use super::send::Send;
use anyhow::Result;
use harness::prelude::*;
use report::Progress;
use report::behaviour::{Subject, Topic};

/// More than any modelled PMU has counters.
const COPIES: usize = 12;

pub fn take(trials: &[Trial], send: Send) -> Result<()> {
    for trial in trials.iter().filter(|trial| trial.is_hardware) {
        // A CPU's event stays where it is, whatever the scheduler does meanwhile.
        let open = |attr: Attr| attr.open(Target::cpu(trial.cpu));
        // The first period of a frequency is 1, and what follows depends on the kernel's speed.
        if trial.attr.has(flag::FREQ) || open(trial.attr.with(flag::DISABLED)).is_err() {
            continue;
        }
        let subject = |topic| Subject {
            topic,
            name: trial.name.clone(),
            event: Some(trial.variable.clone()),
        };
        send(&Progress::Programming(Some(subject(Topic::Registers))))?;
        drop(open(trial.attr));
        if trial.is_named {
            // Pinned events that find no counter fail, and so are never rotated.
            send(&Progress::Programming(Some(subject(Topic::Counters))))?;
            drop(Vec::from_iter((0..COPIES).map(|_| open(trial.attr.with(flag::PINNED)))));
        }
        send(&Progress::Programming(None))?;
    }
    Ok(())
}
