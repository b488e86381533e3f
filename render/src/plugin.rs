//! The plugin, which owns the shared device and adds the systems.

use bevy_app::{App, Plugin};
use bevy_ecs::prelude::*;
use bevy_render::render_asset::prepare_assets;
use bevy_render::settings::{RenderCreation, WgpuSettings};
use bevy_render::storage::GpuShaderBuffer;
use bevy_render::{ExtractSchedule, Render, RenderApp, RenderSystems};
use tickgraph::{Options, Tick, TickSystems};

use crate::device::SharedDevice;
use crate::systems::{self, FrameBuffers, SharedHandle};

/// Opens a device for both Bevy and tickgraph, and keeps each [`TensorBuffer`](crate::TensorBuffer) up to date.
///
/// ```no_run
/// use bevy::prelude::*;
/// use bevy::render::{RenderPlugin, settings::WgpuSettings};
/// use tickgraph::{Options, TickgraphPlugin};
/// use tickgraph_render::TickgraphRenderPlugin;
///
/// let shared = TickgraphRenderPlugin::open(&WgpuSettings::default())?;
/// App::new()
///     .add_plugins(DefaultPlugins.set(RenderPlugin { render_creation: shared.render_creation(), ..default() }))
///     .add_plugins((TickgraphPlugin::new(shared.adopt(Options::default())), shared))
///     .run();
/// # Ok::<(), tickgraph::Error>(())
/// ```
///
/// Any thread may use either library at any time. The device lives until both have let go of it.
#[derive(Clone, Debug)]
pub struct TickgraphRenderPlugin {
    device: SharedDevice,
}

impl TickgraphRenderPlugin {
    /// Opens the Vulkan device that `settings` choose.
    ///
    /// It fails if they rule out Vulkan, if there is no device with Vulkan 1.2, or if the device lacks a feature or a
    /// limit that they ask for. wgpu's experimental features count as lacking.
    pub fn open(settings: &WgpuSettings) -> tickgraph::Result<Self> {
        Ok(Self { device: SharedDevice::open(settings)? })
    }

    /// What makes Bevy's `RenderPlugin` render on this device.
    pub fn render_creation(&self) -> RenderCreation {
        self.device.render_creation()
    }

    /// Changes `options` so that tickgraph runs on this device.
    pub fn adopt(&self, options: Options) -> Options {
        self.device.adopt(options)
    }
}

impl Plugin for TickgraphRenderPlugin {
    fn build(&self, app: &mut App) {
        app.add_systems(Tick, systems::note_submitted.after(TickSystems::Submit).before(TickSystems::Sync));
    }

    // By now the render app exists, in whichever order the plugins were added.
    fn finish(&self, app: &mut App) {
        let Some(render_app) = app.get_sub_app_mut(RenderApp) else {
            tracing::error!(target: "tickgraph", "cannot draw tensors, because the app has no `RenderPlugin`");
            return;
        };
        let replace_buffers =
            systems::replace_buffers.in_set(RenderSystems::PrepareAssets).after(prepare_assets::<GpuShaderBuffer>);
        render_app
            .insert_resource(SharedHandle(self.device.handle))
            .init_resource::<FrameBuffers>()
            .add_systems(ExtractSchedule, systems::extract)
            .add_systems(Render, replace_buffers);
    }
}
