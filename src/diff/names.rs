//! File names as diffs write them.

const DAYS: [&str; 7] = ["Mon ", "Tue ", "Wed ", "Thu ", "Fri ", "Sat ", "Sun "];

/// The two names of a `diff --git` line. Names may contain spaces, so the line is split where both
/// halves name the same file, or else after `moved`, the source of a rename or a copy.
pub fn git_names(names: &str, moved: Option<&str>) -> Option<[String; 2]> {
    let tail = |name: &'_ str| name.split_once('/').map(|(_, tail)| tail.to_owned());
    let splits =
        || names.match_indices(' ').map(|(space, _)| (&names[..space], &names[space + 1..]));
    let is_right = |&(from, to): &(&str, &str)| match moved {
        Some(moved) => from.ends_with(moved.trim_start_matches('"')),
        None => from == to || tail(from).is_some_and(|tail_of_from| Some(tail_of_from) == tail(to)),
    };
    let usual = || splits().find(|(_, to)| to.trim_start_matches('"').starts_with("b/"));
    let (from, to) = splits().take(64).find(is_right).or_else(usual).or_else(|| splits().next())?;
    Some([from, to].map(unquoted))
}

/// The name on a `---` or `+++` line, and the time that may follow it. `None` for `/dev/null`.
pub fn name_and_time(field: &str) -> (Option<String>, &str) {
    // A pasted diff has one space or several for the tab.
    let mut spaces = field.match_indices(' ').map(|(space, _)| space);
    let end = (field.find('\t'))
        .or_else(|| spaces.find(|&space| is_time(&field[space + 1..])))
        .or_else(|| field.find("  "));
    let (name, time) = field.split_at(end.unwrap_or(field.len()));
    (Some(name.trim_end()).filter(|name| *name != "/dev/null").map(unquoted), time)
}

/// Whether `text` starts as GNU's `2026-02-02 10:00` or BSD's `Mon Feb  2 10:00` do.
fn is_time(text: &str) -> bool {
    let shape: String =
        text.chars().take(16).map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
    shape == "0000-00-00 00:00"
        || (DAYS.iter().any(|day| text.starts_with(day)) && shape.ends_with("0 00:00"))
}

/// Whether it is the Unix epoch in some time zone, which `diff -N` gives to a missing file.
pub fn is_epoch(time: &str) -> bool {
    let days = [
        ["1970-01-01 ", ""],
        ["1969-12-31 ", ""],
        ["Jan  1 ", " 1970"],
        ["Jan 1 ", " 1970"],
        ["Dec 31 ", " 1969"],
    ];
    days.iter().any(|parts| parts.iter().all(|part| time.contains(part)))
}

/// Git writes unusual names as C strings, with octal escapes for bytes past ASCII.
fn unquoted(name: &str) -> String {
    let Some(mut rest) = name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) else {
        return name.to_owned();
    };
    let mut bytes = Vec::new();
    while let Some((plain, escape)) = rest.split_once('\\') {
        bytes.extend(plain.bytes());
        let octal = escape.get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok());
        let (byte, length) = match (octal, escape.bytes().next()) {
            (Some(byte), _) => (byte, 3),
            (None, Some(b'"')) => (b'"', 1),
            // Whatever else is escaped cannot be in a package's path, and is refused there.
            _ => (b'\\', 0),
        };
        bytes.push(byte);
        rest = &escape[length..];
    }
    bytes.extend(rest.bytes());
    String::from_utf8_lossy(&bytes).into_owned()
}
