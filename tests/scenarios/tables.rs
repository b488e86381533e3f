//! CSV files as people and spreadsheets save them.

use crate::data::load;
use crate::sandbox::*;

const COLUMNS: &str = "columns = ['mass', 'unit price']";
const CLEAN: &str = "t: f32 [2, 2]\n[1234.5,   -2.0]\n[  0.25,    3.0]\n";

#[test]
fn named_columns_are_found_in_any_dress() {
    let sandbox = Sandbox::new();
    let utf16 = "\u{feff}mass\tunit price\r\n1234,5\t-2\r\n0,25\t3\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    let files: [&[u8]; 12] = [
        b"mass,unit price,note\n1234.5,-2,5\" bolt\n0.25,3,\"two\nlines\"\n",
        b"mass,unit price\n1234.5,-2\n0.25,3",
        b"\xef\xbb\xbfmass,unit price\r\n1234.5,-2\r\n0.25,3\r\n",
        b"name,Unit_Price,MASS\n\"a, b\",-2,1234.5\ncaf\xe9,3,0.25\n",
        b"sep=;\nmass;unit price\n1.234,5;-2\n0,25;3\n",
        b"mass\tunit price\n1234.5\t-2\n0.25\t3\n",
        b"mass\nMeasured in 2024,,\n\nmass,unit price,\n\n1234.5,-2,\n,,\n0.25,3,\n\n",
        b"mass , \"unit price\"\n\"1,234.5\", -2\n .25 , +3e0\n",
        b"mass,unit price\n\"1234,5\",-2\n\"0,25\",3\n",
        b"# mass,unit price\r1234.5,-2\r0.25,3\r",
        "mass|unit price\n1 234,5|−2\nmass|unit price\n0,25|3\n".as_bytes(),
        &utf16.collect::<Vec<_>>(),
    ];
    let mut scenario = String::new();
    for (index, file) in files.iter().enumerate() {
        sandbox.write(&format!("{index}.csv"), file);
        scenario += &format!("[tensors.t{index}]\nfile = '{index}.csv'\n{COLUMNS}\n");
        scenario += &format!("[[steps]]\nexpect = 't{index}'\nvalues = [[1234.5, -2], [0.25, 3]]\n");
    }
    sandbox.run(&scenario).passes();
    load("t.csv", "mass\n1,5\n2\n", "columns = 'mass'").passes().prints(&["t: f32 [2]\n[1.5, 2.0]"]);
    load("t.csv", "x,X\n1,2\n", "columns = 'X'").passes().prints(&["[2.0]"]);
}

#[test]
fn with_no_names_every_column_is_read() {
    for file in ["1234.5,-2\n0.25,3", "A title\na;b\n1234,5;-2\n0,25;3", "# by hand, 2024\n1234.5\t-2\n0.25\t3"] {
        assert_eq!(load("t.csv", file, "").passes().stdout, CLEAN);
    }
}

