//! The neighbour grid and the random generator.

use std::f64::consts::TAU;

use bytemuck::Pod;

use super::array::{Arguments, Array};
use crate::Result;
use crate::ops::agents::Distribution;
use crate::ops::checks::countable;
use crate::ops::{NeighbourGrid, Random};

/// Each cell's first slot followed by the number of agents, and the agent in each slot.
///
/// These are the start of [`NeighbourGrid`]'s `grid`, and its `order` in deterministic mode. Cells are found in `f32`,
/// as on the device.
pub fn neighbour_grid(operator: &NeighbourGrid, positions: &Array) -> Result<(Array<u32>, Array<u32>)> {
    let grid = operator.geometry(&Arguments::new("neighbour_grid", [("positions", positions)]))?;
    let cell_of = |agent: &u32| {
        let row = positions.row(*agent as usize);
        (0..row.len().min(3)).rev().fold(0, |number, axis| {
            let scaled = (row[axis] - grid.origin[axis]) * grid.inverse_side;
            let cells = grid.cells[axis];
            // Beyond these bounds an `f32` cannot tell cells apart.
            let whole = (scaled.floor() as i64).clamp(-(1 << 24) - 1, 1 << 24);
            let image = whole.rem_euclid(cells.into()) as u32;
            number * cells + if grid.wraps[axis] { image } else { (scaled as u32).min(cells - 1) }
        })
    };
    let mut order: Vec<u32> = (0..grid.agents as u32).collect();
    order.sort_by_cached_key(cell_of);
    let mut starts = Array::zeros(&[grid.all_cells + 1])?;
    for agent in &order {
        starts.data[cell_of(agent) as usize + 1] += 1;
    }
    for cell in 1..starts.data.len() {
        starts.data[cell] += starts.data[cell - 1];
    }
    Ok((starts, Array::new([grid.agents], order)?))
}

/// What [`Random`] fills a tensor of `shape` with. `T` is `u32` for bits, and otherwise `f32`.
///
/// Bits and uniform numbers equal the device's exactly.
pub fn random<T: Pod>(operator: &Random, shape: &[u64]) -> Result<Array<T>> {
    countable("out", shape)?;
    let mut out = Array::<T>::zeros(shape)?;
    let [_, width] = operator.sizes(&Arguments::new("random", []).and("out", Some(&out)))?;
    let key = [operator.seed as u32, (operator.seed >> 32) as u32];
    for (agent, row) in (0..).zip(out.data.chunks_mut(width.max(1) as usize)) {
        for (draw, elements) in (0..).zip(row.chunks_mut(4)) {
            let words = shaped(operator.distribution, philox4x32([agent, operator.step, draw, 0], key));
            elements.copy_from_slice(&words.map(bytemuck::cast)[..elements.len()]);
        }
    }
    Ok(out)
}

/// Philox4x32-10, as in `tickgraph/random.glsl`.
pub fn philox4x32(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let (first, second) = (0xD251_1F53 * u64::from(counter[0]), 0xCD9E_8D57 * u64::from(counter[2]));
        let mixed = |product: u64, word: u32, key: u32| (product >> 32) as u32 ^ word ^ key;
        counter = [mixed(second, counter[1], key[0]), second as u32, mixed(first, counter[3], key[1]), first as u32];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
    }
    counter
}

/// The bits of the four values that a draw stands for.
fn shaped(distribution: Distribution, draw: [u32; 4]) -> [u32; 4] {
    let units = draw.map(|word| (word >> 8) as f32 / (1 << 24) as f32);
    match distribution {
        Distribution::Bits => draw,
        Distribution::Uniform { low, high } => units.map(|u| (low + (high - low) * u).min(high.next_down()).to_bits()),
        Distribution::Normal { mean, deviation } => std::array::from_fn(|word| {
            let radius = (-2.0 * (1.0 - f64::from(units[word & 2])).ln()).sqrt();
            let (sine, cosine) = (TAU * (f64::from(units[word | 1]) - 0.5)).sin_cos();
            let standard = radius * if word % 2 == 0 { cosine } else { sine };
            ((f64::from(mean) + f64::from(deviation) * standard) as f32).to_bits()
        }),
    }
}
