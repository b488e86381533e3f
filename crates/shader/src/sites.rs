//! What the host remembers of each instruction that an instrumented shader checks.

use std::sync::Arc;

/// What an instruction does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    Read,
    Write,
    AtomicRead,
    /// An atomic whose effect does not depend on the old value.
    AtomicWrite,
    AtomicUpdate,
}

/// A checked instruction.
#[derive(Debug)]
pub(crate) struct Site {
    /// Such as "blur.comp:12: `x[i] = 0;`", if the module has lines.
    pub line: Option<Arc<str>>,
    pub action: Action,
    pub target: Target,
}

#[derive(Clone, Debug)]
pub(crate) enum Target {
    /// `stride` is that of the open array that the access is in, or 0.
    Buffer { stride: u32 },
    /// A tensor that is reached through its address.
    Addressed,
    /// An image or a texel buffer.
    Texels,
    /// `strides` has the bytes of an element of each array that the variable is made of, outermost first.
    Shared { name: String, strides: Vec<u32> },
    /// An array, a vector or a matrix that is indexed.
    Array { name: String },
}

impl Action {
    pub fn is_atomic(self) -> bool {
        !matches!(self, Self::Read | Self::Write)
    }

    pub fn reads(self) -> bool {
        !matches!(self, Self::Write | Self::AtomicWrite)
    }

    pub fn writes(self) -> bool {
        !matches!(self, Self::Read | Self::AtomicRead)
    }

    pub fn verb(self) -> &'static str {
        match self {
            Self::Read => "reads",
            Self::Write => "writes",
            Self::AtomicRead => "atomically reads",
            Self::AtomicWrite => "atomically writes",
            Self::AtomicUpdate => "atomically updates",
        }
    }
}
