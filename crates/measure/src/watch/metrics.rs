//! The metrics. `docs/watch.md` lists them.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use itertools::chain;
use prometheus::core::Collector;
use prometheus::{CounterVec, GaugeVec, HistogramOpts, HistogramVec, Opts, Registry, TextEncoder};

use crate::report::analysis::{Cause, Outcome, Pattern};
use crate::report::read::EngineInfo;
use crate::report::steps::CostedStep;

/// Past this many, further logs and ranks share the label `other`.
const MAX_SOURCES: usize = 256;
/// The most patches of one engine, and the most characters of a label.
const MAX_PATCHES: usize = 256;
const MAX_CHARS: usize = 200;

const STEP_SECONDS: [f64; 12] =
    [0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.5, 1.0, 5.0];

#[derive(Clone)]
pub struct Metrics(Arc<Families>);

struct Families {
    registry: Registry,
    requests: CounterVec,
    tokens: CounterVec,
    changed_tokens: CounterVec,
    predicted: GaugeVec,
    sample: GaugeVec,
    steps: HistogramVec,
    stalls: CounterVec,
    stall_seconds: CounterVec,
    dropped: CounterVec,
    bad: CounterVec,
    files: GaugeVec,
    engines: GaugeVec,
    patches: GaugeVec,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    sources: HashSet<[String; 2]>,
    described: HashMap<[String; 2], Description>,
}

/// The further labels of a source's engine, and those of each of its patches.
type Description = ([String; 3], Vec<[String; 2]>);

/// The metrics of one rank in one log.
pub struct Source {
    families: Arc<Families>,
    labels: [String; 2],
}

fn label(text: &str) -> String {
    text.chars().take(MAX_CHARS).collect()
}

