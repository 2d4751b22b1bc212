//! `rebase`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::args::Checking;
use crate::author::{self, Conflict, RebaseOutcome, RebasedEdit};
use crate::base::{Error, Result, limits, read_text, unix_lines, write_whole};
use crate::check::Checks;
use crate::diff::{self, FileDiff, FileSide};
use crate::engine::{Release, Releases, Run};
use crate::patch::{Loader, Patch, is_manifest};
use crate::term::console::{self, eprint, print_diff, printable_lines};
use crate::term::output::Output;
use crate::term::table::counted;
use crate::tree::Tree;

/// Carry a manifest's broken edits over to another release, as alternatives
#[derive(Args)]
#[command(after_help = "\
Examples:
  vllm-patch rebase fix.toml --from 0.34.0 --to latest           Show the change to fix.toml
  vllm-patch rebase fix.toml --from 0.34.0 --to 0.35.0 --write")]
pub struct Rebase {
    /// The .toml manifest
    manifest: PathBuf,
    /// A release that it fits: a version, a wheel or a folder
    #[arg(long, value_name = "VERSION")]
    from: String,
    /// The release that it is to fit as well: a version, latest, a wheel or a folder
    #[arg(long, value_name = "VERSION")]
    to: String,
    /// Change the manifest, if no edit has a conflict
    #[arg(long)]
    write: bool,
    /// A patch that the manifest requires (repeatable)
    #[arg(long, value_name = "PATCH")]
    with: Vec<PathBuf>,
    /// Use only releases that are cached
    #[arg(long)]
    offline: bool,
    /// The interpreter that fetches releases and runs the Python check
    #[arg(long, value_name = "EXE", default_value = "python3")]
    python: PathBuf,
    #[command(flatten)]
    checking: Checking,
}

impl Rebase {
    pub fn run(&self, output: Output) -> Result<ExitCode> {
        let path = &*self.manifest;
        if !is_manifest(path) {
            let error = Error::invalid(format!("{} is not a .toml manifest", path.display()));
            return Err(error.advise("to rebase a diff, name it in a manifest with op = \"diff\""));
        }
        let saved = read_text(path, limits::MANIFEST)?;
        let (text, with) = (unix_lines(saved.clone()), Patch::load(&self.with)?);
        let patch = Loader::default().manifest(path, text.clone())?;
        let mut releases = Releases::new(&self.python, self.offline);
        for name in [&self.from, &self.to] {
            releases.add(&[&patch.package], [Release::one(name)])?;
        }
        releases.notes.iter().for_each(console::note);
        let (from, to) = (releases.trees()[0], releases.trees()[1]);
        let checks = Checks::new(&self.python, self.checking.rigour());
        let failures = |patch: &Patch, trees: &[&dyn Tree]| {
            Run::new(trees.iter().copied(), with.iter().chain([patch]), &checks)
                .map(|run| run.report().failures())
        };
        if let Some(failure) = failures(&patch, &[from])?.first() {
            let error = Error::refused(format!("it does not fit {}: {failure}", self.from));
            return Err(
                error.advise("--from is a release that it fits; --with adds what it requires")
            );
        }
        let rebased = author::Rebase { path, text: &text, with: &with, from, to }.run(&patch)?;

        let conflicts = rebased
            .edits
            .iter()
            .filter(|e| matches!(e.outcome, RebaseOutcome::Conflict(_)))
            .count();
        let mut problems = Vec::new();
        if conflicts == 0 {
            let patch = Loader::default().manifest(path, rebased.text.clone())?;
            problems = failures(&patch, &[from, to])?;
        }
        let (ok, changed) = (conflicts == 0 && problems.is_empty(), rebased.text != text);
        let written = ok && changed && self.write;
        if written {
            let line_end = if saved.contains("\r\n") { "\r\n" } else { "\n" };
            write_whole(path, &rebased.text.replace('\n', line_end))?;
        }
        let name = path.display().to_string().trim_start_matches('/').to_owned();
        let [before, after] = [&text, &rebased.text].map(|text| Some(FileSide::text(text)));
        let diff = diff::write([FileDiff { path: name, before, after }]);
        let body = json!({
            "from": from.version(), "to": to.version(), "changed": changed, "written": written,
            "edits": rebased.edits, "problems": problems, "diff": String::from_utf8_lossy(&diff),
        });
        output.show(ok, body, || {
            print_diff(&diff)?;
            rebased.edits.iter().for_each(|edit| self.tell(edit));
            problems.iter().for_each(console::error);
            let conflicts = counted((conflicts + problems.len()) as u64, "conflict");
            eprint(match (ok, changed, written) {
                (false, ..) => format!("{conflicts}. Nothing was written.\n"),
                (_, false, _) => "It fits both releases as it is.\n".into(),
                (_, _, false) => {
                    "With this change it fits both releases; --write makes it.\n".into()
                }
                (_, _, true) => format!("Wrote {}, which fits both releases.\n", path.display()),
            });
            Ok(())
        })
    }

    /// Says what became of an edit. A conflict is shown as `git merge` would.
    fn tell(&self, edit: &RebasedEdit) {
        let (Self { from, to, .. }, at) = (self, edit.at.iter().map(|at| format!(" ({at})")));
        let title = format!("edit {}{}", edit.edit, String::from_iter(at));
        match &edit.outcome {
            RebaseOutcome::Fits => {}
            RebaseOutcome::Skipped => console::note(format_args!("{title} is skipped in {to}")),
            RebaseOutcome::AlreadyPresent => console::note(title + " is merged upstream"),
            RebaseOutcome::Rebased { file } => {
                let file: String = file.iter().map(|file| format!(", in {file}")).collect();
                console::note(format_args!("{title} is carried over{file}"));
            }
            RebaseOutcome::Conflict(Conflict { reason, base, ours, theirs, line }) => {
                console::error(format_args!("{title}: {reason}"));
                let at =
                    line.map_or("has nothing like it".into(), |line| format!("at line {line}"));
                let [base, ours, theirs] =
                    [base, ours, theirs].map(|text| printable_lines(text.trim_end()));
                if !base.is_empty() {
                    eprint(format_args!("<<<<<<< this edit\n{ours}\n||||||| {from}\n{base}\n"));
                    eprint(format_args!("=======\n{theirs}\n>>>>>>> {to} {at}\n"));
                }
            }
        }
    }
}
