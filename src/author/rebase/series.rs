//! Revises the lines of a series for what a rebase has made of its diffs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{PatchOutcome, Rebase, Rebased};
use crate::base::{Error, Result, Version, invalid, limits, read_text};
use crate::edit::Document;
use crate::patch::{Entry, Patch, real_path, series_line};

impl Rebase<'_> {
    /// Comments out each dropped diff. With `keep_old`, a diff that is dropped or changed is kept for the
    /// old release instead, and its new form is a copy with a line of its own.
    pub(super) fn revise_series(&self, rebased: &mut Rebased) -> Result<()> {
        let mut lines = BTreeMap::<PathBuf, BTreeMap<usize, String>>::new();
        for own in &mut rebased.patches {
            let patch = self
                .patches
                .iter()
                .find(|patch| patch.name == own.name && patch.as_plain_diff().is_some());
            let Some((patch, path)) =
                patch.and_then(|patch| Some((patch, real_path(patch.path.as_ref()?))))
            else {
                continue;
            };
            let is_named =
                |line: &&Entry| real_path(&line.at.file().with_file_name(&line.name)) == path;
            let is_revised = own.dropped || (self.keep_old && rebased.unsaved.contains_key(&path));
            let text = match patch.lines.first().filter(is_named) {
                _ if !is_revised => continue,
                Some(line) if self.keep_old => {
                    let (mut text, copy) = self.lines_for_both(patch, line)?;
                    match rebased.unsaved.remove(&path) {
                        Some(bytes) => _ = rebased.unsaved.insert(copy, bytes),
                        None => text.truncate(1),
                    }
                    own.dropped = false;
                    text.join("\n")
                }
                None if self.keep_old => {
                    return Err(invalid!(
                        "--keep-old needs a series that names {}",
                        path.display()
                    ));
                }
                Some(line) if own.outcome == PatchOutcome::GivenUp => {
                    format!("# given up: {}", line.at.text())
                }
                Some(line) => format!("# merged upstream: {}", line.at.text()),
                None => continue,
            };
            let at = &patch.lines[0].at;
            lines.entry(real_path(at.file())).or_default().insert(at.line, text);
        }
        for (series, new) in lines {
            let saved = Document::new(read_text(&series, limits::MANIFEST)?);
            let line = |(number, old): (usize, &str)| {
                new.get(&number).map_or(old.into(), |new| format!("{new}\n"))
            };
            let text = String::from_iter((1..).zip(saved.iter()).map(line));
            rebased.unsaved.insert(series, saved.raw_with(&text).into_bytes());
        }
        Ok(())
    }

    /// A diff's `line` for the old release and that of its copy for the new one, and the copy's path.
    fn lines_for_both(&self, patch: &Patch, line: &Entry) -> Result<(Vec<String>, PathBuf)> {
        let versions = self.from.version().zip(self.to.version());
        let bounds = versions.and_then(|(from, to)| Some((from.bounds_against(to)?, to)));
        let ([old, new], to) = bounds.ok_or_else(|| {
            Error::invalid("--keep-old needs two releases that versions tell apart")
        })?;
        if self.patches.iter().any(|other| other.requires.contains(&patch.name)) {
            return Err(invalid!(
                "`{}` is required by its name, so it cannot have two forms",
                patch.name
            )
            .advise("make it the `source` of a manifest"));
        }
        // It may be such a copy itself.
        let is_copy = |(_, end): &(&str, &str)| {
            line.versions.is_some() && end.contains('.') && end.parse::<Version>().is_ok()
        };
        let stem =
            patch.name.rsplit_once('-').filter(is_copy).map_or(patch.name(), |(stem, _)| stem);
        let name = format!("{stem}-{}.patch", to.public());
        let copy = PathBuf::from(&line.name).with_file_name(name);
        let with = |name: &str, bound: &str| {
            series_line(name, line.words.iter().map(String::as_str).chain(["--versions", bound]))
        };
        let comment = line.at.text().find(" #").map_or("", |start| &line.at.text()[start..]);
        let lines = vec![with(&line.name, &old) + comment, with(&copy.to_string_lossy(), &new)];
        Ok((lines, real_path(&line.at.file().with_file_name(copy))))
    }
}
