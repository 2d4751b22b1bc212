//! Work that is shared among threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::error::Result;

/// The cores that there are to use, up to `most`.
pub fn cores(most: usize) -> usize {
    thread::available_parallelism().map_or(1, |cores| cores.get().min(most))
}

/// `work` for each item, in order, on up to `threads` threads. The caller's is one of them, so the
/// work gets done where no other can start.
pub fn map<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let share = || -> Vec<_> {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        indices.map_while(|index| Some((index, work(items.get(index)?)))).collect()
    };
    let mut results = thread::scope(|scope| {
        let start = |_| thread::Builder::new().spawn_scoped(scope, share).ok();
        let others: Vec<_> = (1..threads.min(items.len())).map_while(start).collect();
        let mut results = share();
        results.extend(others.into_iter().flat_map(|other| other.join().expect("no work panics")));
        results
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
