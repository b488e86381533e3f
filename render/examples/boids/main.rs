//! 100,000 boids that tickgraph flies and Bevy draws. Their positions never come back to the host.
//!
//! With the path of a PNG file, it draws one picture off screen. With none, it opens a window.

use bevy::asset::{RenderAssetUsages, uuid_handle};
use bevy::camera::visibility::NoFrustumCulling;
use bevy::camera::{RenderTarget, ScalingMode};
use bevy::mesh::PrimitiveTopology;
use bevy::prelude::*;
use bevy::render::render_resource::{AsBindGroup, TextureFormat};
use bevy::render::view::screenshot::{Screenshot, ScreenshotCaptured};
use bevy::render::{RenderPlugin, settings::WgpuSettings, storage::ShaderBuffer};
use bevy::shader::ShaderRef;
use bevy::sprite_render::{Material2d, Material2dPlugin};
use bevy::window::ExitCondition;
use tickgraph::ops::{NeighbourGrid, cpu::philox4x32};
use tickgraph::{Algorithm, EveryTick, GpuWorld, Options, Sequence, Tensor, TickgraphPlugin};
use tickgraph_render::{TensorBuffer, TickgraphRenderPlugin};

const BOIDS: u32 = 100_000;
/// In units of how far a boid sees.
const SKY: UVec2 = UVec2::new(400, 225);
const PICTURE: UVec2 = UVec2::new(1024, 576);
const TICKS_BEFORE_PICTURE: u32 = 300;
const DRAW: Handle<Shader> = uuid_handle!("6f0c1c52-8a53-4d0e-9b77-3e5d2b41a9c4");

#[derive(Asset, AsBindGroup, Clone, TypePath)]
struct BoidMaterial {
    #[storage(0, read_only)]
    boids: Handle<ShaderBuffer>,
}

impl Material2d for BoidMaterial {
    fn vertex_shader() -> ShaderRef {
        DRAW.into()
    }

    fn fragment_shader() -> ShaderRef {
        DRAW.into()
    }
}

/// A position and a heading at random.
fn new_boid(number: u32) -> [f32; 4] {
    let [x, y, angle, _] = philox4x32([number, 0, 0, 0], [0, 0]).map(|bits| bits as f32 / u32::MAX as f32);
    let position = (Vec2::new(x, y) - 0.5) * SKY.as_vec2() * 0.9;
    let heading = Vec2::from_angle(angle * std::f32::consts::TAU);
    [position.x, position.y, heading.x, heading.y]
}

/// Spawns the simulation, and gives the buffer that holds its boids.
fn spawn_flock(world: &mut World) -> Result<Handle<ShaderBuffer>> {
    let buffer = TensorBuffer::new(&mut world.resource_mut());
    let handle = buffer.handle().clone();
    let rows: Vec<_> = (0..BOIDS).map(new_boid).collect();
    let boids = world.spawn((Tensor::new(&rows).named("boids"), buffer)).id();

    let grid = NeighbourGrid::new(SKY.to_array(), 1.0).origin((SKY.as_vec2() * -0.5).to_array());
    let mut sort = Algorithm::operator(grid).bind(boids);
    let cells = world.gpu()?.add_output(&mut sort, "grid")?;
    let sorted = world.gpu()?.add_output(&mut sort, "sorted")?;
    let fly = Algorithm::new(tickgraph::Shader::glsl(include_str!("fly.comp")))
        .bind_all([boids, cells, sorted])
        .push("width", SKY.x as f32)
        .push("height", SKY.y as f32);
    let [sort, fly] = [sort, fly].map(|algorithm| world.spawn(algorithm).id());
    world.spawn((Sequence::new().dispatch(sort).dispatch(fly), EveryTick));
    Ok(handle)
}

fn set_up(world: &mut World) -> Result {
    let boids = spawn_flock(world)?;
    let shader = Shader::from_wesl(include_str!("draw.wesl"), "boids/draw.wesl");
    world.resource_mut::<Assets<Shader>>().insert(&DRAW, shader)?;

    // One triangle for each boid, which the vertex shader puts in its place.
    let triangle = |boid: u32| [(0.6, 0.0), (-0.4, 0.22), (-0.4, -0.22)].map(|(x, y)| [x, y, boid as f32]);
    let mesh = Mesh::new(PrimitiveTopology::TriangleList, RenderAssetUsages::default())
        .with_inserted_attribute(Mesh::ATTRIBUTE_POSITION, (0..BOIDS).flat_map(triangle).collect::<Vec<_>>());
    let mesh = world.add_asset::<Mesh>(mesh);
    let material = world.add_asset::<BoidMaterial>(BoidMaterial { boids });
    world.spawn((Mesh2d(mesh), MeshMaterial2d(material), NoFrustumCulling));
    Ok(())
}

fn camera() -> impl Bundle {
    let scaling_mode = ScalingMode::AutoMin { min_width: SKY.x as f32, min_height: SKY.y as f32 };
    (Camera2d, Projection::from(OrthographicProjection { scaling_mode, ..OrthographicProjection::default_2d() }))
}

/// Lets flocks form, and saves a picture of them.
fn save_picture(mut app: App, path: String) -> Result {
    app.finish();
    app.cleanup();
    let image = Image::new_target_texture(PICTURE.x, PICTURE.y, TextureFormat::Rgba8UnormSrgb, None);
    let image = app.world_mut().add_asset::<Image>(image);
    app.world_mut().spawn((camera(), RenderTarget::from(image.clone())));
    // Bevy takes some frames to load its shaders.
    for _ in 0..10 {
        app.update();
    }
    for _ in 0..TICKS_BEFORE_PICTURE {
        app.world_mut().gpu()?.tick_waiting()?;
    }

    let (sender, pictures) = std::sync::mpsc::channel();
    app.world_mut().spawn(Screenshot::image(image)).observe(move |taken: On<ScreenshotCaptured>| {
        let _ = sender.send(taken.image.clone());
    });
    while app.should_exit().is_none() {
        app.update();
        if let Ok(picture) = pictures.try_recv() {
            picture.try_into_dynamic()?.to_rgb8().save(&path)?;
            println!("saved {path}; tickgraph downloaded {} bytes", app.world_mut().gpu()?.stats().bytes_downloaded);
            return Ok(());
        }
    }
    Err("Bevy stopped before the picture was taken".into())
}

fn main() -> Result {
    let path = std::env::args().nth(1);
    if path.is_none() && !cfg!(feature = "window") {
        return Err("give the path of a PNG file, or build with `--features window`".into());
    }
    let shared = TickgraphRenderPlugin::open(&WgpuSettings::default())?;
    let mut plugins = DefaultPlugins.set(RenderPlugin {
        render_creation: shared.render_creation(),
        synchronous_pipeline_compilation: path.is_some(),
        ..default()
    });
    if path.is_some() {
        let no_window = WindowPlugin { primary_window: None, exit_condition: ExitCondition::DontExit, ..default() };
        plugins = plugins.set(no_window);
        #[cfg(feature = "window")]
        {
            plugins = plugins.disable::<bevy::winit::WinitPlugin>();
        }
    }

    let mut app = App::new();
    app.add_plugins((plugins, Material2dPlugin::<BoidMaterial>::default()))
        .add_plugins((TickgraphPlugin::new(shared.adopt(Options::default())), shared))
        .insert_resource(ClearColor(Color::srgb(0.03, 0.04, 0.08)))
        .add_systems(Startup, set_up);
    if let Some(path) = path {
        return save_picture(app, path);
    }
    app.world_mut().spawn(camera());
    if app.run().is_error() { Err("Bevy stopped with an error".into()) } else { Ok(()) }
}
