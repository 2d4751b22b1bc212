//! `sweep`, `probe` and `report`, driven as a user drives them: the binary, in a scratch folder,
//! against a stub server on loopback. `tests/live/test_measure.py` does the same with real vLLM.

mod agents;
mod capacity;
mod causes;
mod connection;
mod fleet;
mod logs;
mod model;
mod mooncake;
mod page;
mod probe;
mod reading;
mod scratch;
mod steps;
mod stub;
#[path = "../support/mod.rs"]
mod support;
mod sweep;
mod version_1;
