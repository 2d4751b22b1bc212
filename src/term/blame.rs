//! Lines under the names of those who wrote them.

use super::console::{BOLD, CYAN, paint, printable, printable_lines};
use crate::engine::{Blame, BlamedLine};

pub fn lines(Blame { package, file, lines }: &Blame) -> String {
    if lines.is_empty() {
        return format!("No patch wrote a line of {package}/{file}.\n");
    }
    let runs = lines
        .chunk_by(|above, below| above.line + 1 == below.line && author(above) == author(below));
    let run = |run: &[BlamedLine]| {
        let quote = |one: &BlamedLine| {
            format!(
                "{} {}\n",
                paint(CYAN, format_args!("{:>5} |", one.line)),
                printable_lines(&one.text)
            )
        };
        let author = paint(BOLD, printable(&author(&run[0])));
        format!(
            "{package}/{file}:{}: {author}\n{}",
            run[0].line,
            String::from_iter(run.iter().map(quote))
        )
    };
    runs.map(run).collect()
}

fn author(line: &BlamedLine) -> String {
    match (&line.patch, line.original_line) {
        (Some(patch), _) => {
            let parts = [
                Some(patch.clone()),
                line.edit.as_ref().map(ToString::to_string),
                line.upstream.clone(),
            ];
            Vec::from_iter(parts.into_iter().flatten()).join(", ")
        }
        (None, Some(number)) => format!("no patch; it is line {number} of the original"),
        (None, None) => "edited by hand".into(),
    }
}
