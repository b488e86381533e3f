//! Types, sizes, kinds of memory, partial transfers, fills, copies and resizing.

use std::fmt::Debug;

use bytemuck::{Pod, Zeroable};
use tickgraph::half::f16;
use tickgraph::{Algorithm, ErrorKind, Manager, Memory, Op, Options, Sequence, Tensor, TensorHandle};

use crate::support::{NO_NUMBER_TYPES, add_one, fails_with, glsl, lacks_number_types, manager, manager_with, skip};

const READABLE: [Memory; 4] = [Memory::Device, Memory::Host, Memory::DeviceAndHost, Memory::DeviceOnly];

fn tensor_in<T: Pod>(gpu: &Manager, memory: Memory, data: &[T]) -> TensorHandle<T> {
    gpu.add_tensor(Tensor::new(data).with_memory(memory)).unwrap()
}

/// The values on the device, which a plain read might answer from the host's copy.
fn on_device<T: Pod>(gpu: &Manager, tensor: &TensorHandle<T>) -> Vec<T> {
    let witness = gpu.add_tensor(Tensor::zeros::<T>(tensor.len()).with_memory(Memory::DeviceOnly)).unwrap();
    gpu.eval(Op::copy(tensor, &witness)).unwrap();
    witness.read().unwrap()
}

#[test]
fn every_number_type_is_computed_on() {
    fn doubles<T: Pod + PartialEq + Debug>(gpu: &Manager, name: &str, given: [T; 3], expected: [T; 3]) {
        let shader = glsl(
            "#extension GL_EXT_shader_explicit_arithmetic_types : require
             layout(binding = 0) buffer Values { T values[]; };
             void main() { values[gl_WorkGroupID.x] *= T(2); }",
        );
        let tensor = gpu.tensor(&given).unwrap();
        gpu.eval(Op::dispatch(&gpu.algorithm(Algorithm::new(shader.define("T", name)).bind(&tensor)).unwrap()))
            .unwrap();
        assert_eq!(tensor.read().unwrap(), expected);
    }
    let gpu = manager();
    if lacks_number_types(&gpu) {
        return skip(NO_NUMBER_TYPES);
    }
    doubles(&gpu, "float16_t", [0.5, -3.0, 1024.0].map(f16::from_f32), [1.0, -6.0, 2048.0].map(f16::from_f32));
    doubles(&gpu, "float", [0.5_f32, -3.0, 1e30], [1.0, -6.0, 2e30]);
    doubles(&gpu, "double", [0.1_f64, -3.0, 1e300], [0.2, -6.0, 2e300]);
    doubles(&gpu, "int8_t", [1_i8, -60, 63], [2, -120, 126]);
    doubles(&gpu, "uint8_t", [1_u8, 100, 127], [2, 200, 254]);
    doubles(&gpu, "int16_t", [1_i16, -16000, 3], [2, -32000, 6]);
    doubles(&gpu, "uint16_t", [1_u16, 32000, 3], [2, 64000, 6]);
    doubles(&gpu, "int", [1_i32, -1 << 29, 3], [2, -1 << 30, 6]);
    doubles(&gpu, "uint", [1_u32, 1 << 30, 3], [2, 1 << 31, 6]);
    doubles(&gpu, "int64_t", [1_i64, -1 << 61, 3], [2, -1 << 62, 6]);
    doubles(&gpu, "uint64_t", [1_u64, 1 << 62, 3], [2, 1 << 63, 6]);
}

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Particle {
    position: [f32; 3],
    age: u32,
}

#[test]
fn structs_are_elements_and_their_stride_is_checked() {
    let gpu = manager();
    let grow = glsl(
        "struct Particle { vec3 position; uint age; };
         layout(binding = 0) buffer Particles { Particle all[]; };
         void main() { all[gl_WorkGroupID.x].position.y += 1.0; all[gl_WorkGroupID.x].age++; }",
    );
    let particles = gpu.zeros::<Particle>(2).unwrap();
    let algorithm = gpu.algorithm(Algorithm::new(grow.clone()).bind(&particles)).unwrap();
    gpu.eval(Sequence::new().fill(&particles, Particle { position: [1.0, 2.0, 3.0], age: 7 }).dispatch(&algorithm))
        .unwrap();
    assert_eq!(particles.read().unwrap(), [Particle { position: [1.0, 3.0, 3.0], age: 8 }; 2]);
    let narrow = gpu.zeros::<[f32; 3]>(4).unwrap();
    fails_with(gpu.algorithm(Algorithm::new(grow).bind(&narrow)), &["16 bytes apart", "a struct of 12 bytes"]);
}

