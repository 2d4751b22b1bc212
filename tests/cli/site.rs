//! A scratch folder with a small package installed in it, to run the binary in.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;

use base64::Engine;
use sha2::{Digest, Sha256};
use walkdir::os::unix::MetadataExt;

use crate::support::Scratch;
pub use crate::support::{Run, sha256};

pub const ENGINE: &str = "\
import time


class Engine:
    def step(self):
        self.poll(timeout=5)
        return self.result

    def drain(self):
        self.poll(timeout=5)
        return self.result

    def poll(self, timeout):
        time.sleep(timeout)
";
pub const CONFIG: &str = "BLOCK_SIZE = 16\nMAX_SEQS = 256\n";
pub const FILES: &[(&str, &str)] =
    &[("__init__.py", ""), ("config.py", CONFIG), ("core/engine.py", ENGINE)];

/// The folder of the real interpreter, which starts much faster than a shim for it.
static PATH: LazyLock<String> = LazyLock::new(|| {
    let code = "import os, sys; print(os.path.dirname(sys.executable), end=':/usr/bin:/bin')";
    String::from_utf8(Command::new("python3").args(["-c", code]).output().unwrap().stdout).unwrap()
});

/// Each path below a folder, with its mode and bytes.
pub type Snapshot = BTreeMap<PathBuf, (u32, String)>;

/// `site/` stands for site-packages. Commands run in the folder above it.
pub struct Site(Scratch);

impl std::ops::Deref for Site {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Site {
    pub fn new() -> Self {
        Self::with(FILES)
    }

    pub fn with(files: &[(&str, &str)]) -> Self {
        let site = Self::empty();
        site.install("site/vllm", "0.35.0", files);
        site
    }

    pub fn empty() -> Self {
        Self(Scratch::new())
    }

    /// Writes a package and a new dist-info beside it, over whatever is there.
    pub fn install(&self, folder: &str, version: &str, files: &[(&str, &str)]) {
        let (site, package) = folder.rsplit_once('/').unwrap();
        let mut record = String::new();
        for (path, text) in files {
            self.write(&format!("{folder}/{path}"), text);
            let hash =
                base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(Sha256::digest(text));
            record += &format!("{package}/{path},sha256={hash},{}\r\n", text.len());
        }
        for entry in fs::read_dir(self.path(site)).unwrap().flatten() {
            if entry.file_name().to_string_lossy().starts_with(&format!("{package}-")) {
                fs::remove_dir_all(entry.path()).unwrap();
            }
        }
        let path = format!("{package}-{version}.dist-info/RECORD");
        self.write(&format!("{site}/{path}"), format!("{record}{path},,\r\n"));
    }

    /// Writes RECORD anew, as if upstream had released the files as they are now.
    pub fn as_released(&self) {
        let files = snapshot(&self.path("site/vllm"));
        let files = files.iter().filter(|(path, _)| self.path("site/vllm").join(path).is_file());
        let files = files.map(|(path, (_, text))| (path.to_str().unwrap(), text.as_str()));
        self.install("site/vllm", "0.35.0", &Vec::from_iter(files));
    }

    /// Puts a wheel of vLLM in the release cache, and returns its path.
    pub fn release(&self, version: &str, files: &[(&str, &str)]) -> String {
        self.wheel(version, files, "")
    }

    /// The same, with this RECORD.
    pub fn wheel(&self, version: &str, files: &[(&str, &str)], record: &str) -> String {
        let path = format!("cache/releases/vllm-{version}.whl");
        self.write(&path, "");
        let mut wheel = zip::ZipWriter::new(fs::File::create(self.path(&path)).unwrap());
        let files = files.iter().map(|(path, text)| (format!("vllm/{path}"), *text));
        for (path, text) in files.chain([(format!("vllm-{version}.dist-info/RECORD"), record)]) {
            wheel.start_file(path, zip::write::SimpleFileOptions::default()).unwrap();
            wheel.write_all(text.as_bytes()).unwrap();
        }
        wheel.finish().unwrap();
        path
    }

    /// A file of the installed vLLM.
    pub fn file(&self, path: &str) -> String {
        self.read(&format!("site/vllm/{path}"))
    }

    pub fn edit(&self, path: &str, old: &str, new: &str) {
        assert!(self.file(path).contains(old));
        self.write(&format!("site/vllm/{path}"), self.file(path).replacen(old, new, 1));
    }

    /// Writes `NAME.toml`, whose first line is its name.
    pub fn manifest(&self, name: &str, body: &str) {
        self.write(&format!("{name}.toml"), format!("name = \"{name}\"\n{body}"));
    }

    /// Writes at `path` git's diff of one file of the package, below `header`.
    pub fn git_diff(&self, path: &str, header: &str, file: &str, old: &str, new: &str) {
        self.write(&format!("sides/a/vllm/{file}"), old);
        self.write(&format!("sides/b/vllm/{file}"), new);
        let diff = self.shell("cd sides; git diff --no-index --no-prefix a b || true; rm -r a b");
        self.write(path, format!("{header}{}", diff.stdout));
    }

