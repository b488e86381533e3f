//! Devices for tests. Each runs under the validation layer and the order checker, and any message
//! from either, up to and including teardown, fails the test.

#![allow(dead_code, reason = "each test binary uses a part")]

mod skip;
mod timeline;

use std::ops::{Deref, DerefMut};

use tickgraph::bevy_ecs::prelude::{Entity, World};
use tickgraph::testing::{NO_LIMITS, Testing};
use tickgraph::{
    Algorithm, Batching, Fusion, Gpu, GpuWorld, Limits, Manager, Options, Shader, Status, TensorHandle, ValidationLog,
};
#[allow(unused_imports, reason = "each test binary uses a part")]
pub use {skip::skip, timeline::Timeline};

/// Fails the test when dropped, if anything was logged.
#[derive(Default)]
pub struct Silence(pub ValidationLog);

impl Drop for Silence {
    fn drop(&mut self) {
        let messages = self.0.take();
        assert!(messages.is_empty() || std::thread::panicking(), "validation messages:\n{}", messages.join("\n"));
    }
}

/// Fields drop in order, so the log is checked after the device is gone.
pub struct Checked<T> {
    pub inner: T,
    pub silence: Silence,
}

impl<T> Deref for Checked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T> DerefMut for Checked<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}

impl Checked<World> {
    pub fn gpu(&mut self) -> Gpu<'_> {
        self.inner.gpu().unwrap()
    }
}

fn checked<T>(options: Options, testing: Testing, open: impl FnOnce(Options) -> T) -> Checked<T> {
    let silence = Silence::default();
    // To try the rewriting on every shader of the suite. Tests that count dispatches then fail.
    let batches_all = std::env::var_os("BATCH_EVERYTHING").is_some();
    let options = if batches_all { options.batching(Batching::Always) } else { options };
    let fuses_all = std::env::var_os("FUSE_EVERYTHING").is_some();
    let options = if fuses_all { options.fusion(Fusion::Always) } else { options };
    Checked { inner: open(options.validation(&silence.0).testing(Testing { check_order: true, ..testing })), silence }
}

pub fn manager() -> Checked<Manager> {
    manager_with(Options::default())
}

pub fn manager_with(options: Options) -> Checked<Manager> {
    weakened_manager(options, Testing::default())
}

pub fn weakened_manager(options: Options, testing: Testing) -> Checked<Manager> {
    checked(options, testing, |options| Manager::with_options(options).unwrap())
}

pub fn world() -> Checked<World> {
    world_with(Options::default())
}

pub fn world_with(options: Options) -> Checked<World> {
    weakened_world(options, Testing::default())
}

pub fn weakened_world(options: Options, testing: Testing) -> Checked<World> {
    checked(options, testing, installed)
}

/// A world with neither the validation layer nor the order checker, unless `options` ask for them.
pub fn installed(options: Options) -> World {
    let mut world = World::new();
    tickgraph::install(&mut world, options).unwrap();
    world
}

/// Makes a device keep to the limits that `lower` sets.
pub fn lowered(lower: impl FnOnce(&mut Limits)) -> Testing {
    let mut limits = NO_LIMITS;
    lower(&mut limits);
    Testing { limits: Some(limits), ..Testing::default() }
}

/// Whether the device lacks numbers of 8, 16 or 64 bits, as SwiftShader does.
pub fn lacks_number_types(gpu: &Manager) -> bool {
    let needed = ["shaderInt8", "shaderInt16", "shaderFloat16", "shaderInt64", "shaderFloat64"];
    !needed.into_iter().all(|feature| gpu.device_info().unwrap().supports(feature))
}

pub const NO_NUMBER_TYPES: &str = "the device lacks numbers of 8, 16 or 64 bits";

/// The error in the status of `entity`, if there is one.
pub fn failure(world: &World, entity: Entity) -> tickgraph::Result {
    world.get::<Status>(entity).unwrap().error().cloned().map_or(Ok(()), Err)
}

/// A shader of `body`, with the version line and a local size of 1 unless the body sets one.
pub fn glsl(body: &str) -> Shader {
    Shader::glsl(format!("#version 450\n{body}"))
}

pub fn add_one() -> Shader {
    Shader::glsl(include_str!("../../shaders/add_one.comp"))
}

/// Doubles the first value of `tensor` through its address, with no binding.
pub fn double_by_address(tensor: &TensorHandle<f32>) -> Algorithm {
    let double = glsl(
        "#extension GL_EXT_buffer_reference : require
         layout(buffer_reference) buffer Floats { float at[]; };
         layout(push_constant) uniform Pointer { Floats floats; };
         void main() { floats.at[0] *= 2.0; }",
    );
    Algorithm::new(double).push("floats", tensor.raw_buffer().unwrap().address().unwrap())
}

/// Asserts that `result` is an error whose message has each of `parts`, and returns it.
#[track_caller]
pub fn fails_with<T>(result: tickgraph::Result<T>, parts: &[&str]) -> tickgraph::Error {
    let Err(error) = result else { panic!("expected an error with {parts:?}") };
    let message = error.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "`{message}` lacks one of {parts:?}");
    error
}
