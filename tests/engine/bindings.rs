//! Matching tensors to a shader's bindings.

use tickgraph::{Algorithm, Binding, ErrorKind, Op, Options, Sequence, Shader, Tensor, Uniform, Workgroups};

use crate::log::warnings;
use crate::support::{add_one, fails_with, glsl, lowered, manager, weakened_manager};

fn sparse() -> Shader {
    glsl(
        "layout(set = 2, binding = 5) buffer Sum { int total; } sum;
         layout(set = 0, binding = 9) buffer Unused { int unused[]; };
         layout(set = 0, binding = 3) buffer Terms { int values[]; } terms[3];
         void main() { sum.total = terms[0].values[0] + 10 * terms[1].values[0] + 100 * terms[2].values[0]; }",
    )
}

#[test]
fn sparse_sets_and_arrays_bind_by_any_name_or_by_position() {
    let gpu = manager();
    let [a, b, c, total] = [1, 2, 3, 0].map(|value| gpu.tensor(&[value]).unwrap());
    let (terms, new) = (Binding::array([&a, &b, &c]), || Algorithm::new(sparse()));
    for algorithm in [
        new().bind(terms.clone()).bind(&a).bind(&total),
        new().bind(terms.clone()).bind(&total),
        new().bind_to("Sum", &total).bind_to("Terms", terms.clone()),
        new().bind_to("sum", &total).bind_to("terms", terms.clone()).bind_to("unused", &b),
        new().bind_to("total", &total).bind_to("values", terms.clone()),
    ] {
        gpu.eval(Sequence::new().fill(&total, 0).dispatch(&gpu.algorithm(algorithm).unwrap())).unwrap();
        assert_eq!(total.read().unwrap(), [321]);
    }
}

#[test]
fn mismatches_name_both_sides() {
    let gpu = manager();
    let int = gpu.add_tensor::<i32>(Tensor::zeros::<i32>(1).named("int")).unwrap();
    let (empty, three) = (gpu.zeros::<i32>(0).unwrap(), Binding::array([&int; 3]));
    let add = |algorithm: Algorithm| gpu.algorithm(algorithm.named("mine"));
    let error = fails_with(
        add(Algorithm::new(add_one()).bind(&int)),
        &["algorithm `mine`", "f32", "binding 0", "`int` holds i32"],
    );
    assert!(matches!(error.kind(), ErrorKind::Interface { .. }));
    add(Algorithm::new(add_one()).bind(int.view(0..1).reinterpreted())).unwrap();
    fails_with(add(Algorithm::new(add_one())), &["binding 0", "nothing is bound"]);
    fails_with(add(Algorithm::new(add_one()).bind_all([&int, &int])), &["binding 0", "2 are bound"]);
    fails_with(add(Algorithm::new(add_one()).bind_to("valeus", &int)), &["alues`", "`valeus` is bound"]);
    fails_with(add(Algorithm::new(add_one()).bind(Uniform::new())), &["only a uniform block"]);
    fails_with(
        add(Algorithm::new(sparse()).bind(Binding::array([&int; 2])).bind(&int)),
        &["array of 3", "2 are bound"],
    );
    fails_with(add(Algorithm::new(sparse()).bind(three).bind(&empty)), &["at least 4 bytes", "has 0"]);
}

#[test]
fn uniform_blocks_are_padded_by_the_shaders_layout_or_read_from_a_tensor() {
    let gpu = manager();
    let dump = glsl(
        "layout(binding = 0) uniform Knobs { float first; vec3 direction; float list[2]; mat2 turn; int last; } knobs;
         layout(binding = 1) uniform Plain { vec4 plain; };
         layout(binding = 2) buffer Out { float seen[]; };
         void main() {
             seen[0] = knobs.first; seen[1] = knobs.direction.z; seen[2] = knobs.list[1];
             seen[3] = knobs.turn[1][0]; seen[4] = knobs.last; seen[5] = plain.w;
         }",
    );
    let (plain, seen) = (gpu.tensor(&[0.0_f32, 0.0, 0.0, 6.0]).unwrap(), gpu.zeros::<f32>(6).unwrap());
    let knobs = Uniform::new()
        .set("first", 1)
        .set("direction", [0.0, 0.0, 2.0])
        .set("list", [0, 3])
        .set("turn", [[0, 0], [4, 0]]);
    let algorithm = Algorithm::new(dump).bind_to("plain", &plain).bind_to("seen", &seen).workgroups(1);
    fails_with(gpu.algorithm(algorithm.clone().bind_to("knobs", knobs.clone())), &["last"]);
    let dump = gpu.algorithm(algorithm.bind_to("knobs", knobs.set("last", -5))).unwrap();
    gpu.eval(Op::dispatch(&dump)).unwrap();
    assert_eq!(seen.read().unwrap(), [1.0, 2.0, 3.0, 4.0, -5.0, 6.0]);
}

#[test]
fn one_tensor_may_be_read_and_written_at_several_bindings() {
    let gpu = manager();
    let square = glsl(
        "layout(binding = 0) buffer A { int a[]; };
         layout(binding = 1) buffer B { int b[]; };
         void main() { b[gl_WorkGroupID.x] = a[gl_WorkGroupID.x] * a[gl_WorkGroupID.x]; }",
    );
    let tensor = gpu.tensor(&[2, 3]).unwrap();
    let square = gpu.algorithm(Algorithm::new(square).bind_all([&tensor, &tensor])).unwrap();
    gpu.eval(Sequence::new().dispatch(&square).dispatch(&square)).unwrap();
    assert_eq!(tensor.read().unwrap(), [16, 81]);
}

