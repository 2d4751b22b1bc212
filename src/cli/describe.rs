//! The commands that describe patches and the tool: `list`, `schema` and `completions`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory};
use schemars::generate::SchemaSettings;
use serde_json::json;

use super::Cli;
use crate::base::{Error, Result};
use crate::patch::{Manifest, Patch, builtin_names};
use common::Output;
use common::console::{BOLD, paint, print, print_bytes, printable_lines};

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
}

impl List {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let patches = match &self.patches[..] {
            [] => Patch::load(builtin_names())?,
            named => Patch::load(named)?,
        };
        let json = |patch: &Patch| {
            let Patch { name, description, package, versions, tested, requires, conflicts, .. } =
                patch;
            json!({
                "name": name, "description": description, "package": package,
                "versions": versions, "tested": tested, "requires": requires,
                "conflicts": conflicts, "edits": patch.size(), "revision": patch.revision(),
                "when_env": patch.when_env, "optional": patch.optional, "upstream": patch.upstream,
            })
        };
        let text = |Patch { name, description, package, versions, upstream, .. }: &Patch| {
            let versions: String = versions.iter().map(|range| format!(" {range}")).collect();
            let lines = description.iter().chain(upstream).map(|text| printable_lines(text));
            let description = String::from_iter(lines.map(|text| format!("  {text}\n")));
            print(format_args!("{} ({package}{versions})\n{description}", paint(BOLD, name)))
        };
        let body = json!({ "patches": Vec::from_iter(patches.iter().map(json)) });
        output.show(&[], body, || patches.iter().try_for_each(text))
    }
}

/// Print the JSON Schema of manifests, for editors
#[derive(Args)]
#[command(after_help = "\
Example:
  vllm-patch schema > manifest.schema.json
  Then start a manifest with the line  #:schema manifest.schema.json")]
pub struct Schema {}

impl Schema {
    pub fn run(&self) -> Result<ExitCode> {
        // Draft 7 is the latest that TOML editors read.
        let schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<Manifest>();
        print_bytes((serde_json::to_string_pretty(&schema).map_err(Error::io)? + "\n").as_bytes())?;
        Ok(ExitCode::SUCCESS)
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
}

impl Completions {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "vllm-patch", &mut script);
        output.show(&[], json!({ "script": String::from_utf8_lossy(&script) }), || {
            print_bytes(&script)
        })
    }
}
