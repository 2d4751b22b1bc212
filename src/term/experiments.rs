//! The output of `coverage`, `test` and `bisect`.

use anstyle::Style;
use itertools::Itertools;
use serde::Serialize;

use super::console::{BOLD, CYAN, GREEN, RED, YELLOW, clipped, paint, printable, printable_lines};
use super::table::{NONE, Table};
use crate::experiment::coverage::{Coverage, FileCoverage, Gap, LineCoverage, PatchCoverage};
use crate::experiment::{Bisected, Ending, TestOutcome, Tested};
use crate::patch::is_builtin;

/// The most lines that are shown of one stretch that did not run, without `-v`.
const MOST_LINES: usize = 3;
/// The most lines that are shown of a command's output, without `-v`.
const MOST_OUTPUT: usize = 60;

/// Its name in JSON.
fn label(outcome: impl Serialize) -> String {
    serde_json::json!(outcome).as_str().unwrap_or_default().to_owned()
}

fn rendered(table: &Table) -> String {
    let style = |cell: &str| match cell {
        "ran" | "passes" => GREEN,
        "partly-ran" | "not-needed" => YELLOW,
        "never-ran" | "never-imported" | "fails" => RED,
        _ => Style::new(),
    };
    table.lines(style).map(|line| line + "\n").collect()
}

pub fn coverage(coverage: &Coverage, verbose: bool) -> String {
    let mut table = Table::new(&["Patch", "Coverage", "Lines", "Ran in"], &[]);
    for patch in &coverage.patches {
        let lines = || patch.files.iter().flat_map(|file| &file.lines);
        let ran = format!("{} of {}", lines().filter(|line| line.ran).count(), lines().count());
        let processes = patch.processes.iter().map(|process| &process.name).unique().join(", ");
        let processes = if processes.is_empty() { NONE.into() } else { processes };
        table.push([patch.name.clone(), label(patch.coverage), ran, processes]);
    }
    rendered(&table) + &String::from_iter(coverage.patches.iter().map(|one| gaps(one, verbose)))
}

fn gaps(patch: &PatchCoverage, verbose: bool) -> String {
    let reason = patch.reason.iter().map(|reason| format!("  not observable: {reason}\n"));
    let gaps = String::from_iter(reason.chain(patch.files.iter().map(|one| gaps_in(one, verbose))));
    // A built-in has code for every release, so most of it never runs.
    if gaps.is_empty() || (is_builtin(&patch.name) && !verbose) {
        return String::new();
    }
    format!("\n{}\n{gaps}", paint(BOLD, &patch.name))
}

fn gaps_in(FileCoverage { file, lines, reason, .. }: &FileCoverage, verbose: bool) -> String {
    let file = printable(file);
    let mut out =
        String::from_iter(reason.iter().map(|why| format!("  {file}: not observable: {why}\n")));
    let go_together = |a: &LineCoverage, b: &LineCoverage| {
        a.why == b.why && (a.function == b.function || a.why == Some(Gap::NeverImported))
    };
    for stretch in lines.chunk_by(go_together) {
        let (first, last) = (&stretch[0], &stretch[stretch.len() - 1]);
        let Some(why) = first.why else { continue };
        let end = if first.line == last.line { String::new() } else { format!("-{}", last.line) };
        let function = printable(first.function.as_deref().unwrap_or("the module"));
        out += &format!("  {file}:{}{end}: {}\n", first.line, explained(why, &function));
        let shown = if verbose { stretch.len() } else { MOST_LINES };
        for LineCoverage { line, text, .. } in stretch.iter().take(shown) {
            out += &format!("  {} {}\n", paint(CYAN, format_args!("{line:>5} |")), clipped(text));
        }
        if stretch.len() > shown {
            out += &format!("  {} {} more\n", paint(CYAN, "    … |"), stretch.len() - shown);
        }
    }
    out
}

fn explained(why: Gap, function: &str) -> String {
    match why {
        Gap::NeverImported => "the module was never imported".into(),
        Gap::NeverCalled => format!("{function} was never called"),
        Gap::NotReached => format!("{function} ran, and did not get here"),
        Gap::Compiled => format!(
            "not observable: torch.compile compiled {function}; to see it run, use --enforce-eager or TORCH_COMPILE_DISABLE=1"
        ),
        Gap::Kernel => format!("not observable: {function} is a compiled kernel"),
        Gap::Branch => "not observable: Python before 3.12 cannot tell this branch".into(),
        Gap::Untraced => "not observable: the record is incomplete".into(),
    }
}

/// The output of each test that failed, or with `verbose` of every run, and then the outcomes.
pub fn tested(tested: &Tested, verbose: bool) -> String {
    let (mut out, mut table) = (String::new(), Table::new(&["Patch", "Test", "Why"], &[]));
    for patch in &tested.patches {
        let with = patch.with.iter().filter(|_| verbose || patch.test == TestOutcome::Fails);
        out.extend(
            with.map(|run| output(&format!("{}, with the stack", patch.name), run, verbose)),
        );
        let without = patch.without.iter().filter(|_| verbose);
        out.extend(without.map(|run| output(&format!("{}, without it", patch.name), run, verbose)));
        table.push([patch.name.clone(), label(patch.test), patch.reason.clone()]);
    }
    out + &rendered(&table)
}

pub fn bisected(bisected: &Bisected, verbose: bool) -> String {
    let mut out =
        String::from_iter(bisected.evidence().map(|run| output("The command", run, verbose)));
    if let Some(name) = &bisected.first_bad {
        out += &format!("The first bad patch is {}.\n", paint(BOLD, name));
    }
    out.extend(
        bisected
            .reproduce
            .iter()
            .map(|line| format!("To reproduce it:\n  {}\n", printable_lines(line))),
    );
    out
}

fn output(title: &str, ending: &Ending, verbose: bool) -> String {
    let count = ending.output.lines().count();
    if count == 0 {
        return String::new();
    }
    let hidden = if verbose { 0 } else { count.saturating_sub(MOST_OUTPUT) };
    let lines = (hidden > 0).then_some("…").into_iter().chain(ending.output.lines().skip(hidden));
    let lines = lines.map(|line| format!("  {}\n", printable_lines(line)));
    format!("{} ({ending}):\n{}\n", paint(BOLD, title), String::from_iter(lines))
}
