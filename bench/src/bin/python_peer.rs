//! Rust's side of bench/python/compare.py. It times, checks and prints as contest.py there does.

use std::error::Error;
use std::time::{Duration, Instant};

use tickgraph::{Algorithm, GpuWorld, Manager, Op, Sequence, Shader};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const WIDTH: usize = 256;
const WARM_UP: Duration = Duration::from_millis(300);
const MEASURED: Duration = Duration::from_millis(700);
const ROUNDTRIPS_PER_BATCH: usize = 200;
const TICKS_PER_BATCH: usize = 2000;

fn main() -> Result {
    let gpu = Manager::new()?;
    println!("{}", gpu.device_info().ok_or("there is no device")?.name);
    let shader = Shader::glsl(include_str!("../../../shaders/add_one.comp"));
    let ramp: Vec<f32> = (0..WIDTH).map(|index| index as f32).collect();

    let tensor = gpu.zeros::<f32>(WIDTH as u64)?;
    let add = gpu.algorithm(Algorithm::new(shader.clone()).bind(&tensor))?;
    let sequence = gpu.sequence(Sequence::new().upload([&tensor]).dispatch(&add).download([&tensor]))?;
    let mut values = ramp.clone();
    let timed = measure(ROUNDTRIPS_PER_BATCH, || {
        for _ in 0..ROUNDTRIPS_PER_BATCH {
            tensor.write(&values)?;
            sequence.eval()?;
            tensor.read_into(&mut values)?;
        }
        Ok(())
    })?;
    report("roundtrip", "write, eval, read_into", &timed, &values)?;

    // The quickest way that Rust has: the world is borrowed once, and the host runs ahead of the device.
    let state = gpu.tensor(&ramp)?;
    let step = gpu.sequence(Op::dispatch(&gpu.algorithm(Algorithm::new(shader).bind(&state))?))?;
    let timed = measure(TICKS_PER_BATCH, || {
        gpu.with_world(|world| {
            let mut gpu = world.gpu()?;
            for _ in 0..TICKS_PER_BATCH {
                gpu.run(&step)?;
                gpu.tick_waiting()?;
            }
            gpu.finish()
        })?
    })?;
    report("tick", "run, tick_waiting", &timed, &state.read()?)
}

struct Timed {
    /// For a step, in each batch after the warm-up.
    microseconds: Vec<f64>,
    /// With those of the warm-up.
    all_steps: usize,
}

fn measure(steps: usize, mut batch: impl FnMut() -> tickgraph::Result) -> Result<Timed> {
    let mut timed = Timed { microseconds: Vec::new(), all_steps: 0 };
    for duration in [WARM_UP, MEASURED] {
        timed.microseconds.clear();
        let end = Instant::now() + duration;
        while timed.microseconds.len() < 3 || Instant::now() < end {
            let start = Instant::now();
            batch()?;
            timed.microseconds.push(start.elapsed().as_secs_f64() / steps as f64 * 1e6);
            timed.all_steps += steps;
        }
    }
    Ok(timed)
}

fn report(case: &str, way: &str, timed: &Timed, values: &[f32]) -> Result {
    if !values.iter().copied().eq((0..WIDTH).map(|index| (index + timed.all_steps) as f32)) {
        return Err(format!("the values are wrong after {} steps of the {case}", timed.all_steps).into());
    }
    println!(r#"{{"case": "{case}", "way": "{way}", "microseconds": {:?}}}"#, timed.microseconds);
    Ok(())
}
