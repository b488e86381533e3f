//! Just enough Vulkan for the floor, straight on ash.
//!
//! Every call is on one thread, on objects made here, and `Job::run` returns only once the device is
//! idle. That is all that each `unsafe` block relies on. Only memory is freed before the process ends.

#![expect(unsafe_code, reason = "the floor is hand-written Vulkan")]

use std::cell::Cell;
use std::rc::Rc;

use anyhow::{Context, Result};
use ash::vk::{self, AccessFlags, MemoryPropertyFlags, PipelineStageFlags};
use tickgraph::{RawDevice, Shader};
use tickgraph_shader::Compiler;

pub struct Raw {
    device: RawDevice,
    queue: vk::Queue,
    pool: vk::CommandPool,
    push: ash::khr::push_descriptor::Device,
    layout: vk::PipelineLayout,
    /// Quicker to spin on than a fence, which must be reset.
    timeline: vk::Semaphore,
    submitted: Cell<u64>,
}

pub struct Buffer {
    raw: Rc<Raw>,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    mapped: *mut f32,
    bytes: u64,
}

/// A pipeline with its array of descriptors.
pub struct Batch {
    pipeline: vk::Pipeline,
    layout: vk::PipelineLayout,
    set: vk::DescriptorSet,
}

/// A command buffer.
pub struct Job {
    raw: Rc<Raw>,
    commands: vk::CommandBuffer,
}

#[derive(Clone, Copy)]
pub enum Stage {
    Compute,
    Transfer,
    Host,
}

/// Waits for the device, without letting tickgraph take in what has finished.
pub fn wait_until_idle(device: &RawDevice) -> Result<()> {
    // SAFETY: no other thread uses the device's queues.
    Ok(unsafe { device.device().device_wait_idle() }?)
}

impl Raw {
    pub fn new(device: RawDevice) -> Result<Rc<Self>> {
        let vulkan = device.device();
        let binding = vk::DescriptorSetLayoutBinding::default().descriptor_type(vk::DescriptorType::STORAGE_BUFFER);
        let bindings = [binding.descriptor_count(1).stage_flags(vk::ShaderStageFlags::COMPUTE)];
        let set = vk::DescriptorSetLayoutCreateInfo::default()
            .flags(vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR_KHR)
            .bindings(&bindings);
        // SAFETY: see the module.
        unsafe {
            let sets = [vulkan.create_descriptor_set_layout(&set, None)?];
            let mut timeline = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
            Ok(Rc::new(Self {
                timeline: vulkan
                    .create_semaphore(&vk::SemaphoreCreateInfo::default().push_next(&mut timeline), None)?,
                submitted: Cell::new(0),
                queue: vulkan.get_device_queue(device.queue_family(), 0),
                pool: vulkan.create_command_pool(
                    &vk::CommandPoolCreateInfo::default().queue_family_index(device.queue_family()),
                    None,
                )?,
                push: ash::khr::push_descriptor::Device::new(device.instance(), vulkan),
                layout: vulkan
                    .create_pipeline_layout(&vk::PipelineLayoutCreateInfo::default().set_layouts(&sets), None)?,
                device,
            }))
        }
    }

    /// A pipeline for GLSL with one storage buffer.
    pub fn pipeline(&self, glsl: &str) -> Result<vk::Pipeline> {
        self.pipeline_with(&Shader::glsl(glsl), self.layout)
    }

