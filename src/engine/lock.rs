//! Lock files: the patches that were reviewed, and the bytes that they gave on each release.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use serde::Deserialize;

use itertools::Itertools;

use super::run::Run;
use crate::base::{
    InputFile, RelPath, Result, Sha256, Version, invalid, limits, read_text, toml_error,
    write_whole,
};
use crate::patch::{Patch, is_builtin};
use crate::plan::{Outcome, PatchReport, Plan};
use crate::tree::{Tree, hash_of};

const FORMAT: u32 = 1;
const OTHER_BUILT_IN: &str = "; built-ins change with vllm-patch, so use the version that wrote \
    the lock, or review `vllm-patch diff` and run `vllm-patch lock` again";

/// The content of a lock file.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    format: u32,
    patches: BTreeMap<String, Pin>,
    #[serde(rename = "release", default)]
    releases: Vec<LockedRelease>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Pin {
    package: String,
    /// The patch's revision.
    sha256: Sha256,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct LockedRelease {
    package: String,
    version: Option<Version>,
    /// The patches that are not taken there.
    #[serde(default)]
    without: BTreeMap<String, Outcome>,
    /// Every file that an edit changed or found to be done already.
    files: BTreeMap<RelPath, Hashes>,
}

/// `None` where there is no file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Hashes {
    before: Option<Sha256>,
    after: Option<Sha256>,
}

impl Pin {
    fn difference(&self, name: &str, revision: Sha256) -> Option<String> {
        let [found, locked] = [revision, self.sha256].map(|hash| hash.short());
        (revision != self.sha256)
            .then(|| format!("`{name}` has revision {found}, and the lock has {locked}"))
    }
}

impl LockedRelease {
    fn of(tree: &dyn Tree, plan: &Plan) -> Self {
        let hashes = plan.files.iter().map(|(path, draft)| {
            (path.clone(), Hashes { before: hash_of(&draft.original), after: draft.sha256() })
        });
        let files = hashes.filter(|(_, hashes)| *hashes != Hashes::default()).collect();
        let without = plan.patches.iter().filter(|patch| patch.is_passed_over());
        let without = without.map(|patch| (patch.name.clone(), patch.outcome)).collect();
        let (package, version) = (tree.package().to_owned(), tree.version().cloned());
        Self { package, version, without, files }
    }

    fn title(&self) -> String {
        let version = self.version.as_ref().map_or("with no version".into(), Version::to_string);
        format!("{} {version}", self.package)
    }

    fn differences(&self, found: &Self) -> Vec<String> {
        if self.without != found.without {
            let names = BTreeSet::from_iter(self.without.keys().chain(found.without.keys()));
            let difference = |name| {
                let outcome = |release: &Self| release.without.get(name).map(Outcome::to_string);
                let [was, is] = [self, found].map(|one| outcome(one).unwrap_or("taken".into()));
                (was != is).then(|| format!("`{name}` is {is}, and the lock has it {was}"))
            };
            return names.into_iter().filter_map(difference).collect();
        }
        let show = |hash: Option<Sha256>| hash.map_or("no file".into(), |hash| hash.short());
        let paths: BTreeSet<_> = self.files.keys().chain(found.files.keys()).collect();
        let difference = |path| {
            let what = match (self.files.get(path), found.files.get(path)) {
                (Some(locked), Some(found)) if locked == found => return None,
                (Some(locked), Some(found)) => {
                    let (when, found, locked) = match locked.before == found.before {
                        true => ("once patched", found.after, locked.after),
                        false => ("before patching", found.before, locked.before),
                    };
                    format!("is {} {when}, and the lock has {}", show(found), show(locked))
                }
                (Some(_), None) => "is in the lock, and no patch touches it".into(),
                (None, _) => "is not in the lock".into(),
            };
            Some(format!("{}/{path} {what}", self.package))
        };
        paths.into_iter().filter_map(difference).collect()
    }
}

