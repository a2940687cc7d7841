//! The attribute that turns a function and its rows into a table. `pmucheck-harness` documents it.

mod keys;
mod row;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use row::{Row, as_written};
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, ExprLit, FnArg, Ident, ItemFn, Lit, LitStr, Meta, Token};

/// Registers the `#[test_case]` rows below it. Its arguments are the table's requirements.
#[proc_macro_attribute]
pub fn pmu_case(
    needs: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    expand(needs.into(), item.into()).unwrap_or_else(Error::into_compile_error).into()
}

/// The key of a catalogued fix, checked as those in rows are. It is for keys that stand outside a
/// row.
#[proc_macro]
pub fn fix(key: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let checked = syn::parse::<LitStr>(key)
        .and_then(|key| keys::check(std::slice::from_ref(&key)).map(|()| key));
    checked.map_or_else(Error::into_compile_error, ToTokens::into_token_stream).into()
}

fn take(attributes: &mut Vec<Attribute>, name: &str) -> Vec<Attribute> {
    let (taken, kept) = attributes.drain(..).partition(|attribute| attribute.path().is_ident(name));
    *attributes = kept;
    taken
}

/// The first paragraph of the doc comment.
fn summary(attributes: &[Attribute]) -> String {
    let lines = attributes.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => match &doc.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value().trim().to_owned()),
            _ => None,
        },
        _ => None,
    });
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}

