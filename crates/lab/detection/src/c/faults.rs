//! The small mechanical faults that a file can have.

use crate::c::probes::{PROBE, Probe, Wrap};
use crate::c::syntax::{Source, ancestors, descendants, is_statement, line_of};
use anyhow::Result;
use tree_sitter::Node;

/// Words in the names of locks, barriers and messages. A fault in those needs a race or a reader of
/// the log to show.
const LEFT_ALONE: [&str; 22] = [
    "lock",
    "unlock",
    "trylock",
    "lockdep",
    "mutex",
    "guard",
    "rwsem",
    "down",
    "up",
    "preempt",
    "local_irq",
    "synchronize",
    "barrier",
    "mb",
    "rmb",
    "wmb",
    "relax",
    "might",
    "pr",
    "printk",
    "WARN",
    "BUG",
];
/// Words in the names of macros that declare something, or that need constants.
const NOT_CALLS: [&str; 6] = ["DEFINE", "DECLARE", "HEAD", "CLASS", "assert", "offsetof"];
/// Each operator, and the wrong one that takes its place.
const WRONG_OPERATORS: [(&str, &str); 17] = [
    ("<", "<="),
    ("<=", "<"),
    (">", ">="),
    (">=", ">"),
    ("==", "!="),
    ("!=", "=="),
    ("+", "-"),
    ("-", "+"),
    ("*", "+"),
    ("/", "*"),
    ("<<", ">>"),
    (">>", "<<"),
    ("&", "|"),
    ("+=", "-="),
    ("-=", "+="),
    ("|=", "&="),
    ("&=", "|="),
];

/// One fault.
#[derive(Clone, Debug)]
pub struct Fault {
    pub function: String,
    pub line: usize,
    /// The change, in words.
    pub change: String,
    /// It is reached when its line is, and switches the fault on.
    pub probe: Probe,
}

fn has_word(name: &str, words: &[&str]) -> bool {
    words.iter().any(|word| format!("_{name}_").contains(&format!("_{word}_")))
}

fn on_one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn wrap(node: Node, before: String, after: &str) -> Wrap {
    Wrap { range: node.byte_range(), before, after: after.into() }
}

fn operator(node: Node<'_>) -> Option<&str> {
    Some(node.child_by_field_name("operator")?.kind())
}

/// A change in words, and the wrap that makes it.
type Change = (String, Wrap);

impl Source {
    fn quoted(&self, node: Node) -> String {
        format!("`{}`", on_one_line(self.text_of(node)))
    }

    fn is_call_of(&self, node: Node, words: &[&str]) -> bool {
        let callee =
            node.child_by_field_name("function").filter(|_| node.kind() == "call_expression");
        callee.is_some_and(|callee| has_word(self.text_of(callee), words))
    }

    fn is_left_alone(&self, node: Node) -> bool {
        self.is_call_of(node, &LEFT_ALONE) || self.is_call_of(node, &NOT_CALLS)
    }

    /// Whether the compiler must know the value of `child`, or never computes it.
    fn is_constant_part(&self, child: Node, parent: Node) -> bool {
        match parent.kind() {
            "case_statement" => parent.child_by_field_name("value") == Some(child),
            "declaration" => self.text_of(parent).starts_with("static"),
            kind if kind.starts_with("preproc_") => {
                parent.child_by_field_name("condition") == Some(child)
            }
            kind => [
                "array_declarator",
                "sizeof_expression",
                "subscript_designator",
                "enumerator",
                "gnu_asm_expression",
            ]
            .contains(&kind),
        }
    }

    fn may_change(&self, node: Node) -> bool {
        let children = std::iter::once(node).chain(ancestors(node));
        let is_barred = |(child, parent): (Node, Node)| {
            self.is_constant_part(child, parent) || self.is_left_alone(parent) || parent.is_error()
        };
        !children.zip(ancestors(node)).any(is_barred)
    }

