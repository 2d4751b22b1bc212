//! Runs the real `git`, and reads a package as a commit has it.
//!
//! Only plumbing commands are used to read, since users' settings do not change what those print.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::rc::Rc;

use super::{Content, Identity, Tree};
use crate::base::{Case, Error, RelPath, Result, Version, invalid, limits};

/// Where a repository may keep a package.
const PARENTS: [&str; 3] = ["", "src/", "python/"];

/// A repository.
pub struct Git {
    pub folder: PathBuf,
    /// Whether the user's and the system's settings are set aside.
    is_isolated: bool,
    /// `git cat-file --batch`, once a file has been read.
    reader: RefCell<Option<(Child, BufReader<ChildStdout>)>>,
}

impl Git {
    /// `folder` must be the top of a repository.
    pub fn open(folder: &Path) -> Result<Rc<Self>> {
        let git = Self { folder: folder.to_owned(), is_isolated: false, reader: None.into() };
        if !folder.is_dir() || !git.text(&["rev-parse", "--show-prefix"])?.is_empty() {
            return Err(invalid!("{} is not the top of a git repository", folder.display()));
        }
        Ok(git.into())
    }

    /// For a repository that we make, which must not depend on who runs the command.
    pub fn isolated(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), is_isolated: true, reader: None.into() }
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        // In a hook or an alias, these name another repository.
        let names = std::env::vars_os().flat_map(|(name, _)| name.into_string());
        for name in names.filter(|name| name.starts_with("GIT_") && name != "GIT_EXEC_PATH") {
            if self.is_isolated || !name.starts_with("GIT_CONFIG") {
                command.env_remove(name);
            }
        }
        if self.is_isolated {
            command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        }
        command.arg("-C").arg(&self.folder).stdin(Stdio::null());
        command.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]);
        command.args(arguments);
        command
    }

    pub fn start(mut command: Command) -> Result<Child> {
        command.spawn().map_err(|error| invalid!("cannot run `git`: {error}").advise("install git"))
    }

    /// Waits for a command whose outputs are piped, and returns what it printed.
    pub fn finish(&self, child: Child) -> Result<String> {
        let output = child.wait_with_output()?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(invalid!("git failed in {}: {}", self.folder.display(), said.trim()));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned())
    }

    pub fn text(&self, arguments: &[&str]) -> Result<String> {
        let mut command = self.command(arguments);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        self.finish(Self::start(command)?)
    }

    /// The hash of the commit that `revision` names.
    pub fn commit(&self, revision: &str) -> Result<String> {
        let name = format!("{revision}^{{commit}}");
        self.text(&["rev-parse", "--verify", "--quiet", "--end-of-options", &name])
            .map_err(|_| invalid!("{} has no commit `{revision}`", self.folder.display()))
    }

    /// The path of a file of git's own, such as `MERGE_HEAD`.
    pub fn own_file(&self, name: &str) -> Result<PathBuf> {
        Ok(self.folder.join(self.text(&["rev-parse", "--git-path", name])?))
    }

    /// The file with this mode and hash. `name` is for messages.
    pub fn file(&self, name: &str, mode: &str, hash: &str) -> Result<Rc<Content>> {
        if !mode.starts_with("100") {
            return Err(Error::new(Case::NotAFile, format!("{name} is a link or a submodule")));
        }
        let mut reader = self.reader.borrow_mut();
        let (child, output) = match &mut *reader {
            Some(running) => running,
            None => {
                let mut command = self.command(&["cat-file", "--batch"]);
                command.stdin(Stdio::piped()).stdout(Stdio::piped());
                let mut child = Self::start(command)?;
                let output = BufReader::new(child.stdout.take().expect("it is piped"));
                reader.insert((child, output))
            }
        };
        writeln!(child.stdin.as_ref().expect("it is piped"), "{hash}")?;
        let mut header = String::new();
        output.read_line(&mut header)?;
        let size = header.trim_end().rsplit(' ').next().and_then(|size| size.parse::<u64>().ok());
        let size = size.ok_or_else(|| invalid!("git lacks the content of {name}"))?;
        // A newline follows the content.
        let mut rest = output.take(size + 1);
        let bytes = limits::read(rest.by_ref().take(size), size, limits::FILE)?;
        std::io::copy(&mut rest, &mut std::io::sink())?;
        let bytes = bytes
            .ok_or_else(|| Error::new(Case::TooLarge, limits::exceeded(name, limits::FILE)))?;
        Ok(Rc::new(Content::new(bytes, if mode == "100755" { 0o755 } else { 0o644 })))
    }
}

impl Drop for Git {
    /// The reader ends with its input.
    fn drop(&mut self) {
        self.reader.take().into_iter().for_each(|(mut child, _)| _ = child.wait());
    }
}

/// One package of a commit.
pub struct GitTree {
    identity: Identity,
    git: Rc<Git>,
    /// The package's folder in the repository, such as `vllm/`.
    pub prefix: String,
    /// Each file's mode and hash.
    entries: BTreeMap<RelPath, (String, String)>,
}

impl GitTree {
    /// Without a `version`, it has that of a tag such as `v0.35.0` on that very commit, if there is one.
    pub fn open(
        git: &Rc<Git>,
        revision: &str,
        package: &str,
        version: Option<Version>,
    ) -> Result<Self> {
        let commit = git.commit(revision)?;
        let location = PathBuf::from(format!("{}@{revision}", git.folder.display()));
        let tags = git.text(&[
            "for-each-ref",
            "--format=%(refname:strip=2)",
            "--points-at",
            &commit,
            "refs/tags",
        ])?;
        let version = version.or_else(|| tags.lines().filter_map(|tag| tag.parse().ok()).max());
        for prefix in PARENTS.map(|parent| format!("{parent}{package}/")) {
            let entry = |line: &str| {
                let (about, path) = line.split_once('\t')?;
                let (mode, hash) = (about.split(' ').next()?, about.rsplit(' ').next()?);
                Some((
                    RelPath::parse(path.strip_prefix(&prefix)?).ok()?,
                    (mode.into(), hash.into()),
                ))
            };
            let listing = git.text(&["ls-tree", "-r", "-z", &commit, "--", &prefix])?;
            let entries = BTreeMap::from_iter(listing.split('\0').filter_map(entry));
            if !entries.is_empty() {
                let identity = Identity { package: package.to_owned(), version, location };
                return Ok(Self { identity, git: git.clone(), prefix, entries });
            }
        }
        Err(invalid!("{} does not hold the package `{package}`", location.display()))
    }
}

impl Tree for GitTree {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn read(&self, path: &RelPath) -> Result<Option<Rc<Content>>> {
        let entry = self.entries.get(path);
        entry.map(|(mode, hash)| self.git.file(&self.name_of(path), mode, hash)).transpose()
    }

    fn size(&self, path: &RelPath) -> Option<u64> {
        let size = || self.read(path).ok().flatten().map_or(0, |file| file.bytes.len() as u64);
        self.has(path).then(size)
    }

    fn has(&self, path: &RelPath) -> bool {
        self.entries.contains_key(path)
    }

    fn has_folder(&self, path: &RelPath) -> bool {
        let start = format!("{path}/");
        let alike = self.entries.range(path..).map(|(other, _)| other.as_str());
        alike
            .take_while(|other| other.starts_with(path.as_str()))
            .any(|other| other.starts_with(&start))
    }

    fn files_starting(&self, prefix: &str) -> Result<Vec<RelPath>> {
        Ok(self.entries.keys().filter(|path| path.as_str().starts_with(prefix)).cloned().collect())
    }
}