/// `need(a, b)` becomes `need(host, a, b)`, and a bare `need` becomes `need(host)`.
fn check(need: &Expr) -> TokenStream {
    match need {
        Expr::Call(syn::ExprCall { func, args, .. }) => quote!(#func(host, #args)?;),
        bare => quote!(#bare(host)?;),
    }
}

/// `name in items`
fn for_each(input: ParseStream) -> syn::Result<(Ident, Expr)> {
    let name = input.parse()?;
    input.parse::<Token![in]>()?;
    Ok((name, input.parse()?))
}

/// Takes the attribute `name` off the function, and gives what is between its brackets.
fn argument_of(function: &mut ItemFn, name: &str) -> syn::Result<Option<Expr>> {
    take(&mut function.attrs, name).pop().map(|attribute| attribute.parse_args()).transpose()
}

fn rows(function: &mut ItemFn) -> syn::Result<Vec<Row>> {
    let mut rows: Vec<Row> = Vec::new();
    for attribute in take(&mut function.attrs, "test_case") {
        let row = Row { span: attribute.path().span(), ..attribute.parse_args()? };
        if rows.iter().any(|earlier| earlier.name == row.name) {
            return Err(Error::new_spanned(
                attribute,
                format!("two rows are named `{}`: end one with `; \"a name\"`", row.name),
            ));
        }
        rows.push(row);
    }
    if rows.is_empty() {
        return Err(Error::new(
            function.sig.ident.span(),
            "put #[test_case] rows below #[pmu_case]",
        ));
    }
    Ok(rows)
}

fn expand(needs: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let mut function: ItemFn = syn::parse2(item)?;
    let rows = rows(&mut function)?;
    let keys: Vec<LitStr> =
        rows.iter().flat_map(|row| keys::named_in(row.expected.to_token_stream())).collect();
    // The table is still expanded, so that this error does not bring others about unused names.
    let unknown_key = keys::check(&keys).err().map(Error::into_compile_error);
    let each = take(&mut function.attrs, "for_each")
        .pop()
        .map(|attribute| attribute.parse_args_with(for_each))
        .transpose()?;
    let uses = argument_of(&mut function, "uses")?;
    let whether = argument_of(&mut function, "whether")?.map_or(quote!(""), |it| quote!(#it));
    let vouches_for = match argument_of(&mut function, "vouches_for")? {
        Some(trust) => quote!(Some(::harness::Trust::#trust)),
        None => quote!(None),
    };
    let needs: Vec<Expr> =
        Punctuated::<Expr, Token![,]>::parse_terminated.parse2(needs)?.into_iter().collect();
    let checks: Vec<_> = needs.iter().map(check).collect();
    let (name, about) = (&function.sig.ident, summary(&function.attrs));
    let parameters = function.sig.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(typed) => Some((&typed.pat, &typed.ty)),
        FnArg::Receiver(_) => None,
    });
    let (names, types): (Vec<_>, Vec<_>) = parameters.unzip();

    let wanted = names.len().saturating_sub(each.iter().len());
    if let Some(row) = rows.iter().find(|row| row.inputs.len() != wanted) {
        let complaint = format!(
            "`{name}` takes {wanted} from each row, but this row has {} before `=>`",
            row.inputs.len()
        );
        return Err(Error::new(row.span, format!("wrong number of inputs: {complaint}")));
    }

    let (item, label) = match &each {
        Some((item, _)) => {
            (quote!(::core::clone::Clone::clone(&#item),), quote!(&#item.to_string()))
        }
        None => (quote!(), quote!("")),
    };
    let entries = rows.iter().map(|row| {
        let Row { name, written, inputs, expected, span } = row;
        let requirements = as_written(&[needs.clone(), row.own_requirements()].concat());
        let expect = quote_spanned!(expected.span()=> (#expected).into_expect());
        let line = quote_spanned!(*span=> line!());
        quote!(cases.push(table.row(#label, #name, #written, inputs(#item #(#inputs),*), #expect).written_at(file!(), #line, #requirements));)
    });
    let entries = match &each {
        Some((item, items)) => quote!(for #item in #items { #(#entries)* }),
        None => quote!(#(#entries)*),
    };
    let uses = match uses {
        Some(uses) => {
            quote!(Some(|(#(#names,)*): (#(#types,)*)| { use ::harness::Uses::*; #uses }))
        }
        None => quote!(None),
    };
    let has_items = each.is_some();
    // `host` is deliberately visible to `for_each` and to the rows.
    Ok(quote! {
        #unknown_key
        #function

        #[allow(unsafe_code, unused_imports, unused_variables, unused_parens, clippy::unused_unit, clippy::double_parens)]
        const _: () = {
            #[::harness::linkme::distributed_slice(::harness::TABLES)]
            #[linkme(crate = ::harness::linkme)]
            static TABLE: ::harness::Registered =
                ::harness::Registered { suite: env!("CARGO_PKG_NAME"), name: stringify!(#name), has_items: #has_items, add_rows: ADD_ROWS };
            const ADD_ROWS: fn(&::harness::prelude::Host, &mut Vec<::harness::Case>) = |host, cases| {
                use ::harness::Expected as _;
                let inputs = |#(#names: #types),*| (#(#names,)*);
                let table = ::harness::Table {
                    suite: env!("CARGO_PKG_NAME"),
                    name: stringify!(#name),
                    about: #about,
                    needs: |host, (#(#names,)*): (#(#types,)*)| {
                        #(#checks)*
                        Ok(())
                    },
                    uses: #uses,
                    vouches_for: #vouches_for,
                    whether: #whether,
                    body: |(#(#names,)*): (#(#types,)*)| self::#name(#(#names),*),
                };
                #entries
            };
        };
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(item: TokenStream) -> String {
        expand(quote!(), item).unwrap_err().to_string()
    }

    #[test]
    fn an_unknown_key_is_an_error_that_suggests_the_nearest() {
        let expanded = |key| {
            let table =
                quote! { #[test_case(1 => A.since("ibs-group", B).since(#key, C))] fn f(n: u8) {} };
            expand(quote!(), table).unwrap().to_string()
        };
        assert!(!expanded("ibs-min-period").contains("compile_error"));
        assert!(
            expanded("ibs-min-peroid").contains("`ibs-min-peroid`: did you mean `ibs-min-period`?")
        );
    }

    #[test]
    fn a_table_needs_rows_with_distinct_names() {
        assert!(complaint(quote! { fn f() {} }).contains("put #[test_case] rows"));
        assert!(
            complaint(quote! { #[test_case(1 => A)] #[test_case(1 => B)] fn f(n: u8) {} })
                .contains("two rows are named `1`")
        );
    }
}
