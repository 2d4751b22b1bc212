//! The user's text, as documents that can be shuffled.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{files, findings};
use common::{Error, Result, Sha256, invalid, read_text};

/// The corpus is held in memory. The longest prompt needs about a hundredth of this.
pub const MAX_BYTES: usize = 256 << 20;

const SEPARATOR: &str = "\n\n";

/// The distinct documents of all the corpus files.
pub struct Corpus {
    /// Keyed by hash, so that a document given twice is never repeated in a prompt.
    documents: BTreeMap<Sha256, String>,
    pub files: Vec<CorpusFile>,
}

/// A corpus file, as the identity row describes it.
#[derive(Clone, Serialize)]
pub struct CorpusFile {
    name: String,
    documents: usize,
    /// The hash of the documents and not of the file, so line ends and encoding do not change it.
    sha256: Sha256,
}

impl Corpus {
    /// Reads every file, or says which line of which file is wrong.
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let sizes = paths.iter().filter_map(|path| Some(path.metadata().ok()?.len()));
        if sizes.sum::<u64>() > MAX_BYTES as u64 {
            return Err(invalid!(
                "the corpus is over the limit of {} MiB; a few MiB fill the longest prompt",
                MAX_BYTES >> 20
            ));
        }
        let mut corpus = Self { documents: BTreeMap::new(), files: Vec::new() };
        for path in paths {
            let documents = read_documents(path)?;
            corpus.files.push(CorpusFile {
                name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
                documents: documents.len(),
                sha256: Sha256::of(documents.join(SEPARATOR)),
            });
            corpus.documents.extend(documents.into_iter().map(|text| (Sha256::of(&text), text)));
        }
        let read: usize = corpus.files.iter().map(|file| file.documents).sum();
        if read == 0 {
            return Err(Error::invalid("the corpus has no text"));
        }
        if let repeats @ 1.. = read - corpus.documents.len() {
            findings::note("repeats", format!("left out {repeats} of {read} documents as repeats"));
        }
        Ok(corpus)
    }

    /// All the documents, in the order that `seed` gives repetition `rep`.
    ///
    /// Sorting by a hash is a shuffle that no release of a random number library can change, so an
    /// old run's cuts stay reusable.
    pub fn shuffled(&self, seed: u64, rep: u64) -> String {
        let place = |(hash, _): &(&Sha256, _)| Sha256::of(format!("{seed}:{rep}:{hash}"));
        self.documents.iter().sorted_by_cached_key(place).map(|(_, text)| text).join(SEPARATOR)
    }
}

/// Each row of a JSON Lines file is a document. Any other file is one document.
fn read_documents(path: &Path) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Row {
        text: String,
    }

    let (content, file) = (read_text(path, MAX_BYTES)?, path.display());
    if content.contains('\0') {
        return Err(invalid!("{file} has NUL bytes; save it as UTF-8 text"));
    }
    let content = content.replace("\r\n", "\n").replace('\r', "\n");
    let mut lines =
        (1..).zip(content.lines()).filter(|(_, line)| !line.trim().is_empty()).peekable();
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let is_json_lines = ["jsonl", "ndjson", "json"].iter().any(|json| extension == *json)
        || lines.peek().is_some_and(|(_, line)| serde_json::from_str::<Row>(line).is_ok());
    let texts = if is_json_lines {
        let text = |(number, line): (usize, &str)| match serde_json::from_str::<Row>(line) {
            Ok(row) => Ok(row.text),
            Err(error) => Err(invalid!(
                r#"{file}:{number}: {}; each line must be an object such as {{"text": "..."}}"#,
                files::line_error(&error)
            )),
        };
        lines.map(text).collect::<Result<_>>()?
    } else {
        vec![content.clone()]
    };
    let trimmed = texts.iter().map(|text: &String| text.trim());
    Ok(trimmed.filter(|text| !text.is_empty()).map(str::to_owned).collect())
}
