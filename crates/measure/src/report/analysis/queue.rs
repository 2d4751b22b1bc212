//! Puts rows in order of admission. They are written as requests end.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Arrival;
use crate::report::read::TraceRow;

/// The most memory that waiting rows take. A trace that fits is sorted exactly. Of a larger one,
/// a request that outlasts the queue is analysed as its row comes, a little late.
const MAX_BYTES: usize = 128 << 20;

/// A row that ended this long before those being analysed shows that the input is out of order.
const LATE_NS: u64 = 60_000_000_000;

#[derive(Default)]
pub struct Queue {
    /// By time and ordinal, each row's index in `slots`.
    order: BinaryHeap<Reverse<(u64, u64, usize)>>,
    slots: Vec<Option<Arrival>>,
    free: Vec<usize>,
    bytes: usize,
    clock_ns: u64,
}

fn size(arrival: &Arrival) -> usize {
    size_of::<TraceRow>() + 2 * size_of::<Arrival>() + arrival.row.stored_bytes()
}

impl Queue {
    pub fn is_late(&self, row: &TraceRow) -> bool {
        row.finished_unix_ns.saturating_add(LATE_NS) < self.clock_ns
    }

    pub fn push(&mut self, arrival: Arrival) {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.bytes += size(&arrival);
        self.order.push(Reverse((arrival.row.time_ns(), arrival.row.ordinal, slot)));
        self.slots[slot] = Some(arrival);
    }

    pub fn pop_if_full(&mut self) -> Option<Arrival> {
        (self.bytes > MAX_BYTES).then(|| self.pop_until(u64::MAX))?
    }

    pub fn pop_until(&mut self, time_ns: u64) -> Option<Arrival> {
        self.order.peek().filter(|Reverse((first_ns, ..))| *first_ns <= time_ns)?;
        let Reverse((admitted_ns, _, slot)) = self.order.pop()?;
        let arrival = self.slots[slot].take()?;
        self.free.push(slot);
        self.bytes -= size(&arrival);
        self.clock_ns = self.clock_ns.max(admitted_ns);
        Some(arrival)
    }
}
