//! The neighbour grid: a counting sort of agents into cells.

use super::Optional;
use crate::ops::checks::{Checks, MOST_ELEMENTS, at_most};
use crate::ops::kernel::{LOCAL_SIZE, embedded, raw, signature, workgroup_grid};
use crate::ops::{Scan, Sort};
use crate::{Algorithm, DType, Expansion, Operands, Operator, Result, Scalar, Tensor};

/// The words that describe the grid to `tickgraph/grid.glsl`.
const SHAPE_WORDS: u64 = 8;
/// An `f32` cannot tell more cells apart.
const MOST_CELLS_ALONG_AN_AXIS: u64 = 1 << 24;
/// One invocation copies a whole row.
const MOST_ROW_BYTES: u64 = 4096;

/// Sorts agents into square or cubic cells, for shaders to walk with `#include "tickgraph/grid.glsl"`.
///
/// | Operand | |
/// |---|---|
/// | `positions` | `f32` `[N, K]`, or `[N]` structs. Each row starts with its coordinates |
/// | `grid`, output | `u32`: each cell's first slot, the number of live agents, and eight words for the include |
/// | `sorted`, optional output | The rows of `positions`, by slot |
/// | `order`, optional output | `u32` `[N]`: the agent in each slot |
/// | `count`, optional | One `u32`: only so many agents are live. The others keep their places, in no cell |
///
/// Cells are numbered along x first. A position outside the grid counts in the nearest edge cell, unless the grid
/// [wraps around](Self::wrap).
///
/// ```
/// use tickgraph::{Algorithm, Manager, Op, ops::NeighbourGrid};
///
/// let gpu = Manager::new()?;
/// let positions = gpu.tensor(&[[1.5_f32, 1.5], [0.5, 0.5], [9.0, 1.0]])?;
/// let mut build = Algorithm::operator(NeighbourGrid::new([2, 2], 1.0).deterministic(true)).bind(&positions);
/// let grid = gpu.add_output::<u32>(&mut build, "grid")?;
/// let order = gpu.add_output::<u32>(&mut build, "order")?;
/// gpu.eval(Op::dispatch(&gpu.algorithm(build)?))?;
/// assert_eq!((grid.read_range(0..5)?, order.read()?), (vec![0, 1, 1, 1, 3], vec![1, 0, 2]));
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct NeighbourGrid {
    cells: Vec<u32>,
    side: f32,
    origin: Vec<f32>,
    wraps: Vec<bool>,
    deterministic: bool,
}

/// A grid and its agents, once they have been checked. A flat grid has one layer of cells.
pub(in crate::ops) struct Geometry {
    pub origin: [f32; 3],
    pub inverse_side: f32,
    pub cells: [u32; 3],
    pub wraps: [bool; 3],
    pub all_cells: u64,
    pub agents: u64,
    pub row_words: u64,
}

impl NeighbourGrid {
    /// A grid with so many `cells` along x, y and perhaps z, each `side` wide. A walk from a position meets every
    /// agent that is nearer to it than `side`.
    pub fn new(cells: impl Into<Vec<u32>>, side: f32) -> Self {
        let cells = cells.into();
        Self { origin: vec![0.0; cells.len()], wraps: vec![false; cells.len()], cells, side, deterministic: false }
    }

    /// Places the low corner of the first cell, which is at 0 by default.
    pub fn origin(self, origin: impl Into<Vec<f32>>) -> Self {
        Self { origin: origin.into(), ..self }
    }

    /// Makes space periodic along the axes that are `true`: the last cell is next to the first, and a position outside
    /// the grid counts in the cell of its image. By default no axis is.
    pub fn wrap(self, axes: impl Into<Vec<bool>>) -> Self {
        Self { wraps: axes.into(), ..self }
    }

    /// Keeps the agents of a cell in the order of their rows, so that sums over them have the same bits in every
    /// run. It costs a sort. Otherwise their order may differ from run to run.
    pub fn deterministic(self, deterministic: bool) -> Self {
        Self { deterministic, ..self }
    }

