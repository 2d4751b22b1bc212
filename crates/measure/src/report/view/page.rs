//! Sections as one HTML file, with no script and nothing to fetch.

use itertools::{Itertools, chain};

use super::plot::Plot;
use super::{Block, Section, escaped};
use crate::report::read::FileScan;
use common::table::{Table, count, counted};

/// How every page begins. `--html` recognises an earlier page by it.
pub const PAGE_START: &str = "<!doctype html>\n<!-- vllm-patch report -->\n";

const HEAD: &str = r#"<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>vLLM cache and step report</title>"#;

/// The page ends with `files`, so that its readers see what was wrong with them too.
pub fn page(sections: &[Section], files: &[FileScan]) -> String {
    let file_section = Section::new("Files", |out| list_files(out, files));
    let numbered = || chain!(sections, [&file_section]).enumerate();
    let mut lines = vec![
        format!("{PAGE_START}{HEAD}\n<style>\n{}</style>", include_str!("page.css")),
        "<h1>vLLM cache and step report</h1>\n<nav>".to_owned(),
    ];
    for (index, Section { title, .. }) in numbered() {
        lines.push(format!(r##"<a href="#s{index}">{title}</a>"##));
    }
    lines.push("</nav>".to_owned());
    let lost = files.iter().flat_map(|scan| [scan.bad_rows, scan.dropped_rows]);
    if let lost @ 1.. = lost.fold(0, u64::saturating_add) {
        let (rows, index) = (counted(lost, "bad or dropped row"), sections.len());
        let link = format!(r##"<a href="#s{index}">Files</a>"##);
        lines.push(format!(r#"<p class="warning">These figures lack {rows}: see {link}.</p>"#));
    }
    for (index, Section { title, blocks }) in numbered() {
        lines.push(format!(r#"<h2 id="s{index}">{title}</h2>"#));
        lines.extend(blocks.iter().map(block_html));
    }
    lines.join("\n") + "\n</html>\n"
}

/// Every file's counts, and every row that was left out. The terminal has these on standard error.
fn list_files(out: &mut Section, files: &[FileScan]) {
    let mut table = Table::new(&["file"], &["rows", "repeated", "bad", "dropped", "other lines"]);
    for scan in files.iter().filter(|scan| scan.skipped.is_none()) {
        let counts =
            [scan.rows, scan.repeated_rows, scan.bad_rows, scan.dropped_rows, scan.other_lines];
        table.push(chain!([scan.file.clone()], counts.map(count)));
    }
    out.table(table);
    for scan in files {
        chain!(scan.warnings(), scan.notes()).for_each(|remark| out.text(remark));
    }
}

fn block_html(block: &Block) -> String {
    let term = |(term, text): &(_, String)| format!("<dt>{term}</dt><dd>{}</dd>", escaped(text));
    match block {
        Block::Text(text) => format!("<p>{}</p>", escaped(text)),
        Block::Table(table) => table_html(table),
        Block::Picture(svg) => format!("<div class=\"picture\">\n{svg}\n</div>"),
        Block::Card { html, .. } => html.clone(),
        Block::Terms(terms) => format!("<dl>\n{}\n</dl>", terms.iter().map(term).join("\n")),
        Block::Plots(heading, plots) => {
            let plots = plots.iter().map(Plot::svg).join("\n");
            let plots = format!("<div class=\"plots\">\n{plots}\n</div>");
            match heading.as_deref().map(escaped) {
                Some(heading) => {
                    format!("<details><summary>{heading}</summary>\n{plots}\n</details>")
                }
                None => plots,
            }
        }
    }
}

fn table_html(table: &Table) -> String {
    let row = |tag: &str, cells: &[String]| {
        let cells = cells.iter().enumerate().map(|(column, cell)| {
            let class = if column < table.labels { r#" class="label""# } else { "" };
            format!("<{tag}{class}>{}</{tag}>", escaped(cell))
        });
        format!("<tr>{}</tr>\n", String::from_iter(cells))
    };
    let head = format!("<thead>{}</thead>", row("th", &table.header));
    let body = String::from_iter(table.rows.iter().map(|cells| row("td", cells)));
    format!("<div class=\"table\"><table>{head}<tbody>\n{body}</tbody></table></div>")
}
