//! `capture`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::args::Comparing;
use crate::author;
use crate::base::{Error, Output, Result, invalid};
use crate::patch::{Kind, patch_name};
use common::console::{self, print};
use common::table::counted;

/// Write the edits that were made to an install as a manifest or a diff
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch capture --output timeouts.toml
  vllm-patch capture --output timeouts.patch
  vllm-patch capture --name fork --output fork.toml --root ./fork --against ./upstream")]
pub struct Capture {
    /// The name of the patch [default: the output's]
    #[arg(long, value_parser = |name: &str| patch_name(name.to_owned()))]
    name: Option<String>,
    /// The manifest to write, or with .patch or .diff, the diff
    #[arg(long = "output", short = 'o', value_name = "FILE")]
    file: PathBuf,
    /// Overwrite the output if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    comparing: Comparing,
}

impl Capture {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        if !self.force && self.file.metadata().is_ok_and(|file| file.len() > 0) {
            let error = invalid!("{} exists", self.file.display());
            return Err(error.advise("give another --output, or --force"));
        }
        let edits = self.comparing.hand_edits()?;
        let stem = self.file.file_stem().unwrap_or_default().to_string_lossy();
        let name = self
            .name
            .clone()
            .map_or_else(|| patch_name(stem.to_string()), Ok)
            .map_err(Error::invalid)?;
        if Kind::of(&self.file) == Some(Kind::Diff) && name != stem {
            return Err(invalid!("a diff is named after its file, and this one would be `{stem}`")
                .advise("leave --name out"));
        }
        let captured = author::Capture { name: &name, file: &self.file, edits }.run()?;
        output.show(&captured.findings, &captured, || {
            let (edited, originals) = &captured.compared;
            let originals =
                originals.as_ref().map_or("its RECORD".into(), |at| at.display().to_string());
            print(format_args!("{} against {originals}\n", edited.display()))?;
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
