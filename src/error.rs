//! The one error type.

use std::{fmt, io};

use serde::Serialize;

use crate::source::Location;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a command could not do its work.
///
/// A patch that does not fit is not an error: it is told in a [`Report`](crate::Report), with all
/// the others that don't.
#[derive(Debug, Serialize)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) at: Option<Location>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) advice: Option<String>,
}

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The tree or its saved state is not safe to work on.
    Refused,
    /// The request, a manifest or a lock file is wrong.
    Invalid,
    /// The system failed a read or a write.
    Io,
}

impl Error {
    /// Whose fault this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), at: None, advice: None }
    }

    pub(crate) fn refused(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn io(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Io, message)
    }

    /// Points at the line to blame, unless a closer one is known already.
    pub(crate) fn at(mut self, location: Location) -> Self {
        self.at.get_or_insert(location);
        self
    }

    pub(crate) fn advise(mut self, advice: impl Into<String>) -> Self {
        self.advice = Some(advice.into());
        self
    }

    pub(crate) fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(at) = &self.at {
            write!(f, "{at}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// File access goes through `fs_err`, so the message names its path already.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let advice = match error.kind() {
            io::ErrorKind::PermissionDenied => "run as a user who has permission there",
            io::ErrorKind::ReadOnlyFilesystem => {
                "there is no permission to write here: patch while the image is built"
            }
            io::ErrorKind::StorageFull => "free some space and run the command again",
            _ => return Self::io(error),
        };
        Self::io(error).advise(advice)
    }
}
