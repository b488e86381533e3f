//! The default workgroup counts, and the warning for when they leave part of a tensor untouched.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use smallvec::SmallVec;
use tickgraph_shader::{BoundSize, Interface, Shortfall};
use tickgraph_vulkan::Slot;

use super::arguments::{Arguments, Given};
use super::assignment::Assigned;
use super::textures::texel_format;
use crate::memory::{TensorRange, Use};
use crate::shaders::Variant;
use crate::warnings::Warner;

pub(super) const AXES: [char; 3] = ['x', 'y', 'z'];

/// The tensor that default counts follow, which is the first that is bound.
#[derive(Clone, Copy)]
pub(super) struct Source {
    /// Its position among all the shader's bindings.
    binding: usize,
    /// Its position in [`Arguments::uses`].
    argument: usize,
    is_reinterpreted: bool,
}

/// Default counts that are too few. That is no mistake until a sequence dispatches them, since it may give its own.
pub(crate) struct TooFewWorkgroups {
    counts: [u32; 3],
    shortfall: Shortfall,
    source: Option<Source>,
    /// The position of the tensor that they do not cover, among the descriptors.
    descriptor: usize,
    has_warned: AtomicBool,
}

impl Source {
    pub fn find(assigned: &Assigned<'_>) -> Option<Self> {
        assigned.iter().enumerate().find_map(|(binding, given)| match given {
            Some((_, Given::Tensors(list))) => list.first().map(|first| Self {
                binding,
                argument: first.position,
                is_reinterpreted: first.reinterpreted,
            }),
            _ => None,
        })
    }

    fn range(self, arguments: &Arguments) -> &TensorRange {
        &arguments.uses[self.argument].range
    }
}

/// Enough workgroups for one invocation for each element, texel or item after a header, of the source.
pub(super) fn default_counts(source: Option<Source>, arguments: &Arguments, interface: &Interface) -> [u64; 3] {
    let items = source.map_or([1; 3], |source| {
        let range = source.range(arguments);
        let binding = &interface.bindings[source.binding];
        let texel_bytes = || {
            let format = texel_format(binding, binding.kind.image()?, range, source.is_reinterpreted);
            Some(format.ok()?.texel_bytes())
        };
        match (range.memory.image, range.memory.spec.fields.header()) {
            (Some(image), _) => image.extent.map(u64::from),
            _ if let Some(bytes) = texel_bytes() => [range.len() / bytes, 1, 1],
            (None, Some(header)) if range.is_whole() => [header.items(range.len()), 1, 1],
            _ => [range.elements(), 1, 1],
        }
    });
    [0, 1, 2].map(|axis| items[axis].div_ceil(interface.local_size[axis].into()))
}

impl TooFewWorkgroups {
    /// `uses` has the descriptors of `slots`, in order.
    pub(super) fn find(
        Variant { interface: Interface { bindings, .. }, coverage, .. }: &Variant,
        counts: [u32; 3],
        source: Option<Source>,
        slots: &[Slot],
        uses: &[Use],
        push: &[u8],
    ) -> Option<Box<Self>> {
        // With an empty source, doing nothing is what is meant.
        if counts.contains(&0) {
            return None;
        }
        let mut first_descriptors =
            slots.iter().scan(0, |next, slot| Some(std::mem::replace(next, *next + slot.count as usize)));
        let sizes = first_descriptors.clone().filter_map(|first| uses.get(first)).map(|Use { range, .. }| BoundSize {
            bytes: range.len(),
            shape: if range.is_whole() { &range.memory.spec.shape.0 } else { &[] },
            texels: range.memory.image.map(|image| image.extent),
        });
        let used_source = source.filter(|source| bindings[source.binding].used);
        let used_source = used_source.map(|source| bindings[..source.binding].iter().filter(|it| it.used).count());
        let shortfall = coverage.shortfall(counts, push, &sizes.collect::<SmallVec<[_; 8]>>(), used_source)?;
        let descriptor = first_descriptors.nth(shortfall.binding)?;
        Some(Box::new(Self { counts, shortfall, source, descriptor, has_warned: false.into() }))
    }

    pub(super) fn warn(&self, arguments: &Arguments, uses: &[Use], warner: Warner) {
        let Self { counts, shortfall: Shortfall { axis, needed, .. }, .. } = *self;
        let Some(uncovered) = uses.get(self.descriptor).filter(|_| !self.has_warned.swap(true, Relaxed)) else {
            return;
        };
        let rule = match self.source.map(|source| &source.range(arguments).memory) {
            Some(memory) if memory.image.is_some() => {
                format!("cover the texels of the first binding, {}", memory.label)
            }
            Some(memory) => format!("lie along x alone, for the elements of the first binding, {}", memory.label),
            None => "are one where no tensor is bound".to_owned(),
        };
        let axis = AXES[axis];
        let (leave, needs) = match needed {
            Some(needed) => ("leave", format!("needs {needed} along {axis}")),
            None => ("probably leave", format!("finds its place by {axis} too")),
        };
        warner.warn(format_args!(
            "the default workgroups, {counts:?}, {leave} part of {} untouched: they {rule}, and the shader {needs}; \
             set `workgroups`",
            uncovered.memory().label
        ));
    }
}