    fn replaced(&self, node: Node, wrong: &str) -> Option<Change> {
        // It is put on one line, where neither a comment to the line's end nor a directive can
        // stand.
        let wrong = Some(on_one_line(wrong))
            .filter(|wrong| !wrong.contains("//") && !wrong.contains('#'))?;
        let change = format!("{} becomes `{wrong}`", self.quoted(node));
        Some((change, wrap(node, format!("({PROBE} ? ({wrong}) : ("), "))")))
    }

    fn with_wrong_operator(&self, node: Node) -> Option<Change> {
        let (left, right) = (node.child_by_field_name("left")?, node.child_by_field_name("right")?);
        let (left, right) = (self.text_of(left), self.text_of(right));
        if operator(node)? == "|" {
            return self.replaced(node, left);
        }
        let (_, wrong) =
            WRONG_OPERATORS.iter().find(|(right, _)| Some(*right) == operator(node))?;
        // The wrong operator may bind more or less tightly than the right one.
        let grouped =
            |text: &str| if text.contains(' ') { format!("({text})") } else { text.into() };
        self.replaced(node, &format!("{} {wrong} {}", grouped(left), grouped(right)))
    }

    fn with_wrong_constant(&self, node: Node) -> Option<Change> {
        let text = self.text_of(node);
        let is_errno = text.starts_with("-E")
            && text[1..].chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit());
        match node.kind() {
            "number_literal" => self.replaced(node, &format!("{text} + 1")),
            "true" | "false" => self.replaced(node, &format!("!{text}")),
            _ if is_errno => self.replaced(node, if text == "-EIO" { "-EINVAL" } else { "-EIO" }),
            _ => None,
        }
    }

    fn changes_of_expression(&self, node: Node) -> Vec<Change> {
        let mut changes: Vec<Change> = self
            .with_wrong_operator(node)
            .into_iter()
            .chain(self.with_wrong_constant(node))
            .collect();
        let parent = node.parent().unwrap_or(node);
        let dropped = || format!("{} is dropped from its condition", self.quoted(node));
        match operator(parent).filter(|own| Some(*own) != operator(node)) {
            Some("&&") => changes.push((dropped(), wrap(node, format!("({PROBE} || ("), "))"))),
            Some("||") => changes.push((dropped(), wrap(node, format!("(!{PROBE} && ("), "))"))),
            _ => {}
        }
        let is_a_choice = matches!(parent.kind(), "if_statement" | "conditional_expression");
        // `a ?: b` has the value of `a` itself.
        let is_tested_only = parent.child_by_field_name("consequence").is_some();
        if is_a_choice && is_tested_only && parent.child_by_field_name("condition") == Some(node) {
            changes.push((
                format!("{} is negated", self.quoted(node)),
                wrap(node, format!("({PROBE} ^ !!("), "))"),
            ));
        }
        changes
    }

    fn can_be_dropped(&self, statement: Node) -> bool {
        let above = ancestors(statement).find(|node| node.kind() != "compound_statement");
        // A function that loses its last `return` has no defined result.
        let is_a_way_out = above.is_some_and(|node| {
            node.kind() == "if_statement" && node.child_by_field_name("alternative").is_none()
        });
        match statement.kind() {
            "expression_statement" => {
                statement.named_child(0).is_some_and(|does| does.kind() != "identifier")
            }
            "return_statement" | "goto_statement" | "break_statement" | "continue_statement" => {
                is_a_way_out
            }
            _ => false,
        }
    }

    fn changes_of(&self, node: Node) -> Vec<Change> {
        let is_whole = !node.has_error() && !self.text_of(node).contains("\n#");
        let is_quiet = || !descendants(node).into_iter().any(|below| self.is_left_alone(below));
        if self.can_be_dropped(node) && self.text_of(node).ends_with(';') && is_quiet() {
            vec![(
                format!("{} is dropped", self.quoted(node)),
                wrap(node, format!("{{ if (!{PROBE}) "), " }"),
            )]
        } else if !node.kind().ends_with("_statement") && node.kind() != "comment" && is_whole {
            let changes = self.changes_of_expression(node);
            if !changes.is_empty() && is_quiet() { changes } else { vec![] }
        } else {
            vec![]
        }
    }
}

