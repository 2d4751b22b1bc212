//! Gives a patch the lines that someone has made for it by hand.
//!
//! An edit that is "already present" in a file that RECORD does not vouch for is not upstream's. The
//! file's original is then looked for, so that the patch counts as applied, and a rollback takes it out.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Opened, Run};
use crate::base::{Finding, RelPath, Result};
use crate::diff::File;
use crate::edit::{LineMerge, Splice};
use crate::patch::{Edit, Patch};
use crate::plan::{Draft, Outcome, Plan};
use crate::store::{Installed, Package};
use crate::tree::{Files, LayeredTree, ReleaseCache, Tree, text_of, with_text};

/// The edits that are already present in one file, each with its patch's name.
type Present<'a> = Vec<(&'a str, &'a Edit)>;

impl Opened {
    /// Adopts the originals of the files in which `patches` have been made by hand. Returns a warning
    /// for each file whose original is not found.
    pub(super) fn reclaim(&mut self, patches: &[Patch]) -> Result<Vec<Finding>> {
        let mut warnings = Vec::new();
        for index in 0..self.packages.len() {
            let plan = |opened: &Self| -> Result<Plan> {
                Ok(Run::new(opened.trees(), patches, None)?.plans.swap_remove(index))
            };
            let as_it_is = plan(self)?;
            let mut originals = Files::new();
            let (package, present) = (&self.packages[index], present_edits(&as_it_is, patches));
            let installed =
                if present.is_empty() { continue } else { package.installed_files()? };
            for (path, edits) in &present {
                let now = &as_it_is.files[*path].original;
                let is_shared = now
                    .as_ref()
                    .is_some_and(|file| package.install.is_listed_by_a_sharer(path, file.sha256));
                if installed.vouches_for(path, now) == Some(true)
                    || is_shared
                    || package.adopted.contains_key(*path)
                {
                    continue;
                }
                match find_original(package, &installed, path, now, edits, &self.python)? {
                    Some(original) => _ = originals.insert((*path).clone(), original),
                    None if installed.vouches_for(path, now).is_some() => {
                        warnings.push(not_found(package, path, edits[0].0))
                    }
                    None => {}
                }
            }
            // The second time, the originals have the hand edits that no patch makes, so that those stay.
            for _ in 0..2 {
                if originals.is_empty() {
                    break;
                }
                originals
                    .iter()
                    .try_for_each(|(path, file)| self.packages[index].adopt(path, file))?;
                let trial = plan(self)?;
                for (path, original) in std::mem::take(&mut originals) {
                    let (made, wanted) = (trial.files.get(&path), &as_it_is.files[&path]);
                    let fits = !trial.failed_files().contains(&path);
                    if fits && made.map(Draft::sha256) == Some(wanted.sha256()) {
                        continue;
                    }
                    self.packages[index].adopted.remove(&path);
                    let made = made.filter(|_| fits).map(Draft::content);
                    originals.extend(
                        made.and_then(|made| undone(&made, &original, &wanted.content()))
                            .map(|file| (path, file)),
                    );
                }
            }
        }
        Ok(warnings)
    }
}

fn present_edits<'a>(plan: &'a Plan, patches: &'a [Patch]) -> BTreeMap<&'a RelPath, Present<'a>> {
    let mut files = BTreeMap::<_, Present>::new();
    for report in &plan.patches {
        for present in report.edits.iter().filter(|edit| edit.outcome == Outcome::AlreadyPresent) {
            let patch = patches.iter().find(|patch| patch.name == report.name);
            let (Some(patch), Some(path)) = (patch, &present.file) else { continue };
            let (edit, known) =
                (&patch.edits[present.name.edit - 1], files.entry(path).or_default());
            // A diff has a report for each hunk.
            known.extend(
                known
                    .last()
                    .is_none_or(|(_, last)| !std::ptr::eq(*last, edit))
                    .then_some((patch.name(), edit)),
            );
        }
    }
    files
}

/// What the installer put at `path`: as `capture` kept it, as undoing the `edits` gives it, or as a
/// cached release has it.
fn find_original(
    package: &Package,
    installed: &Installed,
    path: &RelPath,
    now: &File,
    edits: &Present,
    python: &Path,
) -> Result<Option<File>> {
    let is_vouched = |file: &File| installed.vouches_for(path, file) == Some(true);
    let kept = package.find_kept(installed, path, now);
    if installed.vouches_for(path, now).is_none() {
        return Ok(kept);
    } else if let Some(file) = [None].into_iter().chain(kept).find(is_vouched) {
        return Ok(Some(file));
    }
    let mut tree = LayeredTree::new(package);
    for (_, edit) in edits.iter().rev() {
        for inverse in edit.inverses() {
            let changes = Plan::of_edits(&tree, &[inverse])?.change_set();
            if let Some(change) = changes.get(path) {
                tree.files.insert(path.clone(), change.after.clone());
                break;
            }
        }
    }
    let cache = ReleaseCache { python, offline: true };
    let published =
        || cache.open(package.package(), &package.version()?.public()).ok()?.read(path).ok();
    Ok(Some(tree.read(path)?).filter(is_vouched).or_else(|| published().filter(is_vouched)))
}

/// `wanted` without the change that turned `original` into `made`.
fn undone(made: &File, original: &File, wanted: &File) -> Option<File> {
    let [base, ours, theirs] = [made, original, wanted].map(text_of);
    let splices = LineMerge::new(base.text(), ours.text(), theirs.text()).clean()?;
    Some(with_text(wanted, &Splice::render(theirs.text(), &splices)))
}

fn not_found(package: &Package, path: &RelPath, patch: &str) -> Finding {
    let message = format!(
        "it is already present in {}, which differs from RECORD; if it was made there by hand, no rollback takes it out",
        package.name_of(path)
    );
    let version =
        package.version().map_or("VERSION".into(), |version| version.public().to_string());
    let advice = format!(
        "`check --release {version}` fetches the original, which the next command then uses"
    );
    Finding {
        patch: Some(patch.to_owned()),
        ..Finding::warning("hand-edit", message).advise(advice)
    }
}
