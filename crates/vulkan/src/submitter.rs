//! Submits recordings, and holds them until the device has finished with them.

use std::collections::VecDeque;
use std::slice::from_ref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ash::vk;
use smallvec::SmallVec;
use tickgraph_plan::{Checker, Emitted};

use crate::error::require;
use crate::{Device, DeviceError, HostSemaphore, LANES, Lane, Point, Recording};

/// The work of one `vkQueueSubmit`, or of several if a recording has several parts.
pub struct Submission<'a> {
    /// Where it runs. Each recording was made for this lane.
    pub lane: Lane,
    /// They run in order, behind all earlier work on the lane.
    pub recordings: SmallVec<[Arc<Recording>; 3]>,
    /// For each lane, the submission that must finish first, or 0.
    pub waits: [u64; LANES],
    /// The host's semaphores to wait on.
    pub host_waits: &'a [HostSemaphore],
    /// The host's semaphores to signal.
    pub host_signals: &'a [HostSemaphore],
}

struct InFlight {
    point: Point,
    waits: [u64; LANES],
    recordings: SmallVec<[Arc<Recording>; 3]>,
    submitted_at: Instant,
    /// Whether its time may go to waiting for another lane or for the host.
    has_waits: bool,
}

/// The one way onto a device's queues. Only the first that is made for a device can submit.
pub struct Submitter {
    device: Arc<Device>,
    in_flight: VecDeque<InFlight>,
    submitted: [u64; LANES],
    finished: [u64; LANES],
    /// A second submitter would signal the same values of the timelines again.
    is_first: bool,
    /// Whether the device lists mapped ranges of ours. While it lists none, its lock is never taken.
    has_listed: bool,
    checker: Option<Checker>,
    teardown_timeout: Duration,
}

impl Submitter {
    /// When dropped, it waits up to `teardown_timeout` for its work and then leaks what that uses.
    pub fn new(device: Arc<Device>, teardown_timeout: Duration) -> Self {
        let checker = device.options.check_order.then(Checker::default);
        Self {
            is_first: !device.has_submitter.swap(true, Relaxed),
            has_listed: false,
            device,
            in_flight: VecDeque::new(),
            submitted: [0; LANES],
            finished: [0; LANES],
            checker,
            teardown_timeout,
        }
    }

    /// Submits the work, and returns the point at which it has finished.
    ///
    /// It fails with [`DeviceError::InUse`] if the work conflicts with mapped bytes that the host has borrowed.
    pub fn submit(&mut self, submission: Submission<'_>) -> Result<Point, DeviceError> {
        // A submission that failed may have been listed, and uses nothing.
        self.try_submit(submission).inspect_err(|_| self.unlist())
    }

    fn try_submit(&mut self, submission: Submission<'_>) -> Result<Point, DeviceError> {
        require(self.is_first, "a device has one submitter")?;
        let Submission { lane, recordings, waits, host_waits, host_signals } = submission;
        let (device, queue) = (&*self.device, self.device.queues.of(lane));
        let point = Point { lane, value: self.submitted[lane.index()] + 1 };

        // A submit makes all that the host has seen finish visible, so an idle lane needs no barrier.
        let busy = self.finished[lane.index()] < self.submitted[lane.index()];
        let mut commands = SmallVec::<[_; 6]>::new();
        let mut part_starts = Vec::new();
        let mut emitted = Vec::new();
        for (index, recording) in recordings.iter().enumerate() {
            let is_ours = Arc::ptr_eq(&recording.device, &self.device) && recording.lane == lane;
            require(is_ours, "a recording goes to the device and the lane that it was made for")?;
            if let Some(touched) = &recording.mapped {
                self.has_listed = true;
                device.list_submission(point, touched)?;
            }
            if (busy || index > 0) && recording.has_barriers {
                commands.push(queue.separator);
                emitted.extend(self.checker.as_ref().map(|_| Emitted::Barrier(queue.full_barrier())));
            }
            part_starts.extend(commands.len() + 1..commands.len() + recording.parts.len());
            commands.extend_from_slice(&recording.parts);
            emitted.extend_from_slice(&recording.emitted);
        }

        let on = |lane: Lane, value| HostSemaphore { semaphore: device.queues.timelines[lane.index()], value };
        let lanes = Lane::all().zip(waits).filter(|&(_, value)| value > 0);
        let mut awaited: SmallVec<[_; LANES]> = lanes.clone().map(|(lane, value)| on(lane, value)).collect();
        awaited.extend(host_waits.iter().copied());
        let has_waits = !awaited.is_empty();
        let mut start = 0;
        for end in part_starts.into_iter().chain([commands.len()]) {
            let signals = (end == commands.len()).then(|| (on(lane, point.value), host_signals));
            // SAFETY: the buffers allow simultaneous use, and are kept below until they finish. `HostSemaphore::new`
            // vouches for the host's semaphores.
            match unsafe { submit_part(device, lane, &std::mem::take(&mut awaited), &commands[start..end], signals) } {
                Ok(()) => start = end,
                Err(error) if start == 0 => return Err(error),
                // Half a tick cannot be taken back.
                Err(_) => {
                    // SAFETY: the queue is locked. The wait ends the earlier parts' use of the recordings.
                    let _ = unsafe { device.raw.queue_wait_idle(*queue.raw.lock()) };
                    return Err(device.give_up());
                }
            }
        }
        let submitted_at = Instant::now();
        if !busy {
            device.queues.clocks[lane.index()].restart(submitted_at);
        }

        if let Some(checker) = &mut self.checker {
            let waits: Vec<_> = lanes.map(|(lane, value)| (lane.index(), value)).collect();
            if let Err(race) = checker.submit((lane.index(), point.value), &waits, emitted) {
                device.options.log.push(format!("order checker: {race}"));
            }
        }
        self.submitted[lane.index()] = point.value;
        self.in_flight.push_back(InFlight { point, waits, recordings, submitted_at, has_waits });
        Ok(point)
    }

