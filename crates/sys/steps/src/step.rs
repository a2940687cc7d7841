//! One step, and its text.

use crate::argument::Words;
use crate::{Action, TaskName};
use std::fmt;
use std::str::FromStr;

/// One action of one task. Only one task acts at a time, while the others sleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Step {
    pub task: TaskName,
    pub action: Action,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.task != TaskName(0) {
            write!(f, "{}: ", self.task)?;
        }
        self.action.fmt(f)
    }
}

impl FromStr for Step {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (task, action) = text.split_once(':').unwrap_or(("t0", text));
        let mut words = Words(action.split_whitespace().collect());
        let step = Self { task: task.trim().parse()?, action: Action::read(&mut words)? };
        match words.0.first() {
            Some(word) => Err(format!("{word:?} does not belong to this action")),
            None => Ok(step),
        }
    }
}
