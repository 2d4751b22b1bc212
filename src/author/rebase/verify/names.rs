//! Checks that a name which our change brings into a body still means what it meant.

use std::collections::HashSet;

use super::statements::Versions;
use super::{Merge, Objection};
use crate::python::{Code, Role, Statement};

/// `file` is the index of the file that holds the body now.
pub fn check(merge: &Merge, versions: &Versions, file: usize) -> Result<(), Objection> {
    let known = HashSet::<_>::from_iter(versions.base.iter().flat_map(|one| one.code.words()));
    let path = merge.files[file].path;
    let is_same_folder = path.folders().eq(merge.path.folders());
    for own in versions.ours {
        let names = own.code.words().into_iter().filter(|word| !known.contains(word));
        for name in
            names.chain(own.binds.filter(|_| is_relative(own) && !known.contains(&own.code.value)))
        {
            let (Some(meant), Some(found)) =
                (binding(merge.ours, name), binding(&merge.results[file], name))
            else {
                continue;
            };
            // Upstream may import the same thing from its new place, as the old file then does too.
            let at_home =
                binding(&merge.results[0], name).filter(|_| merge.files[0].path == merge.path);
            let is_same = match (meant.role, found.role) {
                (Role::Import(_), Role::Import(_)) if meant.code == found.code => {
                    is_same_folder || !is_relative(meant)
                }
                (Role::Import(_), Role::Import(_)) => {
                    is_module(meant) == is_module(found)
                        && at_home.is_some_and(|one| one.code == found.code)
                }
                (_, Role::Import(_)) => !is_module(found),
                _ => {
                    file == 0
                        || at_home.is_none_or(|one| matches!(one.role, Role::Import(_)))
                            && meant.code == found.code
                }
            };
            if !is_same && meant.code == found.code && is_relative(meant) {
                return Err(Objection::new(format!(
                    "`{}` means another module in {path}",
                    meant.text
                )));
            } else if !is_same {
                let [own, meant, found] = [own, meant, found].map(|one| &one.text);
                return Err(Objection::new(format!(
                    "`{own}` relies on `{meant}`, and in {path} would get `{found}`"
                )));
            }
        }
    }
    Ok(())
}

/// The last statement at the top level that binds a name.
fn binding(code: &Code, name: u64) -> Option<&Statement> {
    code.0[0].statements.iter().rfind(|one| one.binds == Some(name))
}

fn is_module(import: &Statement) -> bool {
    import.text.starts_with("import ")
}

fn is_relative(import: &Statement) -> bool {
    import.text.starts_with("from .")
}
