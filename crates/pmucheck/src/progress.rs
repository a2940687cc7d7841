//! Shows on a terminal how far a run has got.

use anyhow::Result;
use harness::Case;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use report::Record;
use runner::Watcher;
use std::io::{self, Write};

/// A progress bar, in front of whoever else follows the run.
pub struct Bar<'a> {
    bar: ProgressBar,
    is_traced: bool,
    next: &'a mut dyn Watcher,
}

impl<'a> Bar<'a> {
    pub fn new(rows: usize, is_traced: bool, next: &'a mut dyn Watcher) -> Result<Self> {
        let style = ProgressStyle::with_template("{pos}/{len} {wide_msg}")?;
        Ok(Self {
            bar: ProgressBar::new(rows as u64)
                .with_style(style)
                .with_finish(ProgressFinish::AndClear),
            is_traced,
            next,
        })
    }
}

impl Watcher for Bar<'_> {
    fn starting(&mut self, case: &Case) -> Result<()> {
        self.bar.set_message(case.id.clone());
        if self.is_traced {
            let _ = writeln!(io::stderr(), "{}", case.id);
        }
        self.next.starting(case)
    }

    fn done(&mut self, record: &Record) -> Result<()> {
        self.bar.inc(1);
        self.next.done(record)
    }
}
