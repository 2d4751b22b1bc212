//! `rebase`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::args::{Checking, Diffs};
use crate::author::{self, RebaseOutcome, Rebased, Standing, Workdir, changes_to, copies, save};
use crate::base::{Error, Result, package_name};
use crate::check::Checks;
use crate::engine::{Release, Releases};
use crate::patch::{DEFAULT_PACKAGE, Patch, Selection, Unsaved};
use crate::term::console::{self, eprint, print, print_diff, printable_lines};
use crate::term::output::Output;
use crate::term::rebase::{details, table};
use crate::term::table::counted;
use crate::tree::Selector;

/// Carry patches over to another release, each on top of those before it
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch rebase fix.toml --from 0.34.0 --to latest           Show the change to fix.toml
  vllm-patch rebase patches/ --from 0.34.0 --to 0.35.0 --output patches-0.35/
  vllm-patch rebase patches/ --from 0.34.0 --to 0.35.0 --write --workdir conflicts/
  vllm-patch rebase --continue --workdir conflicts/")]
pub struct Rebase {
    /// Leave files with conflicts here, to be resolved in an editor
    #[arg(long, value_name = "DIR")]
    workdir: Option<PathBuf>,
    /// Take up the files in --workdir, and go on
    #[arg(long = "continue", requires = "workdir", conflicts_with_all = ["patches", "from", "to", "with", "strip", "fuzz", "exclude", "package"])]
    resume: bool,
    #[command(flatten)]
    request: Request,
}

/// What a workdir remembers. A new field needs a default.
#[derive(Args, Serialize, Deserialize)]
struct Request {
    /// A manifest, a diff, a folder of them, or a series file
    #[arg(value_name = "PATCH", required_unless_present = "resume")]
    patches: Vec<PathBuf>,
    /// A release that they fit: a version, a wheel or a folder
    #[arg(
        long,
        value_name = "VERSION",
        required_unless_present = "resume",
        default_value = "",
        hide_default_value = true
    )]
    from: String,
    /// The release to carry them to: a version, latest, a wheel or a folder
    #[arg(
        long,
        value_name = "VERSION",
        required_unless_present = "resume",
        default_value = "",
        hide_default_value = true
    )]
    to: String,
    /// Change the patches themselves, if none has a conflict
    #[arg(long, conflicts_with = "folder")]
    write: bool,
    /// Write the carried copies here, if none has a conflict
    #[arg(long = "output", short = 'o', value_name = "DIR")]
    folder: Option<PathBuf>,
    /// A patch that they require, and that fits both releases (repeatable)
    #[arg(long, value_name = "PATCH")]
    with: Vec<PathBuf>,
    /// The package, where no manifest names one [default: vllm]
    #[arg(long, value_name = "NAME", value_parser = package_name)]
    package: Option<String>,
    /// Use only releases that are cached
    #[arg(long)]
    offline: bool,
    /// The interpreter that fetches releases and runs the Python check
    #[arg(long, value_name = "EXE", default_value = "python3")]
    python: PathBuf,
    #[command(flatten)]
    checking: Checking,
    #[command(flatten)]
    diffs: Diffs,
    /// Where its paths start.
    #[arg(skip)]
    started_in: PathBuf,
}

impl Rebase {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let workdir = self.workdir.map(std::path::absolute).transpose()?.map(Workdir);
        let state = workdir.as_ref().map(Workdir::state::<Request>).transpose()?.flatten();
        let given = Request { started_in: std::env::current_dir()?, ..self.request };
        let (Some(workdir), Some(state)) = (&workdir, state) else {
            if self.resume {
                return Err(Error::invalid("no rebase is under way in that folder")
                    .advise("start one with --from, --to and --workdir"));
            }
            return given.run(workdir.as_ref(), output);
        };
        let mut request = state.request;
        if !self.resume
            && (&request.from, &request.to) == (&given.from, &given.to)
            && state.result.is_empty()
        {
            return given.run(Some(workdir), output);
        } else if !self.resume {
            let message = format!(
                "{} holds a rebase from {} to {}",
                workdir.0.display(),
                request.from,
                request.to
            );
            return Err(Error::invalid(message)
                .advise("go on with it by --continue, or give another --workdir"));
        }
        if given.write || given.folder.is_some() {
            (request.write, request.folder) =
                (given.write, given.folder.map(std::path::absolute).transpose()?);
        }
        request.checking = request.checking.and(&given.checking);
        std::env::set_current_dir(&request.started_in).map_err(|error| {
            Error::invalid(format!(
                "cannot go back to {}, where the rebase began: {error}",
                request.started_in.display()
            ))
        })?;
        if state.result.is_empty() {
            return request.run(Some(workdir), output);
        }
        save(&state.result)?;
        workdir.clear()?;
        output.show(true, json!({ "changed": true, "written": true }), || {
            print("Wrote the rest of the carried patches.\n")
        })
    }
}

impl Request {
    fn select(&self, arguments: &[PathBuf]) -> Result<Selection> {
        let selection = self.diffs.loader(&self.package).select(arguments)?;
        Patch::load(&selection.names).map(|_| selection)
    }

