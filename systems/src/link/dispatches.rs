//! Links the dispatch of a shader, and the small dispatch that goes before an indirect one.

use std::sync::{Arc, LazyLock, OnceLock};

use smallvec::SmallVec;
use tickgraph_shader::{Key, Scalar, Shader, Value};

use super::Linker;
use crate::components::{Bound, Groups};
use crate::memory::TensorRange;
use crate::nodes::{Address, Argument, Arguments, Counts, DispatchNode, Given, Step};
use crate::{Algorithm, Error, Memory, Result, View, Workgroups};

static CLAMP_WORKGROUPS: LazyLock<Shader> =
    LazyLock::new(|| Shader::glsl(include_str!("clamp_workgroups.comp")).label("clamp_workgroups.comp"));

impl Linker<'_> {
    /// Appends the dispatch of `shader` that `algorithm` describes. The engine's own have a `purpose`.
    pub(super) fn shader(&mut self, shader: &Shader, algorithm: &Algorithm, purpose: Option<&'static str>) -> Result {
        let (counts, counts_on_device) = match &algorithm.workgroups {
            None => (Counts::Default, None),
            Some(Workgroups(Groups::Counts(counts))) => (Counts::Direct(*counts), None),
            Some(Workgroups(Groups::From(view))) => (Counts::Indirect, Some(self.clamped(view)?)),
        };
        let mut arguments = Arguments {
            push: algorithm.push.clone(),
            counts,
            tile: algorithm.tile,
            subgroup_size: algorithm.subgroup_size,
            ..Arguments::default()
        };
        for (key, binding) in &algorithm.bindings {
            let views = match &binding.0 {
                Bound::One(view) => std::slice::from_ref(view),
                Bound::Array(views) => views,
                Bound::Sampler(sampling) => {
                    arguments.bindings.push((key.clone(), Given::Sampler(*sampling)));
                    continue;
                }
                Bound::Members(uniform) => {
                    arguments
                        .bindings
                        .push((key.clone(), Given::Members(Value::Members(uniform.members.clone()).into())));
                    self.add_addresses(Some(key), &uniform.addresses, &mut arguments)?;
                    continue;
                }
            };
            let mut list = SmallVec::new();
            for view in views {
                list.push(Argument {
                    position: arguments.uses.len(),
                    reinterpreted: view.reinterpreted,
                    sampling: view.sampling,
                });
                arguments.uses.push(self.range(view)?.read_and_written());
            }
            arguments.bindings.push((key.clone(), Given::Tensors(list)));
        }
        self.add_addresses(None, &algorithm.addresses, &mut arguments)?;
        if let Some(counts) = counts_on_device {
            arguments.uses.push(counts.read());
        }
        self.steps.list.push(Step::Dispatch(Arc::new(DispatchNode {
            label: self.label.clone(),
            shader: shader.clone(),
            variant: self.shaders.variant(shader, &algorithm.constants, self.rereads_files),
            purpose,
            arguments,
            matched: OnceLock::new(),
        })));
        Ok(())
    }

    /// Adds the addresses in the block that is bound to `uniform`, or else in the push constants.
    fn add_addresses(&mut self, uniform: Option<&Key>, addresses: &[(Key, View)], arguments: &mut Arguments) -> Result {
        for (member, view) in addresses {
            let position = arguments.uses.len();
            arguments.addresses.push(Address { uniform: uniform.cloned(), member: member.clone(), position });
            arguments.uses.push(self.range(view)?.read_and_written());
        }
        Ok(())
    }

    /// A view that can be bound and ends with the `count` words of `view`, and the index of the first of them. The
    /// words may lie anywhere, but a binding must be aligned.
    pub(super) fn aligned_words(&mut self, view: &View, count: u64, rule: &str) -> Result<(View, u64)> {
        let words = self.range(view)?;
        if words.dtype() != Scalar::U32.into() || words.elements() != count || words.memory.image.is_some() {
            let found = format!("{} gives {} of {}", words.memory.label, words.elements(), words.dtype());
            return Err(Error::invalid(format!("{rule} in a buffer, but {found}")));
        }
        let first = words.bytes.start / 4;
        let skipped = words.bytes.start % self.context.limits().storage_alignment / 4;
        Ok((View { elements: Some(first - skipped..first + count), ..View::of_memory(words.memory) }, skipped))
    }

    /// Appends a dispatch that clamps the counts in `view` to the device's limits, and returns where it puts them.
    fn clamped(&mut self, view: &View) -> Result<TensorRange> {
        let (source, first) = self.aligned_words(view, 3, "workgroup counts are 3 u32")?;
        let clamped = self.words("workgroup counts", 3, Memory::Scratch)?;
        let clamp = Algorithm::new(CLAMP_WORKGROUPS.clone()).bind(source).bind(View::of_memory(clamped.memory.clone()));
        let clamp = clamp.push("most", self.context.limits().workgroups).push("first", first).workgroups(1);
        self.shader(&CLAMP_WORKGROUPS, &clamp, Some("clamp the workgroups of"))?;
        Ok(clamped)
    }
}
