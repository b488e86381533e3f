//! What makes one invocation's writes visible to another within the fused shader.
//!
//! On the Vulkan memory model, accesses are marked one by one, and a barrier reaches no further than the workgroup.
//! Without it, the [linker](super::linker) makes the variables `Coherent`, which is slower.

use rspirv::spirv::{MemoryAccess, MemorySemantics, Op, Scope};

use super::linker::Linker;
use crate::spirv::additions::emit;

/// Who must be able to see what a load or a store touches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sharing {
    /// The invocation alone.
    Private,
    /// The workgroup, behind a barrier between stages.
    AcrossBarriers,
    /// All in this scope, behind a stage's own barriers and atomics too.
    Within(Scope),
}

/// All workgroups of a dispatch. It needs no feature beyond the memory model, as the device's scope would.
pub(super) const DISPATCH: Scope = Scope::QueueFamily;

impl Linker<'_> {
    /// How widely the accesses to a slot are shared, in a stage that has barriers of its own or not.
    pub fn sharing(&self, number: u32, has_own_barriers: bool) -> Sharing {
        let slot = &self.recipe.slots[number as usize];
        if slot.variable.is_some() || !(slot.writes || slot.overlaps) {
            Sharing::Private
        } else if self.is_coherent[number as usize] {
            Sharing::Within(DISPATCH)
        } else if has_own_barriers {
            Sharing::Within(Scope::Workgroup)
        } else if self.recipe.has_barriers() {
            Sharing::AcrossBarriers
        } else {
            Sharing::Private
        }
    }

    /// The memory operands of a load or a store that had `old`, whose scope has the fused module's id already.
    pub fn memory_operands(&mut self, op: Op, old: &[u32], sharing: Sharing) -> Vec<u32> {
        if !self.has_memory_model || sharing == Sharing::Private {
            return old.to_vec();
        }
        let mut mask = MemoryAccess::from_bits_retain(old.first().copied().unwrap_or(0));
        let mut rest = old.get(1..).unwrap_or_default().to_vec();
        let flag =
            if op == Op::Load { MemoryAccess::MAKE_POINTER_VISIBLE } else { MemoryAccess::MAKE_POINTER_AVAILABLE };
        match sharing {
            // A scope of the shader's own is left alone, unless the widest is needed.
            Sharing::Within(scope) if scope == DISPATCH || !mask.contains(flag) => {
                rest.pop_if(|_| mask.contains(flag));
                rest.push(self.additions.constant(scope as u32));
                mask |= flag;
            }
            _ => {}
        }
        [vec![(mask | MemoryAccess::NON_PRIVATE_POINTER).bits()], rest].concat()
    }

    /// Adds a barrier for the workgroup, and for all memory that stages share.
    pub fn barrier(&mut self) {
        let mut semantics = MemorySemantics::ACQUIRE_RELEASE | MemorySemantics::WORKGROUP_MEMORY;
        if self.recipe.has_barriers() {
            semantics |= MemorySemantics::UNIFORM_MEMORY;
        }
        if self.recipe.slots.iter().any(|slot| slot.kind == tickgraph_plan::DescriptorKind::Image) {
            semantics |= MemorySemantics::IMAGE_MEMORY;
        }
        if self.has_memory_model {
            semantics |= MemorySemantics::MAKE_AVAILABLE | MemorySemantics::MAKE_VISIBLE;
        }
        let [workgroup, semantics] = [Scope::Workgroup as u32, semantics.bits()].map(|it| self.additions.constant(it));
        emit(&mut self.additions.code, Op::ControlBarrier, &[workgroup, workgroup, semantics]);
    }

    /// The scope of all workgroups, as a constant.
    pub fn dispatch_scope(&mut self) -> u32 {
        self.additions.constant(if self.has_memory_model { DISPATCH } else { Scope::Device } as u32)
    }

    /// Adds a fence, which orders the accesses to buffers around it for all workgroups.
    pub fn fence(&mut self, order: MemorySemantics) {
        let operands =
            [self.dispatch_scope(), self.additions.constant((order | MemorySemantics::UNIFORM_MEMORY).bits())];
        emit(&mut self.additions.code, Op::MemoryBarrier, &operands);
    }
}
