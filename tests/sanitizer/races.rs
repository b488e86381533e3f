//! Races in buffers and in shared memory, and the accesses that only look like races.

use tickgraph::{Algorithm, Op, Shader};

use crate::support::{NO_NUMBER_TYPES, glsl, lacks_number_types, skip};
use crate::{counting, finds, kernel, run, run_on_two, sanitized};

const TILE: &str = "shared float tile[64];";
const WORDS: &str = "layout(binding = 1) buffer W { uint words[]; };";

#[test]
fn each_pair_of_conflicting_accesses_is_found_in_either_order() {
    let gpu = sanitized();
    let [read, write, atomic] = ["x[i] = words[7];", "words[7] = i;", "atomicAdd(words[7], 1);"];
    for (first, second) in
        [(write, write), (write, read), (read, write), (atomic, read), (read, atomic), (write, atomic)]
    {
        let shader = kernel(WORDS, &format!("if (i == 3) {first} if (i == 100) {second}"));
        let invocations = ["invocation 3 of workgroup 0", "invocation 100 of workgroup 1"];
        finds(run_on_two(&gpu, shader), &["a race", "element 7 of tensor `y`", invocations[0], invocations[1]]);
    }
}

#[test]
fn a_write_races_with_a_read_that_its_own_read_came_after() {
    let shader = kernel("", "if (i == 3) x[i] = y[7];\nif (i == 4) y[7] += 1.0;");
    finds(run_on_two(&sanitized(), shader), &["a race", "invocation 3 of", "invocation 4 of", "element 7 of"]);
}

#[test]
fn a_barrier_orders_a_workgroup_and_no_more() {
    let gpu = sanitized();
    let after_barrier = |reader| {
        kernel(
            "",
            &format!("if (i == 3) y[0] = 9.0; memoryBarrierBuffer(); barrier(); if (i == {reader}) y[1] = y[0];"),
        )
    };
    assert_eq!(run_on_two(&gpu, after_barrier(63)).unwrap()[..2], [9.0, 9.0]);
    finds(
        run_on_two(&gpu, after_barrier(64)),
        &["a race", "invocation 3 of workgroup 0", "invocation 64 of workgroup 1"],
    );
}

#[test]
fn shared_memory_needs_a_barrier_on_both_sides_of_its_reads() {
    let gpu = sanitized();
    let rotate = |before: &str, after: &str| {
        let body = format!(
            "float own = x[i];
             for (uint round = 0; round < 3; round++) {{
                 tile[local] = own; {before}
                 if (i == 70) own = tile[7]; {after}
             }}
             y[i] = own;"
        );
        run_on_two(&gpu, kernel(TILE, &body))
    };
    assert_eq!(rotate("barrier();", "barrier();").unwrap()[69..72], [69.0, 71.0, 71.0]);
    for (before, after) in [("", "barrier();"), ("barrier();", ""), ("memoryBarrierShared();", "barrier();")] {
        finds(rotate(before, after), &["a race", "shared `tile[7]`", "invocation 70 of", "invocation 71 of"]);
    }
}

#[test]
fn invocations_and_shared_elements_are_named_along_each_axis() {
    let shader = glsl(
        "layout(local_size_x = 4, local_size_y = 2) in;
         shared uint grid[3][5];
         void main() {
             uvec2 at = gl_GlobalInvocationID.xy;
             if (at == uvec2(5, 2) || at == uvec2(6, 3)) grid[2][at.x / 4] = 1;
         }",
    );
    let parts =
        ["shared `grid[2][1]`", "invocation (5, 2) of workgroup (1, 1)", "invocation (6, 3) of workgroup (1, 1)"];
    finds(run(&sanitized(), Algorithm::new(shader).workgroups([2, 2])), &parts);
}

#[test]
fn atomics_and_reads_do_not_race_among_themselves() {
    let body = "if (local == 0) sum = 0;
                barrier();
                atomicAdd(sum, uint(x[5]));
                barrier();
                atomicAdd(words[0], sum);";
    let y = run_on_two(&sanitized(), kernel(&format!("{WORDS} shared uint sum;"), body)).unwrap();
    assert_eq!(y[0].to_bits(), 128 * 64 * 5);
}

#[test]
fn the_last_workgroup_to_arrive_may_read_what_the_others_wrote_to_a_coherent_buffer() {
    let declarations = "layout(binding = 1) coherent buffer P { uint arrived; float parts[]; };";
    let body = "if (local != 0) return;
                parts[gl_WorkGroupID.x] = x[i + 1];
                memoryBarrierBuffer();
                if (atomicAdd(arrived, 1) == 1) { memoryBarrierBuffer(); parts[2] = parts[0] + parts[1]; }";
    assert_eq!(run_on_two(&sanitized(), kernel(declarations, body)).unwrap()[3], 66.0);
}