#[test]
fn tensors_of_a_few_bytes_work_in_every_kind_of_memory() {
    let gpu = manager();
    if lacks_number_types(&gpu) {
        return skip(NO_NUMBER_TYPES);
    }
    let bump = glsl(
        "#extension GL_EXT_shader_explicit_arithmetic_types : require
         layout(binding = 0) buffer Bytes { uint8_t bytes[]; };
         void main() { bytes[gl_WorkGroupID.x] += uint8_t(10); }",
    );
    for (memory, len) in READABLE.into_iter().flat_map(|memory| [0, 1, 2, 3, 6].map(|len| (memory, len))) {
        let first: Vec<u8> = (1..=len).collect();
        let (tensor, copy) = (tensor_in(&gpu, memory, &first), gpu.zeros::<u8>(u64::from(len)).unwrap());
        let bump = gpu.algorithm(Algorithm::new(bump.clone()).bind(&tensor)).unwrap();
        gpu.eval(Sequence::new().dispatch(&bump).copy(&tensor, &copy).fill(&tensor, 9_u8).download([&tensor])).unwrap();
        assert_eq!(copy.read().unwrap(), (11..11 + len).collect::<Vec<_>>(), "{memory:?}");
        assert_eq!(tensor.read().unwrap(), vec![9; len.into()]);
        tensor.write(&first).unwrap();
        assert_eq!(on_device(&gpu, &tensor), first);
    }
}

#[test]
fn a_shader_sees_an_empty_tensor_as_empty_and_padding_as_zero() {
    let gpu = manager();
    drop(on_device(&gpu, &gpu.tensor(&[u32::MAX; 64]).unwrap()));
    let look = glsl(
        "layout(binding = 0) buffer Out { uint seen[]; };
         layout(binding = 1) buffer Empty { float empty[]; };
         layout(binding = 2) buffer Packed { uint words[]; };
         void main() { seen[0] = empty.length(); seen[1] = words[0]; }",
    );
    let (three, empty, seen) =
        (gpu.tensor(&[1_u8, 2, 3]).unwrap(), gpu.zeros::<f32>([4, 0]).unwrap(), gpu.tensor(&[7_u32; 2]).unwrap());
    let look = gpu.algorithm(Algorithm::new(look).bind(&seen).bind(&empty).bind(&three).workgroups(1)).unwrap();
    gpu.eval(Op::dispatch(&look)).unwrap();
    assert_eq!(seen.read().unwrap(), [0, 0x03_02_01]);
}

#[test]
fn data_of_the_wrong_type_length_or_size_is_refused() {
    let gpu = manager();
    let (floats, ints) =
        (gpu.add_tensor::<f32>(Tensor::zeros::<f32>(4).named("floats")).unwrap(), gpu.zeros::<i32>(4).unwrap());
    let error = fails_with(floats.write(&[0.0; 3]), &["tensor `floats`", "takes 4 elements", "has 3"]);
    assert!(matches!(error.kind(), ErrorKind::LengthMismatch { expected: 4, found: 3, .. }));
    fails_with(floats.write_at(3, &[0.0; 2]), &["3..5", "4"]);
    fails_with(gpu.eval(Op::copy(&ints, &floats)), &["holds f32", "is i32"]);
    fails_with(gpu.eval(Op::fill(&floats, 1.0_f64)), &["holds f32", "is f64"]);
    fails_with(gpu.eval(Op::copy(floats.view(0..2), floats.view(1..3))), &["overlapping"]);
    fails_with(gpu.eval(Op::swap(&floats, &ints)), &["f32 [4]", "i32 [4]"]);
    fails_with(gpu.add_tensor::<u8>(Tensor::zeros::<f32>(1)), &["f32", "u8"]);
    fails_with(gpu.add_tensor::<f32>(Tensor::new(&[0.0_f32; 5]).with_shape([2, 3])), &["takes 6", "has 5"]);
    fails_with(gpu.zeros::<f32>([1 << 40, 1 << 40]), &["4835703278458516698824704", "above the limit"]);
    fails_with(gpu.tensor(&[(); 3]), &["no bytes"]);
    gpu.eval(Op::copy(ints.view(0..4).reinterpreted(), &floats)).unwrap();
}

