//! Finds the files of applied patches, of which saved state has only the content.

use std::path::Path;

use crate::base::Result;
use crate::patch::{Kind, Loader, Patch, files_below, real_path};

pub struct PatchFiles<'a> {
    /// A patch's file. The others are looked for in its folder, and in the folders beside that.
    pub near: &'a Path,
    pub loader: Loader,
}

impl PatchFiles<'_> {
    /// The patch of the nearest file that is this very revision.
    pub fn find(&mut self, saved: &Patch) -> Option<Patch> {
        let near = real_path(self.near);
        let folders = near.ancestors().skip(1).take(2);
        let all = folders.flat_map(|folder| {
            files_below(folder).into_iter().flatten().map(|path| folder.join(path))
        });
        all.into_iter().find_map(|path| {
            let kind = Kind::of(&path)?;
            let may_be_it = match kind {
                Kind::Diff => path.file_stem()? == saved.name(),
                Kind::Manifest => std::fs::read_to_string(&path).ok()?.contains(saved.name()),
            };
            let patch = may_be_it
                .then(|| self.loader.file(&path, kind))?
                .and_then(|patch| as_applied(patch, saved))
                .ok()?;
            let requires = saved.requires.clone();
            (Patch { requires, ..patch.clone() }.revision() == saved.revision()).then_some(patch)
        })
    }
}

/// A `patch` that was read from its file alone, with the options that a series or the command line gave it.
pub fn as_applied(mut patch: Patch, saved: &Patch) -> Result<Patch> {
    if let (Some(diff), Some(path)) =
        (saved.edits[0].diff(), patch.as_plain_diff().and(patch.path.clone()))
    {
        patch = Loader::new(diff.options.clone(), Some(saved.package.clone()))
            .file(&path, Kind::Diff)?;
        patch.edits[0].versions = saved.edits[0].versions.clone();
    }
    let (when_env, unless_env) =
        (patch.when_env.or(saved.when_env.clone()), patch.unless_env.or(saved.unless_env.clone()));
    let (optional, allow) = (patch.optional || saved.optional, &patch.allow | &saved.allow);
    Ok(Patch { is_off: false, when_env, unless_env, optional, allow, ..patch })
}
