//! Syncs a private overlay, without ever changing one that a server may be running from.

use super::{Access, ChangeRequest, Environment, Report, prune};
use crate::base::{Finding, Result, Severity};
use crate::store::private::Cached;

impl Environment {
    /// Makes the overlay that has exactly the patches of `request` ready, and removes old ones.
    pub(super) fn sync_private(&self, request: ChangeRequest) -> Result<Report> {
        let mut retired = Vec::new();
        let mut report = loop {
            let mut opened = self.open(request.added(), Access::Write)?;
            let layer = opened.layer.as_ref().expect("an overlay was asked for");
            let why = match layer.spoilage() {
                Some(why) => why,
                None => match opened.propose_change(request)? {
                    proposal if proposal.report.is_ok() && layer.forbids(&proposal) => {
                        "the patches now give other files".into()
                    }
                    proposal => {
                        let report = opened.commit(proposal)?;
                        let layer = opened.layer.iter().filter(|_| report.is_ok());
                        layer.for_each(|layer| layer.overlay.mark_as_started());
                        break report;
                    }
                },
            };
            layer.overlay.retire()?;
            let folder = layer.overlay.folder.display();
            retired.push(format!("a new overlay takes the place of {folder}: {why}"));
        };
        report.note("overlay", retired);
        let mut old = Cached::old();
        old.retain(|one| Some(&one.folder) != report.overlay.as_ref());
        let findings = prune(old).findings.into_iter();
        report.findings.extend(findings.map(|one| Finding { severity: Severity::Note, ..one }));
        Ok(report)
    }
}
