//! `refresh`: folds an install's hand edits into a patch that is applied there.

mod fold;
mod hand;

use std::collections::BTreeSet;
use std::path::Path;

use super::editor::{ManifestEditor, changes_to, rediff, save};
use crate::base::{Error, Globs, RelPath, Result, limits, read_bytes};
use crate::edit::Splice;
use crate::engine::{Access, ChangeRequest, Environment, Opened, Release, Report};
use crate::patch::{Kind, Loader, Patch, Unsaved};
use crate::plan::{Draft, Plan, Step};
use crate::store::Package;
use crate::tree::{Files, LayeredTree, Tree, hash_of, text_of};

/// What to refresh.
pub struct Refresh<'a> {
    pub file: &'a Path,
    pub environment: &'a Environment,
    /// The originals of files that no patch has changed, if they are not the published ones.
    pub against: Option<Release>,
    pub offline: bool,
    pub exclude: Globs,
    pub dry_run: bool,
}

#[derive(Default)]
pub struct Refreshed {
    /// The files of the package whose edits were folded in.
    pub folded: Vec<RelPath>,
    pub unsaved: Unsaved,
    /// What that does to the patch's own files.
    pub diff: Vec<u8>,
    pub report: Report,
}

impl Refresh<'_> {
    pub fn run(&self) -> Result<Refreshed> {
        let kind = Kind::of(self.file).unwrap_or(Kind::Diff);
        let named = Loader::default().file(self.file, kind)?;
        let wanted = if kind == Kind::Manifest { std::slice::from_ref(&named) } else { &[] };
        let mut opened = self.environment.open_whole(wanted, Access::Write)?;
        let (index, patch) = self.as_applied(&opened, named)?;
        let mut notes = Vec::new();
        let edited = self.hand_edits(&mut opened.packages[index], &opened.python, &mut notes)?;
        let unsaved = fold_in(&opened.packages[index], &patch, &edited)?;

        let (revised, diff) = (patch.reread(&unsaved)?, changes_to(&unsaved)?);
        let request = ChangeRequest::Add(std::slice::from_ref(&revised));
        let proposal = opened.propose(request, Some(&opened.checks()))?;
        let mut report = if proposal.report.is_ok() && !self.dry_run {
            // The patch goes first. Were the run to end between the two, it can be made again.
            save(&unsaved)?;
            let advice = format!(
                "{} has the edits; run `refresh` again to record that",
                self.file.display()
            );
            opened.commit(proposal).map_err(|error| error.advise(advice))?
        } else {
            proposal.report
        };
        report.note("left-out", notes);
        Ok(Refreshed { folded: edited.into_keys().collect(), unsaved, diff, report })
    }

    /// The place of the package that has the patch, and the patch with the options that it has there.
    fn as_applied(&self, opened: &Opened, named: Patch) -> Result<(usize, Patch)> {
        let name = named.name().to_owned();
        let mut all = opened.packages.iter().enumerate();
        let found = all.find_map(|(index, package)| {
            Some((index, package.applied().iter().find(|one| one.name == name)?))
        });
        let Some((index, applied)) =
            found.filter(|(index, _)| !opened.packages[*index].reinstalled)
        else {
            let error = Error::refused(format!("`{name}` is not applied"));
            return Err(error.advise("apply it first; or for a new patch, use `capture`"));
        };
        if let Some(reason) = applied.report().reason {
            return Err(Error::refused(format!("`{name}` was not taken here: {reason}")));
        }
        let saved = applied.patch()?;
        let options = saved.edits[0]
            .diff()
            .map(|diff| diff.options.clone())
            .filter(|_| named.as_plain_diff().is_some());
        let patch = match options {
            Some(options) => {
                Loader::new(options, Some(saved.package)).file(self.file, Kind::Diff)?
            }
            None => named,
        };
        Ok((index, Patch { is_off: false, ..patch }))
    }
}

