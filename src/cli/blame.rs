//! The commands that read saved state: `blame` and `show`.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::args::Target;
use crate::base::{Finding, Result, invalid};
use common::Output;
use common::console::{self, print, print_diff};

/// Show which patch wrote a line of an installed file
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch blame /opt/venv/lib/python3.12/site-packages/vllm/v1/engine/core.py:412
  vllm-patch blame v1/engine/core.py     Every line that is not the original's")]
pub struct Blame {
    /// A file as a traceback names it, or by its path in the package
    #[arg(value_name = "FILE[:LINE]")]
    place: String,
    #[command(flatten)]
    target: Target,
}

impl Blame {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let parts = self.place.rsplit_once(':');
        let numbered = parts.and_then(|(file, line)| Some((file, line.parse::<usize>().ok()?)));
        let mut blame =
            self.target.environment().blame(numbered.map_or(&self.place, |(file, _)| file))?;
        let count = blame.lines.len();
        match numbered {
            None => blame.lines.retain(|line| line.original_line.is_none()),
            Some((_, number)) if (1..=count).contains(&number) => {
                blame.lines.retain(|line| line.line == number)
            }
            Some((file, number)) => {
                return Err(invalid!("{file} has no line {number}: it has {count}"));
            }
        }
        output.show(&[], &blame, || print(crate::term::blame::lines(&blame)))
    }
}

/// Print an applied patch as a diff
#[derive(Args)]
#[command(after_help = "\
Example:
  vllm-patch show pr-1234")]
pub struct Show {
    /// The patch, as `status` names it
    name: String,
    #[command(flatten)]
    target: Target,
}

impl Show {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let (patch, diff) = self.target.environment().show(&self.name)?;
        let link = patch.upstream.iter().map(|link| format!("upstream: {link}"));
        let mut notes = Vec::from_iter(link.map(|link| Finding::note("upstream", link)));
        if diff.is_empty() {
            let why = patch.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            let message =
                format!("`{}` changes nothing here; it is {}{why}", patch.name, patch.outcome);
            notes.push(Finding::note("no-change", message));
        }
        let json = json!({ "patch": patch, "diff": String::from_utf8_lossy(&diff) });
        output.show(&notes, json, || {
            notes.iter().for_each(console::finding);
            print_diff(&diff)
        })
    }
}
