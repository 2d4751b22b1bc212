//! A pass over all the edits before any is planned, to check their total size and parse their files.

use std::collections::{HashMap, HashSet};

use super::action::{Actions, actions};
use super::planner::Planner;
use super::series;
use crate::base::{RelPath, Result, limits, parallel};
use crate::edit::TextOp;

impl<'a> Planner<'a> {
    /// The actions of each diff that will be planned, by the indices of its patch and its edit.
    pub(super) fn prescan(&mut self) -> Result<HashMap<(usize, usize), Actions<'a>>> {
        let (mut diffs, mut paths) = (Vec::new(), HashSet::<RelPath>::new());
        let (patches, mut scoped) = (self.patches.iter().enumerate(), HashSet::new());
        for (index, patch) in patches.filter(|(_, patch)| self.why_not_tried(patch).is_none()) {
            for (number, edit) in patch.edits.iter().enumerate() {
                if self.passed_over(edit)?.is_some() {
                    continue;
                }
                let file = edit.file.iter().find(|path| self.tree.has(path));
                let decorates = matches!(edit.text_op(), Some(TextOp::Decorate { .. }));
                scoped.extend(file.filter(|_| decorates || !edit.within.is_empty()));
                paths.extend(file.cloned());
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
        // Parsing is most of the work of an edit that names a def, so it is shared among threads.
        // A file that cannot be read is reported by its edit.
        scoped.retain(|path| self.draft(path).is_ok());
        let texts = Vec::from_iter(scoped.iter().filter_map(|path| self.files[*path].document()));
        parallel::map(&texts, parallel::cores(4), |file| Ok(file.outline()))?;
        Ok(diffs.into_iter().collect())
    }
}
