//! Grids, lists and seeds, and how they reach the table.

use super::*;

/// It needs no shader. `x` holds `gain`.
const ECHO: &str = "params = { gain = 1, label = '', on = true, shape = [1], unused = 0, status = 0 }
    tensors = { x = { dtype = 'f64', shape = '$shape', fill = '$gain' }, gain.data = ['$status'] }
    steps = [{ expect = 'x', live = '$on' }] # $label";

fn echo() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", ECHO);
    sandbox
}

#[test]
fn ranges_count_in_decimal_and_lists_keep_their_commas() {
    let sandbox = echo();
    sweep(&sandbox, "--vary gain=0.1:0.4:0.1,3:0:-2,-2:0,1e-3:3e-3:1e-3,.5 --vary shape=[1],[2,1]").passes();
    let gains = ["0.1", "0.2", "0.3", "3", "1", "-2", "-1", "0.001", "0.002", "0.5"];
    assert_eq!(column(&sandbox, "gain"), gains.map(|gain| [gain; 2]).concat());
    assert_eq!(column(&sandbox, "shape")[..2], ["[1]", "[2,1]"]);
    let number = |name| column(&sandbox, name).iter().map(|cell| cell.parse().unwrap()).collect::<Vec<f64>>();
    assert_eq!(number("x[0]"), number("gain"));
}

#[test]
fn the_matrix_and_a_list_and_a_grid_multiply() {
    let sandbox = Sandbox::new();
    let matrix = "matrix = [{ n = [1, 2], gain = [8, 9] }, { ticks = 4 }]";
    sandbox.write("s.toml", format!("{matrix}\n{}", model(PLAIN_STEPS))).write("list.csv", "gain\n5\n6\n");
    sweep(&sandbox, "--params list.csv --seeds 2").passes();
    check_results(&sandbox, "s.sweep", 12);
    let text = sandbox.text("s.sweep/results.csv");
    contains_all(&text, &["run,status,n,ticks,gain,seed,", "\n1,ok,1,2,5,1,", "\n6,ok,2,2,6,0,", "\n11,ok,3,4,6,1,"]);
}

#[test]
fn a_list_reads_the_same_however_it_was_saved() {
    let sandbox = echo();
    let clean = "gain,label,on\n0.5,007,true\n1200,a b,true\n";
    let utf_16: Vec<_> = "\u{feff}gain\tlabel\ton\r\n0.5\t007\tTRUE\r\n1200\ta b\tTRUE"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let files = [
        clean.as_bytes(),
        b"Unnamed: 0,gain,label,on\n3,0.5,007,True\n1,1200.0,a b,True\n",
        b"\"gain\" \"label\" \"on\"\n\"1\" 0.5 \"007\" TRUE\n\"2\" 1200 \"a b\" TRUE\n",
        "\u{feff}Trial of gain;;\r\n;;\r\n GAIN ;Label;On;\r\n0,5;007;TRUE;\r\n\r\n1.200;a b;True;\r\n".as_bytes(),
        b"\"gain\",\"label\",\"on\"\n5E-01,\"007\",true\ngain,label,on\n1 200.00,a b,true\n",
        &utf_16,
        b"Gr\xf6\xdfen;;\r\ngain;label;on\r\n0,5;007;WAHR\r\n1200;a b;VRAI\r\n",
        b",gain,label,on\n0,0.5,007,True\n1,1200.0,a b,True\n",
    ];
    // Each is taken for the same sweep.
    for file in files {
        sandbox.write("list.csv", file);
        sweep(&sandbox, "--params list.csv").passes();
    }
    let table = "run,status,gain,label,on,x[0],error\n0,ok,0.5,007,true,0.5,\n1,ok,1200,a b,true,1200.0,\n";
    assert_eq!(sandbox.text("s.sweep/results.csv"), table);

    let accents = sweep(sandbox.write("other.csv", b"label\nGr\xf6\xdfe \x80\n"), "--params other.csv --out accents");
    contains_all(&accents.exits(2).stderr, &["other.csv", "CSV UTF-8"]);

    // As a define, 1200 would make a shader divide whole numbers.
    sweep(sandbox.write("s.toml", ECHO.replace("gain = 1,", "gain = 1.0,")), "--params list.csv --out floats").passes();
    contains_all(&sandbox.text("floats/results.csv"), &["1,ok,1200.0,a b"]);
}

#[test]
fn a_list_that_could_be_misread_is_refused() {
    let sandbox = echo();
    for (file, parts) in [
        ("", &["it is empty"][..]),
        ("gain\n", &["no row under the header on line 1"]),
        ("gian,label\n1,a\n", &["line 1", "did you mean `gain`"]),
        ("gain,Gain\n1,2\n", &["two columns are called `gain`"]),
        ("gain,label\n1,a\n,b\n", &["line 3, column `gain`", "empty"]),
        ("gain,label\n1,a\nTotal,b\n", &["line 3", "\"Total\" is not a number"]),
        ("label,gain\na,1\nb,2\nTotal,3\n", &["line 4", "the sum of those above", "remove the row"]),
        ("gain;label\n0,1;a\n0,2;b\n0,3;Summe:\n5;c\n", &["line 4", "the sum of those above"]),
        ("gain,label\n1,a\n2,\"b\n3,c\n", &["line 3 opens a quote that is never closed"]),
        ("gain,label\n1,5,a\n", &["line 2", "column 3, which has no name"]),
        (",gain\nfirst,1\n", &["column 1, which has no name", "name the column"]),
        ("on\nperhaps\n", &["\"perhaps\" is not a boolean"]),
        ("gain;label\n1.234;a\n", &["line 2", "decimals or thousands"]),
    ] {
        sweep(sandbox.write("list.csv", file), "--params list.csv").exits(2).says(&["`list.csv`"]).says(parts);
    }
}

