//! Algorithms: a shader or an operator, and what is bound to it.

use std::borrow::Cow;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bevy_ecs::prelude::{Component, Name};
use smallvec::SmallVec;
use tickgraph_shader::{Key, Shader, Value};
use tickgraph_vulkan::Sampling;

use super::hooks;
use crate::nodes::member_path::{root, value_at};
use crate::{Operator, Pipeline, Sampler, Status, View};

/// A shader or an operator, with its bindings and constants.
///
/// ```
/// # use tickgraph_systems::{Algorithm, Tensor, shader::Shader};
/// # let mut world = bevy_ecs::world::World::new();
/// # let [signal, scaled] = [(); 2].map(|()| world.spawn(Tensor::zeros::<f32>(4)).id());
/// let scale = Algorithm::new(Shader::file("scale.comp"))
///     .bind_to("source", signal)
///     .bind_to("target", scaled)
///     .push("gain", 2.0);
/// ```
///
/// What it reads and writes comes from the shader's code. Algorithms with the same shader and
/// specialization constants share one pipeline, so changing anything else is cheap.
#[derive(Component, Clone, Debug)]
#[component(immutable, on_insert = hooks::algorithm_inserted, on_discard = hooks::algorithm_discarded)]
#[require(Status, Pipeline(None))]
#[must_use]
pub struct Algorithm {
    pub(crate) kernel: Kernel,
    pub(crate) bindings: SmallVec<[(Key, Binding); 1]>,
    pub(crate) constants: Vec<(Key, Value)>,
    pub(crate) push: Vec<(Key, Value)>,
    pub(crate) addresses: Addresses,
    pub(crate) subgroup_size: Option<u32>,
    pub(crate) workgroups: Option<Workgroups>,
    pub(crate) name: Option<Name>,
    /// If it is a pass of a built-in reduction, the elements that a workgroup reduces.
    pub(crate) tile: Option<u32>,
}

/// The views whose addresses members are given, by the members' paths.
pub(crate) type Addresses = Vec<(Key, View)>;

#[derive(Clone)]
pub(crate) enum Kernel {
    Shader(Shader),
    Operator(Arc<dyn Operator>),
}

/// What goes at one binding: a tensor, a [`View`], a [`Uniform`], a [`Sampler`], or an array of tensors.
#[derive(Clone, Debug)]
pub struct Binding(pub(crate) Bound);

#[derive(Clone, Debug)]
pub(crate) enum Bound {
    One(View),
    Array(Vec<View>),
    Members(Box<UniformValues>),
    Sampler(Sampling),
}

/// The values of a uniform block's members. Their types and padding come from the shader.
///
/// ```
/// # use tickgraph_systems::Uniform;
/// let wind = Uniform::new().set("speed", 3.5).set("direction", [0.0, 1.0, 0.0]);
/// ```
#[derive(Debug, Default)]
#[must_use]
// Nothing is changed through the views in it, so a panic cannot leave them half changed.
pub struct Uniform(AssertUnwindSafe<UniformValues>);

#[derive(Clone, Debug, Default)]
pub(crate) struct UniformValues {
    pub members: Vec<(Key, Value)>,
    pub addresses: Addresses,
}

/// How many workgroups a dispatch has. It converts from one, two or three counts.
#[derive(Clone, Debug)]
pub struct Workgroups(pub(crate) Groups);

#[derive(Clone, Debug)]
pub(crate) enum Groups {
    Counts([u32; 3]),
    From(Box<View>),
}

impl Algorithm {
    /// An algorithm that dispatches `shader`.
    pub fn new(shader: Shader) -> Self {
        Self::of(Kernel::Shader(shader))
    }

    /// An algorithm that runs `operator`. Its operands are bound like a shader's buffers.
    pub fn operator(operator: impl Operator) -> Self {
        Self::of(Kernel::Operator(Arc::new(operator)))
    }

    fn of(kernel: Kernel) -> Self {
        Self {
            kernel,
            bindings: SmallVec::new(),
            constants: Vec::new(),
            push: Vec::new(),
            addresses: Vec::new(),
            subgroup_size: None,
            workgroups: None,
            name: None,
            tile: None,
        }
    }

    /// Binds the next position, in order of set and binding number.
    pub fn bind(mut self, binding: impl Into<Binding>) -> Self {
        let follower = |key: &Key| if let Key::Position(position) = key { position.saturating_add(1) } else { 0 };
        let next = self.bindings.iter().map(|(key, _)| follower(key)).max().unwrap_or(0);
        self.bindings.push((Key::Position(next), binding.into()));
        self
    }

    /// Binds the next positions.
    pub fn bind_all(self, bindings: impl IntoIterator<Item = impl Into<Binding>>) -> Self {
        bindings.into_iter().fold(self, Self::bind)
    }

    /// Binds a position, or a name: of a block, of its instance, or of its only member. It replaces
    /// what was bound under the same key.
    pub fn bind_to(mut self, key: impl Into<Key>, binding: impl Into<Binding>) -> Self {
        let key = key.into();
        self.bindings.retain(|(bound, _)| *bound != key);
        self.bindings.push((key, binding.into()));
        self
    }

    /// Sets a specialization constant, by name or `constant_id`.
    pub fn constant(mut self, key: impl Into<Key>, value: impl Into<Value>) -> Self {
        set(&mut self.constants, key.into(), value.into());
        self
    }

    /// Sets a push constant, by name or position. Each that the shader declares must be set.
    pub fn push(mut self, key: impl Into<Key>, value: impl Into<Value>) -> Self {
        set_member(&mut self.push, &mut self.addresses, key.into(), value.into());
        self
    }

