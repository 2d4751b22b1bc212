//! Published releases, kept in a cache.

use std::io::{self, BufReader, BufWriter};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use walkdir::WalkDir;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use super::installer::Installer;
use super::record::is_library;
use super::wheel::unreadable;
use super::{Tree, Wheel};
use crate::base::{Finding, Result, Version, Versions, if_exists, invalid, required_cache_folder};

/// The releases that `--release` names.
#[derive(Clone, Debug)]
pub enum Selector {
    Exact(Version),
    Range(Versions),
    Latest,
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            "latest" => Ok(Self::Latest),
            range if range.starts_with(['<', '>', '=', '~', '!']) => {
                range.to_owned().try_into().map(Self::Range)
            }
            version => version.parse().map(Self::Exact),
        }
    }
}

/// Wheels by version, less their compiled libraries: no patch reads those, and they are most of
/// the size.
pub struct ReleaseCache<'a> {
    /// The interpreter whose [`Installer`] does the fetching.
    pub python: &'a Path,
    pub offline: bool,
}

impl ReleaseCache<'_> {
    fn folder() -> Result<PathBuf> {
        Ok(required_cache_folder()?.join("releases"))
    }

    /// Removes every release, and returns their paths.
    pub fn clear() -> Result<Vec<PathBuf>> {
        let entries = if_exists(fs_err::read_dir(Self::folder()?))?.into_iter().flatten();
        let mut wheels = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        wheels.retain(|path| path.extension() == Some("whl".as_ref()));
        wheels.sort();
        wheels.iter().try_for_each(fs_err::remove_file)?;
        Ok(wheels)
    }

    /// The versions that `selector` stands for, oldest first. If the index is out of reach, they
    /// are those in the cache, and `notes` says so.
    pub fn resolve(
        &self,
        package: &str,
        selector: &Selector,
        notes: &mut Vec<Finding>,
    ) -> Result<Vec<Version>> {
        if let Selector::Exact(version) = selector {
            return Ok(vec![version.clone()]);
        }
        let installer = self.installer(format!("list the releases of {package}"));
        let latest = matches!(selector, Selector::Latest);
        let mut versions = match installer.and_then(|one| one.versions(package, latest)) {
            Ok(published) => published,
            Err(error) => {
                let cached = self.cached(package)?;
                if cached.is_empty() {
                    return Err(error);
                }
                let message = format!("only cached releases were considered: {error}");
                notes.push(Finding::note("offline", message));
                cached
            }
        };
        versions.sort();
        match selector {
            Selector::Range(range) => versions.retain(|version| range.contains(version)),
            _ => versions = versions.pop().into_iter().collect(),
        }
        if versions.is_empty() {
            return Err(invalid!("no release of {package} is in that range"));
        }
        Ok(versions)
    }

    /// Opens a release, fetching it first if need be.
    pub fn open(&self, package: &str, version: &Version) -> Result<Wheel> {
        // `0.35` and `0.35.0` are one release.
        let known = self.cached(package)?.into_iter().find(|known| known == version);
        let path =
            Self::folder()?.join(format!("{package}-{}.whl", known.as_ref().unwrap_or(version)));
        if known.is_none() {
            self.fetch(package, version, &path)?;
        }
        let lacks_it = || unreadable(&path, &format_args!("it does not hold `{package}`"));
        (Wheel::open(&path, package).and_then(|wheel| wheel.ok_or_else(lacks_it)))
            .map_err(|error| error.advise("delete that file to fetch it again"))
    }

    fn cached(&self, package: &str) -> Result<Vec<Version>> {
        let mut versions = Vec::new();
        for entry in if_exists(fs_err::read_dir(Self::folder()?))?.into_iter().flatten() {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let rest = name.strip_prefix(&format!("{package}-"));
            versions.extend(rest.and_then(|rest| rest.strip_suffix(".whl")?.parse().ok()));
        }
        Ok(versions)
    }

    fn installer(&self, task: String) -> Result<Installer<'_>> {
        if self.offline {
            return Err(invalid!("cannot {task} with --offline"));
        }
        Installer::find(self.python, task)
    }

    fn fetch(&self, package: &str, version: &Version, destination: &Path) -> Result<()> {
        let installer = self.installer(format!("fetch a wheel of {package} {version}"))?;
        fs_err::create_dir_all(Self::folder()?)?;
        let scratch = tempfile::Builder::new().prefix(".download-").tempdir_in(Self::folder()?)?;
        let fetched = installer.download(package, version, scratch.path())?;
        let slim = scratch.path().join("slim");
        copy_without_libraries(&fetched, &slim).map_err(|error| match error {
            zip::result::ZipError::Io(error) => error.into(),
            error => unreadable(&fetched, &error),
        })?;
        // A project's overrides make uv take another version than it was asked for.
        let got = Wheel::open(&slim, package)?.and_then(|wheel| wheel.version().cloned());
        if let Some(other) = got.filter(|got| got.public() != version.public()) {
            return Err(installer.failed(format_args!("its settings gave {other} instead")));
        }
        Ok(fs_err::rename(slim, destination)?)
    }
}

/// Makes a wheel of another, or of a folder.
fn copy_without_libraries(source: &Path, destination: &Path) -> zip::result::ZipResult<()> {
    let mut writer = ZipWriter::new(BufWriter::new(fs_err::File::create(destination)?));
    if source.is_dir() {
        for entry in WalkDir::new(source).sort_by_file_name() {
            let path = entry.map_err(io::Error::from)?.into_path();
            let name = path.strip_prefix(source).unwrap_or(&path).to_string_lossy();
            let file = fs_err::metadata(&path)?;
            if file.is_file() && !is_library(&name, file.len()) {
                writer
                    .start_file(name, SimpleFileOptions::default().unix_permissions(file.mode()))?;
                io::copy(&mut fs_err::File::open(&path)?, &mut writer)?;
            }
        }
    } else {
        let mut archive = ZipArchive::new(BufReader::new(fs_err::File::open(source)?))?;
        for index in 0..archive.len() {
            let file = archive.by_index_raw(index)?;
            if !is_library(&String::from_utf8_lossy(file.name_raw()), file.size()) {
                writer.raw_copy_file(file)?;
            }
        }
    }
    Ok(writer.finish()?.into_inner().map_err(|error| error.into_error())?.sync_all()?)
}
