//! The scheduling cases through tickgraph's public API.

use anyhow::{Result, ensure};
use tickgraph::bevy_ecs::prelude::{Entity, World};
use tickgraph::{
    Algorithm, EveryTick, GpuWorld, Manager, Memory, Op, Options, Sequence, SequenceHandle, Shader, Tensor,
    TensorHandle,
};

use super::contest::Contestant;
use super::{Chains, WIDTH, check_all, check_ramps, ramp};

pub const ADD_ONE: &str = include_str!("../../../shaders/add_one.comp");
pub const STREAM: &str = include_str!("../../shaders/stream.comp");
const NAME: &str = "tickgraph";

pub fn roundtrip(gpu: &Manager, memory: Memory) -> Result<Contestant> {
    let tensor = gpu.add_tensor::<f32>(Tensor::zeros::<f32>(WIDTH as u64).with_memory(memory))?;
    let add = gpu.algorithm(Algorithm::new(Shader::glsl(ADD_ONE)).bind(&tensor))?;
    let sequence = gpu.sequence(Sequence::new().upload([&tensor]).dispatch(&add).download([&tensor]))?;
    let step = move |values: &mut Vec<f32>| {
        tensor.write(values)?;
        sequence.eval()?;
        Ok(tensor.read_into(values)?)
    };
    Ok(Contestant::new(NAME, ramp(), step, |values, steps| check_ramps(values, steps)))
}

/// A chain of one link goes in one sequence with the others; longer ones are given chain by chain.
pub fn chains(gpu: &Manager, Chains { count, length }: Chains) -> Result<Contestant> {
    let shader = Shader::glsl(ADD_ONE);
    let tensors = (0..count).map(|_| gpu.tensor(&ramp())).collect::<Result<Vec<_>, _>>()?;
    let adds = tensors
        .iter()
        .map(|tensor| gpu.algorithm(Algorithm::new(shader.clone()).bind(tensor)))
        .collect::<Result<Vec<_>, _>>()?;
    let ops: Vec<_> = adds.iter().flat_map(|add| std::iter::repeat_n(Op::dispatch(add), length)).collect();
    let groups = ops.chunks(if length == 1 { count } else { length });
    let sequences =
        groups.map(|ops| gpu.sequence(ops.iter().cloned().collect::<Sequence>())).collect::<Result<Vec<_>, _>>()?;
    let gpu = gpu.clone();
    let check =
        move |_: &mut (), steps| tensors.iter().try_for_each(|tensor| check_ramps(&tensor.read()?, steps * length));
    Ok(Contestant::new(NAME, (), move |()| Ok(gpu.eval_all(&sequences)?), check))
}

/// The wide case, with its first tensor written by the host before each run.
pub fn wide_with_write(gpu: &Manager, count: usize) -> Result<Contestant> {
    let shader = Shader::glsl(ADD_ONE);
    let first = ramp();
    let tensors = (0..count).map(|_| gpu.tensor(&first)).collect::<Result<Vec<_>, _>>()?;
    let adds = tensors
        .iter()
        .map(|tensor| gpu.algorithm(Algorithm::new(shader.clone()).bind(tensor)))
        .collect::<Result<Vec<_>, _>>()?;
    let sequence = gpu.sequence(adds.iter().map(Op::dispatch).collect::<Sequence>())?;
    let step = move |tensors: &mut Vec<TensorHandle<f32>>| {
        tensors[0].write(&first)?;
        Ok(sequence.eval()?)
    };
    let check = |tensors: &mut Vec<TensorHandle<f32>>, steps| {
        check_ramps(&tensors[0].read()?, 1)?;
        tensors[1..].iter().try_for_each(|tensor| check_ramps(&tensor.read()?, steps))
    };
    Ok(Contestant::new(NAME, tensors, step, check))
}

pub fn stream(gpu: &Manager, bytes: u64) -> Result<Contestant> {
    let (tensor, sequence) = streaming(gpu, bytes, 1)?;
    Ok(Contestant::new(NAME, (), move |()| Ok(sequence.eval()?), move |(), steps| check_all(&tensor.read()?, steps)))
}

