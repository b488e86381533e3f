//! Turns a source, such as a list, a fill or a file, into an array.
//!
//! The array has the target's shape if that is known. It has the target's type too, unless its values are only
//! expected.

use std::path::Path;

use tickgraph_shader::Scalar;

use super::array::{Array, check_fits, count, encode, reserve};
use super::generate;
use crate::scenario::format::{Literal, Origin, Placed, Source};
use crate::scenario::problem::{At, Problem, Result, refuse};

/// What is known of the tensor that values are for.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub folder: &'a Path,
    pub tensor: &'a str,
    pub scalar: Option<Scalar>,
    pub shape: Option<&'a [u64]>,
    pub is_image: bool,
    /// Whether the values are only compared with the tensor's, and so need no rounding to its type.
    pub is_expected: bool,
}

impl Target<'_> {
    /// The tensor's type, or the default.
    pub fn scalar(&self) -> Scalar {
        self.scalar.unwrap_or(Scalar::F32)
    }

    /// The type to keep numbers in that are written as text.
    pub(super) fn written_scalar(&self) -> Scalar {
        match self.scalar() {
            scalar if !self.is_expected || scalar == Scalar::U64 => scalar,
            scalar if scalar.is_float() => Scalar::F64,
            _ => Scalar::I64,
        }
    }

    /// The tensor's shape, for a `key` that cannot do without it.
    fn shape(&self, key: &str) -> Result<&[u64]> {
        self.shape.ok_or_else(|| Problem::invalid(format!("`{key}` needs the tensor to have a `shape`")))
    }
}

/// The values of `source`, in the shape and type that `target` asks for, if it does.
pub fn load_values(source: &Source, target: &Target) -> Result<Array> {
    let array = match source.value {
        Origin::List(list) => from_list(list, target.written_scalar()),
        Origin::Fill(value) => filled(value, target),
        Origin::Range(range) => generate::range(range, target.written_scalar(), target.shape),
        Origin::Random(random) => target.shape("random").and_then(|to| generate::random(random, target.scalar(), to)),
        Origin::Members(_) => Err(Problem::invalid("`members` is for a whole tensor of structs")),
        Origin::File(file) => return file.read(target).at(source.span()),
    };
    array.and_then(|array| fit(array, target)).at(source.span())
}

/// Reshapes and converts the array for `target`.
pub(super) fn fit(mut array: Array, target: &Target) -> Result<Array> {
    if let Some(shape) = target.shape {
        check_fits(&array.shape, shape)?;
        array.shape = shape.to_vec();
    }
    match target.scalar {
        Some(scalar) if !target.is_expected => array.convert(scalar),
        _ => Ok(array),
    }
}

/// The first item at each depth gives the shape, which all the others must have.
fn from_list(list: &Placed<Literal>, scalar: Scalar) -> Result<Array> {
    let mut shape = Vec::new();
    let mut first = Some(list);
    while let Some(Literal::List(items)) = first.map(|item| &item.value) {
        shape.push(items.len() as u64);
        first = items.first();
    }
    let mut bytes = Vec::new();
    flatten(list, &shape, scalar, &mut bytes)?;
    Ok(Array { scalar, shape: if shape.is_empty() { vec![1] } else { shape }, bytes })
}

/// Appends the numbers of `item`, which must have `shape`, to `bytes`.
fn flatten(item: &Placed<Literal>, shape: &[u64], scalar: Scalar, bytes: &mut Vec<u8>) -> Result<()> {
    match (&item.value, shape) {
        (Literal::List(items), [len, inner @ ..]) if items.len() as u64 == *len => {
            items.iter().try_for_each(|item| flatten(item, inner, scalar, bytes))
        }
        (Literal::List(items), [len, ..]) => {
            refuse!(at item.span(), "this row has {} values, and the first has {len}", items.len())
        }
        (_, [len, ..]) => refuse!(at item.span(), "expected a row of {len} values, like the first"),
        (_, []) => {
            bytes.extend(encode(scalar, &item.to_value()?).at(item.span())?);
            Ok(())
        }
    }
}

/// One number everywhere, or one list for each vector, texel or row.
fn filled(value: &Placed<Literal>, target: &Target) -> Result<Array> {
    let pattern = from_list(value, target.written_scalar())?;
    let shape = target.shape("fill")?;
    if matches!(value.value, Literal::List(_)) && (pattern.len() == 0 || !shape.ends_with(&pattern.shape)) {
        refuse!("a `fill` of shape {:?} does not match the last axes of shape {shape:?}", pattern.shape);
    }
    let mut bytes = reserve(pattern.scalar.size(), shape)?;
    let total = (count(shape)? * pattern.scalar.size()) as usize;
    bytes.extend(pattern.bytes.iter().take(total));
    // Doubling takes few copies, however short the pattern is.
    while bytes.len() < total {
        bytes.extend_from_within(..bytes.len().min(total - bytes.len()));
    }
    Ok(Array { scalar: pattern.scalar, shape: shape.to_vec(), bytes })
}
