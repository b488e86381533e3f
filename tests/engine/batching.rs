//! Dispatches of a level that share a pipeline become one, and each still sees only its own.

use tickgraph::testing::{NO_LIMITS, Testing};
use tickgraph::{
    Algorithm, AlgorithmHandle, Batching, EveryTick, Limits, Manager, Op, Options, Sequence, Tensor, TensorHandle,
    Uniform, Workgroups,
};

use crate::support::{add_one, glsl, manager, manager_with, skip, weakened_manager, world};

/// Every device that can batch has room for this many instances of the shaders here.
const FEW: usize = 9;

fn all_of(algorithms: &[AlgorithmHandle]) -> Sequence {
    algorithms.iter().map(Op::dispatch).collect()
}

/// Runs the algorithms, and gives the dispatches that the device got. The plan must have foretold them.
fn dispatches(gpu: &Manager, algorithms: &[AlgorithmHandle]) -> usize {
    let sequence = gpu.sequence(all_of(algorithms)).unwrap();
    let before = gpu.stats().unwrap().dispatches;
    sequence.eval().unwrap();
    let issued = (gpu.stats().unwrap().dispatches - before) as usize;
    let level = &gpu.plan([&sequence]).unwrap().levels[0];
    let saved: usize = level.groups.iter().map(|group| group.ops.len() - group.dispatches).sum();
    assert_eq!(issued, algorithms.len() - saved);
    issued
}

fn why_not(gpu: &Manager, algorithms: &[AlgorithmHandle]) -> String {
    let plan = gpu.plan([&gpu.sequence(all_of(algorithms)).unwrap()]).unwrap();
    plan.levels.last().unwrap().groups[0].unbatched.clone().expect("they are batched")
}

/// A tensor of `len(i)` times `i`, and an algorithm that adds 1 to it, for each `i`.
fn counters(gpu: &Manager, count: usize, len: fn(usize) -> usize) -> (Vec<TensorHandle<f32>>, Vec<AlgorithmHandle>) {
    let tensors: Vec<_> = (0..count).map(|i| gpu.tensor(&vec![i as f32; len(i)]).unwrap()).collect();
    let adds = tensors.iter().map(|tensor| gpu.algorithm(Algorithm::new(add_one()).bind(tensor)).unwrap()).collect();
    (tensors, adds)
}

fn assert_counted(tensors: &[TensorHandle<f32>], times: usize) {
    for (i, tensor) in tensors.iter().enumerate() {
        assert!(tensor.read().unwrap().iter().all(|&value| value == (i + times) as f32), "tensor {i}");
    }
}

fn limited(lower: impl FnOnce(&mut Limits)) -> Testing {
    let mut limits = NO_LIMITS;
    lower(&mut limits);
    Testing { limits: Some(limits), ..Testing::default() }
}

#[test]
fn a_thousand_dispatches_of_many_sizes_take_as_few_as_the_device_allows() {
    let gpu = manager();
    let (tensors, adds) = counters(&gpu, 1000, |i| 1 + i * 37 % 700);
    let limits = gpu.device_info().unwrap().limits;
    let room = (limits.storage_buffers.min(limits.resources) - 1).min(1024) as usize;
    assert_eq!(dispatches(&gpu, &adds), 1000_usize.div_ceil(room));
    assert_counted(&tensors, 1);
    assert_eq!(gpu.stats().unwrap().pipelines, 1);
}

