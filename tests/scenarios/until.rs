//! `until` on a group of steps.

use crate::sandbox::*;

/// Each run of `main` adds one to `count`, and sets `flags[1]` once that reaches `goal`.
fn counting(steps: &str) -> String {
    format!(
        "params = {{ goal = 3, at = 1 }}
        steps = [{steps}]
        tensors = {{ count.shape = 1, flags = {{ dtype = 'u32', shape = 2 }} }}
        sequences.main.ops = [{{ dispatch = 'add' }}]
        [algorithms.add]
        bind = ['count', 'flags']
        push.goal = '$goal'
        glsl = '''#version 450
        layout(binding = 0) buffer Count {{ float count; }};
        layout(binding = 1) buffer Flags {{ uint flags[2]; }};
        layout(push_constant) uniform Goal {{ float goal; }};
        void main() {{ count += 1; flags[1] = count >= goal ? 256 : 0; }}'''"
    )
}

const UNTIL: &str = "until = { tensor = 'flags', offset = '$at' }";

#[test]
fn a_group_ends_before_the_first_turn_that_starts_with_its_flag_set() {
    let [once, twice] = ["{ run = 'main' }", "{ run = 'main' }, { run = 'main' }"];
    let cases = [
        (format!("{{ repeat = 10, {UNTIL}, steps = [{once}] }}"), 3),
        (format!("{{ repeat = 2, {UNTIL}, steps = [{once}] }}"), 2),
        (format!("{{ repeat = 10, {UNTIL}, steps = [{twice}] }}"), 4),
        (format!("{{ repeat = 10, index = 'i', {UNTIL}, steps = [{twice}] }}"), 4),
        (format!("{{ repeat = 10, {UNTIL}, steps = [{{ repeat = 2, steps = [{once}] }}] }}"), 4),
        (format!("{{ repeat = 2, steps = [{{ repeat = 10, {UNTIL}, steps = [{once}] }}, {once}] }}"), 5),
        (format!("{{ write = 'flags', fill = 1 }}, {{ repeat = 10, {UNTIL}, steps = [{once}] }}"), 0),
    ];
    for (steps, count) in cases {
        run(&counting(&format!("{steps}, {{ expect = 'count', values = [{count}] }}"))).passes();
    }
}

#[test]
fn each_run_of_a_sweep_ends_in_its_own_turn() {
    let sandbox = Sandbox::new();
    let steps = format!(
        "{{ repeat = 6, {UNTIL}, steps = [{{ run = 'main' }}] }}, {{ expect = 'count', fill = '$(min(goal, 6))' }}"
    );
    sandbox.write("s.toml", counting(&steps));
    sandbox.tickgraph(&["sweep", "s.toml", "--vary", "goal=1,4,2,9", "--out", "out"]).passes().prints(&["4 ok"]);
}

#[test]
fn the_flag_must_be_one_u32() {
    let with = |flag: &str| counting(&format!("{{ repeat = 2, until = '{flag}', steps = [{{ run = 'main' }}] }}"));
    refused(&with("flags"), &["`until` takes one u32, and this is 2 × u32 of `flags`"]);
    refused(&with("count"), &["1 × f32 of `count`"]);
    refused(&with("flag"), &["did you mean `flags`"]);
}
