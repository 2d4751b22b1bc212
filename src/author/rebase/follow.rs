//! Follows one file's changes to the new release: in the same file, or in the one that the code
//! has moved to.

use serde::Serialize;

use crate::base::{RelPath, Result};
use crate::edit::{AnchoredChange, Document, Kinship, Merge, Merged, NoPlace, Splice, nearest};
use crate::tree::Tree;

/// An edit's changes, in the file of the new release that they belong in.
pub struct MergedFile {
    pub path: RelPath,
    pub before: Document,
    pub merged: Merged,
}

impl MergedFile {
    pub fn after(&self) -> String {
        Splice::render(self.before.text(), &self.merged.splices)
    }
}

/// Why an edit cannot be carried over, and the three texts that a person must merge.
#[derive(Default, Serialize)]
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

/// An edit's changes to one file of the old release.
pub struct FileChanges<'a> {
    pub path: &'a RelPath,
    pub base: &'a Document,
    pub changes: Vec<AnchoredChange>,
}

impl FileChanges<'_> {
    /// `home` is the file that the edit would open in the new release.
    pub fn follow(
        &self,
        home: &RelPath,
        old: &dyn Tree,
        new: &dyn Tree,
    ) -> Result<Result<MergedFile, Conflict>> {
        let carry = |later: &Document, kinship| {
            Merge { base: self.base, later, kinship }.carry(&self.changes)
        };
        let later = text_of(new, home)?.unwrap_or_else(|| Document::new(""));
        let (change, why) = match carry(&later, Kinship::SameFile) {
            Ok(merged) => return Ok(Ok(MergedFile { path: home.clone(), before: later, merged })),
            Err(failure) => failure,
        };
        let (scope, mut found) = (self.base.scope_of(&self.base.span(&change.anchor)), Vec::new());
        if why == NoPlace::Gone {
            for (path, before) in self.new_holders(change, scope, old, new)? {
                let merged = carry(&before, Kinship::OtherFile);
                found.extend(merged.map(|merged| MergedFile { path, before, merged }));
            }
        }
        // Of several, the one that kept the def's name is taken, and then the file's.
        let likeness = |file: &MergedFile| {
            let has_def = |name| file.before.outline().named(name).next().is_some();
            (scope.is_some_and(has_def), file.path.name() == self.path.name())
        };
        let closest = found.iter().map(likeness).max();
        found.retain(|file| Some(likeness(file)) == closest);
        let reason = match (found.len(), why) {
            (1, _) => return Ok(Ok(found.remove(0))),
            (2.., _) => {
                let paths: Vec<_> = found.iter().map(|file| file.path.as_str()).collect();
                format!("its lines now stand in {}", paths.join(" and in "))
            }
            (_, NoPlace::Ambiguous) => format!("its lines now stand more than once in {home}"),
            _ if later.text().is_empty() => {
                format!("{home} is gone, and no other file took its lines")
            }
            _ => format!("upstream has changed the same lines of {home}"),
        };
        Ok(Err(self.conflict(reason, change, &later)))
    }

    /// The files that have gained the longest line that `change` rests on. One that had it before
    /// holds a twin of the code, such as another engine's, and not the code itself.
    fn new_holders(
        &self,
        change: &AnchoredChange,
        scope: Option<&str>,
        old: &dyn Tree,
        new: &dyn Tree,
    ) -> Result<Vec<(RelPath, Document)>> {
        let lines = self.base.slice(&change.anchor).lines().map(str::trim);
        let line = lines.max_by_key(|line| line.len()).unwrap_or_default();
        let kinship = if scope.is_none() { Kinship::SameFile } else { Kinship::OtherFile };
        let holds = |file: &Document| file.text().contains(line);
        let had_it = |later: Document| {
            holds(&later)
                && Merge { base: self.base, later: &later, kinship }.find(&change.anchor).is_ok()
        };
        let mut holders = Vec::new();
        for path in
            new.files()?.into_iter().filter(|path| path.extension() == self.path.extension())
        {
            if let Some(file) = text_of(new, &path)?.filter(holds)
                && !text_of(old, &path)?.is_some_and(had_it)
            {
                holders.push((path, file));
            }
        }
        Ok(holders)
    }

    fn conflict(&self, reason: String, change: &AnchoredChange, later: &Document) -> Conflict {
        let shown = self.base.span(&(change.anchor.start.saturating_sub(1)..change.anchor.end + 1));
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

/// `None` if the file is not there, or is not text that a patch could edit.
fn text_of(tree: &dyn Tree, path: &RelPath) -> Result<Option<Document>> {
    Ok(tree.read_if_file(path)?.and_then(|file| file.document()))
}
