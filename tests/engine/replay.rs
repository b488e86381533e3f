//! What steady ticks cost, counted and never timed.

use tickgraph::{Algorithm, Dispatch, EveryTick, Fusion, Op, Options, Sequence, Shader, Stats, Tensor};

use crate::support::{add_one, glsl, manager, manager_with, world, world_with};

#[test]
fn a_steady_tick_records_and_allocates_nothing() {
    // By default, fused pipelines would arrive at any tick, which is then recorded again.
    [Fusion::Off, Fusion::Always].into_iter().for_each(check_steady_ticks);
}

fn check_steady_ticks(fusion: Fusion) {
    let mut world = world_with(Options::default().fusion(fusion));
    let [input, state, other] = [(); 3].map(|()| world.spawn(Tensor::zeros::<f32>(4)).id());
    let add = world.spawn(Algorithm::new(add_one()).bind(state)).id();
    world.spawn((Sequence::new().copy(input, state).dispatch(add).swap(state, other).download([other]), EveryTick));
    let mut gpu = world.gpu();
    let mut totals = Vec::new();
    for tick in 0..30 {
        gpu.write(input, &[tick as f32; 4]).unwrap();
        gpu.tick_waiting().unwrap();
        assert_eq!(gpu.read::<f32>(other).unwrap(), [tick as f32 + 1.0; 4]);
        totals.push((gpu.stats().recordings, gpu.memory_usage().allocations));
    }
    assert_eq!(totals[2], totals[29]);
    let Stats { ticks, submits, recordings, .. } = gpu.stats();
    assert_eq!((ticks, submits, recordings), (30, 30, 3), "the first tick, and one for each side of the swap");
}

#[test]
fn irregular_writes_do_not_record_a_long_sequence_again() {
    let gpu = manager_with(Options::default().fusion(Fusion::Always));
    let tensor = gpu.zeros::<f32>(64).unwrap();
    let add = gpu.algorithm(Algorithm::new(add_one()).bind(&tensor)).unwrap();
    let long = gpu.sequence(std::iter::repeat_n(Op::dispatch(&add), 100).collect::<Sequence>()).unwrap();
    long.eval().unwrap();
    for index in 0..5 {
        tensor.write_at(index, &[0.0]).unwrap();
        long.eval().unwrap();
    }
    let before = gpu.stats().unwrap().recordings;
    long.eval().unwrap();
    assert_eq!(gpu.stats().unwrap().recordings, before, "the runs have a recording of their own");
    assert_eq!(tensor.read_range(0..6).unwrap(), [600.0, 500.0, 400.0, 300.0, 200.0, 700.0]);
}

#[test]
fn a_thousand_algorithms_share_a_pipeline_and_their_transfers_are_gathered() {
    let mut world = world();
    let tensors: Vec<_> = (0..1000).map(|index| world.spawn(Tensor::new(&[index as f32; 3])).id()).collect();
    let adds: Sequence =
        tensors.iter().map(|tensor| Op::dispatch(world.spawn(Algorithm::new(add_one()).bind(tensor)).id())).collect();
    let sequence = world.spawn(adds.download(&tensors)).id();
    let mut gpu = world.gpu();
    gpu.run(sequence).unwrap();
    gpu.tick_waiting().unwrap();
    assert!((0..1000).all(|index| gpu.read::<f32>(tensors[index]).unwrap() == [index as f32 + 1.0; 3]));
    let Stats { pipelines, submits, transfers, bytes_uploaded, bytes_downloaded, .. } = gpu.stats();
    assert_eq!((pipelines, submits, transfers, bytes_uploaded, bytes_downloaded), (1, 1, 2, 12_000, 12_000));
}

#[test]
fn constants_workgroups_bindings_and_operations_change_with_no_new_pipeline() {
    let gpu = manager();
    let add = glsl(
        "layout(binding = 0) buffer Values { int values[]; };
         layout(push_constant) uniform Knobs { int amount; };
         void main() { values[gl_WorkGroupID.x] += amount; }",
    );
    let (a, b) = (gpu.zeros::<i32>(3).unwrap(), gpu.zeros::<i32>(3).unwrap());
    let add = gpu.algorithm(Algorithm::new(add).bind(&a).push("amount", 1)).unwrap();
    let sequence = Sequence::new().dispatch(&add).dispatch(Dispatch::new(&add).push("amount", 10).workgroups(2));
    let sequence = gpu.sequence(sequence).unwrap();
    sequence.eval().unwrap();
    add.update(|it| it.bind_to("values", &b).push(0, 5).workgroups(1)).unwrap();
    sequence.eval().unwrap();
    assert!(add.update(|it| it.push("amount", 0.5)).is_err());
    sequence.record(Op::dispatch(Dispatch::new(&add).workgroups(3))).unwrap().eval().unwrap();
    sequence.clear().unwrap();
    let dispatches = gpu.stats().unwrap().dispatches;
    sequence.eval().unwrap();
    assert_eq!((a.read().unwrap(), b.read().unwrap()), (vec![11, 11, 1], vec![35, 25, 5]));
    assert_eq!((gpu.stats().unwrap().pipelines, gpu.stats().unwrap().dispatches), (1, dispatches));
}

#[test]
fn spirv_and_pipelines_are_cached_on_disk_until_the_file_changes() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("set.comp");
    let run = |value: u32| {
        std::fs::write(
            &path,
            format!("#version 450\nlayout(binding = 0) buffer V {{ uint v; }}; void main() {{ v = {value}; }}"),
        )
        .unwrap();
        let gpu = manager_with(Options::default().cache_dir(Some(dir.path().join("cache"))).gather_transfers(false));
        let tensor = gpu.zeros::<u32>(1).unwrap();
        gpu.eval(Op::dispatch(&gpu.algorithm(Algorithm::new(Shader::file(&path)).bind(&tensor)).unwrap())).unwrap();
        assert_eq!(tensor.read().unwrap(), [value]);
        let stats = gpu.stats().unwrap();
        (stats.compiled_shaders, stats.cached_pipelines)
    };
    assert_eq!([run(1), run(1), run(2)], [(1, 0), (0, 1), (1, 0)]);
}
