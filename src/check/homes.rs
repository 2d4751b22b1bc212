//! Where the names that faults miss live now.

use std::collections::{BTreeSet, HashMap};

use super::modules::Modules;
use crate::base::Result;
use crate::plan::Fault;

/// A name with more homes than this, such as `logger`, has none that is worth naming.
const MOST_HOMES: usize = 3;

/// The modules that define a name or have a submodule of that name, and how many files import it
/// from each module.
#[derive(Default)]
struct Sightings {
    homes: BTreeSet<String>,
    importers: HashMap<String, usize>,
}

/// Gives each fault the homes of the name that it seeks. The package is read once, and only if there
/// is such a fault.
pub fn find(faults: &mut [Fault], modules: &Modules) -> Result<()> {
    let sought = Vec::from_iter(faults.iter().filter_map(|fault| fault.sought.clone()));
    if sought.is_empty() {
        return Ok(());
    }
    let mut all: HashMap<&str, Sightings> =
        sought.iter().map(|name| (&**name, Sightings::default())).collect();
    modules.search(&Vec::from_iter(all.keys().copied()), |path, text| {
        let source = modules.parse(path, text);
        for (name, _) in source.names.iter().filter(|(_, binding)| !binding.is_imported) {
            all.get_mut(&**name)
                .into_iter()
                .for_each(|own| own.homes.extend(modules.name_of(path)));
        }
        for import in source.imports {
            if let Some(own) = import.member.and_then(|name| all.get_mut(&*name)) {
                *own.importers.entry(import.module).or_default() += 1;
            }
        }
        Ok(())
    })?;
    for module in modules.files()?.iter().filter_map(|path| modules.name_of(path)) {
        if let Some((parent, own)) =
            module.rsplit_once('.').and_then(|(parent, name)| Some((parent, all.get_mut(name)?)))
        {
            own.homes.insert(parent.to_owned());
        }
    }
    for fault in faults {
        fault.homes = fault.sought.as_deref().map(|name| all[name].best()).unwrap_or_default();
    }
    Ok(())
}

impl Sightings {
    /// Private copies of a helper are many, and the one that is meant is the one that others import.
    fn best(&self) -> Vec<String> {
        let uses = |home: &String| self.importers.get(home).copied().unwrap_or(0);
        let most = self.homes.iter().map(uses).max().unwrap_or(0);
        let best = Vec::from_iter(self.homes.iter().filter(|home| 2 * uses(home) >= most).cloned());
        if best.len() > MOST_HOMES { Vec::new() } else { best }
    }
}
