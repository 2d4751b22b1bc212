//! Edits that are located by a text, a regex or the name of a def.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use memchr::memmem;
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::document::Document;
use super::splice::{Fit, MAX_MATCHES, Miss, Splice};
use super::{decorate, present};
use crate::base::{limits, whole_lines};

/// An edit to the text of one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TextOp {
    Replace {
        one_of: Vec<Alternative>,
        pick: Pick,
    },
    Regex {
        pattern: String,
        new: String,
        pick: Pick,
    },
    Insert {
        side: Side,
        anchor: String,
        text: String,
        pick: Pick,
    },
    Decorate {
        target: Vec<String>,
        decorator: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        import: Option<String>,
    },
}

/// A text, and what to put in its place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alternative {
    pub old: String,
    pub new: String,
    /// Where this alternative looks, in place of the edit's own `within`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub within: Vec<String>,
}

/// Which matches to edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pick {
    Once,
    /// Counted from 1.
    Occurrence(usize),
    Count(usize),
    All,
}

/// Where an insertion goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Side {
    Before,
    After,
}

/// The lines that a run's edits insert, by anchor. When several edits share an anchor, these lines
/// may separate an applied insertion from that anchor.
#[derive(Default)]
pub struct InsertedLines<'a>(HashMap<(Side, &'a str), HashSet<&'a str>>);

impl<'a> InsertedLines<'a> {
    pub fn of(ops: impl IntoIterator<Item = &'a TextOp>) -> Self {
        let mut all = Self::default();
        for op in ops {
            if let TextOp::Insert { side, anchor, text, .. } = op {
                all.0.entry((*side, anchor.trim())).or_default().extend(text.split_inclusive('\n'));
            }
        }
        all
    }

    /// The bytes of the consecutive inserted lines on one side of `lines`.
    fn beside(&self, text: &str, lines: &Range<usize>, side: Side, anchor: &str) -> Range<usize> {
        let known = self.0.get(&(side, anchor.trim()));
        let is_known = |line: &&str| known.is_some_and(|known| known.contains(line));
        match side {
            Side::Before => {
                let above = text[..lines.start].split_inclusive('\n').rev();
                lines.start - above.take_while(is_known).map(str::len).sum::<usize>()..lines.start
            }
            Side::After => {
                let below = text[lines.end..].split_inclusive('\n');
                lines.end..lines.end + below.take_while(is_known).map(str::len).sum::<usize>()
            }
        }
    }
}

/// One match, and what would replace it.
struct Match<'a> {
    range: Range<usize>,
    new: Cow<'a, str>,
    /// The text around the match, if it already equals the replacement.
    done: Option<Range<usize>>,
}

impl<'a> Match<'a> {
    fn new(text: &str, range: Range<usize>, new: impl Into<Cow<'a, str>>) -> Self {
        let new = new.into();
        let done = new
            .match_indices(&text[range.clone()])
            .filter_map(|(lead, _)| range.start.checked_sub(lead))
            .find(|&start| text.as_bytes()[start..].starts_with(new.as_bytes()))
            .map(|start| start..start + new.len());
        Self { range, new, done }
    }
}

impl TextOp {
    /// Finds the edit's place in `document`.
    pub fn fit(
        &self,
        document: &Document,
        within: &[String],
        inserted: &InsertedLines,
    ) -> Result<Fit, Miss> {
        let text = document.text();
        match self {
            Self::Replace { one_of, pick } => replace(document, within, one_of, *pick),
            Self::Regex { pattern, new, pick } => {
                let regex = compile_regex(pattern).map_err(Miss::Unsupported)?;
                let matches = document.regions(within)?.into_iter().flat_map(|region| {
                    regex.captures_iter(&text[region.clone()]).map(move |groups| {
                        let (found, mut expanded) = (groups.get_match(), String::new());
                        groups.expand(new, &mut expanded);
                        let start = region.start + found.start();
                        Match::new(text, start..start + found.len(), expanded)
                    })
                });
                choose(text, matches, *pick)
            }
            Self::Insert { side, anchor, text: new, pick } => {
                let found = occurrences(text, document.regions(within)?, anchor, *pick);
                let matches = found.map(|at| insertion(text, at, *side, new, inserted));
                choose(text, matches, *pick)
            }
            Self::Decorate { target, decorator, import } => {
                decorate::fit(document, within, target, decorator, import.as_deref())
            }
        }
    }

