//! The commands that run code to learn about patches: `coverage`, `test` and `bisect`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Arg, Args};
use common::console::{self, print};
use common::{Output, flag};
use serde::Serialize;

use super::args::Planning;
use crate::base::{Finding, Result, invalid, write_whole};
use crate::engine::Report;
use crate::experiment::{self, Lab, coverage};
use crate::launch::Launch;
use crate::term::experiments;
use crate::term::output::show;
use crate::term::report::View;

/// Show which lines of each patch ran under `run --coverage`
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch run patches/ --coverage lines.jsonl -- vllm serve Qwen/Qwen3-8B
  vllm-patch coverage lines.jsonl --strict --lcov lcov.info")]
pub struct Coverage {
    /// The file that `run --coverage` wrote, or is still writing
    file: PathBuf,
    /// Fail if a patch never ran, or if the record is incomplete
    #[arg(long)]
    strict: bool,
    /// Also write the lines in LCOV format, for editors and CI
    #[arg(long, value_name = "FILE")]
    lcov: Option<PathBuf>,
}

impl Coverage {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let found = coverage::Coverage::read(&self.file, self.strict)?;
        if let Some(path) = &self.lcov {
            if path.canonicalize().ok() == self.file.canonicalize().ok() {
                return Err(invalid!("--lcov would write over the coverage file"));
            }
            write_whole(path, coverage::lcov(&found))?;
        }
        conclude(output, &found.findings, &found, || experiments::coverage(&found, output.verbose))
    }
}

/// Run each patch's test with the stack, and again without that patch
#[derive(Args)]
#[command(
    mut_args(on_own_overlay),
    after_help = "\
Examples:
  vllm-patch test patches/ --strict
  vllm-patch test patches/ --only longer-handshake --timeout 1800"
)]
pub struct Test {
    /// Test only this patch; the others are still applied (repeatable)
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
    /// End a run that takes longer, which then counts as failing
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = flag::seconds)]
    timeout: Duration,
    #[command(flatten)]
    planning: Planning,
}

impl Test {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        with_lab(&self.planning, None, Some(self.timeout), output, |lab, whole| {
            let tested = experiment::test(lab, whole, &self.only)?;
            conclude(output, &tested.findings, &tested, || {
                experiments::tested(&tested, output.verbose)
            })
        })
    }
}

/// Find the first patch with which a command fails
#[derive(Args)]
#[command(
    mut_args(on_own_overlay),
    after_help = "\
The command's exit code counts as for `git bisect run`: 0 is good, 125 skips the step,
any other up to 127 is bad, and a higher one stops the search.

Examples:
  vllm-patch bisect patches/ -- ./smoke-test.sh
  vllm-patch bisect patches/ --timeout 300 -- python -m pytest tests/test_chat.py"
)]
pub struct Bisect {
    /// End a run that takes longer, which then counts as bad [default: no limit]
    #[arg(long, value_name = "SECONDS", value_parser = flag::seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    planning: Planning,
    /// The program and its arguments
    #[arg(last = true, required = true, help_heading = None)]
    command: Vec<OsString>,
}

impl Bisect {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let launch = Launch::new(&self.command)?;
        with_lab(&self.planning, launch.python(), self.timeout, output, |lab, whole| {
            let mut found = experiment::bisect(lab, whole, &self.command)?;
            found.reproduce = found.candidates.last().map(|last| run_until(last));
            conclude(output, &found.findings, &found, || {
                experiments::bisected(&found, output.verbose)
            })
        })
    }
}

fn on_own_overlay(arg: Arg) -> Arg {
    match arg.get_id().as_str() {
        "patches" => arg.required(true).help("A series file, or any PATCH that `apply` takes"),
        "overlay" => arg.hide(true),
        _ => arg,
    }
}

/// Gives `work` a lab with the whole stack in force, or else shows why that does not fit.
fn with_lab(
    planning: &Planning,
    python: Option<&Path>,
    limit: Option<Duration>,
    output: Output,
    work: impl FnOnce(Lab, &Report) -> Result<ExitCode>,
) -> Result<ExitCode> {
    let environment = planning.environment();
    if environment.overlay.is_some() {
        return Err(invalid!("this command makes a temporary overlay, and takes no --overlay"));
    }
    let mut lab = Lab::new(environment.beside_install(python), &planning.patches()?, limit)?;
    let whole = lab.sync(&[])?;
    if whole.is_ok() { work(lab, &whole) } else { show(output, &whole, View::Change) }
}

fn conclude(
    output: Output,
    findings: &[Finding],
    body: impl Serialize,
    text: impl FnOnce() -> String,
) -> Result<ExitCode> {
    output.show(findings, body, || {
        print(text())?;
        findings.iter().for_each(console::finding);
        Ok(())
    })
}

/// This `bisect`'s own command line, as a `run` of the patches up to `last`.
fn run_until(last: &str) -> String {
    let mut words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let mut line = Vec::from_iter(words.next());
    line.push("run".into());
    let mut words = words.skip_while(|word| word.starts_with('-')).skip(1);
    while let Some(word) = words.next().filter(|word| word != "--") {
        match word.as_str() {
            "--timeout" => _ = words.next(),
            _ if word == "--json" || word.starts_with("--timeout=") => {}
            _ => line.push(word),
        }
    }
    line.extend(["--until", last, "--"].map(String::from).into_iter().chain(words));
    shlex::try_join(line.iter().map(String::as_str)).expect("an argument holds no NUL")
}
