//! JSON Lines files. Rows are written without ever replacing earlier ones.

use std::io::{self, Write};
use std::path::Path;

use fs_err::{File, OpenOptions};
use serde::Serialize;

use common::{Result, invalid};

/// The `version` of every row that `sweep` and `probe` write, and the newest that `report` reads.
pub const FORMAT_VERSION: u32 = 1;

/// A JSON error about one line, without serde's "line 1", which would contradict the real number.
pub fn line_error(error: &serde_json::Error) -> String {
    error.to_string().replace(" at line 1 column ", " at column ")
}

/// Refuses a path that exists, so that a long run fails before it starts.
pub fn ensure_absent(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(_) => Err(invalid!(
            "{} already exists; choose another output, so that no earlier run is lost",
            path.display()
        )),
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
        let mut line = serde_json::to_vec(&versioned(row)).map_err(io::Error::from)?;
        line.push(b'\n');
        Ok(self.0.write_all(&line)?)
    }
}

/// `object` with `version` as its first key.
pub fn versioned(object: impl Serialize) -> impl Serialize {
    #[derive(Serialize)]
    struct Versioned<T> {
        version: u32,
        #[serde(flatten)]
        object: T,
    }
    Versioned { version: FORMAT_VERSION, object }
}
