//! Reports as text for people.

use std::collections::BTreeMap;
use std::fmt::Write;

use anstyle::Style;
use itertools::Itertools;

use super::console::{
    self, BOLD, GREEN, RED, YELLOW, clipped, eprint, paint, printable, printable_lines, quote,
};
use super::processes;
use super::table::counted;
use crate::base::{Check, Finding};
use crate::edit::compare_ranges;
use crate::engine::Report;
use crate::plan::{Closest, EditReport, Outcome, PatchReport};
use crate::store::FileState;

/// The most lines of an anchor that are shown.
const MAX_LINES: usize = 60;

/// The command that a report is shown for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum View {
    Change,
    Diff,
    Check,
    Status,
    Verify,
    Lock,
}

pub fn style_of(outcome: Outcome) -> Style {
    match outcome {
        Outcome::AlreadyPresent | Outcome::Obsolete | Outcome::Skipped => YELLOW,
        _ if outcome.is_failure() => RED,
        _ => GREEN,
    }
}

/// The label of an outcome that is only planned. An edit is not called applied until it is on disk.
pub fn planned_label(outcome: Outcome) -> String {
    if outcome == Outcome::Applied { "fits".into() } else { outcome.to_string() }
}

/// Each package, with a line for each patch, and below it the edits that need attention.
pub fn overview(report: &Report, view: View, verbose: bool) -> String {
    let mut out = String::new();
    let is_real =
        matches!(view, View::Status | View::Verify) || (view == View::Change && report.is_ok());
    let label =
        |outcome: Outcome| if is_real { outcome.to_string() } else { planned_label(outcome) };
    let row = |outcome| paint(style_of(outcome), format_args!("{:<17}", label(outcome)));
    for package in &report.packages {
        let beneath = String::from_iter(package.install.iter().map(|at| format!(", over {at}")));
        _ = writeln!(out, "{} at {}{beneath}", paint(BOLD, package.title()), package.root);
        for patch in &package.patches {
            let counts = tally(patch.edits.iter().map(|edit| edit.outcome), label).into_iter();
            let warnings = patch.warnings().count();
            let counts = counts.chain((warnings > 0).then(|| counted(warnings as u64, "warning")));
            let detail = match view {
                View::Status | View::Verify => format!("revision {}", patch.revision.short()),
                _ => counts.collect::<Vec<_>>().join(", "),
            };
            let detail = if detail.is_empty() { detail } else { format!(" ({detail})") };
            let remarks =
                patch.reason.iter().filter(|_| patch.is_passed_over()).chain(&patch.upstream);
            let mut remarks: String =
                remarks.map(|text| format!(": {}", printable(text))).collect();
            remarks.extend(patch.automatic.then_some(": automatic"));
            _ = writeln!(out, "  {} {}{detail}{remarks}", row(patch.outcome), patch.name);
            let is_shown = |edit: &&EditReport| match view {
                _ if verbose => true,
                View::Status | View::Verify => false,
                _ if edit.outcome == Outcome::AlreadyPresent => patch.outcome != edit.outcome,
                _ => needs_a_line(edit),
            };
            for edit in patch.edits.iter().filter(is_shown) {
                let line = printable_lines(&edit_line(edit));
                _ = writeln!(out, "    {} {line}", row(edit.outcome));
            }
        }
        if package.patches.len() > 1 {
            let counts = tally(package.patches.iter().map(|patch| patch.outcome), label);
            _ = writeln!(out, "  In all: {}.", counts.join(", "));
        }
        for file in package.files.iter().filter(|_| view == View::Status) {
            let Some(state) = file.state else { continue };
            let label = match state {
                FileState::Patched if file.before.is_none() => "added".into(),
                FileState::Patched if file.after.is_none() => "deleted".into(),
                state => state.to_string(),
            };
            let style = if state == FileState::Patched { GREEN } else { RED };
            _ = writeln!(out, "    {} {}", paint(style, format_args!("{label:<15}")), file.path);
        }
    }
    out
}

/// Such as `3 fit` and `1 skipped`, worst first.
fn tally(
    outcomes: impl Iterator<Item = Outcome>,
    label: impl Fn(Outcome) -> String,
) -> Vec<String> {
    let mut counts = BTreeMap::new();
    outcomes.for_each(|outcome| *counts.entry(outcome).or_insert(0) += 1);
    let words = |(outcome, number)| match &*label(outcome) {
        "fits" if number > 1 => format!("{number} fit"),
        label => format!("{number} {label}"),
    };
    counts.into_iter().rev().map(words).collect()
}

