//! Times tiles on every layer, to hold the rule that picks them against the best.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, anyhow};
use tickgraph::half::f16;
use tickgraph::testing::{RegisterTile, SharedTile, Tile};
use tickgraph::{Manager, Op, Scalar, Sequence, SequenceHandle, TensorHandle};

use crate::layer::{Element, Form, Layer, Operands, for_each, numbers};

const RUNS: u32 = 12;

const FIELDS: &str = "`filters,pixels,own filters,own pixels,depth,slices,ahead,matrices,packs,checked,interpolates` in \
    shared memory, or `filters,run,filter teams,run teams,slices,prefetches` in registers";

pub fn parse(text: &str) -> Result<Tile> {
    if let Some([filters, run, teams @ .., slices, prefetches]) = numbers::<6>(text) {
        return Ok(RegisterTile { filters, run, teams, slices, prefetches: prefetches != 0 }.into());
    }
    let [filters, pixels, own @ .., depth, slices, ahead, matrices, packs, checked, interpolates] =
        numbers::<11>(text).with_context(|| format!("a tile is {FIELDS}, not `{text}`"))?;
    let [matrices, packs, checked, interpolates] = [matrices, packs, checked, interpolates].map(|flag| flag != 0);
    Ok(SharedTile { filters, pixels, own, depth, slices, ahead, matrices, packs, checked, interpolates }.into())
}

fn describe(tile: Tile) -> String {
    let numbers = match tile {
        Tile::Shared(tile) => {
            let sizes = [tile.filters, tile.pixels, tile.own[0], tile.own[1], tile.depth, tile.slices, tile.ahead];
            let flags = [tile.matrices, tile.packs, tile.checked, tile.interpolates].map(u64::from);
            [&sizes[..], &flags].concat()
        }
        Tile::Registers(RegisterTile { filters, run, teams, slices, prefetches }) => {
            vec![filters, run, teams[0], teams[1], slices, prefetches.into()]
        }
    };
    numbers.iter().map(u64::to_string).collect::<Vec<_>>().join(",")
}

/// Those that the rule picks from.
pub fn all() -> Vec<Tile> {
    let mut tiles: Vec<_> = SharedTile::all().map(Tile::from).collect();
    for tile in [Scalar::F16, Scalar::F32].into_iter().flat_map(RegisterTile::all).map(Tile::from) {
        if !tiles.contains(&tile) {
            tiles.push(tile);
        }
    }
    tiles
}

/// Whether `tile` is meant for `T`.
fn suits<T: Element>(tile: Tile) -> bool {
    let is_f16 = T::NAME == f16::NAME;
    match tile {
        Tile::Shared(tile) => tile.matrices == is_f16,
        Tile::Registers(tile) => is_f16 || RegisterTile::all(Scalar::F32).contains(&tile),
    }
}

/// Prints a line for each tile, layer and form, with its device time, a fence included. One tile is the rule's choice.
pub fn sweep(layers: &[Layer], tiles: &[Tile]) -> Result<()> {
    let choices: Vec<_> = std::iter::once(None).chain(tiles.iter().copied().map(Some)).collect();
    let next = AtomicUsize::new(0);
    // Compiling takes far longer than running, so threads share it, each on a device of its own.
    let compile = || -> Result<_> {
        let gpu = Manager::new()?;
        let (singles, halves) = (Cases::<f32>::new(&gpu, layers, tiles)?, Cases::<f16>::new(&gpu, layers, tiles)?);
        let mut compiled = Vec::new();
        while let Some(&tile) = choices.get(next.fetch_add(1, Relaxed)) {
            singles.runs(tile)?;
            halves.runs(tile)?;
            compiled.push(tile);
        }
        Ok((singles, halves, compiled))
    };
    let threads = std::thread::available_parallelism()?.get().min(choices.len());
    let shares = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(compile)).collect();
        threads.into_iter().map(|it| it.join().map_err(|_| anyhow!("a thread panicked"))?).collect::<Result<Vec<_>>>()
    })?;
    for (singles, halves, compiled) in &shares {
        for &tile in compiled {
            singles.report(tile)?;
            halves.report(tile)?;
        }
    }
    Ok(())
}

