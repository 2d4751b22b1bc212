//! Follows one file's changes to the new release: in the same file, or in those that the code has
//! moved to.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use serde::Serialize;

use crate::base::{RelPath, Result};
use crate::edit::{
    AnchoredChange, Change, Changes, Document, LineMerge, Merge, Merged, NoPlace, Similarity,
    Splice, Statements, imports_for, nearest,
};
use crate::tree::{Tree, text_of};

/// The share of a file's lines that another must have to count as that file.
const SAME_FILE: f32 = 0.5;

/// Changes, in a file of the new release that they belong in.
pub struct MergedFile {
    pub before: Document,
    pub merged: Merged,
}

impl MergedFile {
    pub fn after(&self) -> String {
        Splice::render(self.before.text(), &self.merged.splices)
    }
}

/// Why a change cannot be carried over, and the three texts that a person must merge.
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

/// What became of one file's changes.
pub struct Followed {
    /// The file itself, under its present name.
    pub home: RelPath,
    pub files: BTreeMap<RelPath, MergedFile>,
    /// The changes that have no place, as splices of the old file, and why the first has none.
    pub left: Option<(Vec<Splice>, Conflict)>,
}

/// The changes to one file of the old release.
pub struct FileChanges<'a> {
    pub path: &'a RelPath,
    pub base: &'a Document,
    pub ours: &'a str,
    /// The lines that an insertion may rest on.
    pub quotes: Range<usize>,
    pub old: &'a dyn Tree,
    pub new: &'a dyn Tree,
}

