//! Tensors and images.

use std::borrow::Cow;
use std::sync::Arc;

use bevy_ecs::prelude::{Component, Name};
use bytemuck::Pod;
use parking_lot::Mutex;
use tickgraph_shader::{PackedFormat, Scalar};
use tickgraph_vulkan::ImageKind;
use tickgraph_vulkan::ash::vk;

use super::hooks;
use crate::memory::{Header, SharedBytes, TensorMemory, TensorSpec};
use crate::{Buffer, DType, HostCopy, Memory, Shape, Status};

/// An array on the device.
///
/// ```
/// # use tickgraph_systems::{Memory, Tensor};
/// let weights = Tensor::new(&[1.0_f32, 2.0, 3.0, 4.0]).with_shape([2, 2]);
/// let counts = Tensor::zeros::<u32>(1024).with_memory(Memory::Host).named("counts");
/// ```
///
/// Inserting a new `Tensor` on the entity replaces its contents, and its algorithms follow.
///
/// The engine takes the initial data when the component is inserted, so that it is not held twice, and gives it back if
/// the tensor fails. A clone that is made while the engine has the data lacks it, and fails when it is inserted.
#[derive(Component, Clone, Debug)]
#[component(immutable, on_insert = hooks::tensor_inserted, on_discard = hooks::tensor_discarded)]
#[require(Status, Buffer(None), HostCopy(None))]
#[must_use]
pub struct Tensor {
    pub(crate) spec: TensorSpec,
    pub(crate) name: Option<Name>,
    /// Whether it was made from data, even if `contents` no longer has that.
    pub(crate) has_initial_data: bool,
    contents: ContentsSlot,
}

/// What a tensor starts from, unless it is zeros.
#[derive(Clone)]
pub(crate) enum Contents {
    Data(SharedBytes),
    /// Memory that a resize has prepared.
    Resized(Arc<TensorMemory>),
}

/// It lets a hook take the contents out of an immutable component.
#[derive(Default)]
struct ContentsSlot(Mutex<Option<Contents>>);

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
        let spec = TensorSpec::new(dtype, shape, Memory::Device);
        Self { spec, name: None, has_initial_data: false, contents: ContentsSlot::default() }
    }

    /// A tensor whose type is known only at run time, from bytes in the host's byte order.
    pub fn from_bytes(dtype: impl Into<DType>, shape: impl Into<Shape>, bytes: Vec<u8>) -> Self {
        let contents = ContentsSlot(Mutex::new(Some(Contents::Data(Arc::new(bytes)))));
        Self { has_initial_data: true, contents, ..Self::zeros_of(dtype, shape) }
    }

    /// The bytes of `header` and then of `items`, for a block that has members before a runtime array. Its elements
    /// are `u8`.
    ///
    /// An algorithm fails unless the block's array starts where the header ends, and has elements as far apart as the
    /// items. [`with_field`](Self::with_field) names the header's fields, and an item's by paths such as
    /// `"balls.mass"`, where `balls` is the array. Default workgroup counts cover the items.
    pub fn header_and_array<H: Pod, T: Pod>(header: &H, items: &[T]) -> Self {
        let items = if size_of::<T>() == 0 { &[] } else { bytemuck::cast_slice(items) };
        let bytes = [bytemuck::bytes_of(header), items].concat();
        let mut tensor = Self::from_bytes(Scalar::U8, bytes.len() as u64, bytes);
        tensor.spec.fields.set_header(Header { bytes: size_of::<H>() as u64, item: DType::of::<T>() });
        tensor
    }

    /// Sets the shape, which must have as many elements as the data.
    pub fn with_shape(mut self, shape: impl Into<Shape>) -> Self {
        self.spec.shape = shape.into();
        self
    }

    /// Sets the kind of memory.
    pub fn with_memory(mut self, memory: Memory) -> Self {
        self.spec.memory = memory;
        self
    }

    /// Gives it a Vulkan buffer of its own with these usage flags too, for a host program to use.
    pub fn with_usage(mut self, usage: vk::BufferUsageFlags) -> Self {
        self.spec.usage = Some(usage);
        self
    }

    /// Names a field of the struct that it holds, as shaders call it. Once a tensor names a field, an algorithm fails
    /// unless each member of its shader's struct has a field of that name, at the same offset and at least as large.
    ///
    /// ```
    /// # use tickgraph_systems::Tensor;
    /// #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
    /// #[repr(C)]
    /// struct Ball {
    ///     position: [f32; 3],
    ///     mass: f32,
    /// }
    ///
    /// let balls = Tensor::zeros::<Ball>(100)
    ///     .with_field("position", |ball: &Ball| &ball.position)
    ///     .with_field("mass", |ball: &Ball| &ball.mass);
    /// ```
    ///
    /// The members of an inner struct go by paths such as `"spring.length"`. A member whose name starts with `_` needs
    /// no field, and a [reinterpreted](crate::View::reinterpreted) view is not checked.
    pub fn with_field<T: Pod, F: Pod>(mut self, name: &str, field: impl FnOnce(&T) -> &F) -> Self {
        self.spec.fields.add(name, field);
        self
    }

    /// Makes it a 2D image, of shape `[height, width]` or `[height, width, channels]`.
    pub fn image_2d(mut self) -> Self {
        self.spec.image = Some(ImageKind::Flat);
        self
    }

    /// Makes it a 3D image, of shape `[depth, height, width]`, with `channels` last if any.
    pub fn image_3d(mut self) -> Self {
        self.spec.image = Some(ImageKind::Volume);
        self
    }

    /// Makes it an array of 2D images, of shape `[layers, height, width]`, with `channels` last if any.
    pub fn image_2d_array(mut self) -> Self {
        self.spec.image = Some(ImageKind::Layered);
        self
    }

    /// Makes each of its `u32` elements one texel of `format`, in an image or a texel buffer.
    pub fn packed(mut self, format: PackedFormat) -> Self {
        self.spec.packed = Some(format);
        self
    }

    /// Makes shaders see an image's 8 or 16-bit integers as floats from 0 or −1 to 1, as in `rgba8`.
    pub fn normalized(mut self) -> Self {
        self.spec.normalized = true;
        self
    }

    /// Gives the entity this [`Name`].
    pub fn named(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.name = Some(Name::new(name));
        self
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.spec.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[u64] {
        &self.spec.shape.0
    }

    /// The kind of memory.
    pub fn memory(&self) -> Memory {
        self.spec.memory
    }

    /// The number of elements.
    pub fn len(&self) -> u64 {
        self.spec.shape.0.iter().fold(1, |len, &axis| len.saturating_mul(axis))
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn put_contents(&self, contents: Contents) {
        *self.contents.0.lock() = Some(contents);
    }

    pub(crate) fn take_contents(&self) -> Option<Contents> {
        self.contents.0.lock().take()
    }
}

impl Clone for ContentsSlot {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.0.lock().clone()))
    }
}

impl std::fmt::Debug for ContentsSlot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}
