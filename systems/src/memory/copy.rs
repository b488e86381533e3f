//! Copies of host memory, in parallel when they are large.
//!
//! One thread copies at a fraction of the speed of the bus.

use std::sync::LazyLock;

use rayon::prelude::*;
use tickgraph_vulkan::copy_past_caches;

const SMALLEST_PARALLEL: usize = 2 << 20;
/// Small enough to stay in a core's cache from its first target to its second.
const SHARE: usize = 128 << 10;
const MOST_THREADS: usize = 16;

/// Our own, so that a copy never queues behind the host program's jobs.
static POOL: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().ok()?.get().min(MOST_THREADS);
    rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "tickgraph copier".to_owned()).build().ok()
});

/// Copies between slices of one length.
pub(crate) fn copy_bytes(from: &[u8], to: &mut [u8]) {
    copy_to_both(from, to, None);
}

/// Copies to one or two slices of the same length, reading the source from memory once.
pub(crate) fn copy_to_both(from: &[u8], first: &mut [u8], second: Option<&mut [u8]>) {
    // While it waits, a worker of another pool takes up other jobs, which may want a lock that it holds.
    let is_parallel = from.len() >= SMALLEST_PARALLEL && rayon::current_thread_index().is_none();
    let Some(pool) = (if is_parallel { POOL.as_ref() } else { None }) else {
        first.copy_from_slice(from);
        if let Some(second) = second {
            second.copy_from_slice(from);
        }
        return;
    };
    let shares = from.par_chunks(SHARE).zip(first.par_chunks_mut(SHARE));
    pool.install(|| match second {
        None => shares.for_each(|(from, first)| copy_past_caches(from, first)),
        Some(second) => shares.zip(second.par_chunks_mut(SHARE)).for_each(|((from, first), second)| {
            copy_past_caches(from, first);
            copy_past_caches(from, second);
        }),
    });
}
