//! Data with and without the padding of its block. The offsets follow from the layout rules of GLSL.

use tickgraph::{Algorithm, Batching, DType, Fusion, Manager, Op, Options, Scalar, Sequence, Tensor, View};

use crate::log::warnings;
use crate::support::{fails_with, glsl, manager, manager_with, world_with};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Accepted,
    WarnedOf,
    Refused,
}
use Verdict::*;

const F32: DType = DType::Scalar(Scalar::F32);

/// Binds a tensor to a buffer of `members`, whose array is `v`, with no device.
fn verdict(layout: &str, members: &str, tensor: Tensor, view: fn(tickgraph::Id) -> View) -> Verdict {
    let mut world = world_with(Options::default().without_device());
    let shader = glsl(&format!(
        "#extension GL_EXT_shader_explicit_arithmetic_types : require
         #extension GL_EXT_scalar_block_layout : require
         struct Ray {{ vec3 from; vec4 to; }};
         struct Body {{ float mass; vec3 at; }};
         layout(binding = 0, {layout}) buffer Block {{ {members} }};
         void main() {{ v[0] = v[1]; }}"
    ));
    let tensor = world.spawn(tensor.named("t")).id();
    let algorithm = world.spawn(Algorithm::new(shader).bind(view(tensor.into())).workgroups(1)).id();
    let log = warnings(|| world.gpu().settle().unwrap());
    let (verdict, message) = match (crate::support::failure(&world, algorithm), &log[..]) {
        (Ok(()), []) => return Accepted,
        (Ok(()), [warning]) => (WarnedOf, warning.clone()),
        (Err(error), []) => (Refused, error.to_string()),
        other => panic!("{other:?}"),
    };
    assert!(["tensor `t`", "add the padding", "layout(scalar)"].iter().all(|part| message.contains(part)), "{message}");
    verdict
}

#[track_caller]
fn assert_verdicts(layout: &str, cases: &[(&str, DType, &[u64], Verdict)]) {
    for &(members, dtype, shape, expected) in cases {
        let found = verdict(layout, members, Tensor::zeros_of(dtype, shape), View::from);
        assert_eq!(found, expected, "{dtype} {shape:?} for {layout} `{members}`");
    }
}

#[test]
fn packed_triples_are_refused_where_shape_type_or_size_shows_them() {
    let [f16, f64, i32, u8] = [Scalar::F16, Scalar::F64, Scalar::I32, Scalar::U8].map(DType::Scalar);
    assert_verdicts(
        "std430",
        &[
            ("vec3 v[];", F32, &[4, 3], Refused),
            ("vec3 v[];", F32, &[2, 4, 3], Refused),
            ("vec3 v[];", DType::of::<[f32; 3]>(), &[4], Refused),
            ("vec3 v[];", F32, &[9], Refused),
            ("vec3 v[];", u8, &[4, 12], Refused),
            ("vec3 v[3];", F32, &[4, 3], Refused),
            ("vec3 v[4];", F32, &[12], Refused),
            ("ivec3 v[];", i32, &[4, 3], Refused),
            ("dvec3 v[];", f64, &[4, 3], Refused),
            ("f16vec3 v[];", f16, &[4, 3], Refused),
            ("u8vec3 v[];", u8, &[8, 8, 3], Refused),
            ("mat3 v[];", F32, &[4, 3, 3], Refused),
            ("mat3 v[];", F32, &[4, 9], Refused),
            ("mat3 v[];", F32, &[12, 3], Refused),
            ("mat3 v[];", DType::of::<[[f32; 3]; 3]>(), &[4], Refused),
            ("mat3 v;", F32, &[3, 3], Refused),
            ("Ray v[];", F32, &[8, 7], Refused),
            ("Ray v[];", DType::of::<[f32; 7]>(), &[8], Refused),
            ("Body v[];", F32, &[3, 4], Refused),
        ],
    );
    assert_verdicts("std140", &[("float v[];", F32, &[6], Refused), ("float v[8];", F32, &[8], Refused)]);
}

#[test]
fn data_that_could_be_either_is_warned_of() {
    assert_verdicts(
        "std430",
        &[
            ("vec3 v[];", F32, &[12], WarnedOf),
            ("vec3 v[];", F32, &[15], WarnedOf),
            ("vec3 v[];", F32, &[2, 6], WarnedOf),
            ("Body v[];", F32, &[4, 4], WarnedOf),
            ("float count; vec4 v[];", F32, &[9], WarnedOf),
            ("float count; vec3 v[];", F32, &[10], WarnedOf),
        ],
    );
    assert_verdicts("std140", &[("float v[];", F32, &[16], WarnedOf), ("vec2 v[];", F32, &[8, 2], WarnedOf)]);
}

