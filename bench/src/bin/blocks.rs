//! Times sum, exclusive scan and a sort of pairs beside CUB's, in turn, and checks every result.
//!
//!     cargo run --release -p tickgraph-bench --bin blocks

#[path = "../scheduling/cuda.rs"]
mod cuda;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tickgraph::ops::{Reduce, Scan, Sort};
use tickgraph::{Algorithm, Manager, Sequence, SequenceHandle};

const ELEMENTS: u32 = 1 << 26;
const PAIRS: u32 = 1 << 24;
const CASES: [&str; 3] = ["sum", "scan", "sort"];
/// How often each side has its turn.
const TURNS: usize = 3;
const ROUNDS: usize = 51;
/// A GPU that has idled runs at a fraction of its clock at first.
const WARM_UP: Duration = Duration::from_millis(600);

/// The same random words as the peer has.
fn scrambled(position: u32) -> u32 {
    let product = (u64::from(position) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((product ^ product >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32) as u32
}

fn main() -> Result<()> {
    let peer = cuda::build(include_str!("../../peers/blocks.cu"), &[])?;
    let gpu = Manager::new()?;
    let device = gpu.device_info().context("no device")?;
    println!("{}, {}: {ELEMENTS} u32, {PAIRS} pairs", device.name, device.driver);

    let words: Vec<u32> = (0..ELEMENTS).map(scrambled).collect();
    let (x, positions) = (gpu.tensor(&words)?, gpu.tensor(&(0..PAIRS).collect::<Vec<_>>())?);
    let zeros = |len: u32| gpu.zeros::<u32>(u64::from(len));
    let (total, sums, keys, values) = (zeros(1)?, zeros(ELEMENTS)?, zeros(PAIRS)?, zeros(PAIRS)?);
    let sum = gpu.algorithm(Algorithm::operator(Reduce::sum()).bind_all([&x, &total]))?;
    let scan = gpu.algorithm(Algorithm::operator(Scan::exclusive()).bind_all([&x, &sums]))?;
    let sort = gpu.algorithm(Algorithm::operator(Sort::new()).bind_all([&keys, &values]))?;
    // The sort works in place, so each run first gets the unsorted pairs back. The keys go first, so that the
    // copy does not leave them in the cache.
    let unsort = Sequence::new().copy(x.view(0..PAIRS.into()), &keys).copy(&positions, &values);
    let sequences = [
        gpu.sequence(Sequence::new().dispatch(&sum).timed())?,
        gpu.sequence(Sequence::new().dispatch(&scan).timed())?,
        gpu.sequence(unsort.dispatch(&sort).timed())?,
    ];

    println!("case   tickgraph µs    CUB µs  ratio");
    for _ in 0..TURNS {
        let peer_lines = peer.as_ref().map(|peer| peer.run(&[])).transpose()?;
        for (case, sequence) in CASES.into_iter().zip(&sequences) {
            let ours = median_of_last_operation(sequence)?;
            match peer_lines.as_deref().map(|lines| peer_time(lines, case)).transpose()? {
                Some(theirs) => println!("{case:4} {ours:14.1} {theirs:9.1} {:6.2}", ours / theirs),
                None => println!("{case:4} {ours:14.1}"),
            }
        }
    }
    check_sums(&words, &sums.read()?, &total.read()?)?;
    check_sort(&words, &keys.read()?, &values.read()?)?;
    println!("every result is right");
    Ok(())
}

fn peer_time(lines: &str, case: &str) -> Result<f64> {
    let time = lines.lines().find_map(|line| line.strip_prefix(case));
    Ok(time.with_context(|| format!("the peer gave no time for {case}"))?.trim().parse()?)
}

/// In microseconds of the device.
fn median_of_last_operation(sequence: &SequenceHandle) -> Result<f64> {
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < ROUNDS {
        let is_warm = start.elapsed() > WARM_UP;
        sequence.eval()?;
        let timings = sequence.timings().context("the device has no timestamps")?;
        times.extend(timings.operations().last().filter(|_| is_warm).map(|operation| operation.nanoseconds));
    }
    times.sort_unstable();
    Ok(times[ROUNDS / 2] as f64 / 1e3)
}

fn check_sums(words: &[u32], sums: &[u32], total: &[u32]) -> Result<()> {
    let mut sum = 0_u32;
    for (position, (&word, &before)) in words.iter().zip(sums).enumerate() {
        ensure!(before == sum, "the scan has {before} at {position}, not {sum}");
        sum = sum.wrapping_add(word);
    }
    ensure!(total == [sum], "the sum is {total:?}, not {sum}");
    Ok(())
}

/// Pairs that all come from the input and rise strictly are its one stable order.
fn check_sort(words: &[u32], keys: &[u32], positions: &[u32]) -> Result<()> {
    let pairs = || keys.iter().zip(positions);
    ensure!(pairs().all(|(&key, &from)| from < PAIRS && words[from as usize] == key), "the sort tore a pair apart");
    ensure!(pairs().is_sorted_by(|a, b| a < b), "the sort is out of order, or not stable");
    Ok(())
}
