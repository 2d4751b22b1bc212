//! The common result of every kind of text edit.

use std::ops::Range;

use super::lines::{line_end, whole_lines};

/// Whole lines to replace. The range is empty where lines are only inserted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Splice {
    pub range: Range<usize>,
    pub text: String,
}

/// Where an edit fits.
#[derive(Clone, Debug)]
pub struct Fit {
    /// The text that it matched, or the first of several.
    pub anchor: Range<usize>,
    /// In order and apart. Empty if the text has the edit already.
    pub splices: Vec<Splice>,
}

impl Splice {
    /// Restates replacements, which are in order and apart, as the lines that really change. Two
    /// patches conflict by those, so context that an anchor merely quotes must not count.
    pub fn of_lines<'a>(
        text: &str,
        replacements: impl IntoIterator<Item = (Range<usize>, &'a str)>,
    ) -> Vec<Self> {
        let mut splices = Vec::new();
        let mut replacements = replacements.into_iter().peekable();
        while let Some((first, new)) = replacements.next() {
            let mut range = whole_lines(text, &first);
            let mut lines = [&text[range.start..first.start], new].concat();
            let mut done = first.end;
            while let Some((next, new)) = replacements.next_if(|(next, _)| next.start < range.end) {
                lines.extend([&text[done..next.start], new]);
                done = next.end;
                if done > range.end {
                    range.end = line_end(text, done - 1);
                }
            }
            lines.push_str(&text[done..range.end]);
            splices.extend(Self::trimmed(text, range, &lines));
        }
        splices
    }

    /// `text` with `splices` made, which are in order and apart.
    pub fn render<'a>(text: &str, splices: impl IntoIterator<Item = &'a Self>) -> String {
        let (mut result, mut done) = (String::with_capacity(text.len()), 0);
        for splice in splices {
            result.extend([&text[done..splice.range.start], &splice.text]);
            done = splice.range.end;
        }
        result + &text[done..]
    }

    fn trimmed(text: &str, range: Range<usize>, new: &str) -> Option<Self> {
        let old = &text[range.clone()];
        let (head, tail) = common_lines(old, new);
        (old != new).then(|| Self {
            range: range.start + head..range.end - tail,
            text: new[head..new.len() - tail].to_owned(),
        })
    }
}

/// The bytes of the whole lines that two texts share at their start, and then at their end.
pub fn common_lines(old: &str, new: &str) -> (usize, usize) {
    fn shared<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> usize {
        pairs.take_while(|(a, b)| a == b).map(|(a, _)| a.len()).sum()
    }
    let head = shared(old.split_inclusive('\n').zip(new.split_inclusive('\n')));
    let [old, new] = [old, new].map(|text| text[head..].split_inclusive('\n').rev());
    (head, shared(old.zip(new)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_context_is_not_part_of_the_change() {
        let splices = Splice::of_lines("a\n  b\nc\n", [(4..5, "b\n  new")]);
        assert_eq!(splices, [Splice { range: 6..6, text: "  new\n".into() }]);
    }

    #[test]
    fn matches_on_one_line_make_one_splice() {
        let splices = Splice::of_lines("x\na + a\n", [(2..3, "b"), (6..7, "c")]);
        assert_eq!(splices, [Splice { range: 2..8, text: "b + c\n".into() }]);
    }
}
