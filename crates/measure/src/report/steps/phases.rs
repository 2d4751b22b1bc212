//! The times that are kept for every step.

use std::ops::Index;

use serde::{Serialize, Serializer};

use super::cost::CostedStep;

/// A step's time, or a part of it.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// From its start to its end, including any wait for the step before it.
    Step,
    Schedule,
    Execute,
    Update,
    Connector,
    /// Its share of the engine's time. It equals `Step` where steps do not overlap.
    Cost,
}

impl Phase {
    pub const ALL: [Self; 6] =
        [Self::Step, Self::Schedule, Self::Execute, Self::Update, Self::Connector, Self::Cost];

    /// The phases that tables and plots show. `Cost` is shown in place of `Step`.
    pub const SHOWN: [Self; 5] =
        [Self::Cost, Self::Schedule, Self::Execute, Self::Update, Self::Connector];

    pub fn of(self, CostedStep { step, cost_us, .. }: &CostedStep) -> u64 {
        match self {
            Self::Step => step.step_us,
            Self::Schedule => step.schedule_us,
            Self::Execute => step.execute_us,
            Self::Update => step.update_us,
            Self::Connector => step.connector_us,
            Self::Cost => *cost_us,
        }
    }
}

/// A value for each phase. In JSON it is an object, with those that the log has a field for.
#[derive(Clone, Copy, Default)]
pub struct ByPhase<T>(pub [T; Phase::ALL.len()]);

impl<T> ByPhase<T> {
    pub fn new(value: impl FnMut(Phase) -> T) -> Self {
        Self(Phase::ALL.map(value))
    }
}

impl<T> Index<Phase> for ByPhase<T> {
    type Output = T;

    fn index(&self, phase: Phase) -> &T {
        &self.0[phase as usize]
    }
}

impl<T: Serialize> Serialize for ByPhase<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let logged = Phase::ALL.into_iter().filter(|&phase| phase != Phase::Cost);
        serializer.collect_map(logged.map(|phase| (phase, &self[phase])))
    }
}
