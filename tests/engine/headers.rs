//! Tensors for blocks with a header before a runtime array.

use tickgraph::{Algorithm, Op, Shader, Tensor};

use crate::support::{fails_with, glsl, manager};

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Header {
    count: u32,
    scale: f32,
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Ball {
    mass: f32,
    id: u32,
}

fn scale(ball: &str, header: &str) -> Shader {
    glsl(&format!(
        "struct Ball {{ {ball} }}; layout(binding = 0) buffer Balls {{ {header} Ball balls[]; }};
         void main() {{ atomicAdd(count, 1); balls[gl_WorkGroupID.x].mass *= scale; }}"
    ))
}

#[test]
fn a_header_and_its_items_are_checked_by_member() {
    let gpu = manager();
    let balls = [Ball { mass: 1.0, id: 7 }, Ball { mass: 3.0, id: 8 }];
    let tensor = Tensor::header_and_array(&Header { count: 10, scale: 2.0 }, &balls)
        .with_field("count", |it: &Header| &it.count)
        .with_field("scale", |it: &Header| &it.scale)
        .with_field("balls.mass", |it: &Ball| &it.mass)
        .with_field("balls.id", |it: &Ball| &it.id);
    let tensor = gpu.add_tensor::<u8>(tensor).unwrap();
    let with = |ball, header| gpu.algorithm(Algorithm::new(scale(ball, header)).bind(&tensor));
    let [ball, header] = ["float mass; uint id;", "uint count; float scale;"];

    gpu.eval(Op::dispatch(&with(ball, header).unwrap())).unwrap();
    let words = [12, 2_f32.to_bits(), 2_f32.to_bits(), 7, 6_f32.to_bits(), 8];
    assert_eq!(tensor.read().unwrap(), words.map(u32::to_ne_bytes).concat());

    fails_with(with(ball, "float scale; uint count;"), &["`float scale`", "at offset 0", "that field at offset 4"]);
    fails_with(with("uint id; float mass;", header), &["`uint balls.id`", "that field at offset 4"]);
    fails_with(with(ball, "uint count; float scale; uint more;"), &["at offset 12", "has 8 bytes"]);
    fails_with(with("float mass;", header), &["4 bytes apart", "a struct of 8 bytes"]);
}
