//! The file itself: its keys, parameters, matrix and limits, and errors that point at a line.

use crate::sandbox::*;

const VERSION_1: &str = include_str!("version_1.toml");

#[test]
fn version_1_still_runs() {
    run(VERSION_1).passes();
    refused("version = 2\nnovelty = 1", &["has version 2", "reads version 1"]);
}

#[test]
fn tensors_and_constants_may_have_the_names_of_a_groups_keys() {
    run(r#"
        params.knobs = { repeat = 1, index = 20, steps = 300 }
        tensors = { repeat.data = [1], index.data = [2], steps.data = [3] }
        sequences.main.ops = [{ dispatch = "add" }]
        steps = [{ repeat = 2, index = "i", steps = [{ run = "main" }] }, { expect = "steps", values = [651] }]

        [algorithms.add]
        bind = { repeat = "repeat", index = "index", steps = "steps" }
        push = "$knobs"
        glsl = '''#version 450
        layout(binding = 0) buffer A { float at; } repeat;
        layout(binding = 1) buffer B { float at; } index;
        layout(binding = 2) buffer C { float at; } steps;
        layout(push_constant) uniform Knobs { float repeat, index, steps; } knobs;
        void main() { steps.at += repeat.at + index.at + knobs.repeat + knobs.index + knobs.steps; }'''
    "#)
    .passes();
}

#[test]
fn rare_spellings_of_version_1_still_run() {
    run(r#"
        tensors.a = { dtype = { u64 = {} }, memory = { host = [] }, data = [18446744073709551615, 0x10] }
        tensors.b = { shape = 2, random = { uniform = [0, 1, 2], seed = 1 } }
        tensors.c = { shape = [1, 1, 2, 1], range = [1, 3, 1] }
        tensors.w = { shape = [1, 1, 1, 1], fill = 2 }
        tensors.out = {}
        algorithms.conv = { op = "conv2d", bind = ["c", "w", "out"], args.perforate = [{ row = {} }, 2, 1] }
        sequences.main = [[{ dispatch = { dispatch = "conv" } }], [], { main = {} }]
        steps = [
            { run = "main" },
            { expect = "a", values = [18446744073709551615, 16], nan = { equal = {} } },
            { expect = "b", less_than = 1 },
            { expect = "out", values = [2, 2], atol = 0 },
        ]
    "#)
    .passes();
    refused("tensors.a = { shape = 1, dtype = { f32 = 1 } }", &["expected an empty table", "s.toml:1:42"]);
    refused("tensors.a = { shape = 1, dtype = { f32 = [1] } }", &["expected an empty table"]);
}

#[test]
fn a_scenario_runs_however_it_was_saved() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let marked = format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"));
    let sandbox = Sandbox::new();
    for saved in [marked.clone().into_bytes(), utf16(&marked)] {
        sandbox.write("mes scénarios/été 1.toml", saved);
        sandbox.tickgraph(&["run", "mes scénarios/été 1.toml", "--validate"]).passes();
    }
    sandbox.write("latin.toml", b"version = 1\n# \xe9t\xe9\n");
    sandbox.tickgraph(&["check", "latin.toml"]).exits(2).says(&["line 2", "UTF-8"]);
    refused("tensors.a.file = “a.npy”", &["s.toml:1:", "curly quotes"]);
    refused(r#"tensors.a.file = "data\input.npy""#, &["s.toml:1:", "write paths with /"]);
}

#[test]
fn unknown_names_suggest_the_nearest() {
    for (mistake, suggestion, place) in [
        ("[tensor.b]", "unknown key `tensor`; did you mean `tensors`", ":1:2"),
        ("[tensors.b]\nshap = [1]", "unknown key `shap`; did you mean `shape`", ":2:1"),
        ("[tensors.b]\ndtype = 'F32'", "unknown value `F32`; did you mean `f32`", ":2:9"),
        ("[[steps]]\nrun = 'main'\ntick = 2", "did you mean `ticks`", ":3:1"),
        ("[[steps]]\natol = 1\nexpcet = 'a'", "unknown step `expcet`; did you mean `expect`", ":3:1"),
        ("[[steps]]\nrun = 'mian'", "unknown sequence `mian`; did you mean `main`", ":2:7"),
        ("[sequences.s]\nops = [{ dispach = 'add' }]", "did you mean `dispatch`", ":2:10"),
        ("[sequences.s]\nops = [{ dispatch = 'ad' }]", "unknown algorithm `ad`; did you mean `add`", ":2:21"),
        ("[algorithms.m]\nop = 'multipy'", "did you mean `multiply`", ":2:6"),
        ("[algorithms.m]\nop = 'multiply'\nargs.fast = true", "unknown key `fast`", ":3:"),
        ("[algorithms.m]\nop = 'multiply'\nbind = ['A']", "unknown tensor `A`; did you mean `a`", ":3:9"),
        ("[algorithms.m]\nop = 'multiply'\nbind = [{ tensor = 'a', ofset = 1 }]", "did you mean `offset`", ":3:9"),
        ("[params]\nsize = 1\n[tensors.b]\nshape = ['$sise']", "did you mean `size`", ":4:10"),
    ] {
        refused(&format!("{mistake}\n{ADD_ONE}"), &[suggestion, &format!("s.toml{place}")]);
    }
}

#[test]
fn mistakes_name_the_value_and_the_place() {
    for (mistake, message) in [
        ("tensors.b = { data = [1], fill = 2 }", "`data` and `fill` both give values"),
        ("tensors.b = {}", "needs a `shape`"),
        ("tensors.b.shape = [-1]", "expected a whole number, 0 or more"),
        ("tensors.b = { shape = [4], data = [1, 2, 3] }", "found 3 values, of shape [3], where shape [4] needs 4"),
        ("tensors.b = { shape = [3, 2], data = [[1, 2, 3], [4, 5, 6]] }", "shape [2, 3], where shape [3, 2]"),
        ("tensors.b.data = [[1, 2], [3]]", "this row has 1 values, and the first has 2"),
        ("tensors.b = { dtype = 'u8', data = [1, 256] }", "256 is out of range for u8, whose limit is 255"),
        ("tensors.b = { dtype = 'i32', data = [1.5] }", "expected a whole number (i32), found 1.5"),
        ("tensors.b = { dtype = 'f16', data = [70000] }", "out of range for f16"),
        ("tensors.b.data = ['1,5']", "found the text \"1,5\""),
        ("tensors.b = { data = [1], columns = 'x' }", "`columns` goes with a CSV `file`"),
        ("tensors.b = { memory = 'scratch', data = [1] }", "scratch memory takes no values"),
        ("algorithms.b = { glsl = '', op = 'multiply' }", "exactly one of `glsl`, `wgsl`, `hlsl`, `shader` and `op`"),
        ("algorithms.b = { op = 'multiply', workgroups = [1] }", "`workgroups` is for shaders"),
        ("algorithms.b = { glsl = '', workgroups = [1, 1, 1, 1] }", "has 4 counts; it takes 1 to 3"),
        ("tensors.b.data = [2024-01-02]", "invalid type: date, expected a number"),
        ("steps = [{ ticks = 3 }]", "each step needs one of those keys"),
        ("timeout = 0", "seconds above 0"),
    ] {
        refused(mistake, &[message, "s.toml:1:"]);
    }
    refused("# Nothing yet.", &["declares no tensor"]);
    let cycle = "sequences = { a.after = 'b', b.after = 'a' }\nsteps = [{ run = ['a', 'b'] }]";
    refused(cycle, &["cycle", "`a`", "`b`", "s.toml:1:"]);
    run(cycle).exits(2);
}

#[test]
fn wrong_types_are_named_as_toml_names_them() {
    for (mistake, message, place) in [
        ("tensors = []", "invalid type: list, expected a table", ":1:11"),
        ("steps = {}", "invalid type: table, expected a list", ":1:9"),
        ("timeout = 'long'", "invalid type: string \"long\", expected a number", ":1:11"),
        ("requires = 1", "invalid type: integer `1`, expected a name in quotes", ":1:12"),
        ("tensors.b.shape = 1.5", "expected a whole number, or a list of them", ":1:19"),
        ("tensors.b.random = {}", "missing key `seed`", ":1:20"),
        ("sequences.s.ops = [{ repeat = -1, ops = [] }]", "expected a whole number from 0 to 4294967295", ":1:31"),
        ("sequences.s.ops = [{ fill = [], value = 0 }]", "expected one name or table, found a list", ":1:29"),
        ("algorithms.r = { op = 'random', args = { seed = 1, normal = [0, 1, 2] } }", "invalid length 3", ":1:40"),
    ] {
        refused(mistake, &[message, &format!("s.toml{place}")]);
    }
}

#[test]
fn a_mistake_in_the_last_step_stops_the_first() {
    let sandbox = Sandbox::new();
    let steps = "steps = [{ save = 'a', file = 'a.npy' }, { expect = 'a', values = [1, 2] }]";
    sandbox.run(&format!("{steps}\n{ADD_ONE}")).exits(2).says(&["found 2 values"]);
    assert!(!sandbox.path("a.npy").exists());
}

#[test]
fn glsl_errors_point_at_their_line() {
    let broken = "[algorithms.x]\nglsl = '''\n#version 450\nvoid main() {\n    oops = 1;\n}\n'''";
    let shown = ["s.toml:5:5", "5 |     oops = 1;", "undeclared identifier"];
    refused(broken, &shown);
    refused(&broken.replace('\n', "\r\n"), &shown);
    refused(&broken.replace("'''\n#", "'''#"), &["s.toml:4:5"]);
    refused(r##"algorithms.x.glsl = "#version 450\n\nvoid main() { oops = 1; }""##, &["s.toml:1:", "glsl:3:1"]);

    let sandbox = Sandbox::new();
    sandbox.write("lib/util.glsl", "// Helpers.\nfloat f() { return oops; }\n");
    sandbox.write("x.comp", "#version 450\n#include <util.glsl>\nvoid main() {}\n");
    let scenario = "[algorithms.x]\nshader = 'x.comp'\nincludes = 'lib'";
    sandbox.check(scenario).exits(2).says(&["s.toml:2:", "util.glsl:2:1", "return oops"]);
    let knob = "#version 450\nlayout(push_constant) uniform K { uint count; };\nvoid main() {}";
    refused(&format!("[algorithms.x]\npush.count = -1\nglsl = '''{knob}'''"), &["s.toml:2:", "out of range for u32"]);
    refused(&format!("[algorithms.x]\npush.cuont = 1\nglsl = '''{knob}'''"), &["s.toml:2:", "did you mean `count`"]);
}

#[test]
fn parameters_stand_for_shapes_counts_and_parts_of_text() {
    let sandbox = Sandbox::new();
    let scenario = "
        params = { shape = [2], type = 'u8', turns = 1, tag = 'x' }
        tensors.t = { dtype = '$type', shape = '$shape', fill = '$turns' }
        steps = [{ repeat = '$turns', steps = [{ print = 't' }] }, { save = 't', file = '$$${tag}_${turns:03}.csv' }]";
    assert_eq!(sandbox.run(scenario).passes().stdout, "t: u8 [2]\n[1, 1]\n");
    let settings = ["--set", "shape=[1, 3]", "--set", "type=i16", "--set", "turns=2", "--set", "tag=07"];
    assert_eq!(sandbox.run_with(scenario, &settings).passes().stdout, "t: i16 [1, 3]\n[2, 2, 2]\n".repeat(2));
    assert_eq!(sandbox.text("$07_002.csv"), "t[0],t[1],t[2]\n2,2,2\n");
    sandbox.run_with(scenario, &["--set", "turns=1,5"]).exits(2).says(&["1,5", "s.toml:4:"]);
}

#[test]
fn a_matrix_makes_named_cases() {
    let sandbox = Sandbox::new();
    let scenario = "
        matrix = { n = [1, 2], type = ['u8', 'f64'] }
        tensors.t = { dtype = '$type', shape = [1], fill = '$n' }
        steps = [{ expect = 't', less_than = 2 }]";
    let output = sandbox.run(scenario).exits(1).says(&["in case [n=2,type=u8]", "in case [n=2,type=f64]"]);
    assert_eq!(output.stdout, "case [n=1,type=u8]\ncase [n=1,type=f64]\ncase [n=2,type=u8]\ncase [n=2,type=f64]\n");
    assert_eq!(
        sandbox.run_with(scenario, &["--set", "n=0"]).passes().stdout,
        "case [n=0,type=u8]\ncase [n=0,type=f64]\n"
    );
    refused("matrix.n = []", &["no case"]);
}

#[test]
fn groups_repeat_with_writes_and_checks_between_runs() {
    let group = "{ write = 'a', fill = '$i' }, { repeat = '$i', steps = [{ run = 'main' }] }, { print = 'a', len = 1 }";
    let output = run(&format!("steps = [{{ repeat = 3, index = 'i', steps = [{group}] }}]\n{ADD_ONE}")).passes();
    assert_eq!(output.stdout, ["0.0", "2.0", "4.0"].map(|value| format!("a: f32 [1]\n[{value}]\n")).concat());
    let steps = "steps = [{ repeat = 9, steps = [{ run = 'main' }, { expect = 'a', less_than = 7 }] }]";
    run(&format!("{steps}\n{ADD_ONE}")).exits(1).says(&["in turn 4 of 9"]);
}

#[test]
fn a_failure_in_a_group_with_an_index_names_the_turn() {
    let indexed = |steps: &str| format!("steps = [{{ repeat = 9, index = 'i', steps = [{steps}] }}]\n{ADD_ONE}");
    // The largest element starts at 3, so the fourth run makes it 7.
    let add_and_check = "{ run = 'main' }, { expect = 'a', less_than = 7 }";
    run(&indexed(add_and_check)).exits(1).says(&["in turn 4 of 9, where `i` is 3"]);
    // Turns 0, 1 and 2 have that many runs, so the fourth is the first of turn 3.
    let nested = indexed(&format!("{{ repeat = '$i', index = 'j', steps = [{add_and_check}] }}"));
    run(&nested).exits(1).says(&["in turn 1 of 3, where `j` is 0", "in turn 4 of 9, where `i` is 3"]);
    refused(&indexed("{ write = 'a', slice = '${i}', fill = 0 }"), &["in turn 4 of 9, where `i` is 3"]);

    let given = "params.group = { repeat = 2, index = 'i', steps = [{ run = 'main' }] }";
    run(&format!("{given}\nsteps = ['$group', {{ expect = 'a', values = [3, 4, 5] }}]\n{ADD_ONE}")).passes();
}

#[test]
fn each_table_of_a_matrix_gives_its_own_cases_in_order() {
    let scenario = "matrix = [{ a = [1, 2], b = 0 }, { a = 3, b = [10, 20] }, { a = [4, 5], b = [30, 40] }]
        tensors.t = { dtype = 'u8', data = ['$a', '$b'] }";
    let values = |args: &[&str]| {
        let printed = Sandbox::new().run_with(scenario, &[&["--print", "t"], args].concat()).passes().stdout;
        printed.lines().filter(|line| line.starts_with('[')).collect::<String>().replace(' ', "")
    };
    assert_eq!(values(&[]), "[1,0][2,0][3,10][3,20][4,30][4,40][5,30][5,40]");
    assert_eq!(values(&["--set", "a=9"]), "[9,0][9,10][9,20][9,30][9,40]");
}

#[test]
fn operations_repeat_on_the_device() {
    let looping = |keys: &str, values: &str| {
        format!(
            "steps = [{{ run = 'loop' }}, {{ expect = 'a', values = {values} }}]
            tensors.done = {{ dtype = 'u32', shape = [2] }}
            sequences.loop.ops = [{{ {keys} }}]
            [algorithms.look]
            bind = ['a', 'done']
            glsl = '''#version 450
            layout(binding = 0) buffer A {{ float a; }};
            layout(binding = 1) buffer Done {{ uint done[]; }};
            void main() {{ done[1] = uint(a >= 5); }}'''
            {ADD_ONE}"
        )
    };
    run(&looping("repeat = 2, ops = [{ repeat = 3, ops = [{ dispatch = 'add' }] }]", "[7, 8, 9]")).passes();
    let until = "until = { tensor = 'done', offset = 1 }, ops = [{ dispatch = 'add' }, { dispatch = 'look' }]";
    run(&looping(&format!("repeat = 50, {until}"), "[5, 6, 7]")).passes();
    run(&looping(&format!("repeat = 2, {until}"), "[3, 4, 5]")).passes();
    refused(&looping("repeat = 2, until = 'a', ops = [{ dispatch = 'add' }]", "[]"), &["a loop's flag is 1 u32"]);
    refused(&looping("repeat = 2, ops = [{ dispatch = 'ad' }]", "[]"), &["did you mean `add`", "s.toml:3:"]);
}

#[test]
fn a_version_line_that_glslang_cannot_read_prints_nothing() {
    for start in ["\u{a0}#version 450", "#version-450", "// a \\\n#version 450\nerror"] {
        let output = Sandbox::new().check(&format!("algorithms.a.glsl = '''{start}\nvoid main() {{}}'''"));
        assert_eq!(output.exits(2).says(&["does not compile"]).stdout, "");
    }
}

#[test]
fn check_looks_at_a_run_again_once_something_has_changed() {
    let steps = "steps = [{ run = 'main' }, { destroy = 'a' }, { run = 'main' }]";
    refused(&format!("{steps}\n{ADD_ONE}"), &["tensor `a`", "destroyed"]);
}

#[test]
fn one_binding_or_one_axis_needs_no_list() {
    let steps = "steps = [{ run = 'main' }, { resize = 'a', shape = 3 }, { expect = 'a', values = [1, 1, 0] }]\n";
    run(&(steps.to_owned() + &ADD_ONE.replace("data = [1, 2, 3]", "shape = 2").replace("['a']", "'a'"))).passes();
    refused("tensors.a.shape = -2", &["a whole number, 0 or more"]);
}

#[test]
fn a_group_with_no_count_is_told_so() {
    refused("sequences.s.ops = [{ until = 'done', ops = [] }]", &["a group of operations needs `repeat`"]);
    refused("steps = [{ steps = [] }]", &["a group of steps needs `repeat`"]);
    refused("sequences.s.ops = [{ repaet = 2, ops = [] }]", &["did you mean `repeat`"]);
}
