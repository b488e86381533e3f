//! The engine's features, reached through scenario keys.

use crate::sandbox::*;

/// Algorithm `k` with `keys`, whose source after the version line is `glsl`, and a sequence `k` that dispatches it.
fn kernel(keys: &str, glsl: &str) -> String {
    format!(
        "\n[algorithms.k]\n{keys}\nglsl = '''#version 450\n{glsl}'''\n[sequences.k]\nops = [{{ dispatch = 'k' }}]\n"
    )
}

fn stats_of(scenario: &str) -> serde_json::Value {
    let sandbox = Sandbox::new();
    sandbox.run_with(scenario, &["--stats", "stats.json"]).passes();
    sandbox.json("stats.json")
}

#[test]
fn every_kind_of_memory_gives_the_same_values() {
    let steps = "matrix.memory = ['device', 'host', 'device_and_host', 'device_only']
        steps = [{ run = 'main' }, { write = 'a', offset = 1, len = 1, data = [10] }, { run = 'main' },
                 { destroy = 'a' }, { expect = 'a', values = [3, 11, 5] }]\n";
    run(&(steps.to_owned() + &ADD_ONE.replacen("data =", "memory = '$memory'\ndata =", 1))).passes();
    refused("tensors.s = { shape = [1], memory = 'scratch' }\nsteps = [{ print = 's' }]", &["scratch memory"]);
}

#[test]
fn a_partial_write_moves_only_its_bytes() {
    let stats = stats_of(
        "tensors = { a.shape = [1_000_000], b.shape = [18] }
         sequences.main.ops = [{ copy = { tensor = 'a', offset = 499, len = 18 }, to = 'b' }]
         steps = [{ write = 'a', offset = 500, len = 16, fill = 1 }, { run = 'main' },
                  { expect = 'b', slice = '1:17', fill = 1 }, { expect = 'b', slice = '::17', fill = 0 }]",
    );
    assert_eq!(stats["bytes_uploaded"], 64);
}

#[test]
fn fills_copies_and_strided_writes_keep_what_lies_between() {
    run("tensors.a = { dtype = 'u8', shape = [2, 3], fill = 1 }
         tensors.b = { dtype = 'u8', shape = [6], memory = 'host' }
         tensors.c = { dtype = 'u8', shape = [6] }
         sequences.main.ops = [{ fill = { tensor = 'a', offset = 5 }, value = 7 }, { copy = 'a', to = ['b', 'c'] }]
         steps = [{ write = 'a', slice = ':, 1', data = [4, 5] }, { run = 'main' },
                  { expect = 'b', values = [1, 4, 1, 1, 5, 7] }, { expect = 'c', tensor = 'b' }]")
    .passes();
}

#[test]
fn algorithms_follow_a_resize() {
    let steps = "steps = [{ run = 'main' }, { resize = 'a', shape = [300] }, { run = 'main' },
                          { expect = 'a', len = 4, values = [3, 4, 5, 1] }, { expect = 'a', offset = 4, fill = 1 }]";
    run(&format!("{steps}\n{ADD_ONE}")).passes();
}

#[test]
fn sets_arrays_and_reinterpreted_views_bind() {
    let scenario = "tensors = { a.data = [1], b.data = [2], out = { dtype = 'u32', shape = [2] } }
                    steps = [{ run = 'k' }, { expect = 'out', values = [12, 0x3f800000] }]";
    let glsl = "layout(set = 0, binding = 3) buffer Out { uint result[]; };
                layout(set = 2, binding = 0) buffer In { float x; } inputs[2];
                layout(set = 2, binding = 9) buffer Bits { uint bits; };
                void main() { result[0] = uint(10 * inputs[0].x + inputs[1].x); result[1] = bits; }";
    let keys = "bind = ['out', ['a', 'b'], { tensor = 'a', reinterpret = true }]\nworkgroups = [1]";
    run(&(scenario.to_owned() + &kernel(keys, glsl))).passes();
}

