//! Runs the report's analysis on rows as they come, and keeps the metrics up to date.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::metrics::{Metrics, Source};
use crate::report::analysis::{Analysis, Arrival, Capacities, Outcome};
use crate::report::read::{FoundRow, HexId, Occurrence, Row, StepRow};
use crate::report::repeats::SeenRows;
use crate::report::steps::{Classifier, CostedStep};

/// A row waits this long for those of requests that were admitted before it.
const DELAY: Duration = Duration::from_secs(5);

/// A block that no request has used for this long is forgotten, which is checked this often.
const MEMORY_NS: u64 = 6 * 3600 * 1_000_000_000;
const SWEEP_NS: u64 = MEMORY_NS / 36;

/// The predicted hit rates are those of the requests of this long.
const WINDOW_NS: u64 = 600 * 1_000_000_000;
const SLICES: u64 = 10;

/// The capacities that they are given for, as indexes of [`Capacities::QUARTERS`].
const PREDICTED: [usize; 6] = [1, Capacities::TRACED, 6, 8, 9, 11];

/// One engine process.
struct Session {
    /// Its number in the analysis.
    index: usize,
    trace: Option<Source>,
    requests: SeenRows,
    steps: Option<(Source, Classifier)>,
    seen_steps: SeenRows,
    /// The stalls that may yet turn out to be the gate's: their times, and when they were found.
    stalls: VecDeque<(CostedStep, Instant)>,
    window: VecDeque<(u64, Prediction)>,
    last_ns: u64,
}

/// The tokens of some clients' requests.
#[derive(Default)]
struct Prediction {
    prompt: u64,
    local_hits: u64,
    hits: [u64; PREDICTED.len()],
    unlimited_hits: u64,
    is_sampled: bool,
}

pub struct Monitor {
    metrics: Metrics,
    analysis: Analysis,
    ids: HashMap<HexId, usize>,
    sessions: HashMap<usize, Session>,
    count: usize,
    /// The latest time in any row, and what it was at recent moments.
    latest_ns: u64,
    readings: VecDeque<(Instant, u64)>,
    swept_ns: u64,
}

impl Monitor {
    pub fn new(metrics: Metrics) -> Self {
        let (ids, sessions, readings) = Default::default();
        Self {
            metrics,
            analysis: Analysis::of_one_server(),
            ids,
            sessions,
            count: 0,
            latest_ns: 0,
            readings,
            swept_ns: 0,
        }
    }

    /// `log` is the name of the row's file.
    pub fn add(&mut self, log: &str, FoundRow { row, text }: FoundRow) -> Occurrence {
        let time_ns = row.time_ns().unwrap_or(self.latest_ns);
        let id = match &row {
            Row::Trace(row) => row.trace_session_sha256,
            Row::Step(row) => row.session,
            _ => return Occurrence::First,
        };
        let index = *self.ids.entry(id).or_insert_with(|| {
            self.count += 1;
            self.count - 1
        });
        let session = self.sessions.entry(index).or_insert_with(|| Session::new(index));
        (session.last_ns, self.latest_ns) =
            (session.last_ns.max(time_ns), self.latest_ns.max(time_ns));
        match row {
            Row::Trace(row) if session.requests.insert(row.ordinal, text) => {
                let source =
                    session.trace.get_or_insert_with(|| self.metrics.source(log, row.dp_rank));
                row.engine_info.iter().for_each(|info| source.describe(&row.vllm_version, info));
                let arrival = Arrival { engine: index, folder: 0, tag: 0, row };
                self.analysis.push(arrival, &mut |outcome| count(&mut self.sessions, outcome));
            }
            Row::Step(step)
                if step.step.is_none_or(|number| session.seen_steps.insert(number, text)) =>
            {
                session.add_step(&step, || self.metrics.source(log, step.dp_rank));
            }
            _ => return Occurrence::Repeat,
        }
        Occurrence::First
    }

    pub fn count_losses(&self, log: &str, [dropped, bad]: [u64; 2]) {
        self.metrics.count_losses(log, dropped, bad);
    }

    pub fn count_files(&self, files: usize) {
        self.metrics.count_files(files);
    }

