//! Says why an edit does not fit, and where to look.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use aho_corasick::AhoCorasick;

use super::draft::Author;
use crate::edit::{Lines, Miss, Outline, TextOp, nearest, regions};
use crate::error::{Error, ErrorKind, Result};
use crate::outcome::{Closest, EditReport, Outcome, PatchReport, Place};
use crate::path::RelPath;
use crate::target::Tree;

/// More suggestions than this help nobody.
const MOST_CANDIDATES: usize = 8;
/// Nor do more places, and each costs memory in a run with many failures.
const MOST_PLACES: usize = 200;

pub fn not_text(path: &RelPath) -> EditReport {
    EditReport::because(Outcome::Unsupported, format!("{path} is not UTF-8 text"))
}

pub fn missed_edit(
    path: &RelPath,
    text: &str,
    op: &TextOp,
    within: &[String],
    miss: Miss,
) -> EditReport {
    let no_anchor = miss == Miss::NoAnchor;
    let mut report = missed(path, text, &op.anchors(), within, miss);
    if let (TextOp::Replace { one_of, .. }, Some(reason), true) =
        (op, &mut report.reason, no_anchor)
    {
        let news = one_of.iter().map(|one| &one.new).filter(|new| !new.trim().is_empty());
        if let Some(at) =
            news.filter_map(|new| memchr::memmem::find(text.as_bytes(), new.as_bytes())).next()
        {
            let line = Lines::of(text).index(at) + 1;
            *reason += &format!(
                "; `new` stands at line {line}, and if that is this edit, say so with `already-contains`"
            );
        }
    }
    report
}

pub fn missed(
    path: &RelPath,
    text: &str,
    anchors: &[Cow<str>],
    within: &[String],
    miss: Miss,
) -> EditReport {
    let scope = if within.is_empty() {
        path.to_string()
    } else {
        format!("`{}` of {path}", within.join("` or `"))
    };
    match miss {
        Miss::Unworkable(reason) => EditReport::because(Outcome::Unsupported, reason),
        Miss::NoAnchor => EditReport {
            closest: closest(text, within, anchors),
            ..EditReport::because(Outcome::AnchorMissing, format!("the text is not in {scope}"))
        },
        Miss::NoScope(names) => {
            let reason = format!("{path} has no class or def `{}`", names.join("` or `"));
            EditReport {
                closest: closest_scope(text, &names),
                ..EditReport::because(Outcome::AnchorMissing, reason)
            }
        }
        Miss::TooFew { found, wanted } => {
            let reason = format!("{scope} has {found} of the {wanted} matches that are needed");
            EditReport::because(Outcome::AnchorMissing, reason)
        }
        Miss::TooMany { found, wanted } => {
            let (lines, outline) = (Lines::of(text), Outline::of(text));
            let place = |&at: &usize| Place {
                line: lines.index(at) + 1,
                within: outline.enclosing(at).map(|scope| outline.full_name(scope)),
            };
            let reason = format!("{scope} has {} matches, where {wanted} should be", found.len());
            let places = found.iter().take(MOST_PLACES).map(place).collect();
            EditReport { places, ..EditReport::because(Outcome::Ambiguous, reason) }
        }
    }
}

/// The text most like any of `anchors`. The scope is searched first, but the anchor may have left it.
pub fn closest(text: &str, within: &[String], anchors: &[Cow<str>]) -> Option<Closest> {
    let mut areas =
        if within.is_empty() { Vec::new() } else { regions(text, within).unwrap_or_default() };
    areas.push(0..text.len());
    let found = areas.iter().flat_map(|area| {
        anchors.iter().filter_map(move |anchor| {
            let (likeness, found) = nearest(&text[area.clone()], anchor)?;
            Some((likeness, area.start + found.start..area.start + found.end, anchor))
        })
    });
    let (_, range, anchor) =
        found.reduce(|best, next| if next.0 > best.0 { next } else { best })?;
    let line = Lines::of(text).index(range.start) + 1;
    Some(Closest { line, text: text[range].to_owned(), anchor: anchor.to_string() })
}

