//! Convolution beside cuDNN through PyTorch, which also checks every value.
//!
//! ```text
//! conv [LAYER...]                       compare with cuDNN
//! conv [LAYER...] --tiles [TILE...]     time each tile instead
//! ```
//!
//! A layer is `images,channels,side,filters,window,stride,pad`. Five common ones are the default.
//!
//! `--tiles` loads the GPU in bursts, so a driver may lower its clock, unless a CUDA program has the GPU open.

mod layer;
mod tiles;

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use layer::{Element, LAYERS, Layer, Operands, numbers};
use tickgraph::half::f16;
use tickgraph::testing::ConvTile;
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
    let layers = parts.next().unwrap_or_default().iter().map(|text| parse_layer(text)).collect::<Result<Vec<_>>>()?;
    let layers = if layers.is_empty() { LAYERS.to_vec() } else { layers };
    match parts.next() {
        None => compare(&layers),
        Some([]) => tiles::sweep(&layers, &ConvTile::all().collect::<Vec<_>>()),
        Some(tiles) => tiles::sweep(&layers, &tiles.iter().map(|text| tiles::parse(text)).collect::<Result<Vec<_>>>()?),
    }
}

fn parse_layer(text: &str) -> Result<Layer> {
    let [images, channels, side, filters, window, stride, pad] = numbers(text)
        .with_context(|| format!("a layer is `images,channels,side,filters,window,stride,pad`, not `{text}`"))?;
    Ok(Layer { images, channels, side, filters, window, stride: stride.try_into()?, pad: pad.try_into()? })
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
