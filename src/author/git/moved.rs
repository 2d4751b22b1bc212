//! Finds the lines that a split or a squash has moved from one patch to another. Git knows nothing of
//! the conditions on a patch, and the lines must not lose those, or gain others, unnoticed.

use std::collections::HashSet;

use itertools::Itertools;

use crate::base::RelPath;
use crate::diff::ChangeSet;
use crate::edit::Splice;
use crate::patch::Patch;

/// The lines that a change adds or removes, each with its file and whether it is added.
pub struct Lines<'a>(HashSet<(&'a RelPath, bool, String)>);

impl<'a> Lines<'a> {
    pub fn of(changes: &'a ChangeSet) -> Self {
        let mut all = HashSet::new();
        for (path, change) in changes {
            let [before, after] = change.texts();
            for splice in Splice::between(before.text(), after.text()) {
                for (is_added, text) in
                    [(false, &before.text()[splice.range]), (true, &splice.text)]
                {
                    let lines = text.lines().filter(|line| line.contains(char::is_alphanumeric));
                    all.extend(lines.map(|line| (path, is_added, line.trim().to_owned())));
                }
            }
        }
        Self(all)
    }

    /// These, less those of another form of the same patch.
    pub fn less(mut self, other: Option<&'a ChangeSet>) -> Self {
        other
            .map(Self::of)
            .into_iter()
            .for_each(|other| self.0.retain(|line| !other.0.contains(line)));
        self
    }

    /// Whether they share an added line, or if one adds none, a removed one.
    pub fn meets(&self, other: &Self) -> bool {
        let adds = |lines: &Self| lines.0.iter().any(|(_, is_added, _)| *is_added);
        self.0
            .intersection(&other.0)
            .any(|(_, is_added, _)| *is_added || !adds(self) || !adds(other))
    }
}

/// The conditions under which a patch is taken.
#[derive(Clone, Default, PartialEq)]
pub struct Conditions {
    /// Those that a line of a series can give a diff, as its options.
    pub options: Vec<String>,
    /// Whether a manifest has others too.
    pub has_others: bool,
}

impl Conditions {
    pub fn of(patch: &Patch) -> Self {
        let versions = patch.releases().map(ToString::to_string);
        let keys = [
            ("--versions", versions),
            ("--when-env", patch.when_env.clone()),
            ("--unless-env", patch.unless_env.clone()),
        ];
        let options =
            keys.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value?])).flatten();
        let is_guarded = patch.as_plain_diff().is_none()
            && patch.edits.iter().any(|edit| edit.versions.is_some() || !edit.only_if.is_empty());
        Self {
            options: options.chain(patch.optional.then(|| "--optional".into())).collect_vec(),
            has_others: is_guarded || !patch.obsolete_if.is_empty(),
        }
    }
}
