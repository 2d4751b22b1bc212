//! The keys that decide whether a patch is applied at all: `obsolete-if` and `when-env`.

use serde::{Deserialize, Serialize};

use super::format;
use super::keys::Keys;
use crate::base::{RelPath, Result, unix_lines};

/// Text that makes a patch obsolete once upstream has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    /// The text may be in any of these.
    pub file: Vec<RelPath>,
    pub contains: String,
}

pub fn evidence(written: Option<format::Evidences>, keys: &Keys) -> Result<Vec<Evidence>> {
    let written = match written {
        None => Vec::new(),
        Some(format::Evidences::One(one)) => vec![one],
        Some(format::Evidences::More(more)) => more,
    };
    let key = "obsolete-if";
    let one = |format::Evidence { file, contains }| {
        Ok(Evidence {
            file: keys.list(key, file, RelPath::try_from)?,
            contains: keys.not_empty(key, unix_lines(contains))?,
        })
    };
    written.into_iter().map(one).collect()
}

/// Whether an environment variable is on. Any unknown value is refused, as it is probably a typo.
pub fn is_on(name: &str) -> Result<bool, String> {
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err(format!("`{name}` is not the name of a variable, such as `WITH_TRACING`"));
    }
    let value = std::env::var_os(name).unwrap_or_default();
    match &*value.to_string_lossy().trim().to_ascii_lowercase() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "" | "0" | "false" | "no" | "off" => Ok(false),
        _ => Err(format!(
            "{name} is {value:?}; set it to 1, true, yes or on, or to 0, false, no or off"
        )),
    }
}
