//! Which attrs the kernel accepts, of root and of an ordinary user.

use super::events::Trial;
use super::send::Send;
use anyhow::Result;
use harness::prelude::*;
use os::process::{Child, privilege};
use report::Progress;
use report::behaviour::{Subject, Topic, VARIATION};
use std::time::Duration;

fn answer(attr: Attr, target: Target) -> String {
    attr.with(flag::DISABLED)
        .open(target)
        .map_or_else(|error| format!("{:?}", error.errno), |_| "accepted".into())
}

/// A user may measure only its own user mode.
fn answers_to_a_user(trials: &[Trial]) -> Result<Vec<String>> {
    let mut child = Child::fork(Duration::from_secs(600), |link| {
        let ask = |trial: &Trial| answer(trial.attr.with(flag::EXCLUDE_KERNEL), Target::SELF);
        let answers =
            privilege::drop_to(0).map(|()| Vec::from_iter(trials.iter().map(ask)).join("\n"));
        i32::from(answers.map_or(true, |answers| link.send(answers.as_bytes()).is_err()))
    })?;
    Ok(String::from_utf8(child.link.receive()?)?.lines().map(String::from).collect())
}

pub fn take(trials: &[Trial], send: Send) -> Result<()> {
    for (trial, to_a_user) in trials.iter().zip(answers_to_a_user(trials)?) {
        let target = if trial.is_for_tasks { Target::SELF } else { Target::cpu(trial.cpu) };
        let facts = [("as root", answer(trial.attr, target)), ("as a user", to_a_user)];
        let subject = Subject {
            topic: Topic::Answers,
            name: trial.name.clone(),
            event: Some(trial.variable.clone()),
        };
        // Variations whose answers change in the same way most likely meet one check.
        let kind = if trial.is_named { "an event" } else { VARIATION };
        send(&Progress::Facts(
            subject,
            facts.map(|(who, answer)| [who.into(), kind.into(), answer]).into(),
        ))?;
    }
    Ok(())
}
