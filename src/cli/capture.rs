//! `capture`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::args::Target;
use crate::author::{self, Captured};
use crate::base::{Error, Globs, Result, write_whole};
use crate::check::{Checks, Rigour};
use crate::engine::{Release, Releases};
use crate::patch::{DEFAULT_PACKAGE, patch_name};
use crate::term::console::{self, print};
use crate::term::output::Output;
use crate::term::table::counted;
use crate::tree::{Selector, Tree};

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
    target: Target,
}

impl Capture {
    fn capture(&self, output: Output) -> Result<Captured> {
        let name = self.target.package.as_deref().unwrap_or(DEFAULT_PACKAGE);
        let (package, python) = self.target.environment().read_package(name)?;
        let release = match (&self.against, package.version()) {
            (Some(path), _) => Release::Path(path.clone()),
            (None, Some(version)) => Release::Published(Selector::Exact(version.public())),
            (None, None) => {
                let error = Error::invalid(format!("this copy of {name} states no version"));
                return Err(error.advise("name the originals with --against"));
            }
        };
        let mut releases = Releases::new(&python, self.offline);
        releases.add(&[name], [release])?;
        let originals = releases.trees()[0];
        if !output.json {
            let [edited, originals] = [&package, originals].map(|tree| tree.location().display());
            print(format_args!("{edited} against {originals}\n"))?;
        }
        author::Capture {
            name: &self.name,
            package: &package,
            originals,
            by_record: self.against.is_none(),
            exclude: Globs::new(&self.exclude)?,
            checks: Checks::new(
                &python,
                Rigour { skip_python_check: self.no_python_check, ..Rigour::default() },
            ),
        }
        .run()
    }

    pub fn run(&self, output: Output) -> Result<ExitCode> {
        if !self.force && self.file.metadata().is_ok_and(|file| file.len() > 0) {
            let error = Error::invalid(format!("{} exists", self.file.display()));
            return Err(error.advise("give another --output, or --force"));
        }
        let captured = self.capture(output)?;
        let ok = captured.problems.is_empty();
        if ok {
            write_whole(&self.file, &captured.manifest)?;
        }
        output.show(ok, &captured, || {
            captured.notes.iter().for_each(console::note);
            captured.problems.iter().for_each(console::error);
            if ok {
                captured.files.iter().try_for_each(|path| print(format_args!("  {path}\n")))?;
                let (edits, path) = (counted(captured.edits as u64, "edit"), self.file.display());
                print(format_args!("Wrote {path}: {edits}, proved to give these files.\n"))?;
            }
            Ok(())
        })
    }
}
