//! The one error type.

use std::{fmt, io};

use serde::Serialize;

use crate::location::Location;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a command could not do its work.
///
/// A patch that does not fit is not an error: it is a finding of a report, with all the others
/// that don't.
#[derive(Debug, Serialize)]
pub struct Error {
    #[serde(rename = "kind")]
    pub case: Case,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Location>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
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

/// What went wrong, as finely as callers tell it apart. In JSON, a case goes by its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Case {
    /// A package has a folder, a device or a broken link where a file was looked for.
    #[serde(rename = "refused")]
    NotAFile,
    /// A package has a file or a link where a folder was looked for.
    #[serde(rename = "refused")]
    NotAFolder,
    /// A file of a package is past the limit.
    #[serde(rename = "refused")]
    TooLarge,
    Refused,
    Invalid,
    Io,
    /// There is no permission, or the file system is read-only.
    #[serde(rename = "io")]
    Denied,
    /// Ctrl-C, or a request to terminate.
    Interrupted,
}

impl Error {
    /// Whose fault this is.
    pub fn kind(&self) -> ErrorKind {
        match self.case {
            Case::NotAFile | Case::NotAFolder | Case::TooLarge | Case::Refused => {
                ErrorKind::Refused
            }
            Case::Invalid => ErrorKind::Invalid,
            Case::Io | Case::Denied | Case::Interrupted => ErrorKind::Io,
        }
    }

    /// Whether it says only that one path of a package cannot be read as a file.
    pub fn is_about_one_file(&self) -> bool {
        matches!(self.case, Case::NotAFile | Case::NotAFolder | Case::TooLarge)
    }

    pub fn new(case: Case, message: impl fmt::Display) -> Self {
        Self { case, message: message.to_string(), at: None, advice: None }
    }

    pub fn refused(message: impl fmt::Display) -> Self {
        Self::new(Case::Refused, message)
    }

    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(Case::Invalid, message)
    }

    pub fn io(message: impl fmt::Display) -> Self {
        Self::new(Case::Io, message)
    }

    /// Points at the line to blame, unless a closer one is known already.
    pub fn at(mut self, location: impl Into<Option<Location>>) -> Self {
        self.at = self.at.or(location.into());
        self
    }

    pub fn advise(mut self, advice: impl Into<String>) -> Self {
        self.advice = Some(advice.into());
        self
    }
}

/// [`Error::invalid`], with a message as for `format!`.
#[macro_export]
macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::invalid(format!($($message)*)) };
}

/// [`Error::refused`], likewise.
#[macro_export]
macro_rules! refused {
    ($($message:tt)*) => { $crate::Error::refused(format!($($message)*)) };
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
            io::ErrorKind::CrossesDevices | io::ErrorKind::ResourceBusy => {
                "that file or its folder is on another mount than the rest of the install, so the two cannot change in one step; patch the install without the mount, or the mounted copy where it comes from"
            }
            io::ErrorKind::StorageFull => "free some space and run the command again",
            _ => return Self::io(error),
        };
        let denials = [io::ErrorKind::PermissionDenied, io::ErrorKind::ReadOnlyFilesystem];
        let case = if denials.contains(&error.kind()) { Case::Denied } else { Case::Io };
        Self::new(case, error).advise(advice)
    }
}
