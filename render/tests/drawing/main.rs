//! What a material reads from a tensor, judged by the pixels that it draws. It is one binary, as Bevy links slowly.

mod scene;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bevy::prelude::*;
use bevy::render::renderer::{RenderDevice, RenderQueue};
use bevy::render::settings::{Backends, WgpuFeatures, WgpuLimits, WgpuSettings};
use scene::{ROWS, Scene, assert_no_complaints, settings};
use tickgraph::{
    Algorithm, ErrorKind, EveryTick, GpuWorld, Manager, Memory, Op, Options, Sequence, Tensor, TickgraphPlugin,
};
use tickgraph_render::TickgraphRenderPlugin;

const ADD_ONE: &str = "#version 450
    layout(local_size_x = 64) in;
    layout(binding = 0) writeonly buffer Next { uint next[]; };
    layout(binding = 1) readonly buffer Current { uint current[]; };
    void main() {
        uint i = gl_GlobalInvocationID.x;
        if (i < next.length()) next[i] = current[i] + 1;
    }";

/// Makes every tick add 1 to the scene's tensor, by way of a swap with the tensor that this gives.
fn count_by_swapping(scene: &mut Scene, len: u64) -> Entity {
    let current = scene.tensor;
    let next = scene.world().spawn(Tensor::zeros::<u32>(len)).id();
    let add = scene.world().spawn(Algorithm::new(tickgraph::Shader::glsl(ADD_ONE)).bind_all([next, current])).id();
    scene.world().spawn((Sequence::new().dispatch(add).swap(current, next), EveryTick));
    next
}

#[test]
fn every_frame_shows_its_own_tick_across_swaps_and_resizes() {
    let mut values = vec![10_u32, 2000, 0xF000_0000];
    let mut scene = Scene::new(Tensor::new(&values));
    let next = count_by_swapping(&mut scene, 3);
    let mut expected = Vec::new();
    // The largest is too large to share a Vulkan buffer, as the others do.
    for len in [3, 3, 3, 6, 6, 2, 5, 100_000, 100_000, 4, 4, 4] {
        if len != values.len() {
            for tensor in [scene.tensor, next] {
                scene.gpu().resize(tensor, len as u64).unwrap();
            }
            values.resize(len, 0);
        }
        for value in &mut values {
            *value += 1;
        }
        expected.push(values[..len.min(ROWS as usize)].to_vec());
        scene.frame();
    }
    assert_eq!(scene.drawn(), expected);
    assert_eq!(scene.gpu().stats().bytes_downloaded, 0);
    scene.close();
}

#[test]
fn the_buffer_follows_writes_and_replacements_and_outlasts_a_despawn() {
    let mut scene = Scene::new(Tensor::new(&[1_u32, 2]));
    let tensor = scene.tensor;
    scene.frame();
    scene.gpu().write(tensor, &[3_u32, 4]).unwrap();
    scene.frame();
    let replacements = [
        Tensor::new(&[5_u32, 6, 7]).with_memory(Memory::DeviceOnly),
        Tensor::new(&[9_u32]),
        Tensor::zeros::<u32>(0),
        Tensor::zeros::<u32>([0, 3]),
        Tensor::new(&[1_u8, 0, 0, 0, 2, 1]),
        Tensor::new(&vec![8_u32; 100_000]),
    ];
    for replacement in replacements {
        scene.world().entity_mut(tensor).insert(replacement);
        scene.frame();
    }
    scene.world().despawn(tensor);
    // It would take over the memory, if that were freed before its copy had run.
    scene.world().spawn(Tensor::zeros::<u32>(100_000));
    scene.frame();
    let expected: [&[u32]; 9] = [&[1, 2], &[3, 4], &[5, 6, 7], &[9], &[0], &[0; 3], &[1, 0x102], &[8; 8], &[8; 8]];
    assert_eq!(scene.drawn(), expected);

    assert_eq!(scene.picture(), [8; 8]);
    scene.gpu().finish().unwrap();
    assert_eq!(scene.gpu().memory_usage().bytes, 400_000_u64.next_multiple_of(256), "more than the new tensor is left");
    scene.close();
}

#[test]
fn a_resize_after_the_tick_shows_in_the_next_frame() {
    let mut scene = Scene::new(Tensor::new(&[7_u32]));
    let tensor = scene.tensor;
    scene.app.add_systems(Last, move |world: &mut World| {
        let len = world.get::<Tensor>(tensor).unwrap().len();
        world.gpu().unwrap().resize(tensor, len + 1).unwrap();
    });
    for _ in 0..3 {
        scene.frame();
    }
    assert_eq!(scene.drawn(), [vec![7], vec![7, 0], vec![7, 0, 0]]);
    scene.close();
}

#[test]
fn a_resize_that_is_held_back_never_shows_undefined_memory() {
    let shared = TickgraphRenderPlugin::open(&settings()).unwrap();
    let ticks = TickgraphPlugin::new(shared.adopt(Options::default()));
    let mut scene = Scene::with(shared.render_creation(), ticks, shared, Tensor::new(&[7_u32, 8]));
    let tensor = scene.tensor;
    assert_eq!(scene.picture(), [7, 8]);

    // No cache has this shader, so its run waits for the compiler, and the resize behind it waits too.
    let source = format!(
        "#version 450\n// {:?}\nlayout(binding = 0) buffer Values {{ uint values[]; }};
        void main() {{ values[gl_GlobalInvocationID.x] += 10; }}",
        std::time::SystemTime::now()
    );
    let add = scene.world().spawn(Algorithm::new(tickgraph::Shader::glsl(source)).bind(tensor)).id();
    let add = scene.world().spawn(Sequence::new().dispatch(add)).id();
    let ticket = scene.gpu().run(add).unwrap();
    scene.gpu().resize(tensor, 3).unwrap();
    while ticket.outcome().is_none() {
        scene.frame();
    }
    for picture in scene.drawn() {
        assert!(picture == [7, 8] || picture == [17, 18, 0], "{picture:?}");
    }
    assert_eq!(scene.picture(), [17, 18, 0]);
    scene.close();
}

