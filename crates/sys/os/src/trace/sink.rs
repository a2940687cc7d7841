//! Where steps go. The runner chooses before it forks, and they flow once a row's process has
//! begun.

use crate::trace::{Entry, Seen, yielding};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use steps::Action;

/// A row that polls would otherwise drown its own beginning.
const MOST_STEPS: usize = 500;

static SHOW: OnceLock<fn(&str)> = OnceLock::new();
/// A file outlives a row's process, however that ends, and the row's children share it.
static KEPT: OnceLock<File> = OnceLock::new();
static IS_FLOWING: AtomicBool = AtomicBool::new(false);
static STEPS: AtomicUsize = AtomicUsize::new(0);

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

/// This process takes no more steps that are the row's own.
pub fn end() {
    IS_FLOWING.store(false, Relaxed);
}

/// Does something whose steps are not the row's own.
pub fn unheard<T>(work: impl FnOnce() -> T) -> T {
    let was_flowing = IS_FLOWING.swap(false, Relaxed);
    let result = work();
    IS_FLOWING.store(was_flowing, Relaxed);
    result
}

/// Whether a reproducer has been asked for.
pub fn is_kept() -> bool {
    KEPT.get().is_some()
}

fn is_heard() -> bool {
    SHOW.get().is_some() || is_kept()
}

/// Reports a step. While nobody listens, that costs one load.
#[inline]
pub fn step(describe: impl FnOnce() -> (Action, Seen)) {
    if IS_FLOWING.load(Relaxed) {
        flow(|| {
            let (action, seen) = describe();
            let is_work =
                matches!(action, Action::Spin { .. } | Action::Fault { .. } | Action::Await { .. });
            let line = (!is_work).then(|| format!("{}{seen}", action.as_call()));
            (line, Some(Entry::Step { pid: std::process::id(), action: action.to_string(), seen }))
        });
    }
}

/// Reports something that no program can do. The text completes the sentence "The row ...".
#[inline]
pub fn other(describe: impl FnOnce() -> String) {
    if IS_FLOWING.load(Relaxed) {
        flow(|| {
            let what = describe();
            (Some(what.clone()), Some(Entry::Other(what)))
        });
    }
}

/// Adds a line to `--trace` that means nothing to a reproducer.
#[inline]
pub fn say(describe: impl FnOnce() -> String) {
    if IS_FLOWING.load(Relaxed) {
        flow(|| (Some(describe()), None));
    }
}

/// Keeps an entry that has no line, however many steps came before.
pub fn note(describe: impl FnOnce() -> Entry) {
    if let Some(mut file) = KEPT.get().filter(|_| IS_FLOWING.load(Relaxed)) {
        if let Ok(line) = serde_json::to_string(&describe()) {
            let _ = file.write_all((line + "\n").as_bytes());
        }
    }
}

#[cold]
fn flow(describe: impl FnOnce() -> (Option<String>, Option<Entry>)) {
    if is_heard() {
        let (line, entry) = match STEPS.fetch_add(1, Relaxed) {
            ..MOST_STEPS => describe(),
            MOST_STEPS => {
                let what = format!("takes more than {MOST_STEPS} steps");
                (Some(what.clone()), Some(Entry::Other(what)))
            }
            _ => (None, None),
        };
        if let Some((print, line)) = SHOW.get().zip(line) {
            print(&line);
        }
        if let Some(entry) = entry {
            note(|| entry);
        }
    }
    yielding::after_step();
}
