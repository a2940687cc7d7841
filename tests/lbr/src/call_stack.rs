//! Intel's call-stack mode, in which a return takes its call off the stack.

use crate::support::*;
use harness::prelude::*;
use os::process::Child;
use workload::x86_paths::nested_calls;

const CALL_STACK: u64 = branch::USER | branch::CALL_STACK;
const TURNS: u64 = WORK / 32;

/// A process on the row's CPU, which fills the hardware's stack with a call stack of its own
/// whenever the row sleeps.
fn rival() -> Result<Child> {
    let mut child = Child::fork(TIMEOUT, |link| {
        let Ok(_event) =
            sampler(CALL_STACK).period(1 << 30).without(flag::DISABLED).open(Target::SELF)
        else {
            return 1;
        };
        let _ = link.tell(0);
        loop {
            workload::spin(WORK);
        }
    })?;
    child.link.hear().context("the second process could not open its event")?;
    Ok(child)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Pause {
    Never,
    WhileIdle,
    WhileAnotherRuns,
}
use Pause::*;

/// A sample has the calls that have not yet returned, the innermost first, even if they were made
/// before a context switch.
#[pmu_case(lbr, intel)]
#[test_case(Never => Holds)]
#[test_case(WhileIdle => Holds)]
#[test_case(WhileAnotherRuns => Holds)]
fn open_calls(pause: Pause) -> Result<Holds> {
    pin()?;
    let _rival = (pause == WhileAnotherRuns).then(rival).transpose()?;
    let (nanoseconds, mut calls) = (if pause == Never { 0 } else { 1_000_000 }, [0; 3]);
    let samples = samples_of(sampler(CALL_STACK), || calls = nested_calls(nanoseconds, TURNS))?;
    let innermost =
        |sample| taken(sample).iter().take(3).map(|branch| branch.from).collect::<Vec<_>>();
    let (right, wrong): (Vec<_>, Vec<_>) =
        samples.iter().map(innermost).partition(|seen| *seen == calls);
    // A sample or two may fall outside the loop.
    ensure!(
        right.len() > 2 * wrong.len(),
        "expected the calls {calls:x?}, but saw {:x?}",
        wrong[0]
    );
    Ok(Holds)
}
