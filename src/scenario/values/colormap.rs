//! Turns a field of numbers into a picture, as the `colormap` and `range` of a `save` step say.
//!
//! The picture is always RGBA, so that all the frames of an animation have one form. NaN is transparent.

use tickgraph_shader::Scalar;

use super::array::{Array, as_f64, reserve};
use crate::scenario::format::{Colormap, FileFormat, Save};
use crate::scenario::problem::{Result, refuse};

/// The range is cut into this many equal parts, each with one colour.
const COLOURS: usize = 256;
const TRANSPARENT: [u8; 4] = [0; 4];

/// How numbers become colours.
pub struct Colouring {
    map: Colormap,
    /// The values at the two ends of the map. Without them, each field's own least and greatest.
    range: Option<[f64; 2]>,
}

impl Colouring {
    /// What the step asks for, if anything, for values of this shape.
    pub fn of(save: &Save, shape: &[u64]) -> Result<Option<Self>> {
        let key = match (save.colormap, &save.range) {
            (None, None) => return Ok(None),
            (Some(_), _) => "colormap",
            (None, Some(_)) => "range",
        };
        if save.file().format()? != FileFormat::Png {
            refuse!("`{key}` goes with a PNG `file`");
        }
        if !matches!(shape, [_, _] | [_, _, 1]) {
            refuse!("`{key}` needs shape [height, width], not {shape:?}; pick one field with `slice` or `member`");
        }
        let range = match save.range.as_ref().map(|range| (&range[..], range.span())) {
            None => None,
            Some((&[first, last], _)) if first.is_finite() && last.is_finite() && first != last => Some([first, last]),
            Some((other, span)) => refuse!(at span, "`range` is {other:?}, and needs two different finite numbers"),
        };
        Ok(Some(Self { map: save.colormap.unwrap_or(Colormap::Gray), range }))
    }

    /// The picture of a `field` that has the shape given to [`Self::of`].
    pub fn paint(&self, field: &Array) -> Result<Array> {
        let shape: Vec<_> = field.shape.iter().copied().take(2).chain([4]).collect();
        let numbers = || field.values().map(|value| as_f64(&value));
        let [first, last] = self.range.unwrap_or_else(|| extremes(numbers()));
        let colours: Vec<_> = (0..COLOURS).map(|nth| colour(self.map, nth)).collect();
        let mut bytes = reserve(1, &shape)?;
        for number in numbers() {
            // Halves cannot overflow. Where the ends are equal this is NaN, which the cast turns into the first colour.
            let share = (number / 2.0 - first / 2.0) / (last / 2.0 - first / 2.0);
            let nth = ((share * COLOURS as f64) as usize).min(COLOURS - 1);
            bytes.extend(if number.is_nan() { TRANSPARENT } else { colours[nth] });
        }
        Ok(Array { scalar: Scalar::U8, shape, bytes })
    }
}

/// The least and the greatest of the finite numbers.
fn extremes(numbers: impl Iterator<Item = f64>) -> [f64; 2] {
    let finite = numbers.filter(|number| number.is_finite()).map(|number| [number, number]);
    finite.reduce(|[least, most], [number, _]| [least.min(number), most.max(number)]).unwrap_or([0.0, 1.0])
}

fn colour(map: Colormap, nth: usize) -> [u8; 4] {
    let colorous::Color { r, g, b } = match map {
        Colormap::Viridis => colorous::VIRIDIS.eval_rational(nth, COLOURS),
        Colormap::Magma => colorous::MAGMA.eval_rational(nth, COLOURS),
        Colormap::Inferno => colorous::INFERNO.eval_rational(nth, COLOURS),
        Colormap::Plasma => colorous::PLASMA.eval_rational(nth, COLOURS),
        Colormap::Turbo => colorous::TURBO.eval_rational(nth, COLOURS),
        Colormap::BlueRed => colorous::RED_BLUE.eval_rational(COLOURS - 1 - nth, COLOURS),
        Colormap::Gray => colorous::Color { r: nth as u8, g: nth as u8, b: nth as u8 },
    };
    [r, g, b, u8::MAX]
}
