//! Where in a block a pointer points.

use rspirv::spirv::{Decoration, StorageClass};
use rustc_hash::FxHashMap;

use super::affine::Expression;
use crate::spirv::Analysis;
use crate::spirv::constants::Constants;
use crate::spirv::declarations::Variable;
use crate::spirv::functions::Chain;
use crate::spirv::instruction::Id;
use crate::spirv::layout::Layouts;
use crate::{Interface, Type};

/// The buffers and the push constants that an entry point uses.
pub(super) struct Blocks<'a> {
    constants: &'a Constants<'a>,
    /// By variable: its layout and, for a buffer, its position among the bindings that are used.
    variables: FxHashMap<Id, (Type, Option<usize>)>,
}

/// `size` bytes at `offset` plus the sum of some indices times their strides.
#[derive(Debug)]
pub(super) struct Address {
    pub offset: u64,
    pub indices: Vec<(Id, u64)>,
    /// Where the first array that it indexes starts.
    pub array: u64,
    pub size: u64,
}

/// The position of a variable's binding among those that are used.
pub(in crate::spirv) fn binding_of(variable: &Variable, analysis: &Analysis, interface: &Interface) -> Option<usize> {
    let decoration = |decoration| analysis.declarations.decoration(variable.id, decoration);
    let wanted = (decoration(Decoration::DescriptorSet).unwrap_or(0), decoration(Decoration::Binding)?);
    interface.bindings.iter().filter(|it| it.used).position(|binding| (binding.set, binding.binding) == wanted)
}

impl<'a> Blocks<'a> {
    pub fn new(analysis: &Analysis, interface: &Interface, constants: &'a Constants<'a>) -> Self {
        use StorageClass::*;
        let mut layouts = Layouts::new(constants.declarations, constants);
        let used = analysis.declarations.variables.iter().filter(|variable| analysis.usage.used(variable.id));
        let blocks = used.filter(|variable| matches!(variable.class, StorageBuffer | Uniform | PushConstant));
        let described = |variable: &Variable| {
            Some((variable.id, (layouts.block(variable.ty).ok()?, binding_of(variable, analysis, interface))))
        };
        Self { constants, variables: blocks.filter_map(described).collect() }
    }

    /// The length of the array at the end of a buffer.
    pub fn length(&self, variable: Id) -> Option<Expression> {
        let (Type::Struct { members, .. }, Some(binding)) = self.variables.get(&variable)? else { return None };
        let last = members.last()?;
        let Type::Array { stride, .. } = last.ty else { return None };
        Some(Expression::Length { binding: *binding, offset: last.offset, stride })
    }

    /// The offset of a chain whose indices are all constant.
    pub fn fixed_offset(&self, chain: &Chain) -> Option<u64> {
        let Address { offset, indices, .. } = self.address(chain)?;
        indices
            .into_iter()
            .try_fold(offset, |sum, (index, stride)| sum.checked_add(stride.checked_mul(self.constant(index)?.into())?))
    }

    pub fn address(&self, chain: &Chain) -> Option<Address> {
        let mut ty = &self.variables.get(&chain.root)?.0;
        let mut address = Address { offset: 0, indices: Vec::new(), array: 0, size: 0 };
        for &index in &chain.indices {
            match ty {
                Type::Struct { members, .. } => {
                    let member = members.get(self.constant(index)? as usize)?;
                    address.offset += member.offset;
                    ty = &member.ty;
                }
                Type::Array { element, stride, .. } => {
                    if address.indices.is_empty() {
                        address.array = address.offset;
                    }
                    address.indices.push((index, *stride));
                    ty = element;
                }
                Type::Vector { scalar, .. } => {
                    address.indices.push((index, scalar.size()));
                    return Some(Address { size: scalar.size(), ..address });
                }
                // Any part of a matrix counts as all of it.
                _ => break,
            }
        }
        Some(Address { size: ty.size(), ..address })
    }

    fn constant(&self, id: Id) -> Option<u32> {
        self.constants.scalar(id)?.word()
    }
}
