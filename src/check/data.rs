//! JSON, TOML and YAML files must parse, unless their originals did not.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::finding;
use crate::base::{Check, Finding, Lines};
use crate::plan::Plan;

/// The line at which a text stops parsing, and why.
type Parser = fn(&str) -> Result<(), (usize, String)>;

pub fn findings(plan: &Plan) -> Vec<Finding> {
    let (mut findings, failed) = (Vec::new(), plan.failed_files());
    for (path, draft) in plan.changed().filter(|(path, _)| !failed.contains(path)) {
        let (format, parse): (_, Parser) = match path.extension() {
            Some("json") => ("JSON", json),
            Some("toml") => ("TOML", toml),
            Some("yaml" | "yml") => ("YAML", yaml),
            _ => continue,
        };
        if let Some(file) = draft.document()
            && let Err((line, why)) = parse(file.text())
            && draft.original_document().is_none_or(|old| parse(old.text()).is_ok())
        {
            let why = why.split(" at line ").next().unwrap_or_default().trim_end();
            let why = if file.text().starts_with('\u{feff}') && line == 1 {
                "it starts with a byte order mark"
            } else {
                why
            };
            let line = line.min(file.count()).max(1);
            findings.push(finding(
                Check::DataFile,
                true,
                path,
                line,
                format!("it is not valid {format}: {why}"),
            ));
        }
    }
    findings
}

fn json(text: &str) -> Result<(), (usize, String)> {
    // Python reads these two words as numbers.
    let text = text.replace("NaN", "0").replace("Infinity", "0");
    serde_json::from_str(&text)
        .map(|IgnoredAny| ())
        .map_err(|error| (error.line(), error.to_string()))
}

fn toml(text: &str) -> Result<(), (usize, String)> {
    text.parse::<toml::Table>().map(drop).map_err(|error| {
        let line = error.span().map_or(0, |span| Lines::of(text).index(span.start)) + 1;
        (line, error.message().to_owned())
    })
}

fn yaml(text: &str) -> Result<(), (usize, String)> {
    let mut documents = serde_norway::Deserializer::from_str(text);
    let result = documents.try_for_each(|document| IgnoredAny::deserialize(document).map(drop));
    result.map_err(|error| (error.location().map_or(1, |at| at.line()), error.to_string()))
}
