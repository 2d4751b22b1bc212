//! The codes of the findings that can be allowed.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// A check of whether patched code would run.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Check {
    /// Python would not compile a file.
    Syntax,
    /// A name has no value where it is read.
    UndefinedName,
    /// An import does not resolve.
    Import,
    /// A module lacks an attribute that is read, as `vllm.envs` may lack a variable.
    Attribute,
    /// A string names a module or a class that is not there.
    NameInString,
    /// An import makes a module fail to load, because of a cycle.
    ImportCycle,
    /// A def, a class or a dict key is replaced by a later one.
    Duplicate,
    /// A JSON, TOML or YAML file does not parse.
    DataFile,
    /// An added module shares its name with another.
    HiddenModule,
    /// A kernel's source is changed, and a prebuilt module is loaded in its place.
    Prebuilt,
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