#[test]
fn a_doubtful_table_is_refused_with_its_line() {
    for (file, keys, message) in [
        ("mass,unit price\n\n1,2\n\n3,n/a\n", COLUMNS, "line 5, column `unit price`: \"n/a\" is not a number"),
        ("mass,unit price\r\n1,2\r\n3\r\n", COLUMNS, "line 3, column `unit price`: the row ends before it"),
        ("mass,unit price\n1,\n", COLUMNS, "line 2, column `unit price`: the cell is empty"),
        ("mass,remarks\n1,checked\n", "", "unless `columns` names some"),
        ("mass,unit price\n1,5,2\n", COLUMNS, "line 2 has 3 cells, and the table has 2"),
        ("mas,unit price\n1,2\n", COLUMNS, "unknown column `mass`; did you mean `mas`"),
        ("Mass,MASS,unit price\n1,2,3\n", COLUMNS, "columns 1 and 2 are both called `mass`"),
        ("mass;unit price\n1.234;2\n", COLUMNS, "line 2: \"1.234\" may have decimals or thousands"),
        ("mass\tunit price\n1,234\t2\n", COLUMNS, "line 2: \"1,234\" may have decimals or thousands"),
        ("mass;unit price\n1,5;2\n3;0.5\n", COLUMNS, "line 3 has a decimal point"),
        ("id,mass,unit price\na,1,2\nTotal,1,2\n", COLUMNS, "line 3 starts with \"Total\""),
        ("n\n255\n256\n", "dtype = 'u8'", "line 3, column `n`: 256 is out of range for u8"),
        ("n\n1e999\n", "", "\"1e999\" is not a number"),
        ("mass\n1,5\n2,5\n", "", "for decimal commas, name the `columns`"),
        ("a,b\n#N/A,1\n2,3\n", "", "line 2, column `a`"),
        ("a\nNA\n2\n", "", "line 2, column `a`"),
        ("mass,unit price,note\n1,2,\"first\n3,4,second\n", COLUMNS, "line 2 opens a quote that is never closed"),
        ("1.5 2.o\n3.5 4.0\n", "", "line 1 has numbers and \"2.o\""),
        ("", COLUMNS, "it is empty"),
    ] {
        let scenario = format!("[tensors.t]\nfile = 't.csv'\n{keys}");
        Sandbox::new().write("t.csv", file).check(&scenario).exits(2).says(&["`t.csv`", message]);
    }
    load("t.csv", "n;m\n1.234;1\n", "columns = 'n'\ndecimal = ','").passes().prints(&["[1234.0]"]);
    load("t.csv", "n;m\n1.234;1\n", "columns = 'n'\ndecimal = '.'").passes().prints(&["[1.234]"]);
}

#[test]
fn saved_names_stay_text() {
    let sandbox = Sandbox::new();
    let file = r#"file = 't.csv', columns = ['=1+1', 'a;"b"'], decimal = ','"#;
    let steps = format!("[{{ save = 't', {file} }}, {{ expect = 't', {file} }}]");
    sandbox.run(&format!("tensors.t.data = [[-0.1, 2]]\nsteps = {steps}")).passes();
    assert_eq!(sandbox.text("t.csv"), "'=1+1;\"a;\"\"b\"\"\"\n-0,1;2,0\n");
    refused(&format!("tensors.t.data = [1, 2]\nsteps = {steps}"), &["`columns` has 2 names, and the rows have 1"]);
}

/// Loads `file`, which must give `values`, and gives what was said on standard error.
#[track_caller]
fn said(file: &str, keys: &str, values: &str) -> String {
    let scenario = format!("steps = [{{ expect = 't', values = {values} }}]\n[tensors.t]\nfile = 't.txt'\n{keys}");
    Sandbox::new().write("t.txt", file).run(&scenario).passes().stderr
}

