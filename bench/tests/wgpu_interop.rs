//! tickgraph on wgpu's device: wgpu reads one of our tensors with no trip through the host.

#![expect(unsafe_code, reason = "sharing Vulkan objects between two libraries")]

use tickgraph::ash::vk;
use tickgraph::{Algorithm, HostDevice, HostSemaphore, Manager, Op, Options, Run, Shader, Tensor};
use wgpu::BufferUsages as Usage;
use wgpu::hal::api::Vulkan;

const DOUBLE: &str = "
    @group(0) @binding(0) var<storage, read> source: array<f32>;
    @group(0) @binding(1) var<storage, read_write> doubled: array<f32>;
    @compute @workgroup_size(4)
    fn main(@builtin(global_invocation_id) id: vec3<u32>) { doubled[id.x] = 2.0 * source[id.x]; }";

fn descriptor(usage: Usage) -> wgpu::BufferDescriptor<'static> {
    wgpu::BufferDescriptor { label: None, size: 16, usage, mapped_at_creation: false }
}

/// Doubles `source` in a wgpu shader, and reads the result.
fn doubled_by_wgpu(device: &wgpu::Device, queue: &wgpu::Queue, source: &wgpu::Buffer) -> Vec<f32> {
    let doubled = device.create_buffer(&descriptor(Usage::STORAGE | Usage::COPY_SRC));
    let readable = device.create_buffer(&descriptor(Usage::MAP_READ | Usage::COPY_DST));
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor {
            label: None,
            source: wgpu::ShaderSource::Wgsl(DOUBLE.into()),
        }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let entries = [(0, source), (1, &doubled)]
        .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() });
    let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &pipeline.get_bind_group_layout(0),
        entries: &entries,
    });
    let mut encoder = device.create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(&pipeline);
    pass.set_bind_group(0, &group, &[]);
    pass.dispatch_workgroups(1, 1, 1);
    drop(pass);
    encoder.copy_buffer_to_buffer(&doubled, 0, &readable, 0, 16);
    queue.submit([encoder.finish()]);
    readable.map_async(wgpu::MapMode::Read, .., Result::unwrap);
    device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    bytemuck::pod_collect_to_vec(&readable.get_mapped_range(..).unwrap())
}

/// wgpu passes the validation layer's messages to `log`.
struct Complaints(std::sync::Mutex<Vec<String>>);

impl log::Log for Complaints {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        let message = record.args().to_string();
        // An old layer does not know WGSL, which wgpu's own shaders name as their source.
        let about_wgsl = message.contains("Invalid source language operand: 10");
        if !about_wgsl && (message.contains("VALIDATION") || message.contains("VK_LAYER_KHRONOS_validation")) {
            self.0.lock().unwrap().push(message);
        }
    }

    fn flush(&self) {}
}

#[test]
fn wgpu_reads_a_tensor_on_its_own_device() {
    static COMPLAINTS: Complaints = Complaints(std::sync::Mutex::new(Vec::new()));
    log::set_logger(&COMPLAINTS).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
    let mut settings = wgpu::InstanceDescriptor::new_without_display_handle();
    settings.flags = wgpu::InstanceFlags::VALIDATION | wgpu::InstanceFlags::DEBUG;
    let adapter = pollster::block_on(wgpu::Instance::new(settings).request_adapter(&Default::default())).unwrap();
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default())).unwrap();

    // SAFETY: wgpu enables timeline semaphores, outlives the manager, and is used on this thread alone.
    let host = unsafe {
        let hal = device.as_hal::<Vulkan>().unwrap();
        let (instance, physical) = (hal.shared_instance(), hal.raw_physical_device());
        let (entry, instance, raw) =
            (instance.entry().clone(), instance.raw_instance().clone(), hal.raw_device().clone());
        HostDevice::new(
            entry,
            instance,
            physical,
            raw,
            hal.raw_queue(),
            hal.queue_family_index(),
            ["timelineSemaphore"],
        )
    };
    let gpu = Manager::with_options(Options::default().adopt(host)).unwrap();
    let tensor = gpu
        .add_tensor::<f32>(Tensor::new(&[1.0_f32, 2.0, 3.0, 4.0]).with_usage(vk::BufferUsageFlags::VERTEX_BUFFER))
        .unwrap();
    let add =
        gpu.algorithm(Algorithm::new(Shader::glsl(include_str!("../../shaders/add_one.comp"))).bind(&tensor)).unwrap();
    let (vulkan, raw) = (gpu.raw_device().unwrap().device().clone(), tensor.raw_buffer().unwrap());

    let mut timeline = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
    // SAFETY: the semaphore and `raw` outlive all work, and wgpu is told not to destroy the buffer.
    let (semaphore, shared) = unsafe {
        let semaphore =
            vulkan.create_semaphore(&vk::SemaphoreCreateInfo::default().push_next(&mut timeline), None).unwrap();
        gpu.submit(Run::new(&gpu.sequence(Op::dispatch(&add)).unwrap()).signal(HostSemaphore::new(semaphore, 1)))
            .unwrap();
        queue.as_hal::<Vulkan>().unwrap().add_wait_semaphore(semaphore, Some(1), vk::PipelineStageFlags::ALL_COMMANDS);
        let hal = wgpu::hal::vulkan::Buffer::from_raw_externally_owned(raw.buffer(), Box::new(|| ()));
        (semaphore, device.create_buffer_from_hal::<Vulkan>(hal, &descriptor(Usage::STORAGE)))
    };
    assert_eq!(doubled_by_wgpu(&device, &queue, &shared), [4.0, 6.0, 8.0, 10.0]);
    assert_eq!(gpu.stats().unwrap().bytes_downloaded, 0);

    // The device is still wgpu's after the manager is gone.
    drop((gpu, add, tensor));
    assert_eq!(doubled_by_wgpu(&device, &queue, &shared), [4.0, 6.0, 8.0, 10.0]);
    // SAFETY: all work has finished.
    unsafe { vulkan.destroy_semaphore(semaphore, None) };
    drop((shared, raw));
    drop((queue, device, adapter));
    assert_eq!(*COMPLAINTS.0.lock().unwrap(), Vec::<String>::new());
}
