//! `"$(…)"`: its values, the places where it can stand, its errors, and the text that it leaves alone.

use crate::sandbox::*;

#[test]
fn arithmetic_is_exact_and_has_the_usual_precedence() {
    let cases = [
        ("n * n + 1", "50"),
        ("1 + 2 * 3 - 4 / 8", "6.5"),
        ("10 - 3 - 2", "5"),
        ("64 / 4 / 2", "8"),
        ("2 * (n - 10)", "-6"),
        (" - n - -+1 ", "-6"),
        ("n-1", "6"),
        ("-1 % n", "6"),
        ("n % -4", "-1"),
        ("7.5 % 2", "1.5"),
        ("min(n, 9, 3.5) + max (n, 1_000)", "1003.5"),
        ("ceil(n / 2) * 10 + floor(-n / 2)", "36"),
        ("min * min(min, 1)", "2"),
        ("0.1 + 0.2", "0.3"),
        ("1 / 3", "0.3333333333333333"),
        ("2.5e-3 * 1E3", "2.5"),
        ("mass * 2", "4e30"),
        ("hex + 1", "256"),
    ];
    let steps = cases
        .map(|(text, value)| format!("{{ write = 't', fill = '$({text})' }}, {{ expect = 't', values = [{value}] }}"));
    let params = "params = { n = 7, min = 2, mass = 2e30, hex = 0xff }";
    run(&format!("{params}\ntensors.t = {{ dtype = 'f64', shape = 1 }}\nsteps = [{}]", steps.join(",\n"))).passes();
}

#[test]
fn a_whole_result_serves_as_an_integer_of_64_bits() {
    run("params = { third = '$(1 / 3)', big = 9007199254740993 }
        tensors.a.shape = ['$(0.3 / 0.1)', '$(1 / 49 * 98)', '$(third * 3)']
        tensors.b = { dtype = 'u64', data = ['$(big + 2)', '$(big * 3 / 3)', '$(4294967295 * 4294967297)'] }
        steps = [
            { expect = 'a', values = [[[0], [0]], [[0], [0]], [[0], [0]]] },
            { expect = 'b', values = [9007199254740995, 9007199254740993, 18446744073709551615] },
        ]")
    .passes();
    refused("tensors.a.shape = ['$(7 / 2)']", &["3.5", "expected a whole number"]);
}

const DERIVED: &str = "params = { area = '$(side * side)', side = '$(n + 1)', n = 1, both = ['$(side)', '$(area)'] }
    tensors.t = { dtype = 'i32', data = '$both' }";

#[test]
fn parameters_use_each_other_and_can_still_be_set() {
    let sandbox = Sandbox::new();
    for (setting, values) in [("n=1", "2, 4"), ("n=4", "5, 25"), ("side=7", "7, 49"), ("side=$(n * 10)", "10, 100")] {
        let scenario = format!("{DERIVED}\nsteps = [{{ expect = 't', values = [{values}] }}]");
        sandbox.run_with(&scenario, &["--set", setting]).passes();
    }
}

#[test]
fn a_sweep_varies_parameters_that_arithmetic_uses_or_gives() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", DERIVED).write("list.csv", "side\n2\n3\n4\n");
    for (out, values) in
        [("a", ["--vary", "n=1,2,3"]), ("b", ["--vary", "side=2,3,4"]), ("c", ["--params", "list.csv"])]
    {
        sandbox.tickgraph(&[&["sweep", "s.toml", "--scalar", "t[1]", "--out", out][..], &values].concat()).passes();
        let table = sandbox.text(&format!("{out}/results.csv"));
        let mut rows = table.lines().map(|row| row.split(',').collect::<Vec<_>>());
        let column = rows.next().unwrap().iter().position(|&name| name == "t[1]").unwrap();
        assert_eq!(rows.map(|row| row[column]).collect::<Vec<_>>(), ["4", "9", "16"]);
    }
}

