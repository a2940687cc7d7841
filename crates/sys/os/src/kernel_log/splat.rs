//! Finds splats in the text of a kernel log.

use serde::{Deserialize, Serialize};
use std::fmt;

/// How many lines of one splat are kept.
const MOST_LINES: usize = 60;

/// How bad a splat is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// `WARN()`, a sanitizer's report or an unchecked MSR access. The kernel goes on.
    Warning,
    /// An oops or `BUG()`.
    Oops,
    /// A panic that no other splat led up to.
    Panic,
    /// A lockup, an RCU stall or a hung task.
    Hang,
}

/// What a PMU driver's late interrupt looks like, once no handler claims it.
const UNKNOWN_NMI: &str = "Uhhuh. NMI received for unknown reason";

/// How the first line of each kind of splat begins. The first match counts.
const OPENINGS: [(&str, Kind); 18] = [
    (UNKNOWN_NMI, Kind::Warning),
    ("WARNING: ", Kind::Warning),
    ("unchecked MSR access error", Kind::Warning),
    ("UBSAN: ", Kind::Warning),
    ("BUG: kernel NULL pointer", Kind::Oops),
    ("BUG: Kernel NULL pointer", Kind::Oops),
    ("BUG: unable to handle", Kind::Oops),
    ("BUG: Unable to handle", Kind::Oops),
    ("BUG: ", Kind::Warning),
    ("kernel BUG at", Kind::Oops),
    ("Oops", Kind::Oops),
    ("general protection fault", Kind::Oops),
    ("Internal error: ", Kind::Oops),
    ("Kernel panic", Kind::Panic),
    ("watchdog: BUG: soft lockup", Kind::Hang),
    ("NMI watchdog: Watchdog detected hard LOCKUP", Kind::Hang),
    ("rcu: INFO: ", Kind::Hang),
    ("INFO: task ", Kind::Hang),
];

/// One report of the kernel's about itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Splat {
    /// How bad it is.
    pub kind: Kind,
    /// Its lines, without their time stamps.
    pub text: String,
}

impl Splat {
    /// A splat that was learnt of in some other way than from the log.
    pub fn new(kind: Kind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into() }
    }

    /// Whether it is of an NMI that no handler claimed.
    pub fn is_unknown_nmi(&self) -> bool {
        self.text.starts_with(UNKNOWN_NMI)
    }

    /// Its first line.
    pub fn headline(&self) -> &str {
        self.text.lines().next().unwrap_or_default()
    }

    /// Its kind and its place, without the numbers that differ between boots and between builds.
    pub fn signature(&self) -> String {
        // A stuck CPU is caught wherever it happens to be.
        if self.kind == Kind::Hang {
            return "hang".into();
        }
        let is_symbol = |word: &&str| word.contains("+0x") && word.contains("/0x");
        // A question mark is on the stack's stale addresses.
        let mut words = self
            .text
            .lines()
            .filter(|line| !line.starts_with('?'))
            .flat_map(|line| line.split([' ', ':', '(']));
        let function = words.find(is_symbol).and_then(|symbol| symbol.split(['+', '.']).next());
        let place = function.map_or_else(
            || self.headline().replace(|c: char| c.is_ascii_digit(), ""),
            String::from,
        );
        format!("{:?} in {place}", self.kind).to_lowercase()
    }

    /// Whether it names `word`, other than in its list of all loaded modules.
    pub fn mentions(&self, word: &str) -> bool {
        self.text
            .lines()
            .filter(|line| !line.starts_with("Modules linked in"))
            .any(|line| line.contains(word))
    }
}

impl fmt::Display for Splat {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let verb = match self.kind {
            Kind::Warning => "warned",
            Kind::Oops => "oopsed",
            Kind::Panic => "panicked",
            Kind::Hang => "hung",
        };
        write!(f, "the kernel {verb}: {}", self.text)
    }
}

/// A splat that a row declares as the symptom of a missing fix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Symptom {
    /// A warning that names this function or file.
    Warning(String),
    /// An oops or a panic that does.
    Oops(String),
    /// The row, or the whole kernel, stops.
    Hang,
}

impl Symptom {
    /// Whether `splat` is this symptom.
    pub fn is_shown_by(&self, splat: &Splat) -> bool {
        match (self, splat.kind) {
            (Self::Warning(place), Kind::Warning)
            | (Self::Oops(place), Kind::Oops | Kind::Panic) => splat.mentions(place),
            (Self::Hang, Kind::Hang) => true,
            _ => false,
        }
    }
}

