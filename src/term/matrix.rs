//! Patches by releases, for a terminal and as Markdown.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::console::{BOLD, printable_lines};
use super::report::{foreseen, style_of};
use super::table::{Table, counted};
use crate::engine::{PackageReport, Report};
use crate::plan::{Outcome, PatchReport};

/// A patch that upstream has taken in.
#[derive(Serialize)]
pub struct Merged<'a> {
    patch: &'a str,
    /// The releases that have all of it.
    releases: Vec<String>,
}

/// A row for each release and a column for each patch, since there are usually more releases.
pub struct Matrix<'a> {
    report: &'a Report,
    patches: Vec<&'a str>,
    /// The outcome that each word in a cell stands for.
    words: HashMap<String, Outcome>,
}

impl<'a> Matrix<'a> {
    pub fn new(report: &'a Report) -> Self {
        let (mut seen, all) = (HashSet::new(), || report.packages.iter().flat_map(|p| &p.patches));
        let patches = all().map(|patch| &*patch.name).filter(|name| seen.insert(*name)).collect();
        let words = all().map(|patch| (Self::cell(patch), patch.outcome)).collect();
        Self { report, patches, words }
    }

    fn cell(patch: &PatchReport) -> String {
        match patch.warnings.len() as u64 {
            count @ 1.. if !patch.outcome.is_failure() => {
                format!("{}, {}", foreseen(patch.outcome), counted(count, "warning"))
            }
            _ => foreseen(patch.outcome),
        }
    }

    fn patch<'p>(package: &'p PackageReport, name: &str) -> Option<&'p PatchReport> {
        package.patches.iter().find(|patch| patch.name == name)
    }

    fn table(&self, corner: &str) -> Table {
        let mut table = Table::new(&[&[corner], &self.patches[..]].concat(), &[]);
        for package in &self.report.packages {
            let cells = self
                .patches
                .iter()
                .map(|name| Self::patch(package, name).map(Self::cell).unwrap_or_default());
            table.push(std::iter::once(package.title()).chain(cells));
        }
        table
    }

    pub fn merged(&self) -> Vec<Merged<'a>> {
        let merged = self.patches.iter().map(|&patch| {
            let has_it = |package: &&PackageReport| {
                Self::patch(package, patch)
                    .is_some_and(|patch| patch.outcome == Outcome::AlreadyPresent)
            };
            Merged {
                patch,
                releases: self
                    .report
                    .packages
                    .iter()
                    .filter(has_it)
                    .map(PackageReport::title)
                    .collect(),
            }
        });
        merged.filter(|merged| !merged.releases.is_empty()).collect()
    }

    /// The lines below the table.
    fn remarks(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for package in &self.report.packages {
            let all = package
                .failures()
                .into_iter()
                .chain(package.warnings())
                .chain(package.notes.iter().cloned());
            lines.extend(all.map(|line| format!("{}: {line}", package.title())));
        }
        for Merged { patch, releases } in self.merged() {
            lines.push(format!(
                "{patch} is merged upstream, and can be dropped for {}",
                releases.join(", ")
            ));
        }
        lines.extend(self.report.notes.iter().cloned());
        lines
    }

    pub fn terminal(&self) -> String {
        let (table, remarks) = (self.table(""), self.remarks());
        let lines = table.lines(|cell| self.words.get(cell).copied().map_or(BOLD, style_of));
        lines
            .chain(remarks.iter().map(|line| printable_lines(line)))
            .map(|line| line + "\n")
            .collect()
    }

    pub fn markdown(&self) -> String {
        let Table { header, rows, .. } = self.table("Release");
        let row = |cells: &Vec<String>| {
            let cells = cells.iter().map(|cell| {
                let bold = if self.words.get(cell).copied().is_some_and(Outcome::is_failure) {
                    "**"
                } else {
                    ""
                };
                format!(" {bold}{}{bold} |", escaped(cell))
            });
            format!("|{}\n", String::from_iter(cells))
        };
        let remarks: String =
            self.remarks().iter().map(|line| format!("- {}\n", escaped(line))).collect();
        let (rule, rows) = ("---|".repeat(header.len()), String::from_iter(rows.iter().map(row)));
        format!("{}|{rule}\n{rows}\n{remarks}", row(&header))
    }
}

/// Names and reasons hold users' text, which must not turn into markup.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '#' | '$' => {
            format!("\\{c}")
        }
        c if c.is_control() => " ".into(),
        c => c.into(),
    };
    text.chars().map(escape).collect()
}
