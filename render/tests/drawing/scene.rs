//! An app with a render thread, whose one material draws the bits of a tensor, so that pixels tell what it read.
//!
//! It runs under the validation layer, and any message from that fails the test.

use std::sync::mpsc::{Receiver, channel};
use std::sync::{Mutex, Once};

use bevy::asset::uuid_handle;
use bevy::camera::RenderTarget;
use bevy::log::LogPlugin;
use bevy::prelude::*;
use bevy::render::RenderPlugin;
use bevy::render::gpu_readback::{Readback, ReadbackComplete};
use bevy::render::pipelined_rendering::RenderAppChannels;
use bevy::render::render_resource::{AsBindGroup, TextureFormat, TextureUsages};
use bevy::render::settings::{InstanceFlags, RenderCreation, WgpuSettings};
use bevy::render::storage::ShaderBuffer;
use bevy::shader::ShaderRef;
use bevy::sprite_render::{Material2d, Material2dPlugin};
use bevy::window::ExitCondition;
use tickgraph::{Gpu, GpuWorld, Options, Tensor, TickgraphPlugin};
use tickgraph_render::{TensorBuffer, TickgraphRenderPlugin};

/// A row of this many pixels is the 256 bytes that a read-back aligns rows to.
const WIDTH: u32 = 64;
/// The most elements that a picture shows.
pub const ROWS: u32 = 8;
const BITS: Handle<Shader> = uuid_handle!("b1a7e0d4-52c9-4f36-8d1b-7c90aa3e6f25");

#[derive(Asset, AsBindGroup, Clone, TypePath)]
struct Bits {
    #[storage(0, read_only)]
    values: Handle<ShaderBuffer>,
}

impl Material2d for Bits {
    fn fragment_shader() -> ShaderRef {
        BITS.into()
    }
}

/// wgpu passes the validation layer's messages to `log`.
struct Complaints(Mutex<Vec<String>>);

static COMPLAINTS: Complaints = Complaints(Mutex::new(Vec::new()));

impl log::Log for Complaints {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with("wgpu")
    }

    fn log(&self, record: &log::Record) {
        let message = record.args().to_string();
        // An old layer does not know WGSL, which wgpu's shaders name as their source.
        let is_about_wgsl = message.contains("Invalid source language operand: 10");
        if self.enabled(record.metadata()) && message.contains("VALIDATION") && !is_about_wgsl {
            self.0.lock().unwrap().push(message);
        }
    }

    fn flush(&self) {}
}

pub fn assert_no_complaints() {
    let complaints = std::mem::take(&mut *COMPLAINTS.0.lock().unwrap());
    assert_eq!(complaints, Vec::<String>::new());
}

pub fn settings() -> WgpuSettings {
    static SET_LOGGER: Once = Once::new();
    SET_LOGGER.call_once(|| {
        log::set_logger(&COMPLAINTS).unwrap();
        log::set_max_level(log::LevelFilter::Warn);
        // wgpu would go on without the layer, and tickgraph does not.
        tickgraph::Manager::with_options(Options::default().validation(&Default::default())).unwrap();
    });
    WgpuSettings { instance_flags: InstanceFlags::VALIDATION | InstanceFlags::DEBUG, ..default() }
}

pub struct Scene {
    pub app: App,
    /// The entity with the tensor that is drawn.
    pub tensor: Entity,
    pictures: Receiver<Vec<u32>>,
    /// How many frames have been asked for since the last call of `drawn`.
    frames: usize,
    /// How many pictures are still on their way from before that.
    unwanted: usize,
}

impl Scene {
    /// A scene whose frames each wait for their tick.
    pub fn new(tensor: Tensor) -> Self {
        let shared = TickgraphRenderPlugin::open(&settings()).unwrap();
        let ticks = TickgraphPlugin::new(shared.adopt(Options::default())).waiting();
        Self::with(shared.render_creation(), ticks, shared, tensor)
    }

