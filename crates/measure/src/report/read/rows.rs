//! The rows of every log, with just the fields that the report uses. Others are ignored, so a
//! later release may add fields without a new version.

use std::fmt;

use serde::de::{self, DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_with::SerializeDisplay;

use super::mooncake::MooncakeRow;
use super::step_line;
use super::trace_row::TraceRow;
use crate::files::{self, FORMAT_VERSION};
use crate::{probe, sweep};

/// How the recorder begins a trace row, which then needs only one pass.
pub const TRACE_OPENING: &[u8] = br#"{"version":1,"kind":"request","#;

/// A line of any log.
pub enum Row {
    Step(StepRow),
    Worker(WorkerRow),
    Trace(Box<TraceRow>),
    Mooncake(MooncakeRow),
    /// A recorder lost this many rows.
    Dropped(u64),
    Sweep(Box<sweep::rows::SweepRow>),
    /// A sweep's `run_summary.json`, which says nothing that its requests do not.
    SweepSummary,
    ProbeIdentity(ProbeIdentity),
    Probe(Box<probe::rows::ProbeRow>),
    Ledger(LedgerRow),
}

/// Why a line is not a row.
#[derive(Debug, thiserror::Error)]
pub enum BadLine {
    /// It starts as JSON, but ends too early.
    #[error("the row is cut off")]
    CutOff { is_ours: bool },
    /// It does not look like a row of ours, so it may be another program's output.
    #[error("{0}")]
    Foreign(String),
    /// It is marked as a row of ours, but is malformed.
    #[error("{0}")]
    Invalid(String),
}

impl BadLine {
    pub fn not_an_object() -> Self {
        Self::Foreign("not a JSON object".to_owned())
    }

    /// The same fault, in a line that is known to have been one of our rows.
    pub fn into_ours(self) -> Self {
        match self {
            Self::CutOff { .. } => Self::CutOff { is_ours: true },
            Self::Foreign(cause) | Self::Invalid(cause) => Self::Invalid(cause),
        }
    }
}

impl From<serde_json::Error> for BadLine {
    fn from(error: serde_json::Error) -> Self {
        if error.is_eof() {
            Self::CutOff { is_ours: false }
        } else {
            Self::Foreign(files::line_error(&error))
        }
    }
}

/// The fields that tell which kind of row a line is.
#[derive(Deserialize)]
struct RowHeader {
    version: Option<u32>,
    kind: Option<String>,
    event: Option<IgnoredAny>,
    req_id: Option<IgnoredAny>,
    duration_target_s: Option<IgnoredAny>,
    hash_ids: Option<IgnoredAny>,
}

impl Row {
    /// When it was written, roughly. Logs are read in this order.
    pub fn time_ns(&self) -> Option<u64> {
        match self {
            Self::Step(step) => step.t_unix_ns,
            Self::Trace(row) => Some(row.finished_unix_ns),
            _ => None,
        }
    }

    /// Reads a line that holds one row and nothing else.
    pub fn parse(line: &[u8]) -> Result<Self, BadLine> {
        if let Some(step) = step_line::parse(line) {
            return Ok(Self::Step(step));
        }
        if line.starts_with(TRACE_OPENING)
            && let Ok(row) = typed::<Box<TraceRow>>(line)
        {
            return row.validated().map(Self::Trace);
        }
        if !line.starts_with(b"{") {
            return Err(BadLine::not_an_object());
        }
        let head: RowHeader = serde_json::from_slice(line)?;
        let parse: fn(&[u8]) -> Result<Self, BadLine> = match head.kind.as_deref() {
            Some(_) if head.event.is_some() => |line| typed(line).map(Self::Ledger),
            Some("step") => |line| typed(line).map(Self::Step),
            Some("worker") => |line| typed(line).map(Self::Worker),
            Some("request") => |line| Ok(Self::Trace(typed::<Box<TraceRow>>(line)?.validated()?)),
            Some("dropped") => |line| Ok(Self::Dropped(typed::<Dropped>(line)?.rows)),
            Some("identity") => |line| typed(line).map(Self::ProbeIdentity),
            Some("warmup" | "prime" | "recheck" | "recount" | "cold" | "full" | "partial") => {
                |line| typed(line).map(Self::Probe)
            }
            None if head.req_id.is_some() => |line| typed(line).map(Self::Sweep),
            None if head.hash_ids.is_some() => {
                return typed::<MooncakeRow>(line)?.validated().map(Self::Mooncake);
            }
            None if head.duration_target_s.is_some() => |_| Ok(Self::SweepSummary),
            _ => return Err(BadLine::Foreign("not a row of any known `kind`".to_owned())),
        };
        match head.version {
            Some(FORMAT_VERSION) => parse(line),
            Some(version) => Err(BadLine::Invalid(format!(
                "the row has version {version}, and this vllm-patch reads version {FORMAT_VERSION}"
            ))),
            // Other programs' logs use these field names too.
            None => parse(line).map_err(|bad_line| BadLine::Foreign(bad_line.to_string())),
        }
    }
}

fn typed<T: DeserializeOwned>(line: &[u8]) -> Result<T, BadLine> {
    serde_json::from_str(str::from_utf8(line).map_err(|error| BadLine::Invalid(error.to_string()))?)
        .map_err(|error| BadLine::Invalid(files::line_error(&error)))
}

/// The 16 hex digits that name a request, or a session: one engine process, and so one cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay)]
pub struct HexId(u64);

impl HexId {
    pub const NONE: Self = Self(0);

    pub fn from_hex(digits: &str) -> Option<Self> {
        u64::from_str_radix(digits, 16).ok().map(Self)
    }
}

impl fmt::Display for HexId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:016x}", self.0)
    }
}

impl<'de> Deserialize<'de> for HexId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let digits = <&str>::deserialize(deserializer)?;
        Self::from_hex(digits).ok_or_else(|| de::Error::custom("a session must be 16 hex digits"))
    }
}

/// A row of the engine's step log. `docs/step-timing.md` defines the fields.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct StepRow {
    pub session: HexId,
    pub dp_rank: u64,
    pub step: Option<u64>,
    pub t_unix_ns: Option<u64>,
    pub step_us: u64,
    pub schedule_us: u64,
    pub execute_us: u64,
    pub update_us: u64,
    pub connector_us: u64,
    pub cache_size: u64,
    pub capacity_blocks: u64,
    pub running: u64,
    pub prefill_tokens: u64,
    pub decode_tokens: u64,
}

impl StepRow {
    /// Whether any of it lies between these two times.
    pub fn is_within(&self, times_ns: Option<(u64, u64)>) -> bool {
        self.t_unix_ns.zip(times_ns).is_some_and(|(began_ns, (from_ns, to_ns))| {
            began_ns <= to_ns
                && from_ns <= began_ns.saturating_add(self.step_us.saturating_mul(1000))
        })
    }
}

/// A row of a worker's step log. `docs/step-timing.md` defines the fields.
#[derive(Deserialize)]
pub struct WorkerRow {
    pub session: Option<HexId>,
    pub dp_rank: u64,
    pub rank: u64,
    pub step: Option<u64>,
    pub t_unix_ns: Option<u64>,
    pub execute_us: u64,
    pub sample_us: u64,
    pub device_us: Option<u64>,
}

/// What the report takes from a probe's identity row.
#[derive(Deserialize)]
pub struct ProbeIdentity {
    pub model: String,
    pub planned_requests: u32,
}

#[derive(Deserialize)]
struct Dropped {
    rows: u64,
}

#[derive(Deserialize)]
pub struct LedgerRow {
    pub event: probe::rows::Event,
}
