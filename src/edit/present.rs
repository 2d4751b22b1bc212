//! Decides whether an edit or a hunk is already applied.
//!
//! Finding its new text proves that if the text [has clear ends](is_pinned), and nothing else in
//! its scope [resembles](look_alikes) the old text.

use std::collections::HashSet;
use std::ops::Range;

use super::document::Document;
use super::splice::{Splice, common_lines};
use crate::base::whole_lines;
use crate::python::defined_name;

/// Whether `old` and `new` start or end with the same non-blank line.
pub fn has_context(old: &str, new: &str) -> bool {
    let (head, tail) = common_lines(old, new);
    [&old[..head], &old[old.len() - tail..]].iter().any(|lines| !lines.trim().is_empty())
}

/// Whether `new`, found `at` these bytes, shows where `old` began and ended. An end with no context
/// must be the end of a line, or `= 5` would match in `= 500`. If the edit deletes lines there, it
/// must be the end of the file, or those lines may still follow.
pub fn is_pinned(text: &str, at: &Range<usize>, old: &str, new: &str) -> bool {
    let ((head, tail), changes) = (common_lines(old, new), Splice::between(old, new));
    let lines = whole_lines(text, at);
    let is_pinned = |context: usize, beside: &str, beyond: &str, change: Option<&Splice>| {
        let deletes =
            |one: &Splice| one.text.lines().count() < old[one.range.clone()].lines().count();
        context > 0
            || (beside.trim().is_empty() && (beyond.is_empty() || !change.is_some_and(deletes)))
    };
    is_pinned(head, &text[lines.start..at.start], &text[..lines.start], changes.first())
        && is_pinned(tail, &text[at.end..lines.end], &text[lines.end..], changes.last())
}

/// Whether `offset` is in the middle of a name or a number.
pub fn splits_a_word(text: &str, offset: usize) -> bool {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (before, after) = text.split_at(offset);
    let is_fraction = before.ends_with(|c: char| c.is_ascii_digit()) && after.starts_with('.');
    is_fraction || (before.ends_with(is_word) && after.starts_with(is_word))
}

/// The lines that have a letter or a digit, without their indentation.
pub fn code(text: &str) -> HashSet<&str> {
    text.lines().map(str::trim).filter(|line| line.contains(char::is_alphanumeric)).collect()
}

/// The lines in `among`, and outside `except`, that start code which resembles `old` and lacks the
/// change. Each may be the place that the edit was meant for, which upstream has since reworded.
pub fn look_alikes(
    document: &Document,
    among: Range<usize>,
    except: &Range<usize>,
    [old, new]: [&str; 2],
) -> impl Iterator<Item = usize> {
    let (height, old, new) = (old.lines().count() + 2, code(old), code(new));
    let (removed, added, context) = (&old - &new, &new - &old, &old & &new);
    let starts = (among.start..among.end.min(document.count())).filter(move |line| {
        !except.contains(line) && old.contains(document.slice(&(*line..line + 1)).trim())
    });
    starts.filter(move |&line| {
        let end = if line < except.start { except.start.min(line + height) } else { line + height };
        let here = code(document.slice(&(line..end)));
        let lacking = Vec::from_iter(context.difference(&here));
        let is_alike = match (removed.is_empty(), removed.is_subset(&here)) {
            (true, _) => 2 * lacking.len() <= context.len(),
            (false, true) => lacking.len() <= (context.len() / 2).max(1),
            (false, false) if removed.is_disjoint(&here) => lacking.is_empty() && context.len() > 1,
            (false, false) => lacking.is_empty() && !context.is_empty(),
        };
        let has_the_change = !added.is_empty() && added.is_subset(&here);
        is_alike && !has_the_change && lacking.iter().all(|line| defined_name(line).is_none())
    })
}
