//! Merges one file's changes into the new release: into the same file, or into those that the code
//! has moved to. Whatever it proposes must pass [`verify`], or is a conflict.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use itertools::Itertools;
use serde::Serialize;

use super::verify::{MergedText, Objection, changes_code, verify};
use crate::base::{RelPath, Result};
use crate::edit::{
    AnchoredChange, Document, LineMerge, Merge, NoPlace, Similarity, Splice, StatementChange,
    StatementDiff, Statements, imports_for, nearest, only,
};
use crate::tree::{Tree, text_of};

/// The share of a file's lines that another must have to count as the same file, renamed.
const SAME_FILE: f32 = 0.5;

/// A file of the new release, and the changes that belong in it.
#[derive(Clone)]
pub struct MergedFile {
    pub before: Document,
    /// Sorted and disjoint. There are none if it has the changes already.
    pub splices: Vec<Splice>,
}

impl MergedFile {
    pub fn after(&self) -> String {
        Splice::render(self.before.text(), &self.splices)
    }
}

type MergedFiles = BTreeMap<RelPath, MergedFile>;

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
    pub files: MergedFiles,
    /// The changes that found no place, as splices of the old file, and the first one's conflict.
    pub unplaced: Option<(Vec<Splice>, Conflict)>,
    pub notes: Vec<String>,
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

