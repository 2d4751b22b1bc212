//! A diff that is accepted has lost no change line.

#![no_main]

use std::sync::LazyLock;

use tempfile::NamedTempFile;
use vllm_patch::Patch;

static FILE: LazyLock<NamedTempFile> =
    LazyLock::new(|| NamedTempFile::with_suffix(".diff").unwrap());

libfuzzer_sys::fuzz_target!(|text: &str| {
    std::fs::write(FILE.path(), text).unwrap();
    let Ok(patches) = Patch::load([FILE.path()]) else { return };
    let patch = serde_json::to_value(&patches[0]).unwrap();
    let sections = patch["edits"][0]["op"]["diff"]["sections"].as_array().unwrap();
    let hunks = sections.iter().flat_map(|section| section["hunks"].as_array().unwrap());
    let lines = hunks.flat_map(|hunk| hunk["lines"].as_array().unwrap());
    let mut read = Vec::from_iter(lines.map(|line| without_end(line.as_str().unwrap())));
    for line in change_lines(text) {
        let index = read.iter().position(|other| *other == line);
        read.swap_remove(index.unwrap_or_else(|| panic!("{line:?} is dropped from {text:?}")));
    }
});

fn without_end(line: &str) -> &str {
    line.trim_end_matches(['\r', '\n'])
}

/// The changes that a reader sees below each `@@` line, whatever it counts.
fn change_lines(text: &str) -> impl Iterator<Item = &str> {
    let mut in_hunk = false;
    text.split('\n').map(without_end).filter(move |line| {
        // A signature, a rule, the next file's name or a bullet.
        let may_be_prose = ["--", "- ", "+ "].iter().any(|start| line.starts_with(start));
        let is_body = line.is_empty() || line.starts_with([' ', '+', '-', '\\']);
        in_hunk = is_header(line) || (in_hunk && is_body && !may_be_prose);
        in_hunk && line.starts_with(['+', '-'])
    })
}

fn is_header(line: &str) -> bool {
    let is_range = |range: &str| range.splitn(2, ',').all(|number| number.parse::<u32>().is_ok());
    let ranges = || line.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +");
    ranges().is_some_and(|(old, new)| is_range(old) && is_range(new))
}
