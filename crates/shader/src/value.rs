//! Values for constants and block members, before the shader's types are known.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::{fmt, mem};

use derive_more::{Display, From};
use itertools::Itertools;

/// A value for a specialization constant, push constant or uniform. It takes the type that the shader declares.
///
/// Floats compare and hash by their bits, so NaN equals itself and `0.0` differs from `-0.0`.
///
/// ```
/// # use tickgraph_shader::Value;
/// let light = Value::Members(vec![("colour".into(), [1.0, 0.5, 0.0].into()), ("on".into(), true.into())]);
/// assert_eq!(light.to_string(), "{colour: [1.0, 0.5, 0.0], on: true}");
/// ```
#[derive(Clone, Debug, From)]
#[non_exhaustive]
pub enum Value {
    /// For a `bool`, which a block stores as a `uint`.
    #[from]
    Bool(bool),
    /// For any number that can hold it, or a buffer address.
    Int(i128),
    /// For a float, or for an integer if it is whole.
    #[from(half::f16, f32, f64)]
    Float(f64),
    /// For a vector, an array, the columns of a matrix, or all the members of a struct in order.
    List(Vec<Value>),
    /// For a struct. Of two entries for one member, the later wins.
    Members(Vec<(Key, Value)>),
}

impl Value {
    /// A description for errors that stays short however large the value is.
    pub(crate) fn summary(&self) -> String {
        match self {
            Self::List(items) => format!("a list of {}", items.len()),
            Self::Members(_) => "named members".to_owned(),
            single => single.to_string(),
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::List(a), Self::List(b)) => a == b,
            (Self::Members(a), Self::Members(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        mem::discriminant(self).hash(state);
        match self {
            Self::Bool(value) => value.hash(state),
            Self::Int(value) => value.hash(state),
            Self::Float(value) => value.to_bits().hash(state),
            Self::List(items) => items.hash(state),
            Self::Members(members) => members.hash(state),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let member = |(key, value): &(Key, Value)| match key {
            Key::Name(name) => format!("{name}: {value}"),
            Key::Position(position) => format!("{position}: {value}"),
        };
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::List(items) => write!(f, "[{}]", items.iter().join(", ")),
            Self::Members(members) => write!(f, "{{{}}}", members.iter().map(member).join(", ")),
        }
    }
}

macro_rules! from_integers {
    ($($integer:ty)*) => {$(
        impl From<$integer> for Value {
            fn from(value: $integer) -> Self {
                // Only a u128 can saturate, and no integer type of a shader could hold it anyway.
                Self::Int(TryInto::try_into(value).unwrap_or(i128::MAX))
            }
        }
    )*};
}
from_integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

impl<T: Into<Value>, const N: usize> From<[T; N]> for Value {
    fn from(items: [T; N]) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

/// Picks a constant, member or binding by its name in the shader, or by position.
///
/// ```
/// # use tickgraph_shader::Key;
/// assert_eq!(Key::from("rate").to_string(), "`rate`");
/// assert_eq!(Key::from(2).to_string(), "#2");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Display, From)]
pub enum Key {
    /// The name in the shader's source.
    #[display("`{_0}`")]
    #[from(String)]
    Name(Cow<'static, str>),
    /// A member's index from 0, or a specialization constant's `constant_id`. It needs no names in the SPIR-V.
    // Converting from a second integer type would stop a bare literal from being inferred.
    #[display("#{_0}")]
    #[from]
    Position(u32),
}

impl From<&str> for Key {
    fn from(name: &str) -> Self {
        Self::Name(name.to_owned().into())
    }
}