    /// Analyses the rows that have waited long enough, or with `is_first` all that the logs had.
    pub fn update(&mut self, is_first: bool) {
        // This goes by the logs' own times, as the engines' clocks may differ from ours.
        self.readings.push_back((Instant::now(), self.latest_ns));
        let mut until_ns = is_first.then_some(u64::MAX);
        while let Some((_, time_ns)) =
            self.readings.pop_front_if(|(read, _)| read.elapsed() >= DELAY)
        {
            until_ns = until_ns.max(Some(time_ns));
        }
        if let Some(until_ns) = until_ns {
            self.analysis.advance(until_ns, &mut |outcome| count(&mut self.sessions, outcome));
        }
        // After a restart, the later session has the same source, and its figures stand.
        let mut sessions = Vec::from_iter(self.sessions.values_mut());
        sessions.sort_by_key(|session| session.last_ns);
        for session in sessions {
            let warm_up_ns =
                self.analysis.engines.get(session.index).and_then(|engine| engine.warm_up_ns);
            session.count_stalls(warm_up_ns, is_first);
            session.predict();
        }
        if self.latest_ns > self.swept_ns.saturating_add(SWEEP_NS) {
            self.swept_ns = self.latest_ns;
            let oldest_ns = self.latest_ns.saturating_sub(MEMORY_NS);
            self.analysis.forget_before(oldest_ns);
            for session in self.sessions.values_mut().filter(|session| session.last_ns < oldest_ns)
            {
                (session.steps, session.window) = Default::default();
            }
        }
    }
}

fn count(sessions: &mut HashMap<usize, Session>, outcome: &Outcome) {
    let (row, session) = (outcome.row, sessions.get_mut(&outcome.engine_index));
    let Some(Session { trace: Some(source), window, .. }) = session else { return };
    if row.replay || row.admitted_unix_ns.is_none() {
        return;
    }
    source.count_request(outcome);
    let Some(unlimited) = outcome.predictions.last().filter(|_| !outcome.engine.is_hybrid) else {
        return;
    };
    let slice = row.time_ns() / (WINDOW_NS / SLICES);
    if window.back().is_none_or(|&(last, _)| last < slice) {
        window.retain(|&(old, _)| old + SLICES > slice);
        window.push_back((slice, Prediction::default()));
    }
    let ((_, sum), size) =
        (window.back_mut().expect("it was just pushed"), u64::from(row.block_size.get()));
    sum.prompt += u64::from(row.prompt_tokens);
    sum.local_hits += u64::from(outcome.cached_tokens - outcome.connector_tokens);
    sum.hits
        .iter_mut()
        .zip(PREDICTED)
        .for_each(|(sum, at)| *sum += outcome.predictions[at].hits * size);
    sum.unlimited_hits += unlimited.hits * size;
    sum.is_sampled |= outcome.evidence.sample > 1;
}

/// Counts an ordinary step, and puts a stall in `stalls`.
fn sorter(
    source: &Source,
    stalls: &mut VecDeque<(CostedStep, Instant)>,
) -> impl FnMut(&CostedStep, bool) {
    |costed, is_stall| match is_stall {
        true => stalls.push_back((*costed, Instant::now())),
        false => source.count_step(costed),
    }
}

impl Session {
    fn new(index: usize) -> Self {
        let (requests, seen_steps, stalls, window) = Default::default();
        Self { index, trace: None, requests, steps: None, seen_steps, stalls, window, last_ns: 0 }
    }

    fn add_step(&mut self, step: &StepRow, source: impl FnOnce() -> Source) {
        let (source, classifier) =
            self.steps.get_or_insert_with(|| (source(), Classifier::default()));
        classifier.push(step, sorter(source, &mut self.stalls));
    }

    /// The gate's request that stalled has its row only once it has ended, so a stall waits for that.
    fn count_stalls(&mut self, warm_up_ns: Option<(u64, u64)>, is_first: bool) {
        if let Some((source, classifier)) = &mut self.steps {
            classifier.settle(sorter(source, &mut self.stalls));
        }
        while let Some((stall, _)) =
            self.stalls.pop_front_if(|(_, found)| is_first || found.elapsed() >= DELAY)
        {
            let is_warm_up = stall.step.is_within(warm_up_ns);
            self.steps.iter().for_each(|(source, _)| source.count_stall(&stall, is_warm_up));
        }
    }

    fn predict(&self) {
        let sum = |field: &dyn Fn(&Prediction) -> u64| {
            self.window.iter().map(|(_, one)| field(one)).sum::<u64>() as f64
        };
        let (Some(source), prompt @ 1.0..) = (&self.trace, sum(&|one| one.prompt)) else { return };
        // As in the report, a sample's curve goes through the measured hit rate.
        let is_sampled = self.window.iter().any(|(_, one)| one.is_sampled);
        let error =
            if is_sampled { sum(&|one| one.local_hits) - sum(&|one| one.hits[1]) } else { 0.0 };
        let rate = |hits: f64| ((hits + error) / prompt).clamp(0.0, 1.0);
        for (place, index) in PREDICTED.into_iter().enumerate() {
            let multiple = Capacities::QUARTERS[index] as f64 / 4.0;
            source.predict(&format!("{multiple}x"), rate(sum(&|one| one.hits[place])));
        }
        source.predict("unlimited", rate(sum(&|one| one.unlimited_hits)));
    }
}
