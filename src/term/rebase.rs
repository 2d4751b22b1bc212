//! A rebase as text: what needs attention, and then one table.

use anstyle::Style;

use super::console::{self, GREEN, RED, YELLOW, eprint, printable_lines};
use super::table::Table;
use crate::author::{Conflict, RebaseOutcome, Rebased, RebasedEdit, RebasedPatch, Standing};

const WORDS: [(Standing, &str, Style); 5] = [
    (Standing::Fits, "fits", GREEN),
    (Standing::Carried, "carried", GREEN),
    (Standing::MergedUpstream, "merged upstream", YELLOW),
    (Standing::Skipped, "skipped", YELLOW),
    (Standing::InConflict, "in conflict", RED),
];

/// `releases` are the old one and the new, as the user named them.
pub fn details(rebased: &Rebased, releases: [&str; 2], verbose: bool) {
    for patch in &rebased.patches {
        for RebasedEdit { edit, at, outcome, .. } in &patch.edits {
            let at = String::from_iter(at.iter().map(|at| format!(" ({at})")));
            let title = format!("{}, edit {edit}{at}", patch.name);
            match outcome {
                RebaseOutcome::Conflict(one) if patch.outcome == Standing::InConflict => {
                    conflict(&title, one, releases)
                }
                RebaseOutcome::Skipped if verbose => {
                    console::note(format_args!("{title} is skipped in {}", releases[1]))
                }
                RebaseOutcome::AlreadyPresent if patch.outcome != Standing::MergedUpstream => {
                    console::note(title + " is merged upstream")
                }
                RebaseOutcome::Rebased { file } => {
                    let file: String = file.iter().map(|file| format!(", in {file}")).collect();
                    console::note(format_args!("{title} is carried over{file}"));
                }
                _ => {}
            }
        }
        patch.conflicts.iter().for_each(|one| conflict(&patch.name, one, releases));
    }
    rebased.warnings.iter().for_each(console::warning);
    rebased.problems.iter().for_each(console::error);
}

/// It is shown as `git merge` would.
fn conflict(
    title: &str,
    Conflict { reason, base, ours, theirs, line }: &Conflict,
    [from, to]: [&str; 2],
) {
    console::error(format_args!("{title}: {reason}"));
    let at = line.map_or("has nothing like it".into(), |line| format!("at line {line}"));
    let [base, ours, theirs] = [base, ours, theirs].map(|text| printable_lines(text.trim_end()));
    if !base.is_empty() {
        eprint(format_args!("<<<<<<< this edit\n{ours}\n||||||| {from}\n{base}\n"));
        eprint(format_args!("=======\n{theirs}\n>>>>>>> {to} {at}\n"));
    }
}

pub fn table(patches: &[RebasedPatch]) -> String {
    let mut table = Table::new(&["Patch", "Outcome", ""], &[]);
    for RebasedPatch { name, outcome, reason, upstream, dropped, .. } in patches {
        let dropped = dropped.then(|| "dropped".to_owned());
        let remarks =
            Vec::from_iter(dropped.into_iter().chain(reason.clone()).chain(upstream.clone()));
        table.push([name.clone(), WORDS[*outcome as usize].1.into(), remarks.join("; ")]);
    }
    let style = |cell: &str| {
        WORDS.iter().find(|(_, word, _)| *word == cell).map_or(Style::new(), |(.., style)| *style)
    };
    let totals = WORDS.iter().filter_map(|(outcome, word, _)| {
        match patches.iter().filter(|patch| patch.outcome == *outcome).count() {
            0 => None,
            count @ 2.. if *outcome == Standing::Fits => Some(format!("{count} fit")),
            count => Some(format!("{count} {word}")),
        }
    });
    let rows = String::from_iter(table.lines(style).map(|line| line.trim_end().to_owned() + "\n"));
    format!("{rows}In all: {}.\n", Vec::from_iter(totals).join(", "))
}
