//! Sizes that overflow, lie, or pass what one binding or 32 bits can hold.

#![expect(unsafe_code, reason = "an allocator that watches sizes")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use tickgraph::ash::vk;
use tickgraph::{Algorithm, DeviceKind, ErrorKind, Memory, Op, Options, Queue, Sequence, Tensor};

use crate::fixtures::{READABLE, assert_limit};
use crate::support::{add_one, fails_with, glsl, lowered, manager, manager_with, skip, weakened_manager};

thread_local!(static LARGEST: Cell<usize> = const { Cell::new(0) });

struct Watching;

#[global_allocator]
static ALLOCATOR: Watching = Watching;

// SAFETY: each call goes on to the system's allocator as it came.
unsafe impl GlobalAlloc for Watching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The largest allocation that this thread asks for during `work`.
fn largest_allocation(work: impl FnOnce()) -> usize {
    LARGEST.set(0);
    work();
    LARGEST.get()
}

#[test]
fn shapes_that_overflow_and_terabytes_are_refused_before_any_large_allocation() {
    let gpu = manager();
    let (kept, limit) = (gpu.tensor(&[7.0_f32]).unwrap(), gpu.device_info().unwrap().limits.tensor_bytes);
    let shapes: [(&[u64], u128); 6] = [
        (&[1 << 38], 1 << 40),
        (&[limit / 4 + 1], u128::from(limit) + 4),
        // These would wrap around to 16 bytes, and to none.
        (&[(1 << 62) + 4], (1 << 64) + 16),
        (&[1 << 32, 1 << 32], 1 << 66),
        (&[u64::MAX], 4 * u128::from(u64::MAX)),
        (&[u64::MAX; 3], u128::MAX),
    ];
    let largest = largest_allocation(|| {
        for (shape, bytes) in shapes {
            for memory in READABLE.into_iter().chain([Memory::Scratch]) {
                let tensor = Tensor::zeros::<f32>(shape).with_memory(memory).named("huge");
                assert_limit(&fails_with(gpu.add_tensor::<f32>(tensor), &["tensor `huge`"]), (bytes, limit));
            }
            assert_limit(&kept.resize(shape).unwrap_err(), (bytes, limit));
        }
        fails_with(gpu.add_tensor::<u8>(Tensor::zeros::<u8>([1, 1 << 24]).image_2d()), &["side is 16777216"]);
        for elements in [0..u64::MAX, 1 << 62..(1 << 62) + 1] {
            assert!(matches!(kept.read_range(elements.clone()).unwrap_err().kind(), ErrorKind::OutOfRange { .. }));
            fails_with(gpu.eval(Op::fill(kept.view(elements), 0.0_f32)), &["not within its 1"]);
        }
        fails_with(kept.write_at(u64::MAX, &[0.0]), &["not within its 1"]);
    });
    assert!(largest < 1 << 20, "{largest}");
    assert_eq!((gpu.memory_usage().unwrap().peak_bytes, kept.read().unwrap()), (256, vec![7.0]));
    assert!(largest_allocation(|| drop(gpu.zeros::<u8>(1 << 20).unwrap().read())) >= 1 << 20, "it can tell");
}