/// `y = 2 * x`, with both at binding 0, beside a variable that nothing uses.
fn aliased() -> Algorithm {
    Algorithm::new(glsl(
        "layout(binding = 0) buffer X { float x[]; };
         layout(binding = 0) buffer Y { float y[]; };
         layout(binding = 0) buffer Idle { float idle[]; };
         void main() { y[gl_GlobalInvocationID.x] = 2 * x[gl_GlobalInvocationID.x]; }",
    ))
}

#[test]
fn two_variables_at_one_binding_cannot_have_a_tensor_each() {
    let gpu = manager();
    let [a, b] = ["a", "b"].map(|name| gpu.add_tensor::<f32>(Tensor::zeros::<f32>(128).named(name)).unwrap());
    let both = aliased().bind_to("x", &a).bind_to("Y", &b);
    let error = fails_with(gpu.algorithm(both.clone()), &["`x` and `Y` at one binding", "tensor `a`", "tensor `b`"]);
    assert!(matches!(error.kind(), ErrorKind::Interface { .. }));
    fails_with(gpu.algorithm(both.bind_to("y", &b)), &["`x` and `y` at one binding"]);
    fails_with(gpu.algorithm(aliased().bind_to("x", &a).bind_to("idle", &b)), &["`x` and `idle` at one binding"]);
    let halves = aliased().bind_to("x", a.view(0..64)).bind_to("y", a.view(64..128));
    fails_with(gpu.algorithm(halves), &["bytes 0..256 of tensor `a`", "bytes 256..512 of tensor `a`"]);
    fails_with(gpu.algorithm(aliased().bind_all([&a, &b])), &["and `idle` at the same binding", "2 are bound"]);

    for unclear in [aliased().bind(&a).bind_to("y", &b), aliased().bind_to("x", &a).bind(&b)] {
        let log = warnings(|| drop(gpu.algorithm(unclear).unwrap()));
        assert!(matches!(&log[..], [line] if line.contains("tensor `a`") && line.contains("tensor `b`")), "{log:?}");
    }
}

#[test]
fn variables_at_one_binding_share_a_tensor_and_can_be_bound_anew() {
    let gpu = manager();
    let [a, other] = [1.0_f32, 0.0].map(|value| gpu.tensor(&[value]).unwrap());
    let legal = [
        aliased().bind(&a),
        aliased().bind_to("x", &a).bind_to("y", &a),
        aliased().bind_to("x", &a).bind_to("y", a.view(0..1)),
        aliased().bind_to("X", &other).bind_to("x", &a),
        aliased().bind_to("idle", &other).bind_to("y", &a),
        aliased().bind_to("X", &other).bind_to("Y", &other).bind_to("x", &a).bind_to("y", &a),
    ];
    let log = warnings(|| {
        for algorithm in legal {
            gpu.eval(Op::dispatch(&gpu.algorithm(algorithm).unwrap())).unwrap();
        }
    });
    assert_eq!((log, a.read().unwrap(), other.read().unwrap()), (vec![], vec![64.0], vec![0.0]));
}

#[test]
fn indirect_counts_come_from_a_tensor_and_are_clamped() {
    let gpu = weakened_manager(Options::default(), lowered(|limits| limits.workgroups = [5, 5, 5]));
    let count = glsl("layout(binding = 0) buffer N { uint n; }; void main() { atomicAdd(n, 1u); }");
    let (counts, total) = (gpu.tensor(&[9_u32, 2, 3, 1]).unwrap(), gpu.zeros::<u32>(1).unwrap());
    let count = Algorithm::new(count).bind(&total);
    let indirect = gpu.algorithm(count.clone().workgroups(Workgroups::indirect(counts.view(1..4)))).unwrap();
    let sequence =
        gpu.sequence(Sequence::new().fill(&total, 0_u32).dispatch(&indirect).copy(&total, counts.view(1..2))).unwrap();
    let totals = [(); 2].map(|()| sequence.eval().and_then(|()| total.read()).unwrap()[0]);
    assert_eq!(totals, [2 * 3, 5 * 3]);
    fails_with(
        gpu.algorithm(count.workgroups(Workgroups::indirect(&counts))),
        &["workgroup counts", "3 u32", "4 of u32"],
    );
}

#[test]
fn an_empty_view_at_the_end_of_a_tensor_binds() {
    let gpu = manager();
    let x = gpu.zeros::<f32>(1 << 17).unwrap();
    let add = gpu.algorithm(Algorithm::new(add_one()).bind(x.view(1 << 17..1 << 17)).workgroups(1)).unwrap();
    gpu.eval(Op::dispatch(&add)).unwrap();
    assert_eq!(x.read_range((1 << 17) - 1..1 << 17).unwrap(), [0.0]);
}

#[test]
fn an_array_of_open_length_takes_what_is_bound_where_the_device_allows_it() {
    let gpu = manager();
    let number = glsl(
        "#extension GL_EXT_nonuniform_qualifier : require
         layout(binding = 0) buffer Cell { uint value; } cells[];
         void main() { cells[gl_WorkGroupID.x].value = gl_WorkGroupID.x + 1u; }",
    );
    let cells = [(); 3].map(|()| gpu.zeros::<u32>(1).unwrap());
    let number = gpu.algorithm(Algorithm::new(number).bind(Binding::array(&cells)).workgroups(3));
    if gpu.device_info().unwrap().supports("runtimeDescriptorArray") {
        gpu.eval(Op::dispatch(&number.unwrap())).unwrap();
        assert_eq!(cells.map(|cell| cell.read().unwrap()[0]), [1, 2, 3]);
    } else {
        assert!(matches!(number.unwrap_err().kind(), ErrorKind::MissingFeature { .. }));
    }
}
