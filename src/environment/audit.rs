//! `verify --all`: the whole package against RECORD.

use std::collections::HashSet;
use std::io::BufReader;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::error::{Error, Result};
use crate::hash::Sha256;
use crate::path::RelPath;
use crate::store::Package;
use crate::target::{Tree, if_exists};

/// A line for each file that is not ours, and is changed, missing or unknown to RECORD.
pub fn against_record(package: &Package) -> Result<Vec<String>> {
    let Some(record) = &package.record else {
        let (name, root) = (package.package(), package.location().display());
        return Err(Error::refused(format!(
            "--all needs a RECORD that lists {name}, and {root} has none"
        )));
    };
    let prefix = format!("{}/", package.package());
    // Rows that lead elsewhere, such as `../../../bin/vllm`, are not the package's.
    let rows = record
        .rows()
        .filter_map(|row| Some((RelPath::parse(row.path.strip_prefix(&prefix)?).ok()?, row.hash)));
    let rows: Vec<_> = rows.filter(|(path, _)| !package.is_ours(path)).collect();
    let hashed: Vec<_> = rows.iter().filter(|(_, hash)| hash.starts_with("sha256=")).collect();

    let (root, next) = (package.install.root(), AtomicUsize::new(0));
    let work = || -> Result<Vec<String>> {
        let mut differences = Vec::new();
        while let Some((path, hash)) = hashed.get(next.fetch_add(1, Ordering::Relaxed)) {
            differences
                .extend(difference(&root.join(path), hash)?.map(|what| format!("{path} {what}")));
        }
        Ok(differences)
    };
    let mut differences = thread::scope(|scope| -> Result<Vec<String>> {
        let threads = thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        let listed: HashSet<_> = rows.iter().map(|(path, _)| path).collect();
        let unknown = package
            .install
            .files()?
            .into_iter()
            .filter(|path| !listed.contains(path) && !package.is_ours(path));
        let mut differences: Vec<_> =
            unknown.map(|path| format!("{path} is not in RECORD")).collect();
        for worker in workers {
            differences.extend(worker.join().expect("hashing does not panic")?);
        }
        Ok(differences)
    })?;
    differences.sort();
    Ok(differences)
}

fn difference(path: &Path, listed: &str) -> Result<Option<&'static str>> {
    let Some(metadata) = if_exists(fs_err::metadata(path))?.filter(std::fs::Metadata::is_file)
    else {
        return Ok(Some("is missing"));
    };
    let reader = BufReader::with_capacity(
        metadata.len().clamp(1, 1 << 17) as usize,
        fs_err::File::open(path)?,
    );
    Ok((Sha256::of_reader(reader)?.for_record() != listed.trim_end_matches('='))
        .then_some("differs from RECORD"))
}