    /// Sets a push constant to the address of a tensor or a view, which counts as read and written.
    ///
    /// The address follows the tensor through swaps and resizes. The key may be a path, such as `"lists[1].next"`.
    pub fn push_address(mut self, key: impl Into<Key>, tensor: impl Into<View>) -> Self {
        set_address(&mut self.push, &mut self.addresses, key.into(), tensor.into());
        self
    }

    /// Requires each subgroup to have this many invocations. On a device that cannot have that size, the algorithm
    /// fails with [`MissingFeature`](crate::ErrorKind::MissingFeature).
    pub fn subgroup_size(mut self, invocations: u32) -> Self {
        self.subgroup_size = Some(invocations);
        self
    }

    /// Sets the workgroup counts. By default, there are enough along x for one invocation per
    /// element of the first binding, or if that is an image, along each axis for one per texel.
    pub fn workgroups(mut self, workgroups: impl Into<Workgroups>) -> Self {
        self.workgroups = Some(workgroups.into());
        self
    }

    /// Gives the entity this [`Name`].
    pub fn named(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.name = Some(Name::new(name));
        self
    }

    /// All that it names.
    pub(crate) fn views(&self) -> impl Iterator<Item = &View> {
        let bound = self.bindings.iter().flat_map(|(_, binding)| match &binding.0 {
            Bound::One(view) => std::slice::from_ref(view),
            Bound::Array(views) => views,
            Bound::Members(_) | Bound::Sampler(_) => &[],
        });
        let in_uniforms = self.bindings.iter().flat_map(|(_, binding)| match &binding.0 {
            Bound::Members(uniform) => &uniform.addresses[..],
            _ => &[],
        });
        let addressed = self.addresses.iter().chain(in_uniforms).map(|(_, view)| view);
        bound.chain(addressed).chain(self.workgroups.as_ref().and_then(Workgroups::view))
    }
}

/// Puts the value last, where it wins over one set for the same thing under another key.
fn set(values: &mut Vec<(Key, Value)>, key: Key, value: Value) {
    values.retain(|(earlier, _)| *earlier != key);
    values.push((key, value));
}

/// As [`set`], and it replaces the addresses in that member too.
pub(super) fn set_member(values: &mut Vec<(Key, Value)>, addresses: &mut Addresses, key: Key, value: Value) {
    addresses.retain(|(path, _)| root(path) != key);
    set(values, key, value);
}

/// Gives the member at `path` the address of `view`, with 0 as its value for now.
fn set_address(values: &mut Vec<(Key, Value)>, addresses: &mut Addresses, path: Key, view: View) {
    *value_at(values, &path) = Value::Int(0);
    // As in `set`, the latest goes last.
    let member = root(&path);
    values.sort_by_key(|(key, _)| *key == member);
    addresses.retain(|(earlier, _)| *earlier != path);
    addresses.push((path, view));
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shader(shader) => shader.fmt(f),
            Self::Operator(operator) => f.write_str(operator.name()),
        }
    }
}

impl Binding {
    /// The tensors or views of a descriptor array.
    pub fn array(views: impl IntoIterator<Item = impl Into<View>>) -> Self {
        Self(Bound::Array(views.into_iter().map(Into::into).collect()))
    }
}

impl<T: Into<View>> From<T> for Binding {
    fn from(view: T) -> Self {
        Self(Bound::One(view.into()))
    }
}

impl From<Uniform> for Binding {
    fn from(uniform: Uniform) -> Self {
        Self(Bound::Members(Box::new(uniform.0.0)))
    }
}

impl From<Sampler> for Binding {
    fn from(sampler: Sampler) -> Self {
        Self(Bound::Sampler(sampler.0))
    }
}

impl Clone for Uniform {
    fn clone(&self) -> Self {
        Self(AssertUnwindSafe(self.0.clone()))
    }
}

impl Uniform {
    /// A block with no member set yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a member, by name or position. Each that the block has must be set.
    pub fn set(mut self, key: impl Into<Key>, value: impl Into<Value>) -> Self {
        let UniformValues { members, addresses } = &mut *self.0;
        set_member(members, addresses, key.into(), value.into());
        self
    }

    /// Sets a member to the address of a tensor or a view, as [`Algorithm::push_address`] does.
    pub fn set_address(mut self, key: impl Into<Key>, tensor: impl Into<View>) -> Self {
        let UniformValues { members, addresses } = &mut *self.0;
        set_address(members, addresses, key.into(), tensor.into());
        self
    }
}

impl Workgroups {
    /// Takes the counts from three `u32` elements when the dispatch runs, each clamped to the
    /// device's limit.
    pub fn indirect(counts: impl Into<View>) -> Self {
        Self(Groups::From(Box::new(counts.into())))
    }

    pub(crate) fn view(&self) -> Option<&View> {
        if let Groups::From(view) = &self.0 { Some(view) } else { None }
    }
}

impl From<u32> for Workgroups {
    fn from(x: u32) -> Self {
        [x, 1, 1].into()
    }
}

impl From<[u32; 1]> for Workgroups {
    fn from([x]: [u32; 1]) -> Self {
        x.into()
    }
}

impl From<[u32; 2]> for Workgroups {
    fn from([x, y]: [u32; 2]) -> Self {
        [x, y, 1].into()
    }
}

impl From<[u32; 3]> for Workgroups {
    fn from(counts: [u32; 3]) -> Self {
        Self(Groups::Counts(counts))
    }
}
