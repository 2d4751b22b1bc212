//! A rebase as text: what needs attention, and then one table.

use anstyle::Style;

use super::console::{self, GREEN, RED, YELLOW, eprint, print, print_diff, printable_lines};
use super::table::{Table, counted};
use crate::author::{
    Conflict, EditOutcome, PatchOutcome, RebaseJob, Rebased, RebasedPatch, Workdir,
};
use crate::base::{Finding, Result, Severity};
use crate::patch::is_series;

const WORDS: [(PatchOutcome, &str, Style); 7] = [
    (PatchOutcome::Fits, "fits", GREEN),
    (PatchOutcome::Carried, "carried", GREEN),
    (PatchOutcome::MergedUpstream, "merged upstream", YELLOW),
    (PatchOutcome::GivenUp, "given up", YELLOW),
    (PatchOutcome::Skipped, "skipped", YELLOW),
    (PatchOutcome::Waiting, "waiting", YELLOW),
    (PatchOutcome::InConflict, "in conflict", RED),
];

pub fn show(
    job: &RebaseJob,
    rebased: &Rebased,
    workdir: Option<&Workdir>,
    verbose: bool,
) -> Result<()> {
    // Standard output is for the diff, unless the result goes to a folder.
    let has_diff = job.folder.is_none() && workdir.is_none();
    print_diff(if has_diff { rebased.diff.as_bytes() } else { &[] })?;
    for (finding, conflict) in rebased.outcomes() {
        console::finding(&finding);
        conflict.into_iter().for_each(|conflict| show_conflict(conflict, job));
    }
    for patch in rebased.patches.iter().filter(|_| verbose) {
        for edit in patch.edits.iter().filter(|edit| matches!(edit.outcome, EditOutcome::Skipped)) {
            let message = format!("{}, {} is skipped in {}", patch.name, edit.name, job.to);
            console::finding(&Finding::note("skipped", message));
        }
    }
    rebased.findings.iter().for_each(console::finding);
    let text = table(&rebased.patches) + &printable_lines(&conclusion(job, rebased, workdir));
    if has_diff {
        eprint(text)
    } else {
        print(text)?
    }
    Ok(())
}

fn conclusion(job: &RebaseJob, rebased: &Rebased, workdir: Option<&Workdir>) -> String {
    let is_skipped = |patch: &RebasedPatch| patch.outcome == PatchOutcome::Skipped;
    let which = if rebased.patches.iter().any(is_skipped) { " that are not skipped" } else { "" };
    let fit = format!("the patches{which} fit {}", job.to);
    let has_series = rebased.unsaved.keys().any(|file| is_series(file));
    let mut stale = String::new();
    if job.write && !has_series {
        for (path, outcome) in rebased.dropped().filter(|(path, _)| path.exists()) {
            let why = if outcome == PatchOutcome::GivenUp { "you gave up" } else { "upstream has" };
            stale += &format!("Delete {}, which {why}.\n", path.display());
        }
    }
    match (&job.folder, workdir) {
        (_, Some(Workdir(folder))) if !rebased.waiting.is_empty() => {
            let command = format!("vllm-patch rebase --continue --workdir {}", folder.display());
            let files: String =
                rebased.waiting.iter().map(|file| format!("  {}\n", file.display())).collect();
            format!(
                "Resolve these in an editor, and then run `{command}`:\n{files}--skip gives that patch up, and --abort the rebase.\n"
            )
        }
        _ if !rebased.is_ok() => {
            let conflicts = Finding::lines(&rebased.all_findings(), Severity::Error).len();
            let advice =
                if workdir.is_none() { " To resolve in an editor, add --workdir DIR." } else { "" };
            format!("{}. Nothing was written.{advice}\n", counted(conflicts as u64, "conflict"))
        }
        (Some(folder), _) => format!("Wrote the copies in {}: {fit}.\n", folder.display()),
        _ if !rebased.changed && rebased.dropped().next().is_none() => {
            format!("Nothing to change: {fit}.\n")
        }
        _ if !job.write => format!("With this change {fit}; --write or --output makes it.\n"),
        _ if !rebased.changed => stale,
        _ => format!("{stale}Wrote {}: {fit}.\n", counted(rebased.unsaved.len() as u64, "file")),
    }
}

/// Prints a conflict between diff3 markers, as `git merge` would.
fn show_conflict(conflict: &Conflict, RebaseJob { from, to, .. }: &RebaseJob) {
    let Conflict { base, ours, theirs, line, .. } = conflict;
    let at = line.map_or("has nothing like it".into(), |line| format!("at line {line}"));
    let [base, ours, theirs] = [base, ours, theirs].map(|text| printable_lines(text.trim_end()));
    if !base.is_empty() {
        eprint(format_args!("<<<<<<< this edit\n{ours}\n||||||| {from}\n{base}\n"));
        eprint(format_args!("=======\n{theirs}\n>>>>>>> {to} {at}\n"));
    }
}

fn table(patches: &[RebasedPatch]) -> String {
    if patches.is_empty() {
        return String::new();
    }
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
            count @ 2.. if *outcome == PatchOutcome::Fits => Some(format!("{count} fit")),
            count => Some(format!("{count} {word}")),
        }
    });
    let rows = String::from_iter(table.lines(style).map(|line| line.trim_end().to_owned() + "\n"));
    format!("{rows}In all: {}.\n", Vec::from_iter(totals).join(", "))
}
