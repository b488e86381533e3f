//! The cases, and who takes part in each.

mod break_even;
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
use tickgraph::{Batching, Manager, Memory, Options};

/// Floats in each small tensor, and invocations in a workgroup.
const WIDTH: usize = 256;
const OFF: &str = "batching off";

/// Independent chains of dispatches, each on a tensor of its own.
#[derive(Clone, Copy)]
struct Chains {
    count: usize,
    length: usize,
}

/// Prints a line of case, contestant and median microseconds for each.
pub fn run(words: &[String]) -> Result<()> {
    let (usual, unbatched) = (Options::default(), Options::default().batching(Batching::Off));
    let (gpu, plain) = (Manager::new()?, Manager::with_options(unbatched.clone())?);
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
    let on_and_off =
        |ours: &dyn Fn(&Manager) -> Result<Contestant>| Ok::<_, anyhow::Error>([ours(&gpu)?, ours(&plain)?.named(OFF)]);
    case("roundtrip", 200, &|| {
        let [on, off] = on_and_off(&|gpu| ours::roundtrip(gpu, Memory::Device))?;
        Ok(vec![floor::roundtrip(&raw)?, on, off, wgpu.roundtrip()])
    })?;
    case("roundtrip in host memory", 200, &|| {
        let [on, off] = on_and_off(&|gpu| ours::roundtrip(gpu, Memory::Host))?;
        Ok(vec![floor::host_roundtrip(&raw)?, on, off])
    })?;
    case("logistic regression", 200, &|| {
        let [on, off] = on_and_off(&ours::logistic_regression)?;
        Ok(vec![floor::roundtrip(&raw)?.named("floor's roundtrip"), on, off])
    })?;
    for (name, count, length, steps) in [("chain", 1, 1000, 15), ("wide", 1000, 1, 100), ("islands", 100, 10, 100)] {
        let chains = Chains { count, length };
        case(name, steps, &|| {
            let can_batch = (2..=info.limits.storage_buffers).contains(&(count as u64));
            let batched = can_batch.then(|| floor::batched_chains(&raw, chains)).transpose()?;
            let [on, off] = on_and_off(&|gpu| ours::chains(gpu, chains))?;
            let every_tick = (length == 1).then(|| ours::every_tick(&usual, count)).transpose()?;
            let others = [floor::chains(&raw, chains)?, on, off, wgpu.chains(chains)];
            Ok(batched.into_iter().chain(others).chain(every_tick).collect())
        })?;
    }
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
        let forced = Manager::with_options(Options::default().batching(Batching::Always))?;
        for (name, level) in break_even::levels() {
            let off = || Ok::<_, anyhow::Error>(break_even::contestant(&plain, level)?.named(OFF));
            case(&name, 20, &|| Ok(vec![off()?, break_even::contestant(&forced, level)?]))?;
        }
    }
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
