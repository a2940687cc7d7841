//! Coverage as pages to browse.

use crate::cover::gcov::{Counts, Coverage, tally};
use anyhow::Result;
use html_escape::{encode_double_quoted_attribute, encode_text};
use std::fs;
use std::path::Path;

const STYLE: &str = "body { font-family: sans-serif; margin: 2em } td, th { padding: 0 .6em; \
                     text-align: right }
td:first-child, th:first-child { text-align: left } table { border-collapse: collapse }
.code td { font: 13px monospace; color: #555 } .code td:last-child { text-align: left; \
                     white-space: pre; color: #000 }
.hit { background: #dfd } .missed { background: #fcc } a { color: inherit }";

fn page(title: &str, body: &str) -> String {
    let title = encode_text(title);
    format!(
        "<!doctype html>\n<meta \
         charset=\"utf-8\">\n<title>{title}</title>\n<style>{STYLE}</style>\n<h1>{title}</h1>\
         \n{body}"
    )
}

fn listing(source: &str, counts: &Counts) -> String {
    let unreached = counts.functions.iter().filter(|(_, count)| **count == 0);
    let links: Vec<String> = unreached
        .map(|((line, name), _)| format!("<a href=\"#{line}\">{}</a>", encode_text(name)))
        .collect();
    let mut html = format!(
        "<details><summary>{} functions never ran</summary>{}</details>\n",
        links.len(),
        links.join(", ")
    );
    html += "<table class=\"code\">\n";
    for (line, text) in (1..).zip(source.lines()) {
        let (class, count) = match counts.lines.get(&line) {
            None => ("", String::new()),
            Some(0) => ("missed", "never".into()),
            Some(count) => ("hit", count.to_string()),
        };
        html += &format!(
            "<tr id=\"{line}\" class=\"{class}\"><td>{line}<td>{count}<td>{}\n",
            encode_text(text)
        );
    }
    html + "</table>\n"
}

/// Writes `index.html`, and a page for each file of `tree` that has counts.
pub fn write(coverage: &Coverage, title: &str, tree: &Path, folder: &Path) -> Result<()> {
    let mut index = "<table>\n<tr><th>File<th>Lines<th>Executed<th>\n".to_owned();
    for (file, counts) in coverage {
        let (name, (hit, all)) = (file.replace('/', "-") + ".html", tally(&counts.lines));
        fs::write(
            folder.join(&name),
            page(file, &listing(&fs::read_to_string(tree.join(file))?, counts)),
        )?;
        let link = format!(
            "<a href=\"{}\">{}</a>",
            encode_double_quoted_attribute(&name),
            encode_text(file)
        );
        index += &format!(
            "<tr><td>{link}<td>{all}<td>{hit}<td><meter value=\"{hit}\" max=\"{all}\"></meter>\n"
        );
    }
    Ok(fs::write(folder.join("index.html"), page(title, &(index + "</table>\n")))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_marked_and_stay_text() {
        let html = listing(
            "a < b\n</table>\nc",
            &Counts { lines: [(1, 3), (2, 0)].into(), ..Counts::default() },
        );
        assert!(html.contains("class=\"hit\"><td>1<td>3<td>a &lt; b\n"), "{html}");
        assert!(html.contains("class=\"missed\"><td>2<td>never<td>&lt;/table&gt;\n"), "{html}");
    }
}
