//! How a command fails. Each kind has its own exit code.

use std::io;
use std::process::ExitCode;

use serde::{Serialize, Serializer};
use serde_json::json;

/// The result of anything that can end a command.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a command stopped. The text is for the user, and says what to do next.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server, or a measurement, is not what the experiment needs.
    #[error("{0}")]
    Check(String),
    /// A flag or an input file is wrong.
    #[error("{0}")]
    Input(String),
    /// A file or the server could not be read or written.
    #[error("{0}")]
    Io(String),
    /// Ctrl-C, or a request to terminate.
    #[error("interrupted; the rows that had finished are saved")]
    Interrupted,
}

impl Error {
    /// The process's exit code after this error.
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::Check(_) => 1,
            Self::Input(_) => 2,
            Self::Io(_) => 3,
            Self::Interrupted => 130,
        })
    }
}

/// With the kinds that the patching commands give to the same exit codes.
impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let kind = match self {
            Self::Check(_) => "refused",
            Self::Input(_) => "invalid",
            Self::Io(_) => "io",
            Self::Interrupted => "interrupted",
        };
        json!({ "kind": kind, "message": self.to_string() }).serialize(serializer)
    }
}

/// Files are opened through `fs_err`, so the message already names the path.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error.to_string())
    }
}
