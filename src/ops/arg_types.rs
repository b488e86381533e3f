//! Values that the `args` of several operators have in common.

use serde::Deserialize;

use crate::{Error, Result};

/// A value for each axis of an image.
#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "expected a whole number from 0 up, or two of them as [vertical, horizontal]")]
pub enum Pair {
    Both(u32),
    Each([u32; 2]),
}

impl Pair {
    /// Vertical, then horizontal.
    pub fn values(self) -> [u32; 2] {
        match self {
            Self::Both(value) => [value; 2],
            Self::Each(values) => values,
        }
    }
}

/// A boolean, which may also be written as 0 or 1.
#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "expected true, false, 0 or 1")]
pub enum Flag {
    Bool(bool),
    Number(i64),
}

impl Flag {
    /// Fails for any other number, and names the `key` that has it.
    pub fn is_set(self, key: &str) -> Result<bool> {
        match self {
            Self::Bool(is_set) => Ok(is_set),
            Self::Number(number @ (0 | 1)) => Ok(number == 1),
            Self::Number(number) => Err(Error::invalid(format!("`{key}` takes true, false, 0 or 1, not {number}"))),
        }
    }
}
