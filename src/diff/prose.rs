//! Tells the prose around a diff from lines that carry a change, which must not be skipped.

use super::{Section, SectionKind};
use crate::edit::Hunk;

/// Whether a mail or a commit of `git log` starts here. Its message may hold anything.
pub fn starts_a_commit(line: &str) -> bool {
    let is_hash = |word: &str| word.len() >= 7 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let first_word = line.strip_prefix("commit ").unwrap_or(line).split(' ').next();
    line.starts_with("From ") || line.starts_with("From: ") || first_word.is_some_and(is_hash)
}

/// The index of the first line that looks like a change, among those between `hunk` and the next
/// file.
pub fn stray_change<'a>(hunk: &Hunk, lines: impl Iterator<Item = &'a str>) -> Option<usize> {
    // `- note` is a bullet, unless this file has lines that start with one space.
    let starts_with_one_space = |line: &str| {
        line[1..].starts_with(' ') && !line[2..].starts_with([' ', '\n']) && line.len() > 2
    };
    let may_be_bullet = !hunk.lines.iter().any(|line| starts_with_one_space(line));
    let (mut after_context, mut after_prose) = (false, false);
    for (index, line) in lines.take_while(|line| !starts_a_commit(line)).enumerate() {
        let is_bullet =
            || starts_with_one_space(line) && (after_prose || (may_be_bullet && !after_context));
        match line.as_bytes() {
            b"-- " | b"--" => break,
            // `git format-patch --attach` ends the diff with a MIME boundary.
            _ if line.starts_with("--------------")
                && line.ends_with("--")
                && line.contains(char::is_alphanumeric) =>
            {
                break;
            }
            [b'-', b'-', b'-', rule @ ..] if rule.iter().all(|&byte| byte == b'-') => {
                after_prose = true
            }
            [b'-', b'-', ..] | [b'+', b'+', ..] if after_prose => {}
            [b'+' | b'-', ..] if !is_bullet() => return Some(index),
            [b' ', ..] => after_context = true,
            [] | [b'\\', ..] => {}
            _ => after_prose = true,
        }
    }
    None
}

/// Whether a hunk of `diff -c`, or of `diff` with no options, starts here.
pub fn starts_another_format(line: &str, next: &str) -> bool {
    let is_lines = |text: &str| text.split(',').all(|number| number.parse::<u32>().is_ok());
    let is_command =
        line.split_once(['a', 'c', 'd']).is_some_and(|(old, new)| is_lines(old) && is_lines(new));
    (line == "***************" && next.starts_with("*** "))
        || (is_command && next.starts_with(['<', '>']))
}

/// The two names of a line such as `Files a and b differ`, which begins with `start`.
pub fn differing<'a>(line: &'a str, start: &str) -> Option<(&'a str, &'a str)> {
    line.strip_prefix(start)?.strip_suffix(" differ")?.split_once(" and ")
}

/// The file that a line of `diff -r` names instead of giving its change.
pub fn mention(line: &str) -> Option<Section> {
    let (name, kind) = if let Some(place) = line.strip_prefix("Only in ") {
        let (folder, name) = place.split_once(": ")?;
        (format!("{}/{name}", folder.trim_end_matches('/')), SectionKind::Text)
    } else if let Some((_, name)) = differing(line, "Symbolic links ") {
        (name.to_owned(), SectionKind::Link)
    } else if let Some((_, name)) = differing(line, "Files ") {
        (name.to_owned(), SectionKind::Text)
    } else {
        let (_, other) = line.strip_prefix("File ")?.split_once(" while file ")?;
        (other.split_once(" is a ")?.0.to_owned(), SectionKind::Text)
    };
    Some(Section { to: Some(name), kind, ..Section::default() })
}
