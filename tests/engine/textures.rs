//! Sampled images, samplers, texel buffers, image arrays and packed formats.
//!
//! The expected values are worked out from the formulas of the Vulkan specification.

use tickgraph::{
    Algorithm, Batching, Binding, ErrorKind, Fusion, Manager, Op, Options, PackedFormat, Sampler, Sequence, Shader,
    Tensor, TensorHandle,
};

use crate::support::{fails_with, glsl, lowered, manager, manager_with, weakened_manager};

/// One row of four texels.
fn row(gpu: &Manager) -> TensorHandle<f32> {
    gpu.add_tensor(Tensor::new(&[0.0_f32, 8.0, 16.0, 32.0]).with_shape([1, 4]).image_2d().named("row")).unwrap()
}

/// Samples with `texture` a quarter of the way from texel 0 to texel 1, at texel -1 and at texel 5.
fn probe(declarations: &str, texture: &str) -> Shader {
    glsl(&format!(
        "layout(binding = 0) buffer Out {{ float found[]; }};
         {declarations}
         const float places[3] = {{ 0.75, -0.5, 5.5 }};
         void main() {{
             uint i = gl_WorkGroupID.x;
             found[i] = textureLod({texture}, vec2(places[i] / 4.0, 0.5), 0.0).x;
         }}"
    ))
}

fn combined() -> Shader {
    probe("layout(binding = 1) uniform sampler2D image;", "image")
}

fn apart() -> Shader {
    probe(
        "layout(binding = 1) uniform texture2D image; layout(binding = 2) uniform sampler how;",
        "sampler2D(image, how)",
    )
}

/// Writes the first texel of `source`, as `fetch` reads it, to four floats.
fn first_texel(
    gpu: &Manager,
    declaration: &str,
    fetch: &str,
    source: impl Into<Binding>,
) -> tickgraph::Result<Vec<f32>> {
    let found = gpu.zeros::<f32>(4)?;
    let code = format!(
        "layout(binding = 0) buffer Out {{ vec4 found; }}; {declaration} t; void main() {{ found = vec4({fetch}); }}"
    );
    gpu.eval(Op::dispatch(&gpu.algorithm(Algorithm::new(glsl(&code)).bind(&found).bind(source).workgroups(1))?))?;
    found.read()
}

#[test]
fn each_filter_and_address_mode_works_combined_and_apart() {
    let gpu = manager();
    let (image, found) = (row(&gpu), gpu.zeros::<f32>(3).unwrap());
    for (sampler, expected) in [
        (Sampler::nearest(), [0.0, 0.0, 32.0]),
        (Sampler::nearest().repeat(), [0.0, 32.0, 8.0]),
        (Sampler::nearest().mirror(), [0.0, 0.0, 16.0]),
        (Sampler::linear(), [2.0, 0.0, 32.0]),
        (Sampler::linear().repeat(), [2.0, 32.0, 8.0]),
    ] {
        for algorithm in [
            Algorithm::new(combined()).bind(&found).bind(sampler.of(&image)),
            Algorithm::new(apart()).bind(&found).bind(&image).bind(sampler),
        ] {
            gpu.eval(Sequence::new().fill(&found, -1.0_f32).dispatch(&gpu.algorithm(algorithm).unwrap())).unwrap();
            assert_eq!(found.read().unwrap(), expected, "{sampler:?}");
        }
    }
}

#[test]
fn dispatches_that_differ_only_in_their_sampler_each_get_their_own() {
    let gpu = manager();
    let (image, sum) = (row(&gpu), gpu.zeros::<f32>(1).unwrap());
    let add = glsl(
        "layout(binding = 0) buffer Sum { float sum; }; layout(binding = 1) uniform sampler2D image;
         void main() { sum += textureLod(image, vec2(1.375, 0.5), 0.0).x; }",
    );
    let with = |image: Binding| gpu.algorithm(Algorithm::new(add.clone()).bind(&sum).bind(image)).unwrap();
    let [clamped, repeated] = [with((&image).into()), with(Sampler::nearest().repeat().of(&image).into())];
    gpu.eval(Sequence::new().dispatch(&clamped).dispatch(&repeated)).unwrap();
    assert_eq!(sum.read().unwrap(), [32.0 + 8.0]);
}

#[test]
fn an_array_of_combined_images_in_a_second_set_has_a_sampler_for_each() {
    let gpu = manager();
    let image = row(&gpu);
    let both = Binding::array([Sampler::nearest().of(&image), Sampler::nearest().repeat().of(&image)]);
    let fetch = "textureLod(u[0], vec2(1.375), 0.0).x, textureLod(u[1], vec2(1.375), 0.0).x, 0, 0";
    let declaration = "layout(set = 1, binding = 0) uniform sampler2D u[2]; float";
    assert_eq!(first_texel(&gpu, declaration, fetch, both).unwrap(), [32.0, 8.0, 0.0, 0.0]);
}

