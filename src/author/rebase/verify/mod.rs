//! Judges a merge by the syntax trees of its four versions: base, ours, upstream's and the result.
//!
//! It knows nothing of how the result was made, and shares no rule with the merge. It accepts only if
//!
//! - each of our changes is in the result once, in the same function, under the same conditions, and
//!   in the same order relative to the statements that survive;
//! - all of upstream's changes are there, and nothing else has changed.
//!
//! A file that is not Python, or does not parse, is judged in the same way by its lines.

mod alignment;
mod blocks;
mod expression;
mod names;
mod order;
mod statements;

use itertools::Itertools;

use crate::base::RelPath;
use crate::python::{Body, Code, Role, Statement};
use alignment::shared_words;
use statements::Versions;

/// A new def that has this share of an old one's words is that def, under another name.
const RENAMED: f32 = 0.75;

/// Why a merge is not accepted.
#[derive(Clone)]
pub struct Objection {
    pub reason: String,
    /// A statement that one side moves does not go with the other's changes.
    pub is_move: bool,
}

impl Objection {
    fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), is_move: false }
    }

    fn both_changed(statement: &Statement) -> Self {
        Self::new(format!("upstream has changed `{}` too", statement.text))
    }

    fn repeats(theirs: &Statement) -> Self {
        Self::new(format!(
            "upstream has added `{}`, which may be this change in another form or place",
            theirs.text
        ))
    }
}

/// A file of the new release, as upstream has it and as the merge would leave it.
pub struct MergedText<'a> {
    pub path: &'a RelPath,
    pub theirs: &'a str,
    pub result: &'a str,
}

/// A body of the new release: the index of its file, and its own there.
type Place = (usize, usize);

/// Judges the merge of our change from `base` to `ours`. The first of `files` is that file in the new
/// release, and the others are where its code may have gone. Returns what is worth a note.
pub fn verify(
    path: &RelPath,
    [base, ours]: [&str; 2],
    files: &[MergedText],
) -> Result<Vec<String>, Objection> {
    let inputs = [base, ours].into_iter().chain(files.iter().map(|file| file.theirs));
    let parsed = path
        .is_python()
        .then(|| inputs.clone().map(Code::of).collect::<Option<Vec<_>>>())
        .flatten();
    let results = files.iter().map(|file| match parsed {
        Some(_) => Code::of(file.result)
            .ok_or_else(|| Objection::new(format!("the merged {} would not parse", file.path))),
        None => Ok(Code::of_lines(file.result)),
    });
    let results = results.collect::<Result<Vec<_>, _>>()?;
    let inputs = parsed.unwrap_or_else(|| inputs.map(Code::of_lines).collect());
    let (base, ours, theirs) = (&inputs[0], &inputs[1], &inputs[2..]);
    Merge { path, base, ours, theirs, results: &results, files }.verify()
}

/// Whether a change is to more than comments, docstrings and layout.
pub fn changes_code(path: &RelPath, base: &str, ours: &str) -> bool {
    let parsed = path.is_python().then(|| Code::of(base).zip(Code::of(ours))).flatten();
    let (base, ours) = parsed.unwrap_or_else(|| (Code::of_lines(base), Code::of_lines(ours)));
    base.0.len() != ours.0.len()
        || base.0.iter().zip(&ours.0).any(|(base, ours)| !base.is_like(ours))
}

struct Merge<'a> {
    path: &'a RelPath,
    base: &'a Code,
    ours: &'a Code,
    theirs: &'a [Code],
    results: &'a [Code],
    files: &'a [MergedText<'a>],
}