    /// The texts that the edit looks for. If it does not fit, similar text is shown to the user.
    pub fn anchors(&self) -> Vec<Cow<'_, str>> {
        match self {
            Self::Replace { one_of, .. } => one_of.iter().map(|one| (&one.old).into()).collect(),
            Self::Regex { pattern, .. } => vec![pattern.replace('\\', "").into()],
            Self::Insert { anchor, .. } => vec![anchor.into()],
            Self::Decorate { target, .. } => {
                let header =
                    |name: &String| format!("def {}(", name.rsplit('.').next().unwrap_or(name));
                target.iter().map(|name| header(name).into()).collect()
            }
        }
    }
}

/// Compiles a manifest's pattern, in which `^` and `$` match at every line.
pub fn compile_regex(pattern: &str) -> Result<Regex, String> {
    if pattern.len() > limits::REGEX {
        return Err(format!("the pattern is longer than the limit of {} bytes", limits::REGEX));
    }
    let regex =
        RegexBuilder::new(pattern).multi_line(true).size_limit(limits::REGEX_COMPILED).build();
    regex.map_err(|error| match error {
        regex::Error::CompiledTooBig(limit) => limits::exceeded("the compiled pattern", limit),
        error => error.to_string(),
    })
}

/// The matches of `anchor`. Overlapping ones make it ambiguous, but cannot both be replaced.
fn occurrences(
    text: &str,
    regions: Vec<Range<usize>>,
    anchor: &str,
    pick: Pick,
) -> impl Iterator<Item = Range<usize>> {
    let step = if pick == Pick::Once { 1 } else { anchor.len().max(1) };
    regions.into_iter().flat_map(move |mut rest| {
        let finder = memmem::Finder::new(anchor);
        std::iter::from_fn(move || {
            let start = rest.start + finder.find(text.as_bytes().get(rest.clone())?)?;
            rest.start = start + step;
            Some(start..start + anchor.len())
        })
    })
}

/// Picks among the matches, and turns those that are not applied yet into splices.
fn choose<'a>(text: &str, found: impl Iterator<Item = Match<'a>>, pick: Pick) -> Result<Fit, Miss> {
    let mut matches: Vec<Match> = Vec::new();
    let mut growth = 0;
    for next in found {
        // An applied replacement may repeat its own anchor. Those repeats are not new matches.
        if matches.last().and_then(|m| m.done.as_ref()).is_some_and(|d| next.range.start < d.end) {
            continue;
        }
        if let Some(done) = &next.done {
            while matches.pop_if(|earlier| earlier.range.start >= done.start).is_some() {}
        }
        growth += next.new.len();
        matches.push(next);
        if pick == Pick::Occurrence(matches.len() - 1) {
            break;
        } else if matches.len() > limits::EDITS {
            let reason = format!("it matches more than the limit of {} times", limits::EDITS);
            return Err(Miss::Unsupported(reason));
        } else if growth > limits::FILE {
            return Err(Miss::Unsupported(limits::exceeded("the new text", limits::FILE)));
        }
    }
    let (found, wanted) = match pick {
        Pick::Once => (matches.len(), 1),
        Pick::Occurrence(wanted) => (matches.len().min(wanted), wanted),
        Pick::Count(wanted) => (matches.len(), wanted),
        Pick::All => (matches.len(), matches.len()),
    };
    if found == 0 {
        return Err(Miss::NoAnchor);
    } else if found < wanted {
        return Err(Miss::TooFew { found, wanted });
    } else if found > wanted {
        let found = matches.iter().map(|m| m.range.start).collect();
        return Err(Miss::TooMany { found, wanted });
    }
    let chosen = &matches[if let Pick::Occurrence(n) = pick { n - 1 } else { 0 }..wanted];
    // `= 500` starts with `= 50`, but is not the result of replacing `= 5` with `= 50`.
    let is_part_of_more = |Match { range, done, .. }: &&Match| {
        let splits = |new: usize, old: usize| new != old && present::splits_a_word(text, new);
        done.iter().any(|done| splits(done.start, range.start) || splits(done.end, range.end))
    };
    if let Some(found) = chosen.iter().find(is_part_of_more) {
        return Err(Miss::Unproved(found.range.start));
    }
    let to_do = chosen.iter().filter(|found| found.done.is_none());
    let splices = Splice::of_lines(text, to_do.map(|found| (found.range.clone(), &*found.new)));
    Ok(Fit { anchor: chosen[0].range.clone(), splices })
}

