//! Package versions, and the ranges that manifests state.

use std::fmt;
use std::str::FromStr;

use pep440_rs::Operator;
use serde::{Deserialize, Serialize};

/// A PEP 440 version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version(pep440_rs::Version);

impl Version {
    /// The release that this is a build, candidate or post-release of.
    pub fn base(&self) -> Self {
        Self(self.0.only_release())
    }

    /// Whether it is a candidate or a development build.
    pub fn is_preview(&self) -> bool {
        self.0.any_prerelease()
    }

    /// Whether it is what a build calls itself when its clone has no tags, whatever its code.
    pub fn is_placeholder(&self) -> bool {
        self.0.is_dev() && matches!(self.0.release(), [0, 0 | 1] | [0, 0, _])
    }

    /// Without the build's tag, as an index lists it.
    pub fn public(&self) -> Self {
        Self(self.0.clone().without_local())
    }

    /// This version as a bound that tells it from `other`.
    fn beside(&self, other: &Self) -> Self {
        if self.base() == other.base() { self.public() } else { self.base() }
    }

    /// A bound that holds this version and not `other`, and then its opposite. The limit is `other`.
    /// `None` if no bound tells the two apart.
    pub fn bounds_against(&self, other: &Self) -> Option<[String; 2]> {
        let signs = if self < other { ["<", ">="] } else { [">", "<="] };
        let is_known = !self.is_placeholder() && !other.is_placeholder();
        // A bound with no suffix takes a nightly for its release, so one with a suffix must separate them.
        let (signs, bound) = match other.beside(self) {
            bound if bound == self.base() && self < other => (["<=", ">"], self.public()),
            bound if bound == self.base() => ([">=", "<"], self.public()),
            bound => (signs, bound),
        };
        (is_known && self.public() != other.public())
            .then(|| signs.map(|sign| format!("{sign}{bound}")))
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self).map_err(|_| format!("`{text}` is not a version, such as 0.35.0"))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.to_string())
    }
}

/// PEP 440 specifiers, such as `>=0.11,<0.36`. They keep the spelling they were given, which is
/// part of a patch's revision.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Versions {
    text: String,
    specifiers: pep440_rs::VersionSpecifiers,
}

impl Versions {
    /// A version counts as its base release: plain PEP 440 puts `0.35.0rc1` in neither `>=0.35.0`
    /// nor `<0.35.0`. Only a bound that has a suffix itself, like `>=0.6.3.post1`, sees suffixes.
    pub fn contains(&self, version: &Version) -> bool {
        self.specifiers.iter().all(|bound| admits(bound, version))
    }

    /// This range, which holds `from`, stretched to reach `to`. `None` if it holds that already.
    pub fn widened(&self, from: &Version, to: &Version) -> Option<String> {
        let (kept, broken): (Vec<_>, Vec<_>) = self.specifiers.iter().partition(|b| admits(b, to));
        let (near, far) = if from < to { (">=", "<=") } else { ("<=", ">=") };
        let mut bounds: Vec<_> = kept.iter().map(ToString::to_string).collect();
        for bound in &broken {
            // A pin is a bound on both sides.
            if bound.to_string().starts_with(['=', '~']) {
                let pinned = if from < to { Version(bound.version().clone()) } else { from.base() };
                bounds.push(format!("{near}{pinned}"));
            }
        }
        bounds.push(format!("{far}{}", to.beside(from)));
        (!broken.is_empty()).then(|| bounds.join(","))
    }
}

fn admits(bound: &pep440_rs::VersionSpecifier, version: &Version) -> bool {
    match bound.operator() {
        _ if *bound.version() == bound.version().only_release() => {
            bound.contains(&version.base().0)
        }
        // The library leaves out every candidate and tagged build of the bound's release, as PEP 440
        // asks only for a bound with no suffix.
        Operator::LessThan => version.public().0 < *bound.version(),
        Operator::GreaterThan => version.public().0 > *bound.version(),
        _ => bound.contains(&version.0),
    }
}

impl TryFrom<String> for Versions {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.parse() {
            Ok(specifiers) if !text.trim().is_empty() => Ok(Self { text, specifiers }),
            _ => Err(format!(
                "`{text}` is not a version range, such as `>=0.11,<0.36` or `==0.35.0`"
            )),
        }
    }
}

impl From<Versions> for String {
    fn from(versions: Versions) -> Self {
        versions.text
    }
}

impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(range: &str, version: &str) -> bool {
        Versions::try_from(range.to_owned()).unwrap().contains(&version.parse().unwrap())
    }

    #[test]
    fn builds_count_as_their_base_release() {
        for version in ["0.35.0", "0.35.0+cu129", "0.35.0rc1", "0.35.0.dev4+gabc", "0.35.0.post1"] {
            assert!(holds("==0.35.0", version) && holds(">=0.35,<=0.35.0", version), "{version}");
            assert!(!holds("<0.35.0", version) && !holds(">0.35.0", version), "{version}");
        }
    }

    #[test]
    fn a_range_is_widened_no_further_than_it_must_be() {
        let widened = |range: &str, to: &str| {
            let range = Versions::try_from(range.to_owned()).unwrap();
            range.widened(&"0.30.1".parse().unwrap(), &to.parse().unwrap())
        };
        assert_eq!(widened(">=0.11,<0.31", "0.35.0+cu129").unwrap(), ">=0.11,<=0.35.0");
        assert_eq!(widened("==0.30.*", "0.35.0").unwrap(), ">=0.30,<=0.35.0");
        assert_eq!(widened("==0.30.1", "0.28.0").unwrap(), "<=0.30.1,>=0.28.0");
        assert_eq!(widened(">=0.11", "0.35.0"), None);
    }

    #[test]
    fn a_bound_with_a_suffix_sees_suffixes() {
        assert!(holds("==0.6.3.post1", "0.6.3.post1+cu118"));
        assert!(holds("<0.6.3.post1", "0.6.3") && !holds("<0.6.3.post1", "0.6.3.post1"));
        let nightlies = ["rc1.dev100+gabc", "rc1.dev259+gabc", "rc1.dev300+gabc", "rc1", ""];
        for (sign, wanted) in [("<", "10000"), ("<=", "11000"), (">", "00111"), (">=", "01111")] {
            let holds = |end| holds(&format!("{sign}0.22.1rc1.dev259"), &format!("0.22.1{end}"));
            assert_eq!(nightlies.map(|end| u8::from(holds(end)).to_string()).concat(), wanted);
        }
    }
}
