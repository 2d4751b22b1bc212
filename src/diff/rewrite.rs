//! Changes what a diff does to some files, and keeps every other byte of it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::write::{FileDiff, Style};
use super::{Diff, Section};
use crate::base::RelPath;
use crate::tree::Content;

/// A diff as the user keeps it.
pub struct SavedDiff<'a> {
    pub bytes: &'a [u8],
    pub diff: &'a Diff,
    pub package: &'a str,
    /// The files of the package that each section is about.
    pub paths: Vec<Vec<RelPath>>,
}

impl SavedDiff<'_> {
    /// The diff with new sections for the `stale` files, in the place of their old ones and with paths
    /// spelled like those. `files` has both sides of each file that the new diff changes.
    pub fn rewritten(
        &self,
        mut stale: BTreeSet<RelPath>,
        files: &BTreeMap<RelPath, [Option<Rc<Content>>; 2]>,
    ) -> Vec<u8> {
        let sections = Vec::from_iter(self.diff.sections.iter().zip(&self.paths));
        let is_stale =
            |paths: &[RelPath], stale: &BTreeSet<_>| paths.iter().any(|path| stale.contains(path));
        // A rename is about two files.
        while let Some((_, paths)) = sections.iter().find(|(_, paths)| {
            is_stale(paths, &stale) && !paths.iter().all(|path| stale.contains(path))
        }) {
            stale.extend(paths.iter().cloned());
        }
        let mut lines: Vec<_> =
            self.bytes.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect();
        let is_crlf = lines.iter().any(|line| line.starts_with(b"@@ -") && line.ends_with(b"\r\n"));
        let styles = Vec::from_iter(
            sections.iter().map(|(section, paths)| self.style(section, paths, &lines)),
        );
        for (section, _) in sections.iter().filter(|(_, paths)| is_stale(paths, &stale)) {
            lines[section.lines.clone()].iter_mut().for_each(Vec::clear);
        }
        for (path, sides) in files.iter().filter(|(path, _)| stale.contains(path)) {
            let last = |is_wanted: &dyn Fn(&[RelPath]) -> bool| {
                (0..sections.len())
                    .filter(|&index| is_wanted(sections[index].1))
                    .max_by_key(|&index| sections[index].0.lines.end)
            };
            let index = last(&|paths| paths.contains(path))
                .or_else(|| last(&|paths| !paths.is_empty()))
                .unwrap_or(0);
            let (end, mut text) = (&mut lines[sections[index].0.lines.end - 1], Vec::new());
            FileDiff::of(path.to_string(), sides).write(&styles[index], &mut text);
            end.extend((!end.is_empty() && !end.ends_with(b"\n")).then_some(b'\n'));
            for line in text.split_inclusive(|&byte| byte == b'\n') {
                let is_plain = is_crlf && !line.ends_with(b"\r\n");
                end.extend(if is_plain {
                    [&line[..line.len() - 1], b"\r\n"].concat()
                } else {
                    line.to_vec()
                });
            }
        }
        lines.concat()
    }

    fn style(&self, section: &Section, paths: &[RelPath], lines: &[Vec<u8>]) -> Style {
        let root = |name: &Option<String>| {
            paths
                .iter()
                .find_map(|path| name.as_ref()?.strip_suffix(path.as_str()))
                .map(str::to_owned)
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
        Style {
            roots,
            is_git: lines[section.lines.start].starts_with(b"diff --git "),
            has_evidence: true,
        }
    }
}
