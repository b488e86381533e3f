//! How the outputs are dealt out to tiles, so that each tile can interpolate its own skipped lines.

use crate::ops::conv::Geometry;
use crate::ops::conv::approximation::Skip;
use crate::ops::kernel::widest;

/// The order of the outputs (by image, strip of columns, row and column), cut into equal spans.
///
/// A tile computes every pixel that its span depends on. Under perforation a line at its end may be
/// computed by the next tile as well, which costs less than another pass over the output.
#[derive(Clone, Copy, Debug)]
pub(super) struct OutputOrder {
    /// Computed columns in a strip. Only row perforation has more than one strip, to keep its lines short.
    pub strip: u64,
    pub strips: u64,
    /// The outputs of one tile, for each filter.
    pub span: u64,
    pub tiles: u64,
    /// Outputs in one store.
    pub width: u64,
}

/// Narrow strips scatter loads and stores. A strip costs as much as this many more columns would.
const STRIP_OVERHEAD: f64 = 2.0;

impl OutputOrder {
    /// For tiles that write the `pixels` that they compute, a multiple of 8, and leave no room for skipped lines.
    pub fn computed(geometry: &Geometry, pixels: u64) -> Self {
        let [rows, columns] = geometry.computed();
        let tiles = (geometry.images * rows * columns).div_ceil(pixels);
        Self { strip: columns, strips: 1, span: pixels, tiles, width: widest(rows * columns) }
    }

    /// For tiles that compute `pixels` and write the skipped lines as well.
    pub fn interpolated(geometry: &Geometry, pixels: u64) -> Self {
        let [rows, columns] = geometry.output;
        let whole_rows = |span: u64| {
            let tiles = (geometry.images * rows * columns).div_ceil(span);
            Self { strip: geometry.computed()[1], strips: 1, span, tiles, width: widest(rows * columns) }
        };
        match geometry.perforation() {
            None => Self::computed(geometry, pixels),
            Some((1, skip)) => {
                let lines = Lines { skip, len: columns, runs: geometry.images * rows };
                whole_rows(lines.longest_span(pixels, widest(rows * columns)))
            }
            Some((_, skip)) => {
                let width = widest(columns);
                let in_strips = |strip: u64| {
                    let strips = columns.div_ceil(strip);
                    let lines = Lines { skip, len: rows, runs: geometry.images * strips };
                    let span = lines.longest_span(pixels / strip, 1);
                    Self { strip, strips, span: span * strip, tiles: (lines.runs * rows).div_ceil(span), width }
                };
                let cost = |order: &Self| order.tiles as f64 * (1.0 + STRIP_OVERHEAD / order.strip as f64);
                let wider = (2..=columns.min(pixels / 2) / width).map(|stores| in_strips(stores * width));
                wider.fold(in_strips(width), |best, order| if cost(&order) < cost(&best) { order } else { best })
            }
        }
    }
}

/// `runs` runs of `len` perforated lines each, one after another.
struct Lines {
    skip: Skip,
    len: u64,
    runs: u64,
}

impl Lines {
    /// The first and last computed line that `line` depends on, as `sources` in `outputs.glsl` gives them.
    fn sources(&self, line: u64) -> [u64; 2] {
        let (run, line) = (line / self.len, line % self.len);
        let next = run * self.skip.kept_below(self.len) + self.skip.kept_below(line);
        let skipped = line % self.skip.rate == self.skip.offset;
        [line > 0, line + 1 == self.len].map(|looks_back| next - u64::from(skipped && looks_back))
    }

    /// The longest multiple of `step` such that no span of that many lines depends on more than `most`.
    fn longest_span(&self, most: u64, step: u64) -> u64 {
        let all = self.runs * self.len;
        let fits = |&span: &u64| {
            // After `len` spans their places within a run repeat.
            let mut firsts = (0..all.div_ceil(span).min(self.len)).map(|tile| tile * span);
            firsts.all(|first| self.sources((first + span).min(all) - 1)[1] - self.sources(first)[0] < most)
        };
        // A tile has room to write twice what it computes.
        let bound = ((most * self.len).div_ceil(self.skip.kept_below(self.len)) + 1).min(2 * most);
        (1..=bound / step).rev().map(|steps| steps * step).find(fits).unwrap_or(step)
    }
}
