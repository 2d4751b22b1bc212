//! One server's answers at a glance.

use std::fmt;

use super::escape::Escaped;
use crate::report::cache::{Cause, Server};
use common::console::printable;
use common::table::{count, counted, percent};

const CACHED_COLOUR: &str = "#009e73";

/// The hit rate, where the other tokens went, and what to change.
pub struct Card {
    label: String,
    hit_rate: f64,
    totals: String,
    /// Each cause that has any token, with its share of the prompt tokens. Largest first.
    causes: Vec<(Cause, f64)>,
    change: String,
    caveats: Vec<String>,
}

impl Card {
    pub fn of(server: &Server) -> Self {
        let share = |cause| (cause, server.misses[cause] as f64 / server.prompt_tokens as f64);
        let mut causes = Vec::from(Cause::ALL.map(share));
        causes.retain(|&(_, share)| share > 0.0);
        causes.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        let best = server.advice.iter().find(|advice| Some(advice.cause) == server.best_advice);
        let nothing = "The trace shows no change that would add a point to the hit rate.";
        Self {
            label: server.label.clone(),
            hit_rate: server.hit_rate.unwrap_or_default(),
            totals: format!(
                "{} of {} prompt tokens, in {}",
                count(server.cached_tokens),
                count(server.prompt_tokens),
                counted(server.requests, "request")
            ),
            causes,
            change: best.map_or(nothing.to_owned(), |advice| advice.text.clone()),
            caveats: server.caveats.clone(),
        }
    }

    pub fn write_text(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { label, hit_rate, totals, change, .. } = self;
        write!(out, "  {}: hit rate {}, which is {totals}.", printable(label), percent(*hit_rate))?;
        write!(out, "\n  What would help most: {}", printable(change))?;
        self.caveats.iter().try_for_each(|caveat| write!(out, "\n  {}", printable(caveat)))
    }

    /// The picture is one bar of all prompt tokens, so that two servers' bars can be compared.
    pub fn write_html(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let causes = self.causes.iter().map(|&(cause, share)| (cause.name(), colour(cause), share));
        let parts = [("cached", CACHED_COLOUR, self.hit_rate)].into_iter().chain(causes);
        writeln!(
            out,
            r#"<section class="card"><p class="rate"><b>{}</b> hit rate <strong>{}</strong> <span>{}</span></p>"#,
            percent(self.hit_rate),
            Escaped(&self.label),
            self.totals,
        )?;
        write!(out, r#"<div class="bar" role="img" aria-label="Prompt tokens by cause">"#)?;
        for (name, colour, share) in parts.clone() {
            let (width, share) = (share * 100.0, percent(share));
            write!(
                out,
                r#"<i style="width:{width:.2}%;background:{colour}" title="{name}: {share}"></i>"#
            )?;
        }
        write!(out, "</div>\n<ul>")?;
        for (name, colour, share) in parts {
            write!(
                out,
                r#"<li><i style="background:{colour}"></i>{name} <b>{}</b>"#,
                percent(share)
            )?;
        }
        writeln!(out, "</ul>")?;
        writeln!(
            out,
            r#"<p class="change"><b>What would help most:</b> {}</p>"#,
            Escaped(&self.change)
        )?;
        for caveat in &self.caveats {
            writeln!(out, r#"<p class="caveat">{}</p>"#, Escaped(caveat))?;
        }
        writeln!(out, "</section>")
    }
}

/// Okabe and Ito's colours, and greys for what no cache can help.
fn colour(cause: Cause) -> &'static str {
    match cause {
        Cause::FirstSeen => "#8c959f",
        Cause::Evicted => "#d55e00",
        Cause::Reset => "#cc79a7",
        Cause::InFlight => "#56b4e9",
        Cause::OtherEngine => "#0072b2",
        Cause::KvGroup => "#e69f00",
        Cause::PartialBlock => "#d1d9e0",
        Cause::Unexplained => "#000",
    }
}