    /// A pipeline for GLSL with an array of `COUNT` storage buffers, which are `buffer` in pieces of `bytes`.
    pub fn batch(&self, glsl: &str, buffer: &Buffer, bytes: u64) -> Result<Batch> {
        let (vulkan, ty, count) = (self.device.device(), vk::DescriptorType::STORAGE_BUFFER, buffer.bytes / bytes);
        let binding = vk::DescriptorSetLayoutBinding::default().descriptor_type(ty).descriptor_count(count as u32);
        let bindings = [binding.stage_flags(vk::ShaderStageFlags::COMPUTE)];
        let sizes = [vk::DescriptorPoolSize { ty, descriptor_count: count as u32 }];
        let piece = |index| vk::DescriptorBufferInfo { buffer: buffer.buffer, offset: index * bytes, range: bytes };
        let pieces: Vec<_> = (0..count).map(piece).collect();
        // SAFETY: see the module.
        unsafe {
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            let sets = [vulkan.create_descriptor_set_layout(&info, None)?];
            let layout =
                vulkan.create_pipeline_layout(&vk::PipelineLayoutCreateInfo::default().set_layouts(&sets), None)?;
            let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
            let pool = vulkan.create_descriptor_pool(&info, None)?;
            let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&sets);
            let set = vulkan.allocate_descriptor_sets(&info)?[0];
            let write = vk::WriteDescriptorSet::default().dst_set(set).descriptor_type(ty).buffer_info(&pieces);
            vulkan.update_descriptor_sets(&[write], &[]);
            Ok(Batch { pipeline: self.pipeline_with(&Shader::glsl(glsl).define("COUNT", count), layout)?, layout, set })
        }
    }

    fn pipeline_with(&self, shader: &Shader, layout: vk::PipelineLayout) -> Result<vk::Pipeline> {
        let (vulkan, module) = (self.device.device(), Compiler::new(None).compile(shader)?);
        // SAFETY: see the module.
        unsafe {
            let module =
                vulkan.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(module.words()), None)?;
            let stage = vk::PipelineShaderStageCreateInfo::default()
                .stage(vk::ShaderStageFlags::COMPUTE)
                .module(module)
                .name(c"main");
            let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout);
            Ok(vulkan.create_compute_pipelines(vk::PipelineCache::null(), &[info], None).map_err(|(_, error)| error)?
                [0])
        }
    }

    /// A buffer on the device, or else mapped in the host's cached memory.
    pub fn buffer(self: &Rc<Self>, bytes: u64, on_host: bool) -> Result<Buffer> {
        use vk::BufferUsageFlags as Usage;
        let vulkan = self.device.device();
        let info = vk::BufferCreateInfo::default()
            .size(bytes)
            .usage(Usage::STORAGE_BUFFER | Usage::TRANSFER_SRC | Usage::TRANSFER_DST);
        let host =
            MemoryPropertyFlags::HOST_VISIBLE | MemoryPropertyFlags::HOST_COHERENT | MemoryPropertyFlags::HOST_CACHED;
        let wanted = if on_host { host } else { MemoryPropertyFlags::DEVICE_LOCAL };
        // SAFETY: see the module.
        unsafe {
            let buffer = vulkan.create_buffer(&info, None)?;
            let needs = vulkan.get_buffer_memory_requirements(buffer);
            let types = self.device.instance().get_physical_device_memory_properties(self.device.physical_device());
            let fits = |&index: &u32| {
                needs.memory_type_bits >> index & 1 == 1
                    && types.memory_types[index as usize].property_flags.contains(wanted)
            };
            let index = (0..types.memory_type_count).find(fits).context("no such memory")?;
            let memory = vulkan.allocate_memory(
                &vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index),
                None,
            )?;
            vulkan.bind_buffer_memory(buffer, memory, 0)?;
            let mapped = if on_host {
                vulkan.map_memory(memory, 0, bytes, Default::default())?.cast()
            } else {
                std::ptr::null_mut()
            };
            Ok(Buffer { raw: self.clone(), buffer, memory, mapped, bytes })
        }
    }

    pub fn record(self: &Rc<Self>, record: impl FnOnce(&Job)) -> Result<Job> {
        let vulkan = self.device.device();
        let info = vk::CommandBufferAllocateInfo::default().command_pool(self.pool).command_buffer_count(1);
        // SAFETY: see the module.
        unsafe {
            let commands = vulkan.allocate_command_buffers(&info)?[0];
            let job = Job { raw: self.clone(), commands };
            vulkan.begin_command_buffer(commands, &Default::default())?;
            record(&job);
            vulkan.end_command_buffer(commands)?;
            Ok(job)
        }
    }

    /// Copies `from` to `to` now.
    pub fn transfer(self: &Rc<Self>, from: &Buffer, to: &Buffer) -> Result<()> {
        self.record_transfer(from, to)?.run()
    }

    pub fn record_transfer(self: &Rc<Self>, from: &Buffer, to: &Buffer) -> Result<Job> {
        self.record(|job| {
            job.copy(from, to);
            job.barrier(Stage::Transfer, Stage::Host);
        })
    }
}

