//! Starts the program, and reads what it says.

use nix::sys::resource::Resource;
use os::process;
use report::{HostSummary, Record, Report, Verdict};
use rstest::fixture;
use serde_json::Value;
use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

/// The program under test. In a lab guest it is not where it was built.
pub fn program() -> String {
    std::env::var("PMUCHECK_PROGRAM").unwrap_or(env!("CARGO_BIN_EXE_pmucheck").into())
}

/// A row that any kernel passes for any user who may open events. It looks for the record of a
/// rename.
pub const GREEN_ROW: &str = "perf-core::side_band::comm_rename";

/// A suite of which no row can run on this architecture.
pub const FOREIGN_SUITE: &str = if cfg!(target_arch = "powerpc64") { "ibs" } else { "power" };

/// How a run of the program ended.
#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code().expect("the program died of a signal"), stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in:\n{}", self.stdout);
        self
    }

    /// The status is that of bad input, and the message has `text`.
    #[track_caller]
    pub fn refuses(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in:\n{}", self.stderr);
        self.exits(2)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub fn report(&self) -> Report {
        serde_json::from_value(self.json()).unwrap()
    }
}

/// `program` without the settings of whoever runs the tests.
pub fn command_at(program: impl AsRef<OsStr>, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    for variable in [
        "PMUCHECK_REQUIRE",
        "PMUCHECK_STRICT",
        "PMUCHECK_ALLOW_MSR_WRITES",
        "PMUCHECK_DISPOSABLE",
        "PMUCHECK_SLOW",
        "PMUCHECK_YIELD",
        "NO_COLOR",
    ] {
        command.env_remove(variable);
    }
    command.args(arguments);
    command
}

pub fn command(arguments: &[&str]) -> Command {
    command_at(program(), arguments)
}

pub fn pmucheck(arguments: &[&str]) -> Ran {
    Ran::of(&mut command(arguments))
}

/// The program with too few descriptors for the channel to a row's process, which makes every row
/// inconclusive.
pub fn starved(arguments: &[&str]) -> Ran {
    Ran::of(process::with_limit(&mut command(arguments), Resource::RLIMIT_NOFILE, 4))
}

/// The program on a kernel that seems to lose records, which fails [`GREEN_ROW`]: `prctl` succeeds,
/// but renames nothing.
pub fn on_a_faulty_kernel(arguments: &[&str]) -> Ran {
    on_own_thread(|| {
        process::privilege::filter_system_call(nix::libc::SYS_prctl, nix::libc::SECCOMP_RET_ERRNO)
            .unwrap();
        pmucheck(arguments)
    })
}

/// Runs `work` on a thread of its own. Affinity and seccomp filters stay with that thread and its
/// children.
pub fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join().unwrap())
}

/// The program as in a container whose seccomp profile answers `perf_event_open` with `errno`.
pub fn sandboxed(errno: nix::errno::Errno, arguments: &[&str]) -> Ran {
    on_own_thread(|| {
        process::privilege::deny_perf_event_open(errno).unwrap();
        pmucheck(arguments)
    })
}

/// The `cases` of `list --format json`.
pub fn listed(arguments: &[&str]) -> Vec<Value> {
    let list = pmucheck(&[&["list", "--format", "json"], arguments].concat()).exits(0).json();
    list["cases"].as_array().unwrap().clone()
}

pub fn suite_names() -> Vec<&'static str> {
    suites::link();
    harness::suite_names()
}

pub fn id(row: &Value) -> String {
    row["id"].as_str().unwrap().into()
}

/// Whether `doctor` says that this machine offers something.
pub fn offers(facility: &str) -> bool {
    pmucheck(&["doctor", "--format", "json"]).exits(0).json()["access"][facility]["available"]
        .as_bool()
        .unwrap()
}

/// A row that is skipped here.
#[fixture]
pub fn skipped_row() -> String {
    id(&listed(&[FOREIGN_SUITE])[0])
}

/// A directory for one test's files.
pub struct Scratch(TempDir);

#[fixture]
pub fn scratch() -> Scratch {
    Scratch(tempfile::tempdir().unwrap())
}

impl Scratch {
    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Stores a report of a kernel called `release`.
    pub fn report(&self, release: &str, rows: &[(&str, Verdict)]) -> String {
        let cases = rows
            .iter()
            .map(|(id, verdict)| Record::new(*id, *verdict, format!("why {verdict}")))
            .collect();
        let host = HostSummary { release: release.into(), ..HostSummary::default() };
        self.write(&format!("{release}.json"), Report { cases, ..Report::new(host) }.to_json())
    }

    pub fn names(&self) -> Vec<String> {
        self.0
            .path()
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect()
    }
}

/// A file as this version of the program stores it, which later versions must still open.
pub fn stored(name: &str) -> String {
    format!("{}/tests/stored/{name}", env!("CARGO_MANIFEST_DIR"))
}
