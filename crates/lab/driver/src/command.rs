//! Runs other programs, with errors that say which one failed and why.

use anyhow::{Context, Result, ensure};
use std::process::{Command, Stdio};

fn name(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args().take(1));
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

/// The last lines of a log.
pub fn tail(text: &str, lines: usize) -> String {
    let all: Vec<&str> = text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    all[all.len().saturating_sub(lines)..].join("\n")
}

/// Runs a program and gives what it printed. Its complaints go into the error, unless they have
/// been redirected.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start `{}`", name(command)))?;
    ensure!(
        output.status.success(),
        "`{}` failed ({})\n{}",
        name(command),
        output.status,
        tail(&String::from_utf8_lossy(&output.stderr), 15)
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Runs a program in view of the user.
pub fn run(command: &mut Command) -> Result<()> {
    output(command.stdout(Stdio::inherit()).stderr(Stdio::inherit())).map(drop)
}

/// Whether a program can be started and is content.
pub fn works(command: &mut Command) -> bool {
    output(command).is_ok()
}