impl Buffer {
    pub fn values(&mut self) -> &mut [f32] {
        assert!(!self.mapped.is_null(), "the buffer is on the device");
        // SAFETY: the whole buffer is mapped, and the device is idle.
        unsafe { std::slice::from_raw_parts_mut(self.mapped, self.bytes as usize / 4) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: see the module. A contestant drops its jobs along with its buffers.
        unsafe {
            self.raw.device.device().destroy_buffer(self.buffer, None);
            self.raw.device.device().free_memory(self.memory, None);
        }
    }
}

impl Job {
    pub fn copy(&self, from: &Buffer, to: &Buffer) {
        // SAFETY: see the module.
        unsafe {
            self.vulkan().cmd_copy_buffer(
                self.commands,
                from.buffer,
                to.buffer,
                &[vk::BufferCopy::default().size(from.bytes.min(to.bytes))],
            )
        };
    }

    pub fn use_pipeline(&self, pipeline: vk::Pipeline) {
        // SAFETY: see the module.
        unsafe { self.vulkan().cmd_bind_pipeline(self.commands, vk::PipelineBindPoint::COMPUTE, pipeline) };
    }

    pub fn use_batch(&self, batch: &Batch) {
        self.use_pipeline(batch.pipeline);
        let point = vk::PipelineBindPoint::COMPUTE;
        // SAFETY: see the module.
        unsafe { self.vulkan().cmd_bind_descriptor_sets(self.commands, point, batch.layout, 0, &[batch.set], &[]) };
    }

    pub fn bind(&self, buffer: &Buffer, offset: u64, range: u64) {
        let info = [vk::DescriptorBufferInfo { buffer: buffer.buffer, offset, range }];
        let write =
            vk::WriteDescriptorSet::default().descriptor_type(vk::DescriptorType::STORAGE_BUFFER).buffer_info(&info);
        // SAFETY: see the module.
        unsafe {
            self.raw.push.cmd_push_descriptor_set(
                self.commands,
                vk::PipelineBindPoint::COMPUTE,
                self.raw.layout,
                0,
                &[write],
            )
        };
    }

    pub fn dispatch(&self, workgroups: u32) {
        // SAFETY: see the module.
        unsafe { self.vulkan().cmd_dispatch(self.commands, workgroups, 1, 1) };
    }

    pub fn barrier(&self, from: Stage, to: Stage) {
        let flags = |stage| match stage {
            Stage::Compute => (PipelineStageFlags::COMPUTE_SHADER, AccessFlags::SHADER_READ, AccessFlags::SHADER_WRITE),
            Stage::Transfer => (PipelineStageFlags::TRANSFER, AccessFlags::TRANSFER_READ, AccessFlags::TRANSFER_WRITE),
            Stage::Host => (PipelineStageFlags::HOST, AccessFlags::HOST_READ, AccessFlags::HOST_WRITE),
        };
        let ((from, _, written), (to, reads, writes)) = (flags(from), flags(to));
        let memory = vk::MemoryBarrier::default().src_access_mask(written).dst_access_mask(reads | writes);
        // SAFETY: see the module.
        unsafe { self.vulkan().cmd_pipeline_barrier(self.commands, from, to, Default::default(), &[memory], &[], &[]) };
    }

    /// Submits it and spins until it has finished.
    pub fn run(&self) -> Result<()> {
        let (vulkan, raw, commands) = (self.vulkan(), &self.raw, [self.commands]);
        raw.submitted.update(|count| count + 1);
        let (timelines, values) = ([raw.timeline], [raw.submitted.get()]);
        let mut signal = vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&values);
        let info =
            vk::SubmitInfo::default().command_buffers(&commands).signal_semaphores(&timelines).push_next(&mut signal);
        // SAFETY: see the module. tickgraph uses the queue only inside calls on this thread.
        unsafe {
            vulkan.queue_submit(raw.queue, &[info], vk::Fence::null())?;
            while vulkan.get_semaphore_counter_value(raw.timeline)? < values[0] {
                std::hint::spin_loop();
            }
        }
        Ok(())
    }

    fn vulkan(&self) -> &ash::Device {
        self.raw.device.device()
    }
}
