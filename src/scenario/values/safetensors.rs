//! `.safetensors` files, which hold arrays by name.

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use tickgraph_shader::Scalar;

use super::array::{Array, reserve};
use crate::checkpoint::TYPES;
use crate::scenario::problem::{Problem, Result, refuse};

/// Booleans are read as bytes, and bytes are written as numbers.
fn types() -> impl Iterator<Item = (Dtype, Scalar)> {
    TYPES.into_iter().chain([(Dtype::BOOL, Scalar::U8)])
}

/// The array called `key`. With no key, the only array, or else the one named like the `tensor`.
pub fn read(file: &[u8], key: Option<&str>, tensor: &str) -> Result<Array> {
    let arrays = SafeTensors::deserialize(file).map_err(Problem::invalid)?;
    let mut names = arrays.names();
    names.sort_unstable();
    let key = key.unwrap_or(if let [only] = names[..] { only } else { tensor });
    let view = arrays.tensor(key).map_err(|_| Problem::unknown("`key`", key, &names))?;
    let shape: Vec<_> = view.shape().iter().map(|&side| side as u64).collect();
    if view.dtype() == Dtype::BF16 {
        // A bfloat16 is the upper half of an f32.
        let mut bytes = reserve(Scalar::F32.size(), &shape)?;
        bytes.extend(view.data().chunks_exact(2).flat_map(|half| [0, 0, half[0], half[1]]));
        return Ok(Array { scalar: Scalar::F32, shape, bytes });
    }
    let Some((_, scalar)) = types().find(|(dtype, _)| *dtype == view.dtype()) else {
        refuse!("`{key}` has type {}, which no tensor can hold", view.dtype())
    };
    let mut bytes = reserve(scalar.size(), &shape)?;
    bytes.extend(view.data());
    Ok(Array { scalar, shape, bytes })
}

/// A file with `array` as `key`, beside the other arrays and the metadata of the `old` one.
pub fn write(array: &Array, key: Option<&str>, tensor: &str, old: Option<&[u8]>) -> Result<Vec<u8>> {
    let Some((dtype, _)) = types().find(|(_, scalar)| *scalar == array.scalar) else {
        refuse!("safetensors has no type for {}", array.scalar)
    };
    let mut arrays = Vec::new();
    let mut metadata = None;
    if let Some(old) = old {
        let damaged = |error| Problem::fault(error).about("cannot keep the other arrays of the file that is there");
        arrays = SafeTensors::deserialize(old).map_err(damaged)?.tensors();
        metadata = SafeTensors::read_metadata(old).map_err(damaged)?.1.metadata().clone();
    }
    let key = key.unwrap_or(tensor);
    arrays.retain(|(name, _)| name != key);
    let shape = array.shape.iter().map(|&side| side as usize).collect();
    arrays.push((key.to_owned(), TensorView::new(dtype, shape, &array.bytes).map_err(Problem::fault)?));
    safetensors::serialize(arrays, metadata).map_err(Problem::fault)
}
