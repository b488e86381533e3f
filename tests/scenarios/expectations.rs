//! Each rule passes just inside its limit and fails just outside, with a report that explains.

use crate::sandbox::*;

const TENSORS: &str = "
    [tensors]
    m = { data = [[1, 2, 3], [4, 5, 6]] }
    near = { dtype = 'f64', data = [[1, 2, 3], [4, 5, 6.5]] }
    tenth = { data = [0.1] }
    half = { dtype = 'f16', data = [1] }
    zero = { data = [-1e-45] }
    odd = { data = [nan, inf, 1] }
    big = { dtype = 'u64', data = [18446744073709551615] }
";

fn scenario(steps: &[&str]) -> String {
    format!("steps = [\n{}]{TENSORS}", steps.iter().map(|step| format!("{{ expect = {step} }},\n")).collect::<String>())
}

#[test]
fn rules_pass_within_their_limits() {
    run(&scenario(&[
        "'m', values = [1, 2, 3, 4, 5, 6]",
        "'m', values = [1, 2, 3, 4, 5, 6.5], atol = 0.5",
        "'m', values = [1, 2, 3, 4, 5, 8], rtol = 0.25",
        "'m', values = [1, 2, 3, 4, 5, 8], atol = 1, rtol = 0.125",
        "'m', values = [1.0000002, 2, 3, 4, 5, 6], ulp = 2",
        "'m', values = [1, 2, 3, 5, 6, 8], rmse = 1",
        "'m', at_least = 1, at_most = 6, greater_than = 0.5, less_than = 7",
        "'m', slice = ':, 1', values = [2, 5]",
        "'m', slice = '-1, ::2', values = [4, 6]",
        "'m', offset = 2, len = 2, values = [3, 4]",
        "'m', tensor = 'near', atol = 0.5",
        "'m', slice = '0', tensor = 'near'",
        "'m', slice = '1, :2', tensor = { tensor = 'near', offset = 3, len = 2 }",
        "'tenth', values = [0.1], at_most = 0.1",
        "'half', values = [1.001], ulp = 1",
        "'zero', values = [1e-45], ulp = 2",
        "'odd', values = [nan, inf, 1], nan = 'equal'",
        "'odd', values = [5, inf, nan], nan = 'ignore'",
        "'big', values = [18446744073709551614], atol = 1",
        "'m', live = true",
    ]))
    .passes();
}

#[test]
fn rules_fail_beyond_their_limits() {
    let cases = [
        ("'m', values = [1, 2, 3, 4, 5, 6.5], atol = 0.49", "|got - want| <= 0.49 + 0.0 * |want|"),
        ("'m', values = [1, 2, 3, 4, 5, 4.5], rtol = 0.25", "m[1, 2] is 6.0, expected 4.5"),
        ("'m', values = [1.0000002, 2, 3, 4, 5, 6], ulp = 1", "is 1.0, expected 1.0000002 (off by 2.00e-7, 2 ULP)"),
        ("'m', values = [1, 2, 3, 5, 6, 8], rmse = 0.99", "with an RMSE of 1.0"),
        ("'m', values = [1, 2, 3, 5, 6, 8], rmse = 1, atol = 1", "1 of 6 elements differ"),
        ("'m', less_than = 5", "2 of 6 elements are not less than 5"),
        ("'m', greater_than = 1", "first: m[0, 0] is 1.0"),
        ("'m', at_most = 4.5", "worst: m[1, 2] is 6.0"),
        ("'m', at_least = 2", "not at least 2"),
        ("'m', slice = ':, 1', values = [2, 0]", "m[1, 1] is 5.0"),
        ("'m', tensor = 'near'", "expected 6.5"),
        ("'tenth', values = [0.10000001]", "is 0.1, expected 0.10000001"),
        ("'half', values = [1.002], ulp = 1", "2 ULP"),
        ("'zero', values = [1e-45], ulp = 1", "2 ULP"),
        ("'odd', values = [nan, inf, 1]", "a NaN fails"),
        ("'odd', values = [0, inf, 1], nan = 'equal', atol = inf", "odd[0] is nan, expected 0.0"),
        ("'odd', values = [0, inf, 1], rmse = 1e9", "RMSE of NaN"),
        ("'odd', values = [0, 1e300, inf], nan = 'ignore', rtol = 9", "2 of 2 elements differ"),
        ("'odd', at_least = 0", "odd[0] is nan"),
        ("'big', values = [18446744073709551614]", "is 18446744073709551615, expected 18446744073709551614"),
        ("'m', live = false", "`m` is live, and was expected to be destroyed"),
        ("'m', error = 'limit'", "but `m` had none"),
    ];
    let sandbox = Sandbox::new();
    for (index, (step, _)) in cases.iter().enumerate() {
        sandbox.write(&format!("{index:02}.toml"), scenario(&[step]));
    }
    sandbox.tickgraph(&["test", ".", "--json", "report.json"]).exits(1).prints(&["22 fail\n", "validation: on"]);
    for (index, (_, message)) in cases.iter().enumerate() {
        contains_all(sandbox.json("report.json")["cases"][index]["details"].as_str().unwrap(), &[message, ".toml:2:"]);
    }
}

