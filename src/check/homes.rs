//! Where the names that faults miss live now.

use std::collections::{BTreeSet, HashMap};

use super::modules::Modules;
use crate::base::Result;
use crate::plan::Fault;

/// A name with more homes than this, such as `logger`, has none that is worth naming.
const MOST_HOMES: usize = 3;

/// Gives each fault the modules that define the name that it seeks, or that have a submodule of
/// that name. The package is read once, and only if there is such a fault.
pub fn find(faults: &mut [Fault], modules: &Modules) -> Result<()> {
    let sought = Vec::from_iter(faults.iter().filter_map(|fault| fault.sought.clone()));
    let mut homes: HashMap<&str, BTreeSet<String>> =
        sought.iter().map(|name| (&**name, BTreeSet::new())).collect();
    modules.search(&Vec::from_iter(homes.keys().copied()), |path, text| {
        for (name, _) in
            modules.parse(path, text).names.iter().filter(|(_, binding)| !binding.is_imported)
        {
            homes
                .get_mut(&**name)
                .into_iter()
                .for_each(|found| found.extend(modules.name_of(path)));
        }
        Ok(())
    })?;
    if !homes.is_empty() {
        for module in modules.files()?.iter().filter_map(|path| modules.name_of(path)) {
            let Some((parent, own)) = module.rsplit_once('.') else { continue };
            homes.get_mut(own).into_iter().for_each(|found| _ = found.insert(parent.to_owned()));
        }
    }
    for fault in faults {
        let found = fault
            .sought
            .as_deref()
            .map(|name| &homes[name])
            .filter(|found| found.len() <= MOST_HOMES);
        fault.homes = found.into_iter().flatten().cloned().collect();
    }
    Ok(())
}
