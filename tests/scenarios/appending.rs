//! Rows that are appended to CSV files, and the rules that all appended files share.

use crate::sandbox::*;

#[test]
fn each_save_adds_a_row_and_each_run_starts_afresh() {
    let sandbox = Sandbox::new();
    let turn = "[{ save = 'a', file = 'out/a.csv', append = true }, { run = 'main' }]";
    let scenario = format!("params.n = 0\nsteps = [{{ repeat = '$n', steps = {turn} }}]\n{ADD_ONE}");
    // The first file has several pages.
    for count in [1000, 2] {
        sandbox.run_with(&scenario, &["--set", &format!("n={count}")]).passes();
        let rows: String = (0..count).map(|n| format!("{}.0,{}.0,{}.0\n", n + 1, n + 2, n + 3)).collect();
        assert_eq!(sandbox.text("out/a.csv"), format!("a[0],a[1],a[2]\n{rows}"));
        assert_eq!(sandbox.path("out").read_dir().unwrap().count(), 1);
    }
}

#[test]
fn a_row_takes_the_keys_of_a_table_and_can_be_read_back() {
    let sandbox = Sandbox::new();
    let scenario = r#"tensors.t.data = [[0.5, 1], [2, 3]]
        steps = [
            { repeat = 2, index = 'i', steps = [
                { save = 't', slice = '${i}', file = 'rows.csv', append = true },
                { save = 't', slice = '${i}', file = 'named.csv', append = true, decimal = ',', columns = ['=1', 'a;"b'] },
            ] },
            { save = 't', file = 'all.tsv', append = true },
            { save = 't', slice = '1, 1', file = 'one.csv', append = true },
            { expect = 't', file = './rows.csv' },
        ]"#;
    sandbox.run(scenario).passes();
    assert_eq!(sandbox.text("rows.csv"), "t[0],t[1]\n0.5,1.0\n2.0,3.0\n");
    assert_eq!(sandbox.text("named.csv"), "'=1;\"a;\"\"b\"\n0,5;1,0\n2,0;3,0\n");
    assert_eq!(sandbox.text("all.tsv"), "t[0, 0]\tt[0, 1]\tt[1, 0]\tt[1, 1]\n0.5\t1.0\t2.0\t3.0\n");
    assert_eq!(sandbox.text("one.csv"), "t\n3.0\n");
}

#[test]
fn a_test_that_reruns_its_case_appends_once() {
    let sandbox = Sandbox::new();
    let turn = "[{ run = 'main' }, { save = 'a', slice = '0', file = 'a.csv', append = true }]";
    sandbox.write("s.toml", format!("steps = [{{ repeat = 2, steps = {turn} }}]\n{ADD_ONE}"));
    sandbox.tickgraph(&["test", "s.toml", "--paranoid"]).passes();
    assert_eq!(sandbox.text("a.csv"), "a\n2.0\n3.0\n");
}

#[cfg(unix)]
#[test]
fn rows_go_to_streams_and_through_links() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let sandbox = Sandbox::new();
    symlink("t.csv", sandbox.write("t.csv", "old").path("link.csv")).unwrap();
    std::fs::set_permissions(sandbox.path("t.csv"), PermissionsExt::from_mode(0o640)).unwrap();
    let scenario = "tensors.t.data = [1]
        steps = [{ repeat = 1500, steps = [
            { save = 't', file = '/dev/stdout', format = 'csv', append = true },
            { save = 't', file = 'link.csv', append = true },
        ] }]";
    let expected = format!("t\n{}", "1.0\n".repeat(1500));
    assert_eq!(sandbox.run(scenario).passes().stdout, expected);
    assert_eq!(sandbox.text("t.csv"), expected);
    assert_eq!(sandbox.path("t.csv").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn saves_that_do_not_fit_one_file_are_refused() {
    let tensors = "tensors = { t.shape = [2, 2], u.shape = [2, 3], wide.shape = [1_000_001] }";
    for (first, second, message) in [
        ("'t', file = 'a.csv', append = true", "'u', file = './a.csv', append = true", "this adds rows of `u[0, 0]`"),
        ("'t', file = 'a.csv', append = true", "'t', file = 'a.csv', append = true, delimiter = ';'", "0.5;1.5"),
        ("'t', file = 'a.png', append = true", "'u', file = 'a.png', append = true", "adds frames of 3 × 2 pixels"),
        ("'t', file = 'a.png', append = true", "'t', file = 'a.png', append = true, range = [0, 1]", "4 × 8 bits"),
        ("'t', file = 'a.csv', append = true", "'t', file = 'a.csv'", "an earlier step appends to `a.csv`"),
        ("'t', file = 'a.csv'", "'t', file = 'a.csv', append = true", "an earlier step replaces `a.csv`"),
        ("'t', file = 'b.csv'", "'t', file = 'a.npy', append = true", "`append` goes with a CSV, PNG or .pvd"),
        ("'t', file = 'b.csv'", "'t', file = 'a.csv', append = true, columns = ['a', 'b']", "rows have 4 values"),
        ("'t', file = 'b.csv'", "'wide', file = 'a.csv', append = true", "1000001 numbers, and may have 1 to 1000000"),
        ("'t', file = 'b.csv'", "'t', append = true", "missing key `file`"),
    ] {
        refused(&format!("{tensors}\nsteps = [{{ save = {first} }}, {{ save = {second} }}]"), &[message]);
    }
}