    pub fn with(
        render_creation: RenderCreation,
        ticks: TickgraphPlugin,
        shared: TickgraphRenderPlugin,
        tensor: Tensor,
    ) -> Self {
        let plugins = DefaultPlugins
            .set(RenderPlugin { render_creation, synchronous_pipeline_compilation: true, ..default() })
            .set(WindowPlugin { primary_window: None, exit_condition: ExitCondition::DontExit, ..default() })
            .disable::<LogPlugin>();
        #[cfg(feature = "window")]
        let plugins = plugins.disable::<bevy::winit::WinitPlugin>();
        let mut app = App::new();
        app.add_plugins((plugins, Material2dPlugin::<Bits>::default(), ticks, shared));
        app.insert_resource(ClearColor(Color::srgb(0.0, 1.0, 0.0)));
        app.finish();
        app.cleanup();
        assert!(app.world().contains_resource::<RenderAppChannels>(), "the app has no render thread");

        let world = app.world_mut();
        let shader = Shader::from_wesl(include_str!("bits.wesl"), "drawing/bits.wesl");
        world.resource_mut::<Assets<Shader>>().insert(&BITS, shader).unwrap();
        let buffer = TensorBuffer::new(&mut world.resource_mut());
        let material = world.resource_mut::<Assets<Bits>>().add(Bits { values: buffer.handle().clone() });
        let mesh = world.resource_mut::<Assets<Mesh>>().add(Rectangle::new(WIDTH as f32, ROWS as f32));
        world.spawn((Mesh2d(mesh), MeshMaterial2d(material)));
        let tensor = world.spawn((tensor, buffer)).id();

        let mut image = Image::new_target_texture(WIDTH, ROWS, TextureFormat::Rgba8UnormSrgb, None);
        image.texture_descriptor.usage |= TextureUsages::COPY_SRC;
        let image = world.resource_mut::<Assets<Image>>().add(image);
        world.spawn((Camera2d, Msaa::Off, RenderTarget::from(image.clone())));
        let (sender, pictures) = channel();
        world.spawn(Readback::texture(image)).observe(move |picture: On<ReadbackComplete>| {
            let _ = sender.send(decode(&picture.data));
        });

        let mut scene = Self { app, tensor, pictures, frames: 0, unwanted: 0 };
        // Bevy takes some frames to load its shaders, and draws nothing until then.
        let has_drawn = (0..1000).any(|_| !scene.picture().is_empty());
        assert!(has_drawn, "the material is never drawn");
        scene
    }

    pub fn world(&mut self) -> &mut World {
        self.app.world_mut()
    }

    pub fn gpu(&mut self) -> Gpu<'_> {
        self.app.world_mut().gpu().unwrap()
    }

    /// Runs one frame, and does not wait for it to be drawn.
    pub fn frame(&mut self) {
        self.app.update();
        assert_eq!(self.app.should_exit(), None);
        self.frames += 1;
    }

    /// What the material read in each frame since the last call. It runs further frames until all have arrived.
    pub fn drawn(&mut self) -> Vec<Vec<u32>> {
        let wanted = self.unwanted + std::mem::take(&mut self.frames);
        let mut pictures = Vec::new();
        while pictures.len() < wanted {
            match self.pictures.try_recv() {
                Ok(picture) => pictures.push(picture),
                Err(_) => self.frame(),
            }
        }
        let unwanted = std::mem::replace(&mut self.unwanted, std::mem::take(&mut self.frames));
        pictures.split_off(unwanted)
    }

    /// What the material reads in the next frame.
    pub fn picture(&mut self) -> Vec<u32> {
        self.frame();
        self.drawn().pop().unwrap()
    }

    pub fn error(&self) -> Option<String> {
        self.app.world().get::<TensorBuffer>(self.tensor).unwrap().error().map(ToString::to_string)
    }

    /// Drops the app first, since that can break Vulkan's rules too.
    pub fn close(self) {
        drop(self);
        assert_no_complaints();
    }
}

/// The elements in a picture. It has none if the material was not drawn.
fn decode(bytes: &[u8]) -> Vec<u32> {
    let pixels: &[[u8; 4]] = bytemuck::cast_slice(bytes);
    let is_element = |row: &&[[u8; 4]]| matches!(row[0], [_, 0, 0, 255]);
    let element = |row: &[[u8; 4]]| (0..32).map(|bit| u32::from(row[bit][0] > 127) << bit).sum();
    pixels.chunks(WIDTH as usize).take_while(is_element).map(element).collect()
}
