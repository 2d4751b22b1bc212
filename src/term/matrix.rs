//! The table of patches by releases, for a terminal and as Markdown.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::console::{BOLD, printable_lines};
use super::markdown::{self, escaped};
use super::report::{planned_label, style_of};
use super::table::{Table, counted};
use crate::base::Finding;
use crate::engine::{PackageReport, Report};
use crate::plan::{Outcome, PatchReport};

/// A patch that upstream has merged.
#[derive(Serialize)]
pub struct Merged<'a> {
    patch: &'a str,
    /// The releases that have all of it.
    releases: Vec<String>,
}

/// A row for each patch, and a column for each run of releases with the same outcomes.
pub struct Matrix<'a> {
    report: &'a Report,
    /// The first report of each patch.
    patches: Vec<&'a PatchReport>,
    /// Every release has its own column, and every failure its line.
    verbose: bool,
    /// The outcome that each text in a cell stands for.
    words: HashMap<String, Outcome>,
}

impl<'a> Matrix<'a> {
    pub fn new(report: &'a Report, verbose: bool) -> Self {
        let (mut seen, all) = (HashSet::new(), || report.packages.iter().flat_map(|p| &p.patches));
        let patches = all().filter(|patch| seen.insert(&patch.name)).collect();
        let words = all().map(|patch| (cell(patch), patch.outcome)).collect();
        Self { report, patches, verbose, words }
    }

    /// The runs of releases in which `key` stays the same.
    fn runs<K: PartialEq>(&self, key: impl Fn(&PackageReport) -> K) -> Vec<&'a [PackageReport]> {
        let is_alike = |a: &PackageReport, b: &PackageReport| {
            !self.verbose && a.package == b.package && key(a) == key(b)
        };
        self.report.packages.chunk_by(is_alike).collect()
    }

    fn table(&self, corner: &str) -> Table {
        let columns = self.runs(|release| Vec::from_iter(release.patches.iter().map(cell)));
        let titles = Vec::from_iter(columns.iter().map(|run| title(run)));
        let header = std::iter::once(corner).chain(titles.iter().map(String::as_str));
        let mut table = Table::new(&Vec::from_iter(header), &[]);
        for PatchReport { name, .. } in &self.patches {
            let cells =
                columns.iter().map(|run| report_of(name, &run[0]).map(cell).unwrap_or_default());
            table.push(std::iter::once(name.clone()).chain(cells));
        }
        let total = |run: &&[PackageReport]| {
            let failed = run[0].patches.iter().filter(|patch| patch.outcome.is_failure()).count();
            format!("{failed} of {} fail", run[0].patches.len())
        };
        table.push(std::iter::once("Total".into()).chain(columns.iter().map(total)));
        table
    }

    pub fn merged(&self) -> Vec<Merged<'a>> {
        let merged = self.patches.iter().map(|patch| {
            let releases =
                self.report.packages.iter().filter(|release| is_merged(&patch.name, release));
            Merged { patch: &patch.name, releases: releases.map(PackageReport::title).collect() }
        });
        merged.filter(|merged| !merged.releases.is_empty()).collect()
    }

    /// A line for each patch that upstream has merged.
    pub fn droppable(&self) -> Vec<String> {
        let line = |patch @ PatchReport { name, .. }: &PatchReport| {
            let runs = self.runs(|release| is_merged(name, release)).into_iter();
            let runs = Vec::from_iter(runs.filter(|run| is_merged(name, &run[0])).map(title));
            let (releases, link) = (runs.join(", "), link(patch));
            (!runs.is_empty()).then(|| {
                format!("{name} is merged upstream, and can be dropped for {releases}{link}")
            })
        };
        self.patches.iter().copied().filter_map(line).collect()
    }

    /// What needs attention. Consecutive releases with the same outcome share their remarks.
    fn remarks(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for first in &self.patches {
            let (name, link) = (&first.name, link(first));
            let key = |release: &PackageReport| {
                let patch = report_of(name, release)?;
                Some((cell(patch), patch.edits.iter().position(|edit| edit.outcome.is_failure())))
            };
            for run in self.runs(key) {
                // Line numbers differ between releases, so those of the newest are shown.
                let Some(patch) = report_of(name, &run[run.len() - 1]) else { continue };
                let mut remarks = patch.failures();
                remarks.extend(patch.warnings().map(Finding::within_patch));
                if patch.outcome == Outcome::Skipped {
                    remarks.extend(patch.reason.clone());
                }
                if remarks.len() > MAX_REMARKS && !self.verbose {
                    let more = remarks.split_off(MAX_REMARKS).len();
                    remarks.push(format!("and {more} more, which --verbose shows"));
                }
                let title = title(run);
                lines.extend(remarks.iter().map(|line| format!("{title}: {name}: {line}{link}")));
            }
        }
        lines.extend(self.droppable());
        let texts = |findings: &[Finding]| Vec::from_iter(findings.iter().map(Finding::to_string));
        for run in self.runs(|release| texts(&release.findings)) {
            lines.extend(run[0].findings.iter().map(|line| format!("{}: {line}", title(run))));
        }
        [lines, texts(&self.report.findings)].concat()
    }

    /// The table comes last, so that it stays on the screen.
    pub fn terminal(&self) -> String {
        let (table, remarks) = (self.table(""), self.remarks());
        let remarks = remarks.iter().map(|line| printable_lines(line));
        let rows = table.lines(|cell| self.words.get(cell).copied().map_or(BOLD, style_of));
        remarks.chain(rows).map(|line| line + "\n").collect()
    }

    pub fn markdown(&self) -> String {
        let Table { header, rows, .. } = self.table("Patch");
        let cell = |cell: &String| {
            let is_failure = self.words.get(cell).copied().is_some_and(Outcome::is_failure);
            let bold = if is_failure { "**" } else { "" };
            format!("{bold}{}{bold}", escaped(cell))
        };
        let rows = [&header].into_iter().chain(&rows).map(|row| row.iter().map(cell).collect());
        let remarks: String =
            self.remarks().iter().map(|line| format!("- {}\n", escaped(line))).collect();
        format!("{}\n{remarks}", markdown::table(rows))
    }
}

/// The most remarks on one patch in one run of releases.
const MAX_REMARKS: usize = 3;

fn cell(patch: &PatchReport) -> String {
    match patch.warnings().count() as u64 {
        count @ 1.. if !patch.outcome.is_failure() => {
            format!("{}, {}", planned_label(patch.outcome), counted(count, "warning"))
        }
        _ => planned_label(patch.outcome),
    }
}

fn link(patch: &PatchReport) -> String {
    patch.upstream.as_ref().map(|link| format!(" ({link})")).unwrap_or_default()
}

fn report_of<'p>(name: &str, release: &'p PackageReport) -> Option<&'p PatchReport> {
    release.patches.iter().find(|patch| patch.name == name)
}

fn is_merged(name: &str, release: &PackageReport) -> bool {
    report_of(name, release)
        .is_some_and(|patch| matches!(patch.outcome, Outcome::AlreadyPresent | Outcome::Obsolete))
}

/// Such as `vllm 0.30.0 to 0.35.0`.
fn title(run: &[PackageReport]) -> String {
    match run {
        [first, .., PackageReport { version: Some(last), .. }] => {
            format!("{} to {last}", first.title())
        }
        _ => run[0].title(),
    }
}
