//! The sanitizer: what it must find, the near misses that it must leave alone, and its commands.
//!
//! Where several invocations are at fault, any may be reported, so each bug here is the work of one invocation or pair.

mod bounds;
mod commands;
mod floats;
mod languages;
mod no_alarms;
mod races;
mod resources;
#[expect(dead_code, reason = "these tests use a part")]
#[path = "../scenarios/sandbox.rs"]
mod sandbox;
#[path = "../support/mod.rs"]
mod support;
mod unwritten;

use support::{Checked, fails_with, glsl, manager_with};
use tickgraph::{Algorithm, ErrorKind, Manager, Op, Options, Result, Shader, Tensor, TensorHandle};

fn sanitized() -> Checked<Manager> {
    manager_with(Options::default().sanitize(true))
}

/// The numbers from 0 to `len`.
fn counting(gpu: &Manager, name: &'static str, len: u16) -> TensorHandle<f32> {
    gpu.add_tensor(Tensor::new(&Vec::from_iter((0..len).map(f32::from))).named(name)).unwrap()
}

/// A shader with workgroups of 64, the arrays `x` and `y`, and the invocation's indices `i` and `local`.
fn kernel(declarations: &str, body: &str) -> Shader {
    let text = format!(
        "{declarations}
         layout(local_size_x = 64) in;
         layout(binding = 0) buffer X {{ float x[]; }};
         layout(binding = 1) buffer Y {{ float y[]; }};
         void main() {{
             uint i = gl_GlobalInvocationID.x, local = gl_LocalInvocationID.x;
             {body}
         }}"
    );
    glsl(&text).label("k.comp")
}

fn run(gpu: &Manager, algorithm: Algorithm) -> Result {
    gpu.eval(Op::dispatch(&gpu.algorithm(algorithm.named("k"))?))
}

/// Runs two workgroups of `shader` on two tensors that count to 128, and gives the second, which it may see as words.
fn run_on_two(gpu: &Manager, shader: Shader) -> Result<Vec<f32>> {
    let [x, y] = ["x", "y"].map(|name| counting(gpu, name, 128));
    run(gpu, Algorithm::new(shader).bind(&x).bind(y.view(0..128).reinterpreted()).workgroups(2))?;
    y.read()
}

/// Asserts that `result` is a finding of the sanitizer, with each of `parts` in its message.
#[track_caller]
fn finds<T>(result: Result<T>, parts: &[&str]) {
    let error = fails_with(result, parts);
    assert!(matches!(error.root_cause().kind(), ErrorKind::Sanitizer(_)), "{error}");
}
