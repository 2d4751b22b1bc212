//! Tables in Markdown.

/// The first row is the header. The cells must be [`escaped`].
pub fn table(rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut text = String::new();
    for row in rows {
        let rule = if text.is_empty() {
            format!("|{}\n", "---|".repeat(row.len()))
        } else {
            String::new()
        };
        text += &format!("| {} |\n{rule}", row.join(" | "));
    }
    text
}

/// Names and reasons hold users' text, which must not turn into markup.
pub fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        c if "\\`*_[]<>|&~#$".contains(c) => format!("\\{c}"),
        c if c.is_control() => " ".into(),
        c => c.into(),
    };
    text.chars().map(escape).collect()
}
