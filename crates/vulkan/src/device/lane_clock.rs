//! How long a lane's oldest submission has been running, as far as the host has seen.
//!
//! The host may look seldom, so this is a lower bound. It needs no timestamps, which would slow every tick.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// In nanoseconds since [`EPOCH`].
#[derive(Default)]
pub(crate) struct LaneClock {
    started: AtomicU64,
    seen_running: AtomicU64,
}

impl LaneClock {
    /// Another submission is the oldest from `now` on.
    pub fn restart(&self, now: Instant) {
        self.started.store(nanoseconds(now), Relaxed);
    }

    pub fn see_running(&self, now: Instant) {
        self.seen_running.fetch_max(nanoseconds(now), Relaxed);
    }

    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.seen_running.load(Relaxed).saturating_sub(self.started.load(Relaxed)))
    }
}

fn nanoseconds(time: Instant) -> u64 {
    time.saturating_duration_since(*EPOCH).as_nanos() as u64
}