impl FileChanges<'_> {
    /// `home` is the file that the patch would open in the new release.
    pub fn follow(&self, home: &RelPath) -> Result<Followed> {
        let mut followed = self.to(home.clone())?;
        if (followed.left.is_some() || !self.new.has(home))
            && let Some(renamed) = self.renamed(home)?
        {
            followed = self.to(renamed)?;
        }
        Ok(followed)
    }

    fn statements(&self, file: Document) -> Statements {
        Statements::new(file, self.path.is_python())
    }

    fn to(&self, home: RelPath) -> Result<Followed> {
        let later = self.statements(text_of(&self.new.read_if_file(&home)?));
        let lines = LineMerge::new(self.base.text(), self.ours, later.file.text());
        let whole = |splices| {
            let file =
                MergedFile { before: later.file.clone(), merged: Merged { splices, made: None } };
            Ok(Followed {
                files: BTreeMap::from([(home.clone(), file)]),
                home: home.clone(),
                left: None,
            })
        };
        // Where there is nothing left to do, the closer look also finds the text that shows it.
        let clean = lines.clean().filter(|_| self.new.has(&home));
        if let Some(splices) = clean.clone().filter(|splices| !splices.is_empty()) {
            return whole(splices);
        }
        let (base, ours) =
            (self.statements(self.base.clone()), self.statements(Document::exact(self.ours)));
        let changes = Changes { base: &base, ours: &ours, quotes: self.quotes.clone() };
        let (mut files, mut left, mut conflict) =
            (BTreeMap::<_, MergedFile>::new(), Vec::new(), None);
        let mut moved = BTreeMap::<_, (Statements, String)>::new();
        for change in changes.all() {
            let placed = match changes.place(&change, &later, Some(&lines)) {
                Ok(merged) => Ok((home.clone(), None, merged)),
                Err(why) => self
                    .elsewhere(&changes, &change, why, &home)?
                    .map(|(path, file, merged)| (path, Some(file), merged)),
            };
            let added = placed.and_then(|(path, other, Merged { splices, made })| {
                let before = || other.as_ref().unwrap_or(&later).file.clone();
                let own = &mut files
                    .entry(path.clone())
                    .or_insert_with(|| MergedFile { before: before(), merged: Merged::default() })
                    .merged;
                own.splices =
                    Splice::joined([own.splices.clone(), splices].concat()).ok_or_else(|| {
                        format!("two of its changes now fall on the same lines of {path}")
                    })?;
                own.made = made.or(own.made.take());
                other.into_iter().for_each(|file| {
                    moved.entry(path.clone()).or_insert((file, String::new())).1 +=
                        &change.splice.text
                });
                Ok(())
            });
            if let Err(reason) = added {
                conflict
                    .get_or_insert_with(|| self.conflict(reason, &change.parts[0], &later.file));
                left.extend(change.parts.into_iter().map(|part| part.splice));
            }
        }
        for (path, (file, code)) in moved.iter().filter(|_| self.path.is_python()) {
            let own = &mut files.get_mut(path).expect("code has moved there").merged.splices;
            let all = imports_for(code, &ours, file).into_iter().chain(own.iter().cloned());
            *own = Splice::joined(all.collect()).unwrap_or_else(|| own.clone());
        }
        let is_torn = |file: &MergedFile| !changes.keep_blocks(&file.before, &file.after());
        if let Some((path, _)) = files.iter().find(|(_, file)| is_torn(file)) {
            let reason =
                format!("upstream has new statements in a block of {path} that it changes");
            let parts = Vec::from_iter(changes.all().into_iter().flat_map(|change| change.parts));
            conflict = conflict.or_else(|| Some(self.conflict(reason, &parts[0], &later.file)));
            (files, left) = (BTreeMap::new(), parts.into_iter().map(|part| part.splice).collect());
        }
        match clean {
            Some(none)
                if conflict.is_some()
                    || files.values().any(|file| !file.merged.splices.is_empty()) =>
            {
                whole(none)
            }
            _ => Ok(Followed { home, files, left: conflict.map(|conflict| (left, conflict)) }),
        }
    }

    /// The file that is new in this release and has most of this one's lines, if `home` has not.
    fn renamed(&self, home: &RelPath) -> Result<Option<RelPath>> {
        let own =
            HashSet::<_>::from_iter(self.base.iter().map(str::trim).filter(|line| line.len() > 12));
        let share = |path| -> Result<f32> {
            let file = text_of(&self.new.read_if_file(path)?);
            Ok(HashSet::<_>::from_iter(file.iter().map(str::trim)).intersection(&own).count()
                as f32
                / own.len().max(1) as f32)
        };
        if share(home)? >= SAME_FILE / 2.0 {
            return Ok(None);
        }
        let (files, mut found) = (self.new.files()?, Vec::new());
        for path in
            files.iter().filter(|path| path.extension() == home.extension() && !self.old.has(path))
        {
            found.extend((share(path)? >= SAME_FILE).then_some(path));
        }
        if found.len() > 1 {
            found.retain(|path| path.name() == home.name());
        }
        Ok(if let [only] = found[..] { Some(only.clone()) } else { None })
    }

    /// The one other file in which a change has a place, or why it has none.
    fn elsewhere(
        &self,
        changes: &Changes,
        change: &Change,
        why: NoPlace,
        home: &RelPath,
    ) -> Result<Result<(RelPath, Statements, Merged), String>> {
        let scope = self.base.scope_of(&self.base.span(&change.parts[0].anchor));
        let mut found = Vec::new();
        if why == NoPlace::Gone {
            for (path, file) in self
                .new_holders(&change.parts[0], scope)?
                .into_iter()
                .filter(|(path, _)| path != home)
            {
                let file = self.statements(file);
                found.extend(
                    changes.place(change, &file, None).ok().map(|merged| (path, file, merged)),
                );
            }
        }
        // Of several, the one that kept the def's name is taken, and then the file's.
        let likeness = |(path, later, _): &(RelPath, Statements, Merged)| {
            let has_def = |name| later.file.outline().named(name).next().is_some();
            (scope.is_some_and(has_def), path.name() == self.path.name())
        };
        let closest = found.iter().map(likeness).max();
        found.retain(|file| Some(likeness(file)) == closest);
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

    /// The files that have gained the def that `change` is in, or the longest line that it rests on.
    /// One that had it before holds a twin of the code, such as another engine's, and not the code.
    fn new_holders(
        &self,
        change: &AnchoredChange,
        scope: Option<&str>,
    ) -> Result<Vec<(RelPath, Document)>> {
        let lines = self.base.slice(&change.anchor).lines().map(str::trim);
        let line = lines.max_by_key(|line| line.len()).unwrap_or_default();
        let similarity = if scope.is_none() { Similarity::SameFile } else { Similarity::OtherFile };
        let top = scope.and_then(|name| name.split('.').next());
        let has_def = |file: &Document| {
            scope.zip(top).is_some_and(|(name, top)| {
                file.text().contains(top) && file.outline().named(name).next().is_some()
            })
        };
        let had_it = |later: &Document| {
            has_def(later)
                || (later.text().contains(line)
                    && Merge { base: self.base, later, similarity }.find(&change.anchor).is_ok())
        };
        let mut holders = Vec::new();
        for path in
            self.new.files()?.into_iter().filter(|path| path.extension() == self.path.extension())
        {
            let file = text_of(&self.new.read_if_file(&path)?);
            if (file.text().contains(line) || has_def(&file))
                && !had_it(&text_of(&self.old.read_if_file(&path)?))
            {
                holders.push((path, file));
            }
        }
        Ok(holders)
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
