//! A tensor as the last step left it, for a caller in another language.

use tickgraph_shader::{Member, Type};

use crate::DType;
use crate::scenario::values::Layout;

/// A tensor of a scenario that has ended.
pub struct FinalValues {
    /// Its name in the scenario.
    pub name: String,
    /// The length of each axis.
    pub shape: Vec<u64>,
    /// The type of an element.
    pub element: Type,
    /// The distance between elements, in bytes.
    pub stride: u64,
    /// Its values, in the host's byte order.
    pub bytes: Vec<u8>,
}

impl FinalValues {
    pub(in crate::scenario) fn new(name: String, shape: Vec<u64>, layout: &Layout, bytes: Vec<u8>) -> Self {
        let element = match (&layout.declared, layout.dtype) {
            (Some(declared), _) => declared.clone(),
            (None, DType::Scalar(scalar)) => Type::Scalar(scalar),
            // The clock, which no shader declares.
            (None, _) => {
                let leaves = layout.leaves.iter();
                let members = leaves.map(|leaf| Member {
                    name: leaf.path.clone(),
                    offset: leaf.offset,
                    ty: Type::Scalar(leaf.scalar),
                });
                Type::Struct { name: String::new(), members: members.collect() }
            }
        };
        Self { name, shape, element, stride: layout.dtype.size(), bytes }
    }
}
