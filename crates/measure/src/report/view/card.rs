//! One server's hit rate, where its other tokens went, and the change that would help most.

use itertools::{Itertools, chain};

use super::escaped;
use crate::report::analysis::Cause;
use crate::report::cache::{Interval, ServerSummary};
use crate::report::stats::share;
use common::console::printable;
use common::table::{count, counted, percent};

pub fn text(server: &ServerSummary) -> String {
    let (label, rate) = (&server.label, percent(server.all.hit_rate));
    let headline = format!("{label}: hit rate {rate}, which is {}.", totals(server));
    let change = format!("What would help most: {}", best_change(server));
    let lines = chain!([headline], remarks(server), [change], server.caveats.clone());
    lines.map(|line| format!("  {}", printable(&line))).join("\n")
}

/// The name, the colour and the share of each part of some prompt tokens: the hits, then the misses.
pub fn parts(all: &Interval) -> impl Iterator<Item = (&'static str, &'static str, f64)> {
    let loaded = share(all.connector_tokens, all.prompt_tokens).unwrap_or(0.0);
    let hits = [
        ("cached", "#009e73", all.rate() - loaded),
        ("loaded by a KV connector", "#7fcdb4", loaded),
    ];
    // What no change can help comes last.
    let causes = Cause::ALL
        .into_iter()
        .sorted_by_key(|cause| matches!(cause, Cause::FirstSeen | Cause::PartialBlock));
    let misses = causes.map(|cause| (cause.name(), colour(cause), all.share_of(cause)));
    chain!(hits, misses).filter(|&(.., share)| share > 0.0)
}

/// The picture is one bar of all prompt tokens, so that two servers' bars can be compared.
pub fn html(server: &ServerSummary) -> String {
    let (mut bar, mut legend) = (String::new(), String::new());
    for (name, colour, share) in parts(&server.all) {
        let style = format!("width:{:.2}%;background:{colour}", share * 100.0);
        let share = percent(share);
        bar += &format!(r#"<i style="{style}" title="{name}: {share}"></i>"#);
        legend += &format!(r#"<li><i style="background:{colour}"></i>{name} <b>{share}</b>"#);
    }
    let (label, rate, totals) =
        (escaped(&server.label), percent(server.all.hit_rate), totals(server));
    let change = escaped(best_change(server));
    let remarks =
        String::from_iter(remarks(server).map(|text| format!("<p>{}</p>\n", escaped(&text))));
    let caveat = |text: &String| format!("<p class=\"caveat\">{}</p>\n", escaped(text));
    let caveats = String::from_iter(server.caveats.iter().map(caveat));
    format!(
        r#"<section class="card"><p class="rate"><b>{rate}</b> hit rate <strong>{label}</strong> <span>{totals}</span></p>
<div class="bar" role="img" aria-label="Prompt tokens by cause">{bar}</div>
<ul>{legend}</ul>
{remarks}<p class="change"><b>What would help most:</b> {change}</p>
{caveats}</section>"#
    )
}

fn totals(ServerSummary { all, .. }: &ServerSummary) -> String {
    let (cached, prompt) = (count(all.cached_tokens), count(all.prompt_tokens));
    format!("{cached} of {prompt} prompt tokens, in {}", counted(all.requests, "request"))
}

/// What the one figure hides.
fn remarks(ServerSummary { all, phases, .. }: &ServerSummary) -> impl Iterator<Item = String> {
    let connector = (all.connector_tokens > 0).then(|| {
        let parts = [all.cached_tokens - all.connector_tokens, all.connector_tokens];
        let [local, loaded] = parts.map(|tokens| percent(share(tokens, all.prompt_tokens)));
        format!("The local cache gave {local}, and a KV connector {loaded}.")
    });
    let rates = phases.iter().map(|phase| percent(phase.hit_rate)).join(", then ");
    chain!(connector, (phases.len() > 1).then(|| format!("That is an average: it was {rates}.")))
}

fn best_change(server: &ServerSummary) -> &str {
    server
        .best_change()
        .unwrap_or("The trace shows no change that would add a point to the hit rate.")
}

/// Mostly Okabe and Ito's colours, and greys for what no cache can help.
fn colour(cause: Cause) -> &'static str {
    match cause {
        Cause::FirstSeen => "#8c959f",
        Cause::PrefixChanged => "#e69f00",
        Cause::Evicted => "#d55e00",
        Cause::Reset => "#cc79a7",
        Cause::InFlight => "#56b4e9",
        Cause::OtherEngine => "#0072b2",
        Cause::KvGroup => "#f0e442",
        Cause::Window => "#8c6d31",
        Cause::Speculative => "#6f42c1",
        Cause::CachingOff => "#a40e26",
        Cause::PartialBlock => "#d1d9e0",
        Cause::Unexplained => "#000",
    }
}
