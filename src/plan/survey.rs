//! A look over all the edits before any is made: which files they name, and how large those are.

use std::collections::{HashMap, HashSet};

use super::action::{Actions, actions};
use super::planner::Planner;
use super::series;
use crate::base::{RelPath, Result, limits};

impl<'a> Planner<'a> {
    /// The actions of each diff that will be planned, by the indices of its patch and its edit.
    pub(super) fn survey(&self) -> Result<HashMap<(usize, usize), Actions<'a>>> {
        let (mut diffs, mut paths) = (Vec::new(), HashSet::<RelPath>::new());
        for (index, patch) in
            self.patches.iter().enumerate().filter(|(_, p)| self.objection(p).is_none())
        {
            let edits = patch.edits.iter().enumerate();
            for (number, edit) in edits.filter(|(_, edit)| self.outside(&edit.versions).is_none()) {
                paths.extend(edit.file.iter().find(|path| self.tree.has(path)).cloned());
                if let Some(diff) = edit.diff() {
                    let actions = actions(edit, diff, self.tree)?;
                    paths.extend(
                        actions.iter().flatten().flat_map(|(_, action)| action.paths()).cloned(),
                    );
                    diffs.push(((index, number), actions));
                }
            }
        }
        // A file that is too large by itself gets its own message when it is read.
        let sizes = paths.iter().filter_map(|path| self.tree.size(path)).map(|size| size as usize);
        Self::check_weight(sizes.filter(|&size| size <= limits::FILE).sum())?;
        series::mark_merged(
            self.tree,
            diffs.iter_mut().filter_map(|(_, actions)| actions.as_deref_mut().ok()),
        )?;
        Ok(diffs.into_iter().collect())
    }
}