    pub fn snapshot(&self) -> Snapshot {
        snapshot(&self.path("site"))
    }

    /// Runs a shell script, in which `$0` is the binary.
    pub fn shell(&self, script: &str) -> Run {
        let mut command = self.program("sh");
        command.args(["-ec", script, env!("CARGO_BIN_EXE_vllm-patch")]).output().unwrap().into()
    }

    /// Starts a shell script, and returns once it has printed a line.
    pub fn start(&self, script: &str) -> Server {
        let mut command = self.program("sh");
        command.args(["-ec", script, env!("CARGO_BIN_EXE_vllm-patch")]).stderr(Stdio::null());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut server = Server { output: BufReader::new(child.stdout.take().unwrap()), child };
        assert_eq!(server.line(), "ready");
        server
    }

    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        command.current_dir(self.path("")).env_clear().env("PATH", &*PATH);
        command.env("TMPDIR", self.path("")).env("VPATCH_CACHE_DIR", self.path("cache"));
        command
    }

    /// Runs `line`, split at spaces, with no target added.
    pub fn bare(&self, line: &str) -> Run {
        let mut command = self.program(env!("CARGO_BIN_EXE_vllm-patch"));
        command.args(line.split_whitespace()).output().unwrap().into()
    }

    pub fn run(&self, line: &str) -> Run {
        self.bare(&format!("{line} --root site"))
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Run {
        self.run(line).exits(0)
    }

    /// Runs a command that must end with `code` and write nothing, not even for a moment.
    #[track_caller]
    pub fn untouched(&self, line: &str, code: i32) -> Run {
        let times = || {
            let entries = walkdir::WalkDir::new(self.path("site")).sort_by_file_name().into_iter();
            let metadata = entries.map(|entry| entry.unwrap().metadata().unwrap());
            metadata.map(|file| (file.ino(), file.ctime(), file.ctime_nsec())).collect::<Vec<_>>()
        };
        let before = (self.snapshot(), times());
        let run = self.run(line).exits(code);
        assert_eq!((self.snapshot(), times()), before);
        run
    }
}

/// A Python program that stands in for a server. It runs each line that it reads.
pub const SERVER: &str =
    "-Buc 'import sys, vllm; print(\"ready\"); [exec(line) for line in sys.stdin]'";

/// A process that lives until this is dropped.
pub struct Server {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Server {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The line that [`SERVER`] prints for `code`.
    pub fn ask(&mut self, code: &str) -> String {
        writeln!(self.child.stdin.as_ref().unwrap(), "{code}").unwrap();
        self.line()
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim().to_owned()
    }
}

impl Drop for Server {
    /// It ends with its input, and so do the children that share that.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        _ = std::io::copy(&mut self.output, &mut std::io::sink());
        _ = self.child.wait();
    }
}

pub fn snapshot(folder: &Path) -> Snapshot {
    let entries = walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap);
    let row = |entry: walkdir::DirEntry| {
        let bytes = fs::read(entry.path()).unwrap_or_default();
        let file = (entry.metadata().unwrap().mode(), String::from_utf8_lossy(&bytes).into_owned());
        (entry.path().strip_prefix(folder).unwrap().to_owned(), file)
    };
    entries.map(row).collect()
}

/// An `[[edit]]` table of five lines that replaces `old`.
pub fn replace(file: &str, old: &str, new: &str) -> String {
    format!("[[edit]]\nop = \"replace-once\"\nfile = {file:?}\nold = {old:?}\nnew = {new:?}\n")
}

pub fn add(file: &str, text: &str) -> String {
    format!("[[edit]]\nop = \"add-file\"\nfile = {file:?}\ntext = {text:?}\n")
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that one of its outputs has `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let all = format!("{}{}", self.stdout, self.stderr);
        assert!(all.contains(text), "no `{text}` in:\n{all}");
        self
    }

    /// Both outputs for a snapshot, without the scratch folder's name.
    pub fn shown(&self) -> String {
        let scratch = regex::Regex::new(r"/[^\s`]*/\.tmp\w{6}/").unwrap();
        let parts = [("stdout", &self.stdout), ("stderr", &self.stderr)]
            .into_iter()
            .filter(|(_, text)| !text.is_empty());
        let all =
            String::from_iter(parts.map(|(name, text)| format!("----- {name} -----\n{text}")));
        scratch.replace_all(&all, "").into_owned()
    }

    /// From `--json`, the outcome of every edit in the first package, with spaces between.
    pub fn outcomes(&self) -> String {
        let json = self.json();
        let patches = json["packages"][0]["patches"].as_array().unwrap().iter();
        let edits = patches.flat_map(|patch| patch["edits"].as_array().unwrap());
        edits.map(|edit| edit["outcome"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }
}
