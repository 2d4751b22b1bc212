//! A report for people. It is laid out once, as sections, and then drawn as text or as a page.

mod answers;
mod area;
mod axis;
mod cache;
mod card;
mod experiments;
mod history;
mod page;
mod plot;
mod terminal;
mod timing;
mod workers;

pub use self::page::{PAGE_START, page};
use self::plot::Plot;
pub use self::terminal::terminal;
use super::stats::Quantiles;
use super::tally::Report;
use common::console::printable;
use common::table::{NONE, Table, duration};

/// From this many engines on, they are shown as one, with at most this many of those that stand out.
const FLEET: usize = 5;
const MAX_OUTLIERS: usize = 5;

/// One question and its answer.
pub struct Section {
    title: &'static str,
    blocks: Vec<Block>,
}

enum Block {
    Text(String),
    Table(Table),
    /// One server's headline figures, which the terminal and the page lay out differently.
    Card {
        text: String,
        html: String,
    },
    /// A definition list: terms, each with its explanation.
    Terms(Vec<(&'static str, String)>),
    /// An SVG as wide as the page. The terminal leaves it out.
    Picture(String),
    /// Plots side by side, collapsed if they have a heading. The terminal leaves them out.
    Plots(Option<String>, Vec<Plot>),
}

/// The sections that this report has rows for.
pub fn sections(report: &Report) -> Vec<Section> {
    let Report { engines, workers, probes, ledgers, sweeps, traces, .. } = report;
    let servers =
        &Vec::from_iter(traces.servers.iter().filter(|server| server.all.prompt_tokens > 0));
    let all = [
        Section::new("Request", |out| answers::request(out, &traces.requests, servers)),
        Section::new("Comparison", |out| history::comparison(out, servers)),
        Section::new("Answers", |out| answers::cards(out, servers)),
        Section::new("Hit rate over time", |out| history::over_time(out, servers)),
        Section::new("Misses by cause", |out| answers::misses(out, servers)),
        Section::new("Where prompts diverge", |out| answers::prefixes(out, servers)),
        Section::new("Engines that stand out", |out| cache::outliers(out, traces)),
        Section::new("Cache hits", |out| cache::hits(out, traces)),
        Section::new("Hit rate against cache capacity", |out| cache::capacity(out, traces)),
        Section::new("Step time against cache size", |out| timing::engines(out, engines)),
        Section::new("Workers", |out| workers::workers(out, workers)),
        Section::new("Probe: what a hit saves", |out| experiments::probes(out, probes)),
        Section::new("Probe ledger", |out| experiments::ledgers(out, ledgers)),
        Section::new("Sweep", |out| experiments::sweeps(out, sweeps)),
    ];
    all.into_iter().filter(|section| !section.blocks.is_empty()).collect()
}

/// Tables and plots with nothing in them are left out.
impl Section {
    fn new(title: &'static str, fill: impl FnOnce(&mut Self)) -> Self {
        let mut section = Self { title, blocks: Vec::new() };
        fill(&mut section);
        section
    }

    fn text(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Text(text.into()));
    }

    fn table(&mut self, table: Table) {
        self.blocks.extend((!table.rows.is_empty()).then_some(Block::Table(table)));
    }

    fn plots(&mut self, heading: Option<String>, plots: impl IntoIterator<Item = Plot>) {
        let plots = Vec::from_iter(plots.into_iter().filter(Plot::has_data));
        self.blocks.extend((!plots.is_empty()).then_some(Block::Plots(heading, plots)));
    }
}

/// Escapes users' text, so that HTML and SVG show it and never interpret it.
fn escaped(text: &str) -> String {
    let escape = |character| match character {
        '&' | '<' | '>' | '"' | '\'' => format!("&#{};", u32::from(character)),
        _ => character.to_string(),
    };
    printable(text).chars().map(escape).collect()
}

/// The cell for a value that may be missing.
fn cell<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or(NONE.to_owned(), show)
}

/// A time in microseconds, in the unit that suits it.
fn micros(time_us: u64) -> String {
    duration(time_us as f64 / 1e6)
}

/// The cells for p50, p90 and p99 of a time in microseconds.
fn time_cells(quantiles: Option<Quantiles>) -> [String; 3] {
    [0, 1, 2].map(|index| cell(quantiles, |times| micros(times.values()[index])))
}
