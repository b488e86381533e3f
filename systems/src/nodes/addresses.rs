//! Finds where the addresses of tensors go in a dispatch's push constants and uniform blocks.
//!
//! An address belongs to a storage, which swaps and the scratch pool change. So the bytes hold 0 for it until the
//! dispatch is recorded.

use std::ops::Range;

use tickgraph_shader::{BindingKind, Interface, Key, Type, Value};
use tickgraph_vulkan::Slot;

use super::arguments::{Arguments, Given};
use super::assignment::Assigned;
use super::member_path::value_at;
use crate::Result;
use crate::context::Context;
use crate::error::mismatch;
use crate::memory::Use;

const ADDRESS_BYTES: usize = 8;

/// The places of a dispatch's addresses. Their tensors follow the descriptors in its uses, in the same order.
#[derive(Default)]
pub(crate) struct AddressPlaces {
    /// The position in `uniforms` of each one's block, or `None` for the push constants, and its bytes there.
    pub places: Vec<(Option<usize>, Range<usize>)>,
    /// Each uniform block with an address: its position among the descriptors, and its bytes.
    pub uniforms: Vec<(usize, Vec<u8>)>,
}

/// Adds the addressed tensors to `uses`, as read and written. The values have been packed once, so they are valid.
pub(super) fn locate<'a>(
    context: &Context,
    interface: &'a Interface,
    arguments: &'a Arguments,
    assigned: &Assigned<'a>,
    slots: &[Slot],
    uses: &mut impl Extend<Use>,
) -> Result<AddressPlaces> {
    context.require("bufferDeviceAddress")?;
    let mut found = AddressPlaces::default();
    for address in &arguments.addresses {
        let block = match &address.uniform {
            None => interface.push.as_ref().map(|block| (block, &arguments.push, None)),
            Some(key) => uniform_block(interface, assigned, slots, key),
        };
        // A block that the shader does not use, or that a later key has replaced, takes no address.
        let Some((block, members, descriptor)) = block else { continue };
        let used = &arguments.uses[address.position];
        let tensor = &used.memory().label;
        if used.memory().image.is_some() {
            return Err(mismatch(
                format_args!("an address at {}", address.member),
                format!("{tensor} is an image, which has none"),
            ));
        }

        // Only packing knows all the ways to name a member, so this looks at which bytes the member changes.
        let bytes = block.pack(&Value::Members(members.clone()))?;
        let mut marked = members.clone();
        *value_at(&mut marked, &address.member) = u64::MAX.into();
        let marked = block.pack(&Value::Members(marked)).unwrap_or_default();
        if marked == bytes {
            // A later value for the member, under another key, has won.
            continue;
        }
        let start = bytes.iter().zip(&marked).position(|(plain, marked)| plain != marked).unwrap_or(0);
        let place = start..start + ADDRESS_BYTES;
        if marked.get(place.clone()) != Some(&[u8::MAX; ADDRESS_BYTES]) {
            let given =
                format!("it is given the address of {tensor}, which takes a buffer reference, a uint64_t or a uvec2");
            return Err(mismatch(format_args!("another type for {} in `{block}`", address.member), given));
        }

        let uniform = descriptor.map(|descriptor| {
            found.uniforms.iter().position(|(known, _)| *known == descriptor).unwrap_or_else(|| {
                found.uniforms.push((descriptor, bytes));
                found.uniforms.len() - 1
            })
        });
        found.places.push((uniform, place));
        uses.extend([used.clone()]);
    }
    Ok(found)
}

/// A block, the values of its members, and its position among the descriptors if it has one.
type Block<'a> = (&'a Type, &'a Vec<(Key, Value)>, Option<usize>);

fn uniform_block<'a>(
    interface: &'a Interface,
    assigned: &Assigned<'a>,
    slots: &[Slot],
    key: &Key,
) -> Option<Block<'a>> {
    let mut descriptor = 0;
    for ((binding, given), slot) in interface.bindings.iter().zip(assigned).filter(|(it, _)| it.used).zip(slots) {
        if let (BindingKind::Uniform(block), Some((own, Given::Members(value)))) = (&binding.kind, *given)
            && let Value::Members(members) = &**value
            && own == key
        {
            return Some((block, members, Some(descriptor)));
        }
        descriptor += slot.count as usize;
    }
    None
}
