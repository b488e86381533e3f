//! Times Circles beside hand-written CUDA, from the same agents, and checks a step of each against brute force.
//!
//! `same kernel` is CUDA's kernel in GLSL. The other two run the example, which shares an agent's walk between two.
//!
//!     cargo run --release -p tickgraph-bench --bin circles [WIDTH...]

#[path = "../../../tests/agents/brute_force.rs"]
mod brute_force;
#[path = "../scheduling/cuda.rs"]
mod cuda;
#[path = "../../../examples/circles/model.rs"]
mod model;

use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, ensure};
use model::{Circles, RADIUS};
use tickgraph::ops::NeighbourGrid;
use tickgraph::{Algorithm, AlgorithmHandle, Fusion, Manager, Op, Options, Sequence, Shader};

const STEPS: u32 = 200;
const ROUNDS: usize = 3;
/// A GPU that has idled runs at a fraction of its clock at first.
const WARM_UP: Duration = Duration::from_millis(300);
/// The pairs of agents that a check looks at.
const CHECKED_PAIRS: usize = 50_000_000;
/// The width at which FLAME GPU 2 publishes the mean number of agents in 27 cells, and that number.
const PUBLISHED: (u16, f64) = (100, 204.5);

fn main() -> Result<()> {
    let widths = std::env::args().skip(1).map(|width| width.parse()).collect::<Result<Vec<u16>, _>>();
    let widths = Some(widths.context("a WIDTH is a number")?).filter(|widths| !widths.is_empty());
    let (gpu, peer) = (open()?, cuda::build(include_str!("../../peers/circles.cu"), &["--use_fast_math"])?);
    let device = gpu.device_info().context("no device")?;
    println!(
        "{}, {}: µs a step over {STEPS} steps, with a submit for each and with one for all",
        device.name, device.driver
    );
    println!("   agents  contestant         each       all  bytes an agent  in 27 cells");

    for width in widths.unwrap_or(vec![22, 100, 216]) {
        ensure!(width > 0, "a WIDTH must be above 0");
        let circles = Circles::new(&gpu, width, false)?;
        let start = circles.agents.read()?;
        let agents = start.len() / 4;
        let step = same_kernel(&gpu, &circles, width)?;
        let steps = |steps| (0..steps).flat_map(|_| &step).map(Op::dispatch).collect::<Sequence>();
        gpu.eval(steps(1))?;
        check("same kernel", &start, &circles.agents.read()?)?;
        let [each, all] = time(&gpu, &circles, steps)?;
        println!("{agents:9}  {:13} {each:9.1} {all:9.1}", "same kernel");
        if let Some(peer) = &peer {
            let [each, all] = time_cuda(peer, width, &start)?;
            println!("{agents:9}  {:13} {each:9.1} {all:9.1}", "CUDA");
        }

        for (name, deterministic) in [("tickgraph", false), ("deterministic", true)] {
            // With a device of its own, the peak of memory is this model's.
            let gpu = open()?;
            let circles = Circles::new(&gpu, width, deterministic)?;
            gpu.eval(circles.steps(1))?;
            check(name, &start, &circles.agents.read()?)?;

            circles.restart()?;
            let crowd = circles.mean_crowd(STEPS)?;
            let [each, all] = time(&gpu, &circles, |steps| circles.steps(steps))?;
            let bytes = gpu.memory_usage()?.peak_bytes as f64 / agents as f64;
            println!("{agents:9}  {name:13} {each:9.1} {all:9.1} {bytes:15.1} {crowd:12.2}");
            ensure!(width != PUBLISHED.0 || (crowd - PUBLISHED.1).abs() <= 0.5, "{} is published", PUBLISHED.1);
        }
    }
    Ok(())
}

/// Fused pipelines are waited for, so that no timed step comes before them.
fn open() -> Result<Manager> {
    Ok(Manager::with_options(Options::default().fusion(Fusion::Always))?)
}

/// The sort and the walk of a step, with one invocation for each agent and CUDA's size of workgroup.
fn same_kernel(gpu: &Manager, circles: &Circles, width: u16) -> Result<[AlgorithmHandle; 2]> {
    const LOCAL: u64 = 128;
    let cells = NeighbourGrid::new([(f32::from(width) / RADIUS).ceil() as u32; 3], RADIUS).deterministic(false);
    let mut sort = Algorithm::operator(cells).bind(&circles.agents);
    let grid = gpu.add_output::<u32>(&mut sort, "grid")?;
    let sorted = gpu.add_output::<f32>(&mut sort, "sorted")?;

    let shader = Shader::glsl(include_str!("../../shaders/circles.comp"));
    let shader = shader.define("RADIUS", format!("{RADIUS:?}")).define("LOCAL", LOCAL);
    let groups = u64::from(width).pow(3).div_ceil(LOCAL) as u32;
    let rows = groups.div_ceil(65_535);
    let walk = Algorithm::new(shader).bind_all([circles.agents.id(), grid.id(), sorted.id()]);
    Ok([gpu.algorithm(sort)?, gpu.algorithm(walk.workgroups([groups.div_ceil(rows), rows]))?])
}

fn check(contestant: &str, before: &[f32], after: &[f32]) -> Result<()> {
    let samples = (CHECKED_PAIRS / (before.len() / 4)).max(8);
    brute_force::check_step(before, after, samples).map_err(Error::msg).context(format!("{contestant} is wrong"))
}

/// The median microseconds of a step, with a submit for each and with one for all.
fn time(gpu: &Manager, circles: &Circles, steps: impl Fn(u32) -> Sequence) -> Result<[f64; 2]> {
    let (one, all) = (gpu.sequence(steps(1))?, gpu.sequence(steps(STEPS))?);
    one.eval()?;
    all.eval()?;
    let warming = Instant::now();
    while warming.elapsed() < WARM_UP {
        circles.restart()?;
        all.eval()?;
    }
    let median = |sequence: &tickgraph::SequenceHandle, submits: u32| -> Result<f64> {
        let mut times = [Duration::ZERO; ROUNDS];
        for time in &mut times {
            circles.restart()?;
            let start = Instant::now();
            let mut tickets = Vec::new();
            for nth in 0..submits as usize {
                tickets.push(sequence.submit()?);
                // Runs that had to queue would share a submit.
                nth.checked_sub(2).map_or(Ok(()), |earlier| tickets[earlier].wait())?;
            }
            tickets.iter().try_for_each(|ticket| ticket.wait())?;
            *time = start.elapsed();
        }
        Ok(times.select_nth_unstable(ROUNDS / 2).1.as_secs_f64() * 1e6 / f64::from(STEPS))
    };
    Ok([median(&one, STEPS)?, median(&all, 1)?])
}

fn time_cuda(peer: &cuda::Program, width: u16, start: &[f32]) -> Result<[f64; 2]> {
    let dir = tempfile::tempdir()?;
    let [before, after] = ["before", "after"].map(|name| dir.path().join(name).display().to_string());
    std::fs::write(&before, bytemuck::cast_slice(start))?;
    let printed = peer.run(&[&width.to_string(), &STEPS.to_string(), &ROUNDS.to_string(), &before, &after])?;
    check("CUDA", start, &bytemuck::pod_collect_to_vec(&std::fs::read(after)?))?;
    let times = printed.lines().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    times.try_into().ok().context("the CUDA peer should print two times")
}
