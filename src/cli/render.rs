//! Reports and errors as text for people.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use anstyle::{AnsiColor, Style};
use similar::DiffTag;

use crate::error::Error;
use crate::outcome::{Closest, EditReport, Outcome, PatchReport};
use crate::report::{FileState, PackageReport, Report};
use crate::source::Location;
use crate::unified::compare;

pub const BOLD: Style = Style::new().bold();
const RED: Style = AnsiColor::Red.on_default();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const CYAN: Style = AnsiColor::Cyan.on_default();

/// Lines of an anchor to show, and characters of a line.
const MOST_LINES: usize = 60;
const MOST_WIDTH: usize = 240;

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

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

pub fn style_of(outcome: Outcome) -> Style {
    match outcome {
        Outcome::AlreadyPresent | Outcome::Skipped => YELLOW,
        _ if outcome.is_failure() => RED,
        _ => GREEN,
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Each package and its patches.
pub fn overview(report: &Report, view: View) -> String {
    let mut out = String::new();
    // An edit is never called applied unless it is on disk.
    let is_real =
        matches!(view, View::Status | View::Verify) || (view == View::Change && report.is_ok());
    let label = |outcome| match outcome {
        Outcome::Applied if !is_real => "fits",
        outcome => Outcome::label(outcome),
    };
    let row = |outcome| paint(style_of(outcome), format_args!("{:<17}", label(outcome)));
    for package in &report.packages {
        _ = writeln!(out, "{} at {}", paint(BOLD, title(package)), package.root);
        for patch in &package.patches {
            let mut counts = BTreeMap::new();
            patch.edits.iter().for_each(|edit| *counts.entry(edit.outcome).or_insert(0) += 1);
            let counts = counts.into_iter().rev().map(|(outcome, number)| match label(outcome) {
                "fits" if number > 1 => format!("{number} fit"),
                label => format!("{number} {label}"),
            });
            let detail = match view {
                View::Status | View::Verify => format!("revision {}", patch.revision.short()),
                _ => counts.collect::<Vec<_>>().join(", "),
            };
            let detail = if detail.is_empty() { detail } else { format!(" ({detail})") };
            _ = writeln!(out, "  {} {}{detail}", row(patch.outcome), patch.name);
            let is_shown = |edit: &&EditReport| match view {
                View::Check => true,
                View::Status | View::Verify => false,
                View::Change | View::Diff | View::Lock => is_remarkable(edit),
            };
            for edit in patch.edits.iter().filter(is_shown) {
                _ = writeln!(out, "    {} {}", row(edit.outcome), printable(&edit_line(edit)));
            }
        }
        for (file, state) in package
            .files
            .iter()
            .filter_map(|file| Some((file, file.state?)))
            .filter(|_| view == View::Status)
        {
            let label = match state {
                FileState::Patched if file.before.is_none() => "added",
                FileState::Patched if file.after.is_none() => "deleted",
                state => state.label(),
            };
            let style = if state == FileState::Patched { GREEN } else { RED };
            _ = writeln!(out, "    {} {}", paint(style, format_args!("{label:<15}")), file.path);
        }
    }
    out
}

pub fn title(package: &PackageReport) -> String {
    package
        .version
        .as_ref()
        .map_or(package.package.clone(), |version| format!("{} {version}", package.package))
}

/// Whether an edit that did not fail did something else than was written. An edit for other
/// releases is not remarkable.
fn is_remarkable(edit: &EditReport) -> bool {
    let passed_over =
        edit.outcome == Outcome::Skipped && (edit.file.is_some() || edit.left_out.is_some());
    passed_over || edit.outcome == Outcome::AlreadyPresent || edit.fuzz > 0
}

fn edit_line(edit: &EditReport) -> String {
    let mut line = edit.title();
    line.extend(edit.file.iter().map(|file| format!(", {file}")));
    line.extend((edit.offset != 0).then(|| format!(", offset {:+}", edit.offset)));
    line.extend((edit.fuzz != 0).then(|| format!(", with fuzz {}", edit.fuzz)));
    line.extend(
        edit.reason
            .iter()
            .filter(|_| !edit.outcome.is_failure())
            .map(|reason| format!(": {reason}")),
    );
    line
}

/// Every failure in full.
pub fn failures(report: &Report) -> String {
    let mut out = String::new();
    for package in &report.packages {
        package.patches.iter().for_each(|patch| patch_failures(&mut out, patch));
        out.extend(package.problems.iter().map(|text| problem(text)));
    }
    out
}

/// The failures, and then the notes.
pub fn remarks(report: &Report) -> String {
    let notes = report.packages.iter().flat_map(|package| &package.notes).chain(&report.notes);
    failures(report) + &notes.map(|text| note(text)).collect::<String>()
}

pub fn conclusion(report: &Report, view: View) -> String {
    let files = count(report.packages.iter().map(|package| package.files.len()).sum(), "file");
    let has_patches = report.packages.iter().any(|package| !package.patches.is_empty());
    let failures = || count(report.failures().len(), "failure");
    match view {
        View::Verify if !report.is_ok() => format!("Not verified: {}.\n", failures()),
        _ if !report.is_ok() => format!("{}. Nothing was written.\n", failures()),
        View::Verify => "Verified.\n".into(),
        View::Lock => String::new(),
        View::Status if has_patches => String::new(),
        View::Status => "No patch is applied.\n".into(),
        _ if !report.changed => "Nothing to do.\n".into(),
        View::Change => format!("Changed {files}.\n"),
        View::Diff | View::Check => format!("Would change {files}.\n"),
    }
}

pub fn error(error: &Error) -> String {
    let mut out = problem(error.message());
    quote(&mut out, error.at.as_ref());
    out.extend(error.advice.iter().map(|advice| heading(CYAN, "help", advice)));
    out
}

pub fn problem(text: &str) -> String {
    heading(RED, "error", text)
}

pub fn note(text: &str) -> String {
    heading(YELLOW, "note", text)
}

fn heading(style: Style, label: &str, text: &str) -> String {
    format!("{}: {}\n", paint(style.bold(), label), printable(text))
}

/// Text from a manifest or a package, which must not be able to steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

fn clipped(line: &str) -> String {
    let line = printable(line.trim_end_matches('\n'));
    line.char_indices()
        .nth(MOST_WIDTH)
        .map_or(line.clone(), |(end, _)| format!("{}…", &line[..end]))
}

fn quote(out: &mut String, at: Option<&Location>) {
    if let Some(at) = at {
        _ = writeln!(
            out,
            "   {} {at}\n{} {}",
            paint(CYAN, "-->"),
            paint(CYAN, format_args!("{:>5} |", at.line)),
            clipped(at.text())
        );
    }
}

fn patch_failures(out: &mut String, patch: &PatchReport) {
    if let Some(reason) = &patch.reason {
        out.push_str(&problem(&format!("{}: {}: {reason}", patch.name, patch.outcome.label())));
        quote(out, patch.at.as_ref());
    }
    for edit in patch.edits.iter().filter(|edit| edit.outcome.is_failure()) {
        out.push_str(&problem(&format!("{}, {}", patch.name, edit.failure())));
        quote(out, edit.at.as_ref());
        let file = edit.file.as_ref().map_or("", |file| file.as_str());
        if let Some(closest) = &edit.closest {
            show_closest(out, file, closest);
        }
        for place in &edit.places {
            let within = place
                .within
                .as_ref()
                .map_or("at the top level".into(), |name| format!("in {name}"));
            _ = writeln!(out, "  it matches {file}:{}, {within}", place.line);
        }
        for candidate in &edit.candidates {
            _ = writeln!(out, "  it may now be {candidate}");
        }
        out.push('\n');
    }
}

/// The anchor and the closest text, as a diff from the one to the other.
fn show_closest(out: &mut String, file: &str, closest: &Closest) {
    let visible = |text: &str| text.split_whitespace().collect::<String>();
    let how = if closest.text.contains(&closest.anchor) {
        "the text stands outside that scope"
    } else if visible(&closest.text).contains(&visible(&closest.anchor)) {
        "it differs only in white space"
    } else {
        "- is the anchor, + is the file"
    };
    _ = writeln!(out, "  the closest is {file}:{} ({how}):", closest.line);
    let [anchor, text] = [&closest.anchor, &closest.text]
        .map(|text| text.lines().take(MOST_LINES).collect::<Vec<_>>());
    for op in compare(&anchor, &text) {
        let is_equal = op.tag() == DiffTag::Equal;
        for line in anchor[op.old_range()].iter().filter(|_| !is_equal) {
            _ = writeln!(
                out,
                "{} {}",
                paint(CYAN, "      |"),
                paint(RED, format_args!("-{}", clipped(line)))
            );
        }
        for index in op.new_range() {
            let (style, sign) = if is_equal { (Style::new(), ' ') } else { (GREEN, '+') };
            let number = paint(CYAN, format_args!("{:>5} |", closest.line + index));
            _ = writeln!(
                out,
                "{number} {}",
                paint(style, format_args!("{sign}{}", clipped(text[index])))
            );
        }
    }
}

pub fn coloured_diff(diff: &str) -> String {
    let style = |line: &str| match line.as_bytes() {
        [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] => BOLD,
        [b'+', ..] => GREEN,
        [b'-', ..] => RED,
        [b'@', ..] => CYAN,
        _ => Style::new(),
    };
    diff.lines().map(|line| paint(style(line), printable(line)) + "\n").collect()
}
