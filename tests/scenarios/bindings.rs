//! Bindings that would give wrong numbers are refused or warned of, at their place in the file.

use crate::sandbox::*;

/// A sequence `main` that runs algorithm `k`, whose table starts on the second line after `head`.
fn scenario(head: &str, keys: &str, glsl: &str) -> String {
    format!("{head}\nsequences.main.ops = [{{ dispatch = 'k' }}]\n{}", algorithm("k", keys, glsl))
}

fn algorithm(name: &str, keys: &str, glsl: &str) -> String {
    format!("[algorithms.{name}]\n{keys}\nglsl = '''#version 450\n{glsl}'''\n")
}

#[track_caller]
fn passes_in_silence(scenario: &str) {
    assert_eq!(run(scenario).passes().stderr, "");
}

#[test]
fn two_tensors_at_one_binding_are_refused() {
    let head = "tensors = { a.data = [1, 2], b.data = [10, 10] }
                steps = [{ run = 'main' }, { expect = 'a', values = [2, 4] }]";
    let aliased = "layout(binding = 0) buffer X { float x[]; };
                   layout(binding = 0) buffer Y { float y[]; };
                   void main() { y[gl_GlobalInvocationID.x] = 2 * x[gl_GlobalInvocationID.x]; }";
    let parts = ["s.toml:5", "`x` and `y` at one binding", "tensor `a`", "tensor `b`"];
    refused(&scenario(head, "bind = { x = 'a', y = 'b' }", aliased), &parts);
    passes_in_silence(&scenario(head, "bind = { x = 'a', y = 'a' }", aliased));

    let single = "layout(binding = 0) buffer X { float x[]; }; void main() { x[gl_GlobalInvocationID.x] *= 2; }";
    for keys in ["bind = { X = 'a', x = 'b' }", "bind = { 0 = 'a', x = 'b' }"] {
        refused(&scenario(head, keys, single), &["s.toml:5", "the same binding of `k`", "`a` and `b`"]);
    }
    passes_in_silence(&scenario(head, "bind = { X = 'a', x = 'a' }", single));
}

#[test]
fn packed_triples_are_refused_and_each_remedy_works() {
    let triples = |keys: &str, layout: &str, values: &str| {
        let head =
            format!("tensors.p = {{ {keys} }}\nsteps = [{{ run = 'main' }}, {{ expect = 'p', values = {values} }}]");
        let glsl = format!(
            "#extension GL_EXT_scalar_block_layout : require
             layout(binding = 0, {layout}) buffer P {{ vec3 p[]; }};
             void main() {{ p[gl_WorkGroupID.x] = vec3(gl_WorkGroupID.x + 1); }}"
        );
        scenario(&head, "bind = ['p']\nworkgroups = [3]", &glsl)
    };
    let packed = "[[1, 1, 1], [2, 2, 2], [3, 3, 3]]";
    refused(&triples("shape = [3, 3]", "std430", packed), &["`vec3[]`", "16 apart", "shape [3, 3]", "padding"]);
    passes_in_silence(&triples("shape = [3, 3]", "scalar", packed));
    passes_in_silence(&triples("shape = [3], dtype = 'struct'", "std430", packed));
    passes_in_silence(&triples("shape = [3, 4]", "std430", "[[1, 1, 1, 0], [2, 2, 2, 0], [3, 3, 3, 0]]"));
    let flat = triples("shape = [12]", "std430", "[1, 1, 1, 0, 2, 2, 2, 0, 3, 3, 3, 0]");
    run(&flat).passes().says(&["warning: s.toml:4: algorithm `k`", "may be packed"]);
}

/// An algorithm that binds `tensor` as structs of `members`.
fn with_members(name: &str, tensor: &str, members: &str) -> String {
    let glsl =
        format!("struct S {{ {members} }}; layout(binding = 0) buffer P {{ S p[]; }}; void main() {{ p[0] = p[1]; }}");
    algorithm(name, &format!("bind = ['{tensor}']"), &glsl)
}