/// The class or def whose full name is most like any of `names`.
fn closest_scope(text: &str, names: &[String]) -> Option<Closest> {
    let outline = Outline::of(text);
    let all: String =
        outline.scopes().iter().map(|scope| outline.full_name(scope) + "\n").collect();
    let found = closest(&all, &[], &names.iter().map(Cow::from).collect::<Vec<_>>())?;
    let line = Lines::of(text).index(outline.scopes().get(found.line - 1)?.header) + 1;
    Some(Closest { line, ..found })
}

/// An edit whose file is missing.
pub struct Missing {
    pub author: Author,
    pub paths: Vec<RelPath>,
    pub anchors: Vec<String>,
}

/// Names, for each missing file, the files that have its edit's anchor or its name. The tree is
/// read once, however many are missing.
pub fn suggest_files(
    tree: &dyn Tree,
    missing: &[Missing],
    reports: &mut [PatchReport],
) -> Result<()> {
    let failed =
        |edit: &&Missing| reports[edit.author.patch].edits[edit.author.edit].outcome.is_failure();
    let missing: Vec<_> = missing.iter().filter(failed).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let files = tree.files()?;
    let holders = holders(tree, &files, &missing)?;
    let mut by_name: HashMap<&str, Vec<&RelPath>> = HashMap::new();
    files.iter().for_each(|file| by_name.entry(file.name()).or_default().push(file));
    for edit in missing {
        let mut scores: BTreeMap<&RelPath, i32> = BTreeMap::new();
        for file in edit.anchors.iter().filter_map(|anchor| holders.get(anchor.as_str())).flatten()
        {
            scores.insert(file, 2);
        }
        for file in edit.paths.iter().filter_map(|path| by_name.get(path.name())).flatten() {
            *scores.entry(file).or_default() |= 1;
        }
        let mut ranked: Vec<_> = scores.into_iter().collect();
        ranked.sort_by_key(|(_, score)| -score);
        reports[edit.author.patch].edits[edit.author.edit].candidates =
            ranked.into_iter().take(MOST_CANDIDATES).map(|(file, _)| file.clone()).collect();
    }
    Ok(())
}

/// For each anchor, files that hold it, among those of the same types as the missing ones.
fn holders<'a>(
    tree: &dyn Tree,
    files: &'a [RelPath],
    missing: &[&'a Missing],
) -> Result<HashMap<&'a str, Vec<&'a RelPath>>> {
    let anchors =
        missing.iter().flat_map(|edit| &edit.anchors).filter(|anchor| !anchor.trim().is_empty());
    let anchors: Vec<&String> = anchors.collect::<HashSet<_>>().into_iter().collect();
    let mut holders: HashMap<&str, Vec<&RelPath>> = HashMap::new();
    if anchors.is_empty() {
        return Ok(holders);
    }
    // Each is looked for by the start of its longest line, which keeps the automaton small.
    let keys = anchors.iter().map(|anchor| {
        let line = anchor.lines().map(str::trim).max_by_key(|line| line.len()).unwrap_or_default();
        &line.as_bytes()[..line.len().min(64)]
    });
    let searcher = AhoCorasick::new(keys).map_err(Error::refused)?;
    let extension = |path: &'a RelPath| Path::new(path.as_str()).extension();
    let types: HashSet<_> = missing.iter().flat_map(|edit| &edit.paths).map(extension).collect();
    for file in files.iter().filter(|file| types.contains(&extension(file))) {
        let content = match tree.read(file) {
            Ok(Some(content)) => content,
            Err(error) if error.kind() != ErrorKind::Refused => return Err(error),
            _ => continue,
        };
        let hits: HashSet<_> =
            searcher.find_overlapping_iter(&content.bytes).map(|hit| hit.pattern()).collect();
        for anchor in hits.into_iter().map(|hit| anchors[hit]) {
            let found = holders.entry(anchor).or_default();
            if found.len() < MOST_PLACES
                && memchr::memmem::find(&content.bytes, anchor.as_bytes()).is_some()
            {
                found.push(file);
            }
        }
    }
    Ok(holders)
}
