//! `rebase`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgGroup, Args};
use serde_json::json;

use super::args::{Checking, Diffs};
use crate::author::{RebaseJob, Workdir};
use crate::base::{Output, Result, package_name};
use common::console::print;

/// The arguments that only a new rebase takes.
const STARTING: [&str; 9] =
    ["patches", "from", "to", "with", "strip", "fuzz", "exclude", "package", "keep_old"];

/// Carry patches over to another release, each on top of those before it
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch rebase fix.toml --from 0.35.0 --to latest           Show the change to fix.toml
  vllm-patch rebase patches/ --from 0.35.0 --to 0.36.0 --output patches-0.36/
  vllm-patch rebase patches/ --from 0.35.0 --to 0.36.0 --write --workdir conflicts/
  vllm-patch rebase --continue --workdir conflicts/
  vllm-patch rebase pr-1234.patch --from ~/vllm@pr-1234~3 --to 0.36.0 --write")]
#[command(group = ArgGroup::new("again").requires("workdir").conflicts_with_all(STARTING))]
pub struct Rebase {
    /// Leave files with conflicts here, to be resolved in an editor
    #[arg(long, value_name = "DIR")]
    workdir: Option<PathBuf>,
    /// Take up the files in --workdir, and go on
    #[arg(long = "continue", group = "again")]
    resume: bool,
    /// Give up the patch that is in conflict, and go on
    #[arg(long, group = "again")]
    skip: bool,
    /// End the rebase: clear --workdir, and leave the patches as they were
    #[arg(long, group = "again", conflicts_with_all = ["write", "folder"])]
    abort: bool,
    /// A manifest, a diff, a folder of them, or a series file
    #[arg(value_name = "PATCH", required_unless_present = "again")]
    patches: Vec<PathBuf>,
    /// A release that they fit: a version, a wheel, a folder, or REPO@REV in git
    #[arg(long, value_name = "VERSION", required_unless_present = "again")]
    from: Option<String>,
    /// The release to carry them to: a version, latest, a wheel or a folder
    #[arg(long, value_name = "VERSION", required_unless_present = "again")]
    to: Option<String>,
    /// Change the patches themselves, if none has a conflict
    #[arg(long, conflicts_with = "folder")]
    write: bool,
    /// Write the carried copies here, if none has a conflict
    #[arg(long = "output", short = 'o', value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Keep each diff in its series for the old release, beside a copy for the new one
    #[arg(long)]
    keep_old: bool,
    /// A patch that they require, and that fits both releases (repeatable)
    #[arg(long, value_name = "PATCH")]
    with: Vec<PathBuf>,
    /// The package, where no manifest names one [default: vllm]
    #[arg(long, value_name = "NAME", value_parser = package_name)]
    package: Option<String>,
    /// Use only releases that are cached
    #[arg(long)]
    offline: bool,
    /// The interpreter that fetches releases, and whose version decides what is valid syntax
    #[arg(long, value_name = "EXE", default_value = "python3")]
    python: PathBuf,
    #[command(flatten)]
    checking: Checking,
    #[command(flatten)]
    diffs: Diffs,
}

impl Rebase {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let workdir = self.workdir.map(std::path::absolute).transpose()?.map(Workdir);
        if let Some(workdir) = workdir.as_ref().filter(|_| self.abort) {
            RebaseJob::abort(workdir)?;
            return output.show(&[], json!({}), || {
                print("The rebase is ended. Your patches are as they were.\n")
            });
        }
        let mut job = RebaseJob {
            keep_old: self.keep_old,
            progress: Default::default(),
            patches: self.patches,
            from: self.from.unwrap_or_default(),
            to: self.to.unwrap_or_default(),
            write: self.write,
            folder: self.folder,
            with: self.with,
            package: self.package,
            offline: self.offline,
            python: self.python,
            checking: self.checking.options(),
            diffs: self.diffs.options(),
            started_in: std::env::current_dir()?,
        };
        let rebased = match &workdir {
            Some(workdir) if self.resume || self.skip => job.resume(workdir, self.skip)?,
            workdir => job.start(workdir.as_ref())?,
        };
        output.show(&rebased.all_findings(), &rebased, || {
            crate::term::rebase::show(&job, &rebased, workdir.as_ref(), output.verbose)
        })
    }
}
