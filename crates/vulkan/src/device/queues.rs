//! The device's queues, with a command pool for each, and a timeline semaphore for each [`Lane`].
//!
//! A queue, and its pool, are used only under their locks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ash::vk;
use parking_lot::Mutex;
use tickgraph_plan::{Barrier, Stages};

use super::commands;
use super::lane_clock::LaneClock;
use crate::adapter::Adapter;
use crate::{Device, DeviceError, DeviceKind, LANES, Lane, Point};

/// Waking from a blocking wait costs from 20 to over 200 µs, depending on the host. That is at most a few
/// percent of a wait this long.
const SPIN: Duration = Duration::from_millis(5);

pub(crate) struct Queue {
    /// Shared by all devices that adopt clones of one [`HostDevice`](crate::HostDevice).
    pub raw: Arc<Mutex<vk::Queue>>,
    pub family: u32,
    pub stages: Stages,
    pub timestamp_bits: u32,
    /// Also guards recording into, and freeing, the pool's command buffers.
    pub pool: Mutex<vk::CommandPool>,
    /// Holds one full barrier, to put between recordings.
    pub separator: vk::CommandBuffer,
}

impl Queue {
    pub fn new(raw: Arc<Mutex<vk::Queue>>, family: u32, adapter: &Adapter) -> Self {
        let properties = &adapter.families[family as usize];
        let computes = properties.queue_flags.contains(vk::QueueFlags::COMPUTE);
        Self {
            raw,
            family,
            stages: if computes { Stages::ALL } else { Stages::TRANSFER },
            timestamp_bits: properties.timestamp_valid_bits,
            pool: Mutex::default(),
            separator: vk::CommandBuffer::null(),
        }
    }

    pub fn full_barrier(&self) -> Barrier {
        Barrier { from: self.stages, to: self.stages }
    }
}

#[derive(Default)]
pub(crate) struct Queues {
    queues: Vec<Queue>,
    queue_of_lane: [usize; LANES],
    pub timelines: [vk::Semaphore; LANES],
    pub clocks: [LaneClock; LANES],
    /// The families that share every buffer and image.
    pub families: Vec<u32>,
}

impl Queues {
    /// Gives `device` its pools and timelines. On an error, its `Drop` frees those made so far.
    pub fn set_up(device: &mut Device, queues: Vec<Queue>) -> Result<(), DeviceError> {
        let computing = device.info().compute_queues;
        device.queues.families = queues.iter().map(|queue| queue.family).collect();
        device.queues.families.dedup();
        device.queues.queue_of_lane = std::array::from_fn(|lane| lane % computing);
        device.queues.queue_of_lane[Lane::TRANSFER.index()] = queues.len() - 1;
        device.queues.queues = queues;

        for index in 0..device.queues.queues.len() {
            let info = vk::CommandPoolCreateInfo::default().queue_family_index(device.queues.queues[index].family);
            // SAFETY: the device has a queue of this family.
            let pool =
                device.create("vkCreateCommandPool", || unsafe { device.raw.create_command_pool(&info, None) })?;
            *device.queues.queues[index].pool.get_mut() = pool;
            // SAFETY: no other thread has the pool yet. It frees the buffer when it is destroyed.
            device.queues.queues[index].separator = unsafe {
                let separator = commands::begin(device, pool)?;
                commands::barrier(&device.raw, separator, device.queues.queues[index].full_barrier(), true);
                device.create("vkEndCommandBuffer", || device.raw.end_command_buffer(separator))?;
                separator
            };
        }
        for lane in 0..LANES {
            let mut timeline = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
            let info = vk::SemaphoreCreateInfo::default().push_next(&mut timeline);
            // SAFETY: timeline semaphores are enabled.
            let semaphore =
                device.create("vkCreateSemaphore", || unsafe { device.raw.create_semaphore(&info, None) })?;
            device.name(semaphore, &format!("tickgraph lane {lane}"));
            device.queues.timelines[lane] = semaphore;
        }
        Ok(())
    }

    pub fn of(&self, lane: Lane) -> &Queue {
        &self.queues[self.queue_of_lane[lane.index()]]
    }

    pub fn sharing_mode(&self) -> vk::SharingMode {
        if self.families.len() > 1 { vk::SharingMode::CONCURRENT } else { vk::SharingMode::EXCLUSIVE }
    }

    /// # Safety
    /// No submission is unfinished, and nothing here is used again.
    pub unsafe fn destroy(&mut self, device: &ash::Device) {
        // SAFETY: promised by the caller. Null handles, left by a failed set-up, are ignored.
        unsafe {
            self.queues.iter_mut().for_each(|queue| device.destroy_command_pool(*queue.pool.get_mut(), None));
            self.timelines.iter().for_each(|&timeline| device.destroy_semaphore(timeline, None));
        }
    }
}

impl Device {
    /// The number of the last finished submission on `lane`.
    pub(crate) fn progress(&self, lane: Lane) -> Result<u64, DeviceError> {
        let timeline = self.queues.timelines[lane.index()];
        self.watch("vkGetSemaphoreCounterValue", || {
            // SAFETY: the semaphore is a live timeline.
            match self.options.faults.counter(unsafe { self.raw.get_semaphore_counter_value(timeline) }?) {
                // We never signal this. A driver may, to release the waiters of a lost device.
                u64::MAX => Err(vk::Result::ERROR_DEVICE_LOST),
                value => Ok(value),
            }
        })
    }

    /// Waits for `point`, and says whether it came within `timeout`. Any thread may call this.
    pub fn wait(&self, point: Point, timeout: Duration) -> Result<bool, DeviceError> {
        self.watch("vkWaitSemaphores", || self.options.faults.before_submit_or_wait())?;
        let start = Instant::now();
        // A software driver needs the core that spinning would take.
        if self.info().kind != DeviceKind::Cpu {
            while start.elapsed() < SPIN.min(timeout) {
                if self.progress(point.lane)? >= point.value {
                    return Ok(true);
                }
                std::hint::spin_loop();
            }
        }
        let left = u64::try_from(timeout.saturating_sub(start.elapsed()).as_nanos()).unwrap_or(u64::MAX);
        let slept = self.watch("vkWaitSemaphores", || self.sleep_until(point, left));
        // A wait that ends at once says nothing of when the work finished.
        if start.elapsed() >= SPIN {
            self.queues.clocks[point.lane.index()].see_running(Instant::now());
        }
        // A wait may succeed on a lost device, so the counter has the last word.
        Ok(slept? && self.progress(point.lane)? >= point.value)
    }

    pub(crate) fn sleep_until(&self, point: Point, nanoseconds: u64) -> ash::prelude::VkResult<bool> {
        let (timelines, values) = ([self.queues.timelines[point.lane.index()]], [point.value]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&timelines).values(&values);
        // SAFETY: the semaphore is a live timeline.
        match unsafe { self.raw.wait_semaphores(&info, nanoseconds) } {
            Err(vk::Result::TIMEOUT) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }
}
