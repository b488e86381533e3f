//! The number types.

use std::str::FromStr;

/// A number type that tensors and shaders share.
///
/// ```
/// # use tickgraph_shader::Scalar;
/// let scalar: Scalar = "u16".parse()?;
/// assert_eq!((scalar, scalar.size()), (Scalar::U16, 2));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, derive_more::Display)]
#[display("{}", self.name())]
#[non_exhaustive]
pub enum Scalar {
    /// `float16_t` in GLSL.
    F16,
    /// `float` in GLSL.
    F32,
    /// `double` in GLSL.
    F64,
    /// `int8_t` in GLSL.
    I8,
    /// `int16_t` in GLSL.
    I16,
    /// `int` in GLSL.
    I32,
    /// `int64_t` in GLSL.
    I64,
    /// `uint8_t` in GLSL.
    U8,
    /// `uint16_t` in GLSL.
    U16,
    /// `uint` in GLSL.
    U32,
    /// `uint64_t` in GLSL.
    U64,
}

impl Scalar {
    /// Every scalar type.
    pub const ALL: &'static [Self] = {
        use Scalar::*;
        &[F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64]
    };

    /// Its size in bytes.
    pub const fn size(self) -> u64 {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::F16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    /// Its name as Rust spells it, such as `f32`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::F16 => "f16",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::U8 => "u8",
            Self::U16 => "u16",
            Self::U32 => "u32",
            Self::U64 => "u64",
        }
    }

    /// Whether it is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    /// Whether it can hold negative numbers, as floats can.
    pub const fn is_signed(self) -> bool {
        !matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }
}

/// A name that is not one of [`Scalar::ALL`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown type `{0}`; the types are {all}", all = Scalar::ALL.iter().map(|s| s.name()).collect::<Vec<_>>().join(", "))]
pub struct ParseScalarError(String);

impl FromStr for Scalar {
    type Err = ParseScalarError;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL.iter().copied().find(|scalar| scalar.name() == name).ok_or_else(|| ParseScalarError(name.to_owned()))
    }
}