    /// Asks the device what has finished, and lets go of it.
    pub fn poll(&mut self) -> Result<(), DeviceError> {
        for lane in Lane::all() {
            let index = lane.index();
            if self.finished[index] < self.submitted[index] {
                let progress = self.device.progress(lane)?;
                if progress <= self.finished[index] {
                    self.device.queues.clocks[index].see_running(Instant::now());
                }
                self.finished[index] = progress.max(self.finished[index]);
            }
        }
        self.release();
        Ok(())
    }

    /// Waits for `point`, and says whether it came within `timeout`.
    pub fn wait(&mut self, point: Point, timeout: Duration) -> Result<bool, DeviceError> {
        if !self.has_finished(point) && self.device.wait(point, timeout)? {
            self.finished[point.lane.index()] = point.value;
            self.release();
        }
        Ok(self.has_finished(point))
    }

    /// Whether a poll or a wait has seen `point`. If so, it has also seen all that `point` waited for.
    pub fn has_finished(&self, point: Point) -> bool {
        self.finished[point.lane.index()] >= point.value
    }

    /// How many submissions the device may still be working on.
    pub fn unfinished(&self) -> usize {
        self.in_flight.len()
    }

    /// Whether the device has been lost.
    pub fn is_lost(&self) -> bool {
        self.device.is_lost()
    }

    /// Waits for all work, for as long as is left of the teardown timeout.
    pub fn drain(&mut self) {
        let start = Instant::now();
        for (lane, value) in Lane::all().zip(self.submitted) {
            let left = self.teardown_timeout.saturating_sub(start.elapsed()).as_nanos();
            // This asks the driver itself, because work goes on after an injected loss.
            match self.device.sleep_until(Point { lane, value }, u64::try_from(left).unwrap_or(u64::MAX)) {
                Ok(true) if self.device.progress(lane).is_ok() => self.finished[lane.index()] = value,
                // A lost device has stopped using its memory, though its work has not finished.
                Ok(true) => self.in_flight.retain(|submission| submission.point.lane != lane),
                Err(vk::Result::ERROR_DEVICE_LOST) => self.in_flight.clear(),
                _ => {}
            }
        }
        self.teardown_timeout = self.teardown_timeout.saturating_sub(start.elapsed());
        self.release();
    }

    fn release(&mut self) {
        // Lanes are read one after another, so a submission can be seen before one that it waited for.
        for submission in self.in_flight.iter().rev() {
            for (lane, awaited) in Lane::all().zip(submission.waits) {
                if self.finished[lane.index()] < awaited && self.has_finished(submission.point) {
                    // The answer is known, but the validation layer must see the host learn it.
                    self.finished[lane.index()] = self.device.progress(lane).unwrap_or(0).max(awaited);
                }
            }
        }
        self.note_run_times();
        let finished = self.finished;
        self.in_flight.retain(|submission| finished[submission.point.lane.index()] < submission.point.value);
        self.unlist();
        if let Some(checker) = &mut self.checker {
            finished.iter().enumerate().for_each(|(lane, &value)| checker.completed(lane, value));
        }
    }

