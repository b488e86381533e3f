//! `tickgraph test`: what it finds, its outcomes, its reports and its modes.

use serde_json::json;

use crate::sandbox::*;

/// A scenario that starts with `keys`, and expects `first` where 2 is right.
pub fn case(keys: &str, first: u32) -> String {
    format!("{keys}\nsteps = [{{ run = 'main' }}, {{ expect = 'a', values = [{first}, 3, 4] }}]\n{ADD_ONE}")
}

const DOUBLES: &str = "algorithms.k = { bind = ['d'], glsl = '''#version 450
    layout(binding = 0) buffer D { double d; }; void main() { d *= d; }''' }
    tensors.d = { dtype = 'f64', data = [1] }";

pub fn outcomes(sandbox: &Sandbox) -> Vec<String> {
    let cases = sandbox.json("report.json")["cases"].take();
    cases.as_array().unwrap().iter().map(|case| case["outcome"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn it_finds_scenarios_and_filters_them() {
    let sandbox = Sandbox::new();
    for name in ["Cargo.toml", ".hidden.toml", ".git/x.toml", "target/CACHEDIR.TAG", "target/x.toml", "notes.txt"] {
        sandbox.write(name, "not a scenario");
    }
    sandbox.tickgraph(&["test", "."]).exits(2).says(&["found no scenario in `.`"]);
    sandbox.tickgraph(&["test", "absent"]).exits(2).says(&["absent"]);
    sandbox.write("b.toml", case("matrix.n = [1, 2]", 2)).write("sub/A.TOML", case("", 2));
    let list = |args: &[&str]| sandbox.tickgraph(&[&["test", ".", "b.toml", "--list"], args].concat());
    assert_eq!(list(&[]).passes().stdout, "b.toml[n=1]\nb.toml[n=2]\nsub/A.TOML\n");
    assert_eq!(list(&["--filter", "b.", "--exclude", "n=1"]).passes().stdout, "b.toml[n=2]\n");
    assert_eq!(list(&["--set", "n=5"]).passes().stdout, "b.toml[n=5]\nsub/A.TOML\n");
    list(&["--set", "m=5"]).exits(2).says(&["unknown parameter `m`"]);
    list(&["--filter", "zzz"]).exits(2).says(&["none of the 3 cases"]);
    sandbox.tickgraph(&["test", "."]).passes().prints(&["PASS    b.toml[n=2]", "3 pass", "validation: on"]);
}

#[test]
fn other_tools_files_are_left_out_of_a_folder() {
    let sandbox = Sandbox::new();
    sandbox.write("pyproject.toml", "[project]\nversion = '2'").write("sub/rustfmt.toml", "max_width = 120");
    let said = ["left out `pyproject.toml`", "left out `sub/rustfmt.toml`"];
    for command in ["test", "check"] {
        sandbox.tickgraph(&[command, "."]).exits(2).says(&said).says(&["found no scenario in `.`"]);
    }
    sandbox.write("a.toml", case("", 2));
    sandbox.tickgraph(&["test", "."]).passes().says(&said).prints(&["1 case in"]);
    assert_eq!(sandbox.tickgraph(&["check", "."]).passes().says(&said).stdout, "ok a.toml\n");
    sandbox.tickgraph(&["test", ".", "pyproject.toml"]).exits(1).prints(&["unknown key `project`"]);
    sandbox.tickgraph(&["check", "pyproject.toml"]).exits(2).says(&["unknown key `project`"]);

    // Any one key of a scenario makes a case, and so does text that is not TOML.
    let schema = sandbox.tickgraph(&["schema"]).passes().json();
    let keys = schema["properties"].as_object().unwrap();
    for key in keys.keys() {
        sandbox.write(&format!("keys/{key}.toml"), format!("other = 1\n{key} = 1"));
    }
    let listed = sandbox.write("keys/broken.toml", "[project").tickgraph(&["test", "keys", "--list"]).passes();
    assert_eq!(listed.stdout.lines().count(), keys.len() + 1);
}

#[test]
fn check_takes_folders() {
    let sandbox = Sandbox::new();
    sandbox.write("gpu/a.toml", case("matrix.n = [1, 2]", 2)).write("gpu/sub/b.toml", case("", 2));
    sandbox.write("gpu/Cargo.toml", "[").write("gpu/.hidden.toml", "[");
    let check = |args: &[&str]| sandbox.tickgraph(&[&["check"], args].concat());
    assert_eq!(check(&["gpu"]).passes().stdout, "ok gpu/a.toml[n=1]\nok gpu/a.toml[n=2]\nok gpu/sub/b.toml\n");
    assert_eq!(check(&["gpu", "--set", "n=5"]).passes().stdout, "ok gpu/a.toml[n=5]\nok gpu/sub/b.toml\n");
    check(&["gpu", "--set", "m=5"]).exits(2).says(&["unknown parameter `m`"]);
    check(&["gpu/sub/b.toml", "--set", "n=5"]).exits(2).says(&["unknown parameter `n`"]);
    check(&["absent.toml", "gpu"]).exits(2).says(&["absent.toml"]).prints(&["ok gpu/sub/b.toml"]);
    sandbox.write("gpu/bad.toml", "tensors.a.shap = [1]");
    check(&["gpu"]).exits(2).says(&["gpu/bad.toml:1"]).prints(&["ok gpu/sub/b.toml"]);
}

#[test]
fn each_outcome_reaches_both_reports() {
    let sandbox = Sandbox::new();
    let device = tickgraph::list_devices().unwrap().remove(0).name;
    let known = format!("expected_failure = {{ device = '{}', reason = 'driver bug' }}", device[..4].to_uppercase());
    let files = [
        case("", 2),
        case("", 9),
        "[tensors".to_owned(),
        DOUBLES.to_owned(),
        case("requires = 'VK_NO_flying'", 2),
        case(&known, 9),
        case(&known, 2),
        case("expected_failure.device = 'abacus'", 9),
        case(&format!("{known}\ntensors.b = {{}}"), 9),
    ];
    for (index, file) in files.iter().enumerate() {
        sandbox.write(&format!("{index}.toml"), file);
    }
    let args = ["test", ".", "-d", "0", "--without", "shaderFloat64", "--json", "report.json", "--junit", "report.xml"];
    sandbox.tickgraph(&args).exits(1).prints(&["SKIP    3.toml", "shaderFloat64", "a[0] is 2.0, expected 9.0"]);
    let expected = ["pass", "fail", "error", "skip", "skip", "expected_failure", "unexpected_pass", "fail", "error"];
    assert_eq!(outcomes(&sandbox), expected);
    let report = sandbox.json("report.json");
    assert_eq!(
        [&report["validation"], &report["device"], &report["counts"]["skip"]],
        [&json!(true), &json!(device), &json!(2)]
    );

    let xml = sandbox.text("report.xml");
    let xml = roxmltree::Document::parse(&xml).unwrap();
    let suite = xml.descendants().find(|node| node.has_tag_name("testsuite")).unwrap();
    assert_eq!(["tests", "failures", "errors"].map(|count| suite.attribute(count).unwrap()), ["9", "3", "2"]);
    let cases = suite.children().filter(|node| node.has_tag_name("testcase"));
    let tags: Vec<_> =
        cases.map(|case| case.first_element_child().map_or("", |child| child.tag_name().name())).collect();
    assert_eq!(tags, ["", "failure", "error", "skipped", "skipped", "skipped", "failure", "failure", "error"]);
}

#[test]
fn skips_and_expected_failures_pass_unless_asked() {
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", DOUBLES).write("b.toml", case("expected_failure = {}", 9));
    let args = ["test", ".", "--without", "shaderFloat64", "--fail-on-skip"];
    sandbox.tickgraph(&args[..4]).passes().prints(&["1 skip, 1 expected failure"]);
    sandbox.tickgraph(&args).exits(1).prints(&["1 fail", "shaderFloat64"]);
}

#[test]
fn names_stay_text_in_reports() {
    let sandbox = Sandbox::new();
    let hostile = r#""<a&b>\"]]>\u0001\uffff""#;
    let steps = format!("steps = [{{ print = {hostile} }}, {{ expect = {hostile}, values = [2] }}]");
    sandbox.write("é & 'x'.toml", format!("matrix.p = [{hostile}]\ntensors.{hostile}.data = [1]\n{steps}"));
    sandbox.tickgraph(&["test", ".", "--json", "report.json", "--junit", "report.xml"]).exits(1);
    assert_eq!(sandbox.json("report.json")["cases"][0]["name"], "é & 'x'.toml[p=<a&b>\"]]>\u{1}\u{ffff}]");
    let xml = sandbox.text("report.xml");
    let xml = roxmltree::Document::parse(&xml).unwrap();
    let tag = |name| xml.descendants().find(|node| node.has_tag_name(name)).unwrap();
    assert!(tag("testcase").attribute("name").unwrap().starts_with("é & 'x'.toml[p=<a&b>\"]]>"));
    contains_all(tag("failure").text().unwrap(), &["<a&b>\"]]>"]);
    contains_all(tag("system-out").text().unwrap(), &["<a&b>\"]]>", "[1.0]"]);
}

#[test]
fn the_report_says_when_validation_was_off() {
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", case("", 2));
    sandbox.tickgraph(&["test", ".", "--no-validation"]).passes().prints(&["validation: off"]);
    let without_layer = |args: &[&str]| Output::of(sandbox.command(args).env("VK_LAYER_PATH", sandbox.path("none")));
    without_layer(&["test", ".", "--json", "report.json"]).passes().prints(&["validation: off"]);
    assert_eq!(sandbox.json("report.json")["validation"], false);
    without_layer(&["run", "a.toml", "--validate"]).exits(1).says(&["validation layer is not installed"]);
}

#[test]
fn a_validation_layer_that_does_not_load_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", case("", 2));
    let manifest = r#"{ "file_format_version": "1.2.0", "layer": { "name": "VK_LAYER_KHRONOS_validation",
        "type": "GLOBAL", "library_path": "./missing.so", "api_version": "1.3.0", "implementation_version": "1",
        "description": "its library is missing" } }"#;
    sandbox.write("layers/validation.json", manifest);
    let broken = |args: &[&str]| Output::of(sandbox.command(args).env("VK_LAYER_PATH", sandbox.path("layers")));
    let cause = "validation layer is installed, but does not load";
    broken(&["test", "a.toml"]).passes().prints(&["validation: off", cause]);
    broken(&["run", "a.toml", "--validate"]).exits(1).says(&[cause]);
}

#[test]
fn paranoid_mode_finds_a_read_of_unwritten_scratch_memory() {
    let sandbox = Sandbox::new();
    let reads_scratch = "tensors = { s = { shape = [4], memory = 'scratch' }, out.shape = [4] }
                         sequences.main.ops = [{ copy = 's', to = 'out' }]";
    sandbox.write("unchecked.toml", format!("{reads_scratch}\nsteps = [{{ run = 'main' }}]"));
    let overwritten = "steps = [{ run = 'main' }, { save = 'out', file = 'o.bin' }, { write = 'out', fill = 0 }]";
    sandbox.write("overwritten.toml", format!("{reads_scratch}\n{overwritten}"));
    sandbox.tickgraph(&["test", "."]).passes();
    sandbox.tickgraph(&["test", ".", "--paranoid"]).exits(1).prints(&[
        "with poisoned scratch memory: `out`: 4 of 4 elements differ",
        "out[0] is nan",
        "with poisoned scratch memory: this step read other values",
    ]);
    assert_ne!(sandbox.read("o.bin"), [0xff; 16]);
}

/// Its reruns have nothing batched and everything, and are fused and unfused.
#[test]
fn every_example_scenario_gives_the_same_values_in_paranoid_mode() {
    let all = format!("{ROOT}/scenarios");
    Sandbox::new()
        .tickgraph(&["test", &all, "--paranoid", "--jobs", "1"])
        .passes()
        .prints(&["validation: on; paranoid"]);
}

#[test]
fn an_expectation_that_fails_only_in_a_rerun_fails_the_case() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.toml",
        "tensors = { s = { shape = [4], dtype = 'u32', memory = 'scratch' }, out = { shape = [4], dtype = 'u32' } }
        sequences.main.ops = [{ copy = 's', to = 'out' }]
        steps = [{ run = 'main' }, { expect = 'out', less_than = 0xffffffff }]",
    );
    sandbox.tickgraph(&["test", "."]).passes();
    let parts = ["FAIL ", "with poisoned scratch memory: `out`: 4 of 4 elements are not less", "the usual run passed"];
    sandbox.tickgraph(&["test", ".", "--paranoid"]).exits(1).prints(&parts);
}

#[test]
fn a_validation_message_fails_its_case_and_no_other() {
    let sandbox = Sandbox::new();
    // It depends on an instance extension that is not enabled, which only the layer minds.
    sandbox.write("a.toml", case("extensions = 'VK_KHR_swapchain'", 2)).write("b.toml", case("", 2));
    let args = ["test", ".", "--device", "lavapipe", "--jobs", "1", "--json", "report.json"];
    sandbox.tickgraph(&args).exits(1).prints(&["the validation layer gave", "VK_KHR_surface"]);
    assert_eq!(outcomes(&sandbox), ["fail", "pass"]);
    sandbox.tickgraph(&[&args[..], &["--no-validation"]].concat()).passes().prints(&["2 pass"]);
    sandbox.tickgraph(&["sweep", "a.toml", "--device", "lavapipe", "--validate"]).exits(1).says(&["validation layer"]);
}

#[test]
fn parallel_cases_keep_each_others_arrays_in_one_file() {
    let sandbox = Sandbox::new();
    let start = "matrix.n = [1, 2, 3, 4]\ntensors.a.data = ['$n']";
    let group = |step: &str| {
        format!(
            "{{ repeat = 50, index = 'i', steps = [{{ {step}, file = 'all.safetensors', key = '${{n}}-${{i}}' }}] }}"
        )
    };
    sandbox.write("save.toml", format!("{start}\nsteps = [{}]", group("save = 'a'")));
    sandbox.write("check.toml", format!("{start}\nsteps = [{}]", group("expect = 'a'")));
    sandbox.tickgraph(&["test", "save.toml", "--jobs", "4"]).passes();
    sandbox.tickgraph(&["test", "check.toml", "--jobs", "1"]).passes().prints(&["4 pass"]);
}

#[test]
fn bless_rewrites_only_golden_files_that_differ() {
    let sandbox = Sandbox::new();
    let expect = |keys: &str| format!("steps = [{{ run = 'main' }}, {{ expect = 'a', {keys} }}]\n{ADD_ONE}");
    sandbox.write("new.toml", expect("file = 'gold/new.npy'"));
    sandbox.write("stale.toml", expect("file = 'stale.csv'")).write("stale.csv", "a\n0\n0\n");
    sandbox.write("close.toml", expect("file = 'close.csv', atol = 0.5")).write("close.csv", "a\n2.25\n3\n4\n");
    sandbox.tickgraph(&["test", "."]).exits(1);
    sandbox.tickgraph(&["test", ".", "--bless"]).passes().prints(&["gold/new.npy", "blessed"]);
    assert_eq!([sandbox.text("stale.csv"), sandbox.text("close.csv")], ["a\n2.0\n3.0\n4.0\n", "a\n2.25\n3\n4\n"]);
    sandbox.tickgraph(&["test", "."]).passes();
}

#[test]
fn bless_loses_no_input_and_no_other_column() {
    let (sandbox, table) = (Sandbox::new(), "a,b\n1,5\n2,6\n3,7\n");
    let expect = "steps = [{ run = 'main' }, { expect = 'a', file = 't.csv', columns = 'a' }]";
    sandbox.write("t.csv", table).write("column.toml", format!("{expect}\n{ADD_ONE}"));
    let input = "tensors.b.file = './in.csv'\nsteps = [{ run = 'main' }, { expect = 'a', file = 'in.csv' }]";
    sandbox.write("in.csv", "1\n2\n3\n").write("input.toml", format!("{input}\n{ADD_ONE}"));
    sandbox.write("literal.toml", case("", 9));
    sandbox.tickgraph(&["test", ".", "--bless"]).exits(1).prints(&["blessing it would lose", "2 fail, 1 error"]);
    assert_eq!([sandbox.text("t.csv"), sandbox.text("in.csv")], [table, "1\n2\n3\n"]);
}
