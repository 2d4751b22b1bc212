//! Work that is shared among threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::Result;

/// The cores that there are to use, up to `most`.
pub fn cores(most: usize) -> usize {
    thread::available_parallelism().map_or(1, |cores| cores.get().min(most))
}

/// Does `beside` on a thread of its own, if one can start, while the caller's does `work`.
pub fn join<A, B: Send>(work: impl FnOnce() -> A, beside: impl Fn() -> B + Sync) -> (A, B) {
    thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, &beside);
        (work(), thread.map_or_else(|_| beside(), |one| one.join().expect("no work panics")))
    })
}

/// `work` for each item, in order, on up to `threads` threads. Where none can start, as in a
/// container at its limit of processes, the caller's does it.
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
        let wanted = Some(threads.min(items.len())).filter(|&wanted| wanted > 1).unwrap_or(0);
        let threads: Vec<_> = (0..wanted).map_while(start).collect();
        let done =
            Vec::from_iter(threads.into_iter().flat_map(|one| one.join().expect("no work panics")));
        if done.is_empty() { share() } else { done }
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