#[test]
fn a_matrix_and_an_index_take_part() {
    let output = run("params = { base = 2, turns = '$(n - 1)' }
        matrix = [{ n = 3, last = [[0, 10, 0, 0]] }, { n = '$(base * 2)', last = [[0, 10, 20, 0]] }]
        tensors.t.shape = 4
        [[steps]]
        repeat = '$(turns)'
        index = 'i'
        steps = [{ write = 't', offset = '$(i)', len = 1, fill = '$(i * 10)' }]
        [[steps]]
        expect = 't'
        values = '$last'");
    assert_eq!(output.passes().stdout.matches("case ").count(), 2);
}

#[test]
fn errors_name_the_expression_and_the_limit() {
    let params = "params = { n = 4294967296, zero = 0, name = 'x', list = [1], far = inf }";
    let cases: [(&str, &[&str]); 10] = [
        ("n / zero", &["divides by zero"]),
        ("n % (1 - 1.0)", &["divides by zero"]),
        ("n * n", &["18446744073709551616 overflows", "18446744073709551615"]),
        ("-n * n / 2 - 1", &["-9223372036854775809 overflows", "-9223372036854775808"]),
        ("1e308 * 10", &["overflows", "1.7976931348623157e308"]),
        ("1e999", &["1e999 overflows"]),
        ("1e-300 * 1e-300 * 1e-300 * 1e-300 * 1e-300", &["4983 bits; the limit is 4096"]),
        ("name + 1", &["`name` is a string"]),
        ("list + 1", &["`list` is a list"]),
        ("far + 1", &["`far` is not finite"]),
    ];
    for (text, parts) in cases {
        let output = Sandbox::new().check(&format!("{params}\ntensors.t.data = ['$({text})']"));
        output.exits(2).says(&[&format!("in `$({text})`"), "s.toml:2"]).says(parts);
    }
    refused("params.a = '$(1 / 0)'\ntensors.t.shape = 1", &["parameter `a`: in `$(1 / 0)`: it divides by zero"]);
    refused("params.n = 1\ntensors.t.shape = ['$(m + 1)']", &["\"$(m + 1)\"", "stays text unless"]);
}

#[test]
fn a_cycle_is_named() {
    let cycle = "params = { a = '$(b)', b = '$(c + 1)', c = '$(2 * b)' }\ntensors.t.shape = 1";
    refused(cycle, &["in a cycle: `b` uses `c` uses `b`"]);
    refused("params.a = ['$(a)']\ntensors.t.shape = 1", &["`a` uses `a`"]);
}

#[test]
fn long_and_deep_arithmetic_does_not_exhaust_the_stack() {
    let chain: String = (0..10_000).map(|n| format!("params.p{n} = '$(p{} + 1)'\n", n + 1)).collect();
    let long = format!("$({}0{})", "-".repeat(20_000), "+1".repeat(20_000));
    let nested = |depth| format!("${}1{}", "(".repeat(depth), ")".repeat(depth));
    let tensor = format!("tensors.t.data = ['$p0', '{long}', '{}']", nested(32));
    run(&format!("{chain}params.p10000 = 0\n{tensor}\nsteps = [{{ expect = 't', values = [1e4, 2e4, 1] }}]")).passes();
    refused(&format!("tensors.t.shape = ['{}']", nested(20_000)), &["invalid type: string"]);
}

#[test]
fn other_text_keeps_its_meaning() {
    let texts = ["$(date)", "$(n +)", "$(n) + (n)", "a$(n)", "$(n).bin", "$(sqrt(n))", "$(min(n))", "$()"];
    let names = texts.map(|text| (text, text)).into_iter().chain([("$$(n)", "$(n)"), ("$plain", "$n"), ("$set", "5")]);
    let save = |(text, _)| format!("{{ save = 't', format = 'raw', file = '{text}' }},");
    let steps: String = names.clone().map(save).collect();
    let params = "params = { n = 1, plain = '$n', set = '$(date)' }";
    let sandbox = Sandbox::new();
    sandbox.run_with(&format!("{params}\ntensors.t.shape = 1\nsteps = [{steps}]"), &["--set", "set=5"]).passes();
    for (_, name) in names {
        assert_eq!(sandbox.read(name), [0; 4]);
    }
}

#[test]
fn the_schema_takes_arithmetic_in_place_of_a_number() {
    let schema = Sandbox::new().tickgraph(&["schema"]).passes().json();
    let any_text_with_a_dollar = serde_json::json!({ "type": "string", "pattern": "\\$" });
    assert_eq!(schema["definitions"]["Run"]["properties"]["ticks"]["anyOf"][1], any_text_with_a_dollar);
}
