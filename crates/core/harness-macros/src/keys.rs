//! Checks the keys of fixes while a suite is compiled.
//!
//! The catalogue is read behind Cargo's back, so that editing it rebuilds no suite. A key that is
//! removed while a row still names it is caught by the next build of that suite, and by the
//! runner's tests.

use proc_macro2::{TokenStream, TokenTree};
use syn::{Error, LitStr};

/// The literal first argument of each call of `since` or `may_meet` in `tokens`.
pub(crate) fn named_in(tokens: TokenStream) -> Vec<LitStr> {
    let mut keys = Vec::new();
    let mut follows_since = false;
    for token in tokens {
        if let TokenTree::Group(group) = &token {
            let first_argument = group.stream().into_iter().next().filter(|_| follows_since);
            keys.extend(
                first_argument.and_then(|argument| syn::parse2::<LitStr>(argument.into()).ok()),
            );
            keys.extend(named_in(group.stream()));
        }
        follows_since =
            matches!(&token, TokenTree::Ident(name) if name == "since" || name == "may_meet");
    }
    keys
}

/// Fails at the first of `keys` that the catalogue lacks.
pub(crate) fn check(keys: &[LitStr]) -> syn::Result<()> {
    let Some(first) = keys.first() else { return Ok(()) };
    let entries = catalogue::read_directory(&catalogue::source_directory())
        .map_err(|cause| Error::new(first.span(), cause))?;
    for literal in keys {
        let key = literal.value();
        if !entries.iter().any(|fix| fix.key == key) {
            let nearest = catalogue::nearest_key(&entries, &key).unwrap_or_default();
            let message = format!(
                "no fix has the key `{key}`: did you mean `{nearest}`? If not, add it in \
                 fixtures/fixes"
            );
            return Err(Error::new(literal.span(), message));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use quote::quote;

    #[test]
    fn every_literal_key_of_a_row_is_found() {
        let row = quote!(if old {
            "a".since("first", "b").since("second", f("c"))
        } else {
            x.since(computed(), "d")
        });
        assert_eq!(
            named_in(row).iter().map(LitStr::value).collect::<Vec<_>>(),
            ["first", "second"]
        );
    }
}