/// A tensor of zeros, and a sequence that adds 1 to it `passes` times.
pub fn streaming(gpu: &Manager, bytes: u64, passes: usize) -> Result<(TensorHandle<f32>, SequenceHandle)> {
    let tensor = gpu.add_tensor(Tensor::zeros::<f32>(bytes / 4).with_memory(Memory::DeviceOnly))?;
    let add = gpu.algorithm(Algorithm::new(Shader::glsl(STREAM)).bind(&tensor).workgroups((bytes / 4096) as u32))?;
    Ok((tensor, gpu.sequence(std::iter::repeat_n(Op::dispatch(&add), passes).collect::<Sequence>())?))
}

pub fn churn(options: &Options, count: usize) -> Result<Contestant> {
    let (shader, first) = (Shader::glsl(ADD_ONE), ramp());
    let cycle = move |world: &mut World, checked: bool| {
        let tensors: Vec<_> = (0..count).map(|_| world.spawn(Tensor::new(&first)).id()).collect();
        let adds: Vec<_> =
            tensors.iter().map(|tensor| world.spawn(Algorithm::new(shader.clone()).bind(tensor)).id()).collect();
        let sequence = world.spawn(adds.iter().map(Op::dispatch).collect::<Sequence>()).id();
        let ticket = world.gpu()?.run(sequence)?;
        world.gpu()?.wait(&ticket)?;
        if checked {
            tensors.iter().try_for_each(|tensor| check_ramps(&world.gpu()?.read(tensor)?, 1))?;
        }
        for entity in tensors.into_iter().chain(adds).chain([sequence]) {
            world.despawn(entity);
        }
        world.gpu()?.tick()?;
        world.clear_trackers();
        ensure!(world.gpu()?.memory_usage().bytes == 0, "the tensors were not freed");
        Ok(())
    };
    let unchecked = cycle.clone();
    Ok(Contestant::new(
        NAME,
        new_world(options)?,
        move |world| unchecked(world, false),
        move |world, _| cycle(world, true),
    ))
}

pub fn manager_churn(gpu: &Manager, count: usize) -> Contestant {
    let (shader, first) = (Shader::glsl(ADD_ONE), ramp());
    let cycle = move |gpu: &Manager, checked: bool| {
        let tensors = (0..count).map(|_| gpu.tensor(&first)).collect::<Result<Vec<_>, _>>()?;
        let adds = tensors
            .iter()
            .map(|tensor| gpu.algorithm(Algorithm::new(shader.clone()).bind(tensor)))
            .collect::<Result<Vec<_>, _>>()?;
        gpu.eval(adds.iter().map(Op::dispatch).collect::<Sequence>())?;
        if checked {
            tensors.iter().try_for_each(|tensor| check_ramps(&tensor.read()?, 1))?;
        }
        gpu.destroy_all(&adds)?;
        gpu.destroy_all(&tensors)?;
        drop((adds, tensors));
        // This lets go of the memory now, and not in the next step.
        gpu.memory_usage()?;
        Ok(())
    };
    let unchecked = cycle.clone();
    Contestant::new(
        "tickgraph's Manager",
        gpu.clone(),
        move |gpu| unchecked(gpu, false),
        move |gpu, _| cycle(gpu, true),
    )
}

/// One every-tick dispatch, beside `idle` tensors, algorithms and sequences that never run.
pub fn steady_tick(options: &Options, idle: usize) -> Result<Contestant> {
    let (mut world, shader) = (new_world(options)?, Shader::glsl(ADD_ONE));
    let mut spawn_three = || {
        let tensor = world.spawn(Tensor::new(&ramp())).id();
        let add = world.spawn(Algorithm::new(shader.clone()).bind(tensor)).id();
        (tensor, world.spawn(Sequence::new().dispatch(add)).id())
    };
    let spawned: Vec<(Entity, Entity)> = (0..=idle.div_ceil(3)).map(|_| spawn_three()).collect();
    let (tensor, sequence) = spawned[0];
    world.gpu()?.settle()?;
    world.gpu()?.finish()?;
    world.entity_mut(sequence).insert(EveryTick);
    let step = |world: &mut World| {
        let mut gpu = world.gpu()?;
        gpu.tick()?;
        Ok(gpu.finish()?)
    };
    let check = move |world: &mut World, steps| check_ramps(&world.gpu()?.read(tensor)?, steps);
    Ok(Contestant::new(&format!("beside {idle} idle entities"), world, step, check))
}