#[test]
fn each_instance_has_its_own_ids_counts_length_and_push_constants() {
    let witness = glsl(
        "layout(local_size_x = 2, local_size_y = 3, local_size_z = 2) in;
         layout(binding = 0) buffer Seen { uint seen[]; };
         layout(push_constant) uniform Push { uint salts[2]; uvec3 more; };
         shared uint first;
         uint pack(uvec3 id) { return id.x | id.y << 8 | id.z << 16; }
         void note(uint at, uint value) { seen[at] = value; }
         void main() {
             if (gl_LocalInvocationIndex == 0) first = pack(gl_GlobalInvocationID);
             barrier();
             uvec3 size = gl_NumWorkGroups * gl_WorkGroupSize, id = gl_GlobalInvocationID;
             uint at = 6 * (id.x + size.x * (id.y + size.y * id.z));
             note(at, pack(gl_WorkGroupID));
             note(at + 1, pack(gl_NumWorkGroups));
             note(at + 2, pack(gl_LocalInvocationID) + gl_LocalInvocationIndex * 0x1000000);
             note(at + 3, seen.length());
             note(at + 4, salts[id.x % 2] + more.z);
             note(at + 5, first);
         }",
    );
    let pack = |id: [u32; 3]| id[0] | id[1] << 8 | id[2] << 16;
    let expected = |i: u32, counts: [u32; 3]| {
        let (local, mut seen) = ([2, 3, 2], Vec::new());
        let size: [u32; 3] = std::array::from_fn(|axis| counts[axis] * local[axis]);
        for nth in 0..size.iter().product() {
            let id = [nth % size[0], nth / size[0] % size[1], nth / size[0] / size[1]];
            let group: [u32; 3] = std::array::from_fn(|axis| id[axis] / local[axis]);
            let own: [u32; 3] = std::array::from_fn(|axis| id[axis] % local[axis]);
            let index = own[0] + 2 * (own[1] + 3 * own[2]);
            let len = 6 * size.iter().product::<u32>() + i;
            let first = pack(std::array::from_fn(|axis| group[axis] * local[axis]));
            let salt = [i, 100 * i][id[0] as usize % 2] + 10_000 * i;
            seen.extend([pack(group), pack(counts), pack(own) + (index << 24), len, salt, first]);
        }
        seen.extend((0..i).map(|_| 0));
        seen
    };

    let gpu = manager();
    let shapes: [fn(u32) -> [u32; 3]; 3] = [|_| [3, 2, 1], |_| [2, 1, 3], |i| [1 + i % 4, 1 + i % 3, 1 + i % 2]];
    for counts in shapes {
        let wanted: Vec<_> = (0..FEW as u32).map(|i| expected(i, counts(i))).collect();
        let tensors: Vec<_> = wanted.iter().map(|seen| gpu.zeros::<u32>(seen.len() as u64).unwrap()).collect();
        let algorithms = (0..).zip(&tensors).map(|(i, tensor): (u32, _)| {
            let algorithm = Algorithm::new(witness.clone()).bind(tensor).workgroups(counts(i));
            gpu.algorithm(algorithm.push("salts", [i, 100 * i]).push("more", [0, 0, 10_000 * i])).unwrap()
        });
        assert_eq!(dispatches(&gpu, &algorithms.collect::<Vec<_>>()), 1);
        assert_eq!(tensors.iter().map(|tensor| tensor.read().unwrap()).collect::<Vec<_>>(), wanted);
    }
}

#[test]
fn uniform_blocks_images_sets_and_shared_inputs_stay_with_their_instance() {
    let paint = glsl(
        "layout(constant_id = 0) const float GAIN = 1.0;
         layout(set = 0, binding = 0) uniform Params { float offset; };
         layout(set = 0, binding = 5) buffer Source { float source[]; };
         layout(set = 2, binding = 1, r32f) uniform image2D target;
         void main() {
             ivec2 at = ivec2(gl_WorkGroupID.xy);
             imageStore(target, at, vec4(GAIN * source[at.x] + offset + imageSize(target).x));
         }",
    );
    let gpu = manager();
    let source = gpu.tensor(&(0..FEW).map(|x| x as f32).collect::<Vec<_>>()).unwrap();
    let images: Vec<_> = (1..=FEW as u64)
        .map(|width| gpu.add_tensor::<f32>(Tensor::zeros::<f32>([2, width]).image_2d()).unwrap())
        .collect();
    let algorithms = (1..).zip(&images).map(|(width, image): (u32, _)| {
        let params = Uniform::new().set("offset", 100 * width);
        let algorithm = Algorithm::new(paint.clone()).constant("GAIN", 2).bind(params).bind(&source).bind(image);
        gpu.algorithm(algorithm.workgroups([width, 2])).unwrap()
    });
    let can_batch = gpu.device_info().unwrap().supports("shaderStorageImageArrayDynamicIndexing");
    assert_eq!(dispatches(&gpu, &algorithms.collect::<Vec<_>>()), if can_batch { 1 } else { FEW });
    for (width, image) in (1..).zip(&images) {
        let row: Vec<_> = (0..width).map(|x| (2 * x + 101 * width) as f32).collect();
        assert_eq!(image.read().unwrap(), row.repeat(2));
    }
}

