//! A chain of 1,000 dependent dispatches, each of which adds a number to 256 floats.

use anyhow::Result;
use tickgraph::{Algorithm, Manager, Op, Sequence, Shader};

use crate::check_close;
use crate::contest::Contestant;

const LENGTH: usize = 1000;
const ADD: &str = "#version 450
    layout(local_size_x = 256) in;
    layout(binding = 0) buffer Values { float values[]; };
    void main() {
        uint i = gl_GlobalInvocationID.x;
        if (i < values.length()) values[i] += AMOUNT;
    }";

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Repeat,
    WrittenOut,
    /// Written out, with shaders that add 1 to 8 in turn.
    EightShaders,
}

pub fn contestant(gpu: &Manager, form: Form) -> Result<Contestant> {
    let ramp = |added: usize| (0..256).map(|index| (index + added) as f32).collect::<Vec<_>>();
    let values = gpu.tensor(&ramp(0))?;
    let amounts = 1..=if form == Form::EightShaders { 8 } else { 1 };
    let add = |amount| gpu.algorithm(Algorithm::new(Shader::glsl(ADD).define("AMOUNT", amount)).bind(&values));
    let adds = amounts.clone().map(add).collect::<Result<Vec<_>, _>>()?;
    let sequence = match form {
        Form::Repeat => gpu.sequence(Op::repeat(LENGTH as u32, [Op::dispatch(&adds[0])]))?,
        _ => gpu.sequence(adds.iter().cycle().take(LENGTH).map(Op::dispatch).collect::<Sequence>())?,
    };
    let added: usize = amounts.cycle().take(LENGTH).sum();
    let check = move |(): &mut (), steps| check_close("values", &values.read()?, &ramp(steps * added), 0.0);
    Ok(Contestant::new("tickgraph", (), move |()| Ok(sequence.eval()?), check))
}
