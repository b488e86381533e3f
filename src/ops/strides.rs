//! Reading one tensor in the order of another, as broadcasting and transposition do.

use super::checks::Checks;
use super::kernel::including;
use crate::{Algorithm, Result, Shader};

/// As in `strided.glsl`.
pub(crate) const MOST_AXES: usize = 4;

/// For each axis of a result, its length and the distance between neighbours along it in the tensor that is read.
#[derive(Clone, Copy)]
pub(crate) struct Strides {
    sizes: [u64; MOST_AXES],
    pitches: [u64; MOST_AXES],
}

impl Strides {
    /// From the length and the pitch of at most [`MOST_AXES`] axes.
    fn new(axes: impl Iterator<Item = (u64, u64)>) -> Self {
        let mut strides = Self { sizes: [1; MOST_AXES], pitches: [0; MOST_AXES] };
        for (axis, (len, pitch)) in (0..MOST_AXES).zip(axes) {
            (strides.sizes[axis], strides.pitches[axis]) = (len, pitch);
        }
        strides
    }

    /// Axis `i` of the result is axis `axes[i]` of `shape`.
    pub fn transposed(shape: &[u64], axes: &[usize]) -> Self {
        Self::new(axes.iter().map(|&axis| (shape[axis], shape[axis + 1..].iter().product())))
    }

    /// Those that repeat `b` over the floats of `full`, if it has their type and their axes, but some of length 1.
    pub fn broadcast(inputs: &impl Checks, full: &str) -> Result<Option<Self>> {
        let (wanted, shape) = (inputs.shape(full)?, inputs.shape("b")?);
        let has_type = inputs.float_type(full).is_ok_and(|scalar| inputs.exactly("b", scalar, &shape).is_ok());
        let repeats = shape != wanted && shape.iter().zip(&wanted).all(|(&len, &full)| len == 1 || len == full);
        let pitch = |axis: usize| if shape[axis] == 1 { 0 } else { shape[axis + 1..].iter().product() };
        let fits = has_type && repeats && shape.len() == wanted.len() && shape.len() <= MOST_AXES;
        Ok(fits.then(|| Self::new((0..shape.len()).map(|axis| (wanted[axis], pitch(axis))))))
    }

    /// An algorithm of a shader that includes `strided.glsl`.
    pub fn algorithm(&self, shader: Shader) -> Algorithm {
        Algorithm::new(including!(shader, "include/", "strided.glsl"))
            .push("sizes", self.sizes)
            .push("pitches", self.pitches)
    }

    /// Where the result's element at `index` comes from.
    pub fn position(&self, index: usize) -> usize {
        let inner = |axis: usize| self.sizes[axis + 1..].iter().product::<u64>();
        (0..MOST_AXES).map(|axis| index as u64 / inner(axis) % self.sizes[axis] * self.pitches[axis]).sum::<u64>()
            as usize
    }
}
