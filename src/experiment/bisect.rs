//! `bisect`: the first patch of a stack with which a command fails.

use std::collections::BTreeSet;
use std::ffi::OsString;

use itertools::Itertools;
use serde::Serialize;

use super::{Ending, Lab};
use crate::base::{Finding, Result, console, refused};
use crate::engine::Report;
use crate::plan::Outcome;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Good,
    Bad,
    Skip,
    /// An exit code of 128 or more, at which `git bisect run` stops too.
    Abort,
}

/// The first patches of the stack, and how the command did with them.
#[derive(Serialize)]
pub struct Step {
    pub patches: usize,
    pub last: Option<String>,
    pub verdict: Verdict,
    /// `None` if they do not load, so that nothing was run.
    #[serde(flatten)]
    pub ending: Option<Ending>,
}

#[derive(Default, Serialize)]
pub struct Bisected {
    pub first_bad: Option<String>,
    /// The patches that may be the first bad one. Only skipped steps leave more than one.
    pub candidates: Vec<String>,
    /// A command line that fails in the same way.
    pub reproduce: Option<String>,
    pub steps: Vec<Step>,
    #[serde(skip)]
    pub findings: Vec<Finding>,
}

impl Bisected {
    /// The run that shows the result: the one that stopped the search, or else the last bad one.
    pub fn evidence(&self) -> Option<&Ending> {
        let bad = self.steps.iter().rfind(|step| step.verdict == Verdict::Bad);
        bad.filter(|_| !self.candidates.is_empty()).or(self.steps.last())?.ending.as_ref()
    }
}

struct Search<'a> {
    lab: &'a mut Lab,
    command: &'a [OsString],
    /// The patches that change a file, in order.
    names: Vec<String>,
    steps: Vec<Step>,
}

/// `whole` is the report of the whole stack.
pub fn bisect(mut lab: Lab, whole: &Report, command: &[OsString]) -> Result<Bisected> {
    let names = lab.patches.iter().map(|one| one.name.clone());
    let names = Vec::from_iter(names.filter(|name| is_in_force(whole, name)));
    if names.is_empty() {
        return Err(refused!(
            "none of these patches changes a file, so there is nothing to bisect"
        ));
    }
    let mut search = Search { lab: &mut lab, command, names, steps: Vec::new() };
    let (candidates, finding) = match search.narrow()? {
        Ok(one) if one.len() == 1 => (one, None),
        Ok(several) => {
            let names = several.iter().format("`, `");
            let message =
                format!("steps were skipped, so the first bad patch may be any of `{names}`");
            (several, Some(Finding::error("inconclusive", message)))
        }
        Err(finding) => (Vec::new(), Some(finding)),
    };
    let (steps, first_bad) = (search.steps, candidates.iter().exactly_one().ok().cloned());
    let findings = lab.conclude(whole, Vec::from_iter(finding));
    Ok(Bisected { first_bad, candidates, reproduce: None, steps, findings })
}

impl Search<'_> {
    /// The candidates, or why there are none.
    fn narrow(&mut self) -> Result<Result<Vec<String>, Finding>> {
        let (mut good, mut bad, mut skipped) = (0, self.names.len(), BTreeSet::new());
        for (count, wanted, with) in
            [(bad, Verdict::Bad, "all the patches"), (0, Verdict::Good, "no patch")]
        {
            let what = match self.step(count)? {
                verdict if verdict == wanted => continue,
                Verdict::Abort => return Ok(Err(aborted())),
                Verdict::Good => "passes",
                Verdict::Bad => "also fails",
                Verdict::Skip => "cannot be judged",
            };
            let message = format!("the command {what} with {with}, so there is nothing to bisect");
            return Ok(Err(Finding::error("inconclusive", message)));
        }
        while let Some(count) = next(good, bad, &skipped) {
            match self.step(count)? {
                Verdict::Good => good = count,
                Verdict::Bad => bad = count,
                Verdict::Skip => _ = skipped.insert(count),
                Verdict::Abort => return Ok(Err(aborted())),
            }
        }
        Ok(Ok(self.names[good..bad].to_vec()))
    }

    /// Runs the command with the first `count` patches.
    fn step(&mut self, count: usize) -> Result<Verdict> {
        let last = count.checked_sub(1).map(|index| self.names[index].clone());
        let all = self.lab.patches.iter().map(|patch| patch.name.clone());
        let later = all.rev().take_while(|name| Some(name) != last.as_ref());
        let report = self.lab.sync(&Vec::from_iter(later))?;
        let up_to = last.iter().map(|name| format!(", up to {name}")).join("");
        let (number, total) = (self.steps.len() + 1, self.names.len());
        say(format!("Step {number}: {count} of {total} patches{up_to}: "));
        // An optional patch that does not load is left out, which makes this another stack.
        let lost = self.names[..count].iter().find(|name| !is_in_force(&report, name));
        let lost = lost.map(|name| format!("`{name}` is not taken"));
        let failure = report.failures().into_iter().next().or(lost);
        let ending = failure.is_none().then(|| self.lab.run(self.command, &report)).transpose();
        let ending = ending.inspect_err(|_| say("stopped\n".into()))?;
        let (verdict, label) = match ending.as_ref().map(|ending| ending.exit_code) {
            None | Some(Some(125)) => (Verdict::Skip, "skipped"),
            Some(Some(0)) => (Verdict::Good, "good"),
            Some(Some(128..)) => (Verdict::Abort, "stopped"),
            Some(_) => (Verdict::Bad, "bad"),
        };
        let failure = || format!("they do not load: {}", failure.unwrap_or_default());
        say(format!("{label} ({})\n", ending.as_ref().map_or_else(failure, Ending::to_string)));
        self.steps.push(Step { patches: count, last, verdict, ending });
        Ok(verdict)
    }
}

/// A patch is unchanged where the install, or the step before, has it too.
fn is_in_force(report: &Report, name: &str) -> bool {
    report
        .patch(name)
        .is_some_and(|one| matches!(one.outcome, Outcome::Applied | Outcome::Unchanged))
}

/// The middle of the longest stretch that is untried. Skipped steps tend to come together, so that
/// keeps away from them.
fn next(good: usize, bad: usize, skipped: &BTreeSet<usize>) -> Option<usize> {
    let tried = [good].into_iter().chain(skipped.range(good..bad).copied()).chain([bad]);
    let (low, high) = tried.tuple_windows().max_by_key(|(low, high)| high - low)?;
    (high - low > 1).then_some(low.midpoint(high))
}

fn aborted() -> Finding {
    Finding::error("aborted", "the command was killed, or exited with 128 or more")
        .advise("to count a crash as bad, run it as sh -c 'COMMAND || exit 1'")
}

fn say(text: String) {
    console::eprint(console::printable_lines(&text));
}