    /// Tells the recordings that have just finished how long they ran, where that is clearly short or clearly long.
    fn note_run_times(&self) {
        let Some(longest) = self.device.longest_submit() else { return };
        for lane in Lane::all() {
            let ended = self.in_flight.iter().filter(|it| it.point.lane == lane && self.has_finished(it.point));
            let clock = &self.device.queues.clocks[lane.index()];
            let Some(at_least) = clock.elapsed().checked_div(ended.clone().count() as u32) else { continue };
            let is_long = at_least > longest && ended.clone().all(|submission| !submission.has_waits);
            let now = Instant::now();
            clock.restart(now);
            for submission in ended {
                let at_most = now - submission.submitted_at;
                let time = if at_most <= longest { Some(at_most) } else { is_long.then_some(at_least) };
                for (recording, time) in submission.recordings.iter().zip(time.into_iter().cycle()) {
                    recording.set_run_time(time);
                }
            }
        }
    }

    /// Frees, for the host, the mapped ranges of all that is not in flight.
    fn unlist(&mut self) {
        let is_in_flight =
            |point: Point| !self.has_finished(point) && point.value <= self.submitted[point.lane.index()];
        self.has_listed = self.has_listed && self.device.retain_submissions(is_in_flight);
    }
}

impl Drop for Submitter {
    fn drop(&mut self) {
        self.drain();
        if !self.in_flight.is_empty() {
            let count = self.in_flight.len();
            tracing::error!(target: "tickgraph", "{count} submissions never finished; leaking the device and their memory");
            std::mem::forget((std::mem::take(&mut self.in_flight), self.device.clone()));
        }
    }
}

/// One call of `vkQueueSubmit`. `signals` are the lane's own semaphore and the host's.
///
/// # Safety
/// The commands were made for `lane`. They and the semaphores stay valid until they have finished.
unsafe fn submit_part(
    device: &Device,
    lane: Lane,
    waits: &[HostSemaphore],
    commands: &[vk::CommandBuffer],
    signals: Option<(HostSemaphore, &[HostSemaphore])>,
) -> Result<(), DeviceError> {
    // The signals of one batch come in any order. Ours gets a batch of its own behind the host's,
    // so that whoever sees the work finish may destroy those.
    let (first, second): (&[_], &[_]) = match &signals {
        None => (&[], &[]),
        Some((ours, [])) => (from_ref(ours), &[]),
        Some((ours, hosts)) => (hosts, from_ref(ours)),
    };
    let [(wait_semaphores, wait_values), (first_semaphores, first_values), (second_semaphores, second_values)] =
        [waits, first, second].map(split);
    let wait_stages = SmallVec::<[_; LANES]>::from_elem(vk::PipelineStageFlags::ALL_COMMANDS, waits.len());
    let mut values = vk::TimelineSemaphoreSubmitInfo::default()
        .wait_semaphore_values(&wait_values)
        .signal_semaphore_values(&first_values);
    let mut last_values = vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&second_values);
    let batches = [
        vk::SubmitInfo::default()
            .wait_semaphores(&wait_semaphores)
            .wait_dst_stage_mask(&wait_stages)
            .command_buffers(commands)
            .signal_semaphores(&first_semaphores)
            .push_next(&mut values),
        vk::SubmitInfo::default().signal_semaphores(&second_semaphores).push_next(&mut last_values),
    ];
    device.watch("vkQueueSubmit", || {
        device.options.faults.before_creation()?;
        device.options.faults.before_submit_or_wait()?;
        let queue = device.queues.of(lane).raw.lock();
        // SAFETY: the queue is locked, and the caller promises the rest.
        unsafe { device.raw.queue_submit(*queue, &batches[..1 + second.len()], vk::Fence::null()) }
    })
}

fn split(points: &[HostSemaphore]) -> (SmallVec<[vk::Semaphore; LANES]>, SmallVec<[u64; LANES]>) {
    points.iter().map(|point| (point.semaphore, point.value)).unzip()
}