#[test]
fn partial_transfers_move_only_their_bytes() {
    let gpu = manager();
    let tensor = gpu.zeros::<f32>(1_000_000).unwrap();
    tensor.write_at(500_000, &[2.0; 16]).unwrap();
    gpu.eval(Op::dispatch(&gpu.algorithm(Algorithm::new(add_one()).bind(&tensor)).unwrap())).unwrap();
    assert_eq!(tensor.read_range(499_999..500_001).unwrap(), [1.0, 3.0]);
    assert_eq!(tensor.read_range(500_000..500_001).unwrap(), [3.0]);
    let stats = gpu.stats().unwrap();
    assert_eq!((stats.bytes_uploaded, stats.bytes_downloaded), (64, 8));
}

#[test]
fn a_download_in_flight_does_not_undo_a_later_write() {
    let gpu = manager();
    let tensor = gpu.zeros::<f32>(4).unwrap();
    let sequence = gpu.sequence(Sequence::new().fill(&tensor, 1.0_f32).download([&tensor])).unwrap();
    sequence.submit().unwrap();
    tensor.write_at(1, &[5.0, 6.0]).unwrap();
    assert_eq!(tensor.read().unwrap(), [1.0, 5.0, 6.0, 1.0]);
    assert_eq!(on_device(&gpu, &tensor), [1.0, 5.0, 6.0, 1.0]);
}

#[test]
fn fills_of_any_element_and_range_touch_nothing_else() {
    fn check<T: Pod + PartialEq + Debug>(gpu: &Manager, value: T, len: usize) {
        let tensor = gpu.zeros::<T>(len as u64).unwrap();
        gpu.eval(Op::fill(tensor.view(1..len as u64 - 2), value)).unwrap();
        let mut expected = vec![T::zeroed(); len];
        expected[1..len - 2].fill(value);
        assert!(tensor.read().unwrap() == expected, "{value:?} × {len}");
    }
    let gpu = manager();
    for len in [3, 4, 11, 700_001] {
        check(&gpu, 7_u8, len);
        check(&gpu, -2_i16, len);
        check(&gpu, 1.5_f32, len);
        check(&gpu, 1.1_f64, len);
        check(&gpu, [1_u8, 2, 3], len);
    }
}

#[test]
fn a_copy_to_several_targets_gives_each_the_devices_value() {
    let gpu = manager();
    let source = gpu.tensor(&[1.0_f32, 2.0]).unwrap();
    let targets = READABLE.map(|memory| tensor_in(&gpu, memory, &[0.0_f32; 2]));
    let add = gpu.algorithm(Algorithm::new(add_one()).bind(&source)).unwrap();
    gpu.eval(Sequence::new().dispatch(&add).then(Op::copy_to_all(&source, &targets))).unwrap();
    assert!(targets.iter().all(|target| target.read().unwrap() == [2.0, 3.0]));
}

#[test]
fn mapped_access_needs_no_transfer() {
    let gpu = manager();
    for memory in [Memory::Host, Memory::DeviceAndHost] {
        let tensor = tensor_in(&gpu, memory, &[1.0_f32, 2.0]);
        let add = gpu.sequence(Op::dispatch(&gpu.algorithm(Algorithm::new(add_one()).bind(&tensor)).unwrap())).unwrap();
        tensor.map(|values| values[1] = 20.0).unwrap();
        add.submit().unwrap();
        assert_eq!(tensor.map(|values| values.to_vec()).unwrap(), [2.0, 21.0]);
        fails_with(tensor.map(|_| tensor.read()).unwrap(), &["inside one of its own closures"]);
    }
    assert_eq!(gpu.stats().unwrap().transfers, 0);
    fails_with(gpu.zeros::<f32>(1).unwrap().map(|_| ()), &["can be mapped", "Device memory"]);
}

#[test]
fn scratch_carries_values_within_a_tick_only() {
    let gpu = manager_with(Options::default().poison_scratch(true));
    let scratch = gpu.add_tensor::<i32>(Tensor::zeros::<i32>(2).with_memory(Memory::Scratch)).unwrap();
    let out = gpu.zeros::<i32>(2).unwrap();
    gpu.eval(Sequence::new().fill(&scratch, 4).copy(&scratch, &out)).unwrap();
    assert_eq!(out.read().unwrap(), [4, 4]);
    gpu.eval(Op::copy(&scratch, &out)).unwrap();
    assert_eq!(out.read().unwrap(), [-1, -1]);
    fails_with(scratch.read(), &["scratch"]);
    fails_with(gpu.add_tensor::<i32>(Tensor::new(&[1]).with_memory(Memory::Scratch)), &["initial data"]);
}

