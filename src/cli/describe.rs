//! The commands that describe patches and the tool: `list`, `schema` and `completions`.

use std::path::PathBuf;

use clap::{Args, CommandFactory};
use serde_json::json;

use super::output::{Output, Status, print, print_bytes};
use super::render::{BOLD, paint, printable};
use super::{Cli, Run};
use crate::error::{Error, Result};
use crate::manifest::Manifest;
use crate::patch::Patch;

/// List the built-in patches, or the ones named
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch list
  vllm-patch list patches/ --json")]
pub struct List {
    /// Manifests, diffs or folders to describe [default: the built-ins]
    #[arg(value_name = "PATCH")]
    patches: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Run for List {
    fn output(&self) -> Output {
        self.output
    }

    fn run(&self) -> Result<Status> {
        let patches =
            if self.patches.is_empty() { Patch::builtins()? } else { Patch::load(&self.patches)? };
        if self.output.json {
            let describe = |patch: &Patch| {
                let Patch {
                    name, description, package, versions, tested, requires, conflicts, ..
                } = patch;
                json!({
                    "name": name, "description": description, "package": package,
                    "versions": versions, "tested": tested, "requires": requires,
                    "conflicts": conflicts, "edits": patch.size(), "revision": patch.revision(),
                })
            };
            Output::print_json(
                true,
                &json!({ "patches": patches.iter().map(describe).collect::<Vec<_>>() }),
            )?;
            return Ok(Status::Done);
        }
        for patch in &patches {
            let versions =
                patch.versions.as_ref().map(|versions| format!(" {versions}")).unwrap_or_default();
            let description = patch
                .description
                .as_ref()
                .map(|text| format!("  {}\n", printable(text)))
                .unwrap_or_default();
            print(&format!(
                "{} ({}{versions})\n{description}",
                paint(BOLD, &patch.name),
                patch.package
            ))?;
        }
        Ok(Status::Done)
    }
}

/// Print the JSON Schema of manifests, for editors
#[derive(Args)]
#[command(after_help = "\
Example:
  vllm-patch schema > manifest.schema.json
  Then start a manifest with the line  #:schema manifest.schema.json")]
pub struct Schema {
    #[command(flatten)]
    output: Output,
}

impl Run for Schema {
    fn output(&self) -> Output {
        self.output
    }

    fn run(&self) -> Result<Status> {
        // Draft 7 is the latest that TOML editors read.
        let schema = schemars::generate::SchemaSettings::draft07()
            .into_generator()
            .into_root_schema_for::<Manifest>();
        print_bytes((serde_json::to_string_pretty(&schema).map_err(Error::io)? + "\n").as_bytes())?;
        Ok(Status::Done)
    }
}

/// Print a shell's completion script
#[derive(Args)]
#[command(after_help = "\
Example:
  vllm-patch completions bash > ~/.local/share/bash-completion/completions/vllm-patch")]
pub struct Completions {
    /// The shell to write it for
    shell: clap_complete::Shell,
    #[command(flatten)]
    output: Output,
}

impl Run for Completions {
    fn output(&self) -> Output {
        self.output
    }

    fn run(&self) -> Result<Status> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "vllm-patch", &mut script);
        if self.output.json {
            Output::print_json(true, &json!({ "script": String::from_utf8_lossy(&script) }))?;
        } else {
            print_bytes(&script)?;
        }
        Ok(Status::Done)
    }
}