/// Every fault that the functions of a file can have.
pub fn faults_in(file: &str, text: &str) -> Result<Vec<Fault>> {
    let (source, mut faults) = (Source::parse(text)?, Vec::new());
    for (function, body) in source.functions() {
        for node in descendants(body) {
            let changes = source.changes_of(node);
            if changes.is_empty() || !source.may_change(node) {
                continue;
            }
            let line = line_of(node);
            // A line is executed even if a condition on it is cut short before the fault.
            let statement = ancestors(node).find(|above| is_statement(*above));
            let statement =
                statement.filter(|statement| line_of(*statement) == line && !is_statement(node));
            for (change, wrap) in changes {
                let wraps = statement.map(Wrap::in_front_of).into_iter().chain([wrap]).collect();
                let probe =
                    Probe { file: file.into(), lines: line..node.end_position().row + 2, wraps };
                faults.push(Fault { function: function.into(), line, change, probe });
            }
        }
    }
    Ok(faults)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::c::probes::wrapped;
    use std::process::Command;
    use test_case::test_case;

    #[test_case("return a < b;" => vec!["`a < b` becomes `a <= b`"])]
    #[test_case("return a | FLAG;" => vec!["`a | FLAG` becomes `a`"])]
    #[test_case("return -EINVAL;" => vec!["`-EINVAL` becomes `-EIO`"])]
    #[test_case("g(2);" => vec!["`g(2);` is dropped", "`2` becomes `2 + 1`"])]
    #[test_case("if (a) return;" => vec!["`(a)` is negated", "`return;` is dropped"])]
    #[test_case("return a && b;" => vec!["`a` is dropped from its condition", "`b` is dropped from its condition"])]
    #[test_case("perf_clock(a);" => vec!["`perf_clock(a);` is dropped"]; "a clock is no lock")]
    #[test_case("mutex_lock(a + 1); smp_mb(); pr_info(1); guard(rcu)();" => Vec::<String>::new())]
    #[test_case("if (WARN_ON_ONCE(a > 1)) {}" => Vec::<String>::new())]
    #[test_case("static int a = 1; int b[2]; switch (a) { case 3: break; }" => Vec::<String>::new())]
    fn changes(body: &str) -> Vec<String> {
        let faults = faults_in("f.c", &format!("int f(void) {{ {body} }}")).unwrap();
        faults.into_iter().map(|fault| fault.change).collect()
    }

    /// All the faults are compiled in at once. With none switched on the result is right, and each
    /// changes it.
    #[test]
    fn each_fault_is_there_only_when_it_is_switched_on() {
        let function = "int f(int a) {\n int r = 4;\n if (a > 1 && a != 5)\n r += a | 8;\n else\n \
                        r = -a;\n return r;\n}\n";
        let faults = faults_in("f.c", function).unwrap();
        let program = format!(
            "#include <stdio.h>\nint on;\n#define PMUCHECK_PROBE(n) (on == (n))\n{}\nint \
             main(void) {{ for (on = -1; on < {}; on++) printf(\"%d %d %d\\n\", f(1), f(2), \
             f(5)); }}",
            wrapped(function, faults.iter().map(|fault| &fault.probe).enumerate()),
            faults.len()
        );
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("f.c"), program).unwrap();
        lab::command::output(Command::new("cc").arg("f.c").current_dir(folder.path())).unwrap();
        let printed = lab::command::output(&mut Command::new(folder.path().join("a.out"))).unwrap();
        let results: Vec<&str> = printed.lines().collect();
        assert_eq!((results[0], faults.len()), ("-1 14 -5", 13));
        assert!(results[1..].iter().all(|result| *result != results[0]), "{printed}");
    }
}
