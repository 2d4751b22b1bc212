//! The whole package against RECORD.

use std::collections::HashSet;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::Package;
use crate::error::{Error, ErrorKind, Result};
use crate::path::RelPath;
use crate::target::{Install, Tree};

impl Package {
    /// Each file that is not ours, and is changed, missing or unknown to RECORD, with which.
    pub fn audit(&self) -> Result<Vec<(RelPath, &'static str)>> {
        let (name, root) = (self.package(), self.install.root());
        let Some(record) = self.record()? else {
            let root = root.display();
            return Err(Error::refused(format!(
                "--all needs a RECORD that lists {name}, and {root} has none"
            )));
        };
        let rows: Vec<_> = record.files_of(name).filter(|(path, _)| !self.is_ours(path)).collect();
        let hashed: Vec<_> = rows.iter().filter(|(_, hash)| hash.starts_with("sha256=")).collect();

        let next = AtomicUsize::new(0);
        let work = || -> Result<Vec<_>> {
            let mut differences = Vec::new();
            while let Some((path, hash)) = hashed.get(next.fetch_add(1, Ordering::Relaxed)) {
                differences
                    .extend(difference(&root.join(path), hash)?.map(|what| (path.clone(), what)));
            }
            Ok(differences)
        };
        let mut differences = thread::scope(|scope| -> Result<Vec<_>> {
            let threads = thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
            let listed: HashSet<_> = rows.iter().map(|(path, _)| path).collect();
            let unknown = self.install.files()?.into_iter();
            let unknown = unknown.filter(|path| !listed.contains(path) && !self.is_ours(path));
            let mut differences: Vec<_> = unknown.map(|path| (path, "is not in RECORD")).collect();
            for worker in workers {
                differences.extend(worker.join().expect("hashing does not panic")?);
            }
            Ok(differences)
        })?;
        differences.sort();
        Ok(differences)
    }
}

fn difference(path: &Path, listed: &str) -> Result<Option<&'static str>> {
    Ok(match Install::hash_path(path) {
        Err(error) if error.kind() == ErrorKind::Refused => Some("is not a file"),
        found => match found? {
            None => Some("is missing"),
            Some(hash) => {
                (hash.for_record() != listed.trim_end_matches('=')).then_some("differs from RECORD")
            }
        },
    })
}
