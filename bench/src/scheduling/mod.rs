//! The cases, and who takes part in each.

pub mod contest;
pub mod cuda;
mod floor;
mod mirrors;
mod ours;
mod raw;
mod transfers;
mod webgpu;

use anyhow::{Context, Result, ensure};
use contest::Contestant;
use tickgraph::{Manager, Memory};

/// Floats in each small tensor, and invocations in a workgroup.
const WIDTH: usize = 256;

/// Independent chains of dispatches, each on a tensor of its own.
#[derive(Clone, Copy)]
struct Chains {
    count: usize,
    length: usize,
}

/// Prints a line of case, contestant and median microseconds for each.
pub fn run(words: &[String]) -> Result<()> {
    let gpu = Manager::new()?;
    let info = gpu.device_info().context("no device")?;
    eprintln!("{} ({})", info.name, info.driver);
    // The floor shares our device, and so our settings for robust access.
    let raw = raw::Raw::new(gpu.raw_device()?)?;
    let wgpu = webgpu::Wgpu::new(&info.name)?;
    let stream_bytes = info.limits.storage_binding_bytes.min(1 << 30) / 4096 * 4096;

    let case = |name: &str, steps, contestants: &dyn Fn() -> Result<Vec<Contestant>>| -> Result<()> {
        if words.is_empty() || words.iter().any(|word| name.contains(word.as_str())) {
            contest::hold(name, steps, contestants()?).with_context(|| format!("in case {name}"))?;
        }
        Ok(())
    };
    case("roundtrip", 200, &|| {
        Ok(vec![floor::roundtrip(&raw)?, ours::roundtrip(&gpu, Memory::Device)?, wgpu.roundtrip()])
    })?;
    case("roundtrip in host memory", 200, &|| {
        Ok(vec![floor::host_roundtrip(&raw)?, ours::roundtrip(&gpu, Memory::Host)?])
    })?;
    case("logistic regression", 200, &|| {
        Ok(vec![floor::roundtrip(&raw)?.named("floor's roundtrip"), ours::logistic_regression(&gpu)?])
    })?;
    for (name, count, length) in [("chain", 1, 1000), ("wide", 1000, 1), ("islands", 100, 10)] {
        let chains = Chains { count, length };
        case(name, 15, &|| Ok(vec![floor::chains(&raw, chains)?, ours::chains(&gpu, chains)?, wgpu.chains(chains)]))?;
    }
    case("churn", 5, &|| Ok(vec![wgpu.churn(1000), ours::churn(1000)?, ours::manager_churn(&gpu, 1000)]))?;
    case("stream", 15, &|| Ok(vec![floor::stream(&raw, stream_bytes)?, ours::stream(&gpu, stream_bytes)?]))?;
    case("steady tick", 200, &|| Ok(vec![ours::steady_tick(10)?, ours::steady_tick(100_000)?]))?;
    case("100,000 mirrored entities", 15, &|| {
        let shares = [("none changed", None), ("1% changed", Some(100)), ("all changed", Some(1))];
        shares.into_iter().map(|(name, stride)| mirrors::tick(name, stride)).collect()
    })?;
    case("upload 256 MiB", 2, &|| transfers::uploads(&gpu, &raw))?;
    case("download 256 MiB", 2, &|| transfers::downloads(&gpu, &raw))?;
    case("upload beside compute", 2, &|| transfers::overlap(&gpu, stream_bytes))
}

/// What a small tensor starts with.
fn ramp() -> Vec<f32> {
    (0..WIDTH).map(|index| index as f32).collect()
}

/// Fails unless each of `values` is its place in a [`ramp`] plus `added`.
fn check_ramps(values: &[f32], added: usize) -> Result<()> {
    let wrong = values.iter().enumerate().find(|&(index, &value)| value != (index % WIDTH + added) as f32);
    ensure!(!values.is_empty() && wrong.is_none(), "after adding {added}, found {wrong:?}");
    Ok(())
}

fn check_all(values: &[f32], expected: usize) -> Result<()> {
    let wrong = values.iter().position(|&value| value != expected as f32);
    ensure!(!values.is_empty() && wrong.is_none(), "element {wrong:?} is not {expected}");
    Ok(())
}
