//! A program's man page and shell completions, made from its command line's own definition.

use anyhow::Result;
use clap::{Command, ValueEnum};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

/// One of the files that a package ships beside a program.
#[derive(Clone, Copy, Debug, ValueEnum)]
#[allow(missing_docs, reason = "clap would show the comments, and the names say it all")]
pub enum Artifact {
    Man,
    Bash,
    Zsh,
    Fish,
}

/// A section of the man page: its title, and terms with their meanings.
pub type Glossary<'a> = (&'a str, &'a [(&'a str, &'a str)]);

/// What each verdict means.
pub const VERDICTS: [(&str, &str); 5] = [
    (
        "pass",
        "The expected behaviour was observed. On a kernel older than the row's fix, it shows a \
         backport.",
    ),
    ("fail", "Wrong behaviour, a crash or a time-out."),
    (
        "unfixed",
        "Exactly the symptom of a missing fix, on a kernel whose version does not promise that \
         fix.",
    ),
    (
        "skip",
        "A requirement is unmet, so the row did not run. The report gives the cause and a remedy.",
    ),
    (
        "inconclusive",
        "The environment spoiled the measurement; for example, the event never got a counter.",
    ),
];

fn public_commands(program: &Command) -> Vec<Command> {
    program.get_subcommands().filter(|command| !command.is_hide_set()).cloned().collect()
}

fn glossary(title: &str, terms: &[(&str, &str)]) -> String {
    let mut roff = Roff::new();
    roff.control("SH", [title]);
    for (term, meaning) in terms {
        roff.control("TP", []).text([bold(*term)]).text([roman(*meaning)]);
    }
    roff.render()
}

/// A command as a subsection, so that one page has them all.
fn subsection(program: &str, command: Command) -> Result<String> {
    let mut command = command.disable_help_flag(true);
    let usage = command.render_usage().to_string().replace("Usage:", program);
    let about = command.get_about().map(|about| format!("{about}.")).unwrap_or_default();
    let head = Roff::new().control("SS", [usage.as_str()]).text([roman(about)]).render();
    let mut options = Vec::new();
    Man::new(command).render_options_section(&mut options)?;
    Ok(head + &String::from_utf8(options)?.replace(".SH OPTIONS\n", ""))
}

fn man_page(program: &Command, glossaries: &[Glossary]) -> Result<String> {
    // An empty date would be dropped, and the source would take its place.
    let man = Man::new(program.clone())
        .title(program.get_name().to_uppercase())
        .date(" ")
        .manual("User Commands");
    let mut head = Vec::new();
    man.render_title(&mut head)?;
    man.render_name_section(&mut head)?;
    man.render_synopsis_section(&mut head)?;
    man.render_description_section(&mut head)?;
    let commands: String = public_commands(program)
        .into_iter()
        .map(|command| subsection(program.get_name(), command))
        .collect::<Result<_>>()?;
    let glossaries: Vec<String> =
        glossaries.iter().map(|(title, terms)| glossary(title, terms)).collect();
    Ok(format!("{}.SH COMMANDS\n{commands}{}", String::from_utf8(head)?, glossaries.concat()))
}

fn completions(program: &Command, shell: Shell) -> Result<String> {
    // Completion scripts would offer the hidden commands too.
    let mut command = Command::new("program")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommands(public_commands(program));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, program.get_name(), &mut script);
    Ok(String::from_utf8(script)?)
}

/// The text of one of the files. `glossaries` end the man page.
pub fn generate(program: &Command, artifact: Artifact, glossaries: &[Glossary]) -> Result<String> {
    match artifact {
        Artifact::Man => man_page(program, glossaries),
        Artifact::Bash => completions(program, Shell::Bash),
        Artifact::Zsh => completions(program, Shell::Zsh),
        Artifact::Fish => completions(program, Shell::Fish),
    }
}
