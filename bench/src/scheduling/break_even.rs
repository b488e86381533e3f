//! Where batching starts and stops paying: levels of dispatches with it off, and with it forced.

use anyhow::Result;
use tickgraph::{Algorithm, Manager, Op, Sequence, Shader};

use super::contest::Contestant;
use super::{WIDTH, check_all};

const LEVELS: usize = 20;
const ADD: &str = "#version 450
    layout(local_size_x = 256) in;
    layout(binding = 0) readonly buffer Ones { float ones[]; };
    layout(binding = 1) buffer Values { float values[]; };
    layout(push_constant) uniform Size { uint len; };
    void main() {
        uint i = gl_GlobalInvocationID.x;
        if (i < len) values[i] += ones[gl_LocalInvocationID.x];
    }";

#[derive(Clone, Copy)]
pub struct Level {
    dispatches: usize,
    workgroups: usize,
    /// Whether one dispatch has a workgroup more, so that each must look its instance up.
    is_ragged: bool,
}

pub fn levels() -> impl Iterator<Item = (String, Level)> {
    let narrow = [2, 4, 6, 8, 12, 16, 32].map(|dispatches| (dispatches, 1));
    let large = [(8, 64), (8, 256), (8, 1024), (64, 64), (64, 256), (64, 512), (64, 1024), (64, 4096)];
    let shapes = narrow.into_iter().chain(large);
    shapes.flat_map(|shape| [(shape, false), (shape, true)]).map(|((dispatches, workgroups), is_ragged)| {
        let name = format!("break-even: {dispatches} of {workgroups}{}", if is_ragged { ", ragged" } else { "" });
        (name, Level { dispatches, workgroups, is_ragged })
    })
}

pub fn contestant(gpu: &Manager, level: Level) -> Result<Contestant> {
    let (shader, ones) = (Shader::glsl(ADD), gpu.tensor(&[1.0_f32; WIDTH])?);
    let (mut tensors, mut adds) = (Vec::new(), Vec::new());
    for index in 0..level.dispatches {
        let workgroups = level.workgroups + usize::from(level.is_ragged && index == 0);
        let tensor = gpu.zeros::<f32>((workgroups * WIDTH) as u64)?;
        let add = Algorithm::new(shader.clone()).bind_all([&ones, &tensor]).push("len", tensor.len());
        adds.push(gpu.algorithm(add.workgroups(workgroups as u32))?);
        tensors.push(tensor);
    }
    let sequence =
        gpu.sequence(adds.iter().cycle().take(LEVELS * adds.len()).map(Op::dispatch).collect::<Sequence>())?;
    let check =
        move |_: &mut (), steps| tensors.iter().try_for_each(|tensor| check_all(&tensor.read()?, steps * LEVELS));
    Ok(Contestant::new("batching forced", (), move |()| Ok(sequence.eval()?), check))
}
