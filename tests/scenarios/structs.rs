//! Tensors of structs, whose layout comes from the shader.

use crate::sandbox::*;

/// In std430, `id` is at byte 0, `at` at 16, `weights` at 28, and the stride is 48.
const SHADER: &str = "
    [algorithms.step]
    bind = ['t']
    glsl = '''#version 450
    struct Body { uint id; vec3 at; float weights[2]; };
    layout(binding = 0) buffer Bodies { Body bodies[]; };
    void main() { bodies[gl_GlobalInvocationID.x].at.z += bodies[gl_GlobalInvocationID.x].weights[1]; }'''
    [sequences.main]
    ops = [{ dispatch = 'step' }]
";

fn scenario(tensor: &str, steps: &str) -> String {
    format!("tensors.t = {{ {tensor} }}\nsteps = [{steps}]{SHADER}")
}

const TWO: &str = "data = [{ id = 7, at = [1, 2, 3], weights = [4, 5] }, { id = 8, at.y = 6 }]";

#[test]
fn members_land_at_the_shaders_offsets() {
    let sandbox = Sandbox::new();
    let saves = "{ save = 't', file = 't.bin' }, { save = 't', file = 't.csv' }, { save = 't', member = 'at', file = 'at.npy' }";
    sandbox
        .run(&scenario(TWO, &format!("{{ run = 'main' }}, {saves}, {{ print = 't', slice = '1' }}")))
        .passes()
        .prints(&["[id=8, at.x=0.0, at.y=6.0, at.z=0.0, weights[0]=0.0, weights[1]=0.0]"]);
    let mut words = [0; 24];
    (words[0], words[12], words[17]) = (7, 8, 6_f32.to_bits());
    words[4..9].copy_from_slice(&[1.0, 2.0, 8.0, 4.0, 5.0].map(f32::to_bits));
    assert_eq!(sandbox.read("t.bin"), words.map(u32::to_le_bytes).concat());
    assert_eq!(
        sandbox.text("t.csv"),
        "id,at.x,at.y,at.z,weights[0],weights[1]\n7,1.0,2.0,8.0,4.0,5.0\n8,0.0,6.0,0.0,0.0,0.0\n"
    );

    let check = "{ expect = 't', member = 'at', values = [[1, 2, 8], [0, 6, 0]] }, { expect = 't', values = [{ id = 7 }, { id = 8 }] }";
    for tensor in [
        "dtype = 'struct', file = 't.bin'",
        "dtype = 'struct', file = 't.csv'",
        "members = { at.file = 'at.npy', id.range.start = 7 }",
    ] {
        sandbox.run(&scenario(tensor, check)).passes();
    }
}

#[test]
fn a_write_or_a_fill_takes_members_by_name() {
    let steps = "{ write = 't', slice = '0', fill = { weights = 9 } },
                 { expect = 't', values = [{ id = 7, at = [1, 2, 3], weights = [9, 9] }, { weights = 0 }] },
                 { run = 'reset' },
                 { expect = 't', fill = { id = 1, at = [0, 0, 2], weights = 0 } }";
    run(&(scenario(TWO, steps) + "[sequences.reset]\nops = [{ fill = 't', value = { id = 1, at.z = 2 } }]")).passes();
}

#[test]
fn a_failure_names_the_member() {
    let output = run(&scenario(TWO, "{ expect = 't', values = [{ id = 7 }, { at = [0, 5, 0] }] }"));
    output.exits(1).says(&["1 of 4 elements differ", "t[1].at.y is 6.0, expected 5.0"]);
}

#[test]
fn padded_vectors_and_whole_blocks_are_structs_too() {
    run("tensors.points = { dtype = 'struct', data = [[1, 2, 3], [4, 5, 6]] }
         tensors.summary = { dtype = 'struct', shape = [1] }
         sequences.main.ops = [{ dispatch = 'sum' }]
         steps = [{ run = 'main' }, { expect = 'summary', values = { count = 2, total = [5, 7, 9] } }]
         [algorithms.sum]
         bind = { points = 'points', Summary = 'summary' }
         workgroups = [1]
         glsl = '''#version 450
         layout(binding = 0) buffer Points { vec3 points[]; };
         layout(binding = 1) buffer Summary { int count; vec3 total; };
         void main() { count = points.length(); total = points[0] + points[1]; }'''")
    .passes();
}

#[test]
fn mistakes_name_the_member() {
    for (tensor, steps, message) in [
        ("data = [{ weight = 1 }]", "", "unknown member `weight`; did you mean `weights`"),
        ("data = [{ at = [1, 2] }]", "", "member `at`: found 2 values"),
        ("data = [{ id = -1 }]", "", "member `id`: -1 is out of range for u32"),
        (TWO, "{ save = 't', file = 't.npy' }", "pick one with `member`"),
        (TWO, "{ write = 't', data = [{ id = 1 }] }", "found 1 structs, where 2 are needed"),
    ] {
        refused(&scenario(tensor, steps), &[message]);
    }
    refused("tensors.t.data = [{ id = 1 }]", &["no shader binds it"]);
    let other = SHADER.replace("step", "other").replace("main]", "again]").replace("vec3", "dvec3");
    refused(&(scenario(TWO, "") + &other), &["lay out the structs of `t` differently"]);
}

/// Tensor `t` with `keys`, bound to a block of `members`.
fn bound_to(members: &str, keys: &str) -> String {
    let glsl = format!("#version 450\nstruct S {{ float x; uint n; }};\nlayout(binding = 0) buffer B {{ {members} }};");
    format!(
        "tensors.t = {{ dtype = 'struct', {keys} }}\n[algorithms.a]\nbind = ['t']\nglsl = '''{glsl} void main() {{}}'''\n"
    )
}

#[test]
fn the_columns_of_a_table_share_its_decimal_mark() {
    let expect = "[[steps]]\nexpect = 't'\nvalues = [{ x = 1.5, n = 1200 }]";
    Sandbox::new().write("t.csv", "x\tn\n1,5\t1.200\n").run(&(bound_to("S s[];", "file = 't.csv'") + expect)).passes();
}

#[test]
fn an_array_of_structs_inside_one_takes_a_list_of_tables() {
    let scenario = |items| bound_to("uint count; S s[2];", &format!("data = [{{ s = [{items}] }}]"));
    let expect = "[[steps]]\nexpect = 't'\nmember = 's[1].n'\nvalues = [7]";
    run(&(scenario("{ x = 1 }, { n = 7 }") + expect)).passes();
    refused(&scenario("{}, {}, { n = 7 }"), &["unknown member `s[2].n`"]);
}

#[test]
fn a_layout_that_would_lose_or_shift_numbers_is_refused() {
    refused(&bound_to("layout(offset = 16) S s[];", "shape = [1]"), &["`s` starts 16 bytes into block `B`"]);
    refused(&bound_to("float many[1100000]; uint last;", "shape = [1]"), &["more numbers than the limit of 1048575"]);
}
