//! A report for people. It is laid out once, as sections, and then drawn as text or as a page.

mod answers;
mod axis;
mod cache;
mod card;
mod drivers;
mod escape;
mod files;
mod page;
mod plot;
mod terminal;
mod timing;
mod workers;

use self::card::Card;
pub use self::page::{PAGE_START, Page};
use self::plot::Plot;
pub use self::terminal::Terminal;
use super::cache::Findings;
use super::stats::Quantiles;
use super::tally::Report;
use common::table::{Table, duration};

/// One question and its answer.
pub struct Section {
    title: &'static str,
    blocks: Vec<Block>,
}

/// A part of a section.
enum Block {
    Text(String),
    Table(Table),
    Card(Card),
    /// Terms, each with what there is to say about it.
    Terms(Vec<(&'static str, String)>),
    /// Plots side by side. The terminal leaves them out.
    Plots(Vec<Plot>),
    /// Plots under a heading that opens on a click. The terminal leaves them out.
    FoldedPlots(String, Vec<Plot>),
}

/// The sections that this report has rows for.
pub fn sections(report: &Report) -> Vec<Section> {
    let Findings { caches, servers, requests } = &report.traces;
    [
        ("Request", answers::request(requests, servers)),
        ("Answers", answers::cards(servers)),
        ("Misses by cause", answers::misses(servers)),
        ("Where prompts part", answers::prefixes(caches)),
        ("Cache hits", cache::hits(caches)),
        ("Hit rate against cache capacity", cache::capacity(caches)),
        ("Step time against cache size", timing::engines(&report.engines)),
        ("Workers", workers::workers(&report.workers)),
        ("Probe: what a hit saves", drivers::probes(&report.probes)),
        ("Probe ledger", drivers::ledgers(&report.ledgers)),
        ("Sweep", drivers::sweeps(&report.sweeps)),
    ]
    .into_iter()
    .filter(|(_, blocks)| blocks.iter().any(Block::has_content))
    .map(|(title, mut blocks)| {
        blocks.retain(Block::has_content);
        Section { title, blocks }
    })
    .collect()
}

impl Block {
    fn has_content(&self) -> bool {
        match self {
            Self::Text(_) | Self::Card(_) => true,
            Self::Terms(terms) => !terms.is_empty(),
            Self::Table(table) => !table.rows.is_empty(),
            Self::Plots(plots) | Self::FoldedPlots(_, plots) => plots.iter().any(Plot::has_data),
        }
    }
}

/// A time in microseconds, in the unit that suits it.
fn micros(time_us: impl Into<Option<u64>>) -> String {
    duration(time_us.into().map(|time_us| time_us as f64 / 1e6))
}

/// The cells for p50, p90 and p99 of a time in microseconds.
fn time_cells(quantiles: Option<Quantiles>) -> [String; 3] {
    [0, 1, 2].map(|index| micros(quantiles.map(|times| times.values()[index])))
}

/// The cell for p50 of a time in microseconds.
fn median_cell(quantiles: Option<Quantiles>) -> String {
    micros(quantiles.map(|times| times.p50))
}
