//! Patches by releases, for a terminal and as Markdown.

use std::fmt::Write;

use serde::Serialize;

use super::render::{self, BOLD, paint};
use crate::outcome::Outcome;
use crate::report::{PackageReport, Report};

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
}

impl<'a> Matrix<'a> {
    pub fn new(report: &'a Report) -> Self {
        let mut seen = std::collections::HashSet::new();
        let names = report
            .packages
            .iter()
            .flat_map(|package| &package.patches)
            .map(|patch| patch.name.as_str());
        Self { report, patches: names.filter(|name| seen.insert(*name)).collect() }
    }

    fn outcome(package: &PackageReport, name: &str) -> Option<Outcome> {
        package.patches.iter().find(|patch| patch.name == name).map(|patch| patch.outcome)
    }

    fn label(outcome: Option<Outcome>) -> &'static str {
        match outcome {
            Some(Outcome::Applied) => "fits",
            outcome => outcome.map_or("", Outcome::label),
        }
    }

    pub fn merged(&self) -> Vec<Merged<'a>> {
        let merged = self.patches.iter().map(|&patch| {
            let has_it = |package: &&PackageReport| {
                Self::outcome(package, patch) == Some(Outcome::AlreadyPresent)
            };
            Merged {
                patch,
                releases: self.report.packages.iter().filter(has_it).map(render::title).collect(),
            }
        });
        merged.filter(|merged| !merged.releases.is_empty()).collect()
    }

    /// The lines below the table.
    fn remarks(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for package in &self.report.packages {
            let all = package.failures().into_iter().chain(package.notes.iter().cloned());
            lines.extend(all.map(|line| format!("{}: {line}", render::title(package))));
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
        let releases = &self.report.packages;
        let first = releases.iter().map(|package| render::title(package).len()).max().unwrap_or(0);
        let width = |name: &str| {
            releases
                .iter()
                .map(|p| Self::label(Self::outcome(p, name)).len())
                .fold(name.chars().count(), usize::max)
        };
        let widths: Vec<_> = self.patches.iter().map(|name| width(name)).collect();
        let columns = || self.patches.iter().zip(widths.iter().copied());
        let names: String = columns().map(|(name, width)| format!("  {name:<width$}")).collect();
        let mut out = format!("{:first$}{}\n", "", paint(BOLD, names.trim_end()));
        for package in releases {
            out.push_str(&paint(BOLD, format_args!("{:<first$}", render::title(package))));
            for (name, width) in columns() {
                let outcome = Self::outcome(package, name);
                _ = write!(
                    out,
                    "  {}",
                    paint(
                        render::style_of(outcome.unwrap_or_default()),
                        format_args!("{:<width$}", Self::label(outcome))
                    )
                );
            }
            out.push('\n');
        }
        out.extend(self.remarks().iter().map(|line| render::printable(line) + "\n"));
        out
    }

    pub fn markdown(&self) -> String {
        let names: String =
            self.patches.iter().map(|name| format!(" {} |", escaped(name))).collect();
        let mut out = format!("| Release |{names}\n|---|{}\n", "---|".repeat(self.patches.len()));
        for package in &self.report.packages {
            _ = write!(out, "| {} |", escaped(&render::title(package)));
            for outcome in self.patches.iter().map(|name| Self::outcome(package, name)) {
                let bold = if outcome.is_some_and(Outcome::is_failure) { "**" } else { "" };
                _ = write!(out, " {bold}{}{bold} |", Self::label(outcome));
            }
            out.push('\n');
        }
        out.push('\n');
        out.extend(self.remarks().iter().map(|line| format!("- {}\n", escaped(line))));
        out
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
