//! The cases, and who takes part in each.

mod break_even;
pub mod command;
mod contest;
mod cuda;
mod floor;
mod mirrors;
mod ours;
mod raw;
mod transfers;
mod webgpu;

use anyhow::{Context, Result, ensure};
use contest::Contestant;
use tickgraph::{Batching, Fusion, Manager, Memory, Options};

/// Floats in each small tensor, and invocations in a workgroup.
const WIDTH: usize = 256;
/// This switches fusion off too.
const OFF: &str = "batching off";
const UNFUSED: &str = "fusion off";

/// Independent chains of dispatches, each on a tensor of its own.
#[derive(Clone, Copy)]
struct Chains {
    count: usize,
    length: usize,
}

/// Prints a line of case, contestant and median microseconds for each.
pub fn run(words: &[String]) -> Result<()> {
    // Fused pipelines are waited for, so that no timed step comes before them.
    let usual = Options::default().fusion(Fusion::Always);
    let unbatched = Options::default().batching(Batching::Off);
    let gpu = Manager::with_options(usual.clone())?;
    let unfused = Manager::with_options(Options::default().fusion(Fusion::Off))?;
    let plain = Manager::with_options(unbatched.clone())?;
    let info = gpu.device_info().context("no device")?;
    eprintln!("{} ({})", info.name, info.driver);
    // The floor shares our device, and so our settings for robust access.
    let raw = raw::Raw::new(gpu.raw_device()?)?;
    let wgpu = webgpu::Wgpu::new(&info.name)?;
    let stream_bytes = info.limits.storage_binding_bytes.min(1 << 30) / 4096 * 4096;

    let case = |name: &str, steps, contestants: &dyn Fn() -> Result<Vec<Contestant>>| -> Result<()> {
        if command::is_chosen(name, words) {
            contest::hold(name, steps, contestants()?).with_context(|| format!("in case {name}"))?;
        }
        Ok(())
    };
    let on_and_off =
        |ours: &dyn Fn(&Manager) -> Result<Contestant>| Ok::<_, anyhow::Error>([ours(&gpu)?, ours(&plain)?.named(OFF)]);
    case("roundtrip", 200, &|| {
        let [on, off] = on_and_off(&|gpu| ours::roundtrip(gpu, Memory::Device))?;
        let apart = ours::roundtrip(&unfused, Memory::Device)?.named(UNFUSED);
        Ok(vec![floor::roundtrip(&raw)?, on, apart, off, wgpu.roundtrip()])
    })?;
    case("roundtrip in host memory", 200, &|| {
        let [on, off] = on_and_off(&|gpu| ours::roundtrip(gpu, Memory::Host))?;
        let apart = ours::roundtrip(&unfused, Memory::Host)?.named(UNFUSED);
        Ok(vec![floor::host_roundtrip(&raw)?, on, apart, off])
    })?;
    case("logistic regression", 200, &|| {
        let [on, off] = on_and_off(&ours::logistic_regression)?;
        let apart = ours::logistic_regression(&unfused)?.named(UNFUSED);
        Ok(vec![floor::roundtrip(&raw)?.named("floor's roundtrip"), on, apart, off])
    })?;
    for (name, count, length, steps) in [("chain", 1, 1000, 15), ("wide", 1000, 1, 100), ("islands", 100, 10, 100)] {
        let chains = Chains { count, length };
        case(name, steps, &|| {
            let can_batch = (2..=info.limits.storage_buffers).contains(&(count as u64));
            let batched = can_batch.then(|| floor::batched_chains(&raw, chains)).transpose()?;
            let [on, off] = on_and_off(&|gpu| ours::chains(gpu, chains))?;
            let variant = match length {
                1 => ours::every_tick(&usual, count, false)?,
                _ => ours::chains(&unfused, chains)?.named(UNFUSED),
            };
            let others = [floor::chains(&raw, chains)?, on, variant, off, wgpu.chains(chains)];
            Ok(batched.into_iter().chain(others).collect())
        })?;
    }
    case("wide with a write", 100, &|| {
        let unwritten = ours::chains(&gpu, Chains { count: 1000, length: 1 })?.named("without the write");
        Ok(vec![unwritten, ours::wide_with_write(&gpu, 1000)?, ours::every_tick(&usual, 1000, true)?])
    })?;
    case("churn", 5, &|| {
        let [on, off] = [&usual, &unbatched].map(|options| ours::churn(options, 1000));
        Ok(vec![wgpu.churn(1000), on?, off?.named(OFF), ours::manager_churn(&gpu, 1000)])
    })?;
    case("stream", 15, &|| {
        let [on, off] = on_and_off(&|gpu| ours::stream(gpu, stream_bytes))?;
        Ok(vec![floor::stream(&raw, stream_bytes)?, on, off])
    })?;
    case("steady tick", 200, &|| {
        let off = ours::steady_tick(&unbatched, 10)?.named(OFF);
        Ok(vec![ours::steady_tick(&usual, 10)?, ours::steady_tick(&usual, 100_000)?, off])
    })?;
    if words.iter().any(|word| word.starts_with("break-even")) {
        let forced = Manager::with_options(Options::default().batching(Batching::Always).fusion(Fusion::Off))?;
        for (name, level) in break_even::levels() {
            let off = || Ok::<_, anyhow::Error>(break_even::contestant(&plain, level)?.named(OFF));
            case(&name, 20, &|| Ok(vec![off()?, break_even::contestant(&forced, level)?]))?;
        }
    }
    case("100,000 mirrored entities", 15, &|| {
        let shares = [("none changed", None), ("1% changed", Some(100)), ("all changed", Some(1))];
        let both_ways = shares.into_iter().map(|(name, stride)| mirrors::tick(name, stride));
        both_ways.chain([mirrors::tick_to_device("none changed, to the device only")]).collect()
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
