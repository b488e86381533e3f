//! Images, samplers, texel buffers and blocks with a header, in the languages other than GLSL.

use tickgraph::{Algorithm, Op, Tensor};

use crate::file;
use crate::sandbox::run;
use crate::support::{fails_with, manager};

/// A scenario that runs the algorithm `k` once, and then takes `steps`.
fn scenario(steps: &str, rest: &str) -> String {
    format!("sequences.main.ops = [{{ dispatch = 'k' }}]\nsteps = [{{ run = 'main' }}, {steps}]\n{rest}")
}

#[test]
fn textures_and_samplers_bind_by_name() {
    // With `repeat`, the right edge lies halfway between the last texel and the first.
    let steps = "{ expect = 'found', values = [4, 8] }, { expect = 'canvas', values = [255, 0, 255, 0] }";
    let declarations = "[tensors]
        ramp = { image = '2d', data = [[0, 8]] }
        found.shape = [2]
        canvas = { image = '2d', dtype = 'u8', normalized = true, shape = [1, 1, 4] }
        [algorithms.k]
        bind = { found = 'found', ramp = 'ramp', how = { filter = 'linear', address = 'repeat' }, canvas = 'canvas' }
        workgroups = [1]";
    let wgsl = "wgsl = '''
        @group(0) @binding(0) var ramp: texture_2d<f32>;
        @group(0) @binding(1) var how: sampler;
        @group(1) @binding(0) var<storage, read_write> found: array<f32>;
        @group(1) @binding(1) var canvas: texture_storage_2d<rgba8unorm, write>;
        @compute @workgroup_size(1) fn main() {
            found[0] = textureSampleLevel(ramp, how, vec2(1.0, 0.5), 0.0).x;
            found[1] = textureLoad(ramp, vec2(1, 0), 0).x;
            textureStore(canvas, vec2(0), vec4(1.0, 0.0, 1.0, 0.0));
        }'''";
    let hlsl = r#"hlsl = '''
        Texture2D<float> ramp : register(t0);
        SamplerState how : register(s0);
        RWBuffer<float> found : register(u0);
        [[vk::image_format("rgba8")]] [[spv::format_rgba8]] RWTexture2D<float4> canvas : register(u1);
        [numthreads(1, 1, 1)] void main() {
            found[0] = ramp.SampleLevel(how, float2(1.0, 0.5), 0);
            found[1] = ramp[uint2(1, 0)];
            canvas[uint2(0, 0)] = float4(1, 0, 1, 0);
        }'''"#;
    for source in [wgsl, hlsl] {
        run(&scenario(steps, &format!("{declarations}\n{source}"))).passes();
    }
}

#[test]
fn a_wgsl_struct_may_end_in_a_runtime_array() {
    let steps = "{ expect = 'list', values = { count = 2, balls = [{ mass = 2 }, { mass = 10, at = [1, 2, 3] }] } }";
    let rest = "tensors.list.data = { gain = 2, balls = [{ mass = 1 }, { mass = 5, at = [1, 2, 3] }] }
        [algorithms.k]
        bind = ['list']
        wgsl = '''
        struct Ball { at: vec3f, mass: f32 }
        struct List { count: atomic<u32>, gain: f32, balls: array<Ball> }
        @group(0) @binding(0) var<storage, read_write> list: List;
        @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {
            atomicAdd(&list.count, 1u);
            list.balls[id.x].mass *= list.gain;
        }'''";
    run(&scenario(steps, rest)).passes();
}

#[test]
fn a_slang_header_is_checked_without_its_wrappers() {
    let gpu = manager();
    let list = Tensor::header_and_array(&[1.0_f32, 3.0], &[[1.0_f32, 2.0], [3.0, 4.0]]);
    let weigh = |gains| {
        let list = list.clone().with_field(gains, |it: &[f32; 2]| it).with_field("balls.masses", |it: &[f32; 2]| it);
        let list = gpu.add_tensor::<u8>(list)?;
        gpu.eval(Op::dispatch(&gpu.algorithm(Algorithm::new(file("header.spv")).bind(&list))?))?;
        list.read()
    };
    assert_eq!(weigh("gains").unwrap(), [1.0_f32, 3.0, 1.0, 6.0, 3.0, 12.0].map(f32::to_ne_bytes).concat());
    let error = fails_with(weigh("losses"), &["gains`", "no such field"]);
    assert!(!error.to_string().contains("_Array_"), "{error}");
}

#[test]
fn code_that_shaderc_gets_wrong_comes_with_advice() {
    let sandbox = crate::sandbox::Sandbox::new();
    let check = |one| {
        let scenario = format!(
            "tensors.raw = {{ dtype = 'u32', shape = [1] }}
             algorithms.k = {{ bind = ['raw'], hlsl = '''RWByteAddressBuffer raw;
             [numthreads(1, 1, 1)] void main() {{ uint old; raw.InterlockedAdd(0, {one}, old); }}''' }}"
        );
        crate::sandbox::Output::of(
            sandbox.write("s.toml", scenario).command(&["check", "s.toml"]).env("TICKGRAPH_DXC", ""),
        )
    };
    check("1").exits(2).says(&["write `1u`", "install DXC"]);
    check("1u").passes();
}
