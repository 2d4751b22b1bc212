//! Merges one file's changes into the new release: into the same file, or into those that the code
//! has moved to.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use serde::Serialize;

use crate::base::{RelPath, Result};
use crate::edit::{
    AnchoredChange, Document, LineMerge, Merge, Merged, NoPlace, Similarity, Splice,
    StatementChange, StatementDiff, Statements, imports_for, nearest, only,
};
use crate::tree::{Tree, text_of};

/// The share of a file's lines that another must have to count as the same file, renamed.
const SAME_FILE: f32 = 0.5;

/// A file of the new release, and the changes that belong in it.
pub struct MergedFile {
    pub before: Document,
    pub merged: Merged,
}

impl MergedFile {
    pub fn after(&self) -> String {
        Splice::render(self.before.text(), &self.merged.splices)
    }
}

/// Why a change cannot be carried over, and the three texts that the user must merge.
#[derive(Clone, Default, Serialize)]
pub struct Conflict {
    pub reason: String,
    /// The lines in the old release, as they are and as the edit leaves them.
    pub base: String,
    pub ours: String,
    /// The closest lines in the new release, and the number of the first.
    pub theirs: String,
    pub line: Option<usize>,
}

impl Conflict {
    pub fn because(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), ..Self::default() }
    }
}

/// The result of merging one file's changes.
pub struct MergeResult {
    /// The file's path in the new release.
    pub path: RelPath,
    pub files: BTreeMap<RelPath, MergedFile>,
    /// The changes that found no place, as splices of the old file, and the first one's conflict.
    pub unplaced: Option<(Vec<Splice>, Conflict)>,
}

/// The changes to one file of the old release, to be merged into the new release.
pub struct FileMerge<'a> {
    pub path: &'a RelPath,
    pub base: &'a Document,
    pub ours: &'a str,
    /// The lines that may be the anchor of an insertion.
    pub quotes: Range<usize>,
    pub old: &'a dyn Tree,
    pub new: &'a dyn Tree,
}

/// Another file that a change belongs in, and the change as placed there.
type Moved = (RelPath, Statements, Merged);

