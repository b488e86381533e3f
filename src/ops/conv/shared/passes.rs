//! The dispatches of the shared-memory kernel: packing, the product itself, and expanding perforated lines.

use super::plan::{BYTE_PAST_THE_END, Plan};
use crate::ops::conv::setup::{Tensors, UNIT_BYTES, covering, per_item, unchecked};
use crate::ops::kernel::{embedded, including, raw, unrolling, widest, with_defines, workgroup_grid};
use crate::{Expansion, Operand, Result, Scalar, Shader};

/// The longest side of a window whose rows and columns get a bit each in a term.
const MASKED_SIDE: u64 = 15;
/// The planes that one invocation packs, and expands, to share its index arithmetic.
const PACKED_PLANES: u64 = 2;
const EXPANDED_PLANES: u64 = 4;

impl Plan {
    pub fn list(&self, ops: &mut Expansion, tensors: &Tensors) -> Result {
        let Tensors { x, out, .. } = tensors;
        let input = if self.scratch.input > 0 { self.pack_input(ops, x)? } else { x.clone() };
        let [weights, terms] = self.pack_filters(ops, tensors)?;
        let lines = match self.scratch.lines {
            0 => tensors.clone(),
            bytes => {
                Tensors { out: ops.scratch(out.dtype(), bytes / out.dtype().size())?, ..tensors.without_epilogue() }
            }
        };
        let width = if self.geometry.out_layout.is_nhwc() { widest(self.geometry.filters) } else { self.order.width };
        let multiply = lines.storing(unrolling(self.product_shader(), ops), &self.geometry, width);
        let multiply = (self.geometry.push(multiply))
            .bind_to("x", raw(&input))
            .bind_to("w", &weights)
            .bind_to("terms", &terms)
            .bind_to("result", &lines.out)
            .push("items", self.workgroups())
            .push("bundles", self.bundles)
            .push("steps", self.steps)
            .push("strip", self.order.strip)
            .push("strips", self.order.strips)
            .push("span", self.order.span);
        ops.dispatch(multiply.workgroups(workgroup_grid(self.workgroups())))?;
        if self.scratch.lines > 0 { self.expand(ops, &lines.out, tensors) } else { Ok(()) }
    }

    fn pack_input(&self, ops: &mut Expansion, x: &Operand) -> Result<Operand> {
        let packed = ops.scratch(Scalar::U32, self.scratch.input / 4)?;
        let items = self.scratch.input / UNIT_BYTES / self.bundles * self.bundles.div_ceil(PACKED_PLANES);
        let shader = self.sampling(embedded!("conv/shared/pack_input.comp")).define("PLANES", PACKED_PLANES);
        let pack = per_item(shader, &self.geometry, x, items).push("bundles", self.bundles);
        ops.dispatch(pack.bind(raw(x)).bind(&packed)).map(|()| packed)
    }

    fn pack_filters(&self, ops: &mut Expansion, tensors: &Tensors) -> Result<[Operand; 2]> {
        let w = &tensors.w;
        let weights = tensors.filter_memory(ops, Scalar::U32, self.scratch.filters / 4)?;
        let terms = tensors.filter_memory(ops, Scalar::U32, self.scratch.terms / 4)?;
        let shader = self
            .sampling(embedded!("conv/shared/pack_filters.comp"))
            .define("FILTERS_LAST", u8::from(self.geometry.filters_last));
        let pack = per_item(shader, &self.geometry, w, self.scratch.filters / UNIT_BYTES)
            .bind(raw(w))
            .bind_all([&weights, &terms])
            .push("bundles", self.bundles)
            .push("depth", self.steps * self.shared.step_units)
            .push("tile_filters", self.tile.filters);
        tensors.prepare_filters(ops, pack).map(|()| [weights, terms])
    }

    fn expand(&self, ops: &mut Expansion, lines: &Operand, tensors: &Tensors) -> Result {
        let Self { geometry, .. } = self;
        let [rows, columns] = geometry.output;
        let (shader, width, items) = if geometry.out_layout.is_nhwc() {
            let width = widest(geometry.groups * geometry.filters);
            (embedded!("conv/shared/expand_nhwc.comp"), width, tensors.out.len() / width)
        } else {
            let by_rows = matches!(geometry.perforation(), Some((0, _)));
            let width = widest(if by_rows { columns } else { rows * columns });
            let items = (tensors.out.len() / (rows * columns)).div_ceil(EXPANDED_PLANES) * (rows * columns / width);
            (embedded!("conv/shared/expand.comp").define("PLANES", EXPANDED_PLANES), width, items)
        };
        let expand = covering(tensors.storing(self.interpolating(shader, true), geometry, width), geometry, items);
        ops.dispatch(expand.bind_to("lines", lines).bind_to("result", &tensors.out))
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
            ("GATHER_COLUMNS", self.gather_columns()),
            ("WEIGHT_COLUMNS", gcd(*threads, tile.filters)),
            ("STORE_COLUMNS", gcd(*threads, (longest_span / order.width).next_power_of_two())),
        ];
        let shader = self.interpolating(self.loading(embedded!("conv/shared/product.comp")), tile.interpolates);
        let shader = including!(
            shader,
            "conv/shared/",
            "multiply_matrices.glsl",
            "multiply_scalars.glsl",
            "store.glsl",
            "store_nhwc.glsl"
        );
        with_defines(shader, defines)
    }

    /// How many pixels the invocations load side by side. With an NHWC input, as few as leave none of them idle.
    fn gather_columns(&self) -> u64 {
        let most = gcd(self.threads, self.tile.pixels / if self.runs { self.lanes } else { 1 });
        let fills_rows = |columns: &u64| {
            most.is_multiple_of(*columns) && self.shared.step_units.is_multiple_of(self.threads / columns)
        };
        if self.reads_nhwc { (1..most).find(fills_rows).unwrap_or(most) } else { most }
    }

    /// Sets up `packing.glsl`, for a shader that skips the dropped weights.
    fn sampling(&self, shader: Shader) -> Shader {
        self.loading(shader).define("SAMPLED", u8::from(self.geometry.sampling().is_some()))
    }

    fn loading(&self, shader: Shader) -> Shader {
        let masks = self.geometry.extent().iter().all(|&side| side <= MASKED_SIDE);
        let flags = [
            ("PACKED", self.tile.packs),
            ("MASKS", masks),
            ("ZERO_PAST_THE_END", self.checked),
            ("READS_NHWC", self.reads_nhwc),
        ];
        let shader = if self.checked { shader } else { unchecked(shader) };
        let shader = including!(shader, "conv/shared/", "packing.glsl")
            .define("UNIT_PAST_THE_END", BYTE_PAST_THE_END / UNIT_BYTES);
        with_defines(shader, flags.map(|(name, on)| (name, u8::from(on))))
    }

    /// Sets up `outputs.glsl`.
    fn interpolating(&self, shader: Shader, interpolates: bool) -> Shader {
        let perforated = self.geometry.perforation().filter(|_| interpolates).map_or(0, |(axis, _)| axis + 1);
        including!(shader, "conv/shared/", "outputs.glsl").define("PERFORATED", perforated)
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
