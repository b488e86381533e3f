//! What one tile comes to for one convolution on one device: its workgroups, shared memory and scratch memory.

use super::output_order::OutputOrder;
use super::tile::SharedTile;
use crate::DeviceInfo;
use crate::ops::conv::Geometry;
use crate::ops::conv::setup::{UNIT_BYTES, allocated, product};

/// Where a load goes that is to give 0. Vulkan forbids an offset that wraps at 32 bits, so it ends well below 4 GiB.
pub(super) const BYTE_PAST_THE_END: u64 = (1 << 32) - 256;
const TERM_BYTES: u64 = 8;
/// The longest side of a window that a term can describe.
const LONGEST_SIDE: u64 = 1 << 15;

pub(in crate::ops::conv) struct Plan {
    pub(super) geometry: Geometry,
    pub(super) tile: SharedTile,
    pub(super) order: OutputOrder,
    /// Elements in a unit.
    pub(super) lanes: u64,
    /// The shape of the cooperative matrices, if the tile uses them.
    pub(super) matrix: Option<[u64; 3]>,
    pub(super) threads: u64,
    /// Channels in a group, or bundles of them if the input is packed.
    pub(super) bundles: u64,
    pub(super) steps: u64,
    /// Whether the pixels of each term lie side by side in whole units, as they do for a 1×1 filter.
    pub(super) runs: bool,
    /// Whether the kernel reads an NHWC input as it is. If the tile packs, the input has whole units already.
    pub(super) reads_nhwc: bool,
    /// Whether loads past the end of a tensor are checked, and give 0.
    pub(super) checked: bool,
    pub(super) shared: SharedMemory,
    pub(super) scratch: Scratch,
}

pub(super) struct SharedMemory {
    /// Units in a step.
    pub step_units: u64,
    /// 2 if the next step's operands have a place of their own.
    pub stages: u64,
    /// Filters whose sums it holds at a time.
    pub band: u64,
    pub units: u64,
}

/// Sizes in bytes, 0 where there is none.
pub(super) struct Scratch {
    pub input: u64,
    pub filters: u64,
    pub terms: u64,
    /// The computed lines, if a last pass interpolates.
    pub lines: u64,
}

impl Plan {
    /// `None` if the device cannot run the tile.
    pub fn new(geometry: Geometry, is_f16: bool, tile: SharedTile, device: &DeviceInfo) -> Option<Self> {
        let Geometry { images, groups, channels, filters, image, window, .. } = geometry;
        if !tile.is_sound() || geometry.extent().iter().any(|&side| side > LONGEST_SIDE) {
            return None;
        }
        let (lanes, limits) = (if is_f16 { 8 } else { 4 }, &device.limits);
        // Sampling needs bundles of channels that are not neighbours.
        let has_units = geometry.x_layout.is_nhwc() && channels.is_multiple_of(lanes) && geometry.sampling().is_none();
        let tile = SharedTile { packs: tile.packs || has_units, ..tile };
        let packs_input = tile.packs && !has_units;
        let reads_nhwc = geometry.x_layout.is_nhwc() && !packs_input;
        let matrix = if tile.matrices { Some(matrix_shape(&tile, device).filter(|_| is_f16)?) } else { None };
        let owners = tile.filters / tile.own[0] * (tile.pixels / tile.own[1]) * tile.slices;
        let threads = owners * matrix.map_or(1, |_| device.subgroup_size.into());
        let runs = geometry.is_pointwise() && !tile.packs && !reads_nhwc && (image[0] * image[1]).is_multiple_of(lanes);
        let shared = SharedMemory::new(&tile, lanes, runs, geometry.out_layout.is_nhwc(), limits.shared_bytes)?;

        let apart = geometry.sampling().map_or(1, |skip| skip.rate);
        let bundles = if tile.packs { channels.div_ceil(lanes * apart) * apart } else { channels };
        let all_terms = product([bundles, window[0], window[1]]);
        // Rotation moves the dropped places, but keeps their number.
        let terms = geometry.sampling().map_or(all_terms, |skip| skip.kept_below(all_terms));
        let step_terms = shared.step_units * if tile.packs { 1 } else { lanes };
        let steps = terms.div_ceil(step_terms).max(1).checked_next_multiple_of(tile.ahead)?;

        let [rows, columns] = geometry.computed();
        let expands = geometry.perforation().is_some() && !tile.interpolates;
        let scratch = Scratch {
            input: product([packs_input.into(), images, groups, bundles, image[0], image[1], UNIT_BYTES]),
            filters: product([groups, filters.next_multiple_of(tile.filters), steps, shared.step_units, UNIT_BYTES]),
            terms: product([steps, step_terms, TERM_BYTES]),
            lines: product([expands.into(), images, groups, filters, rows, columns, UNIT_BYTES / lanes]),
        };
        let fits = threads <= limits.invocations.min(limits.local_size[0].into())
            && scratch.parts().iter().all(|&bytes| bytes <= limits.storage_binding_bytes.min(limits.tensor_bytes));
        let order_of = if tile.interpolates { OutputOrder::interpolated } else { OutputOrder::computed };
        let order = fits.then(|| order_of(&geometry, tile.pixels))?;
        let input = product([images, groups, channels, image[0], image[1], UNIT_BYTES / lanes]);
        let weights = product([groups, filters, channels, window[0], window[1], UNIT_BYTES / lanes]);
        let has_room_past_the_end = input.max(weights).max(scratch.input) <= BYTE_PAST_THE_END;
        let checked = tile.checked && has_room_past_the_end && device.supports("robustBufferAccess2");
        Some(Self {
            geometry,
            tile,
            order,
            lanes,
            matrix,
            threads,
            bundles,
            steps,
            runs,
            reads_nhwc,
            checked,
            shared,
            scratch,
        })
    }