#[test]
fn a_member_has_one_offset_in_all_the_shaders_of_its_tensor() {
    let shaders = |all: &[&str]| {
        let algorithms = all.iter().zip(["a", "b", "c"]).map(|(members, name)| with_members(name, "p", members));
        format!("tensors.p = {{ dtype = 'struct', shape = [2] }}\n{}", algorithms.collect::<String>())
    };
    let (usual, swapped) = ("vec2 pos; vec2 vel;", "vec2 vel; vec2 pos;");
    refused(&shaders(&[usual, swapped]), &["structs of `p`", "`vel` is at byte 8 in `a`, and at byte 0 in `b`"]);
    refused(&shaders(&["vec2 u; vec2 v;", usual, swapped]), &["`vel` is at byte 8 in `b`, and at byte 0 in `c`"]);
    refused(&shaders(&[usual, "float vel[2]; float rest[2];"]), &["`vel` is at byte 8"]);
    for legal in [[usual, "vec2 u; vec2 v;"], ["vec2 pos; vec2 _pad0;", "vec2 _pad0; vec2 vel;"]] {
        Sandbox::new().check(&shaders(&legal)).passes();
    }

    let tensors = "tensors = { p = { dtype = 'struct', shape = [2] }, q = { dtype = 'struct', shape = [2] } }";
    let apart = with_members("a", "p", usual) + &with_members("b", "q", swapped);
    Sandbox::new().check(&format!("{tensors}\n{apart}")).passes();
    refused(
        &format!("{tensors}\nsteps = [{{ change = 'b', bind = ['p'] }}]\n{apart}"),
        &["s.toml:2", "`vel` is at byte 8"],
    );
}

const ROWS: &str = "layout(local_size_x = 8, local_size_y = 8) in;
                    layout(binding = 0) buffer V { float v[]; };
                    void main() { uvec2 g = gl_GlobalInvocationID.xy; if (g.x < 16) v[g.y * 16 + g.x] = 1; }";

#[test]
fn too_few_default_workgroups_are_warned_of_once_and_keep_their_rule() {
    let head = "tensors.v.shape = [16, 16]
                steps = [{ run = 'main', ticks = 2 }, { run = 'main' }, { expect = 'v', slice = '8:', fill = 0 }]";
    let halved = scenario(head, "bind = ['v']", ROWS);
    for output in [Sandbox::new().check(&halved), run(&halved)] {
        let output = output.passes().says(&["warning: s.toml:4: algorithm `k`", "[32, 1, 1]", "needs 2 along y"]);
        assert_eq!(output.stderr.matches("warning").count(), 1);
    }
    let head = "tensors.v.shape = [16, 16]\nsteps = [{ run = 'main' }, { expect = 'v', fill = 1 }]";
    passes_in_silence(&scenario(head, "bind = ['v']\nworkgroups = [2, 2]", ROWS));
}

#[test]
fn a_step_can_make_the_default_workgroups_too_few() {
    let head = "tensors = { v.shape = [8, 16], tall.shape = [16, 16] }";
    for step in ["{ resize = 'v', shape = [16, 16] }", "{ change = 'k', bind = ['tall'] }"] {
        let grown = scenario(&format!("{head}\nsteps = [{step}, {{ run = 'main' }}]"), "bind = ['v']", ROWS);
        Sandbox::new().check(&grown).passes().says(&["needs 2 along y"]);
        run(&grown).passes().says(&["needs 2 along y"]);
    }
}

#[test]
fn the_tour_gives_no_warning() {
    let files = std::fs::read_dir(format!("{ROOT}/scenarios")).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = files.filter(|path| path.extension().is_some_and(|extension| extension == "toml")).collect();
    let output = Output::of(Sandbox::new().command(&["check"]).args(&files)).passes();
    assert!(files.len() > 10 && !output.stderr.contains("warning"), "{}", output.stderr);
}
