//! Records levels of work into a command buffer, with the barriers between them.

use std::ffi::CString;
use std::sync::Arc;

use ash::vk::{self, AccessFlags, PipelineStageFlags};
use tickgraph_plan::{Access, BarrierPlacer, Emitted, Footprint, Stages};

use super::gather::{self, Piece};
use super::{check, descriptors};
use crate::device::commands::{barrier, begin, masks};
use crate::image::WHOLE_IMAGE;
use crate::storage::Kind;
use crate::{
    Descriptor, Device, DeviceError, Dispatch, Groups, Lane, Level, Location, Pipeline, Recording, Span, Work,
};

const GENERAL: vk::ImageLayout = vk::ImageLayout::GENERAL;

/// How to record.
#[derive(Clone)]
pub struct RecordOptions {
    /// The pipeline of [`GATHER_SHADER`](crate::GATHER_SHADER), if small transfers are to be gathered.
    pub gather: Option<Arc<Pipeline>>,
    /// Off only to show that a test notices races.
    pub barriers: bool,
}

impl Device {
    /// Records `levels` for `lane`. The transfer lane takes untimed copies and fills of buffers only.
    pub fn record(
        self: &Arc<Self>,
        lane: Lane,
        levels: Vec<Level>,
        options: &RecordOptions,
    ) -> Result<Recording, DeviceError> {
        check::recording(self, lane, &levels, options.gather.as_deref())?;
        // From here on, `Drop` destroys whatever has been made.
        let mut recording = Recording {
            device: self.clone(),
            lane,
            parts: Default::default(),
            run_time: Default::default(),
            descriptor_pool: descriptors::create_pool(self, &levels)?,
            texel_views: Default::default(),
            timestamps: vk::QueryPool::null(),
            timed_levels: 0,
            ticks: None,
            mapped: None,
            has_barriers: options.barriers,
            emitted: Vec::new(),
            dispatches: 0,
            barriers: 0,
            transfers: 0,
            kept_levels: Vec::new(),
            kept_tables: Vec::new(),
        };
        let pool = self.queues.of(lane).pool.lock();
        let mut recorder = Recorder {
            device: self,
            pool: *pool,
            commands: vk::CommandBuffer::null(),
            recording: &mut recording,
            gather: options.gather.as_ref().filter(|_| lane != Lane::TRANSFER),
            placer: BarrierPlacer::default(),
            bound: vk::Pipeline::null(),
            descriptors: None,
            mapped: Vec::new(),
            host_reads: Stages::NONE,
            has_uniforms: levels.iter().flat_map(|level| &level.work).any(Work::has_uniforms),
        };
        recorder.begin_part()?;
        recorder.prepare_timestamps(&levels)?;
        levels.iter().try_for_each(|level| recorder.level(level))?;
        recorder.finish()?;
        recording.kept_levels = levels;
        Ok(recording)
    }
}

/// From `begin_part` on, `commands` is recording. `pool` is locked. The recording keeps alive all
/// that the commands name, spans lie within their storage, and the work has passed [`check`].
/// Each block below relies on this.
struct Recorder<'a> {
    device: &'a Arc<Device>,
    pool: vk::CommandPool,
    commands: vk::CommandBuffer,
    recording: &'a mut Recording,
    gather: Option<&'a Arc<Pipeline>>,
    placer: BarrierPlacer,
    bound: vk::Pipeline,
    /// What is bound for that pipeline, and need not be bound again.
    descriptors: Option<&'a [Descriptor]>,
    /// What it does to mapped memory.
    mapped: Vec<Access>,
    /// The stages that wrote memory which the host can read.
    host_reads: Stages,
    has_uniforms: bool,
}

impl<'a> Recorder<'a> {
    fn begin_part(&mut self) -> Result<(), DeviceError> {
        // SAFETY: see `Recorder`.
        self.commands = unsafe { begin(self.device, self.pool) }?;
        self.recording.parts.push(self.commands);
        self.bound = vk::Pipeline::null();
        Ok(())
    }

