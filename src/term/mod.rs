//! Reports as text for people, and as JSON.

pub mod blame;
pub mod experiments;
pub mod list;
mod markdown;
pub mod matrix;
pub mod output;
mod processes;
pub mod rebase;
pub mod report;

use common::{console, table};