    pub fn workgroups(&self) -> u64 {
        self.geometry.groups * self.geometry.filters.div_ceil(self.tile.filters) * self.order.tiles
    }

    /// The elements summed in a step.
    pub fn depth(&self) -> u64 {
        self.shared.step_units * self.lanes
    }

    /// Whether there are skipped lines, and the tile fills them in.
    pub fn interpolates(&self) -> bool {
        self.tile.interpolates && self.geometry.perforation().is_some()
    }
}

impl SharedMemory {
    /// The deepest step, then the most stages, then the widest band that fit in `bytes`.
    fn new(tile: &SharedTile, lanes: u64, runs: bool, stores_nhwc: bool, bytes: u64) -> Option<Self> {
        let SharedTile { filters, pixels, slices, .. } = *tile;
        let room = bytes.checked_sub(2 * tile.depth * TERM_BYTES / if tile.packs { lanes } else { 1 })? / UNIT_BYTES;
        // The layouts of `multiply_matrices.glsl` and `multiply_scalars.glsl`.
        let operands = |depth: u64| match tile.matrices {
            true if runs => filters * (depth / lanes + 1) + depth * (pixels / lanes + 1),
            true => (filters + pixels) * (depth / lanes + 1),
            false => (filters + pixels) * depth / 4,
        };
        let sums = |band: u64| slices * if stores_nhwc { pixels * (band / 4 + 1) } else { band * (pixels / 4 + 2) };
        let depths = (1..=tile.depth / tile.least_depth()).map(|parts| parts * tile.least_depth());
        let depth = depths.rev().find(|&depth| operands(depth) <= room)?;
        let stages = if operands(2 * depth) <= room { 2 } else { 1 };
        // Much more memory for the sums than for the operands would let fewer workgroups run at once.
        let mut bands = (1..=filters / 16).rev().map(|parts| 16 * parts).filter(|&band| filters.is_multiple_of(band));
        let band = bands.find(|&band| sums(band) <= operands(stages * depth).max(room / 2)).unwrap_or(16);
        let units = operands(stages * depth).max(sums(band));
        (units <= room).then_some(Self { step_units: depth / lanes, stages, band, units })
    }
}

impl Scratch {
    fn parts(&self) -> [u64; 4] {
        [self.input, self.filters, self.terms, self.lines]
    }

    pub fn total(&self) -> u64 {
        allocated(self.parts())
    }
}

/// The largest shape of cooperative matrix that divides a subgroup's part of the tile.
fn matrix_shape(tile: &SharedTile, device: &DeviceInfo) -> Option<[u64; 3]> {
    let shapes = tickgraph_vulkan::matrix_shapes(device).iter().map(|shape| shape.map(u64::from));
    let usable =
        shapes.filter(|shape| shape.iter().all(|side| [8, 16].contains(side)) && tile.own[1].is_multiple_of(shape[1]));
    let needs = ["shaderFloat16", "vulkanMemoryModel", "subgroupBasic", "computeFullSubgroups"];
    usable.max().filter(|_| needs.iter().all(|feature| device.supports(feature)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::Conv2d;
    use crate::ops::conv::shared::tile::TILES;

    #[test]
    fn a_tile_guards_its_own_loads_where_no_offset_is_past_the_end() {
        let mut device = crate::list_devices().unwrap().remove(0);
        device.limits.storage_binding_bytes = u32::MAX.into();
        device.limits.tensor_bytes = u64::MAX;
        let tile = TILES.iter().map(|(tile, _)| *tile).find(|tile| tile.checked && !tile.matrices).unwrap();
        let is_checked = |floats: u64| {
            let geometry = Geometry::new(&Conv2d::new().stride([1, 64]), [1, 1, 1, floats], [4, 1, 1, 1]).unwrap();
            Plan::new(geometry, false, SharedTile { packs: false, ..tile }, &device).unwrap().checked
        };
        assert_eq!(is_checked(BYTE_PAST_THE_END / 4), device.supports("robustBufferAccess2"));
        assert!(!is_checked(BYTE_PAST_THE_END / 4 + 1));
        assert!(u32::try_from(BYTE_PAST_THE_END + UNIT_BYTES).is_ok());
    }
}