#[test]
fn sampling_waits_for_writes_and_is_neither_batched_nor_fused() {
    let gpu = manager_with(Options::default().batching(Batching::Always).fusion(Fusion::Always));
    let image = row(&gpu);
    let double = glsl(
        "layout(binding = 0, r32f) uniform image2D image;
         void main() { ivec2 at = ivec2(gl_WorkGroupID); imageStore(image, at, 2.0 * imageLoad(image, at)); }",
    );
    let double = gpu.algorithm(Algorithm::new(double).bind(&image)).unwrap();
    let found = [(); 2].map(|()| gpu.zeros::<f32>(3).unwrap());
    let [first, second] =
        found.each_ref().map(|to| gpu.algorithm(Algorithm::new(combined()).bind(to).bind(&image)).unwrap());
    let all = Sequence::new().dispatch(&double).dispatch(&first).dispatch(&second).dispatch(&double);
    let all = gpu.sequence(all).unwrap();
    all.eval().unwrap();
    assert_eq!(found.map(|it| it.read().unwrap()), [[0.0, 0.0, 64.0]; 2]);

    let plan = gpu.plan([&all]).unwrap();
    assert_eq!(plan.levels.iter().map(|level| level.ops.len()).collect::<Vec<_>>(), [1, 2, 1]);
    let reason = "has a sampled image, a sampler or a texel buffer";
    assert!(plan.levels[1].groups[0].unbatched.as_ref().unwrap().contains(reason));
    assert!(plan.apart.iter().any(|apart| apart.reason.contains(reason)), "{:?}", plan.apart);
}

#[test]
fn only_the_images_that_a_linear_sampler_reads_must_allow_it() {
    let gpu = manager();
    let (image, found) = (row(&gpu), gpu.zeros::<f32>(1).unwrap());
    let ids = gpu.add_tensor::<u32>(Tensor::new(&[7_u32]).with_shape([1, 1]).image_2d().named("ids")).unwrap();
    let shader = glsl(
        "layout(binding = 0) buffer Out { float found; };
         layout(binding = 1) uniform texture2D image; layout(binding = 2) uniform utexture2D ids;
         layout(binding = 3) uniform sampler for_image; layout(binding = 4) uniform sampler for_ids;
         float id(sampler how) { return float(textureLod(usampler2D(ids, how), vec2(0.5), 0.0).x); }
         void main() { found = textureLod(sampler2D(image, for_image), vec2(0.25), 0.0).x + id(for_ids); }",
    );
    let base = Algorithm::new(shader).bind(&found).bind(&image).bind(&ids).bind(Sampler::linear());
    gpu.eval(Op::dispatch(&gpu.algorithm(base.clone().bind(Sampler::nearest())).unwrap())).unwrap();
    assert_eq!(found.read().unwrap(), [4.0 + 7.0]);
    fails_with(gpu.algorithm(base.bind(Sampler::linear())), &["`ids`", "r32ui", "cannot be filtered linearly"]);
}

#[test]
fn a_filter_or_a_format_that_the_device_lacks_is_a_missing_feature() {
    let gpu = manager_with(Options::default().without_feature("VK_FORMAT_FEATURE_SAMPLED_IMAGE_FILTER_LINEAR_BIT"));
    let (image, found) = (row(&gpu), gpu.zeros::<f32>(3).unwrap());
    for algorithm in [
        Algorithm::new(combined()).bind(&found).bind(Sampler::linear().of(&image)),
        Algorithm::new(apart()).bind(&found).bind(&image).bind(Sampler::linear()),
    ] {
        let error = fails_with(gpu.algorithm(algorithm), &["linear filtering of r32f"]);
        assert!(matches!(error.kind(), ErrorKind::MissingFeature { .. }));
    }
}

