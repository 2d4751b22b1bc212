//! Syncs a private overlay, without ever changing one that a server may be running from.

use super::overlay::Layer;
use super::{Access, ChangeRequest, Environment, Opened, Report, prune};
use crate::base::{Finding, Result, Severity};
use crate::store::private::Cached;

impl Opened {
    fn private_layer(&self) -> &Layer {
        self.layer.as_ref().expect("an overlay was asked for")
    }
}

impl Environment {
    /// Makes the overlay that has exactly the patches of `request` ready, and removes old ones.
    pub(super) fn sync_private(&self, request: ChangeRequest) -> Result<Report> {
        let mut retired = Vec::new();
        let mut report = loop {
            let mut opened = self.open(request.added(), Access::Write)?;
            let why = match opened.private_layer().spoilage() {
                Some(why) => why,
                None => match opened.propose_change(request)? {
                    proposal
                        if proposal.report.is_ok() && opened.private_layer().forbids(&proposal) =>
                    {
                        "the patches now give other files".into()
                    }
                    proposal => {
                        let report = opened.commit(proposal)?;
                        if report.is_ok() {
                            opened.private_layer().overlay.mark_as_started();
                        }
                        break report;
                    }
                },
            };
            let overlay = &opened.private_layer().overlay;
            overlay.retire()?;
            let folder = overlay.folder.display();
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
