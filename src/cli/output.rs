//! Where output goes, and the exit code that goes with it.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;

use clap::Args;
use serde::Serialize;

use super::render::{self, View};
use crate::error::{Error, ErrorKind, Result};
use crate::report::Report;

/// An exit code.
#[derive(Clone, Copy)]
pub enum Status {
    Done = 0,
    Refused = 1,
    Invalid = 2,
    Io = 3,
}

impl Status {
    pub fn of(report: &Report) -> Self {
        Self::from_ok(report.is_ok())
    }

    pub fn from_ok(ok: bool) -> Self {
        if ok { Self::Done } else { Self::Refused }
    }
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(status as u8)
    }
}

/// `--json`, or text.
#[derive(Args, Clone, Copy)]
pub struct Output {
    /// Print one JSON object instead of text
    #[arg(long)]
    pub json: bool,
}

/// Every JSON result has `ok`, which is true when the exit code is 0.
#[derive(Serialize)]
struct Json<'a, T> {
    ok: bool,
    #[serde(flatten)]
    body: &'a T,
}

impl Output {
    pub fn print_json(ok: bool, body: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string_pretty(&Json { ok, body }).map_err(Error::io)?;
        print_bytes(format!("{json}\n").as_bytes())
    }

    /// Prints a report: its failures and notes to standard error, and the rest to standard output,
    /// unless that is for the diff.
    pub fn report(self, report: &Report, view: View) -> Result<Status> {
        #[derive(Serialize)]
        struct WithDiff<'a> {
            #[serde(flatten)]
            report: &'a Report,
            #[serde(skip_serializing_if = "Option::is_none")]
            diff: Option<std::borrow::Cow<'a, str>>,
        }
        if self.json {
            let diff = (view == View::Diff).then(|| String::from_utf8_lossy(&report.diff));
            Self::print_json(report.is_ok(), &WithDiff { report, diff })?;
        } else if view == View::Diff {
            eprint(&render::overview(report, view));
            print_diff(&report.diff)?;
            eprint(&render::remarks(report));
            eprint(&render::conclusion(report, view));
        } else {
            print(&render::overview(report, view))?;
            eprint(&render::remarks(report));
            match render::conclusion(report, view) {
                conclusion if report.is_ok() => print(&conclusion)?,
                conclusion => eprint(&conclusion),
            }
        }
        Ok(Status::of(report))
    }

    pub fn error(self, error: &Error) -> Status {
        eprint(&render::error(error));
        if self.json {
            // The error is on standard error already, if this fails too.
            _ = Self::print_json(false, &serde_json::json!({ "error": error }));
        }
        match error.kind() {
            ErrorKind::Refused => Status::Refused,
            ErrorKind::Invalid => Status::Invalid,
            ErrorKind::Io => Status::Io,
        }
    }
}

/// Prints text, with its colours if standard output is a terminal.
pub fn print(text: &str) -> Result<()> {
    quiet_if_closed(anstream::stdout().write_all(text.as_bytes()))
}

/// Prints exactly these bytes.
pub fn print_bytes(bytes: &[u8]) -> Result<()> {
    quiet_if_closed(io::stdout().write_all(bytes))
}

pub fn print_diff(diff: &[u8]) -> Result<()> {
    match anstream::AutoStream::choice(&io::stdout()) {
        anstream::ColorChoice::Never => print_bytes(diff),
        _ => print(&render::coloured_diff(&String::from_utf8_lossy(diff))),
    }
}

pub fn eprint(text: &str) {
    // There is nowhere left to tell of a failure.
    _ = anstream::stderr().write_all(text.as_bytes());
}

/// A reader that has seen enough, such as `head`, is no failure, and the exit code stays true.
fn quiet_if_closed(result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::io(format!("cannot print: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes a user's file so that a failure leaves the old one. A link is followed, and a mode kept.
pub fn write_whole(path: &Path, text: &str) -> Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let permissions =
        path.metadata().map_or(PermissionsExt::from_mode(0o666), |file| file.permissions());
    let mut file = tempfile::Builder::new()
        .permissions(permissions)
        .tempfile_in(path.parent().unwrap_or(&path))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(&path)
        .map_err(|error| Error::io(format!("cannot write {}: {error}", path.display())))?;
    Ok(())
}