#[test]
fn what_numpy_pandas_and_r_write_is_read_with_no_warning() {
    let savetxt =
        "1.500000000000000000e+00 -2.000000000000000000e+00\n3.000000000000000000e+00 4.000000000000000000e+02\n";
    let named = [
        &format!("# x y\n{savetxt}# the end\n"),
        "Run 7 of today\n   x      y\n1.50  -2.00\n3.00 400.00\n",
        "# x,y\n1.5,-2\n3,400\n# the end\n",
        ",x,y\n0,1.5,-2.0\n1,3.0,400.0\n",
        ",Unnamed: 0,x,y\n0,0,1.5,-2.0\n1,1,3.0,400.0\n",
        " x y\n0 1.5 -2.0\n1 3.0 400.0\n",
        "\"\",\"x\",\"y\"\n\"1\",1.5,-2\n\"2\",3,400\n",
        "\"\";\"x\";\"y\"\n\"1\";1,5;-2\n\"2\";3;400\n",
        "\"x\" \"y\"\n\"1\" 1.5 -2\n\"2\" 3 400\n",
        "\"x\",\"y\"\n\"1\",1.5,-2\n\"2\",3,400\n",
        "x,y\n1.5,-2\n\n3,400\n,\n,\n",
    ];
    let unnamed =
        [savetxt, "    1.50    -2.00\n    3.00   400.00\n", "1,5 -2\n3 400\n", ",0,1\n0,1.5,-2.0\n1,3.0,400.0\n"];
    let cases = named.iter().chain(&unnamed).map(|file| (file, ""));
    for (file, keys) in cases.chain(named.iter().map(|file| (file, "columns = ['x', 'y']"))) {
        assert_eq!(said(file, keys, "[[1.5, -2], [3, 400]]"), "", "{file}");
    }
    assert_eq!(said("1 2\n3 400\n", "", "[[1, 2], [3, 400]]"), "");
    assert_eq!(said("1 200\n7\n", "", "[1200, 7]"), "");
    assert_eq!(said("x y z\n1  3\n", "delimiter = ' '\ncolumns = 'z'", "[3]"), "");
    assert_eq!(said(",x\n0.5,1\n", "", "[0.5, 1]"), "");
}

#[test]
fn spaces_that_may_be_thousands_or_columns_are_warned_of() {
    let file = "1 200\n3 400\n";
    contains_all(&said(file, "", "[1200, 3400]"), &["warning: `t.txt`: line 1: \"1 200\"", "delimiter = \" \""]);
    assert_eq!(said(file, "delimiter = ' '", "[[1, 200], [3, 400]]"), "");
    assert_eq!(said(file, "delimiter = ','", "[1200, 3400]"), "");
    load("t.csv", "1 2\n3 400\n5\n", "").exits(2).says(&["line 3 has 1 cells, and the table has 2", "`delimiter`"]);
}

#[test]
fn what_is_left_out_or_in_doubt_is_warned_of() {
    for (file, values, warning) in [
        ("x,y\n1.0,2.0\n,\n3.0,4.0\n", "[[1, 2], [3, 4]]", "line 3 is empty"),
        ("x,y\r\n,\r\n1,2\r\n,\r\n3,4\r\n,\r\n", "[[1, 2], [3, 4]]", "line 2 and 1 more are empty"),
        ("x\n1.0\n\"\"\n3.0\n", "[1, 3]", "line 3 is empty"),
        ("x\n1.0\n\"\"\n", "[1]", "line 3 is empty"),
        ("x\r\n1\r\n\r\n3\r\n\r\n", "[1, 3]", "line 3 is empty"),
        (",x\n4,1.0\n2,3.0\n", "[1, 3]", "column 1 has no name, and is left out"),
        ("0,1\n1.5,2.0\n", "[[0, 1], [1.5, 2]]", "line 1 is read as data"),
    ] {
        contains_all(&said(file, "", values), &[&format!("warning: `t.txt`: {warning}")]);
    }
    load("t.csv", ",x,y\n0,1.0,2.0\n1,,\n", "").exits(2).says(&["line 3, column `x`: the cell is empty"]);
    load("t.csv", "x,who\n1,a\n2,b\n3,Summe\n", "columns = 'x'").exits(2).says(&["line 4", "the sum of those above"]);
}

#[test]
fn every_command_shows_a_warning_once() {
    let sandbox = Sandbox::new();
    let scenario = "matrix.n = [1, 2, 3]\ntensors = { t.file = 't.csv', n.data = ['$n'] }";
    sandbox.write("t.csv", "x,y\n1,2\n,\n3,4\n").write("s.toml", scenario);
    for args in
        [&["run", "s.toml", "--set", "n=1"][..], &["check", "s.toml"], &["test", "s.toml"], &["sweep", "s.toml"]]
    {
        let said = sandbox.tickgraph(args).passes().stderr;
        assert_eq!(said.matches("t.csv`: line 3 is empty").count(), 1, "{args:?}: {said}");
    }
}
