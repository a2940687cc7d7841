//! Text that stays text in C, and the helpers that a program needs.

use report::text::one_line;

/// A string literal. Octal escapes cannot run into what follows, and a question mark could start a
/// trigraph.
pub fn literal(text: &str) -> String {
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) && !b"\"\\?".contains(&byte);
    let escaped = text.bytes().map(|byte| {
        if is_plain(byte) { char::from(byte).to_string() } else { format!("\\{byte:03o}") }
    });
    format!("\"{}\"", escaped.collect::<String>())
}

/// Text that cannot end its comment.
pub fn remark(text: &str) -> String {
    one_line(text).replace('\\', "/").replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?")
}

/// The names in some code, outside its comments and strings.
fn names(code: &str) -> Vec<&str> {
    let outside_comments =
        code.split("/*").enumerate().map(|(nth, part)| match part.split_once("*/") {
            Some((_, rest)) if nth > 0 => rest,
            _ => part,
        });
    let outside_strings = outside_comments.flat_map(|part| part.split('"').step_by(2));
    outside_strings
        .flat_map(|part| part.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'))
        .collect()
}

/// Those of the helpers that `code` needs, directly or through each other.
pub fn helpers_for(code: &str) -> String {
    let mut needed = String::new();
    // Each helper uses only earlier ones. A blank line inside one is followed by a tab.
    let all =
        include_str!("helpers.c").replace("\n\nstatic", "\n\0static").replace("\n\n/*", "\n\0/*");
    for helper in all.rsplit('\0') {
        let declaration =
            helper.lines().find(|line| line.starts_with("static")).unwrap_or_default();
        let start =
            declaration.rsplit('}').next().and_then(|rest| rest.split(['(', ';', '[']).next());
        let name = start.and_then(|start| start.rsplit([' ', '*']).next()).unwrap_or_default();
        if names(code).contains(&name) || names(&needed).contains(&name) {
            needed = format!("{helper}\n{needed}");
        }
    }
    needed
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn text_stays_text(text in "(\\PC|[*/?\"\\\\\n]){0,20}") {
            prop_assert!(!remark(&text).contains("*/") && !remark(&text).contains(['\n', '\\']));
            prop_assert!(literal(&text).matches('"').count() == 2 && literal(&text).is_ascii());
        }
    }

    #[test]
    fn only_the_helpers_that_are_used_are_written() {
        let helpers = helpers_for("pin_to(0); /* spin */ puts(\"drain\");");
        assert_eq!(helpers.matches("static ").count(), 2);
        assert!(helpers.find("long need(") < helpers.find("void pin_to("));
    }
}
