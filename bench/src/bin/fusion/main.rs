//! The fusion benchmarks: dependent dispatches fused and unfused, beside shaders fused by hand and CUDA graphs.
//!
//!     cargo run --release -p tickgraph-bench --bin fusion -- [--processes N] [--no-cuda] [CASE...]
//!
//! It runs the cases whose names contain one of the words. A software driver gets smaller ones, as a smoke test.

mod chain;
#[path = "../../scheduling/command.rs"]
mod command;
mod conjugate_gradients;
#[path = "../../scheduling/contest.rs"]
mod contest;
#[path = "../../scheduling/cuda.rs"]
mod cuda;
mod fluid;
mod fluid_on_cpu;
mod stages;
mod stencil;
mod until;

use std::cell::LazyCell;

use anyhow::{Context, Result, ensure};
use chain::Form;
use contest::Contestant;
use stages::{ByHand, Stages};
use stencil::Stencils;
use tickgraph::{DeviceKind, Fusion, Manager, Memory, Options};

fn main() -> Result<()> {
    // Fast math gives CUDA the quick division that Vulkan has.
    command::run(run, include_str!("../../../peers/fusion.cu"), &["--use_fast_math"])
}

/// Prints a line of case, contestant and median microseconds for each.
fn run(words: &[String]) -> Result<()> {
    let fused = Manager::with_options(Options::default().fusion(Fusion::Always))?;
    let unfused = Manager::with_options(Options::default().fusion(Fusion::Off))?;
    let info = fused.device_info().context("no device")?;
    eprintln!("{} ({})", info.name, info.driver);
    let is_software = info.kind == DeviceKind::Cpu;

    let case = |name: &str, steps, contestants: &dyn Fn() -> Result<Vec<Contestant>>| -> Result<()> {
        if !command::is_chosen(name, words) {
            return Ok(());
        }
        let steps = if is_software { 1 } else { steps };
        contestants().and_then(|them| contest::hold(name, steps, them)).with_context(|| format!("in case {name}"))
    };
    let on_and_off = |ours: &dyn Fn(&Manager) -> Result<Contestant>| -> Result<Vec<Contestant>> {
        Ok(vec![ours(&fused)?.named("fused"), ours(&unfused)?.named("unfused")])
    };

    for (name, form) in [
        ("chain as a repeat", Form::Repeat),
        ("chain written out", Form::WrittenOut),
        ("chain of 8 shaders", Form::EightShaders),
    ] {
        case(name, 10, &|| on_and_off(&|gpu| chain::contestant(gpu, form)))?;
    }

    for (side, steps) in [(32, 15), (64, 15), (256, 15), (1024, 10), (4096, 2)] {
        if !is_software || side <= 256 {
            case(&format!("cg {side}²"), steps, &|| on_and_off(&|gpu| conjugate_gradients::contestant(gpu, side)))?;
        }
    }

    // Fusion may join rounds too, so only the cases of one round are like for like with the shaders fused by hand.
    let len = if is_software { 1 << 14 } else { 1 << 26 };
    for (kind, between) in [("tensors", Memory::DeviceOnly), ("scratch", Memory::Scratch)] {
        for (length, rounds, steps) in [("1 round", 1, 10), ("25 rounds", 25, 2)] {
            let stages = Stages { len, rounds };
            case(&format!("stages through {kind}, {length}"), steps, &|| {
                let mut contestants = on_and_off(&|gpu| stages.separate(gpu, between))?;
                contestants.push(stages.by_hand(&unfused, ByHand::Joined)?.named("joined by hand"));
                contestants.push(stages.by_hand(&unfused, ByHand::InRegisters)?.named("in registers by hand"));
                Ok(contestants)
            })?;
        }
    }

    let (rounds, many) = if is_software { (20, 8) } else { (1000, 256) };
    for (count, side, steps) in [(1, 32, 10), (1, 48, 10), (1, 64, 10), (many, 32, 4)] {
        let name = if count == 1 { format!("stencil {side}²") } else { format!("stencils, {count} of {side}²") };
        case(&name, steps, &|| on_and_off(&|gpu| Stencils { count, side, rounds }.contestant(gpu)))?;
    }

    for side in [32, if is_software { 80 } else { 512 }] {
        let expected = LazyCell::new(|| fluid_on_cpu::Grid::after(side, fluid::CHECKED_STEPS));
        case(&format!("fluid {side}²"), 15, &|| on_and_off(&|gpu| fluid::contestant(gpu, expected.clone())))?;
    }

    case("until", 15, &|| on_and_off(&until::contestant))
}

/// Fails unless each value is as expected, within `tolerance` times the largest expected value.
fn check_close(name: &str, found: &[f32], expected: &[f32], tolerance: f32) -> Result<()> {
    ensure!(found.len() == expected.len(), "{name} has {} values, not {}", found.len(), expected.len());
    let allowed = tolerance * expected.iter().fold(0.0, |largest: f32, value| largest.max(value.abs()));
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        ensure!((found - expected).abs() <= allowed, "{name}[{index}] is {found}, not {expected}");
    }
    Ok(())
}
