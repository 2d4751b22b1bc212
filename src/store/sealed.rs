//! JSON files that carry their format version and their own hash.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::base::{Error, Result, Sha256, if_exists, limits, refused};

const FORMAT: u32 = 1;

#[derive(Deserialize)]
struct Sealed<'a> {
    format: u32,
    /// A later format is free to drop these two, so they are optional until `format` is checked.
    sha256: Option<&'a str>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
}

pub fn seal(content: &impl Serialize) -> Result<Vec<u8>> {
    let content = serde_json::to_string_pretty(content).map_err(Error::refused)?;
    let sha256 = Sha256::of(&content);
    Ok(format!("{{\"format\": {FORMAT}, \"sha256\": \"{sha256}\", \"content\": {content}}}\n")
        .into())
}

/// `None` if there is no such file.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(file) = if_exists(fs_err::File::open(path))? else { return Ok(None) };
    let bytes = limits::read(&file, file.metadata()?.len(), limits::SAVED)?;
    let bytes = bytes.ok_or_else(|| damaged(path, &"it is too large"))?;
    let sealed: Sealed = serde_json::from_slice(&bytes).map_err(|error| damaged(path, &error))?;
    if sealed.format > FORMAT {
        let (path, format) = (path.display(), sealed.format);
        let ours = format!("this one reads format {FORMAT}");
        let error = refused!("{path} has format {format}, from a newer vllm-patch; {ours}");
        return Err(error.advise("upgrade vllm-patch"));
    }
    let content = sealed.content.map_or("", RawValue::get);
    if sealed.format != FORMAT || sealed.sha256 != Some(&Sha256::of(content).to_string()) {
        return Err(damaged(path, &"its hash does not match"));
    }
    serde_json::from_str(content).map(Some).map_err(|error| damaged(path, &error))
}

pub fn damaged(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    let folder = path.parent().unwrap_or(path).display();
    refused!("{} is damaged: {cause}", path.display())
        .advise(format!("reinstall the package, and delete {folder} if it is still there"))
}
