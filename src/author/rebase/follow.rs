//! Follows one file's changes to the new release: in the same file, or in the one that the code
//! has moved to.

use std::path::Path;

use serde::Serialize;

use super::merge::{Held, Lost, Text};
use super::stage::Stage;
use crate::author::change::{self, Change};
use crate::edit::{Lines, nearest};
use crate::error::{ErrorKind, Result};
use crate::path::RelPath;
use crate::plan::Draft;
use crate::target::Tree;

/// Where an edit's changes to one file belong in the new release.
pub struct Landing {
    pub path: RelPath,
    pub before: String,
    pub after: String,
    /// Those that the release lacks.
    pub changes: Vec<Change>,
    /// The release's text for one that it has.
    pub made: Option<String>,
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
pub struct Source<'a> {
    pub path: &'a RelPath,
    pub text: Text<'a>,
    pub changes: Vec<Held>,
}

impl Source<'_> {
    /// `home` is the file that the edit would open in the new release.
    pub fn follow(
        &self,
        home: &RelPath,
        old: &Stage,
        new: &Stage,
    ) -> Result<Result<Landing, Conflict>> {
        let later = text_of(new, home)?.unwrap_or_default();
        let (held, lost) = match self.land(home, &later, true) {
            Ok(landing) => return Ok(Ok(landing)),
            Err(failure) => failure,
        };
        let mut found = Vec::new();
        if lost == Lost::Gone {
            for (path, text) in self.new_holders(held, old, new)? {
                found.extend(self.land(&path, &text, false));
            }
        }
        // Of several, the one that kept the def's name is taken, and then the file's.
        let scope = self.text.scope_of(&held.by);
        let kinship = |landing: &Landing| {
            let has_def = |name: &String| Text::new(&landing.before).has_scope(name);
            (scope.as_ref().is_some_and(has_def), landing.path.name() == self.path.name())
        };
        let closest = found.iter().map(kinship).max();
        found.retain(|landing| Some(kinship(landing)) == closest);
        let reason = match (found.len(), lost) {
            (1, _) => return Ok(Ok(found.remove(0))),
            (2.., _) => {
                let paths: Vec<_> = found.iter().map(|landing| landing.path.as_str()).collect();
                format!("its lines now stand in {}", paths.join(" and in "))
            }
            (_, Lost::Ambiguous) => format!("its lines now stand more than once in {home}"),
            _ if later.is_empty() => format!("{home} is gone, and no other file took its lines"),
            _ => format!("upstream has changed the same lines of {home}"),
        };
        Ok(Err(self.conflict(reason, held, &later)))
    }

    fn land(
        &self,
        path: &RelPath,
        before: &str,
        same_file: bool,
    ) -> Result<Landing, (&Held, Lost)> {
        let later = Text::new(before);
        let (mut changes, mut made) = (Vec::new(), None);
        for held in &self.changes {
            match self.text.made_in(held, &later, same_file) {
                Some(text) => made = Some(text.to_owned()),
                None => {
                    changes.push(self.text.carry(held, &later, same_file).map_err(|e| (held, e))?)
                }
            }
        }
        let after = change::apply(before, changes.clone());
        let after = after.ok_or_else(|| (&self.changes[0], Lost::Rewritten))?;
        Ok(Landing { path: path.clone(), before: before.to_owned(), after, changes, made })
    }

    /// The files that have gained the longest line that `held` rests on. One that had it before
    /// holds a twin of the code, such as another engine's, and not the code itself.
    fn new_holders(&self, held: &Held, old: &Stage, new: &Stage) -> Result<Vec<(RelPath, String)>> {
        let lines = self.text.slice(&held.by).lines().map(str::trim);
        let line = lines.max_by_key(|line| line.len()).unwrap_or_default();
        let scope = self.text.scope_of(&held.by);
        let holds = |text: &String| text.contains(line);
        let had_it = |text: String| {
            holds(&text) && self.text.find(&held.by, &Text::new(&text), scope.is_none()).is_ok()
        };
        let extension =
            |path: &RelPath| Path::new(path.as_str()).extension().map(ToOwned::to_owned);
        let mut holders = Vec::new();
        for path in new.files()?.into_iter().filter(|path| extension(path) == extension(self.path))
        {
            if let Some(text) = text_of(new, &path)?.filter(holds)
                && !text_of(old, &path)?.is_some_and(had_it)
            {
                holders.push((path, text));
            }
        }
        Ok(holders)
    }

    fn conflict(&self, reason: String, held: &Held, later: &str) -> Conflict {
        let shown = held.by.start.saturating_sub(1)..held.by.end + 1;
        let base = self.text.slice(&shown);
        let ours = change::apply(base, [held.change.moved(-(shown.start as isize))]);
        let theirs = nearest(later, base).map(|(_, bytes)| bytes);
        Conflict {
            reason,
            base: base.to_owned(),
            ours: ours.unwrap_or_default(),
            line: theirs.as_ref().map(|bytes| Lines::of(later).index(bytes.start) + 1),
            theirs: theirs.map_or("", |bytes| &later[bytes]).to_owned(),
        }
    }
}

/// `None` if the file is not there, or is not text that a patch could edit.
fn text_of(stage: &Stage, path: &RelPath) -> Result<Option<String>> {
    match stage.read(path) {
        Err(error) if error.kind() == ErrorKind::Refused => Ok(None),
        content => Ok(Draft::new(content?).text().map(str::to_owned)),
    }
}