#[test]
fn an_overrun_stays_within_its_own_view() {
    let overrun = glsl(
        "layout(local_size_x = 64) in;
         layout(binding = 0) buffer Values { uint values[]; };
         layout(push_constant) uniform Mark { uint mark; };
         void main() { values[gl_GlobalInvocationID.x] = mark; }",
    );
    let gpu = manager();
    if !gpu.device_info().unwrap().supports("robustBufferAccess2") {
        return skip("without robustBufferAccess2, an overrun may reach all of its tensor");
    }
    let all = gpu.zeros::<u32>(128 * FEW as u64).unwrap();
    let algorithms = (0..FEW as u64).map(|i| {
        let algorithm = Algorithm::new(overrun.clone()).bind(all.view(128 * i..128 * i + 64));
        gpu.algorithm(algorithm.push("mark", i + 1).workgroups(8)).unwrap()
    });
    assert_eq!(dispatches(&gpu, &algorithms.collect::<Vec<_>>()), 1);
    let expected: Vec<_> = (0..128 * FEW as u32).map(|at| if at % 128 < 64 { at / 128 + 1 } else { 0 }).collect();
    assert_eq!(all.read().unwrap(), expected);
}

#[test]
fn batches_are_split_to_fit_the_limits() {
    type Lowering = fn(&mut Limits);
    let cases: [(Lowering, usize); 4] = [
        (|limits| limits.storage_buffers = 8, 5),
        (|limits| limits.resources = 11, 3),
        (|limits| limits.workgroups[2] = 2, 15),
        (|limits| limits.workgroups[0] = 9, 10),
    ];
    for (lower, expected) in cases {
        let gpu = weakened_manager(Options::default().without_feature("VK_KHR_push_descriptor"), limited(lower));
        let (tensors, adds) = counters(&gpu, 30, |_| 3 * 256);
        assert_eq!(dispatches(&gpu, &adds), expected);
        assert_counted(&tensors, 1);
    }
}

#[test]
fn where_batching_is_off_or_the_device_does_not_allow_it_the_plan_says_why() {
    let dynamic = "shaderStorageBufferArrayDynamicIndexing";
    for (options, testing, reason) in [
        (Options::default().batching(Batching::Off), Testing::default(), "batching is off"),
        (Options::default().without_feature(dynamic), Testing::default(), dynamic),
        (Options::default(), limited(|limits| limits.storage_buffers = 2), "limit of 2 storage buffers"),
    ] {
        let gpu = weakened_manager(options, testing);
        let (tensors, adds) = counters(&gpu, FEW, |_| 5);
        assert_eq!(dispatches(&gpu, &adds), FEW);
        assert_counted(&tensors, 1);
        assert!(why_not(&gpu, &adds).contains(reason), "{}", why_not(&gpu, &adds));
    }
}

