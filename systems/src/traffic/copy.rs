//! Copies of host memory, in parallel when they are large.
//!
//! One thread copies at a fraction of the speed of the bus.

use std::sync::LazyLock;

use rayon::prelude::*;

const SMALLEST_PARALLEL: usize = 1 << 20;
const SHARE: usize = 128 << 10;
const MOST_THREADS: usize = 12;

/// Our own, so that a copy never queues behind the host program's jobs.
static POOL: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().ok()?.get().min(MOST_THREADS);
    rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "tickgraph copier".to_owned()).build().ok()
});

/// Copies between slices of one length.
pub(crate) fn copy_bytes(from: &[u8], to: &mut [u8]) {
    // While it waits, a worker of another pool takes up other jobs, which may want a lock that it holds.
    let worthwhile = from.len() >= SMALLEST_PARALLEL && rayon::current_thread_index().is_none();
    match worthwhile.then(|| POOL.as_ref()).flatten() {
        Some(pool) => pool.install(|| {
            to.par_chunks_mut(SHARE).zip(from.par_chunks(SHARE)).for_each(|(to, from)| to.copy_from_slice(from))
        }),
        None => to.copy_from_slice(from),
    }
}