/// The validation layer reports two threads that are inside calls on one queue.
#[test]
fn another_thread_may_submit_while_tickgraph_does() {
    let mut scene = Scene::new(Tensor::new(&[0_u32]));
    count_by_swapping(&mut scene, 1);
    let device = scene.world().resource::<RenderDevice>().clone();
    let queue = scene.world().resource::<RenderQueue>().clone();
    let is_done = AtomicBool::new(false);
    let ticked = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                for _ in 0..20 {
                    queue.submit([]);
                }
                device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
            }
        });
        let ticked = (0..2000).try_for_each(|_| scene.gpu().tick_waiting());
        is_done.store(true, Relaxed);
        ticked
    });
    ticked.unwrap();
    assert_eq!(scene.picture(), [2001]);
    drop((device, queue));
    scene.close();
}

#[test]
fn a_tensor_that_cannot_be_drawn_keeps_the_last_values_and_says_why() {
    let constrained_limits = Some(WgpuLimits { max_storage_buffer_binding_size: 1 << 20, ..default() });
    let shared = TickgraphRenderPlugin::open(&WgpuSettings { constrained_limits, ..settings() }).unwrap();
    let ticks = TickgraphPlugin::new(shared.adopt(Options::default())).waiting();
    let mut scene = Scene::with(shared.render_creation(), ticks, shared, Tensor::new(&[4_u32]));
    let tensor = scene.tensor;
    let cases = [
        (Some(Tensor::zeros::<u32>([4, 4]).image_2d()), "an image has no buffer"),
        (Some(Tensor::zeros::<u32>(4).with_memory(Memory::Scratch)), "it is in Scratch memory"),
        (Some(Tensor::zeros::<u32>(4).with_memory(Memory::Host)), "it is in Host memory"),
        (Some(Tensor::zeros::<u32>(1 << 19)), "is 2097152, above the limit of 1048576"),
        (Some(Tensor::new(&[1_u32]).with_shape(2)), "but the data has 1"),
        (None, "needs a `Tensor`"),
    ];
    for (replacement, reason) in cases {
        match replacement {
            Some(replacement) => scene.world().entity_mut(tensor).insert(replacement).id(),
            None => scene.world().entity_mut(tensor).remove::<Tensor>().id(),
        };
        assert_eq!(scene.picture(), [4], "{reason}");
        let error = scene.error().unwrap();
        assert!(error.contains(reason), "{error}");
    }
    scene.world().entity_mut(tensor).insert(Tensor::new(&[5_u32]));
    assert_eq!(scene.picture(), [5]);
    assert_eq!(scene.error(), None);
    scene.close();
}

#[test]
fn a_library_on_another_device_is_an_error() {
    for (is_bevy_elsewhere, reason) in [(true, "Bevy renders on another"), (false, "tickgraph runs on another")] {
        let shared = TickgraphRenderPlugin::open(&settings()).unwrap();
        let other = TickgraphRenderPlugin::open(&settings()).unwrap();
        let [bevy, tickgraph] = if is_bevy_elsewhere { [&other, &shared] } else { [&shared, &other] };
        let ticks = TickgraphPlugin::new(tickgraph.adopt(Options::default()));
        let mut scene = Scene::with(bevy.render_creation(), ticks, shared.clone(), Tensor::new(&[4_u32]));
        assert_eq!(scene.picture(), [0; ROWS as usize]);
        let error = scene.error().unwrap();
        assert!(error.contains(reason), "{error}");
        scene.close();
    }
}

#[test]
fn settings_that_cannot_be_met_are_errors() {
    let limits = WgpuLimits { max_bind_groups: 1000, ..default() };
    let priority = bevy::render::settings::WgpuSettingsPriority::WebGPU;
    let cases = [
        (WgpuSettings { backends: Some(Backends::GL), ..settings() }, "Vulkan"),
        (WgpuSettings { backends: None, ..settings() }, "Vulkan"),
        (WgpuSettings { features: WgpuFeatures::EXPERIMENTAL_RAY_QUERY, ..settings() }, "EXPERIMENTAL_RAY_QUERY"),
        (WgpuSettings { limits, priority, ..settings() }, "max_bind_groups of 1000"),
        (WgpuSettings { adapter_name: Some("abacus".into()), ..settings() }, "no device matches `abacus`"),
    ];
    for (settings, reason) in cases {
        let error = TickgraphRenderPlugin::open(&settings).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Device(_)), "{error}");
        assert!(error.to_string().contains(reason), "{error}");
    }
}

#[test]
fn the_device_lives_as_long_as_tickgraph_uses_it() {
    let options = TickgraphRenderPlugin::open(&settings()).unwrap().adopt(Options::default());
    let gpu = Manager::with_options(options).unwrap();
    let values = gpu.tensor(&[1_u32, 2]).unwrap();
    gpu.eval(Op::fill(&values, 3_u32)).unwrap();
    assert_eq!(values.read().unwrap(), [3, 3]);
    let buffer = values.raw_buffer().unwrap();
    drop((gpu, values));
    drop(buffer);
    assert_no_complaints();
}
