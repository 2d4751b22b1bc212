//! Published releases, fetched with the user's own pip and kept in a cache.

use std::env;
use std::io::{BufReader, BufWriter};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::str::FromStr;

use zip::{ZipArchive, ZipWriter};

use super::Wheel;
use super::wheel::unreadable;
use crate::base::{Error, Result, Version, Versions, cache_folder, if_exists, limits};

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
    /// The interpreter whose pip, with its index and credentials, does the fetching.
    pub python: &'a Path,
    pub offline: bool,
}

impl ReleaseCache<'_> {
    fn folder() -> Result<PathBuf> {
        cache_folder().map(|folder| folder.join("releases")).ok_or_else(|| {
            Error::invalid("there is no home folder for a cache; set VPATCH_CACHE_DIR")
        })
    }

    /// The versions that `selector` stands for, oldest first. If the index is out of reach, they
    /// are those in the cache, and `notes` says so.
    pub fn resolve(
        &self,
        package: &str,
        selector: &Selector,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Version>> {
        if let Selector::Exact(version) = selector {
            return Ok(vec![version.clone()]);
        }
        let mut versions = match self.published(package) {
            Ok(published) => published,
            Err(error) => {
                let cached = self.cached(package)?;
                if cached.is_empty() {
                    return Err(error);
                }
                notes.push(format!("only cached releases were considered: {error}"));
                cached
            }
        };
        versions.sort();
        match selector {
            Selector::Range(range) => versions.retain(|version| range.contains(version)),
            _ => versions = versions.pop().into_iter().collect(),
        }
        if versions.is_empty() {
            return Err(Error::invalid(format!("no release of {package} is in that range")));
        }
        Ok(versions)
    }

    /// Opens a release, fetching it first if need be. pip shows its progress on standard error.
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
            let version = name
                .strip_prefix(&format!("{package}-"))
                .and_then(|rest| rest.strip_suffix(".whl"));
            versions.extend(version.and_then(|version| version.parse().ok()));
        }
        Ok(versions)
    }

    /// The releases that have a wheel, without candidates and development builds.
    fn published(&self, package: &str) -> Result<Vec<Version>> {
        let what = format!("list the releases of {package}");
        let mut pip = self.pip(&["index", "versions", "-vv", package], &what)?;
        let output = pip.output().map_err(|error| self.failed(&what, &error))?;
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        let listed = stdout.lines().find_map(|line| line.strip_prefix("Available versions: "));
        let cause = stderr.lines().find(|line| line.starts_with("ERROR")).or(stderr.lines().last());
        let listed =
            listed.ok_or_else(|| self.failed(&what, &cause.unwrap_or("it printed nothing")))?;
        // The list has source distributions too. pip names the files that it found for each version.
        let found = stdout.lines().filter(|line| line.trim_start().starts_with("Found link "));
        let wheels = found.filter(|line| line.contains(".whl"));
        let wheels =
            Vec::from_iter(wheels.filter_map(|line| line.rsplit(' ').next()?.parse().ok()));
        let versions = listed.split(", ").filter_map(|version| version.parse::<Version>().ok());
        let has_wheel = |version: &Version| wheels.is_empty() || wheels.contains(version);
        Ok(versions.filter(|version| !version.is_preview() && has_wheel(version)).collect())
    }

    fn fetch(&self, package: &str, version: &Version, destination: &Path) -> Result<()> {
        let what = format!("fetch a wheel of {package} {version}");
        // pip's own cache would keep a second, whole copy.
        let mut pip = self.pip(
            &["download", "--no-deps", "--no-cache-dir", &format!("{package}=={version}")],
            &what,
        )?;
        fs_err::create_dir_all(Self::folder()?)?;
        let scratch = tempfile::Builder::new().prefix(".download-").tempdir_in(Self::folder()?)?;
        pip.arg("--dest").arg(scratch.path()).stdout(Stdio::from(std::io::stderr()));
        let status = pip.status().map_err(|error| self.failed(&what, &error))?;
        let wheel =
            fs_err::read_dir(scratch.path())?.next().transpose()?.filter(|_| status.success());
        let wheel = wheel.ok_or_else(|| self.failed(&what, &"see pip's message above"))?.path();
        let slim = scratch.path().join("slim");
        copy_without_libraries(&wheel, &slim).map_err(|error| match error {
            zip::result::ZipError::Io(error) => error.into(),
            error => unreadable(&wheel, &error),
        })?;
        Ok(fs_err::rename(slim, destination)?)
    }

    /// Wheels only, since building a source distribution runs its code. They are for the
    /// platforms that vLLM is published for, whichever machine does the checking.
    fn pip(&self, arguments: &[&str], what: &str) -> Result<Command> {
        if self.offline {
            return Err(Error::invalid(format!("cannot {what} with --offline")));
        }
        let mut pip = Command::new(self.python);
        pip.args(["-m", "pip", "--disable-pip-version-check"]).args(arguments);
        pip.args(["--only-binary=:all:", "--ignore-requires-python"]).stdin(Stdio::null());
        let tags = (17..=40).rev().map(|minor| format!("manylinux_2_{minor}"));
        for tag in tags.chain(["manylinux2014".into(), "manylinux1".into(), "linux".into()]) {
            pip.args([env::consts::ARCH, "x86_64"].map(|arch| format!("--platform={tag}_{arch}")));
        }
        Ok(pip)
    }

    fn failed(&self, what: &str, cause: &dyn std::fmt::Display) -> Error {
        Error::io(format!("`{} -m pip` could not {what}: {cause}", self.python.display()))
            .advise("name an interpreter that has pip with --python, or a wheel with --wheel")
    }
}

fn copy_without_libraries(wheel: &Path, destination: &Path) -> zip::result::ZipResult<()> {
    let mut archive = ZipArchive::new(BufReader::new(fs_err::File::open(wheel)?))?;
    let mut writer = ZipWriter::new(BufWriter::new(fs_err::File::create(destination)?));
    for index in 0..archive.len() {
        let file = archive.by_index_raw(index)?;
        if !file.name_raw().ends_with(b".so") && file.size() <= limits::FILE as u64 {
            writer.raw_copy_file(file)?;
        }
    }
    Ok(writer.finish()?.into_inner().map_err(|error| error.into_error())?.sync_all()?)
}
