//! `rollback`, which only a fault of its own making can stop.

use super::open::{Access, Opened};
use super::set::ChangeRequest;
use super::{Environment, Report, Run};
use crate::base::{Check, Finding, Result};
use crate::check::Checks;
use crate::patch::{Loader, Patch, Selection};
use crate::store::Applied;

impl Environment {
    /// Removes the patches with these names, or every patch if there are no names.
    pub fn rollback(&self, names: &[&str]) -> Result<Report> {
        self.open(&[], Access::Write)?.roll_back(names)
    }

    /// Like [`rollback`](Self::rollback), for PATCH arguments. The name of an applied patch means
    /// that patch, whatever file has the same name.
    pub(crate) fn rollback_selected(&self, arguments: &[String]) -> Result<Report> {
        let mut opened = self.open(&[], Access::Write)?;
        let (applied, others): (Vec<_>, Vec<_>) =
            arguments.iter().map(String::as_str).partition(|name| opened.is_applied(name));
        let Selection { patches, names, .. } = Loader::default().select(others)?;
        let names = names.iter().map(String::as_str).chain(patches.iter().map(Patch::name));
        opened.roll_back(&Vec::from_iter(names.chain(applied)))
    }
}

impl Opened {
    fn roll_back(&mut self, names: &[&str]) -> Result<Report> {
        let request = ChangeRequest::Remove(names);
        if let Some(proposal) = self.nothing_to_do(request)? {
            return self.commit(proposal);
        }
        // With damaged originals the proposal fails anyway, and says why.
        let has_originals =
            self.packages.iter().all(|package| package.lost_originals().next().is_none());
        let old =
            if names.is_empty() || !has_originals { Vec::new() } else { self.present_findings()? };
        let is_old = |new: &Finding| old.iter().any(|old| covers(old, new));
        let propose = |opened: &Self| {
            opened.propose(request, Some(&Checks { is_old: &is_old, ..opened.checks() }))
        };
        let proposal = self.propose_with_hand_edits(request, propose)?;
        self.commit(proposal)
    }

    /// What the checks find in the patches that are in force.
    fn present_findings(&self) -> Result<Vec<Finding>> {
        let taken = self.applied().into_iter().filter(|applied| applied.is_taken());
        let patches = taken.map(Applied::patch).collect::<Result<Vec<_>>>()?;
        let checks = Checks { is_old: &|_| true, ..self.checks() };
        Ok(Run::new(self.trees(), &patches, Some(&checks))?.report().findings())
    }
}

/// Whether `old` is the same fault as `new`, or may have hidden it. Lines move, so they do not count.
fn covers(old: &Finding, new: &Finding) -> bool {
    match old.code.parse() {
        // Nothing else was known of that file, nor of what others import from it.
        Ok(Check::Syntax) => old.file == new.file || new.code.parse() == Ok(Check::Import),
        _ => (&old.code, &old.file, &old.name) == (&new.code, &new.file, &new.name),
    }
}
