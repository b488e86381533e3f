//! The check of a struct's fields against a shader. The offsets that are expected follow from GLSL's std430 rules.

use bytemuck::{Pod, Zeroable};
use tickgraph::bevy_ecs::prelude::Component;
use tickgraph::{Algorithm, ErrorKind, Mirror, Op, Shader, Tensor, View};

use crate::run_ticks;
use crate::support::{fails_with, failure, glsl, manager, world};

#[derive(Component, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Ball {
    mass: f32,
    speed: [f32; 3],
    spring: [f32; 2],
    padding: [u32; 2],
}

fn balls() -> Tensor {
    let tensor = Tensor::zeros::<Ball>(2).named("balls").with_field("mass", |ball: &Ball| &ball.mass);
    tensor.with_field("speed", |ball: &Ball| &ball.speed).with_field("spring", |ball: &Ball| &ball.spring)
}

/// A shader whose array has structs of `members`.
fn reading(members: &str) -> Shader {
    glsl(&format!(
        "struct Spring {{ float rest; float stiffness; }}; struct Ball {{ {members} }};
         layout(binding = 0) buffer Balls {{ Ball balls[]; }}; void main() {{ balls[0] = balls[1]; }}"
    ))
}

#[test]
fn each_member_of_the_shader_needs_a_field_that_fits() {
    let gpu = manager();
    let checked = gpu.add_tensor::<Ball>(balls()).unwrap();
    let unchecked = gpu.zeros::<Ball>(2).unwrap();
    gpu.algorithm(Algorithm::new(reading("float mass; float speed[3]; Spring spring; vec2 _unused;")).bind(&checked))
        .unwrap();
    for (members, parts) in [
        ("float mass; vec3 speed;", ["`vec3 speed` of 12 bytes at offset 16", "`balls` has that field at offset 4"]),
        ("float mass; float speed[3]; vec4 spring;", ["`vec4 spring` of 16 bytes", "only 8 bytes"]),
        ("float mass; float speed[3]; vec4 colour;", ["`vec4 colour`", "no such field"]),
        ("uint mass; float speed[3]; vec4 _rest;", ["`uint mass`", "f32 in that field"]),
    ] {
        let algorithm = || Algorithm::new(reading(members));
        let error = fails_with(gpu.algorithm(algorithm().bind(&checked)), &parts);
        assert!(matches!(error.kind(), ErrorKind::Interface { .. }));
        gpu.algorithm(algorithm().bind(&unchecked)).unwrap();
        gpu.algorithm(algorithm().bind(View::from(&checked).reinterpreted())).unwrap();
    }
    gpu.eval(Op::swap(&checked, &unchecked)).unwrap();
}

#[test]
fn inner_structs_and_blocks_are_checked_and_plain_arrays_are_not() {
    let gpu = manager();
    let exchanged = balls().with_field("spring.rest", |ball: &Ball| &ball.spring[1]);
    let balls = gpu.add_tensor::<Ball>(exchanged).unwrap();
    let bind = |shader| gpu.algorithm(Algorithm::new(shader).bind(&balls));
    let nested = reading("float mass; float speed[3]; Spring spring; vec2 _unused;");
    fails_with(bind(nested), &["`float spring.rest` of 4 bytes at offset 16", "at offset 20"]);
    let block = glsl("layout(binding = 0) buffer One { float mass; vec3 speed; }; void main() { mass = speed.x; }");
    fails_with(bind(block), &["`vec3 speed`", "at offset 4"]);
    bind(glsl("layout(binding = 0) buffer Words { vec4 words[]; }; void main() { words[0] = words[1]; }")).unwrap();

    let of_another = Tensor::zeros::<f32>(8).with_field("mass", |ball: &Ball| &ball.mass);
    fails_with(gpu.add_tensor::<f32>(of_another), &["`mass` is of a struct of 32 bytes", "holds f32"]);
}

#[test]
fn a_mirror_is_checked_after_it_has_grown() {
    let mut world = world();
    let mirror = Mirror::<Ball>::new().with_field("mass", |ball| &ball.mass).with_field("speed", |ball| &ball.speed);
    let rows = world.gpu().add_mirror(mirror).unwrap();
    let algorithm = world.spawn(Algorithm::new(reading("float mass; vec3 speed;")).bind(rows)).id();
    world.spawn(Ball::zeroed());
    run_ticks(&mut world, 1);
    fails_with(failure(&world, algorithm), &["`vec3 speed`", "offset 16", "offset 4"]);
}
