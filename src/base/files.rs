//! The cache folder, and reading and writing users' patch files.

use std::env;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use common::{Error, InputFile, Result, if_exists};

/// Where the tool keeps what it can make again. `None` for a user with no home.
pub fn cache_folder() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user_cache =
        || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    variable("VPATCH_CACHE_DIR").or_else(|| Some(user_cache()?.join("vllm-patch")))
}

/// The same, for work that cannot do without one.
pub fn required_cache_folder() -> Result<PathBuf> {
    let message = "there is no home folder for a cache; set VPATCH_CACHE_DIR";
    cache_folder().ok_or_else(|| Error::invalid(message))
}

/// A diff, in which each mail and each file has its own encoding. What is not UTF-8 becomes NUL,
/// which does no harm in prose and marks a change as binary.
pub fn as_diff(_: &Path, bytes: Vec<u8>) -> Result<String> {
    let marker = |invalid: &[u8]| if invalid.is_empty() { "" } else { "\0" };
    Ok(bytes.utf8_chunks().flat_map(|part| [part.valid(), marker(part.invalid())]).collect())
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
pub fn write_whole(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let mut file = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(&path))?;
    if let Some(old) = if_exists(fs_err::metadata(&path))? {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(content.as_ref())?;
    file.as_file().sync_all()?;
    let failed = |error| Error::io(format!("cannot write {}: {error}", path.display()));
    file.persist(&path).map(drop).map_err(failed)
}