#[test]
fn a_subgroup_barrier_orders_a_subgroup_of_the_size_that_is_required() {
    let gpu = sanitized();
    let size = gpu.device_info().unwrap().subgroup_size;
    let [x, y] = ["x", "y"].map(|name| counting(&gpu, name, 128));
    let exchange = |size, distance| {
        let declarations = format!("#extension GL_KHR_shader_subgroup_basic : require\n{TILE}");
        let body = format!("tile[local] = x[i]; subgroupBarrier(); y[i] = tile[local ^ {distance}];");
        run(&gpu, Algorithm::new(kernel(&declarations, &body)).bind(&x).bind(&y).subgroup_size(size))
    };
    exchange(size, size - 1).unwrap();
    assert_eq!(y.read().unwrap()[0], (size - 1) as f32);
    if size < 64 {
        finds(exchange(size, size), &["a race", "shared `tile["]);
    }
}

#[test]
fn one_tensor_at_two_bindings_races_only_where_the_same_element_is_shared() {
    let gpu = sanitized();
    let t = counting(&gpu, "t", 256);
    let copy = |from, to| Algorithm::new(kernel("", "y[i] = x[i] + 1.0;")).bind(t.view(from)).bind(t.view(to));
    run(&gpu, copy(0..128, 0..128)).unwrap();
    run(&gpu, copy(0..128, 128..256)).unwrap();
    assert_eq!(t.read_range(254..256).unwrap(), [128.0, 129.0]);
    finds(run(&gpu, copy(0..128, 64..192)), &["a race", "of tensor `t`"]);
}

#[test]
fn neighbouring_members_and_components_are_apart() {
    let shader = glsl(
        "struct Body { vec3 position; float mass; };
         layout(local_size_x = 4) in;
         layout(binding = 0) buffer Bodies { Body bodies[]; };
         void main() {
             uint own = gl_LocalInvocationID.x;
             if (own < 3) bodies[gl_WorkGroupID.x].position[own] += 1.0; else bodies[gl_WorkGroupID.x].mass += 1.0;
         }",
    );
    let gpu = sanitized();
    let bodies = counting(&gpu, "bodies", 8);
    run(&gpu, Algorithm::new(shader).bind(&bodies).workgroups(2)).unwrap();
    assert_eq!(bodies.read().unwrap(), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]);
}

#[test]
fn neighbouring_bytes_are_apart() {
    let gpu = sanitized();
    if lacks_number_types(&gpu) {
        return skip(NO_NUMBER_TYPES);
    }
    let store = |index: &str| -> Shader {
        glsl(&format!(
            "#extension GL_EXT_shader_explicit_arithmetic_types : require
             layout(binding = 0) buffer Bytes {{ uint8_t bytes[]; }};
             void main() {{ uint i = gl_WorkGroupID.x; bytes[{index}] = uint8_t(i); }}"
        ))
    };
    let bytes = gpu.zeros::<u8>(5).unwrap();
    run(&gpu, Algorithm::new(store("i")).bind(&bytes)).unwrap();
    assert_eq!(bytes.read().unwrap(), [0, 1, 2, 3, 4]);
    finds(run(&gpu, Algorithm::new(store("min(i, 3)")).bind(&bytes)), &["a race", "element 3 of"]);
}

#[test]
fn the_rounds_of_a_loop_with_swaps_are_apart() {
    let gpu = sanitized();
    let [x, y] = ["x", "y"].map(|name| counting(&gpu, name, 128));
    let rotate = gpu.algorithm(Algorithm::new(kernel("", "y[i] = x[(i + 1) % 128];")).bind(&x).bind(&y)).unwrap();
    let done = gpu.zeros::<u32>(1).unwrap();
    let rounds = gpu.sequence(Op::repeat(3, [Op::dispatch(&rotate), Op::swap(&x, &y)])).unwrap();
    let until = gpu.sequence(Op::repeat_until(&done, 3, [Op::dispatch(&rotate)])).unwrap();
    gpu.eval_all([&rounds, &rounds, &until, &rounds]).unwrap();
    rounds.eval().unwrap();
    assert_eq!(x.read().unwrap()[0], 12.0);
}

#[test]
fn a_finding_fails_only_its_own_run() {
    let gpu = sanitized();
    let [x, y, z] = ["x", "y", "z"].map(|name| counting(&gpu, name, 128));
    let sequence = |body, into| {
        let algorithm = gpu.algorithm(Algorithm::new(kernel("", body)).bind(&x).bind(into)).unwrap();
        gpu.sequence(Op::dispatch(&algorithm)).unwrap()
    };
    let [racy, sound] = [sequence("y[0] = x[i];", &y), sequence("y[i] = x[i];", &z)];
    let [first, second] = [&racy, &sound].map(|sequence| gpu.submit(sequence).unwrap());
    second.wait().unwrap();
    finds(first.wait(), &["a race", "element 0 of tensor `y`"]);
}
