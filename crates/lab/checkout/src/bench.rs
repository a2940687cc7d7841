//! The figures of `docs/speed.md`. Run it on a quiet machine.

use crate::Checkout;
use crate::workspace::{cargo, workspace};
use anyhow::{Context, Result, ensure};
use lab::command::output;
use lab::{Arch, Supply};
use os::process;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const REPEATS: usize = 3;
const ROW: &str = "ibs::period::op_0x90";
const ROW_FILE: &str = "tests/ibs/src/periods.rs";
const ROW_TEXT: &str = "#[test_case(Op, 0x90 => Samples(0x90))]";
/// A row that only reads a file, which leaves the boot and the start of the runner.
const NEXT_TO_NOTHING: &str = "perf-core::sysfs_fixed_type::software";

fn median(mut measure: impl FnMut() -> Result<Duration>) -> Result<f64> {
    let mut times = (0..REPEATS).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[REPEATS / 2].as_secs_f64())
}

fn xtask(arguments: &[&str]) -> Result<Duration> {
    let start = Instant::now();
    output(cargo().arg("xtask").args(arguments))?;
    Ok(start.elapsed())
}

/// Seconds for a whole command, once an untimed one has filled the caches.
fn warm(arguments: &[&str]) -> Result<f64> {
    report::note!("bench: cargo xtask {:.80}", arguments.join(" "));
    xtask(arguments)?;
    median(|| xtask(arguments))
}

/// A source file, which gets its text back when this is dropped.
struct Borrowed(PathBuf, String);

impl Drop for Borrowed {
    fn drop(&mut self) {
        let _ = fs::write(&self.0, &self.1);
    }
}

/// Seconds from saving a real change to a row until its verdict.
fn after_an_edit() -> Result<f64> {
    let path = workspace().join(ROW_FILE);
    let file = Borrowed(path.clone(), fs::read_to_string(&path)?);
    let (before, after) = file.1.split_once(ROW_TEXT).context("the benchmark's row has gone")?;
    let mut deadline = 20;
    median(|| {
        deadline += 1;
        fs::write(
            &path,
            format!(
                "{before}#[test_case(Op, 0x90 => Samples(0x90).within_secs({deadline}))]{after}"
            ),
        )?;
        xtask(&["lab", ROW, "--machine", "zen4"])
    })
}

fn runner(arguments: &[&str]) -> Result<Command> {
    let mut runner = Command::new(Checkout::Release.runner(Arch::HOST)?);
    runner.arg("run").args(arguments).stdout(Stdio::null());
    Ok(runner)
}

/// Milliseconds for each run of a row that only reads a few files.
fn cost_of_a_case() -> Result<f64> {
    const RUNS: u32 = 2000;
    let mut command =
        runner(&["perf-core::sysfs_unique_type::software", "--repeat", &RUNS.to_string()])?;
    let seconds = median(|| {
        let start = Instant::now();
        ensure!(command.status()?.success(), "the row did not pass");
        Ok(start.elapsed())
    })?;
    Ok(1000.0 * seconds / f64::from(RUNS))
}

/// The runner's peak resident set in MiB over a run of everything, sampled until it exits.
fn peak_memory() -> Result<f64> {
    let (mut child, mut peak_kib) = (runner(&[])?.spawn()?, 0.0);
    while child.try_wait()?.is_none() {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        peak_kib =
            line.and_then(|line| line.split_whitespace().next()?.parse().ok()).unwrap_or(peak_kib);
        std::thread::sleep(Duration::from_micros(200));
    }
    Ok(peak_kib / 1024.0)
}

/// Programs a second in one `zen4` guest. Two sizes of search cancel out its start.
fn rate_of_programs() -> Result<f64> {
    let search = |programs| warm(&["lab", "::from_", "--machine=zen4", "--jobs=1", programs]);
    // One of the 14 themes needs a second CPU.
    Ok(13.0 * (100.0 - 1.0) / (search("--programs=1400")? - search("--programs=14")?))
}

/// Each figure, with what it is of. One is the time to a verdict on a kernel's build tree, if there
/// is a tree.
pub fn measure(tree: Option<&Path>) -> Result<Vec<(&'static str, String)>> {
    process::interrupt::catch()?;
    let boot = warm(&["lab", NEXT_TO_NOTHING, "--machine", "zen4", "--cold"])?;
    let in_boots = |seconds: f64| format!("{seconds:.1} s, {:.2} boots", seconds / boot);
    let on_tree =
        |tree: &Path| warm(&["lab", ROW, "--machine", "zen4", "--kernel", &tree.to_string_lossy()]);
    let figures = [
        ("Cold boot of `zen4`", format!("{boot:.1} s")),
        ("One row, nothing changed", in_boots(warm(&["lab", ROW, "--machine", "zen4"])?)),
        ("`exec -- true`", in_boots(warm(&["exec", "--", "true"])?)),
        (
            "A kernel's build tree to one verdict",
            tree.map(on_tree).transpose()?.map_or("not measured".into(), in_boots),
        ),
        ("The default lab", in_boots(warm(&["lab"])?)),
        ("Generated programs in a `zen4` guest", format!("{:.0} a second", rate_of_programs()?)),
        ("Saved edit of a row to its verdict", in_boots(after_an_edit()?)),
        ("The runner, for each case", format!("{:.2} ms", cost_of_a_case()?)),
        ("The runner's peak memory", format!("{:.1} MiB", peak_memory()?)),
    ];
    Ok(figures.into())
}
