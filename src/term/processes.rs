//! The processes of a `status`, as text.

use std::fmt::Write;

use itertools::Itertools;

use super::console::{BOLD, RED, paint, printable};
use crate::engine::ProcessReport;

/// Those that run the same code stand together.
pub fn lines(processes: &[ProcessReport]) -> String {
    let mut out = String::new();
    let headings = Vec::from_iter(processes.iter().map(heading));
    for title in headings.iter().unique() {
        _ = writeln!(out, "{title}");
        for (process, _) in processes.iter().zip(&headings).filter(|(_, own)| *own == title) {
            let since =
                String::from_iter(process.started.iter().map(|time| format!("since {time}")));
            _ = writeln!(out, "  {:>7}  {:<15}  {since}", process.pid, printable(&process.name));
        }
    }
    out
}

fn heading(ProcessReport { overlay, patches, needs_restart, .. }: &ProcessReport) -> String {
    let place =
        overlay.as_ref().map_or("the install".into(), |at| format!("the overlay {}", at.display()));
    let patches = match patches.as_deref() {
        None => "code that has changed since".into(),
        Some([]) => "no patch".into(),
        Some(all) => {
            all.iter().map(|one| format!("{} ({})", one.name, one.revision.short())).join(", ")
        }
    };
    let restart = if *needs_restart { paint(RED, "; needs a restart") } else { String::new() };
    format!(
        "{} from {}, with {}{restart}:",
        paint(BOLD, "Running"),
        printable(&place),
        printable(&patches)
    )
}
