//! Rounds of four own-element stages over large tensors, from `x` through three others and back to `x`.

use anyhow::{Result, ensure};
use tickgraph::{Algorithm, AlgorithmHandle, Manager, Memory, Op, Shader, Tensor, TensorHandle};

use crate::contest::Contestant;

/// Each stage is `value * factor + term`. Together they add 1, with no rounding.
const STAGES: [(f32, f32); 4] = [(2.0, 1.0), (4.0, 4.0), (0.5, -2.0), (0.25, 0.5)];
/// `x` starts as its index modulo this prime, so that a value in the wrong place shows.
const PERIOD: usize = 251;

#[derive(Clone, Copy)]
pub struct Stages {
    /// Floats in each tensor, a multiple of 256.
    pub len: u64,
    pub rounds: u32,
}

/// One shader for all four stages.
#[derive(Clone, Copy, PartialEq)]
pub enum ByHand {
    /// It stores the result of every stage.
    Joined,
    /// It stores only the last.
    InRegisters,
}

impl Stages {
    /// A dispatch for each stage, with tensors in this memory between them.
    pub fn separate(self, gpu: &Manager, between: Memory) -> Result<Contestant> {
        let mut tensors = self.tensors(gpu, 3, between)?;
        let mut round = Vec::new();
        for (stage, (factor, term)) in STAGES.into_iter().enumerate() {
            let bound = [tensors[stage].clone(), tensors[(stage + 1) % 4].clone()];
            round.push(algorithm(gpu, &format!("t1[i] = t0[i] * {factor:?} + {term:?};"), &bound)?);
        }
        tensors.truncate(if between == Memory::Scratch { 1 } else { 4 });
        self.contestant(gpu, &round, tensors)
    }

    /// A dispatch for each round.
    pub fn by_hand(self, gpu: &Manager, form: ByHand) -> Result<Contestant> {
        let tensors = self.tensors(gpu, if form == ByHand::Joined { 3 } else { 0 }, Memory::DeviceOnly)?;
        let mut code = "float value = t0[i];\n".to_owned();
        for (stage, (factor, term)) in STAGES.into_iter().enumerate() {
            code += &format!("value = value * {factor:?} + {term:?};\n");
            let target = (stage + 1) % 4;
            if target < tensors.len() {
                code += &format!("t{target}[i] = value;\n");
            }
        }
        self.contestant(gpu, &[algorithm(gpu, &code, &tensors)?], tensors)
    }

    /// `x` with its first values, and then `others` more.
    fn tensors(self, gpu: &Manager, others: usize, memory: Memory) -> Result<Vec<TensorHandle<f32>>> {
        let tensor = |memory| gpu.add_tensor(Tensor::zeros::<f32>(self.len).with_memory(memory));
        let mut tensors = vec![tensor(Memory::DeviceOnly)?];
        gpu.eval(Op::dispatch(&algorithm(gpu, &format!("t0[i] = i % {PERIOD};"), &tensors)?))?;
        for _ in 0..others {
            tensors.push(tensor(memory)?);
        }
        Ok(tensors)
    }

    /// `stored` is `x`, and then the tensors between the stages if they keep their values.
    fn contestant(
        self,
        gpu: &Manager,
        round: &[AlgorithmHandle],
        stored: Vec<TensorHandle<f32>>,
    ) -> Result<Contestant> {
        let sequence = gpu.sequence(Op::repeat(self.rounds, round.iter().map(Op::dispatch)))?;
        let check = move |(): &mut (), steps: usize| {
            let earlier_rounds = steps * self.rounds as usize - 1;
            let mut period: Vec<f32> = (0..PERIOD).map(|first| (first + earlier_rounds) as f32).collect();
            for (stage, (factor, term)) in STAGES.into_iter().enumerate() {
                for value in &mut period {
                    *value = *value * factor + term;
                }
                if let Some(tensor) = stored.get((stage + 1) % 4) {
                    ensure!(repeats(tensor, &period)?, "the result of stage {stage} is wrong");
                }
            }
            Ok(())
        };
        Ok(Contestant::new("tickgraph", (), move |()| Ok(sequence.eval()?), check))
    }
}

/// Runs `code` for each index `i`, with the tensors as `t0`, `t1` and so on.
fn algorithm(gpu: &Manager, code: &str, tensors: &[TensorHandle<f32>]) -> Result<AlgorithmHandle> {
    let mut source = "#version 450\nlayout(local_size_x = 256) in;\n".to_owned();
    for binding in 0..tensors.len() {
        source += &format!("layout(binding = {binding}) buffer B{binding} {{ float t{binding}[]; }};\n");
    }
    source += &format!("void main() {{\nuint i = gl_GlobalInvocationID.x;\n{code}\n}}");
    Ok(gpu.algorithm(Algorithm::new(Shader::glsl(source)).bind_all(tensors))?)
}

/// Whether the tensor holds `period` over and over. It reads in parts, since fresh host memory is slow to touch.
fn repeats(tensor: &TensorHandle<f32>, period: &[f32]) -> Result<bool> {
    let expected = period.repeat(8192);
    for start in (0..tensor.len()).step_by(expected.len()) {
        let found = tensor.read_range(start..tensor.len().min(start + expected.len() as u64))?;
        if bytemuck::cast_slice::<f32, u32>(&found) != bytemuck::cast_slice::<f32, u32>(&expected[..found.len()]) {
            return Ok(false);
        }
    }
    Ok(true)
}
