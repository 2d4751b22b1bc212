//! `--export-mooncake`: clients' requests in the form that benchmarks replay, with no text.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::report::read::{MooncakeRow, TraceRow};
use crate::{files, findings};
use common::table::counted;
use common::{Error, Result, invalid};

/// Ids have no more bits than every reader of JSON keeps.
const ID_BITS: u32 = 52;

/// The file appears only when it is whole.
pub struct Export {
    path: PathBuf,
    file: BufWriter<NamedTempFile>,
    /// The first request's time and block size.
    first: Option<(u64, u32)>,
    last_ms: u64,
    rows: u64,
    error: Option<Error>,
}

impl Export {
    pub fn new(path: &Path) -> Result<Self> {
        files::ensure_absent(path)?;
        let folder = std::path::absolute(path)?.with_file_name("");
        fs_err::create_dir_all(&folder)?;
        let file = BufWriter::new(tempfile::Builder::new().prefix(".export-").tempfile_in(folder)?);
        Ok(Self { path: path.to_owned(), file, first: None, last_ms: 0, rows: 0, error: None })
    }

    /// Takes requests in order of admission.
    pub fn add(&mut self, row: &TraceRow) {
        if self.error.is_none() {
            self.error = self.write(row).err();
        }
    }

    fn write(&mut self, row: &TraceRow) -> Result<()> {
        let (start_ns, size) = *self.first.get_or_insert((row.time_ns(), row.block_size.get()));
        if !row.has_hashes() || row.sample() > 1 {
            let error = invalid!("--export-mooncake needs every block's hash");
            return Err(error.advise("record with prefix caching on, and with VPATCH_TRACE_SAMPLE and VPATCH_TRACE_HASHES unset"));
        } else if row.block_size.get() != size {
            return Err(invalid!(
                "--export-mooncake needs one block size, and these logs have several"
            ));
        }
        let hashes = row.blocks().take((row.prompt_tokens / size) as usize);
        let known = hashes.map(|(_, hash)| hash & ((1 << ID_BITS) - 1));
        // A partial block, and those that an abort has left unhashed, match no other.
        let unique = (0..).map(|index| (1 << ID_BITS) + (self.rows << 16) + index);
        let ids = known.chain(unique).take(row.prompt_tokens.div_ceil(size) as usize);
        self.last_ms = self.last_ms.max(row.time_ns().saturating_sub(start_ns) / 1_000_000);
        let line = MooncakeRow {
            timestamp: self.last_ms.into(),
            input_length: row.prompt_tokens,
            output_length: row.generated_tokens.max(1),
            hash_ids: ids.map(i128::from).collect(),
        };
        self.rows += 1;
        serde_json::to_writer(&mut self.file, &line).map_err(io::Error::from)?;
        Ok(self.file.write_all(b"\n")?)
    }

    pub fn finish(self) -> Result<()> {
        self.error.map_or(Ok(()), Err)?;
        let (_, size) =
            self.first.ok_or_else(|| invalid!("there is no client's request to export"))?;
        let file = self.file.into_inner().map_err(io::IntoInnerError::into_error)?;
        file.persist_noclobber(&self.path).map_err(io::Error::from)?;
        let (rows, path) = (counted(self.rows, "request"), self.path.display());
        findings::note(
            "written",
            format_args!(
                "wrote {rows} to {path}, with blocks of {size} tokens; a replay loses the hits on earlier answers"
            ),
        );
        Ok(())
    }
}
