//! The whole package against RECORD.

use std::collections::HashSet;
use std::path::Path;

use super::Package;
use crate::base::{Case, RelPath, Result, parallel, refused};
use crate::tree::{Install, Tree};

impl Package {
    /// Each file that is not ours, and is changed, missing or unknown to RECORD, with which.
    pub fn audit(&self) -> Result<Vec<(RelPath, &'static str)>> {
        let (name, root) = (self.package(), self.install.location());
        let Some(record) = self.record()? else {
            let root = root.display();
            return Err(refused!("--all needs a RECORD that lists {name}, and {root} has none"));
        };
        let rows: Vec<_> = record.files_of(name).filter(|(path, _)| !self.is_ours(path)).collect();
        let hashed: Vec<_> = rows.iter().filter(|(_, hash)| hash.starts_with("sha256=")).collect();
        let differences = parallel::map(&hashed, parallel::cores(8), |(path, hash)| {
            Ok(difference(&root.join(path), hash)?.map(|what| (path.clone(), what)))
        })?;
        let listed: HashSet<_> = rows.iter().map(|(path, _)| path).collect();
        let files = self.install.files()?.into_iter();
        let unknown = files.filter(|path| !listed.contains(path) && !self.is_ours(path));
        let mut differences = Vec::from_iter(differences.into_iter().flatten());
        differences.extend(unknown.map(|path| (path, "is not in RECORD")));
        differences.sort();
        Ok(differences)
    }
}

fn difference(path: &Path, listed: &str) -> Result<Option<&'static str>> {
    Ok(match Install::hash_path(path) {
        Err(error) if error.case == Case::NotAFile => Some("is not a file"),
        found => match found? {
            None => Some("is missing"),
            Some(hash) => {
                (hash.for_record() != listed.trim_end_matches('=')).then_some("differs from RECORD")
            }
        },
    })
}