impl Lock {
    pub fn of(run: &Run) -> Self {
        let pin = |patch: &&Patch| {
            (patch.name.clone(), Pin { package: patch.package.clone(), sha256: patch.revision() })
        };
        let mut releases = Vec::new();
        for (tree, plan) in run.trees.iter().zip(&run.plans) {
            let release = LockedRelease::of(*tree, plan);
            releases.extend((!releases.contains(&release)).then_some(release));
        }
        Self { format: FORMAT, patches: run.patches.iter().map(pin).collect(), releases }
    }

    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let file = InputFile::new(path.display(), read_text(path, limits::MANIFEST)?);
        let Header { format } =
            toml::from_str(file.text()).map_err(|error| toml_error(&file, &error))?;
        if format != FORMAT {
            let ours = format!("this vllm-patch reads format {FORMAT}");
            let error = invalid!("{} has format {format}, and {ours}", path.display());
            return Err(error.advise("upgrade vllm-patch"));
        }
        toml::from_str(file.text()).map_err(|error| toml_error(&file, &error))
    }

    /// The file's text, with one line for each patch and each file so that it reviews well.
    fn text(&self) -> String {
        let quoted = |text: &str| toml::Value::from(text).to_string();
        let mut text = String::from("# Written by `vllm-patch lock`. Use it with `--locked`.\n");
        _ = writeln!(text, "format = {}\n\n[patches]", self.format);
        for (name, Pin { package, sha256 }) in &self.patches {
            let name = quoted(name);
            _ = writeln!(text, "{name} = {{ package = \"{package}\", sha256 = \"{sha256}\" }}");
        }
        for release in &self.releases {
            _ = writeln!(text, "\n[[release]]\npackage = \"{}\"", release.package);
            text.extend(release.version.iter().map(|version| format!("version = \"{version}\"\n")));
            text.extend((!release.without.is_empty()).then_some("\n[release.without]\n"));
            for (name, outcome) in &release.without {
                _ = writeln!(text, "{} = \"{outcome}\"", quoted(name));
            }
            text.push_str("\n[release.files]\n");
            for (path, hashes) in &release.files {
                let sides = [("before", hashes.before), ("after", hashes.after)].into_iter();
                let sides =
                    sides.filter_map(|(side, hash)| Some(format!("{side} = \"{}\"", hash?)));
                _ = writeln!(text, "{} = {{ {} }}", quoted(path.as_str()), sides.format(", "));
            }
        }
        text
    }

    /// Refuses a path that holds anything else than a lock.
    pub fn may_replace(path: &Path) -> Result<()> {
        if path.metadata().is_ok_and(|file| file.len() > 0) && Self::read(path).is_err() {
            let path = path.display();
            let error = invalid!("{path} exists, and is not a lock file that this version reads");
            return Err(error.advise("delete it, or give another --output"));
        }
        Ok(())
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        write_whole(path, self.text())
    }

    /// Every way in which the file is not this lock.
    pub fn compare_with(&self, path: &Path) -> Result<Vec<String>> {
        let lines = if path.exists() {
            Self::read(path)?.staleness(self)
        } else {
            vec!["there is no such file".into()]
        };
        Ok(lines.iter().map(|line| format!("{} is stale: {line}", path.display())).collect())
    }

    /// Every way in which this lock is not the `fresh` one.
    fn staleness(&self, fresh: &Self) -> Vec<String> {
        let names = BTreeSet::from_iter(self.patches.keys().chain(fresh.patches.keys()));
        let pin = |name: &String| match (self.patches.get(name), fresh.patches.get(name)) {
            (None, _) => Some(format!("`{name}` is not in the lock")),
            (_, None) => Some(format!("`{name}` is in the lock, and is not among these patches")),
            (Some(old), Some(new)) => old.difference(name, new.sha256),
        };
        let mut lines = Vec::from_iter(names.into_iter().filter_map(pin));
        // Other patches give other files, which would say nothing new.
        let has_same_patches = lines.is_empty();
        for new in fresh.releases.iter().filter(|new| !self.releases.contains(new)) {
            let title = new.title();
            match self.releases.iter().find(|old| old.title() == title) {
                None => lines.push(format!("{title} is not in the lock")),
                Some(old) if has_same_patches => {
                    lines
                        .extend(old.differences(new).iter().map(|line| format!("{title}: {line}")));
                }
                Some(_) => {}
            }
        }
        let is_otherwise_fresh = lines.is_empty();
        let surplus = self.releases.iter().filter(|old| !fresh.releases.contains(old));
        for title in surplus.map(LockedRelease::title) {
            if is_otherwise_fresh || fresh.releases.iter().all(|new| new.title() != title) {
                lines.push(format!("{title} is in the lock, and is not among these releases"));
            }
        }
        lines
    }

    pub fn packages(&self) -> impl Iterator<Item = &str> {
        self.patches.values().map(|pin| pin.package.as_str())
    }

    /// Every way in which a plan departs from the lock.
    pub fn objections(&self, tree: &dyn Tree, plan: &Plan) -> Vec<String> {
        let found = LockedRelease::of(tree, plan);
        let objection = |PatchReport { name, revision, .. }: &PatchReport| {
            let advice = if is_builtin(name) { OTHER_BUILT_IN } else { "" };
            match self.patches.get(name) {
                None => Some(format!("`{name}` is not in the lock")),
                Some(pin) => Some(pin.difference(name, *revision)? + advice),
            }
        };
        let mut objections = Vec::from_iter(plan.patches.iter().filter_map(objection));
        let pinned = self.patches.iter().filter(|(_, pin)| pin.package == found.package);
        let pinned = Vec::from_iter(pinned.map(|(name, _)| name));
        if pinned.is_empty() {
            return objections;
        }
        // A build such as `0.35.0+cu129` passes as its release, since the hashes still decide.
        let base = |release: &LockedRelease| release.version.as_ref().map(Version::base);
        let is_same =
            |one: &&LockedRelease| one.package == found.package && base(one) == base(&found);
        let same = Vec::from_iter(self.releases.iter().filter(is_same));
        // Patches that change nothing leave no state, so the files themselves must show it.
        let is_untouched = |release: &&LockedRelease| {
            let holds = |(path, hashes): (&RelPath, &Hashes)| {
                hashes.before == hashes.after
                    && tree.read(path).is_ok_and(|file| hash_of(&file) == hashes.after)
            };
            release.files.iter().all(holds)
        };
        if plan.patches.is_empty() && same.iter().any(is_untouched) {
            return objections;
        }
        let absent =
            pinned.iter().filter(|name| plan.patches.iter().all(|one| one.name != ***name));
        objections
            .extend(absent.map(|name| format!("`{name}` is in the lock, and is not applied")));
        match same.iter().map(|release| release.differences(&found)).min_by_key(Vec::len) {
            Some(differences) if objections.is_empty() => objections = differences,
            Some(_) => {}
            None => objections.push(format!("{} is not in the lock", found.title())),
        }
        objections
    }
}
