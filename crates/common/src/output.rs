//! How a command ends: its result as text or as JSON, and its exit code.

use std::process::ExitCode;

use serde::Serialize;

use crate::console::{self, print_bytes};
use crate::{Case, Error, ErrorKind, Finding, Result, Severity};

/// `--json`, or text.
#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
    pub verbose: bool,
}

/// What every command's JSON has at its top.
#[derive(Serialize)]
struct Envelope<'a, T> {
    ok: bool,
    failures: Vec<String>,
    warnings: Vec<String>,
    findings: &'a [Finding],
    #[serde(flatten)]
    body: T,
}

impl Output {
    /// A result as one JSON object.
    pub fn to_json(findings: &[Finding], body: impl Serialize) -> Result<String> {
        let [failures, warnings] =
            [Severity::Error, Severity::Warning].map(|level| Finding::lines(findings, level));
        let envelope = Envelope { ok: failures.is_empty(), failures, warnings, findings, body };
        Ok(serde_json::to_string_pretty(&envelope).map_err(Error::io)? + "\n")
    }

    /// Shows a result: as JSON, or by whatever `text` prints. An error among `findings` fails it.
    pub fn show(
        self,
        findings: &[Finding],
        body: impl Serialize,
        text: impl FnOnce() -> Result<()>,
    ) -> Result<ExitCode> {
        if self.json { print_bytes(Self::to_json(findings, body)?.as_bytes()) } else { text() }?;
        Ok(u8::from(findings.iter().any(Finding::is_error)).into())
    }

    /// Shows an error. In JSON, `findings` and `body` are what the command had got done.
    pub fn fail(self, error: &Error, findings: &[Finding], body: impl Serialize) -> ExitCode {
        #[derive(Serialize)]
        struct Failed<'a, T> {
            error: &'a Error,
            #[serde(flatten)]
            body: T,
        }
        let (code, status) = match error.kind() {
            _ if error.case == Case::Interrupted => ("interrupted", 130),
            ErrorKind::Refused => ("refused", 1),
            ErrorKind::Invalid => ("invalid", 2),
            ErrorKind::Io => ("io", 3),
        };
        let (at, advice) = (error.at.clone(), error.advice.clone());
        let own = Finding { at, advice, ..Finding::error(code, &error.message) };
        console::finding(&own);
        // The error is on standard error already, if this fails too.
        _ = self.show(&[findings, &[own]].concat(), Failed { error, body }, || Ok(()));
        ExitCode::from(status)
    }
}
