//! Times the spline basis beside a stream of the same bytes, in turn, and checks every value against the CPU.
//!
//!     cargo run --release -p tickgraph-bench --bin spline [EDGES]

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use bytemuck::Pod;
use rand::{Rng, SeedableRng};
use tickgraph::half::f16;
use tickgraph::ops::{Spline, SplineBasis, cpu};
use tickgraph::{Algorithm, DType, Manager, Memory, Op, Sequence, SequenceHandle, Shader, Tensor, TensorHandle, View};

const DIMENSIONS: usize = 3;
const TERMS: usize = 27;
const ROUNDS: usize = 51;
/// A GPU that has idled, as while the host makes data, runs at a fraction of its clock at first.
const WARM_UP: Duration = Duration::from_millis(600);

/// Reads all of the input and writes all of both outputs, 16 bytes at a time, with next to no arithmetic.
const STREAM: &str = "#version 450
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer Input { uvec4 read[]; };
layout(binding = 1) writeonly buffer First { uvec4 first[]; };
layout(binding = 2) writeonly buffer Second { uvec4 second[]; };
void main() {
    uint i = (gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x) * 256 + gl_LocalInvocationID.x;
    uvec4 value = (i + uvec4(1, 2, 3, 4)) * uvec4(2654435761u, 2246822519u, 3266489917u, 668265263u);
    if (i < read.length()) value ^= read[i];
    if (i < first.length()) first[i] = value;
    if (i < second.length()) second[i] = value;
}";

fn main() -> Result<()> {
    let edges = std::env::args().nth(1).map_or(Ok(4_000_000), |edges| edges.parse()).context("EDGES is a number")?;
    ensure!(edges > 0 && edges % 8 == 0, "EDGES must be a multiple of 8, so that the stream moves whole vectors");
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let singles: Vec<f32> = (0..edges * DIMENSIONS).map(|_| random.random()).collect();
    let halves: Vec<_> = singles.iter().copied().map(f16::from_f32).collect();
    let operator = SplineBasis::new(Spline::new(2).open(5).closed(6).open(7));

    let gpu = Manager::new()?;
    let device = gpu.device_info().context("no device")?;
    println!("{}, {}: {edges} edges, {DIMENSIONS} dimensions, degree 2", device.name, device.driver);
    println!("type        MB   basis µs  stream µs  basis GB/s  stream GB/s  ratio");
    let (single_outputs, half_outputs) = (time(&gpu, &operator, &singles)?, time(&gpu, &operator, &halves)?);
    check(&operator, &singles, single_outputs, [1e-4, 1e-7])?;
    check(&operator, &halves, half_outputs, [1e-2, 1e-3])?;
    println!("every index equals the CPU's, and every value is within tolerance");
    Ok(())
}

type Outputs<T> = (TensorHandle<T>, TensorHandle<i32>);

/// Prints one row of the table.
fn time<T: Pod>(gpu: &Manager, operator: &SplineBasis, coordinates: &[T]) -> Result<Outputs<T>> {
    let (name, edges) = (DType::of::<T>().to_string(), coordinates.len() / DIMENSIONS);
    let pseudo = gpu.add_tensor::<T>(Tensor::new(coordinates).with_shape([edges as u64, DIMENSIONS as u64]))?;
    let shape = [edges as u64, TERMS as u64];
    let basis = gpu.add_tensor::<T>(Tensor::zeros::<T>(shape).with_memory(Memory::DeviceOnly))?;
    let index = gpu.add_tensor::<i32>(Tensor::zeros::<i32>(shape).with_memory(Memory::DeviceOnly))?;

    let tensors = [pseudo.id(), basis.id(), index.id()];
    let timed = |algorithm| gpu.sequence(Sequence::from(Op::dispatch(&gpu.algorithm(algorithm)?)).timed());
    let ours = timed(Algorithm::operator(operator.clone()).bind_all(tensors))?;
    let groups = index.len().div_ceil(4 * 256) as u32;
    let rows = groups.div_ceil(65_535);
    let stream = Algorithm::new(Shader::glsl(STREAM)).bind_all(tensors.map(|id| View::from(id).reinterpreted()));
    let stream = timed(stream.workgroups([groups.div_ceil(rows), rows]))?;

    // The stream goes first, so the values that are checked were written over its garbage.
    let [stream, ours] = medians([&stream, &ours])?;
    let bytes = (edges * (DIMENSIONS * size_of::<T>() + TERMS * (size_of::<T>() + 4))) as f64;
    let (megabytes, [rate, ceiling]) = (bytes / 1e6, [ours, stream].map(|time| bytes / time / 1e3));
    println!("{name:4} {megabytes:9.0} {ours:10.1} {stream:10.1} {rate:11.0} {ceiling:12.0} {:6.2}", ours / stream);
    Ok((basis, index))
}

/// The device's microseconds for each.
fn medians<const N: usize>(sequences: [&SequenceHandle; N]) -> Result<[f64; N]> {
    let start = Instant::now();
    while start.elapsed() < WARM_UP {
        sequences.iter().try_for_each(|sequence| sequence.eval())?;
    }
    let mut times = [(); N].map(|()| Vec::new());
    for _ in 0..ROUNDS {
        for (sequence, times) in sequences.iter().zip(&mut times) {
            sequence.eval()?;
            times.push(sequence.timings().context("the device has no timestamps")?.nanoseconds());
        }
    }
    Ok(times.map(|mut times| *times.select_nth_unstable(ROUNDS / 2).1 as f64 / 1e3))
}

fn check<T: Pod + Into<f32> + Sync>(
    operator: &SplineBasis,
    coordinates: &[T],
    (basis, index): Outputs<T>,
    [rtol, atol]: [f32; 2],
) -> Result<()> {
    let check_edges = |first: usize, coordinates: &[T]| {
        let widened: Vec<f32> = coordinates.iter().map(|&u| u.into()).collect();
        let pseudo = cpu::Array::new([(widened.len() / DIMENSIONS) as u64, DIMENSIONS as u64], widened)?;
        let (wanted, wanted_index) = cpu::spline_basis(operator, &pseudo)?;
        let elements = (first * TERMS) as u64..(first * TERMS + wanted.data().len()) as u64;
        ensure!(index.read_range(elements.clone())? == wanted_index.data(), "an index is wrong from edge {first} on");
        for (got, &wanted) in basis.read_range(elements)?.into_iter().map(T::into).zip(wanted.data()) {
            let is_near = (got - wanted).abs() <= atol.max(rtol * wanted);
            ensure!(is_near, "a basis value from edge {first} on is {got}, not {wanted}");
        }
        Ok(())
    };
    let edges_each = (coordinates.len() / DIMENSIONS).div_ceil(std::thread::available_parallelism()?.get());
    std::thread::scope(|scope| {
        let parts = coordinates.chunks(edges_each * DIMENSIONS).enumerate();
        let threads: Vec<_> =
            parts.map(|(nth, part)| scope.spawn(move || check_edges(nth * edges_each, part))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| anyhow!("a check panicked"))?)
    })
}
