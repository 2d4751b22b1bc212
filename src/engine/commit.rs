//! Makes the disk match a proposal.

use std::io::Write;

use super::open::Opened;
use super::propose::Proposal;
use super::report::Report;
use crate::base::{Case, Finding, Result};
use crate::store::{self, Package};
use crate::tree::Tree;

impl Opened {
    /// Writes nothing if the proposal has an error. The packages must have been opened for writing.
    pub fn commit(&mut self, proposal: Proposal) -> Result<Report> {
        let Proposal { mut report, updates, once_committed, is_rollback } = proposal;
        if !report.is_ok() {
            return Ok(report);
        } else if self.environment.force {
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
            if !layer.is_ready() {
                report.note("overlay", layer.overlay.publish()?);
            }
            if is_rollback {
                report.note("overlay", layer.overlay.remove_if_unpatched()?);
            }
        }
        Ok(report)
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
