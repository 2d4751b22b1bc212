//! `capture`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::args::{Checking, Target};
use crate::author;
use crate::base::{Error, Globs, Output, Result};
use crate::engine::Environment;
use crate::patch::patch_name;
use common::console::{self, print};
use common::table::counted;

/// Write the edits that were made to an install as a manifest
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch capture --name timeouts --output timeouts.toml
  vllm-patch capture --name fork --output fork.toml --root ./fork --against ./upstream")]
pub struct Capture {
    /// The name of the patch
    #[arg(long, value_parser = |name: &str| patch_name(name.to_owned()))]
    name: String,
    /// The manifest to write
    #[arg(long = "output", short = 'o', value_name = "FILE")]
    file: PathBuf,
    /// The original files [default: the installed version's wheel, fetched with pip]
    #[arg(long, value_name = "DIR|WHEEL")]
    against: Option<PathBuf>,
    /// Leave out the files that match (repeatable)
    #[arg(long, value_name = "GLOB", value_parser = |glob: &str| Globs::check(glob.to_owned()))]
    exclude: Vec<String>,
    /// Overwrite the output if it exists
    #[arg(long)]
    force: bool,
    /// Use only a release that is cached
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    checking: Checking,
    #[command(flatten)]
    target: Target,
}

impl Capture {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        if !self.force && self.file.metadata().is_ok_and(|file| file.len() > 0) {
            let error = Error::invalid(format!("{} exists", self.file.display()));
            return Err(error.advise("give another --output, or --force"));
        }
        let captured = author::Capture {
            name: &self.name,
            file: &self.file,
            environment: Environment {
                checks: self.checking.options(),
                ..self.target.environment()
            },
            against: self.against.clone(),
            offline: self.offline,
            exclude: Globs::new(&self.exclude)?,
        }
        .run()?;
        output.show(&captured.findings, &captured, || {
            let [edited, originals] = captured.compared.each_ref().map(|path| path.display());
            print(format_args!("{edited} against {originals}\n"))?;
            captured.findings.iter().for_each(console::finding);
            if captured.is_ok() {
                captured.files.iter().try_for_each(|path| print(format_args!("  {path}\n")))?;
                let (edits, path) = (counted(captured.edits as u64, "edit"), self.file.display());
                print(format_args!("Wrote {path}: {edits}, proved to give these files.\n"))?;
            }
            Ok(())
        })
    }
}
