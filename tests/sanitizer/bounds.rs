//! Accesses outside a binding, a view or a shader's own array.

use tickgraph::{Algorithm, Binding, Op, Tensor, Workgroups};

use crate::support::{fails_with, glsl, lowered, weakened_manager};
use crate::{counting, finds, kernel, run, run_on_two, sanitized};

#[test]
fn a_finding_names_the_algorithm_the_tick_the_invocation_the_element_and_the_line() {
    let gpu = sanitized();
    let [x, y] = ["x", "y"].map(|name| counting(&gpu, name, 128));
    let shader = kernel("", "y[i] = x[uint(y[i])] + 1.0;\nif (i != 70) y[i] = 0.0;");
    let k = gpu.algorithm(Algorithm::new(shader).bind(&x).bind(&y).named("k")).unwrap();
    let main = gpu.sequence(Op::dispatch(&k)).unwrap();
    // Element 70 grows by one in each tick, and is 128 after 58 of them.
    (0..58).for_each(|_| main.eval().unwrap());
    let tick = gpu.stats().unwrap().ticks + 1;
    let message = format!(
        "algorithm `k`: the sanitizer found an access out of bounds in tick {tick}: invocation 70 of workgroup 1 reads \
         element 128 of tensor `x`, which has 128, at k.comp:8: `y[i] = x[uint(y[i])] + 1.0;`"
    );
    finds(main.eval(), &[&message]);

    // The same recording finds nothing once the cause has gone.
    y.write(&[0.0; 128]).unwrap();
    main.eval().unwrap();
}

#[test]
fn reads_writes_and_atomics_are_found_at_either_end() {
    let gpu = sanitized();
    for (body, found) in [
        ("y[i + 1] = 1.0;", "invocation 127 of workgroup 1 writes element 128 of tensor `y`, which has 128"),
        ("y[i] = x[int(i) - 1];", "invocation 0 of workgroup 0 reads element -1 of tensor `x`"),
        // Its offset in bytes wraps round to 0.
        ("if (i == 5) y[i] = x[i + 0x3ffffffbu];", "reads element 1073741824 of tensor `x`"),
        ("atomicAdd(words[i + 1], 1);", "invocation 127 of workgroup 1 atomically updates element 128 of tensor `y`"),
    ] {
        finds(run_on_two(&gpu, kernel("layout(binding = 1) buffer W { uint words[]; };", body)), &[found]);
    }
}

#[test]
fn a_vector_that_ends_outside_is_found() {
    let gpu = sanitized();
    let shader = glsl("layout(binding = 0) buffer V { vec4 v[]; }; void main() { v[gl_WorkGroupID.x] = vec4(1.0); }");
    let v = counting(&gpu, "v", 10);
    run(&gpu, Algorithm::new(shader.clone()).bind(&v).workgroups(2)).unwrap();
    finds(run(&gpu, Algorithm::new(shader).bind(&v).workgroups(3)), &["writes element 10 of tensor `v`, which has 10"]);
}

#[test]
fn a_view_ends_before_its_tensor_does() {
    let gpu = sanitized();
    let [x, y] = [("x", 256), ("y", 64)].map(|(name, len)| counting(&gpu, name, len));
    let copy = |end| Algorithm::new(kernel("", "y[i] = x[i];")).bind(x.view(64..end)).bind(&y).workgroups(1);
    run(&gpu, copy(128)).unwrap();
    assert_eq!(y.read().unwrap(), x.read_range(64..128).unwrap());
    finds(run(&gpu, copy(127)), &["reads element 127 of tensor `x`, outside the view 64..127"]);
}

#[test]
fn each_descriptor_of_an_array_has_its_own_length() {
    let gpu = sanitized();
    let shader = glsl(
        "layout(binding = 0) buffer Part { float at[]; } parts[2];
         void main() { parts[gl_WorkGroupID.x].at[3] = 1.0; }",
    );
    let [long, short, other] = [("long", 4), ("short", 3), ("other", 4)].map(|(name, len)| counting(&gpu, name, len));
    let fill = |second, groups| Algorithm::new(shader.clone()).bind(Binding::array([&long, second])).workgroups(groups);
    run(&gpu, fill(&other, 2)).unwrap();
    finds(run(&gpu, fill(&short, 2)), &["writes element 3 of tensor `short`, which has 3"]);
    finds(run(&gpu, fill(&other, 3)), &["uses index 2 of `parts`, whose length is 2"]);
}

#[test]
fn an_index_outside_an_array_of_the_shader_is_found() {
    let gpu = sanitized();
    for (declarations, body, found) in [
        ("shared float tile[64];", "tile[i == 9 ? 64 : local] = 1.0;", "index 64 of `tile`, whose length is 64"),
        ("", "float few[3] = { 1, 2, 3 }; y[i] = few[i == 9 ? 3 : i % 3];", "index 3 of `few`, whose length is 3"),
        ("", "vec2 pair = vec2(i); y[i] = pair[i == 9 ? -1 : 1];", "index -1 of `pair`, whose length is 2"),
        // The element that it names lies within the variable.
        ("shared float grid[16][8];", "if (i == 9) grid[0][i] = 1.0;", "index 9 of `grid`, whose length is 8"),
    ] {
        finds(run_on_two(&gpu, kernel(declarations, body)), &["invocation 9 of workgroup 0", found]);
    }
}

#[test]
fn an_array_has_the_length_that_its_constant_is_given() {
    let gpu = sanitized();
    let shader = kernel("layout(constant_id = 0) const uint N = 1; shared float tile[N];", "tile[local] = 1.0;");
    let fill = |len: u32| Algorithm::new(shader.clone()).constant("N", len).workgroups(1);
    run(&gpu, fill(64)).unwrap();
    finds(run(&gpu, fill(63)), &["uses index 63 of `tile`, whose length is 63"]);
}

#[test]
fn an_indirect_dispatch_is_judged_by_the_counts_that_it_runs_with() {
    let gpu = sanitized();
    let [x, y] = ["x", "y"].map(|name| counting(&gpu, name, 129));
    let counts = gpu.add_tensor::<u32>(Tensor::new(&[2_u32, 1, 1])).unwrap();
    let shader = kernel("shared float tile[64];", "tile[local] = 1.0; barrier(); if (i < 130) y[i] = x[0] + tile[0];");
    let algorithm = Algorithm::new(shader).bind(&x).bind(&y).workgroups(Workgroups::indirect(&counts));
    let main = gpu.sequence(Op::dispatch(&gpu.algorithm(algorithm).unwrap())).unwrap();
    main.eval().unwrap();
    counts.write(&[3, 1, 1]).unwrap();
    finds(main.eval(), &["invocation 129 of workgroup 2 writes element 129 of tensor `y`"]);
}

#[test]
fn a_shader_can_tell_that_it_is_checked() {
    let body = "#ifdef TICKGRAPH_SANITIZER\n y[i] = i < 127 ? x[i + 1] : 0.0;\n#else\n y[i] = x[i + 1];\n#endif";
    assert_eq!(run_on_two(&sanitized(), kernel("", body)).unwrap()[126..], [127.0, 0.0]);
}

#[test]
fn a_device_with_no_descriptors_to_spare_says_so() {
    let options = tickgraph::Options::default().sanitize(true);
    let gpu = weakened_manager(options, lowered(|limits| limits.storage_buffers = 3));
    let error =
        fails_with(run_on_two(&gpu, kernel("", "y[i] = x[i];")), &["those that checks and printf add", "4", "3"]);
    assert!(matches!(error.root_cause().kind(), tickgraph::ErrorKind::Limit { .. }));
}
