//! Convolution, `gemm` and pooling beside cuDNN and cuBLAS through PyTorch, which also checks every value.
//!
//! ```text
//! conv [LAYER...]                       compare with cuDNN and cuBLAS
//! conv [LAYER...] --tiles [TILE...]     time each tile instead
//! ```
//!
//! A layer is `KIND=images,channels,side,filters,window,stride,pad`, where the kind is `nchw` (which may be left out),
//! `nhwc`, `depthwise`, `pool` or `pool-nchw`. A product is `gemm=N,K,M`. A kind alone stands for its common layers. The
//! default is those of every kind, except that `--tiles` leaves out the kinds that use no tiles.
//!
//! `--tiles` loads the GPU in bursts, so a driver may lower its clock, unless a CUDA program has the GPU open.

mod layer;
mod tiles;

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use layer::{Element, Kind, Layer, Operands, numbers};
use tickgraph::half::f16;
use tickgraph::{Manager, SequenceHandle};

const PEER: &str = include_str!("../../../peers/cudnn_conv.py");
/// Runs in one submission, and submissions whose median counts. The peer is given the same.
const RUNS: u32 = 100;
const ROUNDS: usize = 9;
/// An idle GPU lowers its clock.
const WARM_UP: Duration = Duration::from_millis(200);

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let mut parts = arguments.splitn(2, |argument| argument == "--tiles");
    let layers = parts.next().unwrap_or_default().iter().map(|text| parse_layers(text));
    let (mut layers, tiles) = (layers.collect::<Result<Vec<_>>>()?.concat(), parts.next());
    if layers.is_empty() {
        let kinds = Kind::ALL.into_iter().filter(|&kind| tiles.is_none() || kind.has_tiles());
        layers = kinds.flat_map(Layer::usual).collect();
    }
    match tiles {
        None => compare(&layers),
        Some([]) => tiles::sweep(&layers, &tiles::all()),
        Some(tiles) => tiles::sweep(&layers, &tiles.iter().map(|text| tiles::parse(text)).collect::<Result<Vec<_>>>()?),
    }
}

fn parse_layers(text: &str) -> Result<Vec<Layer>> {
    let kind_named = |name: &str| Kind::ALL.into_iter().find(|kind| kind.name() == name);
    if let Some(kind) = kind_named(text) {
        return Ok(Layer::usual(kind));
    }
    let (name, sizes) = text.split_once('=').unwrap_or(("nchw", text));
    let kind = kind_named(name)
        .with_context(|| format!("a kind is nchw, nhwc, depthwise, gemm, pool or pool-nchw, not `{name}`"))?;
    let sizes = match kind {
        Kind::Gemm => numbers(sizes).map(|[rows, depth, columns]| [rows, depth, 1, columns, 1, 1, 0]),
        _ => numbers(sizes),
    };
    let sizes = sizes.filter(|sizes| sizes.iter().all(|&size| u32::try_from(size).is_ok())).with_context(|| {
        format!("a layer is `KIND=images,channels,side,filters,window,stride,pad` or `gemm=N,K,M`, not `{text}`")
    })?;
    Ok(vec![Layer::new(kind, sizes.map(|size| size as u32))])
}

/// Times our side, then hands the times, operands and results to the peer, which prints the tables.
fn compare(layers: &[Layer]) -> Result<()> {
    let (gpu, folder) = (Manager::new()?, tempfile::tempdir()?);
    if let Some(device) = gpu.device_info() {
        println!("{}, {}", device.name, device.driver);
    }
    let mut lines = String::new();
    for layer in layers {
        lines += &measure::<f32>(&gpu, layer, folder.path())?;
        lines += &measure::<f16>(&gpu, layer, folder.path())?;
    }
    drop(gpu);

    let mut peer = Command::new("python3")
        .args(["-c", PEER, &RUNS.to_string(), &ROUNDS.to_string(), &WARM_UP.as_secs_f64().to_string()])
        .current_dir(&folder)
        .stdin(Stdio::piped())
        .spawn()
        .context("cannot start python3, which needs PyTorch with CUDA")?;
    peer.stdin.take().context("the peer has no input")?.write_all(lines.as_bytes())?;
    ensure!(peer.wait()?.success(), "the peer failed, or found wrong values");
    Ok(())
}

/// Saves the tensors in `folder`, and gives a line of type, layer, form, microseconds and tolerance for each form.
fn measure<T: Element>(gpu: &Manager, layer: &Layer, folder: &Path) -> Result<String> {
    let save = |name: &str, values: Vec<T>| {
        std::fs::write(folder.join(format!("{}-{layer}-{name}", T::NAME)), bytemuck::cast_slice(&values))
    };
    let operands = Operands::<T>::new(gpu, layer)?;
    save("x", operands.x.read()?)?;
    save("w", operands.w.read()?)?;
    let (mut results, mut sequences) = (Vec::new(), Vec::new());
    for (name, conv) in layer.forms() {
        let (algorithm, out) = operands.with_output(gpu, conv)?;
        for conv in [Some(&algorithm), None] {
            sequences.push(operands.runs(gpu, conv, &out, RUNS)?);
        }
        results.push((name, out));
    }
    let mut lines = String::new();
    for ((name, out), times) in results.into_iter().zip(median_seconds(&sequences)?.chunks(2)) {
        save(name, out.read()?)?;
        // What the fences take by themselves is not the convolution's.
        let microseconds = (times[0] - times[1]) * 1e6 / f64::from(RUNS);
        lines += &format!("{} {layer} {name} {microseconds} {}\n", T::NAME, T::TOLERANCE);
    }
    Ok(lines)
}

/// The wall time of each sequence, run in turns.
fn median_seconds(sequences: &[SequenceHandle]) -> Result<Vec<f64>> {
    let round = || -> Result<Vec<f64>> {
        let timed = |sequence: &SequenceHandle| {
            let start = Instant::now();
            Ok(sequence.eval().map(|()| start.elapsed().as_secs_f64())?)
        };
        sequences.iter().map(timed).collect()
    };
    round()?;
    let start = Instant::now();
    while start.elapsed() < WARM_UP {
        round()?;
    }
    let mut rounds = (0..ROUNDS).map(|_| round()).collect::<Result<Vec<_>>>()?;
    let median =
        |index: usize| rounds.select_nth_unstable_by(ROUNDS / 2, |a, b| a[index].total_cmp(&b[index])).1[index];
    Ok((0..sequences.len()).map(median).collect())
}
