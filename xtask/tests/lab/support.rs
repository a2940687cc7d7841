//! Runs `cargo xtask lab` and reads what it leaves.

use report::{Record, Report, Verdict};
use std::process::{Command, Output};
use tempfile::TempDir;

pub fn xtask(arguments: &str) -> Command {
    let mut command = Command::new(
        std::env::var_os("NEXTEST_BIN_EXE_xtask").unwrap_or(env!("CARGO_BIN_EXE_xtask").into()),
    );
    command.args(arguments.split_whitespace());
    command
}

pub fn text(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).into_owned() + &String::from_utf8_lossy(&output.stderr)
}

/// Runs a command that must end with `status`, and gives all that it printed.
#[track_caller]
pub fn expect(status: i32, command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{}", text(&output));
    text(&output)
}

/// The `--out` directory of a finished lab run, and all that the run printed.
pub struct Lab(TempDir, pub String);

impl Lab {
    #[track_caller]
    pub fn run(status: i32, arguments: &str) -> Self {
        Self::of(status, &mut xtask(&format!("lab {arguments}")))
    }

    #[track_caller]
    pub fn of(status: i32, command: &mut Command) -> Self {
        let out = TempDir::new().unwrap();
        let printed = expect(status, command.arg("--out").arg(out.path()));
        Self(out, printed)
    }

    /// The report of the one guest of this machine.
    pub fn report(&self, machine: &str) -> Report {
        let files = self.0.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
        let reports = files
            .filter(|file| file.extension().unwrap() == "json")
            .map(|file| Report::load(&file).unwrap());
        let mut own: Vec<Report> =
            reports.filter(|report| report.lab.others["machine"] == machine).collect();
        assert_eq!(own.len(), 1, "the reports of {machine}");
        own.remove(0)
    }

    pub fn guest(&self, machine: &str) -> Rows {
        Rows(self.report(machine).cases)
    }

    /// The consoles of all guests.
    pub fn consoles(&self) -> String {
        let files = self.0.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
        files
            .filter(|file| file.extension().unwrap() == "log")
            .map(|file| std::fs::read_to_string(file).unwrap())
            .collect()
    }
}

pub struct Rows(pub Vec<Record>);

impl Rows {
    /// Those whose id has this in it.
    pub fn with(&self, part: &str) -> Self {
        Self(self.0.iter().filter(|row| row.id.contains(part)).cloned().collect())
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.0.iter().filter(|row| row.verdict == verdict).count()
    }

    /// There is at least one, and all have this verdict and this in their detail.
    #[track_caller]
    pub fn are(&self, verdict: Verdict, detail: &str) {
        let odd = self.0.iter().find(|row| row.verdict != verdict || !row.detail.contains(detail));
        assert!(
            !self.0.is_empty() && odd.is_none(),
            "wanted {verdict} with {detail:?} of {} rows: {odd:?}",
            self.0.len()
        );
    }
}