struct Cases<T: Element> {
    gpu: Manager,
    list: Vec<Case<T>>,
}

/// One form of one layer, with the simulated result to check each tile by.
struct Case<T: Element> {
    name: String,
    conv: Form,
    operands: Operands<T>,
    out: TensorHandle<T>,
    /// Two timed comparisons, to run before and after a tile. Timing the tile itself would keep its passes apart.
    compare: [SequenceHandle; 2],
    /// The largest difference and the largest value.
    largest: TensorHandle<u32>,
}

impl<T: Element> Cases<T> {
    /// None if all `tiles` are meant for the other type.
    fn new(gpu: &Manager, layers: &[Layer], tiles: &[Tile]) -> Result<Self> {
        let mut list = Vec::new();
        for layer in layers.iter().filter(|_| tiles.iter().copied().any(suits::<T>)) {
            let Operands { x, w } = Operands::<T>::new(gpu, layer)?;
            for (form, conv) in layer.forms() {
                let operands = Operands { x: x.clone(), w: w.clone() };
                let (simulate, want) = operands.with_output(gpu, conv.simulated())?;
                gpu.eval(Op::dispatch(&simulate))?;
                let (out, largest) = (gpu.zeros(want.shape())?, gpu.zeros(2)?);
                // As bits, NaN is the largest of all. The output is spoilt for the next tile to overwrite.
                let compare = for_each::<T>(
                    "layout(binding = 1) buffer B { T b[]; }; layout(binding = 2) buffer C { uint largest[2]; };",
                    "uvec2 bits = floatBitsToUint(abs(vec2(float(a[i]) - float(b[i]), float(b[i]))));
                    for (int k = 0; k < 2; k++) if (bits[k] > largest[k]) atomicMax(largest[k], bits[k]);
                    a[i] = T(6e4);",
                );
                let compare = gpu.algorithm(compare.bind_all([&out, &want]).bind(&largest))?;
                let compare = || gpu.sequence(Sequence::new().fill(&largest, 0_u32).dispatch(&compare).timed());
                let compare = [compare()?, compare()?];
                list.push(Case { name: format!("{} {layer} {form}", T::NAME), conv, operands, out, compare, largest });
            }
        }
        Ok(Self { gpu: gpu.clone(), list })
    }

    /// Runs of each case in `tile`, or none if it is meant for the other type.
    fn runs(&self, tile: Option<Tile>) -> Result<Vec<(&Case<T>, SequenceHandle)>> {
        let mut runs = Vec::new();
        for case in self.list.iter().filter(|_| tile.is_none_or(suits::<T>)) {
            let conv = tile.map_or(case.conv, |tile| case.conv.in_tile(tile));
            match self.gpu.algorithm(case.operands.algorithm(conv).bind(&case.out)) {
                Ok(algorithm) => {
                    // The first run packs the filters, and is not timed.
                    self.gpu.eval(Op::dispatch(&algorithm))?;
                    runs.push((case, case.operands.runs(&self.gpu, Some(&algorithm), &case.out, RUNS)?));
                }
                Err(error) => eprintln!("{}: {error}", case.name),
            }
        }
        Ok(runs)
    }

    fn report(&self, tile: Option<Tile>) -> Result<()> {
        for (Case { name, compare, largest, .. }, runs) in self.runs(tile)? {
            self.gpu.eval_all([&compare[0], &runs, &compare[1]])?;
            let [before, after] =
                compare.each_ref().map(|it| it.timings().and_then(|it| it.operations().last().cloned()));
            let (before, after) = before.zip(after).context("the comparisons were not timed")?;
            let time = (after.start - before.start - before.nanoseconds) as f64 / 1e3 / f64::from(RUNS);
            let largest = largest.read()?;
            let right = f32::from_bits(largest[0]) <= T::TOLERANCE * f32::from_bits(largest[1]);
            println!(
                "{name} {} {time:.1}{}",
                tile.map_or_else(|| "rule".to_owned(), describe),
                if right { "" } else { " WRONG" }
            );
        }
        Ok(())
    }
}
