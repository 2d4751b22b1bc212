//! `to-git` and `from-git`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::args::{Loading, Wheels};
use crate::author::{self, Imported, ImportedPatch};
use crate::base::{Finding, Globs, Output, Result, package_name};
use common::console::{self, eprint, print, print_diff, printable_lines};
use common::table::{Table, counted};

/// Make a git repository with a commit for each patch, to edit the stack there
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch to-git patches/ --release 0.36.0 --output work/
  git -C work rebase -i base
  vllm-patch from-git work/ --into patches/")]
pub struct ToGit {
    /// A series, a folder, a manifest, a diff or a built-in
    #[arg(value_name = "PATCH", required = true)]
    patches: Vec<PathBuf>,
    /// The folder to make
    #[arg(long = "output", short = 'o', value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    loading: Loading,
    #[command(flatten)]
    wheels: Wheels,
}

impl ToGit {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let patches = self.loading.loader().load(&self.patches)?;
        let environment = self.loading.target.environment().cache_key(false);
        let exported = self.wheels.with_trees(&environment, &patches, |trees| {
            author::to_git(trees, &patches, self.loading.loader(), &self.folder)
        })?;
        output.show(&exported.findings, &exported, || {
            exported.findings.iter().for_each(console::finding);
            if exported.findings.iter().any(Finding::is_error) {
                eprint("The patches do not fit. Nothing was written.\n");
                return Ok(());
            }
            let commits = counted(exported.commits.len() as u64, "commit");
            print(printable_lines(&format!(
                "Made {}, with {commits} after the tag `base`.\n",
                self.folder.display()
            )))
        })
    }
}

/// Write a repository's commits as a series of patches
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch from-git work/ --into patches/
  vllm-patch from-git ~/vllm --range v0.35.0..my-branch --into patches/ --exclude 'csrc/**'")]
pub struct FromGit {
    /// A repository that `to-git` made, or a fork
    #[arg(value_name = "DIR")]
    repository: PathBuf,
    /// The series to write, or its folder
    #[arg(long, value_name = "SERIES")]
    into: PathBuf,
    /// The commits [default: base..HEAD]
    #[arg(long, value_name = "A..B")]
    range: Option<String>,
    /// Leave out the repository's files that match, such as 'csrc/**' (repeatable)
    #[arg(long, value_name = "GLOB", value_parser = |glob: &str| Globs::check(glob.to_owned()))]
    exclude: Vec<String>,
    /// The package that a fork holds (repeatable) [default: vllm]
    #[arg(long, value_name = "NAME", value_parser = package_name)]
    package: Vec<String>,
    /// Let lines move between patches that have different switches or versions
    #[arg(long)]
    force: bool,
    /// Print the change to your files, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl FromGit {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let imported = author::FromGit {
            repository: &self.repository,
            into: &self.into,
            range: self.range.as_deref(),
            packages: &self.package,
            exclude: Globs::new(&self.exclude)?,
            force: self.force,
            dry_run: self.dry_run,
        }
        .run()?;
        output.show(&imported.findings, &imported, || {
            imported.findings.iter().for_each(console::finding);
            if !self.dry_run {
                return print(self.summary(&imported, output.verbose));
            }
            eprint(self.summary(&imported, output.verbose));
            print_diff(imported.diff.as_bytes())
        })
    }

    fn summary(
        &self,
        Imported { series, patches, changed, .. }: &Imported,
        verbose: bool,
    ) -> String {
        let mut table = Table::new(&["Patch", "Outcome", "File"], &[]);
        for ImportedPatch { name, file, outcome } in
            patches.iter().filter(|one| verbose || one.outcome != "unchanged")
        {
            let kept = if *outcome == "dropped" { " (not deleted)" } else { "" };
            table.push([
                name.clone(),
                outcome.to_string(),
                file.as_ref().map_or(String::new(), |file| format!("{file}{kept}")),
            ]);
        }
        let rows = table.lines(|_| Default::default()).filter(|_| !table.rows.is_empty());
        let rows = String::from_iter(rows.map(|line| line.trim_end().to_owned() + "\n"));
        let series = series.display();
        rows + &printable_lines(&match (changed, self.dry_run) {
            (false, _) => {
                format!("Nothing to change: {series} gives the files of the last commit.\n")
            }
            (true, true) => {
                format!("With this change {series} gives the files of the last commit.\n")
            }
            (true, false) => {
                format!("Wrote the patches: {series} gives the files of the last commit.\n")
            }
        })
    }
}
