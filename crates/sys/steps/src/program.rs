//! A program, and its text.

use crate::{Action, Cast, EventName, Step, Subject, WORD_COUNT};
use std::fmt;
use std::str::FromStr;

/// What is wrong with a program or its text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Mistake {
    #[error("it does not begin with `{HEADER} {VERSION}`, as a saved program does")]
    NotAProgram,
    #[error("it has format {0}, and this release reads only format {VERSION}")]
    Version(String),
    #[error("it has no steps")]
    Empty,
    #[error("line {line}: {what}")]
    Line { line: usize, what: String },
    #[error("step {step}: {what}")]
    Step { step: usize, what: String },
}

const HEADER: &str = "pmucheck program";
const VERSION: &str = "1";

/// Steps that can be taken in their order, whatever the kernel answers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program(Vec<Step>);

/// The sizes that keep a program short, and its data within the room that there is for it.
fn check_size(action: &Action) -> Result<(), &'static str> {
    let is_too_large = match *action {
        Action::Load { word, times } | Action::Store { word, times } => {
            word >= WORD_COUNT || times > 100_000
        }
        Action::Call { times, .. } => times > 100_000,
        Action::Fault { pages } => pages > 4096,
        Action::Spin { instructions } => instructions > 1 << 32,
        Action::Burn { micros } | Action::Sleep { micros } => micros > 2_000_000,
        Action::Poll { millis, .. } => millis > 2000,
        Action::Rename { letters } => !(1..=15).contains(&letters),
        Action::Join { cgroup: Some(cgroup) } => cgroup > 1,
        Action::Open { subject: Subject::Cgroup(cgroup), .. } => cgroup > 1,
        _ => false,
    };
    if is_too_large { Err("one of its numbers is out of range") } else { Ok(()) }
}

impl Program {
    /// The most steps that one may have.
    pub const MOST_STEPS: usize = 500;

    /// Checks that the steps can be taken.
    pub fn new(steps: Vec<Step>) -> Result<Self, Mistake> {
        let (mut cast, mut is_opened) = (Cast::default(), [false; EventName::MOST]);
        for (index, step) in steps.iter().enumerate() {
            let mistake = |what: &str| Mistake::Step { step: index + 1, what: what.into() };
            if index == Self::MOST_STEPS {
                return Err(mistake("the program is too long"));
            }
            cast.advance(step).and(check_size(&step.action)).map_err(mistake)?;
            let [mut event, other] = step.action.events();
            let opened = event.take_if(|_| matches!(step.action, Action::Open { .. }));
            if [event, other].into_iter().flatten().any(|event| !is_opened[event.index()]) {
                return Err(mistake("no earlier step opens its event"));
            }
            if opened.is_some_and(|event| std::mem::replace(&mut is_opened[event.index()], true)) {
                return Err(mistake("another event has had that name"));
            }
        }
        if steps.is_empty() { Err(Mistake::Empty) } else { Ok(Self(steps)) }
    }

    #[allow(missing_docs)]
    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    /// Whether any step has such an action.
    pub fn has(&self, is_wanted: impl Fn(&Action) -> bool) -> bool {
        self.0.iter().any(|step| is_wanted(&step.action))
    }

    /// Reads steps that semicolons or lines separate. `#` begins a comment.
    fn from_lines<'a>(lines: impl Iterator<Item = (usize, &'a str)>) -> Result<Self, Mistake> {
        let mut steps = Vec::new();
        for (index, line) in lines {
            let code = line.split('#').next().unwrap_or_default();
            for text in code.split(';').filter(|text| !text.trim().is_empty()) {
                steps.push(text.parse().map_err(|what| Mistake::Line { line: index + 1, what })?);
            }
        }
        Self::new(steps)
    }

    /// The text of a saved program.
    pub fn to_file(&self) -> String {
        let mut text = format!("{HEADER} {VERSION}\n");
        for step in &self.0 {
            text += &format!("{step}\n");
        }
        text
    }

    /// Reads that.
    pub fn from_file(text: &str) -> Result<Self, Mistake> {
        let is_blank = |(_, line): &(usize, &str)| line.trim().is_empty() || line.starts_with('#');
        let mut lines = text.lines().enumerate().skip_while(is_blank);
        let first = lines.next().map_or("", |(_, line)| line.trim());
        match first.strip_prefix(HEADER).map(str::trim) {
            Some(VERSION) => Self::from_lines(lines),
            Some("") | None => Err(Mistake::NotAProgram),
            Some(other) => Err(Mistake::Version(other.into())),
        }
    }
}

/// All steps on one line, as a row has them.
impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let steps: Vec<String> = self.0.iter().map(Step::to_string).collect();
        f.write_str(&steps.join("; "))
    }
}

impl FromStr for Program {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        Self::from_lines(text.lines().enumerate())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use test_case::test_case;

    const TEXT: &str = "open e0 software config=PAGE_FAULTS sample_period=1 sample_type=IP|TID \
                        inherit exclude_kernel cpu=0 cloexec; fork t1; t1: enable e0 group; t1: \
                        exit; read e0";

    #[test]
    fn text_reads_back() {
        let program: Program = TEXT.parse().unwrap();
        assert_eq!(program.to_string(), TEXT);
        assert_eq!(Program::from_file(&program.to_file().replace('\n', " \r\n")), Ok(program));
    }

    #[test_case("" => "it does not begin with `pmucheck program 1`, as a saved program does")]
    #[test_case("pmucheck program 2\nexec" => "it has format 2, and this release reads only format 1")]
    #[test_case("pmucheck program 1\n" => "it has no steps")]
    #[test_case("pmucheck program 1\n\nfalt" => "line 3: \"falt\" is no action")]
    #[test_case("pmucheck program 1\nfault" => "line 2: pages= is missing")]
    #[test_case("pmucheck program 1\nexec now" => "line 2: \"now\" does not belong to this action")]
    #[test_case("pmucheck program 1\nopen e0 raw sample_type=IQ" => "line 2: the kernel has no PERF_SAMPLE_IQ")]
    #[test_case("pmucheck program 1\nsysctl a/../../b value=1" => "line 2: \"a/../../b\" is not a name")]
    #[test_case("pmucheck program 1\nread e1" => "step 1: no earlier step opens its event")]
    #[test_case("pmucheck program 1\nexit; exec" => "step 2: its task has not begun, or has ended")]
    #[test_case("pmucheck program 1\nthread t1; exec" => "step 2: its process has other threads")]
    #[test_case("pmucheck program 1\nfault pages=99999" => "step 1: one of its numbers is out of range")]
    fn a_mistake_is_named(text: &str) -> String {
        Program::from_file(text).unwrap_err().to_string()
    }

    proptest! {
        #[test]
        fn damaged_text_is_refused_or_reads_back(at in 0..TEXT.len(), noise in "[ -~é]{0,3}") {
            let text = format!("{}{noise}{}", &TEXT[..at], &TEXT[at + 1..]);
            if let Ok(program) = text.parse::<Program>() {
                prop_assert_eq!(program.to_string().parse(), Ok(program));
            }
        }
    }
}