const MARK: &str = "layout(binding = 0) buffer A { float a[]; };
                    layout(push_constant) uniform P { float step; };
                    void main() { a[gl_WorkGroupID.x] += step; }";

#[test]
fn dispatches_and_changes_override_with_no_new_pipeline() {
    let scenario = "
        tensors = { a.shape = [3], b.shape = [3] }
        sequences.twice.ops = [
            { dispatch = 'k', push.step = 10, workgroups = [1] }, { dispatch = 'k', workgroups = [2] },
        ]
        steps = [
            { run = 'twice' }, { expect = 'a', values = [11, 1, 0] },
            { change = 'k', bind = ['b'], push.step = 5, workgroups = [2] }, { run = 'k' },
            { change = 'k', ops = [] }, { run = 'k' },
            { expect = 'a', values = [11, 1, 0] }, { expect = 'b', values = [5, 5, 0] },
        ]";
    assert_eq!(stats_of(&(scenario.to_owned() + &kernel("bind = ['a']\npush.step = 1", MARK)))["pipelines"], 1);
}

#[test]
fn workgroup_counts_come_from_a_tensor() {
    let scenario = "tensors = { a.shape = [3], counts = { dtype = 'u32', data = [2, 1, 1] } }
        steps = [{ run = 'k' }, { write = 'counts', data = [1, 1, 1] }, { run = 'k' }, { expect = 'a', values = [2, 1, 0] }]";
    run(&(scenario.to_owned() + &kernel("bind = ['a']\npush.step = 1\nworkgroups = 'counts'", MARK))).passes();
}

#[test]
fn swaps_hold_for_odd_and_even_counts() {
    let scenario = "matrix = [{ ticks = 3, a = [[2, 3, 4]], b = [[3, 4, 5]] }, { ticks = 2, a = [[2, 3, 4]], b = [[2, 3, 4]] }]
        tensors.b.data = [1, 2, 3]
        sequences.flip = { ops = [{ swap = ['a', 'b'] }], after = 'main' }
        steps = [{ run = ['flip', 'main'], ticks = '$ticks' }, { expect = 'a', values = '$a' }, { expect = 'b', values = '$b' }]\n";
    run(&(scenario.to_owned() + ADD_ONE)).passes();
}

#[test]
fn queues_keep_the_serial_order() {
    let scenario = "tensors.b.shape = [3]
        sequences.side = { queue = 'compute2', ops = [{ dispatch = 'add' }] }
        sequences.out = { queue = 'transfer', ops = [{ copy = 'a', to = 'b' }] }
        steps = [{ run = ['main', 'side', 'out'], ticks = 5 }, { expect = 'b', values = [11, 12, 13] }]\n";
    run(&(scenario.to_owned() + ADD_ONE)).passes();
    refused(&format!("{ADD_ONE}queue = 'transfer'"), &["sequence `main`", "transfer"]);
}

#[test]
fn a_volume_is_written_by_a_shader_and_copied_out() {
    let scenario = "tensors.v = { image = '3d', dtype = 'i32', shape = [2, 2, 3, 2] }
        tensors.flat = { dtype = 'i32', shape = [12, 2] }
        sequences.out.ops = [{ copy = 'v', to = 'flat' }]
        steps = [{ run = ['k', 'out'] }, { expect = 'flat', slice = ':, 0', range = {} },
                 { expect = 'v', slice = '1, 1, 2', values = [11, -1] }]";
    let glsl = "layout(binding = 0, rg32i) uniform iimage3D v;
                void main() { ivec3 p = ivec3(gl_WorkGroupID); imageStore(v, p, ivec4(6 * p.z + 3 * p.y + p.x, -1, 0, 0)); }";
    run(&(scenario.to_owned() + &kernel("bind = ['v']", glsl))).passes();
}