/// A line without the time stamp and the caller id that the console puts in brackets before it.
fn message(mut line: &str) -> &str {
    let is_stamp = |text: &str| text.chars().all(|c| c.is_ascii_digit() || " .TC".contains(c));
    while let Some((stamp, rest)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        if !is_stamp(stamp) {
            break;
        }
        line = rest;
    }
    line.trim()
}

fn opening(line: &str) -> Option<Kind> {
    OPENINGS.iter().find(|(start, _)| line.starts_with(start)).map(|(_, kind)| *kind)
}

/// The splats in a log, oldest first.
pub fn splats(log: &str) -> Vec<Splat> {
    let lines: Vec<&str> = log.lines().map(message).filter(|line| !line.is_empty()).collect();
    let mut found = Vec::new();
    let mut rest = &lines[..];
    while let Some((first, after_first)) = rest.split_first() {
        let Some(kind) = opening(first) else {
            rest = after_first;
            continue;
        };
        // An oops has several opening lines, and a panic may follow any splat. Only a warning
        // starts a new one.
        let is_end =
            |line: &&str| line.starts_with("---[ end ") || opening(line) == Some(Kind::Warning);
        let length =
            1 + after_first.iter().take(MOST_LINES - 1).take_while(|line| !is_end(line)).count();
        let own = &rest[..length];
        // Some notices start with the same word as `WARN()` does, but they name no place and have
        // no trace.
        let has_trace = own.iter().any(|line| line.eq_ignore_ascii_case("call trace:"));
        let is_notice = first.starts_with("WARNING: ") && !first.contains("+0x") && !has_trace;
        if is_notice {
            rest = after_first;
        } else {
            found.push(Splat::new(kind, own.join("\n")));
            rest = &rest[length..];
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use test_case::test_case;

    const WARNING: &str = "WARNING: CPU: 0 PID: 7 at kernel/events/core.c:1 \
                           perf_x+0x1/0x2\nModules linked in: a_module\nCall Trace:\n \
                           a_caller+0x3/0x4\n---[ end trace 0000000000000000 ]---\n";

    #[test_case(WARNING => vec![Kind::Warning])]
    #[test_case("WARNING: arch/x86/events/core.c:9 at x86_pmu_stop+0x1/0x2, CPU#0: rows/7" => vec![Kind::Warning]; "from 6.19 on")]
    #[test_case("WARNING: possible recursive locking detected\nCall Trace:" => vec![Kind::Warning]; "lockdep")]
    #[test_case("WARNING: the clock is odd\nSpectre V2 : WARNING: eBPF is on" => Vec::<Kind>::new(); "mere notices")]
    #[test_case("BUG: kernel NULL pointer dereference\nOops: 0000\nKernel panic - not syncing" => vec![Kind::Oops])]
    #[test_case("Kernel panic - not syncing: stack-protector" => vec![Kind::Panic])]
    #[test_case("watchdog: BUG: soft lockup - CPU#0 stuck" => vec![Kind::Hang])]
    #[test_case(&WARNING.repeat(2) => vec![Kind::Warning; 2]; "two warnings")]
    fn kinds(log: &str) -> Vec<Kind> {
        splats(log).iter().map(|splat| splat.kind).collect()
    }

    #[test_case(Symptom::Warning("a_caller".into()) => true)]
    #[test_case(Symptom::Warning("a_module".into()) => false; "a module that is merely loaded")]
    #[test_case(Symptom::Oops("a_caller".into()) => false)]
    #[test_case(Symptom::Hang => false)]
    fn a_symptom_has_its_kind_and_its_place(symptom: Symptom) -> bool {
        symptom.is_shown_by(&splats(WARNING)[0])
    }

    proptest! {
        #[test]
        fn stamps_and_chatter_change_nothing(stamp in r"(\[ {0,4}[0-9]{1,5}\.[0-9]{6}\](\[ +T[0-9]\])? )?", chatter in "[a-f \n]*", end in "\r?\n") {
            let stamped: String = WARNING.lines().map(|line| format!("{stamp}{line}{end}")).collect();
            prop_assert_eq!(splats(&format!("{chatter}\n{stamped}{chatter}")), splats(WARNING));
        }
    }
}
