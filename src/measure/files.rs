//! Opening the user's files, and writing rows without ever replacing earlier ones.

use std::io::{self, Read, Write};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use fs_err::{File, OpenOptions};
use serde::Serialize;

use super::error::{Error, Result};

/// The `version` of every row that the drivers write, and the newest that the report reads.
pub const FORMAT_VERSION: u32 = 1;

/// Opens a file that the user named. One that is not there is a usage error, not an I/O failure.
pub fn open(path: &Path) -> Result<File> {
    if path.is_dir() {
        return Err(Error::Input(format!("{} is a folder, not a file", path.display())));
    }
    File::open(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::Input(format!("{} does not exist", path.display())),
        _ => error.into(),
    })
}

/// Gives UTF-8 with no byte-order mark, whichever Unicode encoding the mark announced.
pub fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Reads a whole text file.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    decoded(open(path)?).read_to_end(&mut bytes)?;
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = memchr::memchr_iter(b'\n', valid).count() + 1;
        Error::Input(format!("{}:{line}: not UTF-8 text; save the file as UTF-8", path.display()))
    })
}

/// A JSON error about one line, without serde's "line 1", which would contradict the real number.
pub fn line_error(error: &serde_json::Error) -> String {
    error.to_string().replace(" at line 1 column ", " at column ")
}

/// Refuses a path that is taken, so that a long run fails before it starts.
pub fn ensure_absent(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(_) => Err(Error::Input(format!(
            "{} already exists; choose another output, so that no earlier run is lost",
            path.display()
        ))),
        Err(_) => Ok(()),
    }
}

/// A JSON Lines file. Each row is one unbuffered write, so a killed run keeps what it finished.
pub struct RowWriter(File);

impl RowWriter {
    /// Creates the file, which must be new.
    pub fn create(path: &Path) -> Result<Self> {
        Self::open(path, OpenOptions::new().write(true).create_new(true))
    }

    /// Opens the file to add rows to those it may have.
    pub fn append(path: &Path) -> Result<Self> {
        Self::open(path, OpenOptions::new().append(true).create(true))
    }

    fn open(path: &Path, options: &OpenOptions) -> Result<Self> {
        if let Some(folder) = path.parent() {
            fs_err::create_dir_all(folder)?;
        }
        Ok(Self(options.open(path)?))
    }

    /// Writes one row, stamped with the format's version.
    pub fn write(&mut self, row: &impl Serialize) -> Result<()> {
        let mut line = serde_json::to_vec(&Versioned::new(row)).map_err(io::Error::from)?;
        line.push(b'\n');
        Ok(self.0.write_all(&line)?)
    }
}

/// An object with `version` as its first key.
#[derive(Serialize)]
pub struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    object: T,
}

impl<T> Versioned<T> {
    /// Stamps `object` with the current version.
    pub fn new(object: T) -> Self {
        Self { version: FORMAT_VERSION, object }
    }
}
