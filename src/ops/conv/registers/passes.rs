//! The dispatches of the register kernel: packing, and the product itself.

use super::plan::Plan;
use super::terms::CHUNK;
use super::tile::TEAM;
use crate::ops::conv::setup::{ITEMS_PER_GROUP, Tensors, UNIT_BYTES, unchecked, with_geometry};
use crate::ops::kernel::{embedded, including, raw, unrolling, with_defines, with_pairs, workgroup_grid};
use crate::{Algorithm, Expansion, Operand, Result, Scalar, Shader};

/// The pixels that neighbouring invocations pack.
const PACKED_PIXELS: u64 = 32;

impl Plan {
    pub fn list(&self, ops: &mut Expansion, tensors: &Tensors) -> Result {
        let input = if self.input_bytes > 0 { self.pack_input(ops, &tensors.x)? } else { tensors.x.clone() };
        let weights = self.pack_filters(ops, tensors)?;
        let shader = unrolling(self.product_shader(), ops);
        let product = (tensors.storing(shader, &self.geometry, self.tile.width()))
            .bind_to("x", raw(&input))
            .bind_to("w", &weights)
            .bind_to("result", &tensors.out);
        ops.dispatch(product.workgroups(workgroup_grid(self.workgroups())))
    }

    fn pack_input(&self, ops: &mut Expansion, x: &Operand) -> Result<Operand> {
        let Self { geometry, terms, .. } = self;
        let packed = ops.scratch(Scalar::U32, self.input_bytes / 4)?;
        let defines = [
            ("HAS_UNITS", terms.has_units.into()),
            ("FOLD", terms.fold),
            ("CHUNKS", terms.chunks()),
            ("CHUNK_UNITS", terms.chunk_units()),
            ("IMAGE_PIXELS", terms.image_pixels()),
            ("BATCH", PACKED_PIXELS),
        ];
        let shader = with_defines(geometry.fix(embedded!("conv/registers/pack_input.comp")), defines);
        let items = self.input_bytes / UNIT_BYTES / terms.pixels() * terms.pixels().next_multiple_of(PACKED_PIXELS);
        ops.dispatch(self.per_item(shader, items).bind(raw(x)).bind(&packed)).map(|()| packed)
    }

    fn pack_filters(&self, ops: &mut Expansion, tensors: &Tensors) -> Result<Operand> {
        let weights = tensors.filter_memory(ops, Scalar::U32, self.filter_bytes / 4)?;
        let shader = self.with_terms(embedded!("conv/registers/pack_filters.comp"));
        let shader = shader.define("FILTERS_LAST", u8::from(self.geometry.filters_last));
        let pack = self.per_item(shader, self.filter_bytes / UNIT_BYTES);
        tensors.prepare_filters(ops, pack.bind(raw(&tensors.w)).bind(&weights)).map(|()| weights)
    }

    fn per_item(&self, shader: Shader, items: u64) -> Algorithm {
        let workgroups = workgroup_grid(items.div_ceil(ITEMS_PER_GROUP));
        Algorithm::new(with_geometry(shader, &self.geometry, self.scalar)).workgroups(workgroups)
    }

    fn product_shader(&self) -> Shader {
        let Self { terms, tile, .. } = self;
        let (groups, pixels) = (self.geometry.groups, terms.image_pixels());
        let [pixel_units, pixel_pitch, chunk_pitch, group_pitch] = if self.input_bytes > 0 {
            let chunk_pitch = pixels * terms.chunk_units();
            [terms.chunks() * terms.chunk_units(), terms.chunk_units(), chunk_pitch, terms.chunks() * chunk_pitch]
        } else {
            [terms.pixel_units, groups * terms.pixel_units, CHUNK, terms.pixel_units]
        };
        let image_pitch = groups * pixels * pixel_units;
        let defines = [
            ("MATRICES", self.has_matrices.into()),
            ("SUBGROUP", self.subgroup_size),
            ("THREADS", tile.all_teams() * TEAM),
            ("WORKGROUPS", self.workgroups()),
            ("RUN", tile.run),
            ("FILTER_TEAMS", tile.teams[0]),
            ("RUN_TEAMS", tile.teams[1]),
            ("SLICES", tile.slices),
            ("PREFETCHES", tile.prefetches.into()),
            ("SHARED_OUTPUTS", self.shared_outputs),
            ("PERFORATED", self.geometry.perforation().is_some().into()),
            ("OWN_RUNS", self.own_runs()),
            ("IMAGES", terms.geometry.images),
            ("LINES", terms.lines()),
            ("PIXEL_UNITS", pixel_units),
            ("PIXEL_PITCH", pixel_pitch),
            ("CHUNK_PITCH", chunk_pitch),
            ("GROUP_PITCH", group_pitch),
            ("IMAGE_PITCH", image_pitch),
            ("INPUT_UNITS", terms.geometry.images * image_pitch),
        ];
        let shader = self.with_terms(embedded!("conv/registers/product.comp"));
        let shader = including!(
            shader,
            "conv/registers/",
            "runs.glsl",
            "multiply_matrices.glsl",
            "multiply_scalars.glsl",
            "store.glsl"
        );
        unchecked(with_defines(shader, defines))
    }

    /// Sets up `terms.glsl`.
    fn with_terms(&self, shader: Shader) -> Shader {
        let (terms, geometry) = (&self.terms, &self.terms.geometry);
        let pairs = [
            ("IMAGE", geometry.image),
            ("WINDOW", geometry.window),
            ("PAD", geometry.pad),
            ("STRIDE", geometry.stride),
            ("OUTPUT", geometry.output),
        ];
        let numbers = [
            // The shader's pairs are horizontal first.
            ("ALONG", 1 - terms.along as u64),
            ("FOLD", terms.fold),
            ("CHUNK_UNITS", terms.chunk_units()),
            ("RATE_2", terms.halves.into()),
            ("BLOCKS", self.tile.blocks()),
            ("STEPS", self.steps),
        ];
        let shader = with_pairs(shader, pairs);
        including!(self.geometry.fix(with_defines(shader, numbers)), "conv/registers/", "terms.glsl")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::conv::Geometry;
    use crate::ops::conv::registers::RegisterTile;
    use crate::ops::epilogue::Epilogue;
    use crate::ops::kernel::for_vectors;
    use crate::ops::{Conv2d, Knob, Layout};

    /// A software driver cannot run that form.
    #[test]
    fn the_product_compiles_with_matrices() {
        let mut device = crate::list_devices().unwrap().remove(0);
        device.subgroup_size = 32;
        let tile = RegisterTile { filters: 64, run: 2, teams: [1, 2], slices: 2, prefetches: true };
        for (knob, side) in [(12, 1), (153, 3), (261, 3)] {
            let conv = Conv2d::new().layout(Layout::Nhwc).knob(Knob::new(knob).unwrap());
            let geometry = Geometry::new(&conv, [2, 64, 9, 9], [64, 64, side, side]).unwrap();
            let plan = Plan { has_matrices: true, ..Plan::new(geometry, Scalar::F16, tile, &device).unwrap() };
            let shader = with_geometry(plan.product_shader().define("UNROLL", "[[unroll]]"), &geometry, Scalar::F16);
            let shader = Epilogue::default().set_up(for_vectors(shader, Scalar::F16, 4), Layout::Nhwc);
            let module = tickgraph_shader::Compiler::new(None).compile(&shader).unwrap();
            assert!(module.features().contains(&"cooperativeMatrix"));
        }
    }
}
