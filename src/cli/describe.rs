//! The commands that describe the tool: `schema` and `completions`.

use std::process::ExitCode;

use clap::{Args, CommandFactory};
use schemars::generate::SchemaSettings;
use serde_json::json;

use super::Cli;
use crate::base::{Error, Result};
use crate::patch::Manifest;
use common::Output;
use common::console::print_bytes;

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