#[test]
fn a_failure_shows_the_count_the_first_the_worst_the_rule_and_the_line() {
    run(&scenario(&["'m', live = true", "'m', values = [[1, 2.5, 3], [14, 5, 7]], atol = 0.25"])).exits(1).says(&[
        "`m`: 3 of 6 elements differ",
        "s.toml:3:3",
        "rule:  |got - want| <= 0.25 + 0.0 * |want|",
        "first: m[0, 1] is 2.0, expected 2.5",
        "worst: m[1, 0] is 4.0, expected 14.0",
    ]);
}

#[test]
fn an_expectation_that_cannot_mean_anything_is_invalid() {
    for (step, message) in [
        ("'m'", "checks nothing"),
        ("'m', less_than = 9, atol = 1", "a tolerance needs `values`"),
        ("'m', fill = 1, atol = -1", "0 or more, not -1"),
        ("'m', fill = 1, slice = '2'", "not an index of axis 0, whose length is 2"),
        ("'m', fill = 1, slice = '0, 1:4'", "reaches outside axis 1"),
        ("'m', fill = 1, slice = '0, 0, 0'", "has 3 axes"),
        ("'m', fill = 1, offset = 5, len = 2", "5..7 are not within the tensor's 6"),
        ("'m', less_than = 0, offset = 6", "picks no element"),
        ("'m', tensor = 'odd'", "found 3 values"),
        ("'m', live = true, error = ''", "needs part of the error's message"),
        ("'m', file = 'gold.npy'", "--bless"),
    ] {
        refused(&scenario(&[step]), &[message, "s.toml:2:"]);
    }
}

#[test]
fn only_the_expected_error_is_tolerated() {
    let broken =
        "algorithms.bad.glsl = '''#version 450\nvoid main() { oops; }'''\nsequences.s.ops = [{ dispatch = 'bad' }]";
    let with = |steps: &str| run(&format!("steps = [{steps}]\n{broken}\n{ADD_ONE}"));
    with("{ run = 's', error = 'Undeclared' }, { run = 'main' }, { expect = 'a', values = [2, 3, 4] }").passes();
    with("{ expect = 'bad', error = 'oops' }").passes();
    with("{ expect = 'bad', error = 'oops' }, { run = 's' }").exits(1).says(&["oops"]);
    with("{ expect = 'bad', error = 'oops' }, { run = 's', error = 'limit' }").exits(1).says(&["had another", "oops"]);
    with("{ run = 'main', error = 'oops' }").exits(1).says(&["the run had none"]);
    with("{ run = 's', error = 'limit' }").exits(2).says(&["does not compile"]);
}
