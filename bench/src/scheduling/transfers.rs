//! Large transfers, and one beside compute.

use std::rc::Rc;

use anyhow::{Result, ensure};
use tickgraph::{Manager, Memory, Op, Queue, Sequence, Tensor, TensorHandle};

use super::contest::Contestant;
use super::raw::Raw;
use super::{check_all, ours};

const BYTES: u64 = 256 << 20;
const LEN: usize = BYTES as usize / 4;
const FROM_SLICES: [(&str, Memory); 2] = [("slice, Device", Memory::Device), ("slice, DeviceOnly", Memory::DeviceOnly)];

/// Values that differ from place to place, so that a misplaced piece shows.
fn pattern() -> Vec<f32> {
    (0..LEN).map(|index| (index % 1_000_003) as f32).collect()
}

fn check_pattern(values: &[f32]) -> Result<()> {
    ensure!(values == pattern(), "the values did not arrive");
    Ok(())
}

fn tensor(gpu: &Manager, memory: Memory) -> Result<TensorHandle<f32>> {
    Ok(gpu.add_tensor(Tensor::zeros::<f32>(LEN as u64).with_memory(memory))?)
}

/// Checks what is on the device, which a read of `uploaded` might answer from the host's copy.
fn check_uploaded(gpu: &Manager, uploaded: &TensorHandle<f32>) -> Result<()> {
    let witness = tensor(gpu, Memory::Host)?;
    gpu.eval(Op::copy(uploaded, &witness))?;
    witness.map(|values| check_pattern(values))??;
    ensure!(gpu.memory_usage()?.staging_bytes <= 256 << 20, "staging memory passed 256 MiB");
    Ok(())
}

fn floor(raw: &Rc<Raw>, upwards: bool) -> Result<Contestant> {
    let (mut host, device) = (raw.buffer(BYTES, true)?, raw.buffer(BYTES, false)?);
    host.values().copy_from_slice(&pattern());
    let (up, down) = (raw.record_transfer(&host, &device)?, raw.record_transfer(&device, &host)?);
    if !upwards {
        up.run()?;
        host.values().fill(0.0);
    }
    let step = move |(down, _): &mut (super::raw::Job, _)| if upwards { up.run() } else { down.run() };
    let check = move |(down, _): &mut (super::raw::Job, _), _| {
        if upwards {
            host.values().fill(0.0);
            down.run()?;
        }
        check_pattern(host.values())
    };
    Ok(Contestant::new("floor", (down, device), step, check))
}

pub fn uploads(gpu: &Manager, raw: &Rc<Raw>) -> Result<Vec<Contestant>> {
    let (host, device) = (tensor(gpu, Memory::Host)?, tensor(gpu, Memory::Device)?);
    host.map(|values| values.copy_from_slice(&pattern()))?;
    let copy = gpu.sequence(Op::copy(&host, &device))?;
    let check = |(gpu, uploaded): &mut (Manager, TensorHandle<f32>), _| check_uploaded(gpu, uploaded);
    let mut contestants =
        vec![floor(raw, true)?, Contestant::new("mapped", (gpu.clone(), device), move |_| Ok(copy.eval()?), check)];
    for (name, memory) in FROM_SLICES {
        let values = pattern();
        let step = move |(gpu, device): &mut (Manager, TensorHandle<f32>)| {
            Ok(device.write(&values).and_then(|()| gpu.finish())?)
        };
        contestants.push(Contestant::new(name, (gpu.clone(), tensor(gpu, memory)?), step, check));
    }
    Ok(contestants)
}

pub fn downloads(gpu: &Manager, raw: &Rc<Raw>) -> Result<Vec<Contestant>> {
    let (source, host) = (tensor(gpu, Memory::DeviceOnly)?, tensor(gpu, Memory::Host)?);
    source.write(&pattern())?;
    let copy = gpu.sequence(Op::copy(&source, &host))?;
    let mapped = Contestant::new(
        "mapped",
        (),
        move |()| Ok(copy.eval()?),
        move |(), _| host.map(|values| check_pattern(values))?,
    );
    let mut contestants = vec![floor(raw, false)?, mapped];
    for (name, memory) in FROM_SLICES {
        // Writing it on the device before each step makes the read fetch.
        let device = tensor(gpu, memory)?;
        let overwrite = gpu.sequence(Op::copy(&source, &device))?;
        let step = move |values: &mut Vec<f32>| Ok(device.read_into(values)?);
        contestants.push(Contestant::prepared(
            name,
            vec![0.0; LEN],
            move |_, _| Ok(overwrite.eval()?),
            step,
            |values, _| check_pattern(values),
        ));
    }
    Ok(contestants)
}

/// About as much compute as the upload takes, and the upload on the same queue or on its own.
pub fn overlap(gpu: &Manager, stream_bytes: u64) -> Result<Vec<Contestant>> {
    const PASSES: usize = 8;
    let contestant = |(name, queue): (&str, Option<Queue>)| {
        let (streamed, compute) = ours::streaming(gpu, stream_bytes, PASSES)?;
        let (host, device) = (tensor(gpu, Memory::Host)?, tensor(gpu, Memory::DeviceOnly)?);
        host.write(&pattern())?;
        let upload = gpu.sequence(Sequence::new().copy(&host, &device).on(queue.unwrap_or_default()))?;
        let step = move |gpu: &mut Manager| match queue {
            Some(_) => Ok(gpu.eval_all([&upload, &compute])?),
            None => Ok(upload.eval().and_then(|()| compute.eval())?),
        };
        let check = move |gpu: &mut Manager, steps| {
            check_all(&streamed.read()?, steps * PASSES).and(check_uploaded(gpu, &device))
        };
        Ok(Contestant::new(name, gpu.clone(), step, check))
    };
    let ways = [
        ("one after the other", None),
        ("one tick, one queue", Some(Queue::Main)),
        ("one tick, transfer queue", Some(Queue::Transfer)),
    ];
    ways.into_iter().map(contestant).collect()
}