#[test]
fn what_does_not_suit_a_binding_is_refused() {
    let gpu = manager();
    let (image, found) = (row(&gpu), gpu.zeros::<f32>(3).unwrap());
    let refused = |algorithm, parts: &[&str]| drop(fails_with(gpu.algorithm(algorithm), parts));
    let [combined, apart] = [combined(), apart()].map(|shader| Algorithm::new(shader).bind(&found));
    refused(combined.clone().bind(&found), &["a 2D image of f32", "not a whole image"]);
    refused(combined.bind(Sampler::linear()), &["a sampler is bound with no tensor"]);
    refused(apart.clone().bind(&image), &["`how`", "nothing is bound"]);
    refused(apart.clone().bind(&image).bind(&image), &["a sampler at `how`", "a tensor is bound"]);
    refused(apart.bind(Sampler::linear().of(&image)).bind(Sampler::linear()), &["`row` is bound with a filter"]);

    let compares = glsl(
        "layout(binding = 0) buffer Out { float found; };
         layout(binding = 1) uniform texture2D image; layout(binding = 2) uniform samplerShadow how;
         void main() { found = textureLod(sampler2DShadow(image, how), vec3(0.5), 0.0); }",
    );
    refused(Algorithm::new(compares).bind(&found).bind(&image).bind(Sampler::nearest()), &["compares depths"]);
    let packed = |tensor: Tensor| gpu.add_tensor::<u32>(tensor.image_2d().packed(PackedFormat::Rgb10A2));
    fails_with(packed(Tensor::zeros::<u32>([2, 2, 4])), &["no axis for channels"]);
    fails_with(
        gpu.add_tensor::<f32>(Tensor::zeros::<f32>(2).packed(PackedFormat::Rgb10A2)),
        &["rgb10_a2", "holds f32"],
    );
}

#[test]
fn a_storage_texel_buffer_has_the_format_that_the_shader_names() {
    let gpu = manager();
    let pixels = gpu.zeros::<u8>(256 + 8).unwrap();
    let count = gpu.zeros::<u32>(1).unwrap();
    let paint = glsl(
        "layout(binding = 0, rgba8) uniform imageBuffer pixels; layout(binding = 1, r32ui) uniform uimageBuffer count;
         void main() { imageStore(pixels, int(gl_WorkGroupID.x), vec4(0, 0.2, 1, gl_WorkGroupID.x)); imageAtomicAdd(count, 0, 1); }",
    );
    let paint = Algorithm::new(paint).bind(pixels.view(256..264)).bind(&count);
    gpu.eval(Op::dispatch(&gpu.algorithm(paint.clone()).unwrap())).unwrap();
    assert_eq!(pixels.read_range(255..264).unwrap(), [0, 0, 51, 255, 0, 0, 51, 255, 255]);
    assert_eq!(count.read().unwrap(), [2], "there is one invocation for each texel");

    fails_with(gpu.algorithm(paint.clone().bind_to(0, &count)), &["texel buffer of rgba8", "holds u32"]);
    fails_with(gpu.algorithm(paint.clone().bind_to(0, pixels.view(0..6))), &["as texels of rgba8", "6", "4"]);
    fails_with(gpu.algorithm(paint.bind_to(0, pixels.view(0..0))), &["is empty"]);
}

#[test]
fn a_uniform_texel_buffer_takes_its_format_from_the_tensor() {
    let gpu = manager();
    let read = |kind: &str, tensor: Binding| {
        first_texel(&gpu, &format!("layout(binding = 1) uniform {kind}"), "texelFetch(t, 0)", tensor)
    };
    let floats = gpu.tensor(&[1.5_f32, 2.5]).unwrap();
    let pairs = gpu.add_tensor::<i16>(Tensor::new(&[-3_i16, 4]).with_shape([1, 2])).unwrap();
    let bytes = gpu.add_tensor::<u8>(Tensor::new(&[0_u8, 255, 255, 0]).with_shape([1, 4])).unwrap();
    let vectors = gpu.tensor(&[[1.0_f32, 2.0, 3.0, 4.0]]).unwrap();
    assert_eq!(read("samplerBuffer", (&floats).into()).unwrap(), [1.5, 0.0, 0.0, 1.0]);
    assert_eq!(read("itextureBuffer", (&pairs).into()).unwrap(), [-3.0, 4.0, 0.0, 1.0]);
    assert_eq!(read("samplerBuffer", (&bytes).into()).unwrap(), [0.0, 1.0, 1.0, 0.0]);
    assert_eq!(read("samplerBuffer", (&vectors).into()).unwrap(), [1.0, 2.0, 3.0, 4.0]);
    fails_with(read("usamplerBuffer", (&floats).into()), &["texel buffer of u32", "holds f32"]);
}

#[test]
fn a_texel_buffer_follows_swaps() {
    let gpu = manager();
    let [from, to] = [gpu.tensor(&[1.0_f32]).unwrap(), gpu.zeros(1).unwrap()];
    let triple = glsl(
        "layout(binding = 0) uniform samplerBuffer from; layout(binding = 1, r32f) uniform imageBuffer to;
         void main() { imageStore(to, 0, 3.0 * texelFetch(from, 0)); }",
    );
    let triple = gpu.algorithm(Algorithm::new(triple).bind(&from).bind(&to)).unwrap();
    let rounds = gpu.sequence(Op::repeat(3, [Op::dispatch(&triple), Op::swap(&from, &to)])).unwrap();
    for expected in [27.0, 729.0] {
        rounds.eval().unwrap();
        assert_eq!(from.read().unwrap(), [expected]);
    }
}

