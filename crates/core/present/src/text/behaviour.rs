//! The changes of behaviour between two kernels.

use report::behaviour::Difference;
use report::text::one_line;

/// Without `-v`, so many are shown.
const SHOWN: usize = 24;
/// Without it, only the first few have their command.
const WITH_COMMANDS: usize = 5;

/// Each change with its examples. It is empty if there are none.
pub fn changes_of_behaviour(changes: &[Difference], verbose: bool) -> String {
    let mut text =
        if changes.is_empty() { String::new() } else { "Changes of behaviour:\n".to_owned() };
    for (index, change) in changes.iter().enumerate().take(if verbose { usize::MAX } else { SHOWN })
    {
        for (nth, example) in change.examples.iter().enumerate() {
            let (mark, extent) = match (nth, change.facts) {
                (0, 1) => ("*", String::new()),
                (0, _) => ("*", format!(" ({})", change.extent())),
                _ => (" ", String::new()),
            };
            let line =
                format!("{} {}, now {}{extent}", example.title(), example.before, example.after);
            text += &format!("{mark} {}\n", one_line(&line));
        }
        if verbose || index < WITH_COMMANDS {
            text += &format!("  again: {}\n", one_line(&change.command));
        }
    }
    if !verbose && changes.len() > SHOWN {
        text += &format!("and {} more, which -v shows\n", changes.len() - SHOWN);
    }
    text
}
