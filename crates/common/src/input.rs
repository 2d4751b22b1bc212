//! Reads the files that users name.

use std::io::{self, ErrorKind, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use fs_err::File;

use crate::{Error, InputFile, Result, limit};

/// Turns "no such file" into `None`.
pub fn if_exists<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Opens a file that the user named. One that is not there is a usage error, not an I/O failure.
pub fn open_input(path: &Path) -> Result<File> {
    if path.is_dir() {
        return Err(Error::invalid(format!("{} is a folder, not a file", path.display())));
    }
    if_exists(File::open(path))?
        .ok_or_else(|| Error::invalid(format!("{} does not exist", path.display())))
}

/// Gives UTF-8 with no byte order mark, whichever Unicode encoding the mark announced.
pub fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Reads a whole file, in UTF-8 if it announces another Unicode encoding.
pub fn read_bytes(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let file = open_input(path)?;
    read_stream(&file, file.metadata()?.len(), path, limit)
}

pub fn read_stream(stream: impl Read, size: u64, name: &Path, limit: usize) -> Result<Vec<u8>> {
    limit::read(decoded(stream), size, limit)?
        .ok_or_else(|| Error::invalid(limit::exceeded(name.display(), limit)))
}

/// A text file. Line ends are left as they are.
pub fn as_text(path: &Path, bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes).map_err(|error| {
        let file = InputFile::new(path.display(), String::from_utf8_lossy(error.as_bytes()).into());
        let at = file.at(error.utf8_error().valid_up_to());
        Error::invalid(format!("{at}: not UTF-8 text")).at(at).advise("save the file as UTF-8")
    })
}

pub fn read_text(path: &Path, limit: usize) -> Result<String> {
    as_text(path, read_bytes(path, limit)?)
}
