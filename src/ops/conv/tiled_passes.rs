//! The dispatches of a tiled convolution: packing, the product itself, and expanding perforated lines.

use super::output_order::widest;
use super::passes::{Tensors, per_item, with_geometry};
use super::tiled::{BYTE_PAST_THE_END, Tiled, UNIT_BYTES};
use crate::ops::kernel::{embedded, including, is_software, raw, workgroup_grid};
use crate::{Algorithm, Expansion, Operand, Result, Scalar, Shader};

/// The longest side of a window whose rows and columns get a bit each in a term.
const MASKED_SIDE: u64 = 15;
/// The planes that one invocation packs, and expands, to share its index arithmetic.
const PACKED_PLANES: u64 = 2;
const EXPANDED_PLANES: u64 = 4;

impl Tiled {
    pub fn list(&self, ops: &mut Expansion, Tensors { x, w, out }: &Tensors) -> Result {
        let input = if self.tile.packs { self.pack_input(ops, x)? } else { x.clone() };
        let [weights, terms] = self.pack_filters(ops, w)?;
        let lines = match self.scratch.lines {
            0 => out.clone(),
            bytes => ops.scratch(out.dtype(), bytes / out.dtype().size())?,
        };
        let unroll = if is_software(ops) { "[[dont_unroll]]" } else { "[[unroll]]" };
        let shader = with_geometry(self.product_shader().define("UNROLL", unroll), out);
        let multiply = (self.geometry.push(Algorithm::new(shader)))
            .bind(raw(&input))
            .bind_all([&weights, &terms, &lines])
            .push("items", self.workgroups())
            .push("bundles", self.bundles)
            .push("steps", self.steps)
            .push("strip", self.order.strip)
            .push("strips", self.order.strips)
            .push("span", self.order.span);
        ops.dispatch(multiply.workgroups(workgroup_grid(self.workgroups())))?;
        if self.scratch.lines > 0 { self.expand(ops, &lines, out) } else { Ok(()) }
    }

    fn pack_input(&self, ops: &mut Expansion, x: &Operand) -> Result<Operand> {
        let packed = ops.scratch(Scalar::U32, self.scratch.input / 4)?;
        let items = self.scratch.input / UNIT_BYTES / self.bundles * self.bundles.div_ceil(PACKED_PLANES);
        let shader = self.sampling(embedded!("conv/pack_input.comp")).define("PLANES", PACKED_PLANES);
        let pack = per_item(shader, &self.geometry, x, items).push("bundles", self.bundles);
        ops.dispatch(pack.bind(raw(x)).bind(&packed)).map(|()| packed)
    }

    fn pack_filters(&self, ops: &mut Expansion, w: &Operand) -> Result<[Operand; 2]> {
        let weights = ops.scratch(Scalar::U32, self.scratch.filters / 4)?;
        let terms = ops.scratch(Scalar::U32, self.scratch.terms / 4)?;
        let shader = self.sampling(embedded!("conv/pack_filters.comp"));
        let pack = per_item(shader, &self.geometry, w, self.scratch.filters / UNIT_BYTES)
            .bind(raw(w))
            .bind_all([&weights, &terms])
            .push("bundles", self.bundles)
            .push("depth", self.steps * self.shared.step_units)
            .push("tile_filters", self.tile.filters);
        ops.dispatch(pack).map(|()| [weights, terms])
    }

    fn expand(&self, ops: &mut Expansion, lines: &Operand, out: &Operand) -> Result {
        let [rows, columns] = self.geometry.output;
        let by_rows = matches!(self.geometry.perforation(), Some((0, _)));
        let width = widest(if by_rows { columns } else { rows * columns });
        let items = (out.len() / (rows * columns)).div_ceil(EXPANDED_PLANES) * (rows * columns / width);
        let shader = self.storing(embedded!("conv/expand.comp"), true, width).define("PLANES", EXPANDED_PLANES);
        ops.dispatch(per_item(shader, &self.geometry, out, items).bind_all([lines, out]))
    }

    fn product_shader(&self) -> Shader {
        let Self { tile, order, shared, threads, .. } = self;
        let longest_span = tile.pixels * if self.interpolates() { 2 } else { 1 };
        let [m, n, k] = self.matrix.unwrap_or_default();
        let defines = [
            ("THREADS", *threads),
            ("TILE_FILTERS", tile.filters),
            ("TILE_PIXELS", tile.pixels),
            ("OWN_FILTERS", tile.own[0]),
            ("OWN_PIXELS", tile.own[1]),
            ("SLICES", tile.slices),
            ("AHEAD", tile.ahead),
            ("UNITS", shared.step_units),
            ("STAGES", shared.stages),
            ("BAND", shared.band),
            ("SHARED_UNITS", shared.units),
            ("MATRICES", tile.matrices.into()),
            ("M", m),
            ("N", n),
            ("K", k),
            ("RUNS", self.runs.into()),
            ("SAMPLED", 0),
            ("LONGEST_SPAN", longest_span),
            ("GATHER_COLUMNS", gcd(*threads, tile.pixels / if self.runs { self.lanes } else { 1 })),
            ("WEIGHT_COLUMNS", gcd(*threads, tile.filters)),
            ("STORE_COLUMNS", gcd(*threads, (longest_span / order.width).next_power_of_two())),
        ];
        let shader = self.storing(self.loading(embedded!("conv/tiled.comp")), tile.interpolates, order.width);
        let shader = including!(shader, "conv/", "multiply_matrices.glsl", "multiply_scalars.glsl", "store.glsl");
        defines.into_iter().fold(shader, |shader, (name, value)| shader.define(name, value))
    }

    /// Sets up `packing.glsl`, for a shader that skips the dropped weights.
    fn sampling(&self, shader: Shader) -> Shader {
        self.loading(shader).define("SAMPLED", u8::from(self.geometry.sampling().is_some()))
    }

    fn loading(&self, shader: Shader) -> Shader {
        let masks = self.geometry.window.iter().all(|&side| side <= MASKED_SIDE);
        let flags = [("PACKED", self.tile.packs), ("MASKS", masks), ("ZERO_PAST_THE_END", self.checked)];
        // SAFETY: every index follows from the geometry and the tile, which were checked against the shapes of the
        // operands, and none from their values. Without `ZERO_PAST_THE_END` the shaders guard their own loads.
        #[expect(unsafe_code, reason = "the device's bounds checks slow the inner loop")]
        let shader = if self.checked { shader } else { unsafe { tickgraph_shader::without_bounds_checks(shader) } };
        let shader =
            including!(shader, "conv/", "packing.glsl").define("UNIT_PAST_THE_END", BYTE_PAST_THE_END / UNIT_BYTES);
        flags.into_iter().fold(shader, |shader, (name, on)| shader.define(name, u8::from(on)))
    }

    /// Sets up `outputs.glsl`.
    fn storing(&self, shader: Shader, interpolates: bool, width: u64) -> Shader {
        let perforated = self.geometry.perforation().filter(|_| interpolates).map_or(0, |(axis, _)| axis + 1);
        let vector = if self.lanes == 8 { "f16vec" } else { "vec" };
        let shader =
            including!(shader, "conv/", "outputs.glsl").define("PERFORATED", perforated).define("WIDTH", width);
        shader.define("T2", format_args!("{vector}2")).define("T4", format_args!("{vector}4"))
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
