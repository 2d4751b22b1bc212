//! What was read, and what was left out. The terminal says that on standard error.

use super::Block;
use crate::report::read::Scan;
use common::table::{Table, count};

/// Every file's counts, and every row that is in no figure.
pub fn files(files: &[Scan]) -> Vec<Block> {
    let mut table = Table::new(&["file"], &["rows", "repeated", "bad", "dropped", "other lines"]);
    for scan in files.iter().filter(|scan| scan.skipped.is_none()) {
        let counts =
            [scan.rows, scan.repeated_rows, scan.bad_rows, scan.dropped_rows, scan.other_lines];
        table.push([scan.file.clone()].into_iter().chain(counts.map(count)));
    }
    let remarks = files.iter().flat_map(|scan| scan.warnings().into_iter().chain(scan.notes()));
    [Block::Table(table)].into_iter().chain(remarks.map(Block::Text)).collect()
}
