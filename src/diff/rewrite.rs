//! Rewrites a diff's sections for some files, and keeps every other byte of it.

use std::collections::BTreeSet;

use super::write::{ChangeSet, FileDiff, Style};
use super::{Diff, Section};
use crate::base::RelPath;

/// A diff as it is in the user's file.
pub struct SavedDiff<'a> {
    pub bytes: &'a [u8],
    pub diff: &'a Diff,
    pub package: &'a str,
    /// The files of the package that each section is about.
    pub paths: Vec<Vec<RelPath>>,
}

impl SavedDiff<'_> {
    /// The diff with new sections for the `stale` files, which take the place and the path prefixes
    /// of their old ones. `changes` is everything that the new diff is to do.
    pub fn rewritten(&self, mut stale: BTreeSet<RelPath>, changes: &ChangeSet) -> Vec<u8> {
        let sections = Vec::from_iter(self.diff.sections.iter().zip(&self.paths));
        let is_stale =
            |paths: &[RelPath], stale: &BTreeSet<_>| paths.iter().any(|path| stale.contains(path));
        // A rename is about two files, and both are rewritten if either is.
        while let Some((_, paths)) = sections.iter().find(|(_, paths)| {
            is_stale(paths, &stale) && !paths.iter().all(|path| stale.contains(path))
        }) {
            stale.extend(paths.iter().cloned());
        }
        let old = Vec::from_iter(self.bytes.split_inclusive(|&byte| byte == b'\n'));
        let is_crlf = old.iter().any(|line| line.starts_with(b"@@ -") && line.ends_with(b"\r\n"));
        let mut lines = Vec::from_iter(old.iter().map(|line| line.to_vec()));
        for (section, _) in sections.iter().filter(|(_, paths)| is_stale(paths, &stale)) {
            lines[section.lines.clone()].iter_mut().for_each(Vec::clear);
        }
        for (path, change) in changes.iter().filter(|(path, _)| stale.contains(path)) {
            // It follows the file's last section, or else the last one that is in the package.
            let in_package = sections.iter().filter(|(_, paths)| !paths.is_empty());
            let last = in_package.max_by_key(|(own, paths)| (paths.contains(path), own.lines.end));
            let (section, paths) = last.unwrap_or(&sections[0]);
            let (end, mut text) = (&mut lines[section.lines.end - 1], Vec::new());
            FileDiff::of(path.to_string(), change)
                .write(&self.style(section, paths, &old), &mut text);
            end.extend((!end.is_empty() && !end.ends_with(b"\n")).then_some(b'\n'));
            for line in text.split_inclusive(|&byte| byte == b'\n') {
                end.extend(line);
                if is_crlf && !line.ends_with(b"\r\n") {
                    end.insert(end.len() - 1, b'\r');
                }
            }
        }
        lines.concat()
    }

    fn style(&self, section: &Section, paths: &[RelPath], lines: &[&[u8]]) -> Style {
        let root = |name: &Option<String>| {
            paths
                .iter()
                .find_map(|path| Some(name.as_ref()?.strip_suffix(path.as_str())?.to_owned()))
        };
        let other_side = |root: &str, [from, to]: [&str; 2]| {
            root.strip_prefix(from).map_or(root.to_owned(), |rest| format!("{to}{rest}"))
        };
        let roots = match [root(&section.from), root(&section.to)] {
            [Some(from), Some(to)] => [from, to],
            [Some(from), None] => [from.clone(), other_side(&from, ["a/", "b/"])],
            [None, Some(to)] => [other_side(&to, ["b/", "a/"]), to],
            [None, None] => ["a", "b"].map(|side| format!("{side}/{}/", self.package)),
        };
        let is_git = lines[section.lines.start].starts_with(b"diff --git ");
        Style { roots, is_git, has_hints: true }
    }
}
