//! Writes KTAP while rows run, so that a machine which dies leaves a record of how far it got.

use anyhow::Result;
use harness::Case;
use present::format::ktap::Ktap;
use report::file::print;
use report::{Judged, Policy, Record};
use runner::Watcher;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

/// KTAP on its way to a file, or else to standard output.
pub struct Journal<'a> {
    pub ktap: Ktap,
    /// The run, before its first row.
    pub run: &'a Judged,
    pub file: Option<&'a File>,
    /// What is expected of a row, as far as that is known when it has just run.
    pub policy_for: &'a dyn Fn(&Record) -> Policy,
}

impl Journal<'_> {
    pub fn write(&self, text: &str) -> io::Result<()> {
        match self.file {
            Some(mut file) => file.write_all(text.as_bytes()),
            None => print(text),
        }
    }
}

impl Watcher for Journal<'_> {
    fn starting(&mut self, case: &Case) -> Result<()> {
        self.write(&Ktap::starting(&case.id))?;
        // A panic loses what is only in the page cache. Pipes and terminals refuse the call, and
        // need none.
        let _ = match self.file {
            Some(file) => file.sync_data(),
            None => io::stdout()
                .as_fd()
                .try_clone_to_owned()
                .and_then(|stdout| File::from(stdout).sync_data()),
        };
        Ok(())
    }

    fn done(&mut self, record: &Record) -> Result<()> {
        let result = self.ktap.row(record, &(self.policy_for)(record), &self.run.rerun(record));
        Ok(self.write(&result)?)
    }
}