/// A change, and where it is proposed to go.
struct Placed<'a> {
    change: &'a StatementChange,
    path: RelPath,
    file: MergedFile,
}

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

    /// Judges `files` as the result of our change from the base to `ours`.
    fn judge(
        &self,
        ours: &str,
        home: &RelPath,
        files: &MergedFiles,
    ) -> Result<Vec<String>, Objection> {
        let files = files.iter().sorted_by_key(|(path, _)| *path != home);
        let files =
            files.map(|(path, file)| (path, file.before.text(), file.after())).collect_vec();
        let files = files.iter().map(|(path, theirs, result)| MergedText { path, theirs, result });
        verify(self.path, [self.base.text(), ours], &files.collect_vec())
    }

    fn merge_into(&self, home: &RelPath) -> Result<MergeResult> {
        let later = self.statements(text_of(&self.new.read_if_file(home)?));
        let lines = LineMerge::new(self.base.text(), self.ours, later.file.text());
        let Some(splices) = lines.clean().filter(|_| self.new.has(home)) else {
            return self.merge_each_change(home, &later, &lines);
        };
        let files = [(home.clone(), MergedFile { before: later.file.clone(), splices })].into();
        let objection = match self.judge(self.ours, home, &files) {
            Ok(notes) => {
                return Ok(MergeResult { path: home.clone(), files, unplaced: None, notes });
            }
            Err(objection) => objection,
        };
        let mut result = self.merge_each_change(home, &later, &lines)?;
        // No line is in dispute, so this tells the user more than that a change found no place.
        result
            .unplaced
            .iter_mut()
            .for_each(|(_, conflict)| conflict.reason = objection.reason.clone());
        Ok(result)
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
        let (changes, mut placed, mut unplaced) = (diff.changes(), Vec::new(), Vec::new());
        let unchanged = MergedFile { before: later.file.clone(), splices: Vec::new() };
        let untouched = MergedFiles::from([(home.clone(), unchanged.clone())]);
        for change in &changes {
            let found = match self.place(&diff, change, (home, later), Some(lines), &untouched) {
                Ok(splices) => Ok((home.clone(), MergedFile { splices, ..unchanged.clone() })),
                Err(why) => self.elsewhere(&diff, change, why, home, &untouched)?,
            };
            match found {
                Ok((path, file)) => placed.push(Placed { change, path, file }),
                Err(reason) => unplaced.push((change, reason)),
            }
        }
        let judged = |placed: &[&Placed]| {
            let files = self.assemble(placed, &ours, home, untouched.clone())?;
            let splices =
                placed.iter().map(|one| &one.change.splice).sorted_by_key(|one| one.range.start);
            let notes = self.judge(&Splice::render(self.base.text(), splices), home, &files);
            notes.map(|notes| (files, notes)).map_err(|objection| objection.reason)
        };
        let (files, notes) = judged(&placed.iter().collect_vec()).unwrap_or_else(|_| {
            // The changes to one def stand or fall together, and leave those to the others merged.
            let (mut accepted, mut best) = (Vec::new(), (untouched.clone(), Vec::new()));
            for (_, group) in
                &placed.iter().chunk_by(|one| self.base.scope_of(&one.change.splice.range))
            {
                let group = group.collect_vec();
                match judged(&[&accepted[..], &group].concat()) {
                    Ok(result) => (accepted, best) = ([accepted, group].concat(), result),
                    Err(reason) => {
                        unplaced.extend(group.iter().map(|one| (one.change, reason.clone())))
                    }
                }
            }
            best
        });
        unplaced.sort_by_key(|(change, _)| change.splice.range.start);
        let conflict = unplaced
            .first()
            .map(|(change, reason)| self.conflict(reason.clone(), &change.parts[0], &later.file));
        let parts =
            unplaced.iter().flat_map(|(change, _)| &change.parts).map(|part| part.splice.clone());
        let unplaced = conflict.map(|conflict| (parts.collect(), conflict));
        Ok(MergeResult { path: home.clone(), files, unplaced, notes })
    }

    /// Proposes the splices that make one change in the file `later`: none, if it has the change.
    /// `lines` is given if that is the change's own file, which `home` holds.
    fn place(
        &self,
        diff: &StatementDiff,
        change: &StatementChange,
        (path, later): (&RelPath, &Statements),
        lines: Option<&LineMerge>,
        home: &MergedFiles,
    ) -> Result<Vec<Splice>, NoPlace> {
        let (ours, mut files) = (Splice::render(self.base.text(), [&change.splice]), home.clone());
        files.insert(path.clone(), MergedFile { before: later.file.clone(), splices: Vec::new() });
        let own = home.keys().next().unwrap_or(path);
        let has_it = if changes_code(self.path, self.base.text(), &ours) {
            self.judge(&ours, own, &files).is_ok()
        } else {
            let text = change.splice.text.trim();
            !self.base.text().contains(text) && later.file.text().contains(text)
        };
        if has_it { Ok(Vec::new()) } else { diff.place(change, later, lines) }
    }

    /// Adds the `placed` changes to `files`, with the imports that they need where they have moved.
    fn assemble(
        &self,
        placed: &[&Placed],
        ours: &Statements,
        home: &RelPath,
        mut files: MergedFiles,
    ) -> Result<MergedFiles, String> {
        for (path, group) in placed.iter().into_group_map_by(|one| &one.path) {
            let before = group[0].file.before.clone();
            let mut splices = group.iter().flat_map(|one| one.file.splices.clone()).collect_vec();
            if path != home && self.path.is_python() && !splices.is_empty() {
                let code = String::from_iter(group.iter().map(|one| &*one.change.splice.text));
                splices.splice(..0, imports_for(&code, ours, &self.statements(before.clone())));
            }
            let splices = Splice::joined(splices).ok_or_else(|| {
                format!("two of its changes now fall on the same lines of {path}")
            })?;
            files.insert(path.clone(), MergedFile { before, splices });
        }
        Ok(files)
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
        untouched: &MergedFiles,
    ) -> Result<Result<(RelPath, MergedFile), String>> {
        let scope = self.base.scope_of(&self.base.span(&change.parts[0].anchor));
        let mut found = Vec::new();
        if why == NoPlace::Gone {
            let candidates = self.files_that_gained(&change.parts[0], scope)?;
            for (path, file) in candidates.into_iter().filter(|(path, _)| path != home) {
                let file = self.statements(file);
                let splices = self.place(diff, change, (&path, &file), None, untouched);
                found.extend(
                    splices.map(|splices| (path, MergedFile { before: file.file, splices })),
                );
            }
        }
        // A file with a def of the same name is preferred, and then a file of the same name.
        let rank = |(path, file): &(RelPath, MergedFile)| {
            (scope.is_some_and(|name| file.before.defines(name)), path.name() == self.path.name())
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
