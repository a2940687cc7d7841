//! Small pieces of sentences.

/// Such as `1 row` or `2 rows`.
pub fn counted(count: usize, singular: &str, plural: &str) -> String {
    format!("{count} {}", if count == 1 { singular } else { plural })
}

/// Such as `1 row` or `2 rows`.
pub fn rows(count: usize) -> String {
    counted(count, "row", "rows")
}

/// `title` and then the items with commas between them, in lines that fit a wide terminal. Nothing,
/// if there are none.
pub fn wrapped_list<T: AsRef<str>>(title: &str, items: impl IntoIterator<Item = T>) -> String {
    const WIDTH: usize = 120;
    let items: Vec<String> =
        items.into_iter().map(|item| report::text::one_line(item.as_ref())).collect();
    if items.is_empty() {
        return String::new();
    }
    let (mut text, mut line) = (String::new(), format!("{title}:"));
    for item in items {
        if line.len() + item.len() + 2 > WIDTH {
            text += &format!("{line}\n");
            line = " ".into();
        }
        line += &format!(" {item},");
    }
    line.pop();
    format!("{text}{line}\n")
}
