//! Finds out by running code what patches do: which lines run, which patch is still needed, and
//! which one breaks a command.

mod bisect;
mod child;
pub mod coverage;
mod lab;
mod test;

pub use bisect::{Bisected, bisect};
pub use child::Ending;
pub use lab::Lab;
pub use test::{TestOutcome, Tested, test};
