//! The type of a tensor's elements.

use std::any::TypeId;
use std::fmt;

use bytemuck::Pod;
use tickgraph_shader::Scalar;

/// The type of a tensor's elements.
///
/// ```
/// # use tickgraph_systems::{DType, shader::Scalar};
/// assert_eq!(DType::of::<f32>(), DType::Scalar(Scalar::F32));
/// assert_eq!(DType::of::<[f32; 4]>(), DType::Struct(16));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// A number.
    Scalar(Scalar),
    /// Any other plain data, known by its size in bytes.
    Struct(u64),
}

impl DType {
    /// The element type that stands for `T`.
    pub fn of<T: Pod>() -> Self {
        let scalars = [
            (TypeId::of::<f32>(), Scalar::F32),
            (TypeId::of::<u32>(), Scalar::U32),
            (TypeId::of::<i32>(), Scalar::I32),
            (TypeId::of::<half::f16>(), Scalar::F16),
            (TypeId::of::<f64>(), Scalar::F64),
            (TypeId::of::<u8>(), Scalar::U8),
            (TypeId::of::<i8>(), Scalar::I8),
            (TypeId::of::<u16>(), Scalar::U16),
            (TypeId::of::<i16>(), Scalar::I16),
            (TypeId::of::<u64>(), Scalar::U64),
            (TypeId::of::<i64>(), Scalar::I64),
        ];
        let scalar = scalars.into_iter().find(|&(id, _)| id == TypeId::of::<T>());
        scalar.map_or(Self::Struct(size_of::<T>() as u64), |(_, scalar)| Self::Scalar(scalar))
    }

    /// The bytes in one element.
    pub fn size(self) -> u64 {
        match self {
            Self::Scalar(scalar) => scalar.size(),
            Self::Struct(size) => size,
        }
    }
}

impl From<Scalar> for DType {
    fn from(scalar: Scalar) -> Self {
        Self::Scalar(scalar)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(scalar) => scalar.fmt(f),
            Self::Struct(size) => write!(f, "a struct of {size} bytes"),
        }
    }
}
