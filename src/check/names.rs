//! Looks for missing names in the rest of the package: where they are, and whether code sets them.

use std::collections::{BTreeSet, HashMap};

use aho_corasick::{AhoCorasick, Match};
use itertools::Itertools;

use super::packages::Packages;
use crate::base::{Check, Error, Finding, RelPath, Result, Severity};
use crate::python::{Binder, Form, Import, Module};

/// A name with more homes than this, such as `logger`, has none that is worth naming.
const MOST_HOMES: usize = 3;
/// Ways to give a module a member whose name is in a string.
const SETTERS: &[&str] =
    &["setattr(", "vars(", "__dict__", "environment_variables", "MODULE_ATTRS"];

/// The modules that define a name or have a submodule of that name, and how many files import it
/// from each module.
#[derive(Default)]
struct Candidates {
    homes: BTreeSet<String>,
    importers: HashMap<String, usize>,
    /// The modules that another file may give this name, each with such a file.
    setters: HashMap<String, String>,
}

/// Gives each finding the modules that have its missing name, and relents where other code sets that
/// name. The package is read once, and only if a name is missing.
pub fn look_up(findings: &mut Vec<Finding>, packages: &Packages) -> Result<()> {
    let sought = findings.iter().filter_map(|finding| finding.name.clone());
    let mut all = HashMap::<_, _>::from_iter(sought.map(|name| (name, Candidates::default())));
    if all.is_empty() {
        return Ok(());
    }
    let (modules, mut aliases) = (packages.0[0], HashMap::new());
    let absent = Vec::from_iter(findings.iter().filter_map(|one| one.module.clone()).unique());
    let quoted = absent.iter().flat_map(|name| [format!("{name}\""), format!("{name}'")]);
    let words = AhoCorasick::new(all.keys().cloned().chain(quoted)).map_err(Error::refused)?;
    modules.search(&words, |path, text, source| {
        for (name, _) in source.names.iter().filter(|(_, (_, binder))| *binder != Binder::Import) {
            if let Some(own) = all.get_mut(name) {
                own.homes.extend(modules.name_of(path));
            }
        }
        for Import { module, member, .. } in &source.imports {
            if let Some(own) = member.as_ref().and_then(|name| all.get_mut(name)) {
                *own.importers.entry(module.clone()).or_default() += 1;
            }
        }
        // As in `sys.modules["vllm.old"] = new`.
        let lines = text.lines().filter(|line| {
            line.contains("sys.modules[") || line.contains("sys.modules.setdefault(")
        });
        for name in lines.flat_map(|line| line.split(['"', '\'']).nth(1)) {
            aliases.insert(name.to_owned(), modules.tree.name_of(path));
        }
        for (module, name) in set_by(source, text, &words, packages)? {
            if let Some(own) = all.get_mut(name) {
                own.setters.insert(module, modules.tree.name_of(path));
            }
        }
        Ok(())
    })?;
    for module in modules.files("")?.iter().filter_map(|path| modules.name_of(path)) {
        let (parent, name) = module.rsplit_once('.').unwrap_or_default();
        all.get_mut(name).map(|own| own.homes.insert(parent.to_owned()));
    }
    findings.retain_mut(|finding| {
        let Some(own) = finding.name.as_ref().map(|name| &all[name]) else { return true };
        // A lazy table's own entry is no home of the name that it lists.
        let file =
            finding.file.as_deref().and_then(|path| modules.name_of(&RelPath::parse(path).ok()?));
        finding.found_in = own.best();
        finding.found_in.retain(|home| {
            finding.code != Check::NameInString.to_string() || Some(home) != file.as_ref()
        });
        let setter =
            |name| aliases.get(name).or(own.setters.get(name)).or(own.setters.get("builtins"));
        let Some(file) = finding.module.as_ref().and_then(setter) else { return true };
        finding.message += &format!(", unless {file} has set it by then");
        (finding.severity, finding.breaks_at_load) = (Severity::Warning, Some(false));
        finding.code != Check::Attribute.to_string()
    });
    Ok(())
}

/// The modules that a file may give a member, with that member. Of the names in its strings, only
/// `words` are looked at.
fn set_by<'a>(
    source: &'a Module,
    text: &'a str,
    words: &AhoCorasick,
    packages: &Packages,
) -> Result<Vec<(String, &'a str)>> {
    let mut found = Vec::new();
    for assignment in source.references.iter().filter(|one| one.form == Form::Assignment) {
        let Import { module, member, .. } = assignment;
        let builtin = (module == "builtins").then(|| (module.clone(), member.as_deref()));
        let target = packages.target(assignment)?.or(builtin);
        found.extend(target.and_then(|(module, name)| Some((module, name?))));
    }
    if SETTERS.iter().any(|setter| text.contains(setter)) {
        let is_quoted = |at: &Match| {
            text[..at.start()].ends_with(['"', '\'']) && text[at.end()..].starts_with(['"', '\''])
        };
        for word in
            words.find_overlapping_iter(text).filter(is_quoted).map(|at| &text[at.range()]).unique()
        {
            for Import { module, member, .. } in &source.imports {
                let is_whole = member.as_deref().is_none_or(|name| SETTERS.contains(&name));
                found.push((
                    if is_whole {
                        module.clone()
                    } else {
                        format!("{module}.{}", member.iter().format(""))
                    },
                    word,
                ));
            }
        }
    }
    Ok(found)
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
