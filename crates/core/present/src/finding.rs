//! A finding as a report for the kernel's mailing lists.

use catalogue::{Finding, Fix};
use report::text::one_line;

/// The lists want plain text in lines of this length.
const WIDTH: usize = 72;

/// Text without Markdown's marks, in paragraphs of at most `width` columns.
pub fn filled(text: &str, width: usize, indent: &str) -> String {
    let options = textwrap::Options::new(width)
        .initial_indent(indent)
        .subsequent_indent(indent)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let text = text.replace('`', "");
    let paragraphs = text.split("\n\n").map(|it| textwrap::fill(&it.replace('\n', " "), &options));
    Vec::from_iter(paragraphs).join("\n\n") + "\n"
}

/// The whole message. `symptoms` are what its rows expect and see, one in each sentence.
pub fn mail(fix: &Fix, finding: &Finding, symptoms: &[String]) -> String {
    let prose = |text: &str| filled(text, WIDTH, "");
    let mut parts = vec![
        format!("Subject: [BUG] perf: {}\n", one_line(&fix.subject)),
        prose(&finding.cause),
        prose(&format!("Kernels: {} First bad release: {}.", finding.seen, fix.first_bad())),
        prose(&format!(
            "This was seen with pmucheck, on its machine {} in QEMU. That has a model of the PMU, \
             and nothing has been confirmed on silicon. To see it:",
            finding.machine
        )),
        format!("  {}\n", finding.command()),
    ];
    parts.extend(symptoms.iter().map(|symptom| prose(symptom)));
    if finding.has_reproducer {
        parts.push(prose(
            "With --repro FILE.c, that command writes a standalone program, which exits with 1 \
             where the defect is.",
        ));
    }
    parts.push(prose(&format!("Likely cure ({}): {}", finding.trial.words(), finding.cure)));
    if !fix.broken_by.is_empty() {
        parts.push(prose(&format!("It came with {}.", fix.broken_by.join(" and "))));
    }
    parts.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_finding_makes_a_message_of_short_plain_lines() {
        for fix in catalogue::all() {
            let Some(finding) = &fix.finding else { continue };
            let text = mail(fix, finding, &[]);
            let mut prose = text.lines().skip(1).filter(|line| !line.starts_with("  "));
            assert!(prose.all(|line| line.len() <= WIDTH), "{text}");
            assert!(text.is_ascii() && !text.contains('`') && text.contains(&finding.command()));
        }
    }
}