    fn run(mut self, workdir: Option<&Workdir>, output: Output) -> Result<ExitCode> {
        let (Selection { patches, listed, .. }, with) =
            (self.select(&self.patches)?, self.select(&self.with)?.patches);
        let packages =
            Vec::from_iter(BTreeSet::from_iter(patches.iter().map(|patch| &*patch.package)));
        let package = self
            .package
            .clone()
            .unwrap_or(if let [only] = packages[..] { only } else { DEFAULT_PACKAGE }.into());
        let python = self.python.clone();
        let mut releases = Releases::new(&python, self.offline);
        for name in [&self.from, &self.to] {
            releases.add(&[&package], [Release::one(name)])?;
        }
        releases.notes.iter().for_each(console::note);
        let (from, to) = (releases.trees()[0], releases.trees()[1]);
        if let (Release::Published(Selector::Latest), Some(version)) =
            (Release::one(&self.to), to.version())
        {
            self.to = version.to_string();
        }
        workdir.map(|workdir| workdir.remember(&self, Unsaved::new())).transpose()?;
        let checks = Checks::new(&python, self.checking.rigour());
        let rebased = author::Rebase {
            patches: &patches,
            listed: &listed,
            with: &with,
            from,
            to,
            checks,
            workdir,
        }
        .run()?;

        let (ok, changed, diff) =
            (rebased.is_ok(), !rebased.unsaved.is_empty(), changes_to(&rebased.unsaved)?);
        let written = ok && self.save(&rebased, workdir)?;
        let edits = Vec::from_iter(rebased.patches.iter().flat_map(|patch| &patch.edits));
        let body = json!({
            "from": from.version(), "to": to.version(), "changed": changed, "written": written,
            "patches": rebased.patches, "edits": edits, "problems": rebased.problems,
            "warnings": rebased.warnings, "waiting": rebased.waiting, "diff": String::from_utf8_lossy(&diff),
        });
        output.show(ok, body, || {
            // Standard output is for the diff, unless the result goes to a folder.
            let has_diff = self.folder.is_none() && workdir.is_none();
            print_diff(if has_diff { &diff } else { &[] })?;
            details(&rebased, [&self.from, &self.to], output.verbose);
            let text = table(&rebased.patches)
                + &printable_lines(&self.conclusion(&rebased, &patches, workdir));
            if has_diff {
                eprint(text)
            } else {
                print(text)?
            }
            Ok(())
        })
    }

    /// Writes the result where it was asked for, and tells whether there was anything to write.
    fn save(&self, rebased: &Rebased, workdir: Option<&Workdir>) -> Result<bool> {
        if let Some(folder) = &self.folder {
            let mut files = Unsaved::new();
            for argument in self.patches.chunks(1) {
                copies(
                    &self.select(argument)?,
                    &rebased.unsaved,
                    &rebased.dropped(),
                    folder,
                    &mut files,
                )?;
            }
            fs_err::create_dir_all(folder)?;
            save(&files)?;
        } else if self.write {
            workdir.map(|workdir| workdir.remember(self, rebased.unsaved.clone())).transpose()?;
            save(&rebased.unsaved)?;
            workdir.map(Workdir::clear).transpose()?;
        }
        Ok(self.folder.is_some() || (self.write && !rebased.unsaved.is_empty()))
    }

    fn conclusion(
        &self,
        rebased: &Rebased,
        patches: &[Patch],
        workdir: Option<&Workdir>,
    ) -> String {
        let is_one_manifest =
            matches!(patches, [only] if only.as_plain_diff().is_none() && only.path.is_some());
        let (fits, fit) = if is_one_manifest {
            ("it fits both releases".into(), "fits both releases".into())
        } else {
            (format!("they fit {}", self.to), format!("fit {}", self.to))
        };
        let stale = rebased.dropped().into_iter().filter(|path| {
            self.write
                && !rebased.unsaved.keys().any(|file| crate::patch::is_series(file))
                && path.exists()
        });
        let stale = String::from_iter(
            stale.map(|path| format!("Delete {}, which upstream has.\n", path.display())),
        );
        match (&self.folder, workdir) {
            (_, Some(Workdir(folder))) if !rebased.waiting.is_empty() => {
                let files = String::from_iter(
                    rebased.waiting.iter().map(|file| format!("  {}\n", file.display())),
                );
                format!(
                    "Resolve these in an editor, and then run `vllm-patch rebase --continue --workdir {}`:\n{files}",
                    folder.display()
                )
            }
            _ if !rebased.is_ok() => {
                let of_edits = rebased
                    .patches
                    .iter()
                    .flat_map(|patch| &patch.edits)
                    .filter(|edit| matches!(edit.outcome, RebaseOutcome::Conflict(_)));
                let of_diffs = rebased
                    .patches
                    .iter()
                    .filter(|patch| patch.outcome == Standing::InConflict)
                    .flat_map(|patch| &patch.conflicts);
                let conflicts = counted(
                    (of_edits.count() + of_diffs.count() + rebased.problems.len()) as u64,
                    "conflict",
                );
                let advice = if workdir.is_none() {
                    " To resolve in an editor, add --workdir DIR."
                } else {
                    ""
                };
                format!("{conflicts}. Nothing was written.{advice}\n")
            }
            (Some(folder), _) => format!("Wrote the copies in {}: {fits}.\n", folder.display()),
            _ if rebased.unsaved.is_empty() && rebased.dropped().is_empty() => {
                format!("Nothing to change: {fits} as it is.\n")
            }
            _ if !self.write => format!("With this change {fits}; --write or --output makes it.\n"),
            _ if rebased.unsaved.is_empty() => stale,
            _ if is_one_manifest => format!(
                "Wrote {}, which {fit}.\n",
                patches[0].path.clone().unwrap_or_default().display()
            ),
            _ => format!(
                "{stale}Wrote {}: the patches {fit}.\n",
                counted(rebased.unsaved.len() as u64, "file")
            ),
        }
    }
}
