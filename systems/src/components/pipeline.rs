//! What the engine adds to an algorithm: its compiled shader, and what that does with each tensor.

use bevy_ecs::prelude::{Component, Entity};

use crate::nodes::{AlgorithmNode, DispatchNode};
use crate::shaders::finished;

/// The compiled form of an [`Algorithm`](crate::Algorithm). The engine adds it along with the algorithm.
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use tickgraph_systems::Pipeline;
/// fn list_writes(algorithms: Query<(&Name, &Pipeline)>) {
///     for (name, pipeline) in &algorithms {
///         println!("{name} runs {:?} and writes {:?}", pipeline.id(), pipeline.writes());
///     }
/// }
/// ```
///
/// It answers `None`, or an empty list, unless the algorithm's shaders have compiled and fit what is bound to them. An
/// operator has a pipeline for each of its parts, so it has only [`reads`](Self::reads) and [`writes`](Self::writes).
#[derive(Component)]
#[component(clone_behavior = Ignore)]
pub struct Pipeline(pub(crate) Option<AlgorithmNode>);

/// Equal for the algorithms that share a Vulkan pipeline, and whose dispatches can therefore be batched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PipelineId(u64);

/// A binding that a shader uses, and what its code does with it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PipelineBinding {
    /// The name of its instance, or else of its only member, or else of its block. SPIR-V may have none.
    pub name: Option<String>,
    /// Its descriptor set.
    pub set: u32,
    /// Its number in the set.
    pub binding: u32,
    /// The tensors that are bound: one, or those of an array. A [`Uniform`](crate::Uniform) and an empty view have none.
    pub tensors: Vec<Entity>,
    /// Whether the shader may read it.
    pub reads: bool,
    /// Whether the shader may write it.
    pub writes: bool,
}

impl Pipeline {
    /// Which pipeline it is.
    pub fn id(&self) -> Option<PipelineId> {
        Some(PipelineId(self.shader()?.pipelines()?.id))
    }

    /// The invocations of one workgroup along x, y and z, with the specialization constants applied.
    pub fn local_size(&self) -> Option<[u32; 3]> {
        Some(finished(&self.shader()?.variant)?.interface.local_size)
    }

    /// The bindings that the shader uses, in order of set and number.
    pub fn bindings(&self) -> Vec<PipelineBinding> {
        self.shader().and_then(bindings).unwrap_or_default()
    }

    /// The tensors that it may read, each once, in the order in which it first uses them.
    pub fn reads(&self) -> Vec<Entity> {
        self.ready().map_or_else(Vec::new, |node| node.steps.tensors(|used| used.reads))
    }

    /// The tensors that it may write, likewise.
    pub fn writes(&self) -> Vec<Entity> {
        self.ready().map_or_else(Vec::new, |node| node.steps.tensors(|used| used.writes))
    }

    fn ready(&self) -> Option<&AlgorithmNode> {
        self.0.as_ref().filter(|node| matches!(node.outcome, Some(Ok(()))))
    }

    fn shader(&self) -> Option<&DispatchNode> {
        self.ready().filter(|node| !node.is_operator)?.steps.list.last()?.dispatch()
    }
}

fn bindings(dispatch: &DispatchNode) -> Option<Vec<PipelineBinding>> {
    let declared = finished(&dispatch.variant)?.interface.bindings.iter().filter(|binding| binding.used);
    let mut descriptors = dispatch.matched()?.uses.iter();
    let bindings = declared.zip(&dispatch.pipelines()?.slots).map(|(declared, slot)| PipelineBinding {
        name: declared.names.first().cloned(),
        set: declared.set,
        binding: declared.binding,
        tensors: descriptors.by_ref().take(slot.count as usize).filter_map(|used| used.memory().label.entity).collect(),
        reads: declared.reads,
        writes: declared.writes,
    });
    Some(bindings.collect())
}

impl std::fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pipeline").field("id", &self.id()).field("bindings", &self.bindings()).finish()
    }
}