    pub(in crate::ops) fn geometry(&self, inputs: &impl Checks) -> Result<Geometry> {
        let Self { cells, side, origin, wraps, .. } = self;
        let dimensions = cells.len();
        if !(2..=3).contains(&dimensions) || cells.contains(&0) {
            return Err(inputs.refusal(format_args!("needs 1 or more cells along each of 2 or 3 axes, not {cells:?}")));
        }
        if origin.len() != dimensions || !origin.iter().all(|coordinate| coordinate.is_finite()) {
            return Err(inputs.refusal(format_args!("needs an origin of {dimensions} finite numbers, not {origin:?}")));
        }
        if wraps.len() != dimensions {
            return Err(inputs.refusal(format_args!("needs a `wrap` for each of {dimensions} axes, not {wraps:?}")));
        }
        if *side <= 0.0 || !side.recip().is_normal() {
            return Err(inputs.refusal(format_args!("needs a finite side above 0, not {side:?}")));
        }
        for &along in cells {
            at_most("the number of cells along an axis", along, MOST_CELLS_ALONG_AN_AXIS)?;
        }
        let all_cells = cells.iter().map(|&along| u128::from(along)).product::<u128>();
        at_most("the number of cells", all_cells, MOST_ELEMENTS - 1 - SHAPE_WORDS)?;

        let (agents, row_words) = match (inputs.form("positions")?.0, &inputs.shape("positions")?[..]) {
            (DType::Scalar(Scalar::F32), &[agents, words]) if words >= dimensions as u64 => (agents, words),
            (DType::Struct(size), &[agents]) if size % 4 == 0 && size / 4 >= dimensions as u64 => (agents, size / 4),
            _ => {
                let wanted = format_args!("f32 [N, {dimensions} or more], or [N] structs of as many words,");
                return Err(inputs.misfit("positions", wanted));
            }
        };
        at_most("the size in bytes of a row of `positions`", 4 * u128::from(row_words), MOST_ROW_BYTES)?;
        at_most("the number of words in `positions`", agents * row_words, MOST_ELEMENTS)?;
        inputs.optional_word("count")?;
        Ok(Geometry {
            origin: std::array::from_fn(|axis| origin.get(axis).copied().unwrap_or(0.0)),
            inverse_side: side.recip(),
            cells: std::array::from_fn(|axis| cells.get(axis).copied().unwrap_or(1)),
            wraps: std::array::from_fn(|axis| wraps.get(axis) == Some(&true)),
            all_cells: all_cells as u64,
            agents,
            row_words,
        })
    }
}

impl Operator for NeighbourGrid {
    signature!("neighbour_grid", ["positions", "grid", "sorted", "order", "count"]);

    fn outputs(&self, inputs: &Operands) -> Result<Vec<(&'static str, Tensor)>> {
        let Geometry { all_cells, agents, .. } = self.geometry(inputs)?;
        let positions = inputs.get("positions")?;
        Ok(vec![
            ("grid", Tensor::zeros::<u32>(all_cells + 1 + SHAPE_WORDS)),
            ("sorted", Tensor::zeros_of(positions.dtype(), positions.shape())),
            ("order", Tensor::zeros::<u32>(agents)),
        ])
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        let Geometry { origin, inverse_side, cells, wraps, all_cells, agents, row_words } =
            self.geometry(ops.operands())?;
        let positions = raw(&ops.operand("positions")?);
        let grid = ops.operand("grid")?;
        let tallies = ops.scratch(Scalar::U32, all_cells + 1)?;
        let keys = ops.scratch(Scalar::U32, agents)?;
        let optional = Optional::of(ops, &["Sorted", "Order", "Count"]);
        // A deterministic grid sorts the agents, and needs their order whether or not the user does.
        let stable_order = match ops.optional_operand("order") {
            None if self.deterministic => Some(ops.scratch(Scalar::U32, agents)?),
            order => order.filter(|_| self.deterministic),
        };

        let piece_words = if row_words % 4 == 0 { 4 } else { 1 };
        let shader = embedded!("agents/grid.comp")
            .define("DIMENSIONS", self.cells.len())
            .define("PIECE_WORDS", piece_words)
            .define("PIECES", row_words / piece_words);
        let pass = |name: &str, items: u64| {
            let shader = shader.clone().define(name, 1);
            let algorithm = match &stable_order {
                Some(order) => optional.algorithm(shader.define("DETERMINISTIC", 1)).bind_to("Order", order),
                None => optional.algorithm(shader),
            };
            algorithm
                .bind_to("Positions", positions.clone())
                .bind_to("Tallies", &tallies)
                .bind_to("Keys", &keys)
                .bind_to("Grid", &grid)
                .push("origin", origin)
                .push("inverse_side", inverse_side)
                .push("cells", cells)
                .push("capacity", agents)
                .push("wraps", wraps.map(u32::from))
                .workgroups(workgroup_grid(items.div_ceil(LOCAL_SIZE)))
        };

        // A dispatch, since the barriers around a fill cost more.
        ops.dispatch(pass("CLEAR", all_cells + 1))?;
        ops.dispatch(pass("COUNT", agents.max(1)))?;
        ops.dispatch(Algorithm::operator(Scan::exclusive()).bind(&tallies).bind(grid.view(0..all_cells + 1)?))?;
        let Some(order) = &stable_order else { return ops.dispatch(pass("SCATTER", agents)) };
        ops.dispatch(Algorithm::operator(Sort::new().key_bits(all_cells.ilog2() + 1)).bind(&keys).bind(order))?;
        ops.dispatch(pass("GATHER", if ops.operands().has("sorted") { agents } else { 0 }))
    }
}
