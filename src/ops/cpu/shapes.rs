//! The layers that move elements.

use super::Array;
use super::array::Arguments;
use crate::Result;
use crate::ops::checks::Checks;
use crate::ops::strides::Strides;
use crate::ops::{Concat, Flatten, Transpose};

/// What [`Concat`] computes.
pub fn concat(concat: &Concat, inputs: &[&Array]) -> Result<Array> {
    let (mut arguments, names) = (Arguments::new("concat", []), concat.inputs());
    if inputs.len() > names.len() {
        return Err(arguments.refusal(format_args!("takes {} inputs, not {}", names.len(), inputs.len())));
    }
    for (name, &input) in names.iter().zip(inputs) {
        arguments = arguments.and(name, Some(input));
    }
    let shape = concat.output_shape(&arguments)?;
    let rows = shape[..concat.axis].iter().product::<u64>() as usize;
    let mut data = Vec::new();
    for row in 0..rows {
        for input in inputs {
            let width = input.data.len() / rows;
            data.extend_from_slice(&input.data[row * width..][..width]);
        }
    }
    Ok(Array { shape, data })
}

/// What [`Flatten`] computes.
pub fn flatten(flatten: &Flatten, x: &Array) -> Result<Array> {
    Array::new(flatten.output_shape(&Arguments::new("flatten", [("x", x)]))?, x.data.clone())
}

/// What [`Transpose`] computes.
pub fn transpose(transpose: &Transpose, x: &Array) -> Result<Array> {
    let shape = transpose.output_shape(&Arguments::new("transpose", [("x", x)]))?;
    let strides = Strides::transposed(&x.shape, &transpose.axes);
    Array::from_fn(&shape, |position| x.at(strides.position(position)))
}
