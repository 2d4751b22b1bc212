//! A patch as saved state holds it: format 1. The hash of this form is its revision, which lock
//! files pin, so a new field here or in an [`Edit`] must be left out while it has its default.

use std::borrow::Cow;

use serde::{Deserialize, Serialize, Serializer};

use super::conditions::Evidence;
use super::{Edit, Patch};
use crate::base::{Sha256, Versions, is_default};

#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[serde_with::skip_serializing_none]
#[derive(Serialize, Deserialize)]
struct StoredPatch<'a> {
    name: String,
    package: String,
    versions: Option<Versions>,
    requires: Vec<String>,
    conflicts: Vec<String>,
    when_env: Option<String>,
    unless_env: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    optional: bool,
    obsolete_if: Vec<Evidence>,
    edits: Cow<'a, [Edit]>,
}

/// A patch serialises as its stored form.
impl Serialize for Patch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = StoredPatch {
            name: self.name.clone(),
            package: self.package.clone(),
            versions: self.versions.clone(),
            requires: self.requires.clone(),
            conflicts: self.conflicts.clone(),
            when_env: self.when_env.clone(),
            unless_env: self.unless_env.clone(),
            optional: self.optional,
            obsolete_if: self.obsolete_if.clone(),
            edits: Cow::Borrowed(&self.edits),
        };
        stored.serialize(serializer)
    }
}

impl Patch {
    /// Changes with what the patch does, and not with comments, layout or line ends.
    pub(crate) fn revision(&self) -> Sha256 {
        Sha256::of(self.to_stored())
    }

    pub(crate) fn to_stored(&self) -> String {
        serde_json::to_string(self).expect("a patch has no map keys to fail on")
    }

    pub(crate) fn from_stored(json: &str) -> serde_json::Result<Self> {
        let stored: StoredPatch = serde_json::from_str(json)?;
        Ok(Self {
            versions: stored.versions,
            requires: stored.requires,
            conflicts: stored.conflicts,
            when_env: stored.when_env,
            unless_env: stored.unless_env,
            optional: stored.optional,
            obsolete_if: stored.obsolete_if,
            ..Self::new(&stored.name, &stored.package, stored.edits.into_owned())
        })
    }
}
