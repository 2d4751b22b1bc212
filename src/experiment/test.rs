//! `test`: a patch's test must pass with the stack, and fail without that patch.

use std::collections::HashMap;

use serde::Serialize;

use super::{Ending, Lab};
use crate::base::{ErrorKind, Finding, Result, console, invalid};
use crate::engine::Report;
use crate::patch::{Patch, Test};
use crate::plan::Outcome;

const CANNOT_TELL: &str = "its test exits with 125, and so cannot tell";

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum TestOutcome {
    Passes,
    Fails,
    NotNeeded,
    #[default]
    Untested,
}

#[derive(Serialize)]
pub struct Tested {
    pub patches: Vec<TestedPatch>,
    #[serde(skip)]
    pub findings: Vec<Finding>,
}

#[serde_with::skip_serializing_none]
#[derive(Default, Serialize)]
pub struct TestedPatch {
    pub name: String,
    pub test: TestOutcome,
    /// Why it has that outcome.
    pub reason: String,
    pub command: Option<Vec<String>>,
    /// The run with the whole stack.
    pub with: Option<Ending>,
    pub without: Option<Ending>,
    /// The other patches that the second run went without, since they depend on this one.
    pub dependents: Vec<String>,
}

/// `whole` is the report of the whole stack. `only` names the patches to test.
pub fn test(mut lab: Lab, whole: &Report, only: &[String]) -> Result<Tested> {
    let mut wanted = lab.patches.clone();
    if let Some(name) = only.iter().find(|name| wanted.iter().all(|one| one.name != **name)) {
        return Err(invalid!("--only names `{name}`, which is not among the patches"));
    }
    wanted.retain(|patch| only.is_empty() || only.contains(&patch.name));
    let mut runs = HashMap::new();
    let patches = wanted.iter().map(|patch| with_stack(&mut lab, patch, whole, &mut runs));
    let mut patches = patches.collect::<Result<Vec<_>>>()?;
    for (tested, patch) in patches.iter_mut().zip(&wanted) {
        if let (TestOutcome::Passes, Some(test)) = (tested.test, &patch.test) {
            without_patch(&mut lab, tested, test, whole)?;
        }
    }
    let mut warnings = Vec::from_iter(patches.iter().filter_map(TestedPatch::finding));
    if runs.is_empty() {
        let warning = Finding::warning("untested", "no test was run");
        warnings.push(warning.advise("name one with `test` in a manifest, or --test in a series"));
    }
    Ok(Tested { findings: lab.conclude(whole, warnings), patches })
}

/// Patches that share a test share its run in `runs`. The error in there is why it cannot start.
fn with_stack<'a>(
    lab: &mut Lab,
    patch: &'a Patch,
    whole: &Report,
    runs: &mut HashMap<&'a Test, Result<Ending, String>>,
) -> Result<TestedPatch> {
    let command = patch.test.as_ref().map(|test| test.words.clone());
    let untested = TestedPatch { name: patch.name.clone(), command, ..TestedPatch::default() };
    let Some(test) = &patch.test else {
        return Ok(TestedPatch { reason: "it names no test".into(), ..untested });
    };
    if is_skipped(whole, &patch.name) {
        return Ok(TestedPatch { reason: "the patch is skipped".into(), ..untested });
    } else if !runs.contains_key(test) {
        announce(&patch.name, "with the stack");
        let report = lab.sync(&[])?;
        let ending = match lab.run_test(test, &report) {
            Err(error) if error.kind() == ErrorKind::Io => return Err(error),
            ending => ending.map_err(|error| error.message),
        };
        runs.insert(test, ending);
    }
    let (outcome, reason) = match &runs[test] {
        Err(why) => (TestOutcome::Fails, format!("its test cannot start: {why}")),
        Ok(ending) if ending.passed() => (TestOutcome::Passes, String::new()),
        Ok(ending) if ending.is_skip() => (TestOutcome::Untested, CANNOT_TELL.into()),
        Ok(ending) => (TestOutcome::Fails, format!("its test fails with the stack: {ending}")),
    };
    Ok(TestedPatch { test: outcome, reason, with: runs[test].clone().ok(), ..untested })
}

fn without_patch(
    lab: &mut Lab,
    patch: &mut TestedPatch,
    test: &Test,
    whole: &Report,
) -> Result<()> {
    let mut left_out = vec![patch.name.clone()];
    // A patch depends on this one if it requires it, or does not fit or pass the checks without it.
    let report = loop {
        let report = lab.sync(&left_out)?;
        if report.is_ok() {
            break report;
        }
        // Only the first in each package, since what that half made may be what fails the next.
        let failed = report.packages.iter().filter_map(|package| {
            package.patches.iter().find(|one| one.outcome.is_failure() && !one.automatic)
        });
        let count = left_out.len();
        left_out.extend(failed.map(|one| one.name.clone()).filter(|name| *name != patch.name));
        if left_out.len() == count {
            let why = report.failures().join("; ");
            patch.test = TestOutcome::Untested;
            patch.reason = format!("the stack does not load without it: {why}");
            return Ok(());
        }
    };
    let others = lab.patches.iter().map(|one| &one.name).filter(|name| **name != patch.name);
    let gone = others.filter(|name| is_skipped(&report, name) && !is_skipped(whole, name));
    patch.dependents = gone.cloned().collect();
    let subject =
        patch.dependents.iter().fold("it".to_owned(), |all, one| format!("{all} and `{one}`"));
    announce(&patch.name, &format!("without {subject}"));
    let ending = lab.run_test(test, &report)?;
    (patch.test, patch.reason) = if ending.passed() {
        (TestOutcome::NotNeeded, format!("its test passes without {subject}"))
    } else if ending.is_skip() {
        (TestOutcome::Untested, format!("without {subject}, {CANNOT_TELL}"))
    } else {
        (TestOutcome::Passes, format!("without {subject}, its test fails: {ending}"))
    };
    patch.without = Some(ending);
    Ok(())
}

fn is_skipped(report: &Report, name: &str) -> bool {
    report.patch(name).is_none_or(|patch| patch.outcome == Outcome::Skipped)
}

fn announce(name: &str, how: &str) {
    console::eprint(console::printable_lines(&format!("Testing {name} {how}\n")));
}

impl TestedPatch {
    fn finding(&self) -> Option<Finding> {
        let finding = match self.test {
            TestOutcome::Fails => Finding::error("test-fails", &self.reason),
            TestOutcome::NotNeeded => Finding::warning("not-needed", &self.reason)
                .advise("either upstream has fixed the bug, or the test does not show it"),
            TestOutcome::Untested if self.with.is_some() => {
                Finding::warning("untested", &self.reason)
            }
            // A slow test, and not the bug, may be why.
            TestOutcome::Passes if self.without.as_ref()?.exit_code.is_none() => {
                Finding::note("timed-out", &self.reason)
            }
            TestOutcome::Passes | TestOutcome::Untested => return None,
        };
        Some(Finding { patch: Some(self.name.clone()), ..finding })
    }
}