    fn end_part(&self) -> Result<(), DeviceError> {
        // SAFETY: see `Recorder`.
        self.device.create("vkEndCommandBuffer", || unsafe { self.device.raw.end_command_buffer(self.commands) })
    }

    fn prepare_timestamps(&mut self, levels: &[Level]) -> Result<(), DeviceError> {
        let (device, count) = (self.device, 2 * levels.iter().filter(|level| level.timed).count() as u32);
        if count == 0 {
            return Ok(());
        }
        if device.queues.of(self.recording.lane).timestamp_bits == 0 {
            return Err(device.info().lacks("timestamps"));
        }
        let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(count);
        // SAFETY: see `Recorder`. The count is not 0.
        unsafe {
            self.recording.timestamps =
                device.create("vkCreateQueryPool", || device.raw.create_query_pool(&info, None))?;
            device.raw.cmd_reset_query_pool(self.commands, self.recording.timestamps, 0, count);
        }
        Ok(())
    }

    fn level(&mut self, level: &'a Level) -> Result<(), DeviceError> {
        // Barriers and semaphores hold across submits, so a part needs none of its own.
        if level.starts_part {
            self.end_part()?;
            self.begin_part()?;
        }
        let gathered = |work: &Work| self.gather.and_then(|_| gather::pieces(work));
        let stages_of = |work: &Work| if gathered(work).is_some() { Stages::COMPUTE } else { work.stages() };
        let stages = level.work.iter().fold(Stages::NONE, |all, work| all | stages_of(work));
        if let Some(between) = self.placer.before(stages).filter(|_| self.recording.has_barriers) {
            // SAFETY: see `Recorder`. The lane supports the stages of its own work.
            unsafe { barrier(&self.device.raw, self.commands, between, self.has_uniforms) };
            self.recording.barriers += 1;
            self.recording.emitted.extend(self.device.options.check_order.then_some(Emitted::Barrier(between)));
        }

        if level.timed {
            self.timestamp(0);
        }
        let mut table = Vec::new();
        for work in &level.work {
            let stage = match self.gather.and_then(|_| gather::pieces(work)) {
                Some(pieces) => {
                    table.extend(pieces);
                    Stages::COMPUTE
                }
                None => self.command(work)?,
            };
            work.for_each_access(|span, write| {
                if span.storage.is_mapped() {
                    self.mapped.push(span.access(write));
                    self.host_reads |= if write { stage } else { Stages::NONE };
                }
            });
            if matches!(work, Work::Dispatch(Dispatch { unbounded: true, .. })) {
                self.host_reads |= stage;
            }
            if self.device.options.check_order {
                work.describe(stage, &mut self.recording.emitted);
            }
        }
        self.run_table(&table)?;
        if level.timed {
            self.timestamp(1);
            self.recording.timed_levels += 1;
        }
        Ok(())
    }

    /// Records `work` as a command of its own, and returns the stage in which it touches its data.
    fn command(&mut self, work: &'a Work) -> Result<Stages, DeviceError> {
        match work {
            Work::Dispatch(dispatch) => return self.dispatch(dispatch).map(|()| Stages::COMPUTE),
            Work::Copy { from, to } => self.copy(from, to),
            Work::Initialize(span) => self.initialize(span),
            Work::Fill { to, word } => {
                if let Some((buffer, offset)) = to.in_buffer() {
                    // SAFETY: see `Recorder`.
                    unsafe { self.device.raw.cmd_fill_buffer(self.commands, buffer, offset, to.len, *word) };
                }
            }
        }
        self.recording.transfers += 1;
        Ok(Stages::TRANSFER)
    }

