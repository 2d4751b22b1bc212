//! The last thing that a command does: show its result, its error or both, and pick an exit code.

use std::io;
use std::process::ExitCode;

use serde::Serialize;

use super::console;
use super::error::{Error, Result};
use super::files::Versioned;

/// What a command has to show. A run that fails part way has a result as well as an error.
pub struct Ending<T> {
    /// The result, for `--json`.
    pub json: T,
    /// The result, for people. It may be empty.
    pub text: String,
    /// Why the command fails all the same.
    pub error: Option<Error>,
}

/// The envelope that all of the tool's commands use.
#[derive(Serialize)]
struct Json<'a, T> {
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Error>,
    #[serde(flatten)]
    result: Option<Versioned<T>>,
}

/// Shows how a command ended. With `as_json`, stdout gets one object whatever happened.
pub fn show<T: Serialize>(ending: Result<Ending<T>>, as_json: bool) -> ExitCode {
    let (json, text, error) = match ending {
        Ok(Ending { json, text, error }) => (Some(json), text, error),
        Err(error) => (None, String::new(), Some(error)),
    };
    let printed = if as_json {
        let result = json.map(Versioned::new);
        serde_json::to_string_pretty(&Json { ok: error.is_none(), error: error.as_ref(), result })
            .map_err(|error| io::Error::from(error).into())
            .and_then(console::print)
    } else if text.is_empty() {
        Ok(())
    } else {
        console::print(text)
    };
    error.or(printed.err()).map_or(ExitCode::SUCCESS, |error| {
        console::error(&error);
        error.exit_code()
    })
}