#[test]
fn includes_and_defines_are_relative_to_the_scenario() {
    let sandbox = Sandbox::new();
    let glsl = "#include \"near.glsl\"\n#include <far.glsl>\nlayout(binding = 0) buffer A { float a; };
                void main() { a = NEAR + FAR + GIVEN; }";
    let scenario = "tensors.a.shape = [1]\nsteps = [{ run = 'k' }, { expect = 'a', values = [120.5] }]".to_owned()
        + &kernel("bind = ['a']\nincludes = ['../lib']\ndefines.GIVEN = 0.5", glsl);
    sandbox
        .write("job/near.glsl", "#define NEAR 100")
        .write("lib/far.glsl", "#define FAR 20")
        .write("job/s.toml", scenario);
    sandbox.tickgraph(&["run", "job/s.toml", "--validate"]).passes();
}

#[test]
fn spirv_files_run() {
    let shader = tickgraph::Shader::file(format!("{ROOT}/shaders/add_one.comp"));
    let module = tickgraph_shader::Compiler::new(None).compile(&shader).unwrap();
    let scenario = "tensors.a.data = [1]\nalgorithms.k = { shader = 'k.spv', bind = ['a'] }
        sequences.k.ops = [{ dispatch = 'k' }]\nsteps = [{ run = 'k' }, { expect = 'a', values = [2] }]";
    let sandbox = Sandbox::new();
    sandbox.write("k.spv", bytemuck::cast_slice::<_, u8>(module.words())).run(scenario).passes();
    sandbox.write("k.spv", "junk").run(scenario).exits(2).says(&["invalid SPIR-V", "s.toml:2:"]);
}

#[test]
fn printf_reaches_standard_error() {
    let glsl = "#extension GL_EXT_debug_printf : require\nvoid main() { debugPrintfEXT(\"group %u\", gl_WorkGroupID.x + 40); }";
    let output = run(&("printf = true\nsteps = [{ run = 'k' }]".to_owned() + &kernel("workgroups = [2]", glsl)));
    assert_eq!(
        output.passes().says(&["algorithm `k`, tick 1: group 40", "algorithm `k`, tick 1: group 41"]).stdout,
        ""
    );
}

#[test]
fn extensions_are_enabled_or_named_as_missing() {
    run(&format!("extensions = 'VK_KHR_external_memory_fd'\nrequires = 'VK_KHR_external_memory_fd'\n{ADD_ONE}"))
        .passes();
    run(&format!("extensions = 'VK_NONE_such'\n{ADD_ONE}")).exits(1).says(&["lacks VK_NONE_such", "s.toml:1:"]);
}

#[test]
fn operators_give_their_outputs_a_type_and_a_shape() {
    let scenario = "tensors = { x = { dtype = 'i16', data = [[2, 3]] }, square = {}, cube.memory = 'host' }
        algorithms.a = { op = 'multiply', bind = { a = 'square', b = 'x', out = 'cube' } }
        algorithms.b = { op = 'multiply', bind = { a = 'x', b = 'x', out = 'square' } }
        sequences.main.ops = [{ dispatch = 'b' }, { dispatch = 'a' }]
        steps = [{ run = 'main' }, { print = 'cube' }]";
    assert_eq!(run(scenario).passes().stdout, "cube: i16 [1, 2]\n[8, 27]\n");
    refused(&scenario.replace("a = 'x', ", ""), &["algorithm `b`", "bound to `a`", "`square` needs a `shape`"]);
}

#[test]
fn what_was_destroyed_cannot_be_used() {
    let with = |steps: &str| run(&format!("steps = [{steps}]\n{ADD_ONE}"));
    with("{ destroy = 'a' }, { run = 'main' }").exits(1).says(&["tensor `a`", "destroyed"]);
    with("{ destroy = 'main' }, { run = 'main' }").exits(1).says(&["`main` was destroyed by an earlier step"]);
    with("{ destroy = 'a' }, { write = 'a', fill = 1 }").exits(1).says(&["`a` was destroyed by an earlier step"]);
    refused(&format!("steps = [{{ destroy = 'main' }}, {{ run = 'main' }}]\n{ADD_ONE}"), &["was destroyed"]);
    refused(&format!("steps = [{{ destroy = 'a' }}]\nsequences.a = {{}}\n{ADD_ONE}"), &["more than one"]);
}
