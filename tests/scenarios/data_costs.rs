//! What data files cost follows the job: parses and writes are counted in the log, and memory is capped.

use crate::data::safetensors;
use crate::sandbox::*;

fn count(output: &Output, what: &str) -> usize {
    output.stderr.matches(&format!("tickgraph::data: {what}")).count()
}

fn lines(line: impl Fn(usize) -> String) -> String {
    (0..200).map(|index| line(index) + "\n").collect()
}

/// Runs `scenario` with the log that counts.
fn logged(sandbox: &Sandbox, scenario: &str) -> Output {
    sandbox.write("s.toml", scenario).tickgraph(&["-vv", "run", "s.toml"]).passes()
}

/// The arrays of a file of `u8`, as the format's own crate reads them.
fn arrays_in(sandbox: &Sandbox, name: &str) -> Vec<(String, Vec<u8>)> {
    let file = sandbox.read(name);
    let arrays = ::safetensors::SafeTensors::deserialize(&file).unwrap().tensors();
    let mut arrays: Vec<_> = arrays.into_iter().map(|(name, view)| (name, view.data().to_vec())).collect();
    arrays.sort();
    arrays
}

#[test]
fn many_arrays_share_the_writing_of_their_file_and_the_parsing_of_its_header() {
    let sandbox = Sandbox::new();
    let tensors = lines(|n| format!("tensors.t{n:03} = {{ dtype = 'u8', data = [{n}] }}"));
    let saves = lines(|n| format!("[[steps]]\nsave = 't{n:03}'\nfile = 'm.safetensors'"));
    assert_eq!(count(&logged(&sandbox, &(tensors + &saves)), "writing"), 2);
    let expected: Vec<_> = (0..200).map(|n| (format!("t{n:03}"), vec![n])).collect();
    assert_eq!(arrays_in(&sandbox, "m.safetensors"), expected);

    let tensors = lines(|n| format!("tensors.t{n:03}.file = 'm.safetensors'"));
    let checks = lines(|n| format!("[[steps]]\nexpect = 't{n:03}'\nvalues = [{n}]"));
    assert_eq!(count(&logged(&sandbox, &(tensors + &checks)), "parsing"), 1);
}

#[test]
fn arrays_saved_between_short_runs_are_written_together() {
    let sandbox = Sandbox::new();
    let turn = "[{ run = 'main' }, { save = 'a', file = 'm.safetensors', key = 'f${i:03}' }]";
    let output = logged(&sandbox, &format!("steps = [{{ repeat = 200, index = 'i', steps = {turn} }}]\n{ADD_ONE}"));
    assert!((2..100).contains(&count(&output, "writing")), "{}", output.stderr);
    let frame = |n: u8| (format!("f{n:03}"), [2.0, 3.0, 4.0].map(|x| (x + f32::from(n)).to_le_bytes()).concat());
    assert_eq!(arrays_in(&sandbox, "m.safetensors"), (0..200).map(frame).collect::<Vec<_>>());
}

#[test]
fn waiting_arrays_are_written_before_a_read_a_new_run_and_a_failure() {
    let sandbox = Sandbox::new();
    let save = |key| format!("{{ save = 'b', file = 'm.safetensors', key = '{key}' }}");
    let [p, q, r, s] = ["p", "q", "r", "s"].map(save);
    let check =
        |value| format!("{{ expect = 'b', file = './m.safetensors', key = 'q' }}, {{ write = 'b', fill = {value} }}");
    let steps = format!(
        "{p}, {q}, {}, {q}, {}, {r}, {{ run = 'main' }}, {s}, {{ expect = 'b', values = [0] }}",
        check(2),
        check(3)
    );
    sandbox.write("s.toml", format!("steps = [{steps}]\n{ADD_ONE}[tensors.b]\ndtype = 'u8'\ndata = [1]"));
    let sweep = sandbox.tickgraph(&["sweep", "s.toml"]).exits(1);
    let expected = [("p", 1), ("q", 2), ("r", 3), ("s", 3)].map(|(key, value)| (key.to_owned(), vec![value]));
    assert_eq!(arrays_in(&sandbox, "s.sweep/runs/0/m.safetensors"), expected, "{}", sweep.stderr);
    let output = sandbox.tickgraph(&["-vv", "run", "s.toml"]).exits(1);
    assert_eq!(arrays_in(&sandbox, "m.safetensors"), expected);
    assert_eq!(count(&output, "writing"), 5);
}

#[test]
#[cfg(target_os = "linux")]
fn a_small_array_needs_no_memory_for_the_rest_of_its_file() {
    const LARGE: u64 = 1 << 32;
    let header = format!(
        r#"{{"t":{{"dtype":"U8","shape":[1],"data_offsets":[0,1]}},
             "large":{{"dtype":"U8","shape":[{LARGE}],"data_offsets":[1,{}]}}}}"#,
        LARGE + 1
    );
    let start = safetensors(&header, &[7]);
    let sandbox = Sandbox::new();
    sandbox.write("m.safetensors", &start).write("s.toml", "tensors.t.file = 'm.safetensors'");
    let file = std::fs::File::options().write(true).open(sandbox.path("m.safetensors")).unwrap();
    file.set_len(start.len() as u64 + LARGE).unwrap();
    Output::of(&mut sandbox.limited("ulimit -d 262144", &["check", "s.toml"])).passes();
    sandbox.tickgraph(&["run", "s.toml", "--print", "t"]).passes().prints(&["t: u8 [1]\n[7]"]);
}

#[test]
fn the_runs_of_a_sweep_share_the_parsing_of_a_table() {
    let sandbox = Sandbox::new();
    let scenario = "params.seed = 0\ntensors = { t.file = 't.csv', s.data = ['$seed'] }";
    sandbox.write("t.csv", "x\n1.5\n").write("s.toml", scenario);
    let output = sandbox.tickgraph(&["-vv", "sweep", "s.toml", "--seeds", "20", "--scalar", "t"]).passes();
    assert_eq!(count(&output, "parsing"), 1);
    assert_eq!(sandbox.text("s.sweep/results.csv").matches(",1.5,").count(), 20);
}

#[test]
fn a_table_that_is_saved_again_is_parsed_again() {
    let turn = "[{ run = 'main' }, { save = 'a', file = 'a.csv' }, { expect = 'a', file = 'a.csv' }]";
    let output = logged(&Sandbox::new(), &format!("steps = [{{ repeat = 3, steps = {turn} }}]\n{ADD_ONE}"));
    assert_eq!(count(&output, "parsing"), 3);
}
