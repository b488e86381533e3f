//! Conjugate gradients on a Poisson grid, written as a user would: one small shader for each line of the textbook.

use anyhow::Result;
use tickgraph::ops::{Multiply, Reduce};
use tickgraph::{Algorithm, Manager, Memory, Op, Sequence, Shader, Tensor, TensorHandle};

use crate::check_close;
use crate::contest::Contestant;

const ITERATIONS: usize = 50;

/// Each step solves from the start, with a right side of ones.
pub fn contestant(gpu: &Manager, side: usize) -> Result<Contestant> {
    let cells = (side * side) as u64;
    let [x, r, p, q] = [gpu.zeros::<f32>(cells)?, gpu.zeros(cells)?, gpu.zeros(cells)?, gpu.zeros(cells)?];
    let t = gpu.add_tensor::<f32>(Tensor::zeros::<f32>(cells).with_memory(Memory::Scratch))?;
    let [pq, rr, next] = [gpu.zeros::<f32>(1)?, gpu.zeros(1)?, gpu.zeros(1)?];

    let line = |code: &str, bound: &[(&str, &TensorHandle<f32>)]| {
        let mut source = "#version 450\nlayout(local_size_x = 256) in;\n".to_owned();
        for (binding, (name, _)) in bound.iter().enumerate() {
            source += &format!("layout(binding = {binding}) buffer B{binding} {{ float {name}[]; }};\n");
        }
        source += &format!("void main() {{\nuint i = gl_GlobalInvocationID.x;\n{code}\n}}");
        let shader = Shader::glsl(source).define("N", side);
        gpu.algorithm(Algorithm::new(shader).bind_all(bound.iter().map(|&(_, tensor)| tensor)))
    };
    let apply = line(
        "uint a = i % N, b = i / N;
         q[i] = 4 * p[i] - (a > 0 ? p[i - 1] : 0) - (a < N - 1 ? p[i + 1] : 0)
                         - (b > 0 ? p[i - N] : 0) - (b < N - 1 ? p[i + N] : 0);",
        &[("q", &q), ("p", &p)],
    )?;
    let do_x = line("x[i] += rr[0] / pq[0] * p[i];", &[("x", &x), ("p", &p), ("rr", &rr), ("pq", &pq)])?;
    let do_r = line("r[i] -= rr[0] / pq[0] * q[i];", &[("r", &r), ("q", &q), ("rr", &rr), ("pq", &pq)])?;
    let do_p = line("p[i] = r[i] + next[0] / rr[0] * p[i];", &[("p", &p), ("r", &r), ("rr", &rr), ("next", &next)])?;
    let do_pq = gpu.algorithm(Algorithm::operator(Multiply).bind_all([&p, &q, &t]))?;
    let do_rr = gpu.algorithm(Algorithm::operator(Multiply).bind_all([&r, &r, &t]))?;
    let sum_into = |out| gpu.algorithm(Algorithm::operator(Reduce::sum()).bind_all([&t, out]));
    let [sum_pq, sum_rr, first] = [sum_into(&pq)?, sum_into(&next)?, sum_into(&rr)?];

    let iteration = [&apply, &do_pq, &sum_pq, &do_x, &do_r, &do_rr, &sum_rr, &do_p].map(Op::dispatch);
    let iterate = Op::repeat(ITERATIONS as u32, iteration.into_iter().chain([Op::swap(&rr, &next)]));
    let start = Sequence::new().fill(&x, 0.0_f32).fill(&r, 1.0_f32).fill(&p, 1.0_f32);
    let solve = gpu.sequence(start.dispatch(&do_rr).dispatch(&first).then(iterate))?;

    // Rounding in f32 weighs more as the grid grows. From 64² up, a missing iteration is well beyond this.
    let tolerance = 5e-6 * side as f32;
    let check = move |(): &mut (), _| check_close("x", &x.read()?, &solution(side), tolerance);
    Ok(Contestant::new("tickgraph", (), move |()| Ok(solve.eval()?), check))
}

/// The same iterations in f64, for an even `side`.
///
/// They need only a corner of the grid. The grid is symmetric, and an edge makes itself felt one cell further in each
/// iteration, so all cells beyond that reach are equal. The corner's last row and column stand for them.
fn solution(side: usize) -> Vec<f32> {
    let corner = (side / 2).min(ITERATIONS + 2);
    let last = corner - 1;
    let copies = |position| if position < last { 2.0 } else { (side - 2 * last) as f64 };
    let dot = |a: &[f64], b: &[f64]| -> f64 {
        (0..a.len()).map(|i| copies(i % corner) * copies(i / corner) * a[i] * b[i]).sum()
    };
    let mut x = vec![0.0; corner * corner];
    let mut r = vec![1.0; corner * corner];
    let mut p = r.clone();
    for _ in 0..ITERATIONS {
        let neighbours = |i: usize, position: usize, stride: usize| {
            let before = if position > 0 { p[i - stride] } else { 0.0 };
            before + if position < last { p[i + stride] } else { p[i] }
        };
        let apply = |i: usize| 4.0 * p[i] - neighbours(i, i % corner, 1) - neighbours(i, i / corner, corner);
        let q: Vec<f64> = (0..p.len()).map(apply).collect();
        let rr = dot(&r, &r);
        let alpha = rr / dot(&p, &q);
        for i in 0..p.len() {
            x[i] += alpha * p[i];
            r[i] -= alpha * q[i];
        }
        let beta = dot(&r, &r) / rr;
        for (p, r) in p.iter_mut().zip(&r) {
            *p = r + beta * *p;
        }
    }
    let folded = |position: usize| position.min(side - 1 - position).min(last);
    (0..side * side).map(|i| x[folded(i / side) * corner + folded(i % side)] as f32).collect()
}
