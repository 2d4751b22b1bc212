//! Tells what has happened to a package since it was patched.

use itertools::Itertools;

use crate::base::{Finding, Version};
use crate::store::{FileState, Package};
use crate::tree::Tree;

pub fn changes(package: &Package) -> Vec<String> {
    let name = package.package();
    if package.was_upgraded() {
        let [from, to] = [package.state.version.as_ref(), package.install.version()]
            .map(|version| version.map_or("no version".into(), Version::to_string));
        let undone = package.state.patches.iter().map(|patch| &patch.name).format(", ");
        return vec![format!(
            "{name} was upgraded or downgraded from {from} to {to}, which undid {undone}"
        )];
    }
    let reinstalled =
        package.reinstalled.then(|| format!("{name} was reinstalled after it was patched"));
    let files = package.states.iter().filter_map(|(path, state)| {
        let what = match state {
            FileState::Patched => return None,
            FileState::Original => "is the original again: it was reinstalled or put back",
            FileState::Replaced => "was replaced by an installer",
            FileState::Edited => "was edited after it was patched",
            FileState::Missing => "was deleted after it was patched",
        };
        Some(format!("{name}/{path} {what}"))
    });
    let companions = package.lost_companions().map(|other| {
        format!("{other} had patches beside {name}, and was reinstalled; apply them again, or roll them back by name")
    });
    reinstalled.into_iter().chain(files).chain(companions).collect()
}

/// The saved originals that are damaged, which only a reinstall can repair.
pub fn damage(package: &Package) -> Vec<Finding> {
    let why = "is damaged, and will not be restored; reinstall the package";
    let message = |path| format!("the saved original of {} {why}", package.name_of(path));
    package.lost_originals().map(|path| Finding::error("damaged", message(path))).collect()
}
