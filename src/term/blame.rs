//! The output of `blame`: lines, grouped under the patch that wrote them.

use super::console::{BOLD, CYAN, paint, printable, printable_lines};
use crate::engine::{Blame, BlamedLine};

pub fn lines(Blame { package, file, lines }: &Blame) -> String {
    if lines.is_empty() {
        return format!("No patch wrote a line of {package}/{file}.\n");
    }
    let mut out = String::new();
    for run in lines.chunk_by(|a, b| a.line + 1 == b.line && author(a) == author(b)) {
        let author = paint(BOLD, printable(&author(&run[0])));
        out += &format!("{package}/{file}:{}: {author}\n", run[0].line);
        for BlamedLine { line, text, .. } in run {
            let number = paint(CYAN, format_args!("{line:>5} |"));
            out += &format!("{number} {}\n", printable_lines(text));
        }
    }
    out
}

fn author(line: &BlamedLine) -> String {
    match (&line.patch, line.original_line) {
        (Some(patch), _) => {
            let details = line.edit.iter().map(ToString::to_string).chain(line.upstream.clone());
            details.fold(patch.clone(), |text, detail| format!("{text}, {detail}"))
        }
        (None, Some(number)) => format!("no patch; it is line {number} of the original"),
        (None, None) => "edited by hand".into(),
    }
}