#[test]
fn data_that_is_padded_or_needs_no_padding_passes_in_silence() {
    assert_verdicts(
        "std430",
        &[
            ("vec3 v[];", F32, &[3, 4], Accepted),
            ("vec3 v[];", F32, &[3, 8], Accepted),
            ("vec3 v[];", F32, &[16], Accepted),
            ("vec3 v[];", F32, &[7], Accepted),
            ("vec3 v[];", F32, &[1, 3], Accepted),
            ("vec3 v[];", F32, &[0, 3], Accepted),
            ("vec3 v[];", DType::of::<[f32; 4]>(), &[2, 3], Accepted),
            ("vec3 v[3];", F32, &[12], Accepted),
            ("mat3 v[];", F32, &[3, 3, 4], Accepted),
            ("mat3 v[];", F32, &[9, 4], Accepted),
            ("Body v[];", F32, &[3, 8], Accepted),
            ("Ray v[];", DType::of::<[f32; 8]>(), &[7], Accepted),
            ("float v[];", DType::of::<[f32; 3]>(), &[4], Accepted),
            ("vec4 v[];", F32, &[4, 3], Accepted),
            ("float count; vec4 v[];", F32, &[12], Accepted),
        ],
    );
    assert_verdicts("std140", &[("float v[];", F32, &[5, 4], Accepted), ("float v[8];", F32, &[32], Accepted)]);
    assert_verdicts("scalar", &[("vec3 v[];", F32, &[4, 3], Accepted)]);
}

#[test]
fn a_view_is_judged_by_its_own_bytes_unless_it_is_reinterpreted() {
    let of = |view| verdict("std430", "vec3 v[];", Tensor::zeros::<f32>([8, 3]), view);
    assert_eq!(of(|tensor| View::new(tensor, 0..12)), Refused);
    assert_eq!(of(|tensor| View::new(tensor, 0..8)), Accepted);
    assert_eq!(of(|tensor| View::from(tensor).reinterpreted()), Accepted);
}

#[test]
fn a_last_element_that_the_length_leaves_out_is_warned_of() {
    let gpu = manager();
    let shader = glsl("layout(binding = 0) buffer V { vec3 v[]; }; void main() { v[0].x = v.length(); }");
    let one = gpu.tensor(&[[1.0_f32; 3]]).unwrap();
    let log = warnings(|| drop(gpu.algorithm(Algorithm::new(shader).bind(&one)).unwrap()));
    assert!(matches!(&log[..], [line] if line.contains("`.length()` therefore leaves out")), "{log:?}");
}

/// Transposes and then doubles nine matrices, each in the first 44 bytes of a tensor of `floats`.
fn transpose_unpadded(gpu: &Manager, floats: usize) {
    let transpose = glsl(
        "layout(binding = 0) uniform From { mat3 from; };
         layout(binding = 1) buffer To { mat3 to; };
         void main() { to = transpose(from); }",
    );
    let double = glsl("layout(binding = 0) buffer M { mat3 m; }; void main() { m *= 2.0; }");
    let from = gpu.tensor(&[1.0_f32, 2.0, 3.0, 0.0, 4.0, 5.0, 6.0, 0.0, 7.0, 8.0, 9.0]).unwrap();
    let targets = [(); 9].map(|()| gpu.tensor(&vec![-1.0_f32; floats]).unwrap());
    let algorithms = targets.each_ref().map(|to| {
        let both = [Algorithm::new(transpose.clone()).bind(&from), Algorithm::new(double.clone())];
        both.map(|algorithm| gpu.algorithm(algorithm.bind(to.view(0..11)).workgroups(1)).unwrap())
    });
    gpu.eval(algorithms.iter().flatten().map(Op::dispatch).collect::<Sequence>()).unwrap();
    let expected = [2.0, 8.0, 14.0, -1.0, 4.0, 10.0, 16.0, -1.0, 6.0, 12.0, 18.0, -1.0];
    for to in targets {
        assert_eq!(to.read().unwrap(), expected[..floats]);
    }
}

#[test]
fn a_block_needs_no_padding_after_its_last_number() {
    let plain = Options::default().fusion(Fusion::Off);
    let no_robustness2 = plain.clone().without_feature("robustBufferAccess2");
    let fused = Options::default().fusion(Fusion::Always);
    for options in [plain.clone().batching(Batching::Off), plain, no_robustness2, fused] {
        let gpu = manager_with(options);
        transpose_unpadded(&gpu, 11);
        transpose_unpadded(&gpu, 12);
    }
}

#[test]
fn arrays_and_structs_need_none_either_but_every_number_must_be_there() {
    let gpu = manager();
    let sum = glsl(
        "struct Ray { vec4 from; vec3 to; };
         layout(binding = 0) uniform Weights { float weights[2]; };
         layout(binding = 1) buffer Rays { Ray rays[1]; };
         void main() { rays[0].to.z += weights[1]; }",
    );
    let weights = gpu.tensor(&[0.0_f32, 0.0, 0.0, 0.0, 5.0]).unwrap();
    let ray = gpu.tensor(&[[1.0_f32; 7]]).unwrap();
    let sum = Algorithm::new(sum).bind(&weights).bind(&ray).workgroups(1);
    gpu.eval(Op::dispatch(&gpu.algorithm(sum.clone()).unwrap())).unwrap();
    assert_eq!(ray.read().unwrap(), [[1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 6.0]]);
    fails_with(gpu.algorithm(sum.bind_to(0, weights.view(0..4))), &["at least 20 bytes", "has 16"]);
}
