//! Finished command buffers, with all that they need kept alive.

mod check;
mod descriptors;
mod gather;
mod recorder;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ash::vk;
use smallvec::SmallVec;
use tickgraph_plan::{Emitted, Footprint};

pub use self::gather::GATHER_SHADER;
pub use self::recorder::RecordOptions;
use crate::{Device, Lane, Level, Pipeline, Storage};

/// Commands that can be submitted any number of times. Unless timed, those times may overlap.
pub struct Recording {
    pub(crate) device: Arc<Device>,
    pub(crate) lane: Lane,
    /// One, unless the work is long. Each is submitted by itself, and all in order.
    pub(crate) parts: SmallVec<[vk::CommandBuffer; 1]>,
    /// In nanoseconds; 0 while it is not known.
    run_time: AtomicU64,
    descriptor_pool: vk::DescriptorPool,
    texel_views: descriptors::TexelViews,
    timestamps: vk::QueryPool,
    timed_levels: u32,
    /// Where each run leaves its timestamps.
    ticks: Option<Arc<Storage>>,
    /// The mapped bytes that it touches, if there are any.
    pub(crate) mapped: Option<Arc<Footprint>>,
    pub(crate) has_barriers: bool,
    /// What the order checker sees; empty when it is off.
    pub(crate) emitted: Vec<Emitted>,
    dispatches: u64,
    barriers: u64,
    transfers: u64,
    kept_levels: Vec<Level>,
    kept_tables: Vec<(Arc<Pipeline>, Arc<Storage>)>,
}

impl Recording {
    /// The dispatches that were asked for.
    pub fn dispatches(&self) -> u64 {
        self.dispatches
    }

    /// The barriers between levels.
    pub fn barriers(&self) -> u64 {
        self.barriers
    }

    /// The commands that copy or fill, with a gathered group counted once.
    pub fn transfers(&self) -> u64 {
        self.transfers
    }

    /// The submits that one run of it takes.
    pub fn parts(&self) -> usize {
        self.parts.len()
    }

    /// About how long its last run took, of those that were clearly shorter or longer than [`Device::longest_submit`].
    pub fn run_time(&self) -> Option<Duration> {
        Some(Duration::from_nanos(self.run_time.load(Relaxed))).filter(|time| !time.is_zero())
    }

    pub(crate) fn set_run_time(&self, time: Duration) {
        self.run_time.store((time.as_nanos() as u64).max(1), Relaxed);
    }

    /// When each timed level began and ended in the last finished run, in nanoseconds of the
    /// device's clock. It is empty while another run is unfinished.
    pub fn times(&self) -> Vec<Range<u64>> {
        let ticks =
            self.ticks.as_ref().and_then(|ticks| ticks.read(0..ticks.size(), bytemuck::pod_collect_to_vec).ok());
        let ticks: Vec<u64> = ticks.unwrap_or_default();
        let mask = u64::MAX.unbounded_shr(64 - self.device.queues.of(self.lane).timestamp_bits);
        // Fixed point, since a double cannot hold a clock that counts from 1970.
        let scale = (self.device.nanoseconds_per_tick * f64::from(1 << 24)) as u128;
        let nanoseconds = |ticks: u64| ((u128::from(ticks & mask) * scale) >> 24) as u64;
        let interval = |pair: &[u64]| {
            let start = nanoseconds(pair[0]);
            start..start.saturating_add(nanoseconds(pair[1].wrapping_sub(pair[0])))
        };
        ticks.chunks_exact(2).map(interval).collect()
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        let (device, pool) = (&self.device.raw, self.device.queues.of(self.lane).pool.lock());
        // SAFETY: the submitter holds a recording until it has finished, and the pool is locked.
        // Null handles are ignored.
        unsafe {
            for &part in &self.parts {
                device.free_command_buffers(*pool, &[part]);
            }
            device.destroy_descriptor_pool(self.descriptor_pool, None);
            for &view in self.texel_views.values() {
                device.destroy_buffer_view(view, None);
            }
            device.destroy_query_pool(self.timestamps, None);
        }
    }
}
