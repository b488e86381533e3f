//! A small loop with a flag that converges long before its limit: Newton's method for 1,024 square roots.

use anyhow::{Result, ensure};
use tickgraph::ops::Reduce;
use tickgraph::{Algorithm, Manager, Op, Sequence, Shader};

use crate::check_close;
use crate::contest::Contestant;

const LEN: u64 = 1024;
const MOST_ROUNDS: u32 = 200;
const TOLERANCE: f32 = 1e-5;
const REFINE: &str = "#version 450
    layout(local_size_x = 256) in;
    layout(binding = 0) buffer Roots { float roots[]; };
    layout(binding = 1) buffer Errors { float errors[]; };
    void main() {
        uint i = gl_GlobalInvocationID.x;
        float square = i + 1;
        roots[i] = 0.5 * (roots[i] + square / roots[i]);
        errors[i] = abs(roots[i] * roots[i] / square - 1);
    }";
const DECIDE: &str = "#version 450
    layout(binding = 0) buffer Done { uint done; };
    layout(binding = 1) buffer Rounds { uint rounds; };
    layout(binding = 2) buffer Worst { float worst; };
    void main() {
        done = uint(worst < TOLERANCE);
        rounds += 1;
    }";

pub fn contestant(gpu: &Manager) -> Result<Contestant> {
    let [roots, errors, worst] = [gpu.zeros::<f32>(LEN)?, gpu.zeros(LEN)?, gpu.zeros(1)?];
    let [done, rounds] = [gpu.zeros::<u32>(1)?, gpu.zeros(1)?];
    let decide = Algorithm::new(Shader::glsl(DECIDE).define("TOLERANCE", TOLERANCE));
    let round = [
        gpu.algorithm(Algorithm::new(Shader::glsl(REFINE)).bind_all([&roots, &errors]))?,
        gpu.algorithm(Algorithm::operator(Reduce::max()).bind_all([&errors, &worst]))?,
        gpu.algorithm(decide.bind_all([&done, &rounds]).bind(&worst))?,
    ];
    let start = Sequence::new().fill(&roots, 1.0_f32).fill(&done, 0_u32).fill(&rounds, 0_u32);
    let solve = gpu.sequence(start.then(Op::repeat_until(&done, MOST_ROUNDS, round.iter().map(Op::dispatch))))?;

    let check = move |(): &mut (), _| {
        let expected: Vec<f32> = (1..=LEN).map(|square| (square as f32).sqrt()).collect();
        check_close("roots", &roots.read()?, &expected, TOLERANCE)?;
        // The largest square is the last to converge.
        let square = LEN as f32;
        let guesses = std::iter::successors(Some(1.0_f32), |root| Some(0.5 * (root + square / root)));
        let needed = guesses.take_while(|root| (root * root / square - 1.0).abs() >= TOLERANCE).count();
        let taken = rounds.read()?[0] as usize;
        ensure!(taken == needed, "it took {taken} rounds, not {needed}");
        Ok(())
    };
    Ok(Contestant::new("tickgraph", (), move |()| Ok(solve.eval()?), check))
}
