//! Where steps go. The runner chooses before it forks, and they flow once a row's process has
//! begun.

use crate::trace::{Step, yielding};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// A row that polls would otherwise drown its own beginning.
const MOST_STEPS: usize = 500;

static SHOW: OnceLock<fn(&str)> = OnceLock::new();
/// A file outlives a row's process, however that ends, and the row's children share it.
static KEPT: OnceLock<File> = OnceLock::new();
static IS_FLOWING: AtomicBool = AtomicBool::new(false);
static STEPS: AtomicUsize = AtomicUsize::new(0);

/// A step, with the process that took it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Entry {
    pub pid: u32,
    pub step: Step,
}

/// Has each later row pass its steps, as lines, to `print`.
pub fn show(print: fn(&str)) {
    let _ = SHOW.set(print);
}

/// Has each later row write its steps to `file`, from which [`kept`] takes them.
pub fn keep(file: File) {
    let _ = KEPT.set(file);
}

/// Takes the steps that have been kept since the last call.
pub fn kept() -> io::Result<Vec<Entry>> {
    let (Some(mut file), mut text) = (KEPT.get(), String::new()) else { return Ok(vec![]) };
    file.rewind()?;
    file.read_to_string(&mut text)?;
    file.set_len(0)?;
    file.rewind()?;
    Ok(text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

/// This process is a row's.
pub fn begin() {
    IS_FLOWING.store(is_heard() || yielding::is_on(), Relaxed);
}

fn is_heard() -> bool {
    SHOW.get().is_some() || KEPT.get().is_some()
}

/// Reports a step. While nobody listens, that costs one load.
#[inline]
pub fn step(describe: impl FnOnce() -> Step) {
    if IS_FLOWING.load(Relaxed) {
        flow(describe);
    }
}

#[cold]
fn flow(describe: impl FnOnce() -> Step) {
    if is_heard() {
        emit(describe());
    }
    yielding::after_step();
}

fn emit(step: Step) {
    let step = match (STEPS.fetch_add(1, Relaxed), step) {
        (..MOST_STEPS, step) | (_, step @ Step::Returned(_)) => step,
        (MOST_STEPS, _) => Step::Other(format!("takes more than {MOST_STEPS} steps")),
        _ => return,
    };
    if let Some(print) = SHOW.get().filter(|_| step.is_shown()) {
        print(&step.to_string());
    }
    if let Some((mut file, line)) =
        KEPT.get().zip(serde_json::to_string(&Entry { pid: std::process::id(), step }).ok())
    {
        let _ = file.write_all((line + "\n").as_bytes());
    }
}