impl FileMerge<'_> {
    /// `home` is the file that the patch would open in the new release.
    pub fn run(&self, home: &RelPath) -> Result<MergeResult> {
        let result = self.merge_into(home)?;
        if (result.unplaced.is_some() || !self.new.has(home))
            && let Some(renamed) = self.renamed(home)?
        {
            return self.merge_into(&renamed);
        }
        Ok(result)
    }

    fn statements(&self, file: Document) -> Statements {
        Statements::new(file, self.path.is_python())
    }

    fn merge_into(&self, home: &RelPath) -> Result<MergeResult> {
        let later = self.statements(text_of(&self.new.read_if_file(home)?));
        let lines = LineMerge::new(self.base.text(), self.ours, later.file.text());
        let Some(splices) = lines.clean().filter(|_| self.new.has(home)) else {
            return self.merge_each_change(home, &later, &lines);
        };
        if splices.is_empty() {
            // Upstream has every change. Only the slower merge finds the text that shows so.
            let result = self.merge_each_change(home, &later, &lines)?;
            let agrees = result.files.values().all(|file| file.merged.splices.is_empty());
            if agrees && result.unplaced.is_none() {
                return Ok(result);
            }
        }
        let file =
            MergedFile { before: later.file.clone(), merged: Merged { splices, made: None } };
        Ok(MergeResult { path: home.clone(), files: [(home.clone(), file)].into(), unplaced: None })
    }

    fn merge_each_change(
        &self,
        home: &RelPath,
        later: &Statements,
        lines: &LineMerge,
    ) -> Result<MergeResult> {
        let base = self.statements(self.base.clone());
        let ours = self.statements(Document::exact(self.ours));
        let diff = StatementDiff { base: &base, ours: &ours, quotes: self.quotes.clone() };
        let (mut files, mut unplaced, mut conflict) = (BTreeMap::new(), Vec::new(), None);
        // The other files that changes went to, and the code that each of them got.
        let mut moved = BTreeMap::<_, (Statements, String)>::new();
        for change in diff.changes() {
            let added = match diff.place(&change, later, Some(lines)) {
                Ok(merged) => add(&mut files, home, &later.file, merged),
                Err(why) => {
                    self.elsewhere(&diff, &change, why, home)?.and_then(|(path, file, merged)| {
                        add(&mut files, &path, &file.file, merged)?;
                        moved.entry(path).or_insert((file, String::new())).1 += &change.splice.text;
                        Ok(())
                    })
                }
            };
            if let Err(reason) = added {
                conflict
                    .get_or_insert_with(|| self.conflict(reason, &change.parts[0], &later.file));
                unplaced.extend(change.parts.into_iter().map(|part| part.splice));
            }
        }
        for (path, (file, code)) in moved.iter().filter(|_| self.path.is_python()) {
            let own = &mut files.get_mut(path).expect("code has moved there").merged.splices;
            let all = imports_for(code, &ours, file).into_iter().chain(own.iter().cloned());
            *own = Splice::joined(all.collect()).unwrap_or_else(|| own.clone());
        }
        let breaks_a_block = |file: &MergedFile| !diff.keeps_blocks(&file.before, &file.after());
        if let Some((path, _)) = files.iter().find(|(_, file)| breaks_a_block(file)) {
            let reason =
                format!("upstream has new statements in a block of {path} that it changes");
            let parts = Vec::from_iter(diff.changes().into_iter().flat_map(|change| change.parts));
            conflict.get_or_insert_with(|| self.conflict(reason, &parts[0], &later.file));
            unplaced = parts.into_iter().map(|part| part.splice).collect();
            files.clear();
        }
        let unplaced = conflict.map(|conflict| (unplaced, conflict));
        Ok(MergeResult { path: home.clone(), files, unplaced })
    }

    /// The file that is new in this release and has most of this one's lines, if `home` does not.
    fn renamed(&self, home: &RelPath) -> Result<Option<RelPath>> {
        let own: HashSet<_> =
            self.base.iter().map(str::trim).filter(|line| line.len() > 12).collect();
        let share = |path| -> Result<f32> {
            let file = text_of(&self.new.read_if_file(path)?);
            let lines: HashSet<_> = file.iter().map(str::trim).collect();
            Ok(lines.intersection(&own).count() as f32 / own.len().max(1) as f32)
        };
        if share(home)? >= SAME_FILE / 2.0 {
            return Ok(None);
        }
        let (files, mut found) = (self.new.files()?, Vec::new());
        let is_new = |path: &&RelPath| path.extension() == home.extension() && !self.old.has(path);
        for path in files.iter().filter(is_new) {
            found.extend((share(path)? >= SAME_FILE).then_some(path));
        }
        if found.len() > 1 {
            found.retain(|path| path.name() == home.name());
        }
        Ok(only(found).cloned())
    }

    /// The only other file in which a change has a place, or else the reason for the conflict.
    fn elsewhere(
        &self,
        diff: &StatementDiff,
        change: &StatementChange,
        why: NoPlace,
        home: &RelPath,
    ) -> Result<Result<Moved, String>> {
        let scope = self.base.scope_of(&self.base.span(&change.parts[0].anchor));
        let mut found = Vec::new();
        if why == NoPlace::Gone {
            let candidates = self.files_that_gained(&change.parts[0], scope)?;
            for (path, file) in candidates.into_iter().filter(|(path, _)| path != home) {
                let file = self.statements(file);
                found.extend(diff.place(change, &file, None).map(|merged| (path, file, merged)));
            }
        }
        // A file with a def of the same name is preferred, and then a file of the same name.
        let rank = |(path, later, _): &Moved| {
            (scope.is_some_and(|name| later.file.defines(name)), path.name() == self.path.name())
        };
        let best = found.iter().map(rank).max();
        found.retain(|file| Some(rank(file)) == best);
        Ok(Err(match (found.len(), why) {
            (1, _) => return Ok(Ok(found.remove(0))),
            (2.., _) => {
                let paths: Vec<_> = found.iter().map(|(path, ..)| path.as_str()).collect();
                format!("its lines now stand in {}", paths.join(" and in "))
            }
            (_, NoPlace::Ambiguous) => format!("its lines now stand more than once in {home}"),
            _ if !self.new.has(home) => format!("{home} is gone, and no other file took its lines"),
            _ => format!("upstream has changed the same lines of {home}"),
        }))
    }

    /// The files that have gained the def that `change` is in, or the longest line of its anchor.
    /// A file that already had it only holds similar code, such as another engine's copy.
    fn files_that_gained(
        &self,
        change: &AnchoredChange,
        scope: Option<&str>,
    ) -> Result<Vec<(RelPath, Document)>> {
        let lines = self.base.slice(&change.anchor).lines().map(str::trim);
        let line = lines.max_by_key(|line| line.len()).unwrap_or_default();
        let similarity = if scope.is_none() { Similarity::SameFile } else { Similarity::OtherFile };
        // Searching the text first saves parsing most files.
        let top = scope.and_then(|name| name.split('.').next()).unwrap_or_default();
        let has_def = |file: &Document| {
            scope.is_some_and(|name| file.text().contains(top) && file.defines(name))
        };
        let had_it = |later: &Document| {
            has_def(later)
                || (later.text().contains(line)
                    && Merge { base: self.base, later, similarity }.find(&change.anchor).is_ok())
        };
        let (paths, mut found) = (self.new.files()?.into_iter(), Vec::new());
        for path in paths.filter(|path| path.extension() == self.path.extension()) {
            let file = text_of(&self.new.read_if_file(&path)?);
            if (file.text().contains(line) || has_def(&file))
                && !had_it(&text_of(&self.old.read_if_file(&path)?))
            {
                found.push((path, file));
            }
        }
        Ok(found)
    }

    fn conflict(&self, reason: String, change: &AnchoredChange, later: &Document) -> Conflict {
        let shown = self.base.span(&(change.anchor.start.saturating_sub(1)..change.anchor.end + 1));
        let Range { start, end } = change.splice.range;
        let shown = shown.start.min(start)..shown.end.max(end);
        let base = &self.base.text()[shown.clone()];
        let theirs = nearest(later.text(), base).map(|(_, bytes)| bytes);
        Conflict {
            reason,
            base: base.to_owned(),
            ours: Splice::render(base, [&change.splice.clone().moved(-(shown.start as isize))]),
            line: theirs.as_ref().map(|bytes| later.index(bytes.start) + 1),
            theirs: theirs.map_or("", |bytes| &later.text()[bytes]).to_owned(),
        }
    }
}

/// Adds a placed change to those of its file, unless it overlaps one of them.
fn add(
    files: &mut BTreeMap<RelPath, MergedFile>,
    path: &RelPath,
    before: &Document,
    change: Merged,
) -> Result<(), String> {
    let empty = || MergedFile { before: before.clone(), merged: Merged::default() };
    let all = &mut files.entry(path.clone()).or_insert_with(empty).merged;
    all.splices = Splice::joined([all.splices.clone(), change.splices].concat())
        .ok_or_else(|| format!("two of its changes now fall on the same lines of {path}"))?;
    all.made = change.made.or(all.made.take());
    Ok(())
}
