//! Rounds of a five-point stencil with a swap, on one small grid or on many, each with a sequence of its own.

use anyhow::Result;
use tickgraph::{Algorithm, Manager, Op, SequenceHandle, Shader};

use crate::check_close;
use crate::contest::Contestant;

const SMOOTH: &str = "#version 450
    layout(local_size_x = 256) in;
    layout(binding = 0) buffer Next { float next[]; };
    layout(binding = 1) buffer Now { float now[]; };
    void main() {
        uint i = gl_GlobalInvocationID.x, a = i % N, b = i / N;
        next[i] = 0.2 * (now[i] + (a > 0 ? now[i - 1] : 0) + (a < N - 1 ? now[i + 1] : 0)
                                + (b > 0 ? now[i - N] : 0) + (b < N - 1 ? now[i + N] : 0));
    }";

#[derive(Clone, Copy)]
pub struct Stencils {
    pub count: usize,
    /// A multiple of 16, so that the cells fill whole workgroups.
    pub side: usize,
    pub rounds: u32,
}

impl Stencils {
    pub fn contestant(self, gpu: &Manager) -> Result<Contestant> {
        let shader = Shader::glsl(SMOOTH).define("N", self.side);
        let first: Vec<f32> = (0..self.side * self.side).map(|cell| (cell % 37 + cell / 50) as f32).collect();
        let mut grids = Vec::new();
        let mut sequences = Vec::new();
        for _ in 0..self.count {
            let [now, next] = [gpu.tensor(&first)?, gpu.tensor(&first)?];
            let smooth = gpu.algorithm(Algorithm::new(shader.clone()).bind_all([&next, &now]))?;
            sequences.push(gpu.sequence(Op::repeat(self.rounds, [Op::dispatch(&smooth), Op::swap(&now, &next)]))?);
            grids.push(now);
        }

        type State = (Manager, Vec<SequenceHandle>);
        let step = |(gpu, sequences): &mut State| Ok(gpu.eval_all(&*sequences)?);
        // The timed steps have smoothed all away, so it starts afresh. The stencil is linear, so each grid can have its
        // own multiple of the values, and all share one reference.
        let check = move |state: &mut State, _| {
            let scaled = |values: &[f32], nth: usize| values.iter().map(|it| it * (nth + 1) as f32).collect::<Vec<_>>();
            for (nth, grid) in grids.iter().enumerate() {
                grid.write(&scaled(&first, nth))?;
            }
            state.0.finish()?;
            step(state)?;
            let expected = (0..self.rounds).fold(first.clone(), |now, _| self.smoothed(&now));
            for (nth, grid) in grids.iter().enumerate() {
                check_close(&format!("grid {nth}"), &grid.read()?, &scaled(&expected, nth), 1e-4)?;
            }
            Ok(())
        };
        Ok(Contestant::new("tickgraph", (gpu.clone(), sequences), step, check))
    }

    fn smoothed(self, now: &[f32]) -> Vec<f32> {
        let side = self.side;
        let at = |a: usize, b: usize| if a < side && b < side { now[b * side + a] } else { 0.0 };
        let cells = (0..now.len()).map(|i| (i % side, i / side));
        let around =
            |a: usize, b: usize| at(a.wrapping_sub(1), b) + at(a + 1, b) + at(a, b.wrapping_sub(1)) + at(a, b + 1);
        cells.map(|(a, b)| 0.2 * (at(a, b) + around(a, b))).collect()
    }
}
