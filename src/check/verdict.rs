//! Decides what each finding means for the run: whose it is, and whether it is let pass.

use itertools::Itertools;

use super::imports::DEAD_CODE;
use super::modules::Modules;
use super::{Checks, names};
use crate::base::{Check, Finding, RelPath, Result, Severity};
use crate::check::packages::Packages;
use crate::patch::{Patch, is_builtin};
use crate::plan::{Plan, Side};

impl Checks<'_> {
    /// `added` are at lines of the patched files, and `lost` at lines of the originals. `patches`
    /// are those of `plan`.
    pub(super) fn judge(
        &self,
        [mut added, mut lost]: [Vec<Finding>; 2],
        patches: &[&Patch],
        before: &Modules,
        after: &Packages,
    ) -> Result<Vec<Finding>> {
        let plan = before.plan;
        lost.iter_mut().for_each(|finding| _ = plan.blame(finding, Side::Before, patches));
        for finding in &mut added {
            plan.blame(finding, Side::After, patches);
            blame_remover(finding, plan, patches, before)?;
        }
        // The built-ins hold code for every release, so much of it is dead on any one.
        added.retain(|one| one.code != DEAD_CODE || !one.patch.as_deref().is_some_and(is_builtin));
        let mut findings = Vec::from_iter(added.into_iter().chain(lost).unique_by(|one| {
            let line = one.line.filter(|_| one.rule.is_some());
            (one.patch.clone(), one.file.clone(), one.message.clone(), one.breaks_at_load, line)
        }));
        names::look_up(&mut findings, after)?;

        let mut skipped = Vec::new();
        for finding in &mut findings {
            self.relent(finding, patches);
            let path = finding.file.as_deref().and_then(|path| RelPath::parse(path).ok());
            if let (Ok(Check::Syntax), true, Some(path)) =
                (finding.code.parse(), finding.allowed, path)
                && after.0[0].source(&path)?.is_none()
            {
                let message = "nothing else in it was checked, since it does not parse".into();
                skipped.push(Finding {
                    code: Check::Unchecked.to_string(),
                    message,
                    ..finding.clone()
                });
            }
        }
        skipped.iter_mut().for_each(|finding| self.relent(finding, patches));
        Ok([findings, skipped].concat())
    }

    /// Makes a warning of an error that is allowed, or that was there before this command.
    fn relent(&self, finding: &mut Finding, patches: &[&Patch]) {
        let culprit = patches.iter().find(|patch| Some(&patch.name) == finding.patch.as_ref());
        let is_allowed = |check| {
            self.options.allow.contains(&check)
                || culprit.is_some_and(|patch| patch.allow.contains(&check))
        };
        finding.allowed = finding.severity > Severity::Note
            && (finding.code.parse().is_ok_and(is_allowed)
                || culprit.is_some_and(|patch| patch.accepted.contains(&finding.identity())));
        if finding.allowed || (self.is_old)(finding) {
            finding.severity = finding.severity.min(Severity::Warning);
        }
    }
}

/// If one patch needs a name of upstream's and a later patch removes it, blames the later one.
fn blame_remover(
    finding: &mut Finding,
    plan: &Plan,
    patches: &[&Patch],
    before: &Modules,
) -> Result<()> {
    let Some(module) = finding
        .module
        .as_ref()
        .filter(|name| name.split('.').next() == Some(before.tree.package()))
    else {
        return Ok(());
    };
    let path = before
        .file_of(module)
        .or_else(|| before.file("__init__.py").filter(|_| !module.contains('.')));
    let Some((path, draft)) = path.and_then(|path| plan.files.get_key_value(&path)) else {
        return Ok(());
    };
    let source = before.source(path)?.unwrap_or_default();
    let bound_at = finding.name.as_ref().and_then(|name| Some(source.names.get(name)?.0));
    let place = if draft.exists() { bound_at } else { Some(0) };
    let line = place.zip(draft.original_document()).map(|(at, file)| file.index(at) + 1);
    let mut removal = Finding { file: Some(path.to_string()), line, ..Finding::default() };
    plan.blame(&mut removal, Side::Before, patches);
    let order =
        |one: &Finding| patches.iter().position(|patch| Some(&patch.name) == one.patch.as_ref());
    if order(&removal) > order(finding) {
        (finding.patch, finding.edit, finding.at) = (removal.patch, removal.edit, removal.at);
    }
    Ok(())
}
