//! A scratch folder to run the binary in.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub use crate::support::{Run, Scratch, sha256};

impl Scratch {
    pub fn rows(&self, name: &str) -> Vec<Value> {
        self.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// `line` is split at spaces. The environment is empty, so no real key or proxy gets in.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vllm-patch"));
        command.args(line.split_whitespace()).current_dir(self.path("")).env_clear();
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, line: &str) -> Run {
        Run::of(&mut self.command(line))
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    /// Presses Ctrl-C once `ready` holds.
    pub fn interrupted(child: Child, ready: impl Fn() -> bool) -> Self {
        let start = Instant::now();
        while !ready() && start.elapsed() < Duration::from_secs(60) {
            std::thread::sleep(Duration::from_millis(10));
        }
        let kill = format!("kill -INT {}", child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        child.wait_with_output().unwrap().into()
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.ends(0, "")
    }

    /// Asserts the exit code, and that stderr has `message`.
    #[track_caller]
    pub fn ends(self, code: i32, message: &str) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        assert!(self.stderr.contains(message), "no `{message}` in: {}", self.stderr);
        assert_eq!(self.stderr.contains("error: "), code != 0, "{}", self.stderr);
        self
    }
}

/// One field of every row, as a JSON array.
pub fn column(rows: &[Value], field: &str) -> Value {
    rows.iter().map(|row| row[field].clone()).collect()
}

/// A command's JSON without the fields that every command has.
pub fn without_envelope(mut json: Value) -> Value {
    for field in ["ok", "failures", "warnings", "findings"] {
        json.as_object_mut().unwrap().remove(field).expect(field);
    }
    json
}

/// `text` as editors, Windows tools and spreadsheets save it.
pub fn as_saved(text: &str) -> [(&'static str, Vec<u8>); 5] {
    let windows = text.replace('\n', "\r\n");
    let utf16 = format!("\u{feff}{windows}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    [
        ("byte-order mark", format!("\u{feff}{text}").into()),
        ("CRLF", windows.into()),
        ("UTF-16", utf16),
        ("no last newline", text.trim_end().into()),
        ("blank lines around", format!("\n{text}\n \n").into()),
    ]
}
