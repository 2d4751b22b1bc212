//! The codes of the findings that can be allowed.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// A check of whether patched code would run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Check {
    /// Python would not compile a file.
    Syntax,
    /// A name has no value where it is read.
    UndefinedName,
    /// An import does not resolve.
    Import,
    /// An added module shares its name with another.
    HiddenModule,
    /// The type checker finds a missing attribute or a wrong call.
    Type,
    /// A file could not be checked, since its original does not parse either.
    Unchecked,
}

/// Its code.
impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Check {
    type Err = String;

    fn from_str(code: &str) -> Result<Self, String> {
        ValueEnum::from_str(code, false).map_err(|_| {
            let codes = Vec::from_iter(Self::value_variants().iter().map(Self::to_string));
            format!("`{code}` is not the code of a check; those are {}", codes.join(", "))
        })
    }
}
