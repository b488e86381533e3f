//! The three systems that take a tensor to a material: in the tick, in Bevy's extraction, and on its render thread.
//!
//! The copies are submitted during extraction. The render thread has then submitted all of the last frame and none of
//! this one, and the main world cannot tick. So a frame sees all tensors as of one moment, however far the simulation
//! runs ahead while it is drawn.

use bevy_asset::AssetId;
use bevy_ecs::entity::EntityHashMap;
use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use bevy_render::MainWorld;
use bevy_render::render_asset::RenderAssets;
use bevy_render::render_resource::Buffer;
use bevy_render::renderer::{RenderDevice, RenderQueue};
use bevy_render::storage::{GpuShaderBuffer, RenderChangedShaderBuffers, ShaderBuffer};
use tickgraph::ash::vk;
use tickgraph::{Error, GpuWorld, RawBuffer, RawDevice, Result, Tensor};
use tickgraph_systems::internal::submitted_buffer;

use crate::{TensorBuffer, copy, device};

/// In the main world: where the last submit has left each tensor. Extraction empties it.
#[derive(Resource, Default)]
pub(crate) struct Submitted(EntityHashMap<Result<Option<RawBuffer>>>);

/// In the render world: the buffer that each asset is to have in this frame.
#[derive(Resource, Default)]
pub(crate) struct FrameBuffers(Vec<(AssetId<ShaderBuffer>, Buffer)>);

/// In the render world: the device whose queue is locked.
#[derive(Resource)]
pub(crate) struct SharedHandle(pub vk::Device);

/// Runs after every submit. By the time of extraction, a system may have resized or replaced a tensor, and its new
/// memory would have no values yet.
pub(crate) fn note_submitted(world: &mut World, shown: &mut QueryState<Entity, (With<TensorBuffer>, Allow<Disabled>)>) {
    let entities: Vec<_> = shown.iter(world).collect();
    let Ok(mut gpu) = world.gpu() else { return };
    let buffers = entities.into_iter().map(|entity| (entity, submitted_buffer(&mut gpu, entity.into()))).collect();
    world.insert_resource(Submitted(buffers));
}

type Shown = (Entity, &'static mut TensorBuffer, Option<&'static Tensor>, Option<&'static Name>);

/// Copies the tensors to their buffers, if tickgraph has run since the last frame.
pub(crate) fn extract(
    mut main_world: ResMut<MainWorld>,
    mut shown: Local<Option<QueryState<Shown, Allow<Disabled>>>>,
    mut frame: ResMut<FrameBuffers>,
    shared: Res<SharedHandle>,
    device: Res<RenderDevice>,
    queue: Res<RenderQueue>,
) {
    let device = device.wgpu_device();
    let vulkan = common_device(&mut main_world, device, shared.0);
    let mut submitted = std::mem::take(&mut main_world.get_resource_or_init::<Submitted>().0);
    let mut copies = Vec::new();
    frame.0.clear();

    let shown = shown.get_or_insert_with(|| main_world.query_filtered());
    for (entity, mut target, tensor, name) in shown.iter_mut(&mut main_world) {
        // Otherwise `Changed<TensorBuffer>` would hold in every frame.
        let target = target.bypass_change_detection();
        let outcome = match (&vulkan, tensor) {
            (Err(error), _) => Err(error.clone()),
            (_, None) => Err(Error::invalid("a `TensorBuffer` needs a `Tensor` on its entity")),
            (_, Some(tensor)) => update(target, device, tensor, submitted.remove(&entity), &mut copies),
        };
        if let Err(error) = outcome {
            if target.error.is_none() {
                let name = name.map_or_else(|| entity.to_string(), |name| format!("`{name}`"));
                tracing::error!(target: "tickgraph", "cannot draw {name}: {error}");
            }
            target.error = Some(error);
        }
        // After Bevy has recovered on another device, the buffers of this one would be errors.
        if device::handle_of(device) == Some(shared.0) {
            frame.0.extend(target.buffer.clone().map(|buffer| (target.handle().id(), buffer)));
        }
    }
    if let Ok(vulkan) = vulkan
        && !copies.is_empty()
    {
        #[expect(unsafe_code, reason = "only this function knows that the two libraries share a device")]
        // SAFETY: `common_device` has found both libraries on the shared device, which has one queue.
        unsafe {
            copy::submit(device, &queue, vulkan.device(), copies);
        }
    }
}

/// Fits the buffer to the tensor, and lists the copy if there are values to copy.
fn update(
    target: &mut TensorBuffer,
    device: &wgpu::Device,
    tensor: &Tensor,
    submitted: Option<Result<Option<RawBuffer>>>,
    copies: &mut Vec<(RawBuffer, wgpu::Buffer)>,
) -> Result {
    match submitted.transpose()?.flatten() {
        Some(source) => {
            let buffer = target.fit(device, tensor, source.size())?;
            copies.push((source, buffer));
            target.error = None;
        }
        // A shader that declares an array of fixed length needs the full size from the first frame on.
        None if target.buffer.is_none() => {
            target.fit(device, tensor, tensor.len().saturating_mul(tensor.dtype().size()))?;
        }
        None => {}
    }
    Ok(())
}

/// tickgraph's device, provided that both it and `renderer` are the shared one.
fn common_device(world: &mut World, renderer: &wgpu::Device, shared: vk::Device) -> Result<RawDevice> {
    let misplaced = |reason: &str| Err(Error::invalid(reason));
    if device::handle_of(renderer) != Some(shared) {
        return misplaced("Bevy renders on another device; give `RenderPlugin` the plugin's `render_creation()`");
    }
    let vulkan = world.gpu()?.raw_device()?;
    if vulkan.device().handle() != shared {
        return misplaced("tickgraph runs on another device; pass its options through the plugin's `adopt`");
    }
    Ok(vulkan)
}

/// Puts the buffers in place of the assets' own, and tells Bevy to bind those again that are new.
pub(crate) fn replace_buffers(
    frame: Res<FrameBuffers>,
    mut assets: ResMut<RenderAssets<GpuShaderBuffer>>,
    mut changed: ResMut<RenderChangedShaderBuffers>,
) {
    for (id, buffer) in &frame.0 {
        if let Some(asset) = assets.get_mut(*id)
            && asset.buffer.id() != buffer.id()
        {
            asset.buffer = buffer.clone();
            changed.insert(*id);
        }
    }
}
