//! The floor: a command buffer recorded once, the fewest barriers, and a spinning wait.

use std::rc::Rc;

use anyhow::Result;

use super::contest::Contestant;
use super::ours::{ADD_ONE, STREAM};
use super::raw::{Buffer, Job, Raw, Stage};
use super::{Chains, WIDTH, check_all, check_ramps, ramp};

const TENSOR_BYTES: u64 = 4 * WIDTH as u64;

pub fn roundtrip(raw: &Rc<Raw>) -> Result<Contestant> {
    let (staging, device, pipeline) =
        (raw.buffer(TENSOR_BYTES, true)?, raw.buffer(TENSOR_BYTES, false)?, raw.pipeline(ADD_ONE)?);
    let job = raw.record(|job| {
        job.copy(&staging, &device);
        job.barrier(Stage::Transfer, Stage::Compute);
        job.use_pipeline(pipeline);
        job.bind(&device, 0, TENSOR_BYTES);
        job.dispatch(1);
        job.barrier(Stage::Compute, Stage::Transfer);
        job.copy(&device, &staging);
        job.barrier(Stage::Transfer, Stage::Host);
    })?;
    Ok(through(vec![staging, device], job))
}

pub fn host_roundtrip(raw: &Rc<Raw>) -> Result<Contestant> {
    let (mapped, pipeline) = (raw.buffer(TENSOR_BYTES, true)?, raw.pipeline(ADD_ONE)?);
    let job = raw.record(|job| {
        job.use_pipeline(pipeline);
        job.bind(&mapped, 0, TENSOR_BYTES);
        job.dispatch(1);
        job.barrier(Stage::Compute, Stage::Host);
    })?;
    Ok(through(vec![mapped], job))
}

/// Each step writes the values to the first buffer, runs `job`, and reads them back.
fn through(mut buffers: Vec<Buffer>, job: Job) -> Contestant {
    let step = move |values: &mut Vec<f32>| {
        buffers[0].values().copy_from_slice(values);
        job.run()?;
        values.copy_from_slice(buffers[0].values());
        Ok(())
    };
    Contestant::new("floor", ramp(), step, |values, steps| check_ramps(values, steps))
}

pub fn chains(raw: &Rc<Raw>, Chains { count, length }: Chains) -> Result<Contestant> {
    let pipeline = raw.pipeline(ADD_ONE)?;
    let record = |job: &Job, device: &Buffer| {
        job.use_pipeline(pipeline);
        for link in 0..length {
            if link > 0 {
                job.barrier(Stage::Compute, Stage::Compute);
            }
            for chain in 0..count as u64 {
                if count > 1 || link == 0 {
                    job.bind(device, chain * TENSOR_BYTES, TENSOR_BYTES);
                }
                job.dispatch(1);
            }
        }
    };
    let record = |device: &Buffer| raw.record(|job| record(job, device));
    resident(raw, &ramp().repeat(count), record, move |values, steps| check_ramps(values, steps * length))
}

/// One dispatch for each link of all the chains, through an array of descriptors.
pub fn batched_chains(raw: &Rc<Raw>, Chains { count, length }: Chains) -> Result<Contestant> {
    let record = |device: &Buffer| {
        let batch = raw.batch(include_str!("../../shaders/add_one_batched.comp"), device, TENSOR_BYTES)?;
        raw.record(|job| {
            job.use_batch(&batch);
            for link in 0..length {
                if link > 0 {
                    job.barrier(Stage::Compute, Stage::Compute);
                }
                job.dispatch(count as u32);
            }
        })
    };
    let floor = resident(raw, &ramp().repeat(count), record, move |values, steps| check_ramps(values, steps * length));
    Ok(floor?.named("hand-batched floor"))
}

pub fn stream(raw: &Rc<Raw>, bytes: u64) -> Result<Contestant> {
    let pipeline = raw.pipeline(STREAM)?;
    let record = |job: &Job, device: &Buffer| {
        job.use_pipeline(pipeline);
        job.bind(device, 0, bytes);
        job.dispatch((bytes / 4096) as u32);
    };
    resident(raw, &vec![0.0; bytes as usize / 4], |device| raw.record(|job| record(job, device)), check_all)
}

/// Each step runs what `record` records for a buffer that stays on the device.
fn resident(
    raw: &Rc<Raw>,
    first: &[f32],
    record: impl FnOnce(&Buffer) -> Result<Job>,
    check: impl Fn(&[f32], usize) -> Result<()> + 'static,
) -> Result<Contestant> {
    let bytes = size_of_val(first) as u64;
    let (mut staging, device) = (raw.buffer(bytes, true)?, raw.buffer(bytes, false)?);
    staging.values().copy_from_slice(first);
    raw.transfer(&staging, &device)?;
    let (job, raw) = (record(&device)?, raw.clone());
    let check = move |_: &mut Job, steps| {
        raw.transfer(&device, &staging)?;
        check(staging.values(), steps)
    };
    Ok(Contestant::new("floor", job, |job| job.run(), check))
}
