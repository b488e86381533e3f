//! B-spline kernels on the edges of a graph: basis, weighting, convolution, and their gradients.

#[cfg(feature = "scenarios")]
pub(super) mod args;
mod basis;
mod buckets;
mod conv;
mod weighting;

pub use basis::{SplineBasis, SplineBasisBackward};
pub use conv::SplineConv;
pub(super) use weighting::WeightingSizes;
pub use weighting::{SplineWeighting, SplineWeightingBackward};

use super::checks::{Checks, MOST_ELEMENTS, at_most, countable};
use super::kernel::{for_floats, including};
use crate::{Algorithm, Expansion, Result, Scalar, Shader, Value, View};

/// Up to here, an `f32` holds every cell's number exactly.
const LARGEST_SIZE: u64 = 1 << 24;

/// A grid of control points over `[0, 1]` in each dimension, and the degree of the B-splines between them.
///
/// ```
/// # use tickgraph::ops::Spline;
/// let radius_and_angle = Spline::new(2).open(5).closed(8);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Spline {
    degree: u32,
    dimensions: Vec<Dimension>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Dimension {
    size: u32,
    is_open: bool,
}

/// One dimension of a valid spline.
#[derive(Clone, Copy, Default)]
pub(crate) struct Axis {
    /// The number of cells.
    pub span: u32,
    pub size: u32,
    /// How far apart its control points are in the weights.
    pub stride: u32,
}

/// A valid spline, and the number of edges that it is evaluated on.
pub(crate) struct Grid {
    pub degree: u32,
    pub axes: Vec<Axis>,
    pub edges: u64,
    /// The basis functions that an edge touches.
    pub terms: u64,
    pub points: u64,
    /// The type of the coordinates.
    pub scalar: Scalar,
}

impl Spline {
    /// The most dimensions that a spline may have.
    pub const MAX_DIMENSIONS: usize = 8;

    /// A spline of degree 1, 2 or 3, with no dimension yet.
    pub fn new(degree: u32) -> Self {
        Self { degree, dimensions: Vec::new() }
    }

    /// Adds a dimension with two ends and `size` control points, which must be at least the degree.
    pub fn open(self, size: u32) -> Self {
        self.dimension(size, true)
    }

    /// Adds a dimension of `size` control points that wraps around, as an angle does.
    pub fn closed(self, size: u32) -> Self {
        self.dimension(size, false)
    }

    /// Adds a dimension that is [`open`](Self::open) or [`closed`](Self::closed).
    pub fn dimension(mut self, size: u32, is_open: bool) -> Self {
        self.dimensions.push(Dimension { size, is_open });
        self
    }

    /// Checks it, and the operand `pseudo` against it.
    pub(super) fn grid(&self, inputs: &impl Checks) -> Result<Grid> {
        let (degree, dimensions) = (self.degree, self.dimensions.len() as u64);
        if !(1..=3).contains(&degree) {
            return Err(inputs.refusal(format_args!("needs a degree of 1, 2 or 3, not {degree}")));
        }
        if dimensions == 0 {
            return Err(inputs.refusal("needs a spline of at least one dimension"));
        }
        at_most("the number of the spline's dimensions", dimensions, Self::MAX_DIMENSIONS as u64)?;
        let (mut axes, mut points) = (Vec::new(), 1_u64);
        for (index, &Dimension { size, is_open }) in self.dimensions.iter().enumerate() {
            let (kind, least) = if is_open { ("open", degree) } else { ("closed", 1) };
            if size < least {
                let complaint = format!("needs a kernel size of at least {least} in {kind} dimension {index}");
                return Err(inputs.refusal(format_args!("{complaint}, not {size}")));
            }
            at_most(format_args!("the kernel size in dimension {index}"), size, LARGEST_SIZE)?;
            axes.push(Axis { span: if is_open { size - degree } else { size }, size, stride: points as u32 });
            points *= u64::from(size);
            at_most("the number of the spline's control points", points, MOST_ELEMENTS)?;
        }
        let scalar = inputs.float_type("pseudo")?;
        let [edges, _] = inputs.axes("pseudo", scalar, ["E", "D"])?;
        inputs.exactly("pseudo", scalar, &[edges, dimensions])?;
        Ok(Grid { degree, axes, edges, terms: u64::from(degree + 1).pow(dimensions as u32), points, scalar })
    }
}

impl Grid {
    pub fn basis_shape(&self) -> Result<[u64; 2]> {
        countable("basis", &[self.edges, self.terms]).map(|()| [self.edges, self.terms])
    }

    /// Explains that the element of `pseudo` at `position` is invalid.
    pub fn bad_pseudo(&self) -> impl Fn(u64) -> String + use<> {
        let dimensions = self.axes.len() as u64;
        move |position| format!("pseudo[{}, {}] is not within [0, 1]", position / dimensions, position % dimensions)
    }

    /// An algorithm of a shader that includes `spline.glsl`.
    fn algorithm(&self, shader: Shader) -> Algorithm {
        let shader = including!(for_floats(shader, self.scalar), "include/", "spline.glsl");
        let axes: [Value; Spline::MAX_DIMENSIONS] = std::array::from_fn(|index| {
            let Axis { span, size, stride } = self.axes.get(index).copied().unwrap_or_default();
            [span, size, stride].into()
        });
        Algorithm::new(shader.define("MOST_DIMENSIONS", Spline::MAX_DIMENSIONS))
            .constant("DEGREE", self.degree)
            .constant("DIMENSIONS", self.axes.len())
            .constant("TERMS", self.terms)
            .push("axes", axes)
    }
}

/// An error word in which a shader puts one more than the position of an invalid element.
fn fault(ops: &mut Expansion, explain: impl Fn(u64) -> String + Send + Sync + 'static) -> Result<View> {
    ops.error_word(move |code| explain(u64::from(code).saturating_sub(1)))
}