impl Merge<'_> {
    fn verify(&self) -> Result<Vec<String>, Objection> {
        // A def that only one side has is checked as a statement of the body around it.
        let changed = self.base.0.iter().filter_map(|base| {
            Some((base, self.ours.find(base).filter(|ours| !ours.is_like(base))?))
        });
        let changed = changed
            .map(|(base, ours)| Ok((base, ours, self.counterpart(base)?)))
            .collect::<Result<Vec<_>, _>>()?;
        for place in self.places().filter(|place| changed.iter().all(|(.., own)| own != place)) {
            if !self.is_untouched(place) && !self.has_only_new_imports(place) {
                let meant = changed.iter().map(|(base, ..)| title(base)).join(" and ");
                return Err(Objection::new(format!(
                    "it would change {} in place of {meant}",
                    title(self.at(place))
                )));
            }
        }
        let (mut notes, mut objections) = (Vec::new(), Vec::new());
        for (base, ours, place) in changed {
            let theirs = self.at(place);
            match self.verify_body(base, ours, place) {
                Ok(conditions) => notes.extend(conditions.iter().unique().map(|condition| {
                    format!("in {}, the change is now {condition}", title(theirs))
                })),
                Err(objection) => objections.push(Objection {
                    reason: format!("in {}, {}", title(theirs), objection.reason),
                    ..objection
                }),
            }
            if base.name != theirs.name {
                notes.push(format!("the change to {} is now in {}", title(base), title(theirs)));
            }
        }
        objections.into_iter().min_by_key(|objection| !objection.is_move).map_or(Ok(notes), Err)
    }

    fn verify_body(
        &self,
        base: &Body,
        ours: &Body,
        place: Place,
    ) -> Result<Vec<String>, Objection> {
        let theirs = self.at(place);
        let result =
            self.results[place.0].find(theirs).ok_or_else(|| Objection::new("it would be lost"))?;
        let versions = Versions::new([&base.statements, &ours.statements, &theirs.statements])?;
        let ids = versions.identify(&result.statements)?;
        self.refuse_relocated(&versions, base, place)?;
        names::check(self, &versions, place.0)?;
        order::check(&versions, &ids).map_err(|reason| Objection { reason, is_move: true })?;
        let conditions = blocks::check(&versions, &result.statements, &ids)?;
        match expression::is_merged([&base.header, &ours.header, &theirs.header, &result.header]) {
            true => Ok(conditions),
            false => {
                Err(Objection::new("upstream has changed its signature or its decorators too"))
            }
        }
    }

    /// A statement that we remove, and upstream no longer has there, may have gone to another def.
    fn refuse_relocated(
        &self,
        versions: &Versions,
        base: &Body,
        place: Place,
    ) -> Result<(), Objection> {
        let Versions { to_ours, to_theirs, .. } = versions;
        for (from, own) in base.statements.iter().enumerate() {
            let is_gone = to_ours.forward[from].is_none() && to_theirs.forward[from].is_none();
            let has = |body: &Body| body.statements.iter().any(|one| one.code == own.code);
            let has_gained = |&other: &Place| {
                other != place
                    && has(self.at(other))
                    && !self.base.find(self.at(other)).is_some_and(has)
            };
            let has_words = !alignment::is_unordered(own) && own.code.words().len() > 2;
            if let Some(other) = self.places().filter(|_| is_gone && has_words).find(has_gained) {
                let other = title(self.at(other));
                return Err(Objection::new(format!(
                    "upstream has moved `{}` to {other}",
                    own.text
                )));
            }
        }
        Ok(())
    }

    fn places(&self) -> impl Iterator<Item = Place> {
        self.theirs
            .iter()
            .enumerate()
            .flat_map(|(file, code)| (0..code.0.len()).map(move |body| (file, body)))
    }

    fn at(&self, (file, body): Place) -> &Body {
        &self.theirs[file].0[body]
    }

    fn is_untouched(&self, place: Place) -> bool {
        self.results[place.0]
            .find(self.at(place))
            .is_none_or(|result| result.is_like(self.at(place)))
    }

    /// Code that has moved to another file takes the imports that it needs from ours.
    fn has_only_new_imports(&self, place: Place) -> bool {
        let (theirs, result) = (&self.at(place).statements, &self.results[place.0].0[0].statements);
        let has = |list: &[Statement], own: &Statement| list.iter().any(|one| one.code == own.code);
        let is_brought = |one: &&Statement| {
            matches!(one.role, Role::Import(_))
                && !has(theirs, one)
                && has(&self.ours.0[0].statements, one)
        };
        let rest = result.iter().filter(|one| !is_brought(one)).map(|one| &one.code);
        place.0 > 0 && place.1 == 0 && rest.eq(theirs.iter().map(|one| &one.code))
    }

    /// The body of the new release that `base` has become.
    fn counterpart(&self, base: &Body) -> Result<Place, Objection> {
        if base.name.is_empty() {
            // A module's own statements may have gone to another module.
            let is_changed = |&file: &usize| {
                !self.is_untouched((file, 0)) && !self.has_only_new_imports((file, 0))
            };
            return Ok(((0..self.theirs.len()).find(is_changed).unwrap_or(0), 0));
        }
        let count = |code: &Code| code.0.iter().filter(|body| body.name == base.name).count();
        let is_same = |&place: &Place| {
            let own = self.at(place);
            (&own.name, own.namesakes, count(&self.theirs[place.0]))
                == (&base.name, base.namesakes, count(self.base))
        };
        if let Some(place) = self.places().find(is_same) {
            return Ok(place);
        } else if count(&self.theirs[0]) > count(self.base) {
            return Err(Objection::new(format!("upstream has added another {}", title(base))));
        }
        let words = |body: &Body| {
            body.statements
                .iter()
                .flat_map(|one| one.code.words())
                .chain(body.header.words())
                .collect_vec()
        };
        let is_like = |&place: &Place| {
            let own = self.at(place);
            let is_new = place.0 > 0 || own.name == base.name || self.base.find(own).is_none();
            let has_its_name = own.name.rsplit('.').next() == base.name.rsplit('.').next();
            let least =
                if has_its_name && own.name != base.name { alignment::CHANGED } else { RENAMED };
            is_new && place.1 > 0 && shared_words(&words(base), &words(own)) >= least
        };
        match self.places().filter(is_like).at_most_one() {
            Ok(Some(place)) => Ok(place),
            Ok(None) => Err(Objection::new(format!("{} is gone", title(base)))),
            Err(several) => {
                let names = several.map(|place| {
                    format!("{} of {}", title(self.at(place)), self.files[place.0].path)
                });
                Err(Objection::new(format!(
                    "{} may have become {}",
                    title(base),
                    names.format(" or ")
                )))
            }
        }
    }
}

fn title(body: &Body) -> String {
    if body.name.is_empty() { "the top level".into() } else { format!("`{}`", body.name) }
}
