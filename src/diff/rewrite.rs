//! Rewrites a diff's sections for some files, and keeps every other byte of it.

use std::collections::{BTreeMap, BTreeSet};

use super::prose::starts_a_commit;
use super::write::{ChangeSet, FileChange, FileDiff, Style};
use super::{Diff, Section};
use crate::base::RelPath;

/// A diff as it is in the user's file.
pub struct SavedDiff<'a> {
    pub bytes: &'a [u8],
    pub diff: &'a Diff,
    pub package: &'a str,
    /// The files of the package that each section is about.
    pub paths: Vec<Vec<RelPath>>,
    pub hashes: Hashes,
}

/// Whether a new section gets git's headers, whose hashes place its hunks exactly.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hashes {
    AsBefore,
    Always,
}

impl SavedDiff<'_> {
    /// The diff with new sections, which take the place and the path prefixes of the old ones. Each of
    /// `steps` is the new change of the section with that index. Each `stale` file gets one section,
    /// for what `changes` do to it.
    pub fn rewritten(
        &self,
        steps: &BTreeMap<usize, FileChange>,
        stale: &BTreeSet<RelPath>,
        changes: &ChangeSet,
    ) -> Vec<u8> {
        let sections = Vec::from_iter(self.diff.sections.iter().zip(&self.paths));
        let old = Vec::from_iter(self.bytes.split_inclusive(|&byte| byte == b'\n'));
        let is_crlf = old.iter().any(|line| line.starts_with(b"@@ -") && line.ends_with(b"\r\n"));
        let mut lines = Vec::from_iter(old.iter().map(|line| line.to_vec()));
        let mut new = Vec::new();
        for (index, (section, paths)) in sections.iter().enumerate() {
            if steps.contains_key(&index) || paths.iter().any(|path| stale.contains(path)) {
                lines[section.lines.clone()].iter_mut().for_each(Vec::clear);
            }
            let Some(change) = steps.get(&index) else { continue };
            let (style, mut text) = (self.style(section, paths, &old), Vec::new());
            let file = FileDiff::of(paths[paths.len() - 1].to_string(), change);
            match &paths[..] {
                [from, _] => {
                    file.write_rename(from.as_str(), &old[section.lines.clone()], &style, &mut text)
                }
                _ if change.changes_anything() => file.write(&style, &mut text),
                _ => {}
            }
            new.push((section.lines.end, text));
        }
        for (path, change) in changes.iter().filter(|(path, _)| stale.contains(path)) {
            // It follows the file's last section, or else the last one that is in the package.
            let in_package = sections.iter().filter(|(_, paths)| !paths.is_empty());
            let last = in_package.max_by_key(|(own, paths)| (paths.contains(path), own.lines.end));
            let ((section, paths), mut text) = (last.unwrap_or(&sections[0]), Vec::new());
            FileDiff::of(path.to_string(), change)
                .write(&self.style(section, paths, &old), &mut text);
            new.push((section.lines.end, text));
        }
        for (end, text) in new {
            let end = &mut lines[end - 1];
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

    /// The number of mails or commits in `bytes` that have a message and no change.
    pub fn mails_without_a_diff(bytes: &[u8]) -> usize {
        let text = String::from_utf8_lossy(bytes);
        let lines = Vec::from_iter(text.lines());
        let mails = lines.split(|line| line.starts_with("From ") && starts_a_commit(line)).skip(1);
        mails
            .filter(|mail| {
                !mail.iter().any(|line| line.starts_with("diff ") || line.starts_with("+++ "))
            })
            .count()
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
        let is_git =
            self.hashes == Hashes::Always || lines[section.lines.start].starts_with(b"diff --git ");
        Style { roots, is_git, has_hints: true }
    }
}
