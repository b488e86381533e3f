//! The component that shows a tensor to materials, and the size of its buffer.
//!
//! The buffer is never empty, because Bevy stops the app when a material binds an empty one.

use bevy_asset::{Assets, Handle, RenderAssetUsages};
use bevy_ecs::prelude::Component;
use bevy_render::render_resource::Buffer;
use bevy_render::storage::ShaderBuffer;
use bevy_tasks::block_on;
use tickgraph::{DeviceError, Error, ErrorKind, Result, Tensor};

/// What materials bind if the tensor never gets a buffer. It has room for one element of most types.
const PLACEHOLDER_BYTES: u64 = 4096;

/// Keeps a [`ShaderBuffer`] equal to the [`Tensor`] on the same entity, for materials to read.
///
/// ```
/// use bevy::prelude::*;
/// use bevy::render::storage::ShaderBuffer;
/// use tickgraph::Tensor;
/// use tickgraph_render::TensorBuffer;
///
/// fn set_up(mut commands: Commands, mut buffers: ResMut<Assets<ShaderBuffer>>) {
///     let positions = TensorBuffer::new(&mut buffers);
///     let for_a_material = positions.handle().clone();
///     commands.spawn((Tensor::zeros::<f32>([1000, 2]), positions));
/// }
/// ```
///
/// Each frame sees the tensor as that frame's last tick left it, and the handle stays the same when the tensor is
/// swapped, resized or replaced. If the tensor fails or is despawned, the buffer keeps its last values.
#[derive(Component, Debug)]
pub struct TensorBuffer {
    handle: Handle<ShaderBuffer>,
    /// What the renderer binds in place of the asset's own buffer.
    pub(crate) buffer: Option<Buffer>,
    pub(crate) error: Option<Error>,
}

impl TensorBuffer {
    /// Adds a buffer to `assets`. It holds zeros until the tensor's first values are on the device.
    pub fn new(assets: &mut Assets<ShaderBuffer>) -> Self {
        let handle = assets.add(ShaderBuffer::with_size(PLACEHOLDER_BYTES, RenderAssetUsages::default()));
        Self { handle, buffer: None, error: None }
    }

    /// The handle for a material's `#[storage(…, read_only)]` field.
    pub fn handle(&self) -> &Handle<ShaderBuffer> {
        &self.handle
    }

    /// Why the buffer does not follow the tensor at present. The error is also logged.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// Gives it a buffer for `bytes` of `tensor`, or for one row if that is 0. A new buffer holds zeros.
    pub(crate) fn fit(&mut self, device: &wgpu::Device, tensor: &Tensor, bytes: u64) -> Result<wgpu::Buffer> {
        let row = tensor.shape().iter().skip(1).fold(tensor.dtype().size(), |row, &axis| row.saturating_mul(axis));
        let bytes = if bytes == 0 { row.max(1) } else { bytes };
        let size = bytes.checked_next_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT).unwrap_or(u64::MAX);
        let buffer = match &self.buffer {
            Some(buffer) if buffer.size() == size => buffer,
            _ => self.buffer.insert(create_buffer(device, size)?.into()),
        };
        Ok(wgpu::Buffer::clone(buffer))
    }
}

/// It fails where wgpu would report an error to Bevy, which would stop the app.
fn create_buffer(device: &wgpu::Device, size: u64) -> Result<wgpu::Buffer> {
    let limits = device.limits();
    let limit = limits.max_buffer_size.min(limits.max_storage_buffer_binding_size);
    if size > limit {
        let what = "the size in bytes of a material's buffer".into();
        return Err(ErrorKind::Limit { what, value: size.into(), limit }.into());
    }
    let usage = ShaderBuffer::default().buffer_usage;
    let descriptor = wgpu::BufferDescriptor { label: Some("tensor buffer"), size, usage, mapped_at_creation: false };
    let scope = device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
    let buffer = device.create_buffer(&descriptor);
    match block_on(scope.pop()) {
        None => Ok(buffer),
        Some(_) => {
            let reason = format!("there is no memory for a material's buffer of {size} bytes");
            Err(DeviceError::Call { call: "vkAllocateMemory", reason }.into())
        }
    }
}