    fn dispatch(&mut self, dispatch: &'a Dispatch) -> Result<(), DeviceError> {
        let (device, commands) = (self.device, self.commands);
        let label = dispatch.label.as_deref().and_then(|label| CString::new(label).ok());
        let labelled = device.debug_utils.as_ref().zip(label);
        self.bind(&dispatch.pipeline, &dispatch.push);
        // SAFETY: see `Recorder`. The descriptor pool was sized for these levels.
        unsafe {
            // Equal spans may differ in their samplers or formats.
            let plain = dispatch.extras.is_none().then_some(dispatch.descriptors.as_slice());
            if std::mem::replace(&mut self.descriptors, plain) != plain || plain.is_none() {
                let Recording { descriptor_pool, texel_views, .. } = &mut *self.recording;
                descriptors::bind(device, commands, *descriptor_pool, texel_views, dispatch)?;
            }
            if let Some((debug_utils, label)) = &labelled {
                debug_utils.cmd_begin_debug_utils_label(commands, &vk::DebugUtilsLabelEXT::default().label_name(label));
            }
            match &dispatch.groups {
                Groups::Direct([x, y, z]) => device.raw.cmd_dispatch(commands, *x, *y, *z),
                Groups::Indirect(counts) => {
                    if let Some((buffer, offset)) = counts.in_buffer() {
                        device.raw.cmd_dispatch_indirect(commands, buffer, offset);
                    }
                }
            }
            if let Some((debug_utils, _)) = labelled {
                debug_utils.cmd_end_debug_utils_label(commands);
            }
        }
        self.recording.dispatches += 1;
        Ok(())
    }

    fn bind(&mut self, pipeline: &Pipeline, push: &[u8]) {
        let (raw, push) = (&self.device.raw, &push[..push.len().min(pipeline.push_bytes as usize)]);
        // SAFETY: see `Recorder`. The constants fit the layout's range.
        unsafe {
            if std::mem::replace(&mut self.bound, pipeline.raw) != pipeline.raw {
                self.descriptors = None;
                raw.cmd_bind_pipeline(self.commands, vk::PipelineBindPoint::COMPUTE, pipeline.raw);
            }
            if !push.is_empty() {
                raw.cmd_push_constants(self.commands, pipeline.layout, vk::ShaderStageFlags::COMPUTE, 0, push);
            }
        }
    }

    fn run_table(&mut self, table: &[Piece]) -> Result<(), DeviceError> {
        let Some(pipeline) = self.gather else { return Ok(()) };
        // Every device allows this many workgroups.
        for rows in table.chunks(usize::from(u16::MAX)) {
            let storage = self.device.create_table(bytemuck::cast_slice(rows))?;
            let address = storage.address().ok_or_else(|| self.device.info().lacks("bufferDeviceAddress"))?;
            self.bind(pipeline, &address.to_ne_bytes());
            // SAFETY: see `Recorder`. Each row addresses part of a span.
            unsafe { self.device.raw.cmd_dispatch(self.commands, rows.len() as u32, 1, 1) };
            self.recording.kept_tables.push((pipeline.clone(), storage));
            self.recording.transfers += 1;
        }
        Ok(())
    }

    fn copy(&mut self, from: &Span, to: &Span) {
        let (raw, commands, len) = (&self.device.raw, self.commands, to.len);
        // SAFETY: see `Recorder`. Images are in the general layout once initialized.
        unsafe {
            match (&from.storage.kind, &to.storage.kind) {
                (Kind::Buffer(source, _), Kind::Buffer(target, _)) => {
                    let region = vk::BufferCopy::default().src_offset(source.offset + from.offset).size(len);
                    let region = region.dst_offset(target.offset + to.offset);
                    raw.cmd_copy_buffer(commands, source.buffer, target.buffer, &[region]);
                }
                (Kind::Buffer(source, _), Kind::Image(image)) => {
                    let boxes = image.shape.boxes(to.offset, len, source.offset + from.offset);
                    raw.cmd_copy_buffer_to_image(commands, source.buffer, image.raw, GENERAL, &boxes);
                }
                (Kind::Image(image), Kind::Buffer(target, _)) => {
                    let boxes = image.shape.boxes(from.offset, len, target.offset + to.offset);
                    raw.cmd_copy_image_to_buffer(commands, image.raw, GENERAL, target.buffer, &boxes);
                }
                (Kind::Image(source), Kind::Image(target)) => {
                    let (layers, _, extent) = source.shape.region([0; 3], source.shape.extent);
                    let whole = vk::ImageCopy::default().src_subresource(layers).dst_subresource(layers).extent(extent);
                    raw.cmd_copy_image(commands, source.raw, GENERAL, target.raw, GENERAL, &[whole]);
                }
            }
        }
    }