#[test]
fn an_image_array_is_written_copied_and_sampled_by_layer() {
    for options in [Options::default(), Options::default().batching(Batching::Always).fusion(Fusion::Always)] {
        let gpu = manager_with(options);
        let [layers, copy] =
            [(); 2].map(|()| gpu.add_tensor::<f32>(Tensor::zeros::<f32>([4, 2, 2]).image_2d_array()).unwrap());
        let add = glsl(
            "layout(binding = 0, r32f) uniform image2DArray layers;
             void main() { ivec3 at = ivec3(gl_WorkGroupID); imageStore(layers, at, imageLoad(layers, at) + 10.0 * at.z); }",
        );
        let add = gpu.algorithm(Algorithm::new(add).bind(&layers)).unwrap();
        layers.write_at(3, &[1.0; 10]).unwrap();
        gpu.eval(Sequence::new().dispatch(&add).dispatch(&add).copy(&layers, &copy)).unwrap();
        let expected: Vec<_> = (0..16_u8).map(|at| f32::from(at / 4 * 20 + u8::from((3..13).contains(&at)))).collect();
        assert_eq!(copy.read().unwrap(), expected);
        let found =
            first_texel(&gpu, "layout(binding = 1) uniform sampler2DArray", "textureLod(t, vec3(0, 0, 2), 0)", &copy);
        assert_eq!(found.unwrap()[0], 41.0);
        let as_volume = first_texel(&gpu, "layout(binding = 1, r32f) uniform image3D", "imageLoad(t, ivec3(0))", &copy);
        fails_with(as_volume, &["a 3D image of r32f", "is a 2D image array of r32f"]);
    }
}

#[test]
fn packed_texels_have_red_in_their_lowest_bits() {
    let gpu = manager();
    let image = |word: u32, format| {
        gpu.add_tensor::<u32>(Tensor::new(&[word]).with_shape([1, 1]).image_2d().packed(format)).unwrap()
    };
    // The small floats have an exponent of 5 bits with a bias of 15. The shared exponent counts 9 bits of mantissa too.
    for (format, word, kind, expected) in [
        (PackedFormat::Rgb10A2, 1023 | 3 << 30, "sampler2D", [1.0, 0.0, 0.0, 1.0]),
        (PackedFormat::Rgb10A2Uint, 5 | 600 << 10 | 7 << 20 | 2 << 30, "usampler2D", [5.0, 600.0, 7.0, 2.0]),
        (PackedFormat::Rg11B10Float, 15 << 6 | 16 << 17 | 14 << 27, "sampler2D", [1.0, 2.0, 0.5, 1.0]),
        (PackedFormat::Rgb9E5, 1 | 2 << 9 | 300 << 18 | 24 << 27, "sampler2D", [1.0, 2.0, 300.0, 1.0]),
    ] {
        let declaration = format!("layout(binding = 1) uniform {kind}");
        assert_eq!(
            first_texel(&gpu, &declaration, "texelFetch(t, ivec2(0), 0)", &image(word, format)).unwrap(),
            expected,
            "{format}"
        );
    }
    let target = image(0, PackedFormat::Rgb10A2);
    let store = glsl(
        "layout(binding = 0, rgb10_a2) uniform image2D t; void main() { imageStore(t, ivec2(0), vec4(0, 1, 0, 1)); }",
    );
    gpu.eval(Op::dispatch(&gpu.algorithm(Algorithm::new(store).bind(&target)).unwrap())).unwrap();
    assert_eq!(target.read().unwrap(), [1023 << 10 | 3 << 30]);
}

#[test]
fn the_limits_of_layers_samplers_and_texel_buffers_are_named() {
    let limits = lowered(|limits| {
        limits.image_layers = 2;
        limits.samplers = 0;
        limits.texel_buffer_texels = 100;
        limits.texel_buffer_alignment = 256;
    });
    let gpu = weakened_manager(Options::default(), limits);
    fails_with(gpu.add_tensor::<f32>(Tensor::zeros::<f32>([3, 1, 1]).image_2d_array()), &["layers", "3", "2"]);
    let (image, floats) = (row(&gpu), gpu.zeros::<f32>(101).unwrap());
    fails_with(gpu.algorithm(Algorithm::new(combined()).bind(&floats).bind(&image)), &["number of samplers", "1", "0"]);
    let read = |view| first_texel(&gpu, "layout(binding = 1) uniform samplerBuffer", "texelFetch(t, 0)", view);
    fails_with(read(floats.view(0..101)), &["number of texels", "101", "100"]);
    fails_with(read(floats.view(4..8)), &["start of the view", "16", "256"]);
}