/// A cause's or a pattern's name in JSON.
fn name(value: impl serde::Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

impl Metrics {
    pub fn new() -> Self {
        fn registered<T: Collector + Clone + 'static>(
            registry: &Registry,
            family: prometheus::Result<T>,
        ) -> T {
            let family = family.expect("its names are valid");
            registry.register(Box::new(family.clone())).expect("its name is its own");
            family
        }
        let registry = Registry::new();
        let options = |name: &str, help: &str| Opts::new(format!("vllm_patch_{name}"), help);
        let labels = |more: &[&'static str]| [&["log", "dp_rank"], more].concat();
        let counter = |name, help, labels: &[&str]| {
            registered(&registry, CounterVec::new(options(name, help), labels))
        };
        let gauge = |name, help, labels: &[&str]| {
            registered(&registry, GaugeVec::new(options(name, help), labels))
        };
        let steps = HistogramOpts::from(options(
            "step_seconds",
            "What an engine step costs, stalls left out.",
        ));
        Self(Arc::new(Families {
            requests: counter("requests_total", "Clients' requests.", &labels(&[])),
            tokens: counter(
                "prompt_tokens_total",
                "Clients' prompt tokens, by hit or by the cause of their miss.",
                &labels(&["result"]),
            ),
            changed_tokens: counter(
                "prefix_changed_tokens_total",
                "The tokens of prefix_changed, by pattern.",
                &labels(&["pattern"]),
            ),
            predicted: gauge(
                "predicted_hit_ratio",
                "The local hit rate of the last ten minutes' requests, at a multiple of the cache's capacity.",
                &labels(&["capacity"]),
            ),
            sample: gauge("hash_sample", "One hash in this many is analysed.", &labels(&[])),
            steps: registered(
                &registry,
                HistogramVec::new(steps.buckets(STEP_SECONDS.into()), &labels(&["batch"])),
            ),
            stalls: counter(
                "stalls_total",
                "Steps that took far longer than similar ones.",
                &labels(&["during"]),
            ),
            stall_seconds: counter(
                "stall_seconds_total",
                "The time that those took.",
                &labels(&["during"]),
            ),
            dropped: counter(
                "dropped_rows_total",
                "Rows that a recorder could not write in time.",
                &["log"],
            ),
            bad: counter("bad_rows_total", "Rows that cannot be read.", &["log"]),
            files: gauge("followed_files", "The files that are being followed.", &[]),
            engines: gauge(
                "engine_info",
                "The engine that wrote last.",
                &labels(&["host", "model", "vllm_version"]),
            ),
            patches: gauge(
                "applied_patch_info",
                "Each of that engine's patches.",
                &labels(&["patch", "revision"]),
            ),
            known: Mutex::default(),
            registry,
        }))
    }

    pub fn text(&self) -> String {
        TextEncoder::new().encode_to_string(&self.0.registry.gather()).unwrap_or_default()
    }

    pub fn source(&self, log: &str, dp_rank: u64) -> Source {
        Source {
            families: Arc::clone(&self.0),
            labels: self.bounded([label(log), dp_rank.to_string()]),
        }
    }

    pub fn count_losses(&self, log: &str, dropped: u64, bad: u64) {
        let [log, _] = self.bounded([label(log), 0.to_string()]);
        self.0.dropped.with_label_values(&[&log]).inc_by(dropped as f64);
        self.0.bad.with_label_values(&[&log]).inc_by(bad as f64);
    }

    pub fn count_files(&self, files: usize) {
        self.0.files.with_label_values::<&str>(&[]).set(files as f64);
    }

    fn bounded(&self, labels: [String; 2]) -> [String; 2] {
        let sources = &mut self.0.known.lock().unwrap_or_else(PoisonError::into_inner).sources;
        if sources.len() < MAX_SOURCES {
            sources.insert(labels.clone());
        }
        if sources.contains(&labels) { labels } else { ["other", "other"].map(String::from) }
    }
}

impl Source {
    fn with<'a>(&'a self, more: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
        chain!(self.labels.iter().map(String::as_str), more).collect()
    }

    /// Every result is counted, if only by 0, so that its first tokens show as an increase.
    pub fn count_request(&self, outcome: &Outcome) {
        let Families { requests, tokens, changed_tokens, sample, .. } = &*self.families;
        requests.with_label_values(&self.labels).inc();
        sample.with_label_values(&self.labels).set(outcome.evidence.sample.max(1) as f64);
        let local = outcome.cached_tokens - outcome.connector_tokens;
        let hits = [
            ("local_hit".into(), local.into()),
            ("connector_hit".into(), outcome.connector_tokens.into()),
        ];
        for (result, count) in
            chain!(hits, Cause::ALL.map(|cause| (name(cause), outcome.misses[cause])))
        {
            tokens.with_label_values(&self.with([result.as_str()])).inc_by(count as f64);
        }
        for pattern in Pattern::ALL {
            let own = outcome.changes.iter().filter(|change| change.0 == pattern);
            let count: f64 = own.map(|change| f64::from(change.1)).sum();
            changed_tokens.with_label_values(&self.with([name(pattern).as_str()])).inc_by(count);
        }
    }

    pub fn predict(&self, capacity: &str, hit_rate: f64) {
        self.families.predicted.with_label_values(&self.with([capacity])).set(hit_rate);
    }

    pub fn count_step(&self, costed: &CostedStep) {
        let batch = if costed.step.prefill_tokens > 0 { "prefill" } else { "decode" };
        let histogram = self.families.steps.with_label_values(&self.with([batch]));
        if histogram.get_sample_count() == 0 {
            ["warm_up", "serving"].into_iter().for_each(|during| self.add_stalls(during, 0.0, 0.0));
        }
        histogram.observe(costed.cost_us as f64 / 1e6);
    }

    pub fn count_stall(&self, costed: &CostedStep, is_warm_up: bool) {
        self.add_stalls(
            if is_warm_up { "warm_up" } else { "serving" },
            1.0,
            costed.cost_us as f64 / 1e6,
        );
    }

    fn add_stalls(&self, during: &str, count: f64, seconds: f64) {
        self.families.stalls.with_label_values(&self.with([during])).inc_by(count);
        self.families.stall_seconds.with_label_values(&self.with([during])).inc_by(seconds);
    }

    /// Replaces what was said of the engine that wrote here before.
    pub fn describe(&self, version: &str, info: &EngineInfo) {
        let Families { engines, patches, known, .. } = &*self.families;
        let engine = [info.host.as_deref(), info.model.as_deref(), Some(version)]
            .map(|text| label(text.unwrap_or_default()));
        let applied = info.patches.iter().flatten().take(MAX_PATCHES);
        let new = (
            engine,
            Vec::from_iter(applied.map(|(name, revision)| [label(name), label(revision)])),
        );
        let described = &mut known.lock().unwrap_or_else(PoisonError::into_inner).described;
        if described.get(&self.labels) == Some(&new) {
            return;
        }
        if let Some((engine, applied)) = described.insert(self.labels.clone(), new.clone()) {
            _ = engines.remove_label_values(&self.with(engine.iter().map(String::as_str)));
            applied.iter().for_each(|one| {
                _ = patches.remove_label_values(&self.with(one.iter().map(String::as_str)))
            });
        }
        engines.with_label_values(&self.with(new.0.iter().map(String::as_str))).set(1.0);
        new.1.iter().for_each(|one| {
            patches.with_label_values(&self.with(one.iter().map(String::as_str))).set(1.0)
        });
    }
}
