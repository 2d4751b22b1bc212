//! Starts a command with an overlay in force, once it is sure to be imported.

mod interpreter;
mod shell;

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::IntoRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use interpreter::{Follower, Interpreter, ignored};
use rustix::io::FdFlags;

use crate::base::{Error, Finding, OVERLAY, Result, invalid};
use crate::engine::{PackageReport, Report};
use crate::store::startup;
use crate::tree::ImportLocation;

/// A command that is to run.
pub struct Launch<'a> {
    words: &'a [OsString],
    interpreter: Option<Interpreter>,
    /// The parts of it that go without the overlay, and may not be the server.
    pub warnings: Vec<Finding>,
}

impl<'a> Launch<'a> {
    /// `words` are the program and its arguments.
    pub fn new(words: &'a [OsString]) -> Result<Self> {
        let mut follower = Follower::default();
        Ok(Self { words, interpreter: follower.interpreter(words)?, warnings: follower.warnings })
    }

    pub fn python(&self) -> Option<&Path> {
        Some(&self.interpreter.as_ref()?.program)
    }

    /// The command, with the overlay that `report` is of first on its path, and no other.
    pub fn prepare(&self, report: &Report) -> Result<Command> {
        let overlay = report.overlay.clone().expect("it was synced to an overlay");
        // The command and its children keep this open, so that `cache prune` leaves the overlay.
        startup::hold(&overlay)?.map(leave_open).transpose()?;
        let inherited = env::var_os("PYTHONPATH").filter(|path| !path.is_empty());
        let others =
            inherited.iter().flat_map(env::split_paths).filter(|at| !at.join(OVERLAY).is_dir());
        let path =
            env::join_paths([overlay.clone()].into_iter().chain(others)).map_err(Error::invalid)?;
        if let Some(Interpreter { program, script }) = &self.interpreter {
            let mut python = Command::new(program);
            python.env("PYTHONPATH", &path);
            let packages = report.packages.iter().map(|one| &*one.package).collect();
            let found = ImportLocation::ask(python, &packages)?;
            for package in &report.packages {
                script.iter().try_for_each(|script| refuse_own_file(script, package))?;
                let own = found.iter().find(|one| one.name == package.package);
                own.into_iter().try_for_each(|own| refuse_other(program, own, package))?;
            }
        }
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).env("PYTHONPATH", path);
        Ok(command)
    }
}

/// Lets the command inherit a file, and with it the file's lock.
pub fn leave_open(file: File) -> Result<()> {
    rustix::io::fcntl_setfd(&file, FdFlags::empty()).map_err(Error::io)?;
    _ = file.into_raw_fd();
    Ok(())
}

/// Becomes the command. It returns only if that cannot start.
pub fn exec(mut command: Command) -> Error {
    let cause = command.exec();
    invalid!("cannot run {}: {cause}", command.get_program().display())
}

/// A script is run as it is, whatever is on the path.
fn refuse_own_file(script: &Path, package: &PackageReport) -> Result<()> {
    let own = package.install.as_ref().and_then(|install| script.strip_prefix(install).ok());
    let edits = package.patches.iter().flat_map(|patch| &patch.edits);
    let mut patched = edits.filter(|edit| edit.before != edit.after).flat_map(|edit| &edit.file);
    let Some(own) = own.filter(|own| patched.any(|file| file.as_ref() == *own)) else {
        return Ok(());
    };
    let module = Path::new(&package.package).join(own.with_extension(""));
    let error = ignored(format_args!("it runs the install's own {}", script.display()));
    Err(error.advise(format!("run it with -m {}", module.to_string_lossy().replace('/', "."))))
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
