//! Asks the user's own pip or uv for releases, so that their index and credentials hold.
//!
//! Only wheels are taken, since building a source distribution runs its code. They are for the
//! platforms that vLLM is published for and for any Python, whichever machine does the checking.
//! Constraints are about what the user installs, and are set aside.

use std::collections::BTreeMap;
use std::env::{self, consts::ARCH};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use regex::{Captures, Regex};

use super::on_path;
use crate::base::{Error, Result, Version};

/// uv sees only the wheels for one Python. One in the future takes every stable-ABI wheel, and the
/// others take those that are built for each version.
const UV_PYTHONS: [&str; 3] = ["3.99", "3.12", "3.10"];

/// A release, and a version of Python for which it has a wheel.
type Offer = (Version, String);

/// An interpreter's pip, or where it has none, uv.
pub struct Installer<'a> {
    python: &'a Path,
    uv: Option<PathBuf>,
    /// What it is wanted for, such as `fetch a wheel of vllm 0.35.0`.
    task: String,
}

impl<'a> Installer<'a> {
    pub fn find(python: &'a Path, task: String) -> Result<Self> {
        let probe = Command::new(python).args(["-B", "-c", "import pip"]).output();
        if probe.is_ok_and(|probe| probe.status.success()) {
            return Ok(Self { python, uv: None, task });
        }
        // uv sets `UV` for what it runs.
        let own = [env::var_os("UV").map(PathBuf::from), Some(python.with_file_name("uv"))];
        let mut all = own.into_iter().flatten().filter(|uv| uv.is_absolute() && uv.is_file());
        let uv = all.next().or_else(|| on_path("uv").next()).ok_or_else(|| {
            let python = python.display();
            Error::io(format!("cannot {task}: {python} has no pip, and uv is not on PATH"))
                .advise("name an interpreter that has pip with --python, or a wheel with --wheel")
        })?;
        Ok(Self { python, uv: Some(uv), task })
    }

    /// The releases that have a wheel, without candidates and development builds. If only the
    /// `latest` is wanted, older ones may be left out.
    pub fn versions(&self, package: &str, latest: bool) -> Result<Vec<Version>> {
        let Some(uv) = &self.uv else {
            let versions = self.offers_by_pip(package)?.into_iter().map(|(version, _)| version);
            return Ok(versions.filter(|version| !version.is_preview()).collect());
        };
        // uv lists no versions, but tells the newest below each.
        let mut versions = Vec::<Version>::new();
        while versions.is_empty() || !latest {
            let bound =
                String::from_iter(versions.last().map(|last| format!("<{}", last.public())));
            match self.newest_by_uv(uv, &format!("{package}{bound}"))? {
                Ok((version, _)) if versions.last().is_none_or(|last| version < *last) => {
                    versions.push(version)
                }
                Ok(_) => return Err(self.failed("its settings override the version")),
                Err(why) if versions.is_empty() => return Err(self.failed(why)),
                Err(_) => break,
            }
        }
        Ok(versions)
    }

    /// The newest release that meets a requirement, or uv's reason why there is none.
    fn newest_by_uv(&self, uv: &Path, requirement: &str) -> Result<Result<Offer, String>> {
        let wanted = tempfile::NamedTempFile::new()?;
        fs_err::write(wanted.path(), requirement)?;
        let (mut offers, mut reason) = (Vec::new(), String::new());
        for python in UV_PYTHONS {
            let mut compile = self.uv(uv, "compile", python);
            compile.args(["--prerelease=explicit", "--no-header", "--no-annotate", "--quiet"]);
            let [stdout, stderr] = self.outputs(compile.arg(wanted.path()))?;
            let pinned = stdout.lines().find_map(|line| line.split_once("=="));
            match pinned.and_then(|(_, rest)| rest.split(' ').next()?.parse().ok()) {
                Some(version) => offers.push((version, python.to_owned())),
                None if stderr.contains("No solution found") => reason = stderr.trim().to_owned(),
                None => return Err(self.failed(stderr.trim())),
            }
        }
        Ok(offers.into_iter().max().ok_or(reason))
    }

