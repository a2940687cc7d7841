//! Runs several guests at once.

use super::run::Run;
use crate::Setup;
use anyhow::{Result, ensure};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use os::process::interrupt;
use report::{Plan, Record};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

fn host_cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Does `work` for each item, and gives the results in the order of the items.
///
/// Without `at_once`, as many are worked on as the host has CPUs.
pub fn in_parallel<I: Send, T: Send>(
    at_once: Option<usize>,
    items: Vec<I>,
    work: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    let mut results: Vec<Option<T>> = items.iter().map(|_| None).collect();
    let queue = Mutex::new(items.into_iter().zip(&mut results));
    let next = || queue.lock().ok()?.next();
    std::thread::scope(|scope| {
        for _ in 0..at_once.unwrap_or_else(host_cpus) {
            scope.spawn(|| {
                while let Some((item, result)) = next() {
                    *result = Some(work(item));
                }
            });
        }
    });
    results.into_iter().flatten().collect()
}

type IsFatal<'a> = &'a (dyn Fn(&Setup, &Record) -> bool + Sync);

/// How runs share the host.
#[derive(Default)]
pub struct Schedule<'a> {
    /// How many guests may run at once, if not one for each of the host's CPUs.
    pub jobs: Option<usize>,
    /// Spare jobs share the rows of a run.
    pub splits: bool,
    /// The first verdict for which this holds stops every guest.
    pub is_fatal: Option<IsFatal<'a>>,
    /// Is given each run as soon as it has ended.
    pub on_end: Option<&'a (dyn Fn(&Run) + Sync)>,
}

impl Schedule<'_> {
    fn execute(&self, run: &mut Run, bars: &MultiProgress, is_halted: &AtomicBool) {
        if is_halted.load(Relaxed) || interrupt::received().is_some() {
            return;
        }
        let style = ProgressStyle::with_template("{prefix:24} {pos:>5}/{len:5} {wide_msg}")
            .expect("it is valid");
        let setup = run.setup.clone();
        let bar = bars.add(ProgressBar::new(0).with_style(style).with_prefix(setup.name()));
        run.execute(&bar, &|latest| {
            if latest.zip(self.is_fatal).is_some_and(|(record, is_fatal)| is_fatal(&setup, record))
            {
                is_halted.store(true, Relaxed);
            }
            is_halted.load(Relaxed)
        });
        bar.finish_and_clear();
    }

    /// Executes the runs, and gives them back in their order.
    pub fn run(&self, runs: Vec<Run>) -> Result<Vec<Run>> {
        interrupt::catch()?;
        let jobs = self.jobs.unwrap_or_else(host_cpus);
        let parts = if self.splits { (jobs / runs.len().max(1)).max(1) } else { 1 };
        let (bars, is_halted) = (MultiProgress::new(), AtomicBool::new(false));
        // Guests that have to boot take longest, and so go first.
        let mut queue: Vec<(usize, Run)> = runs.into_iter().enumerate().collect();
        queue.sort_by_key(|(_, run)| !run.setup.machine.board.no_snapshots);
        let mut ended = in_parallel(Some(jobs), queue, |(place, Run { setup, plan, .. })| {
            let share =
                |part| Run::new(setup.clone(), Plan { part: Some((part, parts)), ..plan.clone() });
            let mut shares =
                in_parallel(Some(parts), (0..parts).map(share).collect(), |mut run| {
                    self.execute(&mut run, &bars, &is_halted);
                    run
                });
            let mut run = shares.remove(0);
            shares.into_iter().for_each(|share| run.absorb(share));
            if let Some(on_end) = self.on_end {
                on_end(&run);
            }
            if !run.took.is_zero() {
                let (seconds, tally) =
                    (run.took.as_secs_f64(), report::text::tally(run.report.cases.iter()));
                bars.suspend(|| {
                    report::note!("lab: {} ends after {seconds:.1} s: {tally}", setup.name())
                });
            }
            (place, run)
        });
        ended.sort_by_key(|(place, _)| *place);
        Ok(ended.into_iter().map(|(_, run)| run).collect())
    }
}

/// Fails if the lab could not finish some guest.
pub fn ensure_finished(runs: &[Run]) -> Result<()> {
    let describe = |run: &Run| Some(format!("{}: {:#}", run.setup.name(), run.error.as_ref()?));
    let errors: Vec<String> = runs.iter().filter_map(describe).collect();
    ensure!(errors.is_empty(), "{}", errors.join("\n"));
    ensure!(interrupt::received().is_none(), "interrupted");
    Ok(())
}
