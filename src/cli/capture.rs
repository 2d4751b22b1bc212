//! `capture`.

use std::path::PathBuf;

use clap::Args;

use super::Run;
use super::args::{Target, open_path};
use super::output::{Output, Status, eprint, print, write_whole};
use super::render::{self, count};
use crate::author::{self, Captured};
use crate::error::{Error, Result};
use crate::manifest::patch_name;
use crate::patch::DEFAULT_PACKAGE;
use crate::path::Globs;
use crate::target::{ReleaseCache, Tree};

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
    /// Do not compile the changed files or look for undefined names
    #[arg(long)]
    no_python_check: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

impl Capture {
    fn capture(&self) -> Result<Captured> {
        let name = self.target.package.as_deref().unwrap_or(DEFAULT_PACKAGE);
        let (package, python) = self.target.environment().read_package(name)?;
        let originals = match (&self.against, package.version()) {
            (Some(path), _) => open_path(path, name)?,
            (None, Some(version)) => {
                Box::new(ReleaseCache::new(&python, self.offline)?.open(name, &version.public())?)
            }
            (None, None) => {
                let error = Error::invalid(format!("this copy of {name} states no version"));
                return Err(error.advise("name the originals with --against"));
            }
        };
        if !self.output.json {
            let [edited, originals] = [&package, &*originals].map(|tree| tree.location().display());
            print(&format!("{edited} against {originals}\n"))?;
        }
        author::Capture {
            name: &self.name,
            package: &package,
            originals: &*originals,
            by_record: self.against.is_none(),
            exclude: Globs::new(&self.exclude)?,
            python: Some(&*python).filter(|_| !self.no_python_check),
        }
        .run()
    }
}

impl Run for Capture {
    fn output(&self) -> Output {
        self.output
    }

    fn run(&self) -> Result<Status> {
        if !self.force && self.file.metadata().is_ok_and(|file| file.len() > 0) {
            let error = Error::invalid(format!("{} exists", self.file.display()));
            return Err(error.advise("give another --output, or --force"));
        }
        let captured = self.capture()?;
        let ok = captured.problems.is_empty();
        if ok {
            write_whole(&self.file, &captured.manifest)?;
        }
        if self.output.json {
            Output::print_json(ok, &captured)?;
            return Ok(Status::from_ok(ok));
        }
        captured.notes.iter().for_each(|text| eprint(&render::note(text)));
        captured.problems.iter().for_each(|text| eprint(&render::problem(text)));
        if ok {
            let files: String = captured.files.iter().map(|path| format!("  {path}\n")).collect();
            let (edits, path) = (count(captured.edits, "edit"), self.file.display());
            print(&format!("{files}Wrote {path}: {edits}, proved to give these files.\n"))?;
        }
        Ok(Status::from_ok(ok))
    }
}