    /// pip names every file that it sees, also the wheels that it passes over for their tags.
    fn offers_by_pip(&self, package: &str) -> Result<Vec<Offer>> {
        let [stdout, stderr] =
            self.outputs(&mut self.pip(&["index", "versions", "-vv", package]))?;
        let wheel = Regex::new(concat!(
            r"(?:Found link|none of the wheel's tags.*\):) \S*/[^/-]+-(?<version>[^/-]+)-(?:\d[^/-]*-)?",
            r"(?:cp3(?<minor>\d+)|[py23.]+)-(?:abi3|none|cp\d+m?)-(?:any|(?:many)?linux[\w.]*_(?<arch>x86_64|aarch64))\.whl"
        )).expect("the pattern is valid");
        let offer = |found: Captures| {
            let arch = found.name("arch").map_or(ARCH, |arch| arch.as_str());
            let minor = found.name("minor").map_or("12", |minor| minor.as_str());
            let version = found["version"].replace("%2B", "+").parse().ok()?;
            [ARCH, "x86_64"].contains(&arch).then(|| (version, format!("3.{minor}")))
        };
        let offers = BTreeMap::from_iter(wheel.captures_iter(&stdout).filter_map(offer));
        if offers.is_empty() {
            let cause =
                stderr.lines().find(|line| line.starts_with("ERROR")).or(stderr.lines().last());
            return Err(self.failed(cause.unwrap_or("it lists no wheel")));
        }
        Ok(offers.into_iter().collect())
    }

    /// Fetches into the empty folder `scratch`, with progress on standard error. Returns the wheel,
    /// or a folder with its files, since uv only installs. The installer's own cache gets no copy.
    pub fn download(&self, package: &str, version: &Version, scratch: &Path) -> Result<PathBuf> {
        let (wanted, folder) = (format!("{package}=={version}"), scratch.join("release"));
        let mut command = match &self.uv {
            None => {
                // Where pip cannot list the release, its download says why.
                let mut offers = self.offers_by_pip(package).into_iter().flatten();
                let offer = offers.find(|(offered, _)| offered.public() == version.public());
                let mut download = self.pip(&["download", "--no-deps", "--no-cache-dir", &wanted]);
                download.args(offer.map(|(_, python)| format!("--python-version={python}")));
                download.arg("--dest");
                download
            }
            Some(uv) => {
                let (_, python) =
                    self.newest_by_uv(uv, &wanted)?.map_err(|why| self.failed(why))?;
                let mut install = self.uv(uv, "install", &python);
                install.args([&wanted, "--link-mode=hardlink", "--no-compile-bytecode"]);
                install.arg("--cache-dir").arg(scratch.join("cache")).arg("--target");
                install
            }
        };
        let status = command.arg(&folder).stdout(Stdio::from(std::io::stderr())).status();
        if !status.map_err(|error| self.failed(error))?.success() {
            return Err(self.failed("see its message above"));
        } else if self.uv.is_some() {
            return Ok(folder);
        }
        let wheel = fs_err::read_dir(folder)?.next().transpose()?;
        Ok(wheel.ok_or_else(|| self.failed("it saved no file"))?.path())
    }

    fn pip(&self, arguments: &[&str]) -> Command {
        let mut pip = Command::new(self.python);
        pip.args(["-m", "pip", "--disable-pip-version-check", arguments[0]]);
        pip.args(["--only-binary=:all:", "--ignore-requires-python"]).stdin(Stdio::null());
        let tags = (17..=40).rev().map(|minor| format!("manylinux_2_{minor}"));
        for tag in tags.chain(["manylinux2014".into(), "manylinux1".into(), "linux".into()]) {
            pip.args([ARCH, "x86_64"].map(|arch| format!("--platform={tag}_{arch}")));
        }
        // Values, since they must override pip.conf too.
        pip.envs([("PIP_CONSTRAINT", "/dev/null"), ("PIP_REQUIREMENT", "/dev/null")]);
        pip.envs([("PIP_REQUIRE_HASHES", "0"), ("PIP_REQUIRE_VIRTUALENV", "0")]);
        pip.args(&arguments[1..]);
        pip
    }

    fn uv(&self, program: &Path, command: &str, python_version: &str) -> Command {
        let mut uv = Command::new(program);
        uv.args(["pip", command, "--no-deps", "--only-binary=:all:", "--no-sources"]);
        uv.args(["--python-platform=x86_64-manylinux_2_40", "--python-version", python_version]);
        uv.args(["--no-python-downloads", "--color=never", "--python"]).arg(self.python);
        uv.env_remove("UV_CONSTRAINT").env_remove("UV_OVERRIDE").env_remove("UV_REQUIRE_HASHES");
        uv.stdin(Stdio::null());
        uv
    }

    fn outputs(&self, command: &mut Command) -> Result<[String; 2]> {
        let output = command.output().map_err(|error| self.failed(error))?;
        Ok([&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text).into_owned()))
    }

    pub fn failed(&self, cause: impl Display) -> Error {
        let name = match &self.uv {
            Some(uv) => format!("{} pip", uv.display()),
            None => format!("{} -m pip", self.python.display()),
        };
        Error::io(format!("`{name}` could not {}: {cause}", self.task))
            .advise("check its index settings, or name a wheel with --wheel")
    }
}