#[test]
fn where_it_would_not_pay_or_the_shader_does_not_allow_it_the_plan_says_why() {
    let gpu = manager();
    let (tensors, adds) = counters(&gpu, FEW, |_| 5);
    assert_eq!(dispatches(&gpu, &adds[..2]), 2);
    assert!(why_not(&gpu, &adds[..2]).contains("dispatches or more"));

    let each = |algorithm: &dyn Fn(&TensorHandle<f32>) -> Algorithm| -> Vec<_> {
        tensors.iter().map(|tensor| gpu.algorithm(algorithm(tensor)).unwrap()).collect()
    };
    let mut large = each(&|tensor| Algorithm::new(add_one()).bind(tensor).workgroups(2000));
    assert!(why_not(&gpu, &large).contains("workgroups each"));
    let (small_tensors, small) = counters(&gpu, FEW, |_| 5);
    large.extend(small);
    assert_eq!(dispatches(&gpu, &large), FEW + 1);
    assert_counted(&small_tensors, 1);

    let counts = gpu.tensor(&[1_u32, 1, 1]).unwrap();
    let indirect = each(&|tensor| Algorithm::new(add_one()).bind(tensor).workgroups(Workgroups::indirect(&counts)));
    assert!(why_not(&gpu, &indirect).contains("on the device"));

    let array = glsl("layout(binding = 0) buffer B { float at[]; } many[1]; void main() { many[0].at[0] = 7.0; }");
    let arrays = each(&|tensor| Algorithm::new(array.clone()).bind(tensor).workgroups(1));
    assert_eq!(dispatches(&gpu, &arrays), FEW);
    assert!(why_not(&gpu, &arrays).contains("an array of descriptors"));
    assert!(tensors.iter().all(|tensor| tensor.read().unwrap()[0] == 7.0));
}

#[test]
fn sequences_batch_with_each_other_level_by_level_and_through_swaps() {
    let gpu = manager();
    let ((tensors, adds), (twins, _)) = (counters(&gpu, FEW, |_| 300), counters(&gpu, FEW, |_| 300));
    let chain = |i: usize| Sequence::new().dispatch(&adds[i]).dispatch(&adds[i]).swap(&tensors[i], &twins[i]);
    let chains: Vec<_> = (0..FEW).map(|i| gpu.sequence(chain(i)).unwrap()).collect();
    for _ in 0..5 {
        gpu.eval_all(&chains).unwrap();
    }
    assert_eq!(gpu.stats().unwrap().dispatches, 5 * 2);
    assert_counted(&tensors, 4);
    assert_counted(&twins, 6);
}

#[test]
fn timed_operations_keep_a_time_each() {
    let gpu = manager_with(Options::default().batching(Batching::Always));
    let (tensors, adds) = counters(&gpu, FEW, |_| 5);
    let sequence = gpu.sequence(all_of(&adds).timed()).unwrap();
    sequence.eval().unwrap();
    assert_eq!((gpu.stats().unwrap().dispatches, sequence.timings().unwrap().operations().len()), (FEW as u64, FEW));
    assert_counted(&tensors, 1);
}

#[test]
fn a_tick_does_not_wait_for_the_batched_pipeline_and_takes_it_up_later() {
    let mut world = world();
    let tensors: Vec<_> = (0..FEW).map(|_| world.spawn(Tensor::zeros::<f32>(5)).id()).collect();
    let sequences: Vec<_> = (tensors.iter())
        .map(|tensor| {
            let add = world.spawn(Algorithm::new(add_one()).bind(tensor)).id();
            world.spawn((Sequence::new().dispatch(add), EveryTick)).id()
        })
        .collect();
    let mut gpu = world.gpu();
    gpu.settle().unwrap();
    gpu.finish().unwrap();
    let tick = |gpu: &mut tickgraph::Gpu| {
        let before = gpu.stats();
        assert!(!gpu.tick().unwrap().skipped);
        gpu.finish().unwrap();
        (gpu.stats().dispatches - before.dispatches, gpu.stats().recordings - before.recordings)
    };
    let first = tick(&mut gpu);
    // Planning waits for the pipeline. The first tick is unlikely to have had it, but may have.
    gpu.plan(&sequences).unwrap();
    assert_eq!([tick(&mut gpu), tick(&mut gpu)], [(1, u64::from(first.0 > 1)), (1, 0)]);
    assert!(tensors.iter().all(|tensor| gpu.read::<f32>(tensor).unwrap() == [3.0; 5]));
}