fn replace(
    document: &Document,
    within: &[String],
    one_of: &[Alternative],
    pick: Pick,
) -> Result<Fit, Miss> {
    let (text, mut miss, mut made, mut unproved) = (document.text(), None, None, None);
    for Alternative { old, new, within: own } in one_of {
        let regions = match document.regions(if own.is_empty() { within } else { own }) {
            Ok(regions) => regions,
            Err(no_scope) => {
                miss.get_or_insert(no_scope);
                continue;
            }
        };
        let found = occurrences(text, regions.clone(), old, pick);
        match choose(text, found.map(|at| Match::new(text, at, new)), pick) {
            Err(Miss::NoAnchor) => miss = Some(Miss::NoAnchor),
            result => return result,
        }
        // `old` is not there. If `new` is, the edit may be applied already.
        let found = Vec::from_iter(occurrences(text, regions.clone(), new, pick).take(MAX_MATCHES));
        if !new.trim().is_empty()
            && let Some(first) = found.first()
        {
            let proves = |at: &Range<usize>| {
                let except = document.holding(at);
                let parts = regions.iter().map(|part| document.holding(part));
                let mut rivals = parts
                    .flat_map(|part| present::look_alikes(document, part, &except, [old, new]));
                present::is_pinned(text, at, old, new) && rivals.next().is_none()
            };
            let is_counted = match pick {
                Pick::Once => found.len() == 1,
                Pick::Count(count) => found.len() == count,
                Pick::Occurrence(_) | Pick::All => found.len() < MAX_MATCHES,
            };
            let is_placed = present::has_context(old, new) || new == text;
            if is_counted && is_placed && found.iter().all(proves) {
                made.get_or_insert(Fit { anchor: first.clone(), splices: Vec::new() });
            }
            unproved.get_or_insert(Miss::Unproved(first.start));
        }
    }
    made.ok_or(unproved.or(miss).unwrap_or(Miss::NoAnchor))
}

fn insertion<'a>(
    text: &str,
    at: Range<usize>,
    side: Side,
    new: &str,
    inserted: &InsertedLines,
) -> Match<'a> {
    let anchor = &text[at.clone()];
    let continues_the_line =
        side == Side::After && new.starts_with('\n') && !anchor.ends_with('\n');
    if !new.ends_with('\n') || continues_the_line {
        let parts = if side == Side::Before { [new, anchor] } else { [anchor, new] };
        return Match::new(text, at, parts.concat());
    }
    // A newline at the start of the anchor ends the previous line, which is not the anchor's line.
    let lead = usize::from(side == Side::Before && anchor.starts_with('\n') && anchor.len() > 1);
    let lines = whole_lines(text, &(at.start + lead..at.end));
    let run = inserted.beside(text, &lines, side, anchor);
    let made =
        text[run.clone()].starts_with(new) || text[run.clone()].contains(&format!("\n{new}"));
    let done = made.then(|| run.start.min(lines.start)..run.end.max(lines.end));
    // The match is on the anchor's own line, which is the one that messages should name.
    let (range, new) = match side {
        Side::Before => (lines.start..lines.start, new.to_owned()),
        Side::After => {
            let newline = usize::from(text[lines.clone()].ends_with('\n'));
            (lines.end - newline..lines.end, format!("\n{new}"))
        }
    };
    Match { range, new: new.into(), done }
}

#[cfg(test)]
mod tests;
