//! Samplers, addresses, blocks with headers and subgroup sizes, as a scenario writes them.

use crate::sandbox::*;

/// A scenario that dispatches `code` once, with the further `keys` of its algorithm, and then takes `steps`.
fn scenario(tensors: &str, keys: &str, code: &str, steps: &str) -> String {
    format!(
        "tensors = {{ {tensors} }}\nsequences.main.ops = [{{ dispatch = 'k' }}]\nsteps = [{{ run = 'main' }}, {steps}]\n\
         [algorithms.k]\n{keys}\nglsl = '''#version 450\n{code}'''\n"
    )
}

#[test]
fn a_sampler_alone_is_a_table_whose_mistakes_are_named() {
    let with = |sampler: &str, expected: u32| {
        let code = "layout(binding = 0) buffer O { float o; }; layout(binding = 1) uniform texture2D t;
                    layout(binding = 2) uniform sampler s; void main() { o = textureLod(sampler2D(t, s), vec2(1.0), 0).x; }";
        let tensors = "o.shape = [1], t = { image = '2d', data = [[2, 8]] }";
        scenario(
            tensors,
            &format!("bind = ['o', 't', {sampler}]"),
            code,
            &format!("{{ expect = 'o', values = [{expected}] }}"),
        )
    };
    run(&with("{}", 8)).passes();
    run(&with("{ address = 'repeat' }", 2)).passes();
    run(&with("{ filter = 'linear', address = 'repeat' }", 5)).passes();
    refused(&with("{ filter = 'cubic' }", 0), &["`filter` is one of `nearest`, `linear`"]);
    refused(&with("{ adress = 'repeat' }", 0), &["unknown key `adress`"]);
}

#[test]
fn a_name_or_a_view_stands_for_an_address_at_any_depth() {
    let with = |uniform: &str| {
        let code = "#extension GL_EXT_buffer_reference : require
                    layout(buffer_reference, buffer_reference_align = 4) buffer F { float f; };
                    layout(binding = 0) uniform U { F address; float gain; F terms[2]; };
                    void main() { address.f = gain * terms[0].f + terms[1].f; }";
        scenario(
            "o.shape = [1], t.data = [2, 5]",
            &format!("bind.U = {uniform}"),
            code,
            "{ expect = 'o', values = [25] }",
        )
    };
    run(&with("{ address = 'o', gain = 10, terms = ['t', { tensor = 't', offset = 1 }] }")).passes();
    refused(&with("{ address = 'o', gain = 10, terms = ['t', 'u'] }"), &["\"u\"", "expected a number"]);
}

const BALLS: &str = "struct Ball { vec3 at; float mass; };
    layout(binding = 0) buffer Balls { uint count; Ball balls[]; };
    void main() { atomicAdd(count, 1); balls[gl_WorkGroupID.x].mass *= 2; }";

#[test]
fn a_block_with_a_header_is_given_and_checked_by_member() {
    let with = |tensor: &str, steps: &str| scenario(&format!("t = {{ {tensor} }}"), "bind = ['t']", BALLS, steps);
    let check = "{ expect = 't', values = { count = 7, balls = [{ mass = 2 }, { mass = 4 }] } }, \
                 { expect = 't', member = 'balls.mass', values = [2, 4] }, { expect = 't', member = 'count', values = [7] }, \
                 { save = 't', file = 't.bin' }";
    for tensor in [
        "data = { count = 5, balls = [{ mass = 1 }, { mass = 2 }] }",
        "shape = [2], members = { count.fill = 5, 'balls.mass'.range.start = 1 }",
    ] {
        let sandbox = Sandbox::new();
        sandbox.run(&with(tensor, check)).passes();
        let mut words = [0; 12];
        (words[0], words[7], words[11]) = (7, 2_f32.to_bits(), 4_f32.to_bits());
        assert_eq!(sandbox.read("t.bin"), words.map(u32::to_le_bytes).concat());
    }
    let empty = "dtype = 'struct', shape = [2]";
    run(&with(empty, "{ expect = 't', member = 'balls.mass', values = [0, 1] }")).exits(1).says(&["balls[1].mass"]);
    refused(&with("data = { count = 5 }", ""), &["ends in `balls[]`", "`shape`"]);
    refused(&with(empty, "{ resize = 't', shape = [3] }"), &["cannot resize"]);
    refused(&with("dtype = 'struct', shape = [1000000000000]", ""), &["limit"]);
}

#[test]
fn an_array_after_a_header_may_have_one_number() {
    let code = "layout(binding = 0) buffer B { float gain; float v[]; }; void main() { v[gl_WorkGroupID.x] *= gain; }";
    let steps = "{ expect = 't', values = { v = [6] } }";
    run(&scenario("t.data = { gain = 2, v = [3] }", "bind = ['t']", code, steps)).passes();
}

#[test]
fn a_subgroup_size_that_the_device_lacks_skips_the_scenario() {
    let sandbox = Sandbox::new();
    let code = "layout(binding = 0) buffer O { float o; }; void main() { o = 1; }";
    sandbox.write(
        "a.toml",
        scenario("o.shape = [1]", "bind = ['o']\nsubgroup_size = 256", code, "{ expect = 'o', values = [1] }"),
    );
    sandbox.tickgraph(&["test", "a.toml"]).prints(&["1 skip", "a subgroup size of 256"]);
}