    fn initialize(&mut self, span: &Span) {
        let Some(image) = span.image() else { return };
        let transition = vk::ImageMemoryBarrier::default()
            .image(image.raw)
            .subresource_range(WHOLE_IMAGE)
            .new_layout(GENERAL)
            .dst_access_mask(AccessFlags::TRANSFER_WRITE)
            .src_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
            .dst_queue_family_index(vk::QUEUE_FAMILY_IGNORED);
        let (raw, from, to) = (&self.device.raw, PipelineStageFlags::TOP_OF_PIPE, PipelineStageFlags::TRANSFER);
        let zero = vk::ClearColorValue::default();
        // SAFETY: see `Recorder`. The undefined layout is always a valid one to leave.
        unsafe {
            raw.cmd_pipeline_barrier(self.commands, from, to, Default::default(), &[], &[], &[transition]);
            raw.cmd_clear_color_image(self.commands, image.raw, GENERAL, &zero, &[WHOLE_IMAGE]);
        }
    }

    fn timestamp(&mut self, end: u32) {
        let (pool, query) = (self.recording.timestamps, 2 * self.recording.timed_levels + end);
        // SAFETY: see `Recorder`. The pool has two reset queries for each timed level.
        unsafe { self.device.raw.cmd_write_timestamp(self.commands, PipelineStageFlags::BOTTOM_OF_PIPE, pool, query) };
    }

    /// `vkGetQueryPoolResults` would do, but on lavapipe it waits for all later work too.
    fn copy_timestamps(&mut self) -> Result<(), DeviceError> {
        let (pool, count) = (self.recording.timestamps, 2 * self.recording.timed_levels);
        let raw = &self.device.raw;
        let ticks = self.recording.ticks.insert(self.device.create_staging(8 * u64::from(count), Location::Host)?);
        if let Some(to) = ticks.region() {
            let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
            // SAFETY: see `Recorder`. Each query has been written above, and the buffer has room for them all.
            unsafe { raw.cmd_copy_query_pool_results(self.commands, pool, 0, count, to.buffer, to.offset, 8, flags) };
        }
        self.mapped.push(Access::new(ticks.id(), 0..ticks.size(), true));
        self.host_reads |= Stages::TRANSFER;
        Ok(())
    }

    fn finish(mut self) -> Result<(), DeviceError> {
        if self.recording.timed_levels > 0 {
            self.copy_timestamps()?;
        }
        let mapped = std::mem::take(&mut self.mapped);
        // A shader that follows addresses is trusted, so it does not claim all memory.
        self.recording.mapped = (!mapped.is_empty()).then(|| Arc::new(Footprint::new(mapped, false)));
        let raw = &self.device.raw;
        let (stages, _, writes) = masks(self.host_reads);
        let to_host = vk::MemoryBarrier::default()
            .src_access_mask(writes)
            .dst_access_mask(AccessFlags::HOST_READ | AccessFlags::HOST_WRITE);
        if self.host_reads != Stages::NONE {
            let host = PipelineStageFlags::HOST;
            // SAFETY: see `Recorder`.
            unsafe { raw.cmd_pipeline_barrier(self.commands, stages, host, Default::default(), &[to_host], &[], &[]) };
        }
        self.end_part()
    }
}