#[test]
fn a_doubtful_row_of_a_list_is_warned_of() {
    let sandbox = echo();
    sandbox.write("list.csv", "label,gain\nmean,1\n,\ntotal,5\n");
    sweep(&sandbox, "--params list.csv")
        .passes()
        .says(&["line 3 is empty", "line 4 has \"total\", and is read as data"]);
    assert_eq!(column(&sandbox, "gain"), ["1", "5"]);
}

#[test]
fn text_stays_text() {
    let sandbox = echo();
    let labels = [
        "=1+1",
        "+a",
        "-b",
        "@c",
        "-5",
        "+4930123",
        "-inf",
        "a;=1+1",
        "a\t=1",
        "a,\"b\"\nc",
        "\"quoted\"",
        "$gain",
        "é\u{7f}\\n",
        "",
    ];
    let mut list = csv::Writer::from_path(sandbox.path("list.csv")).unwrap();
    [["label", "status"]]
        .into_iter()
        .chain(labels.map(|label| [label, "3"]))
        .for_each(|row| list.write_record(row).unwrap());
    drop(list);
    sweep(&sandbox, "--params list.csv --vary gain=-1 --scalar gain").passes();
    let guarded = labels.iter().enumerate().map(|(nth, label)| format!("{}{label}", if nth < 7 { "'" } else { "" }));
    assert_eq!(column(&sandbox, "label"), guarded.collect::<Vec<_>>());
    contains_all(&sandbox.text("s.sweep/results.csv"), &[",\"a;=1+1\",", ",\"a\t=1\","]);
    let row = &table(&sandbox, "s.sweep")[0];
    assert_eq!(
        ["status", "status_2", "gain", "gain_2", "x[0]"].map(|name| &row[name]),
        ["ok", "3", "-1", "3.0", "-1.0"]
    );

    // The scenario gets the text too, and its error brings it back.
    sandbox.write("s.toml", ECHO.replace("expect = 'x'", "expect = '$label'"));
    sweep(&sandbox, "--params list.csv --set gain=2 --out other").exits(2).says(&["unknown name `=1+1`"]);
    sandbox.write("s.toml", ECHO.replace("expect = 'x'", "expect = '$label'").replace("label = ''", "label = 'x'"));
    sweep(&sandbox, "--params list.csv --out other").exits(1);
    for (row, label) in table(&sandbox, "other").iter().zip(labels) {
        contains_all(&row["error"], &[&format!("unknown name `{label}`")]);
    }
}

#[test]
fn mistakes_are_refused_before_a_folder_is_made() {
    let sandbox = echo();
    for (options, part) in [
        ("--vary gian=1", "did you mean `gain`"),
        ("--seeds 2", "unknown parameter `seed`"),
        ("--seeds 0", "--seeds"),
        ("--vary unused=1,2", "the scenario has no \"$unused\""),
        ("--vary gain=1,,2", "a value is missing"),
        ("--vary gain=0.5:2", "needs a step"),
        ("--vary gain=0:1:0", "a step other than 0"),
        ("--vary gain=3:3", "is empty"),
        ("--vary gain=0:inf:1", "needs numbers"),
        ("--vary gain=0:2000000", "has 2000000 values; the limit is 1000000"),
        ("--vary gain=0:2000 --vary status=0:2000", "the sweep has 4000000 runs"),
        ("--vary shape=[1,2", "not a whole list"),
        ("--vary gain=1 --set gain=2", "`gain` is given values twice"),
        ("--vary gain=0:50 --scalar y", "unknown tensor `y`"),
        ("--scalar x[5]", "reaches outside axis 0"),
        ("--set shape=[1001] --scalar x", "it picks 1001 numbers"),
        ("--rank 2/2", "R/N"),
        ("--table-only", "no sweep has begun"),
    ] {
        sweep(&sandbox, options).exits(2).says(&[part]);
        assert!(!sandbox.path("s.sweep").exists(), "{options}");
    }
}

#[test]
fn lists_and_tables_of_the_matrix_show_as_toml() {
    let sandbox = Sandbox::new();
    let cases = ["{a=1}", r#"{"b c"=1}"#, r#"["a,b"]"#, r#"["a","b"]"#];
    sweep(sandbox.write("s.toml", format!("matrix.p = [{}]\ntensors.x.data = [1]", cases.join(","))), "").passes();
    assert_eq!(column(&sandbox, "p"), cases);
}

#[test]
fn a_lone_number_joins_the_column_that_other_runs_have_for_it() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", "matrix.n = [1, 2]\ntensors = { x = { shape = ['$n'], fill = '$n' }, y.data = [7] }");
    sandbox.tickgraph(&["sweep", "s.toml", "--scalar", "x", "--scalar", "y", "--stats", "stats.json"]).passes();
    let table = "run,status,n,x[0],y,x[1],error\n0,ok,1,1.0,7.0,,\n1,ok,2,2.0,7.0,2.0,\n";
    assert_eq!(sandbox.text("s.sweep/results.csv"), table);
    assert_eq!(sandbox.json("stats.json")["version"], 1);
}
