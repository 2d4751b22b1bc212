//! `rebase`.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use super::Run;
use super::args::open_path;
use super::output::{Output, Status, eprint, print_diff, write_whole};
use super::render::{self, count};
use crate::author::{self, Conflict, Fate, Rebased};
use crate::error::{Error, Result};
use crate::limits;
use crate::manifest::{Loader, is_manifest};
use crate::patch::Patch;
use crate::preflight::Preflight;
use crate::report::Report;
use crate::source::{read_text, unix_lines};
use crate::target::{ReleaseCache, Selector, Tree};
use crate::unified::{self, Change, Side};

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
    /// Do not compile the changed files or look for undefined names
    #[arg(long)]
    no_python_check: bool,
    /// The interpreter that fetches releases and runs the Python check
    #[arg(long, value_name = "EXE", default_value = "python3")]
    python: PathBuf,
    #[command(flatten)]
    output: Output,
}

impl Rebase {
    fn release(&self, name: &str, package: &str) -> Result<Box<dyn Tree>> {
        let selector = match name.parse() {
            Ok(selector @ (Selector::Exact(_) | Selector::Latest)) => selector,
            _ => return open_path(Path::new(name), package),
        };
        let (cache, mut notes) = (ReleaseCache::new(&self.python, self.offline)?, Vec::new());
        let versions = cache.resolve(package, &selector, &mut notes)?;
        notes.iter().for_each(|text| eprint(&render::note(text)));
        Ok(Box::new(cache.open(package, &versions[0])?))
    }

    /// Plans `patch` in full, as `check` would.
    fn check(&self, with: &[Patch], patch: &Patch, releases: &[&dyn Tree]) -> Result<Report> {
        let patches = [with, std::slice::from_ref(patch)].concat();
        let mut preflight = Preflight::new(&patches)?;
        releases.iter().try_for_each(|release| preflight.add(*release))?;
        preflight.check(Some(&*self.python).filter(|_| !self.no_python_check))
    }
}

impl Run for Rebase {
    fn output(&self) -> Output {
        self.output
    }

    fn run(&self) -> Result<Status> {
        let path = &*self.manifest;
        if !is_manifest(path) {
            let error = Error::invalid(format!("{} is not a .toml manifest", path.display()));
            return Err(error.advise("to rebase a diff, name it in a manifest with op = \"diff\""));
        }
        let saved = read_text(path, limits::MANIFEST)?;
        let (text, with) = (unix_lines(saved.clone()), Patch::load(&self.with)?);
        let patch = Loader::default().manifest(path, text.clone())?;
        let from = self.release(&self.from, &patch.package)?;
        let to = self.release(&self.to, &patch.package)?;
        if let Some(failure) = self.check(&with, &patch, &[&*from])?.failures().first() {
            let error = Error::refused(format!("it does not fit {}: {failure}", self.from));
            return Err(
                error.advise("--from is a release that it fits; --with adds what it requires")
            );
        }
        let rebased = author::Rebase { path, text: &text, with: &with, from: &*from, to: &*to }
            .run(&patch)?;

        let conflicts =
            rebased.edits.iter().filter(|e| matches!(e.fate, Fate::Conflict(_))).count();
        let mut problems = Vec::new();
        if conflicts == 0 {
            let patch = Loader::default().manifest(path, rebased.text.clone())?;
            problems = self.check(&with, &patch, &[&*from, &*to])?.failures();
        }
        let (ok, changed) = (conflicts == 0 && problems.is_empty(), rebased.text != text);
        let written = ok && changed && self.write;
        if written {
            let line_end = if saved.contains("\r\n") { "\r\n" } else { "\n" };
            write_whole(path, &rebased.text.replace('\n', line_end))?;
        }
        let name = path.display().to_string().trim_start_matches('/').to_owned();
        let [before, after] = [&text, &rebased.text].map(|text| Some(Side::text(text)));
        let diff = unified::write(&[Change { path: name, before, after }]);
        if self.output.json {
            let body = json!({
                "from": from.version(), "to": to.version(), "changed": changed, "written": written,
                "edits": rebased.edits, "problems": problems, "diff": String::from_utf8_lossy(&diff),
            });
            Output::print_json(ok, &body)?;
            return Ok(Status::from_ok(ok));
        }
        print_diff(&diff)?;
        eprint(&self.fates(&rebased));
        problems.iter().for_each(|text| eprint(&render::problem(text)));
        eprint(&match (ok, changed, written) {
            (false, ..) => {
                format!("{}. Nothing was written.\n", count(conflicts + problems.len(), "conflict"))
            }
            (_, false, _) => "It fits both releases as it is.\n".into(),
            (_, _, false) => "With this change it fits both releases; --write makes it.\n".into(),
            (_, _, true) => format!("Wrote {}, which fits both releases.\n", path.display()),
        });
        Ok(Status::from_ok(ok))
    }
}

/// How a rebase is shown.
impl Rebase {
    fn fates(&self, rebased: &Rebased) -> String {
        let mut out = String::new();
        for edit in &rebased.edits {
            let at = edit.at.as_ref().map(|at| format!(" ({at})")).unwrap_or_default();
            let title = format!("edit {}{at}", edit.edit);
            out += &match &edit.fate {
                Fate::Fits => continue,
                Fate::Skipped => render::note(&format!("{title} is skipped in {}", self.to)),
                Fate::AlreadyPresent => render::note(&format!("{title} is merged upstream")),
                Fate::Rebased { file: Some(file) } => {
                    render::note(&format!("{title} is carried over, in {file}"))
                }
                Fate::Rebased { file: None } => render::note(&format!("{title} is carried over")),
                Fate::Conflict(conflict) => {
                    render::problem(&format!("{title}: {}", conflict.reason))
                        + &self.markers(conflict)
                }
            };
        }
        out
    }

    /// The three texts, as `git merge` shows them.
    fn markers(&self, Conflict { base, ours, theirs, line, .. }: &Conflict) -> String {
        let mut out = String::new();
        if !base.is_empty() {
            let at = line.map_or("has nothing like it".into(), |line| format!("at line {line}"));
            let [base, ours, theirs] =
                [base, ours, theirs].map(|text| render::printable(text.trim_end()));
            _ = writeln!(out, "<<<<<<< this edit\n{ours}\n||||||| {}\n{base}", self.from);
            _ = writeln!(out, "=======\n{theirs}\n>>>>>>> {} {at}", self.to);
        }
        out
    }
}
