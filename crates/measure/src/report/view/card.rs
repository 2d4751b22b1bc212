//! One server's hit rate, where its other tokens went, and the change that would help most.

use itertools::{Itertools, chain};

use super::escaped;
use crate::report::cache::{Cause, ServerSummary};
use common::console::printable;
use common::table::{count, counted, percent};

const CACHED_COLOUR: &str = "#009e73";

pub fn text(server: &ServerSummary) -> String {
    let (label, rate) = (&server.label, percent(server.hit_rate));
    let headline = format!("{label}: hit rate {rate}, which is {}.", totals(server));
    let change = format!("What would help most: {}", best_change(server));
    let lines = chain!([&headline, &change], &server.caveats);
    lines.map(|line| format!("  {}", printable(line))).join("\n")
}

/// The picture is one bar of all prompt tokens, so that two servers' bars can be compared.
pub fn html(server: &ServerSummary) -> String {
    let share = |cause| server.misses[cause] as f64 / server.prompt_tokens as f64;
    let causes = Cause::ALL.into_iter().filter(|&cause| server.misses[cause] > 0);
    let causes = causes.sorted_by(|&a, &b| share(b).total_cmp(&share(a)));
    let parts = causes.map(|cause| (cause.name(), colour(cause), share(cause)));
    let cached = ("cached", CACHED_COLOUR, server.hit_rate.unwrap_or_default());
    let (mut bar, mut legend) = (String::new(), String::new());
    for (name, colour, share) in chain!([cached], parts) {
        let style = format!("width:{:.2}%;background:{colour}", share * 100.0);
        let share = percent(share);
        bar += &format!(r#"<i style="{style}" title="{name}: {share}"></i>"#);
        legend += &format!(r#"<li><i style="background:{colour}"></i>{name} <b>{share}</b>"#);
    }
    let (label, rate, totals) = (escaped(&server.label), percent(server.hit_rate), totals(server));
    let change = escaped(best_change(server));
    let caveat = |text: &String| format!("<p class=\"caveat\">{}</p>\n", escaped(text));
    let caveats = String::from_iter(server.caveats.iter().map(caveat));
    format!(
        r#"<section class="card"><p class="rate"><b>{rate}</b> hit rate <strong>{label}</strong> <span>{totals}</span></p>
<div class="bar" role="img" aria-label="Prompt tokens by cause">{bar}</div>
<ul>{legend}</ul>
<p class="change"><b>What would help most:</b> {change}</p>
{caveats}</section>"#
    )
}

fn totals(server: &ServerSummary) -> String {
    let (cached, all) = (count(server.cached_tokens), count(server.prompt_tokens));
    format!("{cached} of {all} prompt tokens, in {}", counted(server.requests, "request"))
}

fn best_change(server: &ServerSummary) -> &str {
    let best = server.advice.iter().find(|advice| Some(advice.cause) == server.best_advice);
    let nothing = "The trace shows no change that would add a point to the hit rate.";
    best.map_or(nothing, |advice| &advice.text)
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
