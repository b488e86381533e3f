//! The warning for default workgroups that leave part of a tensor untouched.

use tickgraph::{Algorithm, Dispatch, Manager, Op, Sequence, Tensor};

use crate::log::warnings;
use crate::support::{glsl, manager};

/// A shader with this local size and `body`, in which `g` is the global id. It binds `first` and then `v`.
fn algorithm(local_size: [u32; 3], body: &str) -> Algorithm {
    let [x, y, z] = local_size;
    let shader = glsl(&format!(
        "layout(local_size_x = {x}, local_size_y = {y}, local_size_z = {z}) in;
         layout(binding = 0) buffer First {{ float first[]; }};
         layout(binding = 1) buffer V {{ float v[]; }};
         layout(push_constant) uniform Size {{ uint width; }};
         void main() {{ uvec3 g = gl_GlobalInvocationID; {body} }}"
    ));
    Algorithm::new(shader).push("width", 16).named("k")
}

/// Runs `algorithm` twice on a tensor `v` of zeros. Gives its warning, and whether it left a zero.
fn run(gpu: &Manager, algorithm: Algorithm, shape: &[u64]) -> (Option<String>, bool) {
    let v = gpu.add_tensor::<f32>(Tensor::zeros::<f32>(shape).named("v")).unwrap();
    let mut log = warnings(|| {
        let algorithm = gpu.algorithm(algorithm.bind_to("v", &v)).unwrap();
        gpu.eval(Op::dispatch(&algorithm)).unwrap();
        gpu.eval(Op::dispatch(Dispatch::new(&algorithm).push("width", 16))).unwrap();
    });
    assert!(log.len() <= 1, "{log:?}");
    (log.pop(), v.read().unwrap().contains(&0.0))
}

#[test]
fn there_is_a_warning_just_where_the_device_leaves_part_of_the_tensor_untouched() {
    let gpu = manager();
    let rows = "if (g.x < width) v[g.y * width + g.x] = 1;";
    let unknown_width = "uint w = max(width, 1); if (g.x < w) v[g.y * w + g.x] = 1;";
    let cases: [(_, _, &[u64], _); _] = [
        ([8, 8, 1], rows, &[16, 16], Some("needs 2 along y")),
        ([8, 8, 1], rows, &[256], Some("needs 2 along y")),
        ([8, 8, 1], rows, &[9, 16], Some("needs 2 along y")),
        ([8, 8, 1], rows, &[8, 16], None),
        ([8, 1, 1], rows, &[3, 16], Some("needs 3 along y")),
        ([8, 1, 1], rows, &[16], None),
        ([8, 8, 1], unknown_width, &[24, 16], Some("needs 3 along y")),
        ([8, 8, 1], unknown_width, &[256], Some("probably leave")),
        ([8, 8, 1], unknown_width, &[8, 16], None),
        ([8, 8, 1], "if (g.x < 16) v[(15 - g.y) * 16 + g.x] = 1;", &[16, 16], Some("needs 2 along y")),
        ([8, 8, 1], "v[g.x * 16 + g.y] = 1;", &[4, 16], Some("needs 2 along y")),
        ([8, 8, 1], "v[g.x * 8 + g.y] = 1;", &[32, 8], None),
        ([4, 4, 2], "if (g.x < 4) v[(g.z * 4 + g.y) * 4 + g.x] = 1;", &[6, 4, 4], Some("needs 3 along z")),
        ([8, 8, 1], "v[gl_WorkGroupID.x * 64 + gl_LocalInvocationIndex] = 1;", &[16, 16], None),
        ([8, 8, 1], "v[g.y * gl_NumWorkGroups.x * 8 + g.x] = 1;", &[16, 16], None),
        ([8, 8, 1], "for (uint y = g.y; y < 16; y += 8) if (g.x < 16) v[y * 16 + g.x] = 1;", &[16, 16], None),
        ([8, 1, 1], "v[g.x] = 1;", &[16, 16], None),
        ([8, 1, 1], "v[gl_WorkGroupID.x] = 1;", &[16], Some("needs 16 along x")),
    ];
    for (local_size, body, shape, expected) in cases {
        let (warning, has_zero) = run(&gpu, algorithm(local_size, body), shape);
        let case = format!("{local_size:?}, {body}, {shape:?}: {warning:?}");
        assert_eq!((has_zero, warning.is_some()), (expected.is_some(), expected.is_some()), "{case}");
        if let Some((warning, expected)) = warning.zip(expected) {
            let parts = ["algorithm `k`", "part of tensor `v` untouched", expected, "set `workgroups`"];
            assert!(parts.iter().all(|part| warning.contains(part)), "{case}");
        }
    }
}

#[test]
fn a_short_first_tensor_is_warned_of_unless_the_shader_goes_through_it() {
    let gpu = manager();
    let first = gpu.add_tensor::<f32>(Tensor::new(&[1.0_f32; 8]).named("first")).unwrap();
    let with_first = |body| run(&gpu, algorithm([8, 1, 1], body).bind_to("first", &first), &[64]);
    let (warning, has_zero) = with_first("v[g.x] = first[0];");
    assert!(
        has_zero && warning.is_some_and(|it| it.contains("first binding, tensor `first`") && it.contains("8 along x"))
    );
    assert_eq!(with_first("v[g.x] = first[g.x];"), (None, true));
    assert_eq!(with_first("for (uint i = 0; i < 8; i++) v[g.x] += first[i] * first[g.x];"), (None, true));
    assert_eq!(with_first("for (uint i = 0; i < 8; i++) v[8 * g.x + i] = first[0];"), (None, false));
}

#[test]
fn an_image_behind_a_buffer_is_warned_of() {
    let gpu = manager();
    let paint = glsl(
        "layout(local_size_x = 8, local_size_y = 8) in;
         layout(binding = 0) buffer Shades { float shades[]; };
         layout(binding = 1, r32f) uniform image2D picture;
         void main() { imageStore(picture, ivec2(gl_GlobalInvocationID.xy), vec4(shades[gl_GlobalInvocationID.x])); }",
    );
    let shades = gpu.tensor(&[1.0_f32; 16]).unwrap();
    for (height, warns) in [(8, false), (16, true)] {
        let picture = gpu.add_tensor::<f32>(Tensor::zeros::<f32>([height, 16]).image_2d()).unwrap();
        let paint = gpu.algorithm(Algorithm::new(paint.clone()).bind_all([&shades, &picture])).unwrap();
        let log = warnings(|| gpu.eval(Op::dispatch(&paint)).unwrap());
        assert_eq!((log.len(), picture.read().unwrap().contains(&0.0)), (warns.into(), warns), "{log:?}");
    }
}

#[test]
fn counts_that_are_given_are_never_warned_of() {
    let gpu = manager();
    let v = gpu.zeros::<f32>([16, 16]).unwrap();
    let rows = algorithm([8, 8, 1], "if (g.x < width) v[g.y * width + g.x] = 1;").bind_to("v", &v);
    let log = warnings(|| {
        let [by_default, half] = [rows.clone(), rows.workgroups(2)].map(|it| gpu.algorithm(it).unwrap());
        gpu.eval(Sequence::new().dispatch(&half).dispatch(Dispatch::new(&by_default).workgroups([2, 2]))).unwrap();
    });
    assert_eq!((log, v.read().unwrap()), (vec![], vec![1.0; 256]));
}
