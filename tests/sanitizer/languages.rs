//! Findings and their lines in each language.

use tickgraph::{Algorithm, Shader};

use crate::sandbox::ROOT;
use crate::{counting, finds, kernel, run, run_on_two, sanitized};

const OVERRUN: &str = "invocation 127 of workgroup 1 reads element 128 of tensor `x`";

fn wgsl(body: &str) -> Shader {
    let text = format!(
        "@group(0) @binding(0) var<storage> x: array<f32>;
         @group(0) @binding(1) var<storage, read_write> y: array<f32>;
         var<workgroup> tile: array<f32, 64>;
         var<workgroup> large: array<f32, 200>;
         @compute @workgroup_size(64)
         fn step(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) own: u32) {{
             {body}
         }}"
    );
    Shader::wgsl(text).label("k.wgsl")
}

fn hlsl(head: &str, body: &str) -> Shader {
    let text = format!(
        "{head}
         StructuredBuffer<float> x : register(t0);
         RWStructuredBuffer<float> y : register(u0);
         groupshared float tile[64];
         [numthreads(64, 1, 1)]
         void Step(uint3 id : SV_DispatchThreadID, uint own : SV_GroupIndex) {{
             {body}
         }}"
    );
    Shader::hlsl(text).label("k.hlsl")
}

#[test]
fn wgsl_is_checked_and_its_shared_memory_starts_written() {
    let gpu = sanitized();
    finds(run_on_two(&gpu, wgsl("y[id.x] = x[id.x + 1];")), &[OVERRUN, "k.wgsl:7: `y[id.x] = x[id.x + 1];`"]);
    let reverse = |barrier| {
        wgsl(&format!("if own > 0 {{ tile[own] = x[id.x]; }} {barrier} y[id.x] = tile[63 - own] + large[own];"))
    };
    assert_eq!(run_on_two(&gpu, reverse("workgroupBarrier();")).unwrap()[62..65], [1.0, 0.0, 127.0]);
    finds(run_on_two(&gpu, reverse("")), &["a race", "shared `tile[", "k.wgsl:7"]);
}

#[test]
fn hlsl_is_checked() {
    let gpu = sanitized();
    finds(run_on_two(&gpu, hlsl("", "y[id.x] = x[id.x + 1];")), &[OVERRUN, "k.hlsl:7: `y[id.x] = x[id.x + 1];`"]);
    let reverse = |barrier| hlsl("", &format!("tile[own] = x[id.x]; {barrier} y[id.x] = tile[63 - own];"));
    assert_eq!(run_on_two(&gpu, reverse("GroupMemoryBarrierWithGroupSync();")).unwrap()[64], 127.0);
    finds(run_on_two(&gpu, reverse("")), &["a race", "shared `tile[", "k.hlsl:7"]);
}

#[test]
fn a_line_is_counted_in_its_own_file() {
    let gpu = sanitized();
    let next = "// The next element.\nuint next(uint i) { uint steps[2] = { 1, 0 }; return i + steps[i / 127 * 2]; }\n";
    let unguarded = "// The next element.\n\nuint next(uint i) { return i + 1; }\n";
    let in_glsl = kernel("#include \"next.h\"", "y[i] = x[next(i)];");
    let in_hlsl = hlsl("#include \"next.h\"", "y[id.x] = x[next(id.x)];");
    for (shader, own_line) in [(in_glsl, "k.comp:8"), (in_hlsl, "k.hlsl:7")] {
        finds(run_on_two(&gpu, shader.clone().include("next.h", next)), &["index 2 of", "next.h:2"]);
        finds(run_on_two(&gpu, shader.include("next.h", unguarded)), &[OVERRUN, own_line]);
    }
}

/// The source of each `.spv` file starts with the command that made it.
#[test]
fn spirv_has_the_lines_of_its_debug_information() {
    let shader = Shader::file(format!("{ROOT}/tests/sanitizer/shaders/shift.spv"));
    finds(run_on_two(&sanitized(), shader), &[OVERRUN, "shift.comp:7"]);
}

#[test]
fn slang_pointers_are_checked() {
    let gpu = sanitized();
    let [from, into] = ["from", "into"].map(|name| counting(&gpu, name, 3));
    let shift = Algorithm::new(Shader::file(format!("{ROOT}/tests/sanitizer/shaders/pointers.spv")));
    let shift = shift.bind(&into).push_address("from", &from);
    run(&gpu, shift.clone().workgroups(2)).unwrap();
    assert_eq!(into.read().unwrap(), [1.0, 2.0, 2.0]);
    finds(run(&gpu, shift.workgroups(3)), &["reads element 3 of tensor `from`, which has 3", "pointers.slang:5"]);
}
