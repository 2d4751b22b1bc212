//! Sections as one HTML file, with no script and nothing to fetch.

use std::fmt;

use super::escape::Escaped;
use super::plot::Plot;
use super::{Block, Section, files};
use crate::report::read::Scan;
use common::table::{Table, counted};

/// How every page begins, by which an earlier one is recognised.
pub const PAGE_START: &str = "<!doctype html>\n<!-- vllm-patch report -->\n";

const HEAD: &str = r#"<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>vLLM cache and step report</title>"#;

/// Displays a report as HTML.
pub struct Page<'a> {
    pub sections: &'a [Section],
    /// What was wrong with them, which must travel with the page.
    pub files: &'a [Scan],
}

impl fmt::Display for Page<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{PAGE_START}{HEAD}\n<style>\n{}</style>", include_str!("page.css"))?;
        let input = Section { title: "Files", blocks: files::files(self.files) };
        let sections = || self.sections.iter().chain([&input]).enumerate();
        writeln!(out, "<h1>vLLM cache and step report</h1>\n<nav>")?;
        for (index, section) in sections() {
            writeln!(out, r##"<a href="#s{index}">{}</a>"##, section.title)?;
        }
        writeln!(out, "</nav>")?;
        let lost = |scan: &Scan| scan.bad_rows.saturating_add(scan.dropped_rows);
        if let lost @ 1.. = self.files.iter().map(lost).fold(0, u64::saturating_add) {
            writeln!(
                out,
                r##"<p class="warning">These figures lack {}: see <a href="#s{}">Files</a>.</p>"##,
                counted(lost, "bad or dropped row"),
                self.sections.len()
            )?;
        }
        for (index, section) in sections() {
            writeln!(out, r#"<h2 id="s{index}">{}</h2>"#, section.title)?;
            section.blocks.iter().try_for_each(|block| write_block(out, block))?;
        }
        writeln!(out, "</html>")
    }
}

fn write_block(out: &mut fmt::Formatter<'_>, block: &Block) -> fmt::Result {
    match block {
        Block::Text(text) => writeln!(out, "<p>{}</p>", Escaped(text)),
        Block::Table(table) => write_table(out, table),
        Block::Card(card) => card.write_html(out),
        Block::Terms(terms) => {
            writeln!(out, "<dl>")?;
            for (term, text) in terms {
                writeln!(out, "<dt>{term}</dt><dd>{}</dd>", Escaped(text))?;
            }
            writeln!(out, "</dl>")
        }
        Block::Plots(plots) => write_plots(out, plots),
        Block::FoldedPlots(heading, plots) => {
            writeln!(out, "<details><summary>{}</summary>", Escaped(heading))?;
            write_plots(out, plots)?;
            writeln!(out, "</details>")
        }
    }
}

fn write_table(out: &mut fmt::Formatter<'_>, table: &Table) -> fmt::Result {
    let write_row = |out: &mut fmt::Formatter<'_>, tag: &str, cells: &[String]| {
        write!(out, "<tr>")?;
        for (column, cell) in cells.iter().enumerate() {
            let class = if column < table.labels { r#" class="label""# } else { "" };
            write!(out, "<{tag}{class}>{}</{tag}>", Escaped(cell))?;
        }
        writeln!(out, "</tr>")
    };
    write!(out, r#"<div class="table"><table><thead>"#)?;
    write_row(out, "th", &table.header)?;
    writeln!(out, "</thead><tbody>")?;
    table.rows.iter().try_for_each(|row| write_row(out, "td", row))?;
    writeln!(out, "</tbody></table></div>")
}

fn write_plots(out: &mut fmt::Formatter<'_>, plots: &[Plot]) -> fmt::Result {
    writeln!(out, r#"<div class="plots">"#)?;
    plots.iter().filter(|plot| plot.has_data()).try_for_each(|plot| writeln!(out, "{plot}"))?;
    writeln!(out, "</div>")
}