/// Whether an edit needs a line even though it did not fail: it was skipped or needed fuzz. One
/// that is skipped because it is for other releases does not.
fn needs_a_line(edit: &EditReport) -> bool {
    let passed_over =
        edit.outcome == Outcome::Skipped && (edit.file.is_some() || edit.left_out.is_some());
    passed_over || edit.fuzz > 0
}

fn edit_line(edit: &EditReport) -> String {
    let mut line = edit.name.to_string();
    line.extend(edit.file.iter().map(|file| format!(", {file}")));
    line.extend((edit.offset != 0).then(|| format!(", offset {:+}", edit.offset)));
    line.extend((edit.fuzz != 0).then(|| format!(", with fuzz {}", edit.fuzz)));
    if !edit.outcome.is_failure() {
        line.extend(edit.reason.iter().map(|reason| format!(": {reason}")));
    }
    line
}

/// Prints every finding in full.
pub fn findings(report: &Report) {
    for package in &report.packages {
        for (finding, edit) in package.patches.iter().flat_map(PatchReport::findings) {
            console::finding(&finding);
            edit.into_iter().for_each(show_places);
        }
        package.findings.iter().for_each(console::finding);
    }
    report.findings.iter().for_each(console::finding);
    let errors = report.findings().into_iter().filter(Finding::is_error);
    let codes = errors.filter_map(|error| error.code.parse::<Check>().ok()).unique().join(",");
    if !codes.is_empty() {
        console::finding(&Finding::note(
            "allow",
            format!("if that is a false alarm, pass `--allow {codes}`"),
        ));
    }
}

pub fn conclusion(report: &Report, view: View) -> String {
    let files =
        counted(report.packages.iter().map(|package| package.files.len() as u64).sum(), "file");
    let is_only_recorded = report.packages.iter().all(|package| package.files.is_empty());
    let has_patches = report.packages.iter().any(|package| !package.patches.is_empty());
    let failures = || counted(report.failures().len() as u64, "failure");
    match view {
        View::Verify if !report.is_ok() => format!("Not verified: {}.\n", failures()),
        _ if !report.is_ok() => format!("{}. Nothing was written.\n", failures()),
        View::Verify => "Verified.\n".into(),
        View::Lock => String::new(),
        View::Status if has_patches => processes::lines(&report.processes),
        View::Status if report.processes.is_empty() => "No patch is applied.\n".into(),
        View::Status => {
            format!("It has no patches itself.\n{}", processes::lines(&report.processes))
        }
        _ if !report.changed => "Nothing to do.\n".into(),
        View::Change if is_only_recorded && report.overlay.is_some() => {
            "The overlay is ready.\n".into()
        }
        View::Change if is_only_recorded => "Only the record changed: no file needed to.\n".into(),
        View::Change => format!("Changed {files}.\n"),
        View::Diff | View::Check => format!("Would change {files}.\n"),
    }
}

/// Prints the places where an edit that does not fit may have been meant to go.
fn show_places(edit: &EditReport) {
    let file = edit.file.as_ref().map_or("", |file| file.as_str());
    edit.closest.iter().for_each(|closest| show_closest(file, closest));
    let places = edit.places.iter().map(|place| {
        let within =
            place.within.as_ref().map_or("at the top level".into(), |name| format!("in {name}"));
        format!("  it matches {file}:{}, {within}\n", place.line)
    });
    let candidates = edit.candidates.iter().map(|path| format!("  it may now be {path}\n"));
    eprint(String::from_iter(places.chain(candidates)) + "\n");
}

/// Prints a diff from the anchor to the closest text.
fn show_closest(file: &str, closest: &Closest) {
    let visible = |text: &str| text.split_whitespace().collect::<String>();
    let how = if closest.is_outside_scope {
        "the text stands outside that scope"
    } else if closest.text != closest.anchor && closest.text.lines().eq(closest.anchor.lines()) {
        "it differs only in the newline at the end of the file"
    } else if visible(&closest.text).contains(&visible(&closest.anchor)) {
        "it differs only in white space"
    } else {
        "- is the anchor, + is the file"
    };
    eprint(format_args!("  the closest is {file}:{} ({how}):\n", closest.line));
    let [anchor, text] = [&closest.anchor, &closest.text]
        .map(|text| text.lines().take(MAX_LINES).collect::<Vec<_>>());
    for (is_equal, old, new) in compare_ranges(&anchor, &text) {
        if !is_equal {
            for line in &anchor[old] {
                quote("", &paint(RED, format_args!("-{}", clipped(line))));
            }
        }
        let (style, sign) = if is_equal { (Style::new(), ' ') } else { (GREEN, '+') };
        for index in new {
            let line = paint(style, format_args!("{sign}{}", clipped(text[index])));
            quote(closest.line + index, &line);
        }
    }
}
