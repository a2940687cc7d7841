use proc_macro2::{Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, LitStr, Token};

/// `inputs => expected`, and perhaps `; "a name"`.
pub(crate) struct Row {
    /// The last part of the id. It comes from the inputs alone, so editing other rows or the
    /// expectation keeps it.
    pub name: String,
    /// The inputs as text.
    pub written: String,
    pub inputs: Vec<Expr>,
    pub expected: Expr,
    /// Where the compiler should point at mistakes.
    pub span: Span,
}

/// Splits `CamelCase` and anything that is not a letter or a digit.
fn push_words(text: &str, words: &mut Vec<String>) {
    for part in text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|part| !part.is_empty()) {
        let is_camel = part.starts_with(|c: char| c.is_ascii_uppercase())
            && part.contains(|c: char| c.is_ascii_lowercase());
        let mut word = String::new();
        for c in part.chars() {
            if is_camel && c.is_ascii_uppercase() && !word.is_empty() {
                word.push('_');
            }
            word.push(c.to_ascii_lowercase());
        }
        words.push(word);
    }
}

fn name_words(tokens: TokenStream, words: &mut Vec<String>) {
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        let starts_path =
            matches!(tokens.peek(), Some(TokenTree::Punct(next)) if next.as_char() == ':');
        match token {
            TokenTree::Group(group) => name_words(group.stream(), words),
            TokenTree::Punct(punct) if punct.as_char() == '-' => words.push("minus".into()),
            TokenTree::Punct(_) => {}
            // `flag::PINNED` and `PINNED` name a row alike, and so do `1_000` and `1000`.
            TokenTree::Ident(_) if starts_path => {}
            TokenTree::Literal(number) if !number.to_string().starts_with('"') => {
                push_words(&number.to_string().replace('_', ""), words)
            }
            other => push_words(&other.to_string(), words),
        }
    }
}

/// Expressions as text, without the spaces that the compiler puts between tokens.
pub(crate) fn as_written(expressions: &[Expr]) -> String {
    let spaced: Vec<String> =
        expressions.iter().map(|expression| expression.to_token_stream().to_string()).collect();
    let pairs = [(" :: ", "::"), (" . ", "."), (" (", "("), ("& [", "&["), (" ,", ",")];
    pairs.iter().fold(spaced.join(", "), |text, (from, to)| text.replace(from, to))
}

impl Row {
    /// The arguments of each `.needs(..)` after its expected value.
    pub fn own_requirements(&self) -> Vec<Expr> {
        let (mut found, mut expression) = (Vec::new(), &self.expected);
        while let Expr::MethodCall(call) = expression {
            found.splice(0..0, call.args.iter().filter(|_| call.method == "needs").cloned());
            expression = &call.receiver;
        }
        found
    }
}

impl Parse for Row {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let (start, mut inputs) = (input.span(), Vec::<Expr>::new());
        while !input.peek(Token![=>]) {
            if input.is_empty() || input.peek(Token![;]) {
                return Err(Error::new(
                    start,
                    "this row has no `=>`: write its inputs, then `=>`, then the right result",
                ));
            }
            if !inputs.is_empty() && !input.peek(Token![,]) {
                return Err(
                    input.error("expected `,` between inputs, or `=>` before the right result")
                );
            }
            if !inputs.is_empty() {
                input.parse::<Token![,]>()?;
            }
            inputs.push(input.parse()?);
        }
        input.parse::<Token![=>]>()?;
        let expected = input.parse()?;
        let mut words = Vec::new();
        if input.parse::<Option<Token![;]>>()?.is_some() {
            push_words(&input.parse::<LitStr>()?.value(), &mut words);
        } else {
            inputs.iter().for_each(|input| name_words(input.to_token_stream(), &mut words));
        }
        let written = as_written(&inputs);
        Ok(Self { name: words.join("_"), written, inputs, expected, span: start })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use test_case::test_case;

    #[test_case("Op, 0x8f => Refused(EINVAL)" => "op_0x8f")]
    #[test_case("ThreshCmp, 1_000 => 1" => "thresh_cmp_1000")]
    #[test_case("flag::EXCLUDE_USER | PINNED, -1 => X" => "exclude_user_pinned_minus_1")]
    #[test_case("\"format/l3missonly\" => X" => "format_l3missonly")]
    #[test_case("f(1) => X; \"A second event\"" => "a_second_event")]
    #[test_case("=> Holds" => "")]
    fn names(row: &str) -> String {
        syn::parse_str::<Row>(row).unwrap().name
    }
}
