//! Finds the modules that have a missing name, to suggest them.

use std::collections::{BTreeSet, HashMap};

use super::modules::Modules;
use crate::base::{Finding, Result};
use crate::python::Binder;

/// A name with more homes than this, such as `logger`, has none that is worth naming.
const MOST_HOMES: usize = 3;

/// The modules that define a name or have a submodule of that name, and how many files import it
/// from each module.
#[derive(Default)]
struct Candidates {
    homes: BTreeSet<String>,
    importers: HashMap<String, usize>,
}

/// Gives each finding the modules that have its missing name. The package is read once, and only if there
/// is such a finding.
pub fn find(findings: &mut [Finding], modules: &Modules) -> Result<()> {
    let sought = Vec::from_iter(findings.iter().filter_map(|finding| finding.name.clone()));
    if sought.is_empty() {
        return Ok(());
    }
    let mut all: HashMap<&str, Candidates> =
        sought.iter().map(|name| (&**name, Candidates::default())).collect();
    modules.search(&Vec::from_iter(all.keys().copied()), |path, text| {
        let source = modules.parse(path, text);
        for (name, _) in source.names.iter().filter(|(_, (_, binder))| *binder != Binder::Import) {
            if let Some(own) = all.get_mut(&**name) {
                own.homes.extend(modules.name_of(path));
            }
        }
        for import in source.imports {
            if let Some(own) = import.member.and_then(|name| all.get_mut(&*name)) {
                *own.importers.entry(import.module).or_default() += 1;
            }
        }
        Ok(())
    })?;
    for module in modules.files("")?.iter().filter_map(|path| modules.name_of(path)) {
        if let Some((parent, own)) =
            module.rsplit_once('.').and_then(|(parent, name)| Some((parent, all.get_mut(name)?)))
        {
            own.homes.insert(parent.to_owned());
        }
    }
    for finding in findings {
        finding.found_in = finding.name.as_deref().map(|name| all[name].best()).unwrap_or_default();
    }
    Ok(())
}

impl Candidates {
    /// Private copies of a helper are many, and the one that is meant is the one that others import.
    fn best(&self) -> Vec<String> {
        let uses = |home: &String| self.importers.get(home).copied().unwrap_or(0);
        let most = self.homes.iter().map(uses).max().unwrap_or(0);
        let best = Vec::from_iter(self.homes.iter().filter(|home| 2 * uses(home) >= most).cloned());
        if best.len() > MOST_HOMES { Vec::new() } else { best }
    }
}
