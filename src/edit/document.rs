//! A text file that is matched with `\n` line ends and keeps its own.

use std::borrow::Cow;

use super::Splice;

/// A text, and which of its lines end in CRLF.
#[derive(Clone, Debug)]
pub struct Document {
    text: String,
    /// One flag for each newline of `text`; empty if none is a CRLF.
    crlf: Vec<bool>,
}

impl Document {
    pub fn new(raw: String) -> Self {
        if !raw.contains('\r') {
            return Self { text: raw, crlf: Vec::new() };
        }
        let crlf = raw.match_indices('\n').map(|(at, _)| raw[..at].ends_with('\r')).collect();
        Self { text: raw.replace("\r\n", "\n"), crlf }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The text with the file's own line ends.
    pub fn raw(&self) -> Cow<'_, str> {
        if self.crlf.is_empty() {
            return Cow::Borrowed(&self.text);
        }
        let mut raw = String::with_capacity(self.text.len() + self.crlf.len());
        for (index, line) in self.text.split('\n').enumerate() {
            raw.push_str(line);
            raw.push_str(self.crlf.get(index).map_or("", |&crlf| if crlf { "\r\n" } else { "\n" }));
        }
        Cow::Owned(raw)
    }

    /// Makes the splices, which are in order and apart. New lines end like the line they land on.
    pub fn splice(&mut self, splices: &[&Splice]) {
        if !self.crlf.is_empty() {
            self.crlf = self.line_ends_after(splices);
        }
        if let [only] = splices {
            return self.text.replace_range(only.range.clone(), &only.text);
        }
        self.text = Splice::render(&self.text, splices.iter().copied());
    }

    fn line_ends_after(&self, splices: &[&Splice]) -> Vec<bool> {
        let newlines = |text: &str| text.matches('\n').count();
        let mut ends = Vec::with_capacity(self.crlf.len());
        let (mut done, mut line) = (0, 0);
        for splice in splices {
            let kept = newlines(&self.text[done..splice.range.start]);
            ends.extend(&self.crlf[line..line + kept]);
            line += kept;
            let crlf = self.crlf[line.min(self.crlf.len() - 1)];
            ends.extend(std::iter::repeat_n(crlf, newlines(&splice.text)));
            line += newlines(&self.text[splice.range.clone()]);
            done = splice.range.end;
        }
        ends.extend(&self.crlf[line..]);
        ends
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_keeps_its_own_end() {
        let mut document = Document::new("a\r\nb\nc\r\nd".into());
        assert_eq!(document.text(), "a\nb\nc\nd");
        let splices = Splice::of_lines("a\nb\nc\nd", [(0..1, "x\ny"), (2..3, "z"), (6..7, "d\ne")]);
        document.splice(&splices.iter().collect::<Vec<_>>());
        assert_eq!(document.raw(), "x\r\ny\r\nz\nc\r\nd\r\ne");
    }
}
