//! A pass over all the edits before any is planned, to find their files and check the total size.

use std::collections::{HashMap, HashSet};

use super::action::{Actions, actions};
use super::planner::Planner;
use super::series;
use crate::base::{RelPath, Result, limits};

impl<'a> Planner<'a> {
    /// The actions of each diff that will be planned, by the indices of its patch and its edit.
    pub(super) fn prescan(&self) -> Result<HashMap<(usize, usize), Actions<'a>>> {
        let (mut diffs, mut paths) = (Vec::new(), HashSet::<RelPath>::new());
        let patches = self.patches.iter().enumerate();
        for (index, patch) in patches.filter(|(_, patch)| self.why_not_tried(patch).is_none()) {
            let edits = patch.edits.iter().enumerate();
            for (number, edit) in
                edits.filter(|(_, e)| self.version_mismatch(&e.versions).is_none())
            {
                paths.extend(edit.file.iter().find(|path| self.tree.has(path)).cloned());
                if let Some(diff) = edit.diff() {
                    let actions = actions(edit, diff, self.tree)?;
                    let own = actions.iter().flatten().flat_map(|(_, action)| action.paths());
                    paths.extend(own.cloned());
                    diffs.push(((index, number), actions));
                }
            }
        }
        // A file that is too large by itself gets its own message when it is read.
        let sizes = paths.iter().filter_map(|path| self.tree.size(path)).map(|size| size as usize);
        Self::check_total(sizes.filter(|&size| size <= limits::FILE).sum())?;
        let sections = diffs.iter_mut().filter_map(|(_, actions)| actions.as_deref_mut().ok());
        series::mark_merged(self.tree, sections)?;
        Ok(diffs.into_iter().collect())
    }
}
