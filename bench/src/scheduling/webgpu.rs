//! The scheduling cases through wgpu, which encodes again for every run.

use std::rc::Rc;

use anyhow::{Context, Result};
use wgpu::BufferUsages as Usage;

use super::contest::Contestant;
use super::{Chains, WIDTH, check_ramps, ramp};

const BYTES: u64 = 4 * WIDTH as u64;
const ADD_ONE: &str = "
    @group(0) @binding(0) var<storage, read_write> values: array<f32>;
    @compute @workgroup_size(256)
    fn main(@builtin(global_invocation_id) id: vec3<u32>) {
        if id.x < arrayLength(&values) { values[id.x] += 1.0; }
    }";

pub struct Wgpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
    pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
    readable: wgpu::Buffer,
}

struct Tensor {
    buffer: wgpu::Buffer,
    group: wgpu::BindGroup,
}

impl Wgpu {
    pub fn new(device_name: &str) -> Result<Rc<Self>> {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        descriptor.flags = wgpu::InstanceFlags::empty();
        let adapters = pollster::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(wgpu::Backends::VULKAN));
        let adapter = adapters
            .into_iter()
            .find(|adapter| adapter.get_info().name == device_name)
            .context("wgpu lacks the device")?;
        let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &device.create_shader_module(wgpu::ShaderModuleDescriptor {
                label: None,
                source: wgpu::ShaderSource::Wgsl(ADD_ONE.into()),
            }),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let readable = buffer(&device, Usage::MAP_READ | Usage::COPY_DST);
        Ok(Rc::new(Self { layout: pipeline.get_bind_group_layout(0), device, queue, pipeline, readable }))
    }

    pub fn roundtrip(self: &Rc<Self>) -> Contestant {
        let (wgpu, tensors) = (self.clone(), self.tensors(1));
        let step = move |values: &mut Vec<f32>| {
            wgpu.queue.write_buffer(&tensors[0].buffer, 0, bytemuck::cast_slice(values));
            *values = wgpu.read(wgpu.encode(&tensors, 1), &tensors[0])?;
            Ok(())
        };
        Contestant::new("wgpu", ramp(), step, |values, steps| check_ramps(values, steps))
    }

    pub fn chains(self: &Rc<Self>, Chains { count, length }: Chains) -> Contestant {
        let (wgpu, checker) = (self.clone(), self.clone());
        let step = move |tensors: &mut Vec<Tensor>| wgpu.run(tensors, length);
        Contestant::new("wgpu", self.tensors(count), step, move |tensors, steps| checker.check(tensors, steps * length))
    }

    pub fn churn(self: &Rc<Self>, count: usize) -> Contestant {
        let step = move |wgpu: &mut Rc<Self>| wgpu.run(&wgpu.tensors(count), 1);
        let check = move |wgpu: &mut Rc<Self>, _| {
            let tensors = wgpu.tensors(count);
            wgpu.run(&tensors, 1).and_then(|()| wgpu.check(&tensors, 1))
        };
        Contestant::new("wgpu", self.clone(), step, check)
    }

    fn tensors(&self, count: usize) -> Vec<Tensor> {
        let first = ramp();
        let tensor = |_| {
            let buffer = buffer(&self.device, Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST);
            self.queue.write_buffer(&buffer, 0, bytemuck::cast_slice(&first));
            let entries = [wgpu::BindGroupEntry { binding: 0, resource: buffer.as_entire_binding() }];
            let group = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &self.layout,
                entries: &entries,
            });
            Tensor { buffer, group }
        };
        (0..count).map(tensor).collect()
    }

    fn encode(&self, tensors: &[Tensor], length: usize) -> wgpu::CommandEncoder {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        for tensor in tensors {
            pass.set_bind_group(0, &tensor.group, &[]);
            (0..length).for_each(|_| pass.dispatch_workgroups(1, 1, 1));
        }
        drop(pass);
        encoder
    }

    fn run(&self, tensors: &[Tensor], length: usize) -> Result<()> {
        self.queue.submit([self.encode(tensors, length).finish()]);
        self.device.poll(wgpu::PollType::wait_indefinitely())?;
        Ok(())
    }

    /// Submits `encoder` with a copy of `tensor` at its end, and gives the values.
    fn read(&self, mut encoder: wgpu::CommandEncoder, tensor: &Tensor) -> Result<Vec<f32>> {
        encoder.copy_buffer_to_buffer(&tensor.buffer, 0, &self.readable, 0, BYTES);
        self.queue.submit([encoder.finish()]);
        self.readable.map_async(wgpu::MapMode::Read, .., drop);
        self.device.poll(wgpu::PollType::wait_indefinitely())?;
        let values = bytemuck::pod_collect_to_vec(&self.readable.get_mapped_range(..)?);
        self.readable.unmap();
        Ok(values)
    }

    fn check(&self, tensors: &[Tensor], added: usize) -> Result<()> {
        tensors.iter().try_for_each(|tensor| check_ramps(&self.read(self.encode(&[], 0), tensor)?, added))
    }
}

fn buffer(device: &wgpu::Device, usage: Usage) -> wgpu::Buffer {
    device.create_buffer(&wgpu::BufferDescriptor { label: None, size: BYTES, usage, mapped_at_creation: false })
}