/// The wide case as an ECS has it: each of `count` dispatches is an every-tick sequence of its own. With
/// `writes`, the host writes the first tensor before each tick.
pub fn every_tick(options: &Options, count: usize, writes: bool) -> Result<Contestant> {
    let (mut world, shader) = (new_world(options)?, Shader::glsl(ADD_ONE));
    let tensors: Vec<_> = (0..count).map(|_| world.spawn(Tensor::new(&ramp())).id()).collect();
    for tensor in &tensors {
        let add = world.spawn(Algorithm::new(shader.clone()).bind(tensor)).id();
        world.spawn((Sequence::new().dispatch(add), EveryTick));
    }
    let written = tensors[0];
    let first = ramp();
    let step = move |world: &mut World| {
        let mut gpu = world.gpu()?;
        if writes {
            gpu.write(written, &first)?;
        }
        gpu.tick_waiting()?;
        Ok(gpu.finish()?)
    };
    let check = move |world: &mut World, steps| {
        check_ramps(&world.gpu()?.read(written)?, if writes { 1 } else { steps })?;
        tensors[1..].iter().try_for_each(|tensor| check_ramps(&world.gpu()?.read(tensor)?, steps))
    };
    Ok(Contestant::new("as every-tick sequences", world, step, check))
}

pub fn logistic_regression(gpu: &Manager) -> Result<Contestant> {
    const XI: [f32; 5] = [0.0, 1.0, 1.0, 1.0, 1.0];
    const Y: [f32; 5] = [0.0, 0.0, 0.0, 1.0, 1.0];
    const FIRST: [f32; 3] = [0.001, 0.001, 0.0];
    let (xi, xj, y) = (gpu.tensor(&XI)?, gpu.tensor(&Y)?, gpu.tensor(&Y)?);
    let (w, b) = (gpu.zeros::<f32>(2)?, gpu.zeros::<f32>(1)?);
    let [dwi, dwj, db, loss] = [gpu.zeros::<f32>(5)?, gpu.zeros(5)?, gpu.zeros(5)?, gpu.zeros(5)?];
    let gradient =
        Algorithm::new(Shader::glsl(include_str!("../../../shaders/logistic_gradient.comp"))).constant("SAMPLES", 5);
    let gradient = gpu.algorithm(gradient.bind_all([&xi, &xj, &y, &w, &dwi, &dwj, &b, &db, &loss]))?;
    let sequence =
        gpu.sequence(Sequence::new().upload([&w, &b]).dispatch(&gradient).download([&dwi, &dwj, &db, &loss]))?;

    let step = move |model: &mut [f32; 3]| {
        w.write(&model[..2])?;
        b.write(&model[2..])?;
        sequence.eval()?;
        for (parameter, gradient) in model.iter_mut().zip([&dwi, &dwj, &db]) {
            *parameter -= 0.1 * gradient.read()?.iter().sum::<f32>();
        }
        Ok(())
    };
    let check = |model: &mut [f32; 3], steps| {
        let mut expected = FIRST.map(f64::from);
        for _ in 0..steps {
            let before = expected;
            for (xi, y) in XI.map(f64::from).into_iter().zip(Y.map(f64::from)) {
                let error = 1.0 / (1.0 + (-(before[0] * xi + before[1] * y + before[2])).exp()) - y;
                expected
                    .iter_mut()
                    .zip([xi, y, 1.0])
                    .for_each(|(parameter, feature)| *parameter -= 0.1 * error * feature / 5.0);
            }
        }
        ensure!(
            model.iter().zip(expected).all(|(&got, want)| (f64::from(got) - want).abs() < 1e-3),
            "{model:?} is not {expected:?}"
        );
        Ok(())
    };
    Ok(Contestant::new(NAME, FIRST, step, check))
}

pub fn new_world(options: &Options) -> Result<World> {
    let mut world = World::new();
    tickgraph::install(&mut world, options.clone())?;
    Ok(world)
}
