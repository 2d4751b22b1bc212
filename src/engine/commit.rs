//! Makes the disk match a proposal.

use std::io::Write;

use super::open::Opened;
use super::propose::Proposal;
use super::report::Report;
use crate::base::{Case, Finding, Result, refused};
use crate::store::{self, Package, Update};
use crate::tree::Tree;

impl Opened {
    /// Writes nothing if the proposal has an error. The packages must have been opened for writing.
    pub fn commit(&mut self, proposal: Proposal) -> Result<Report> {
        if !proposal.report.is_ok() {
            return Ok(proposal.report);
        }
        self.refuse_to_change_private(&proposal)?;
        let Proposal { mut report, updates, once_committed, is_rollback } = proposal;
        if self.environment.force {
            report.findings.extend(save_edited(&self.packages)?);
        }
        let only_records = !is_rollback && updates.iter().all(|update| update.files.is_empty());
        match store::commit(&Vec::from_iter(updates.iter().filter(|update| !update.is_empty()))) {
            // The files are right as they are, as for a merged patch on a read-only root.
            Err(error) if only_records && error.case == Case::Denied => {
                report.changed = false;
                let message =
                    format!("no file needs a change, but that cannot be recorded: {error}");
                report.findings.push(Finding::note("not-recorded", message));
            }
            Err(error) if error.case == Case::Denied && self.layer.is_none() => {
                let advice = error.advice.clone().unwrap_or_default();
                return Err(error.advise(format!(
                    "{advice}; or leave the install as it is, with --overlay or `run`"
                )));
            }
            notes => report.note("recovery", notes?),
        }
        report.findings.extend(once_committed);
        if let Some(layer) = &mut self.layer {
            report.findings.extend(layer.publish()?);
        }
        let is_changed =
            |(_, update): &(_, &Update)| !update.files.is_empty() || self.is_outdated();
        let changed = self.packages.iter().zip(&updates).filter(is_changed);
        let changed = Vec::from_iter(changed.map(|(package, _)| package.package()));
        if !changed.is_empty() {
            self.list_outdated(&changed, &mut report);
        }
        if let Some(layer) = self.layer.as_mut().filter(|_| is_rollback) {
            report.note("overlay", layer.overlay.remove_if_unpatched()?);
        }
        Ok(report)
    }

    /// Servers may be running from a private overlay, and they asked for exactly its patches.
    pub fn refuse_to_change_private(&self, proposal: &Proposal) -> Result<()> {
        let Some(layer) = self.layer.as_ref().filter(|layer| layer.forbids(proposal)) else {
            return Ok(());
        };
        let folder = layer.overlay.folder.display();
        let error = refused!(
            "{folder} is a private overlay, which never changes, since servers may be running from it"
        );
        Err(error.advise(
            "give `run` or `activate` the patches that you want; or name a folder with --overlay, or the install with --root",
        ))
    }
}

/// Copies the files that `--force` is about to overwrite to a new temporary folder, and says where.
fn save_edited(packages: &[Package]) -> Result<Vec<Finding>> {
    let edited =
        Vec::from_iter(packages.iter().flat_map(|p| p.edited().map(move |path| (p, path))));
    if edited.is_empty() {
        return Ok(Vec::new());
    }
    let folder = tempfile::Builder::new().prefix("vllm-patch-edited-").tempdir()?.keep();
    let mut notes = Vec::new();
    for (package, path) in edited {
        let copy = folder.join(package.package()).join(path);
        fs_err::create_dir_all(copy.parent().unwrap_or(&folder))?;
        let mut file = fs_err::File::create_new(&copy)?;
        file.write_all(package.on_disk(path)?.as_ref().map_or(&[], |content| &content.bytes))?;
        file.sync_all()?;
        let message =
            format!("the edited {} is saved as {}", package.name_of(path), copy.display());
        notes.push(Finding::note("edited", message));
    }
    Ok(notes)
}
