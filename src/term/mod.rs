//! What the user sees: the console, tables, reports and the JSON envelope.

pub mod blame;
pub mod console;
pub mod matrix;
pub mod output;
pub mod rebase;
pub mod report;
pub mod table;