#[test]
fn a_checkpoint_whose_header_lies_about_its_size_is_refused_before_any_large_allocation() {
    let (gpu, dir) = (manager(), tempfile::tempdir().unwrap());
    let kept = gpu.add_tensor::<f32>(Tensor::new(&[7.0_f32]).named("x")).unwrap();
    let file = |claimed: Option<u64>, shape: &str, end: u64| {
        let header = format!(r#"{{"x":{{"dtype":"F32","shape":[{shape}],"data_offsets":[0,{end}]}}}}"#);
        [&claimed.unwrap_or(header.len() as u64).to_le_bytes(), header.as_bytes(), &[0; 4]].concat()
    };
    for lie in [
        file(Some(90 << 20), "1", 4),
        file(Some(u64::MAX), "1", 4),
        file(None, "274877906944", 1 << 40),
        file(None, "274877906944", 4),
        file(None, "4611686018427387905", 4),
        file(None, "1", u64::MAX),
    ] {
        let path = dir.path().join("liar.safetensors");
        std::fs::write(&path, lie).unwrap();
        let largest = largest_allocation(|| {
            let error = fails_with(gpu.load_checkpoint(&path), &["liar.safetensors", "damaged"]);
            assert!(matches!(error.kind(), ErrorKind::Checkpoint { .. }));
        });
        assert!(largest < 1 << 20, "{largest}");
    }
    assert_eq!(kept.read().unwrap(), [7.0]);
}

#[test]
fn a_tensor_above_the_binding_limit_is_refused_whole_and_works_through_views() {
    let gpu = weakened_manager(Options::default(), lowered(|limits| limits.storage_binding_bytes = 2050));
    let tensor = gpu.add_tensor::<f32>(Tensor::zeros::<f32>(1024).named("wide")).unwrap();
    let error = fails_with(gpu.algorithm(Algorithm::new(add_one()).bind(&tensor)), &["tensor `wide`", "binding 0"]);
    assert_limit(&error, (4096, 2050));
    let halves =
        [0..512, 512..1024].map(|half| gpu.algorithm(Algorithm::new(add_one()).bind(tensor.view(half))).unwrap());
    gpu.eval(Sequence::new().fill(&tensor, 4.0_f32).dispatch(&halves[0]).dispatch(&halves[1])).unwrap();
    assert_eq!(tensor.read().unwrap(), [5.0; 1024]);

    // Seen as words, it is bound with the rest of its last one.
    let words = glsl("layout(binding = 0) buffer Words { uint words[]; }; void main() { words[0] = 1; }");
    let bytes = gpu.zeros::<u8>(2049).unwrap();
    assert_limit(&gpu.algorithm(Algorithm::new(words).bind(&bytes)).unwrap_err(), (2052, 2050));
}

#[test]
fn a_buffer_usage_that_needs_an_extension_is_refused() {
    let tensor = Tensor::zeros::<u8>(4).with_usage(vk::BufferUsageFlags::ACCELERATION_STRUCTURE_STORAGE_KHR);
    let error = fails_with(manager().add_tensor::<u8>(tensor), &["ACCELERATION_STRUCTURE_STORAGE_KHR"]);
    assert!(matches!(error.kind(), ErrorKind::MissingFeature { .. }));
}

#[test]
fn an_extension_admits_only_its_own_buffer_usage() {
    use vk::BufferUsageFlags as Usage;
    let gpu = manager_with(Options::default().extension("VK_EXT_conditional_rendering"));
    let add = |usage| gpu.add_tensor::<u8>(Tensor::zeros::<u8>(4).with_usage(usage));
    add(Usage::CONDITIONAL_RENDERING_EXT | Usage::VERTEX_BUFFER | Usage::SHADER_DEVICE_ADDRESS).unwrap();

    for (usage, words) in [
        (Usage::TRANSFORM_FEEDBACK_BUFFER_EXT, ["TRANSFORM_FEEDBACK_BUFFER_EXT", "VK_EXT_transform_feedback"]),
        (Usage::VIDEO_DECODE_SRC_KHR, ["VIDEO_DECODE_SRC_KHR", "tickgraph's support"]),
        (Usage::from_raw(1 << 30), ["0x40000000", "tickgraph's support"]),
    ] {
        let error = fails_with(add(usage | Usage::CONDITIONAL_RENDERING_EXT), &words);
        assert!(matches!(error.kind(), ErrorKind::MissingFeature { .. }));
    }
}

/// Sends a tensor that reaches past element `edge` through every kind of transfer, and a dispatch on a view.
fn round_trip(gpu: &tickgraph::Manager, memory: Memory, edge: u64) {
    let (len, at) = (edge + edge / 64 + 4096, |index: u64| index as usize);
    // A prime period shows any offset that wraps, and is quick to make in a build without optimisation.
    let period: Vec<_> = (0..1021_u32).map(|index| index.wrapping_mul(2_654_435_761)).collect();
    let mut expected = period.repeat(at(len).div_ceil(period.len()));
    expected.truncate(at(len));
    let new = || gpu.add_tensor::<u32>(Tensor::zeros::<u32>(len).with_memory(memory)).unwrap();
    let (first, second) = (new(), new());
    assert!(second.read_range(edge - 4..len).unwrap() == [0].repeat(at(len - edge + 4)));
    gpu.eval(Op::fill(&second, 9_u32)).unwrap();
    assert!(second.read().unwrap() == [9].repeat(at(len)));
    first.write(&expected).unwrap();

    let invert = glsl("layout(binding = 0) buffer V { uint v[]; }; void main() { v[gl_WorkGroupID.x] ^= ~0u; }");
    let invert = gpu.algorithm(Algorithm::new(invert).bind(second.view(edge + 64..edge + 128))).unwrap();
    gpu.eval(Sequence::new().copy(&first, &second).on(Queue::Transfer)).unwrap();
    second.write_at(edge + 1000, &[1, 2, 3]).unwrap();
    expected[at(edge + 1000)..][..3].copy_from_slice(&[1, 2, 3]);
    // The fill and the copy are small enough to be gathered, and the fill straddles the edge.
    let edits = Sequence::new().dispatch(&invert).fill(second.view(edge - 8..edge + 8), 5_u32);
    gpu.eval(edits.copy(second.view(edge + 2000..edge + 2010), second.view(0..10)).copy(&second, &first)).unwrap();
    expected[at(edge + 64)..][..64].iter_mut().for_each(|value| *value = !*value);
    expected[at(edge - 8)..][..16].fill(5);
    expected.copy_within(at(edge + 2000)..at(edge + 2010), 0);
    assert_eq!(first.read_range(edge + 999..edge + 1004).unwrap(), expected[at(edge + 999)..][..5]);
    assert!(first.read().unwrap() == expected, "{memory:?}");

    gpu.destroy(&second).unwrap();
    first.resize(len + 1).unwrap();
    assert_eq!(first.read_range(len - 1..len + 1).unwrap(), [expected[at(len - 1)], 0]);
    assert!(gpu.memory_usage().unwrap().staging_bytes <= 256 << 20);
}

#[test]
fn a_tensor_above_4_gib_round_trips_where_there_is_room() {
    let gpu = manager();
    round_trip(&gpu, Memory::Device, 1 << 12);
    let device = gpu.device_info().unwrap();
    // It takes about 9 GiB of the device's memory, and 17 GiB of the host's.
    if device.kind != DeviceKind::Discrete || device.memory_bytes < 32 << 30 {
        return skip("the device is not a discrete GPU of 32 GiB");
    }
    for memory in [Memory::Device, Memory::DeviceOnly] {
        round_trip(&gpu, memory, 1 << 30);
    }
    let whole = gpu.zeros::<f32>((1 << 30) + 4).unwrap();
    let error = gpu.algorithm(Algorithm::new(add_one()).bind(&whole)).unwrap_err();
    assert_limit(&error, ((4 << 30) + 16, device.limits.storage_binding_bytes));
}
