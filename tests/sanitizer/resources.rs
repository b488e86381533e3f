//! Images, samplers, texel buffers, addresses and blocks with a header.

use tickgraph::{Algorithm, Binding, Manager, Memory, Op, Options, Sampler, Sequence, Tensor, TensorHandle, Uniform};

use crate::support::{Checked, glsl, manager_with};
use crate::{counting, finds, run};

fn checking() -> Checked<Manager> {
    manager_with(Options::default().sanitize(true).trap_nan(true))
}

/// Four texels wide and two high.
fn image(gpu: &Manager, name: &'static str) -> TensorHandle<f32> {
    gpu.add_tensor(Tensor::new(&[1.0_f32; 8]).with_shape([2, 4]).image_2d().named(name)).unwrap()
}

/// Each workgroup is one invocation, whose position is `at`.
fn algorithm(declarations: &str, body: &str) -> Algorithm {
    Algorithm::new(glsl(&format!("{declarations}\nvoid main() {{ ivec3 at = ivec3(gl_WorkGroupID); {body} }}")))
}

#[test]
fn storage_images_are_checked() {
    let gpu = checking();
    let t = image(&gpu, "t");
    let on_image = |body| run(&gpu, algorithm("layout(binding = 0, r32f) uniform image2D t;", body).bind(&t));
    // The format has no second channel to hold the infinity.
    on_image("float own = imageLoad(t, at.xy).x; imageStore(t, at.xy, vec4(own + 1.0, 1.0 / (own - 1.0), 0, 0));")
        .unwrap();
    assert_eq!(t.read().unwrap(), [2.0; 8]);

    // Counted row by row, this texel would lie inside.
    let outside = "imageStore(t, at.xy + ivec2(at.xy == ivec2(3, 0), 0), vec4(2.0));";
    finds(on_image(outside), &["writes texel (4, 0) of tensor `t`, which has 4 × 2"]);
    let race = "imageStore(t, at.xy, imageLoad(t, at.xy == ivec2(0) ? ivec2(2, 1) : at.xy));";
    finds(on_image(race), &["a race", "texel (2, 1) of tensor `t`", "invocation (0, 0) of", "invocation (2, 1) of"]);
    let infinite = "imageStore(t, at.xy, vec4(1.0 / float(at.x + 4 * at.y - 5)));";
    finds(on_image(infinite), &["an infinity", "texel (1, 1) of tensor `t`"]);
}

#[test]
fn the_layers_of_an_image_array_are_apart_and_atomics_on_them_do_not_race() {
    let gpu = checking();
    let t = gpu.add_tensor::<u32>(Tensor::zeros::<u32>([3, 1, 2]).image_2d_array().named("t")).unwrap();
    let on_layers = |body| run(&gpu, algorithm("layout(binding = 0, r32ui) uniform uimage2DArray t;", body).bind(&t));
    on_layers("imageStore(t, at, uvec4(at.z));").unwrap();
    on_layers("imageAtomicAdd(t, ivec3(0), 1);").unwrap();
    assert_eq!(t.read().unwrap(), [6, 0, 1, 1, 2, 2]);
    let outside = "imageAtomicAdd(t, ivec3(0, 0, at.x + at.z), 1);";
    finds(on_layers(outside), &["atomically updates texel (0, 0, 3) of tensor `t`, which has 2 × 1 × 3"]);
}

#[test]
fn sampling_may_go_past_the_edge_and_a_fetch_may_not() {
    let gpu = checking();
    let (out, first, second) = (counting(&gpu, "out", 2), image(&gpu, "first"), image(&gpu, "second"));
    let read = |texel: &str| {
        let declarations = "layout(binding = 0) uniform sampler how;
                            layout(binding = 1) uniform texture2D images[2];
                            layout(binding = 2) buffer Out { float found[]; };";
        let body = format!("found[at.x] = {}.x;", texel.replace("IMAGE", "sampler2D(images[at.x], how)"));
        let bound = algorithm(declarations, &body).bind(Sampler::nearest()).bind(Binding::array([&first, &second]));
        run(&gpu, bound.bind(&out).workgroups(2))
    };
    read("textureLod(IMAGE, vec2(7.0), 0.0)").unwrap();
    assert_eq!(out.read().unwrap(), [1.0; 2]);
    finds(read("texelFetch(IMAGE, ivec2(3, -at.x), 0)"), &["reads texel (3, -1) of tensor `second`"]);
}

#[test]
fn texel_buffers_are_checked_by_the_size_of_their_texels() {
    let gpu = checking();
    let bytes = gpu.add_tensor::<u8>(Tensor::zeros::<u8>(6).named("bytes")).unwrap();
    let on_bytes = |body| run(&gpu, algorithm("layout(binding = 0, r8ui) uniform uimageBuffer t;", body).bind(&bytes));
    on_bytes("imageStore(t, at.x, uvec4(at.x));").unwrap();
    assert_eq!(bytes.read().unwrap(), [0, 1, 2, 3, 4, 5]);
    finds(on_bytes("imageStore(t, min(at.x, 4), uvec4(0));"), &["a race", "element 4 of tensor `bytes`"]);

    let quads = counting(&gpu, "quads", 8);
    let shifted = algorithm("layout(binding = 0, rgba32f) uniform imageBuffer t;", "imageStore(t, at.x + 1, vec4(0));");
    finds(run(&gpu, shifted.bind(&quads)), &["writes element 8 of tensor `quads`, which has 8"]);
}

