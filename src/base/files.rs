//! Reading and writing the files that users name.

use std::env;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use fs_err::File;

use super::error::{Error, Result};
use super::limits;
use super::location::InputFile;

/// Turns "no such file" into `None`.
pub fn if_exists<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Where the tool keeps what it can make again. `None` for a user with no home.
pub fn cache_folder() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user_cache =
        || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    variable("VPATCH_CACHE_DIR").or_else(|| Some(user_cache()?.join("vllm-patch")))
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
    limits::read(decoded(stream), size, limit)?
        .ok_or_else(|| Error::invalid(limits::exceeded(name.display(), limit)))
}

/// A diff, in which each mail and each file has its own encoding. What is not UTF-8 becomes NUL,
/// which does no harm in prose and marks a change as binary.
pub fn as_diff(_: &Path, bytes: Vec<u8>) -> Result<String> {
    let marker = |invalid: &[u8]| if invalid.is_empty() { "" } else { "\0" };
    Ok(bytes.utf8_chunks().flat_map(|part| [part.valid(), marker(part.invalid())]).collect())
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

/// Turns a TOML error into one that points into `file`.
pub fn toml_error(file: &Arc<InputFile>, error: &toml::de::Error) -> Error {
    let at = file.at(error.span().map_or(0, |span| span.start));
    // Text copied from a web page or a chat looks right, and the parser cannot say why it isn't.
    let pasted = at.text().chars().find(|c| "\u{a0}\u{200b}“”‘’".contains(*c)).map(u32::from);
    let advice = pasted.map(|c| format!("retype U+{c:04X} in this line as a plain space or quote"));
    advice.into_iter().fold(Error::invalid(error.message().trim_end()).at(at), Error::advise)
}

/// Writes a file so that a failure leaves the old one. A link is followed, and a mode kept.
pub fn write_whole(path: &Path, text: &str) -> Result<()> {
    write_all([(path, text.as_bytes())])
}

/// The same for several files, none of which is replaced before all are on the disk.
pub fn write_all<'a>(files: impl IntoIterator<Item = (&'a Path, &'a [u8])>) -> Result<()> {
    let mut staged = Vec::new();
    for (path, bytes) in files {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let mut file = tempfile::Builder::new()
            .permissions(PermissionsExt::from_mode(0o666))
            .tempfile_in(path.parent().unwrap_or(&path))?;
        if let Some(old) = if_exists(fs_err::metadata(&path))? {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        staged.push((file.into_temp_path(), path));
    }
    staged.into_iter().try_for_each(|(file, path)| {
        file.persist(&path)
            .map_err(|error| Error::io(format!("cannot write {}: {error}", path.display())))
    })
}
