//! Tables of text, and how numbers are spelled in them.

use std::fmt;

use anstyle::Style;

use crate::console::{paint, printable};

/// What a cell shows when there is no value.
pub const NONE: &str = "-";

/// A header and rows of cells. The leading columns are labels, and the rest are numbers.
pub struct Table {
    /// The column titles.
    pub header: Vec<String>,
    /// The cells, row by row.
    pub rows: Vec<Vec<String>>,
    /// How many columns, from the left, are labels.
    pub labels: usize,
}

impl Table {
    /// An empty table with these label columns, then these number columns.
    pub fn new(labels: &[&str], numbers: &[&str]) -> Self {
        let header = labels.iter().chain(numbers).map(ToString::to_string).collect();
        Self { header, rows: Vec::new(), labels: labels.len() }
    }

    /// Adds a row. Control characters in it are spelled out.
    pub fn push(&mut self, cells: impl IntoIterator<Item = String>) {
        let row: Vec<String> = cells.into_iter().map(|cell| printable(&cell)).collect();
        debug_assert_eq!(row.len(), self.header.len());
        self.rows.push(row);
    }

    /// The header and the rows, aligned, with each cell in the style that its text calls for.
    pub fn lines(&self, style: impl Fn(&str) -> Style) -> impl Iterator<Item = String> {
        let lines = || std::iter::once(&self.header).chain(&self.rows);
        let width = |column: usize| lines().map(|line| line[column].chars().count()).max();
        let widths: Vec<_> = (0..self.header.len()).filter_map(width).collect();
        lines().enumerate().map(move |(row, line)| {
            let cells = line.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
                let style = if row == 0 { Style::new().dimmed() } else { style(cell) };
                let cell = if column + 1 == line.len() && column < self.labels {
                    cell.clone()
                } else if column < self.labels {
                    format!("{cell:<width$}")
                } else {
                    format!("{cell:>width$}")
                };
                paint(style, cell)
            });
            Vec::from_iter(cells).join("  ")
        })
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "  {}", Vec::from_iter(self.lines(|_| Style::new())).join("\n  "))
    }
}

/// A whole number with its thousands marked: `1,048,576`.
pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// A count and its noun: `1 step`, `1,200 steps`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// Three significant digits, or all the whole ones: `0.0123`, `12.3`, `1,234`.
pub fn figure(number: f64) -> String {
    match number.abs() {
        0.0 => "0".to_owned(),
        size @ 99.95.. => {
            format!("{}{}", if number < 0.0 { "-" } else { "" }, count(size.round() as u64))
        }
        size => format!("{number:.*}", (2.0 - size.log10().floor()).min(6.0) as usize),
    }
}

/// Seconds in the unit that suits them: `85.0 µs`, `1.25 s`.
pub fn duration(seconds: impl Into<Option<f64>>) -> String {
    match seconds.into() {
        None => NONE.to_owned(),
        Some(0.0) => "0".to_owned(),
        Some(seconds) if seconds.abs() < 1e-3 => format!("{} µs", figure(seconds * 1e6)),
        Some(seconds) if seconds.abs() < 1.0 => format!("{} ms", figure(seconds * 1e3)),
        Some(seconds) => format!("{} s", figure(seconds)),
    }
}

/// A share of one as a percentage: `42.5%`.
pub fn percent(share: impl Into<Option<f64>>) -> String {
    share.into().map_or(NONE.to_owned(), |share| format!("{:.1}%", share * 100.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_spelled_for_reading() {
        assert_eq!([0, 999, 1000, 1_048_576].map(count), ["0", "999", "1,000", "1,048,576"]);
        assert_eq!(
            [0.0, 0.012_34, -12.34, 99.96, -1234.5].map(figure),
            ["0", "0.0123", "-12.3", "100", "-1,235"]
        );
        assert_eq!([1, 1200].map(|steps| counted(steps, "step")), ["1 step", "1,200 steps"]);
        assert_eq!([85e-6, 0.0125, 1.25].map(duration), ["85.0 µs", "12.5 ms", "1.25 s"]);
        assert_eq!([Some(0.425), None].map(percent), ["42.5%", "-"]);
    }
}
