//! Suggests where a missing file may have moved to.

use std::collections::{BTreeSet, HashMap, HashSet};

use aho_corasick::AhoCorasick;

use super::history::EditId;
use super::outcome::PatchReport;
use super::planner::Planner;
use crate::base::{Error, RelPath, Result};
use crate::edit::MAX_MATCHES;
use crate::tree::{Tree, text_of};

/// The most files that are suggested for one edit.
const MAX_CANDIDATES: usize = 8;

/// An edit whose file is missing.
pub struct Missing {
    pub author: EditId,
    pub paths: Vec<RelPath>,
    pub anchors: Vec<String>,
}

impl Planner<'_> {
    /// Whether a missing file, which had this text, seems to be at a path that no patch touches:
    /// a file there has its name or its size, and most of its code.
    pub(super) fn has_moved(&mut self, path: &RelPath, text: &str) -> Result<bool> {
        if self.sizes.is_empty() {
            let files = self.tree.files()?.into_iter();
            self.sizes = files.map(|file| (self.tree.size(&file), file)).collect();
        }
        let lines = text.lines().map(str::trim);
        let code = Vec::from_iter(lines.filter(|line| !line.is_empty() && !line.starts_with('#')));
        for (size, other) in self.sizes.iter().filter(|(_, other)| !self.files.contains_key(other))
        {
            if other.name() == path.name() || *size == Some(text.len() as u64) {
                let file = text_of(&self.tree.read_if_file(other)?);
                let theirs = HashSet::<_>::from_iter(file.iter().map(str::trim));
                if 2 * code.iter().filter(|line| theirs.contains(*line)).count() > code.len() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

/// For each missing file, suggests the files that contain its edit's anchor or have its name. The
/// tree is read once, however many are missing.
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
        // A file that contains an anchor ranks above one that only has the name.
        let holding = edit.anchors.iter().filter_map(|anchor| holders.get(anchor.as_str()));
        let named = edit.paths.iter().filter_map(|path| by_name.get(path.name()));
        let holding = BTreeSet::from_iter(holding.flatten().copied());
        let named = BTreeSet::from_iter(named.flatten().copied());
        let ranked = holding.intersection(&named).chain(holding.difference(&named));
        let ranked = ranked.chain(named.difference(&holding)).take(MAX_CANDIDATES);
        reports[edit.author.patch].edits[edit.author.edit].candidates =
            ranked.map(|&file| file.clone()).collect();
    }
    Ok(())
}

/// For each anchor, the files that contain it. Only files with a missing one's extension are read.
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
    let types: HashSet<_> =
        missing.iter().flat_map(|edit| &edit.paths).map(RelPath::extension).collect();
    for file in files.iter().filter(|file| types.contains(&file.extension())) {
        let Some(content) = tree.read_if_file(file)? else { continue };
        let hits: HashSet<_> =
            searcher.find_overlapping_iter(&content.bytes).map(|hit| hit.pattern()).collect();
        for anchor in hits.into_iter().map(|hit| anchors[hit]) {
            let found = holders.entry(anchor).or_default();
            if found.len() < MAX_MATCHES
                && memchr::memmem::find(&content.bytes, anchor.as_bytes()).is_some()
            {
                found.push(file);
            }
        }
    }
    Ok(holders)
}
