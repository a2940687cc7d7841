//! Parses a file of the kernel's without its preprocessor.

use anyhow::{Context, Result};
use std::ops::Range;
use tree_sitter::{Node, Parser, Tree};

/// Macros that stand where C has no place for a name.
const ANNOTATIONS: [&str; 18] = [
    "__init",
    "__exit",
    "__initconst",
    "__initdata",
    "__always_inline",
    "__user",
    "__percpu",
    "__rcu",
    "__iomem",
    "__read_mostly",
    "__ro_after_init",
    "__weak",
    "__maybe_unused",
    "__cold",
    "noinline",
    "noinstr",
    "notrace",
    "asmlinkage",
];

/// A parsed file.
pub struct Source {
    /// The file, with what would confuse the parser blanked out. Every byte keeps its place.
    text: String,
    tree: Tree,
}

/// The end of the parenthesised list that starts at `from`, after any spaces.
fn end_of_list(text: &[u8], from: usize) -> Option<usize> {
    let open = from + text[from..].iter().take_while(|byte| **byte == b' ').count();
    let mut depth = 0;
    let closes_the_list = |byte: &u8| {
        depth += i32::from(*byte == b'(') - i32::from(*byte == b')');
        depth == 0
    };
    (text.get(open) == Some(&b'('))
        .then(|| text[open..].iter().position(closes_the_list))?
        .map(|len| open + len + 1)
}

/// Plain C with the same shape as the macro `name` and its arguments, if it needs a stand-in.
fn stand_in(name: &str) -> Option<&'static str> {
    match name {
        _ if name.contains("for_each") || name.starts_with("scoped_") => Some("for(;;)"),
        _ if name.starts_with("SYSCALL_DEFINE") => Some("int syscall()"),
        "__free" | "__acquires" | "__releases" | "__must_hold" => Some(""),
        _ => None,
    }
}

fn as_plain_c(source: &str) -> String {
    let mut text = source.as_bytes().to_vec();
    let mut start = 0;
    while start < text.len() {
        let len = text[start..]
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_')
            .count();
        let name = String::from_utf8_lossy(&text[start..start + len]).into_owned();
        let annotation = ANNOTATIONS.contains(&name.as_str()).then_some(("", start + len));
        let replacement =
            annotation.or_else(|| stand_in(&name).zip(end_of_list(&text, start + len)));
        if let Some((plain, end)) = replacement.filter(|(plain, _)| plain.len() <= len) {
            text[start..end]
                .iter_mut()
                .filter(|byte| **byte != b'\n')
                .for_each(|byte| *byte = b' ');
            text[start..start + plain.len()].copy_from_slice(plain.as_bytes());
        }
        start += len.max(1);
    }
    String::from_utf8_lossy(&text).into_owned()
}

/// The line that a node starts on, counting from 1.
pub fn line_of(node: Node) -> usize {
    node.start_position().row + 1
}

/// A node's parent, its grandparent, and so on.
pub fn ancestors(node: Node) -> impl Iterator<Item = Node> {
    std::iter::successors(node.parent(), Node::parent)
}

/// A node and all that is below it, in the order of the text.
pub fn descendants(node: Node) -> Vec<Node> {
    let (mut found, mut pending) = (Vec::new(), vec![node]);
    while let Some(next) = pending.pop() {
        found.push(next);
        pending.extend(next.named_children(&mut next.walk()).collect::<Vec<_>>().into_iter().rev());
    }
    found
}

/// Whether a node is a statement or a declaration that runs, and that a probe can stand in front
/// of.
pub fn is_statement(node: Node) -> bool {
    let parent = node.parent().map_or("", |parent| parent.kind());
    match node.kind() {
        "declaration" => parent == "compound_statement",
        "compound_statement" | "case_statement" | "labeled_statement" => false,
        kind => kind.ends_with("_statement"),
    }
}

impl Source {
    pub fn parse(source: &str) -> Result<Self> {
        let (text, mut parser) = (as_plain_c(source), Parser::new());
        parser.set_language(&tree_sitter_c::LANGUAGE.into())?;
        Ok(Self { tree: parser.parse(&text, None).context("the parser gave up")?, text })
    }

    pub fn text(&self, range: Range<usize>) -> &str {
        &self.text[range]
    }

    pub fn text_of(&self, node: Node) -> &str {
        self.text(node.byte_range())
    }

    /// Each function's name and body.
    pub fn functions(&self) -> Vec<(&str, Node<'_>)> {
        let is_outermost = |node: &Node| {
            node.kind() == "function_definition"
                && ancestors(*node).all(|above| above.kind() != "function_definition")
        };
        let named = |function| {
            let declarators = std::iter::successors(Some(function), |node: &Node| {
                node.child_by_field_name("declarator")
            });
            Some((self.text_of(declarators.last()?), function.child_by_field_name("body")?))
        };
        descendants(self.tree.root_node())
            .into_iter()
            .filter(is_outermost)
            .filter_map(named)
            .collect()
    }

    /// The innermost statement that has a part of this line, unless that is only a comment.
    pub fn statement_at(&self, line: usize) -> Option<Node<'_>> {
        let has_line = |node: &Node| (line_of(*node)..=node.end_position().row + 1).contains(&line);
        let (_, body) = self
            .functions()
            .into_iter()
            .find(|(_, body)| body.parent().is_some_and(|all| has_line(&all)))?;
        let mut tokens = descendants(body.parent()?);
        tokens.retain(|node| node.child_count() == 0 && has_line(node));
        if !tokens.is_empty() && tokens.iter().all(|token| token.kind() == "comment") {
            return None;
        }
        let statements: Vec<Node> =
            descendants(body).into_iter().filter(|node| is_statement(*node)).collect();
        let starting_here = statements.iter().find(|node| line_of(**node) == line);
        // A function's head is executed whenever its first statement is.
        starting_here
            .or_else(|| statements.iter().rfind(|node| has_line(node)))
            .or(statements.first())
            .copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const FILE: &str = "static int __init f(char __user *p)
{
    for_each_thing(t,
                   &all) {
        g(t,
          1);
    }
    return 0;
}
SYSCALL_DEFINE1(call, int, n) { scoped_guard (rcu) h(n); }
";

    #[test]
    fn the_kernels_macros_parse() {
        let source = Source::parse(FILE).unwrap();
        assert!(!source.tree.root_node().has_error());
        assert_eq!(
            source.functions().iter().map(|(name, _)| *name).collect::<Vec<_>>(),
            ["f", "syscall"]
        );
    }

    #[test]
    fn a_line_belongs_to_its_innermost_statement() {
        let source = Source::parse(FILE).unwrap();
        let starts = [1, 4, 6, 8, 11].map(|line| source.statement_at(line).map(line_of));
        assert_eq!(starts, [Some(3), Some(3), Some(5), Some(8), None]);
        let source = Source::parse("void f(void)\n{\n\t/* why */\n\n\tg(); /* how */\n}").unwrap();
        let starts = [3, 5].map(|line| source.statement_at(line).map(line_of));
        assert_eq!(starts, [None, Some(5)]);
    }

    proptest! {
        #[test]
        fn blanking_moves_no_byte_and_no_line(text in "(for_each_x|__init|__free|é|[() \n;a]){0,30}") {
            let line_ends = |text: &str| text.match_indices('\n').map(|(at, _)| at).collect::<Vec<_>>();
            let plain = as_plain_c(&text);
            prop_assert_eq!((plain.len(), line_ends(&plain)), (text.len(), line_ends(&text)));
        }
    }
}
