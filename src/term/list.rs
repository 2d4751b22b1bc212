//! Patches as `list` shows them.

use itertools::Itertools;

use super::console::{BOLD, paint, printable_lines};
use super::markdown;
use crate::patch::{DEFAULT_PACKAGE, Patch};

pub fn text(patch: &Patch) -> String {
    let versions = patch.releases().map_or(String::new(), |range| format!(" {range}"));
    let switch = Some(patch.off_when()).filter(|words| !words.is_empty());
    let keys = patch.metadata.iter().map(|(key, value)| format!("{key}: {}", shown(value)));
    let lines = patch.summary().into_iter().chain(patch.upstream.clone());
    let lines = lines.chain(switch.map(|words| format!("skipped if {words}"))).chain(keys);
    let lines = String::from_iter(lines.map(|line| format!("  {}\n", printable_lines(&line))));
    format!("{} ({}{versions})\n{lines}", paint(BOLD, &patch.name), patch.package)
}

/// A row for each patch. A column that would be empty is left out.
pub fn markdown(patches: &[Patch]) -> String {
    let column = |title: &str, cell: &dyn Fn(&Patch) -> Option<String>| {
        let cells = patches.iter().map(|patch| cell(patch).unwrap_or_default());
        [title.to_owned()]
            .into_iter()
            .chain(cells)
            .map(|cell| markdown::escaped(cell.trim()))
            .collect_vec()
    };
    let has_others = patches.iter().any(|patch| patch.package != DEFAULT_PACKAGE);
    let mut columns = vec![
        column("Package", &|patch| has_others.then(|| patch.package.clone())),
        column("Description", &Patch::summary),
        column("Versions", &|patch| patch.releases().map(ToString::to_string)),
        column("Skipped if", &|patch| Some(patch.off_when().replace('`', "\""))),
        column("Upstream", &|patch| patch.upstream.clone()),
    ];
    let keys = patches.iter().flat_map(|patch| patch.metadata.keys()).unique();
    columns.extend(keys.map(|key| column(key, &|patch| patch.metadata.get(key).map(shown))));
    columns.retain(|cells| cells[1..].iter().any(|cell| !cell.is_empty()));
    columns.insert(0, column("Patch", &|patch| Some(patch.name.clone())));
    markdown::table(
        (0..=patches.len()).map(|row| columns.iter().map(|cells| cells[row].clone()).collect()),
    )
}

fn shown(value: &toml::Value) -> String {
    match value {
        toml::Value::String(text) => text.clone(),
        toml::Value::Datetime(date) => date.to_string(),
        toml::Value::Array(items) => items.iter().map(shown).join(", "),
        other => other.to_string(),
    }
}
