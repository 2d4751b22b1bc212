//! Rewrites a series for a new order of its patches, and keeps its comments and options.

use std::collections::{BTreeMap, HashSet};
use std::path::{Component, Path, PathBuf};

use itertools::Itertools;

use crate::base::Finding;
use crate::patch::{Patch, real_path, series_line};

/// A patch of the new order.
pub enum Listed<'a> {
    Old(&'a str),
    /// Its line.
    New(String),
}

/// An entry, with the comments right above it.
#[derive(Clone, Default)]
struct Entry<'a> {
    comments: Vec<&'a str>,
    line: String,
    patches: Vec<&'a Patch>,
}

/// `patches` are those that the series' `text` gives, and `folder` is its own. The ones that are
/// neither in `order` nor `dropped` stay behind the entry that they follow.
pub fn rewritten(
    text: &str,
    folder: &Path,
    patches: &[Patch],
    (order, dropped): (&[Listed], &HashSet<&str>),
    notes: &mut Vec<Finding>,
) -> String {
    let rank = |patch: &Patch| {
        order.iter().position(|one| matches!(one, Listed::Old(name) if *name == patch.name))
    };
    let is_dropped = |patch: &Patch| dropped.contains(patch.name());
    // The lines that keep their place, and between them `None` for the place of an entry that moves.
    let (mut layout, mut moving) =
        (Vec::<Option<String>>::new(), BTreeMap::<usize, Vec<String>>::new());
    let mut last = None;
    for entry in entries(text, patches) {
        let ranks = entry.patches.iter().filter_map(|patch| rank(patch)).collect_vec();
        let is_whole = ranks.array_windows().all(|[one, next]| one + 1 == *next)
            && (entry.patches.iter().all(|patch| is_dropped(patch))
                || !entry.patches.iter().any(|patch| is_dropped(patch)));
        let parts = if is_whole { vec![entry] } else { spelled_out(entry, folder, notes) };
        for Entry { comments, mut line, patches } in parts {
            if !patches.is_empty() && patches.iter().all(|patch| is_dropped(patch)) {
                if comments.is_empty() && !line.contains(" #") {
                    continue;
                }
                // Its comments would seem to be about the next one.
                line.insert_str(0, "# dropped: ");
            }
            let lines = comments.into_iter().map(String::from).chain([line]);
            if let Some(rank) = patches.iter().find_map(|patch| rank(patch)) {
                layout.push(None);
                last = Some(rank);
            } else if patches.is_empty() || patches.iter().any(|patch| is_dropped(patch)) {
                layout.extend(lines.map(Some));
                last = None;
                continue;
            }
            match last {
                Some(rank) => moving.entry(rank).or_default().extend(lines),
                None => layout.extend(lines.map(Some)),
            }
        }
    }
    // A new patch follows the entry before it, or else comes before the first.
    let mut first = Vec::new();
    for (rank, listed) in order.iter().enumerate() {
        let Listed::New(line) = listed else { continue };
        moving
            .range_mut(..rank)
            .next_back()
            .map_or(&mut first, |(_, lines)| lines)
            .push(line.clone());
    }
    let (mut moving, mut lines) = (moving.into_values(), Vec::new());
    for place in layout {
        match place {
            Some(line) => lines.push(line),
            None => lines.extend(first.drain(..).chain(moving.next().into_iter().flatten())),
        }
    }
    lines.iter().chain(&first).flat_map(|line| [line, "\n"]).collect()
}

/// Every line is in one. Comments at the very top are taken to be about the series, and stand by
/// themselves, unless other entries have comments too.
fn entries<'a>(text: &'a str, patches: &'a [Patch]) -> Vec<Entry<'a>> {
    let (mut all, mut comments) = (Vec::<Entry>::new(), Vec::new());
    let alone = |line: &str| Entry { line: line.into(), ..Entry::default() };
    for (number, line) in (1..).zip(text.lines()) {
        let own = patches
            .iter()
            .filter(|patch| patch.lines.last().is_some_and(|entry| entry.at.line == number));
        let patches = own.collect_vec();
        let is_comment = |line: &str| line.trim_start().starts_with('#');
        if is_comment(line) {
            comments.push(line);
        } else if patches.is_empty() {
            all.extend(comments.drain(..).chain([line]).map(alone));
        } else {
            all.push(Entry { comments: std::mem::take(&mut comments), line: line.into(), patches });
        }
    }
    all.extend(comments.into_iter().map(alone));
    if let [first, rest @ ..] = &mut all[..]
        && rest.iter().all(|one| one.comments.is_empty())
    {
        let top = std::mem::take(&mut first.comments);
        all.splice(..0, top.into_iter().map(alone));
    }
    all
}

/// An entry for each patch of a folder or a nested series. That file is not changed, as other sets may use it.
fn spelled_out<'a>(entry: Entry<'a>, folder: &Path, notes: &mut Vec<Finding>) -> Vec<Entry<'a>> {
    let name = entry.patches[0].lines.last().map_or("", |line| &line.name);
    notes.push(Finding::note("series", format!("the patches of {name} are now listed one by one, since they no longer stand as it has them")));
    let (mut comments, own) =
        (entry.comments, entry.patches[0].lines.last().map_or("", |line| line.at.text()));
    comments.extend(own.find(" #").map(|start| own[start..].trim()));
    let each = entry.patches.into_iter().map(|patch| Entry {
        comments: std::mem::take(&mut comments),
        line: line_of(patch, folder),
        patches: vec![patch],
    });
    each.collect()
}

/// One line that gives a patch the options of all the lines that name it.
pub fn line_of(patch: &Patch, folder: &Path) -> String {
    let words = patch.lines.iter().rev().flat_map(|line| &line.words).map(String::as_str);
    line(patch.name(), patch.path.as_deref(), folder, words)
}

/// The line of a series in `folder` that names a patch's `file`, or else the built-in `name`.
pub fn line<'a>(
    name: &str,
    file: Option<&Path>,
    folder: &Path,
    options: impl IntoIterator<Item = &'a str>,
) -> String {
    let name = file.map_or(name.into(), |file| relative(file, folder).display().to_string());
    series_line(&name, options.into_iter().collect_vec())
}

/// The way to `file` from `folder`. The file itself may be a link.
fn relative(file: &Path, folder: &Path) -> PathBuf {
    let file = real_path(file.parent().unwrap_or(file)).join(file.file_name().unwrap_or_default());
    let shared = file.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(file.components().skip(shared)).collect()
}