#[test]
fn scratch_memory_is_followed_through_texel_buffers() {
    let gpu = checking();
    let between = Tensor::zeros::<f32>(2).with_memory(Memory::Scratch).named("between");
    let (between, out) = (gpu.add_tensor::<f32>(between).unwrap(), counting(&gpu, "out", 2));
    let write = algorithm("layout(binding = 0, r32f) uniform imageBuffer t;", "imageStore(t, at.x, vec4(5.0));");
    let declarations =
        "layout(binding = 0) uniform samplerBuffer t; layout(binding = 1) buffer Out { float found[]; };";
    let read = algorithm(declarations, "found[at.x] = texelFetch(t, at.x).x;").bind(&between).bind(&out);
    let [write, read] = [write.bind(&between), read].map(|algorithm| gpu.algorithm(algorithm).unwrap());
    gpu.eval(Sequence::new().dispatch(&write).dispatch(&read)).unwrap();
    assert_eq!(out.read().unwrap(), [5.0; 2]);
    let half = Sequence::new().fill(between.view(0..1), 1.0_f32).dispatch(&read);
    finds(gpu.eval(half), &["reads element 1 of tensor `between`, which nothing has written"]);
}

const POINTERS: &str = "#extension GL_EXT_buffer_reference : require
    layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
    layout(push_constant) uniform Pushed { Floats from; };
    layout(binding = 0) uniform Pointers { Floats into; };";

#[test]
fn accesses_through_addresses_are_checked() {
    let gpu = checking();
    let [from, into] = ["from", "into"].map(|name| counting(&gpu, name, 4));
    let through = |body| {
        let algorithm = algorithm(POINTERS, body).push_address("from", from.view(1..4));
        run(&gpu, algorithm.bind(Uniform::new().set_address("into", &into)).workgroups(3))
    };
    through("into.at[at.x] = from.at[at.x];").unwrap();
    assert_eq!(into.read().unwrap(), [1.0, 2.0, 3.0, 3.0]);
    finds(through("into.at[at.x] = from.at[at.x - 1];"), &["reads element 0 of tensor `from`, outside the view 1..4"]);
    // Unchecked, this could end the process.
    let wild = "into.at[at.x == 2 ? 500000000 : at.x] = from.at[0];";
    finds(through(wild), &["invocation 2 of workgroup 2 writes element 500000000 of tensor `into`, which has 4"]);
    finds(through("into.at[min(at.x, 1)] = from.at[0];"), &["a race", "element 1 of tensor `into`"]);
    finds(through("into.at[at.x] = 1.0 / (from.at[at.x] - 2.0);"), &["an infinity", "element 1 of tensor `into`"]);
}

#[test]
fn addresses_are_followed_through_swaps_and_scratch_memory() {
    let gpu = checking();
    let [from, into] = ["from", "into"].map(|name| counting(&gpu, name, 4));
    let between = gpu.add_tensor::<f32>(Tensor::zeros::<f32>(4).with_memory(Memory::Scratch)).unwrap();
    let [there, back] = [(&from, &between), (&between, &into)].map(|(from, into)| {
        let add = algorithm(POINTERS, "into.at[at.x] = from.at[at.x] + 1.0;").push_address("from", from);
        gpu.algorithm(add.bind(Uniform::new().set_address("into", into)).workgroups(4)).unwrap()
    });
    gpu.eval(Op::repeat(3, [Op::dispatch(&there), Op::dispatch(&back), Op::swap(&from, &into)])).unwrap();
    assert_eq!(from.read().unwrap(), [6.0, 7.0, 8.0, 9.0]);
}

#[test]
fn an_address_from_elsewhere_is_left_alone() {
    let gpu = checking();
    let [from, into] = [("from", 4), ("into", 1)].map(|(name, len)| counting(&gpu, name, len));
    let address = from.raw_buffer().unwrap().address().unwrap();
    let copy = algorithm(POINTERS, "into.at[0] = from.at[3];").push("from", address);
    run(&gpu, copy.bind(Uniform::new().set_address("into", &into)).workgroups(1)).unwrap();
    assert_eq!(into.read().unwrap(), [3.0]);
}

#[test]
fn the_array_after_a_header_ends_with_its_tensor() {
    let gpu = checking();
    let list = gpu.add_tensor::<u8>(Tensor::header_and_array(&0_u32, &[0.0_f32; 3]).named("list")).unwrap();
    let append =
        algorithm("layout(binding = 0) buffer L { uint len; float items[]; };", "items[atomicAdd(len, 1)] = 1.0;");
    run(&gpu, append.clone().bind(&list)).unwrap();
    finds(run(&gpu, append.bind(&list).workgroups(1)), &["writes item 3 of tensor `list`, which has 3"]);
}
