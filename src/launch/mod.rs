//! Starts a command with an overlay in force, once it is sure to be imported.

mod interpreter;

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use interpreter::{Interpreter, ignored};

use crate::base::{Error, OVERLAY, Result, invalid};
use crate::engine::{PackageReport, Report};
use crate::tree::ImportLocation;

/// A command that is to run.
pub struct Launch<'a> {
    words: &'a [OsString],
    interpreter: Option<Interpreter>,
}

impl<'a> Launch<'a> {
    /// `words` are the program and its arguments.
    pub fn new(words: &'a [OsString]) -> Result<Self> {
        Ok(Self { words, interpreter: Interpreter::of(words)? })
    }

    pub fn python(&self) -> Option<&Path> {
        Some(&self.interpreter.as_ref()?.program)
    }

    /// The command, with the overlay that `report` is of first on its path, and no other.
    pub fn prepare(&self, report: &Report) -> Result<Command> {
        let overlay = report.overlay.clone().expect("it was synced to an overlay");
        let inherited = env::var_os("PYTHONPATH").filter(|path| !path.is_empty());
        let others =
            inherited.iter().flat_map(env::split_paths).filter(|at| !at.join(OVERLAY).is_dir());
        let path =
            env::join_paths([overlay.clone()].into_iter().chain(others)).map_err(Error::invalid)?;
        if let Some(Interpreter { program, first }) = &self.interpreter {
            let mut python = Command::new(program);
            python.env("PYTHONPATH", &path);
            let packages = report.packages.iter().map(|one| &*one.package).collect();
            let found = ImportLocation::ask(python, &packages)?;
            for package in &report.packages {
                if let Some(first) = first {
                    refuse_shadow(first, &package.package, &overlay)?;
                }
                let own = found.iter().find(|one| one.name == package.package);
                own.into_iter().try_for_each(|own| refuse_other(program, own, package))?;
            }
        }
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).env("PYTHONPATH", path);
        Ok(command)
    }
}

/// Becomes the command. It returns only if that cannot start.
pub fn exec(mut command: Command) -> Error {
    let cause = command.exec();
    invalid!("cannot run {}: {cause}", command.get_program().display())
}

fn refuse_shadow(first: &Path, package: &str, overlay: &Path) -> Result<()> {
    let is_overlay = first.canonicalize().ok() == overlay.canonicalize().ok();
    let shadows =
        [format!("{package}/__init__.py"), format!("{package}.py")].map(|name| first.join(name));
    match shadows.iter().find(|path| path.is_file() && !is_overlay) {
        Some(path) => Err(ignored(format_args!("Python finds {} first", path.display()))
            .advise("run it from another folder, or with PYTHONSAFEPATH=1")),
        None => Ok(()),
    }
}

fn refuse_other(python: &Path, found: &ImportLocation, package: &PackageReport) -> Result<()> {
    let Some(place) = &found.place else { return Ok(()) };
    let (python, shown) = (python.display(), place.display());
    if place.canonicalize().ok() != package.install.as_ref().map(PathBuf::from) {
        let error = ignored(format_args!("{python} belongs to another install, {shown}"));
        Err(error.advise(format!("to patch that one, give --python {python}")))
    } else if found.overlay.is_none() {
        Err(ignored(format_args!("a .pth file or an import hook of {python} puts {shown} first")))
    } else {
        Ok(())
    }
}
