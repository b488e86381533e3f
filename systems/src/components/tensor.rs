//! Tensors and images.

use std::borrow::Cow;
use std::sync::Arc;

use bevy_ecs::prelude::{Component, Name};
use bytemuck::Pod;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tickgraph_vulkan::ash::vk;

use crate::graph::{Cell, Linked, hooks};
use crate::{DType, Status};

/// An array on the device.
///
/// ```
/// # use tickgraph_systems::{Memory, Tensor};
/// let weights = Tensor::new(&[1.0_f32, 2.0, 3.0, 4.0]).with_shape([2, 2]);
/// let counts = Tensor::zeros::<u32>(1024).with_memory(Memory::Host).named("counts");
/// ```
///
/// The engine takes the initial data when the component is inserted, so that it is not held twice,
/// and gives it back if the tensor fails. Inserting a new `Tensor` on the entity replaces its contents, and its algorithms follow.
#[derive(Component, Clone, Debug)]
#[component(immutable, on_insert = hooks::tensor_inserted, on_discard = hooks::tensor_discarded)]
#[require(Status, Linked)]
#[must_use]
pub struct Tensor {
    pub(crate) dtype: DType,
    pub(crate) shape: Shape,
    pub(crate) memory: Memory,
    pub(crate) image: Option<ImageKind>,
    pub(crate) normalized: bool,
    pub(crate) usage: Option<vk::BufferUsageFlags>,
    pub(crate) name: Option<Name>,
    seed: SeedSlot,
}

/// Where a tensor lies, and how the host reaches it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Memory {
    /// On the device, with a copy on the host of the values last written or fetched.
    #[default]
    Device,
    /// In the host's cached memory, mapped. Shaders reach it over the bus.
    Host,
    /// On the device and mapped: quick for shaders and for the host to write, slow for the host to
    /// read. Where a device has no such memory, it is in the host's.
    DeviceAndHost,
    /// On the device, with no copy on the host. Every read fetches.
    DeviceOnly,
    /// On the device and out of the host's reach, in memory that other scratch tensors use before and after
    /// it. Its values are undefined after each tick and each blocking call.
    Scratch,
}

/// The length of each axis, in row-major order. It converts from a length or a list of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape(pub(crate) SmallVec<[u64; 4]>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ImageKind {
    Flat,
    Volume,
}

/// What a tensor starts from, unless it is zeros.
#[derive(Clone)]
pub(crate) enum Seed {
    Bytes(Arc<Vec<u8>>),
    /// Memory that a resize has prepared.
    Cell(Arc<Cell>),
}

#[derive(Default)]
struct SeedSlot(Mutex<Option<Seed>>);

impl Tensor {
    /// A tensor of one axis that holds `data`: numbers, or any other plain data.
    pub fn new<T: Pod>(data: &[T]) -> Self {
        let bytes = if size_of::<T>() == 0 { &[] } else { bytemuck::cast_slice(data) };
        Self::from_bytes(DType::of::<T>(), data.len() as u64, bytes.to_vec())
    }

    /// A tensor of zeros.
    pub fn zeros<T: Pod>(shape: impl Into<Shape>) -> Self {
        Self::zeros_of(DType::of::<T>(), shape)
    }

    /// A tensor of zeros whose type is known only at run time.
    pub fn zeros_of(dtype: impl Into<DType>, shape: impl Into<Shape>) -> Self {
        Self {
            dtype: dtype.into(),
            shape: shape.into(),
            memory: Memory::Device,
            image: None,
            normalized: false,
            usage: None,
            name: None,
            seed: SeedSlot::default(),
        }
    }

    /// A tensor whose type is known only at run time, from bytes in the host's byte order.
    pub fn from_bytes(dtype: impl Into<DType>, shape: impl Into<Shape>, bytes: Vec<u8>) -> Self {
        Self::zeros_of(dtype, shape).seeded(Seed::Bytes(Arc::new(bytes)))
    }

    /// Sets the shape, which must have as many elements as the data.
    pub fn with_shape(mut self, shape: impl Into<Shape>) -> Self {
        self.shape = shape.into();
        self
    }

    /// Sets the kind of memory.
    pub fn with_memory(mut self, memory: Memory) -> Self {
        self.memory = memory;
        self
    }

    /// Gives it a Vulkan buffer of its own with these usage flags too, for a host program to use.
    pub fn with_usage(mut self, usage: vk::BufferUsageFlags) -> Self {
        self.usage = Some(usage);
        self
    }

    /// Makes it a 2D storage image, of shape `[height, width]` or `[height, width, channels]`.
    pub fn image_2d(mut self) -> Self {
        self.image = Some(ImageKind::Flat);
        self
    }

    /// Makes it a 3D storage image, of shape `[depth, height, width]`, with `channels` last if any.
    pub fn image_3d(mut self) -> Self {
        self.image = Some(ImageKind::Volume);
        self
    }

    /// Makes shaders see an image's 8 or 16-bit integers as floats from 0 or −1 to 1, as in `rgba8`.
    pub fn normalized(mut self) -> Self {
        self.normalized = true;
        self
    }

    /// Gives the entity this [`Name`].
    pub fn named(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.name = Some(Name::new(name));
        self
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[u64] {
        &self.shape.0
    }

    /// The kind of memory.
    pub fn memory(&self) -> Memory {
        self.memory
    }

    /// The number of elements.
    pub fn len(&self) -> u64 {
        self.shape.0.iter().fold(1, |len, &axis| len.saturating_mul(axis))
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn seeded(mut self, seed: Seed) -> Self {
        *self.seed.0.get_mut() = Some(seed);
        self
    }

    pub(crate) fn give_back(&self, bytes: Arc<Vec<u8>>) {
        *self.seed.0.lock() = Some(Seed::Bytes(bytes));
    }

    pub(crate) fn take_seed(&self) -> Option<Seed> {
        self.seed.0.lock().take()
    }
}

impl Clone for SeedSlot {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.0.lock().clone()))
    }
}

impl std::fmt::Debug for SeedSlot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

impl From<u64> for Shape {
    fn from(len: u64) -> Self {
        [len].into()
    }
}

impl<const N: usize> From<[u64; N]> for Shape {
    fn from(axes: [u64; N]) -> Self {
        axes.as_slice().into()
    }
}

impl From<&[u64]> for Shape {
    fn from(axes: &[u64]) -> Self {
        Self(axes.into())
    }
}

impl From<Vec<u64>> for Shape {
    fn from(axes: Vec<u64>) -> Self {
        Self(axes.into())
    }
}