/// The user's files, so changed that the applied patches give the `edited` files.
fn fold_in(package: &Package, patch: &Patch, edited: &Files) -> Result<Unsaved> {
    let mut stack = package.taken_patches()?;
    let own = stack
        .iter()
        .position(|other| other.name == patch.name)
        .expect("it is applied, and was taken");
    let plan_with = |stack: &mut Vec<Patch>, patch: &Patch| {
        // Its ties are for the whole run to judge.
        let requires = patch
            .requires
            .iter()
            .filter(|name| stack.iter().any(|other| other.name == **name))
            .cloned()
            .collect();
        stack[own] = Patch { requires, ..patch.clone() };
        Plan::stepwise(package, &Vec::from_iter(&*stack), |_| true)
    };
    let applied = Plan::new(package, &Vec::from_iter(&stack))?;
    let (plan, steps) = plan_with(&mut stack, patch)?;
    if !plan.fits() || !is_on_the_way(package, &applied, &plan)? {
        let error = Error::refused(format!(
            "`{}` has changed since it was applied, and the install lacks those changes",
            patch.name
        ));
        return Err(error.advise(
            "undo them in the patch; or keep the install's edits elsewhere, and `apply --force`",
        ));
    }

    let mut below = LayeredTree::new(package);
    steps[..own].iter().for_each(|step| below.take(step));
    let (mut step, mut stale) = (steps[own].clone(), BTreeSet::new());
    for (path, file) in edited {
        let before = below.read(path)?;
        let after = hand::beneath_later_patches(package, &plan, &steps, own, path, file)?;
        if hash_of(&after) != hash_of(step.get(path).map_or(&before, |[_, after]| after)) {
            stale.insert(path.clone());
            step.insert(path.clone(), [before, after]);
        }
    }
    step.retain(|path, [before, after]| !stale.contains(path) || hash_of(before) != hash_of(after));
    if stale.is_empty() {
        return Ok(Unsaved::new());
    } else if step.is_empty() {
        let error = Error::refused(format!("the edits undo all of `{}`", patch.name));
        return Err(error.advise(format!("to drop it, run `rollback --force {}`", patch.name)));
    }
    let unsaved = rewritten(patch, &below, stale, &step)?;
    let (proof, _) = plan_with(&mut stack, &patch.reread(&unsaved)?)?;
    prove(package, &proof, patch, edited).map(|()| unsaved)
}

fn rewritten(
    patch: &Patch,
    below: &dyn Tree,
    stale: BTreeSet<RelPath>,
    step: &Step,
) -> Result<Unsaved> {
    let path = patch.path.as_deref().expect("it was read from a file");
    if patch.as_plain_diff().is_some() {
        let bytes =
            rediff(&read_bytes(path, limits::ALL_INPUT)?, &patch.edits[0], below, stale, step)?;
        return Ok(Unsaved::from([(path.to_owned(), bytes)]));
    }
    let mut wanted = Files::new();
    for path in stale {
        wanted.insert(
            path.clone(),
            step.get(&path).map_or_else(|| below.read(&path), |[_, after]| Ok(after.clone()))?,
        );
    }
    Ok(fold::into_manifest(ManifestEditor::open(patch, path)?, below, &wanted)?.unsaved())
}

/// Whether the disk has every change that the patch's files have had since it was applied, as
/// after a `refresh` that was interrupted.
fn is_on_the_way(package: &Package, applied: &Plan, plan: &Plan) -> Result<bool> {
    for path in applied.files.keys().chain(plan.files.keys()) {
        let [was, is] = [applied, plan].map(|plan| result(package, plan, path));
        let (was, is, disk) = (was?, is?, package.on_disk(path)?);
        let [ours, theirs] = [&is, &disk].map(|file| match hash_of(&was) == hash_of(&is) {
            true => Vec::new(),
            false => Splice::between(text_of(&was).text(), text_of(file).text()),
        });
        if !ours.iter().all(|change| theirs.contains(change)) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn result(
    package: &Package,
    plan: &Plan,
    path: &RelPath,
) -> Result<Option<std::rc::Rc<crate::tree::Content>>> {
    plan.files.get(path).map(Draft::content).map_or_else(|| package.read(path), Ok)
}

fn prove(package: &Package, proof: &Plan, patch: &Patch, edited: &Files) -> Result<()> {
    if let Some(failed) = proof.patches.iter().find(|report| report.outcome.is_failure()) {
        let (name, why) = (&failed.name, failed.failures().join("; "));
        let error = Error::refused(format!(
            "with the edits in `{}`, `{name}` would no longer fit: {why}",
            patch.name
        ));
        return Err(if *name == patch.name {
            error
        } else {
            error.advise(format!("it quotes the edited lines; refresh `{name}` instead"))
        });
    }
    for (path, file) in edited {
        if hash_of(&result(package, proof, path)?) != hash_of(file) {
            return Err(Error::refused(format!(
                "no change to `{}` gives the bytes of {}",
                patch.name,
                package.name_of(path)
            ))
            .advise("a patched file keeps its own line ends, and an added one gets LF"));
        }
    }
    Ok(())
}