#[test]
fn resizing_keeps_the_data_and_algorithms_follow() {
    let gpu = manager_with(Options::default().memory_budget(1 << 20));
    for memory in READABLE {
        let tensor = tensor_in(&gpu, memory, &[1.0_f32, 2.0]);
        let add = gpu.sequence(Op::dispatch(&gpu.algorithm(Algorithm::new(add_one()).bind(&tensor)).unwrap())).unwrap();
        add.submit().unwrap();
        tensor.resize([2, 200]).unwrap();
        tensor.write_at(1, &[30.0]).unwrap();
        add.eval().unwrap();
        assert_eq!(tensor.read().unwrap(), [&[3.0, 31.0][..], &[1.0; 398]].concat(), "{memory:?}");
        fails_with(tensor.resize(1 << 20), &["budget"]);
        assert_eq!(tensor.shape(), [2, 200]);
        tensor.resize(1).unwrap();
        tensor.resize(2).unwrap();
        assert_eq!(tensor.read().unwrap(), [3.0, 0.0], "{memory:?}");
    }
    assert_eq!(gpu.stats().unwrap().pipelines, 1);
}

#[test]
fn a_tensor_larger_than_staging_memory_goes_both_ways() {
    let gpu = manager();
    let mut values = vec![0_u8; 300 << 20];
    values.iter_mut().step_by(4093).zip((1..=251).cycle()).for_each(|(value, mark)| *value = mark);
    let (given, written) = (gpu.tensor(&values).unwrap(), gpu.zeros::<u8>(values.len() as u64).unwrap());
    written.write(&values).unwrap();
    gpu.eval(Sequence::new().swap(&given, &written).download([&given])).unwrap();
    assert_eq!(gpu.stats().unwrap().bytes_downloaded, 300 << 20);
    assert!(given.read().unwrap() == values && written.read().unwrap() == values);
    assert!(gpu.memory_usage().unwrap().staging_bytes <= 256 << 20);
}

#[test]
fn a_download_waits_for_first_values_that_found_no_staging_memory() {
    let gpu = manager();
    let _weights = gpu.add_tensor::<u32>(Tensor::new(&vec![1_u32; 56 << 20]).with_memory(Memory::DeviceOnly)).unwrap();
    let x = gpu.tensor(&vec![7_u32; 1 << 20]).unwrap();
    gpu.eval(Op::download([&x])).unwrap();
    assert_eq!(x.read_range(0..2).unwrap(), [7, 7]);
}

#[test]
fn a_resize_has_the_room_of_what_was_just_destroyed() {
    let gpu = manager_with(Options::default().memory_budget(4096));
    let (a, b) = (gpu.zeros::<f32>(768).unwrap(), gpu.zeros::<f32>(1).unwrap());
    gpu.finish().unwrap();
    gpu.destroy(&a).unwrap();
    b.resize(512).unwrap();
    assert_eq!(b.len(), 512);
}

const MEBI: usize = 1 << 20;

#[test]
fn writes_that_nothing_can_see_do_not_pile_up() {
    for memory in [Memory::Device, Memory::DeviceOnly] {
        let gpu = manager();
        let [tensor, early] = [(); 2].map(|()| tensor_in(&gpu, memory, &vec![0_u32; MEBI]));
        let copy = gpu.sequence(Op::copy(&tensor, &early)).unwrap();
        let mut ticket = None;
        for round in 1..=150 {
            tensor.write(&vec![round; MEBI]).unwrap();
            if round == 75 {
                ticket = Some(gpu.submit(&copy).unwrap());
            }
        }
        tensor.write_at(1, &vec![7; MEBI - 1]).unwrap();
        ticket.unwrap().wait().unwrap();
        let expected = [vec![150], vec![7; MEBI - 1]].concat();
        assert!(tensor.read().unwrap() == expected && on_device(&gpu, &tensor) == expected);
        assert!(early.read().unwrap() == vec![75; MEBI]);
        // Of 600 MiB, only what fitted in staging memory was kept on each side of the run.
        let uploaded = gpu.stats().unwrap().bytes_uploaded;
        assert!(uploaded < 260 << 20, "{uploaded}");
    }
}

#[test]
fn writes_that_overlap_in_part_are_sent_before_they_pile_up() {
    let gpu = manager();
    let tensor = gpu.zeros::<u32>(MEBI as u64 + 60).unwrap();
    let before = gpu.stats().unwrap().submits;
    for first in 0..=60 {
        tensor.write_at(first.into(), &vec![first; MEBI]).unwrap();
    }
    assert!(gpu.stats().unwrap().submits > before);
    assert!(on_device(&gpu, &tensor) == [(0..60).collect(), vec![60; MEBI]].concat());
}
