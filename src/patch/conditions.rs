//! The keys that decide whether a patch or an edit is tried at all: `obsolete-if`, `only-if`,
//! `when-env` and `unless-env`.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::keys::Keys;
use super::{Patch, format};
use crate::base::{RelPath, Result, unix_lines};
use crate::tree::{Tree, text_of};

/// A text to look for in the files as they are before any patch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    /// The text may be in any of these.
    pub file: Vec<RelPath>,
    pub contains: String,
}

impl Evidence {
    /// The first file of `tree` that has the text of one of `all`.
    pub fn find<'a>(all: &'a [Self], tree: &dyn Tree) -> Result<Option<&'a RelPath>> {
        for Self { file, contains } in all {
            for path in file {
                if text_of(&tree.read_if_file(path)?).has_guard(contains, &[]) {
                    return Ok(Some(path));
                }
            }
        }
        Ok(None)
    }
}

pub fn evidence(
    key: &str,
    written: Option<format::Evidences>,
    keys: &Keys,
) -> Result<Vec<Evidence>> {
    let written = match written {
        None => Vec::new(),
        Some(format::Evidences::One(one)) => vec![one],
        Some(format::Evidences::More(more)) => more,
    };

    let one = |format::Evidence { file, contains }| {
        Ok(Evidence {
            file: keys.list(key, file, RelPath::try_from)?,
            contains: keys.not_empty(key, unix_lines(contains))?,
        })
    };
    written.into_iter().map(one).collect()
}

/// Whether `NAME`, `NAME=value` or either after a `!` holds in the environment. For a bare name any
/// unknown value is refused, as it is probably a typo.
pub fn holds(condition: &str) -> Result<bool, String> {
    let (is_negated, name, wanted) = parts(condition);
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err(format!("`{name}` is not the name of a variable, such as `WITH_TRACING`"));
    }
    let value = std::env::var_os(name).unwrap_or_default();
    let is_met = match wanted {
        Some(wanted) => value.to_string_lossy().trim() == wanted,
        None => parse_switch(&value.to_string_lossy())
            .map_err(|advice| format!("{name} is {value:?}; {advice}"))?,
    };
    Ok(is_met != is_negated)
}

/// Whether a condition is negated, its variable, and the value that it asks for.
fn parts(condition: &str) -> (bool, &str, Option<&str>) {
    let (name, value) = condition
        .split_once('=')
        .map_or((condition, None), |(name, value)| (name, Some(value.trim())));
    // `NAME!=value` is the same as `!NAME=value`.
    let bare =
        name.trim().strip_prefix('!').or(name.trim().strip_suffix('!').filter(|_| value.is_some()));
    (bare.is_some(), bare.unwrap_or(name).trim(), value)
}

impl Patch {
    /// The ways in which its variables switch it off, as words. It is empty if it has none.
    pub(crate) fn off_when(&self) -> String {
        let words = |condition: &str, is_true: bool| {
            let (is_negated, name, value) = parts(condition);
            let not = if is_negated == is_true { "not " } else { "" };
            format!("{name} is {not}{}", value.map_or("on".into(), |value| format!("`{value}`")))
        };
        let when = self.when_env.iter().map(|condition| words(condition, false));
        when.chain(self.unless_env.iter().map(|condition| words(condition, true))).join(", or ")
    }
}

/// Whether a variable with this value is on.
pub fn parse_switch(value: &str) -> Result<bool, &'static str> {
    match &*value.trim().to_ascii_lowercase() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "" | "0" | "false" | "no" | "off" => Ok(false),
        _ => Err("set it to 1, true, yes or on, or to 0, false, no or off"),
    }
}
