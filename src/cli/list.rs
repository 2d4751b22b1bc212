//! `list`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use serde_json::{Value, json};

use crate::base::Result;
use crate::patch::{Patch, builtin_names};
use crate::term::list;
use common::Output;
use common::console::{print, print_bytes};

/// List the built-in patches, or the ones named
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch list
  vllm-patch list patches/ --markdown > PATCHES.md")]
pub struct List {
    /// Manifests, diffs or folders to describe [default: the built-ins]
    #[arg(value_name = "PATCH")]
    patches: Vec<PathBuf>,
    /// Print a table in Markdown, with a column for each key of `[metadata]`
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

impl List {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let patches = match &self.patches[..] {
            [] => Patch::load(builtin_names())?,
            named => Patch::load(named)?,
        };
        let json = |patch: &Patch| {
            let Patch { name, package, tested, requires, conflicts, .. } = patch;
            json!({
                "name": name, "description": patch.summary(), "package": package,
                "versions": patch.releases(), "tested": tested, "requires": requires,
                "conflicts": conflicts, "edits": patch.size(), "revision": patch.revision(),
                "when_env": patch.when_env, "unless_env": patch.unless_env,
                "optional": patch.optional, "upstream": patch.upstream,
                "metadata": as_json(&patch.metadata.clone().into()),
            })
        };
        let body = json!({ "patches": Vec::from_iter(patches.iter().map(json)) });
        output.show(&[], body, || match self.markdown {
            true => print_bytes(list::markdown(&patches).as_bytes()),
            false => print(String::from_iter(patches.iter().map(list::text))),
        })
    }
}

/// JSON has no dates, so those become text.
fn as_json(value: &toml::Value) -> Value {
    match value {
        toml::Value::Datetime(date) => date.to_string().into(),
        toml::Value::Array(items) => items.iter().map(as_json).collect(),
        toml::Value::Table(keys) => keys.iter().map(|(key, value)| (key, as_json(value))).collect(),
        other => json!(other),
    }
}
