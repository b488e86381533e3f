//! Input that asks for too much is refused with little memory, and input below the limits needs little more.

use crate::data::{npy, safetensors};
use crate::sandbox::*;

/// Runs `tickgraph check` with 256 MiB for all its data.
fn check(sandbox: &Sandbox) -> Output {
    Output::of(&mut sandbox.limited("ulimit -d 262144", &["check", "s.toml"]))
}

fn checked(scenario: &str) -> Output {
    check(Sandbox::new().write("s.toml", scenario))
}

#[track_caller]
fn refused(scenario: &str, message: &str) {
    checked(scenario).exits(2).says(&[message]);
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| line(index) + "\n").collect()
}

#[test]
fn the_cap_is_real_and_meeting_it_is_an_error() {
    checked("tensors.a = { shape = [100_000_000], fill = 1 }").exits(1).says(&["no memory for 400000000 bytes"]);
    let sandbox = Sandbox::new();
    std::fs::File::create(sandbox.path("a.bin")).unwrap().set_len(1 << 30).unwrap();
    check(sandbox.write("s.toml", "tensors.a.file = 'a.bin'")).exits(1).says(&["no memory for the 1073741824 bytes"]);
}

#[test]
fn a_scenario_that_is_too_long() {
    let sandbox = Sandbox::new();
    std::fs::File::create(sandbox.path("s.toml")).unwrap().set_len(1 << 40).unwrap();
    check(&sandbox).exits(2).says(&["1099511627776 bytes; the limit is 67108864"]);
    refused(&"\n".repeat(16_000_100), "the limit of 16000000");
}

#[test]
fn nesting_of_any_kind() {
    for nested in [
        format!("a = {}", "[".repeat(10_000_000)),
        format!("a = {}", "{a=\n".repeat(3_000_000)),
        format!("{}a = 1", "a.".repeat(5_000_000)),
        format!("[{}a]", "a.".repeat(5_000_000)),
        format!("{}a = {}1{}", "a.".repeat(20), "[".repeat(20), "]".repeat(20)),
    ] {
        refused(&nested, "nested 33 deep; the limit is 32");
    }
    checked(&format!("tensors.a.data = {}1.5{}", "[".repeat(30), "]".repeat(30))).passes();
}

#[test]
fn a_matrix_that_is_too_large() {
    let axes = |count, values| lines(count, |axis| format!("matrix.p{axis} = {values}"));
    refused(&axes(14, "[0, 1]"), "16384 cases; the limit is 10000");
    refused(&axes(100, "[0, 1]"), "the limit is 10000");
    refused(&axes(101, "0"), "101 names; the limit is 100");
}

#[test]
fn values_that_multiply() {
    let (limit, thousands) = ("the limit is 2000000", |item: &str| format!("[{}]", vec![item; 3000].join(",")));
    refused("steps = [{ repeat = 1_000_000_000_000, index = 'i', steps = [] }]", limit);
    refused(&format!("params.p = {}\ntensors.a.data = {}", thousands("0"), thousands("'$p'")), limit);
    let long_number = format!("params.p = 0.{}", "0".repeat(1_000_000));
    refused(&format!("{long_number}\ntensors.a.data = {}", thousands("'$p'")), limit);

    let twice = |inner, level| format!("{{ repeat = 2000, index = 'i{level}', steps = [{inner}] }}");
    refused(&format!("steps = [{}]", (0..12).fold(String::new(), twice)), limit);
    let looped = (0..12).fold("{ swap = ['a', 'b'] }".to_owned(), |op, _| format!("{{ repeat = 10, ops = [{op}] }}"));
    refused(&format!("sequences.s.ops = [{looped}]"), "1000000000000 operations; the limit is 10000000");
}

#[test]
fn shapes_that_are_too_large() {
    refused("tensors.a.shape = [4294967296, 4294967296]", "more elements than the limit");
    refused("tensors.a = { shape = [1_000_000_000_000], fill = 1 }", "4000000000000 bytes; the limit is");
    refused("tensors.a = { shape = [3], range.stop = 4e9 }", "where shape [3] needs 3");
    run("tensors.a.shape = [1_000_000_000_000]").exits(2).says(&["4000000000000", "limit"]);
}

#[test]
fn includes_that_multiply() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", "algorithms.a.shader = 'a.comp'").write("a.comp", "#version 450\n#include \"0\"");
    for level in 0..40 {
        sandbox.write(&level.to_string(), format!("#include \"{}\"\n", level + 1).repeat(2));
    }
    check(sandbox.write("40", "")).exits(2).says(&["limit of 10000"]);
    check(sandbox.write("40", "#include \"40\"")).exits(2).says(&["65 deep, above the limit of 64"]);
    check(sandbox.write("40", " ".repeat(1 << 20))).exits(2).says(&["above the limit of 67108864"]);
}

#[test]
fn files_whose_headers_lie() {
    let mut padded = Vec::new();
    let mut picture = png::Encoder::new(&mut padded, 30_000, 30_000).write_header().unwrap();
    picture.write_chunk(png::chunk::IDAT, &[&[0x78, 1][..], &[0; 1 << 20]].concat()).unwrap();
    drop(picture);
    let terabyte = r#"{"w":{"dtype":"U8","shape":[1000000000000],"data_offsets":[0,1000000000000]}}"#;
    let overflow = r#"{"w":{"dtype":"F32","shape":[4611686018427387905],"data_offsets":[0,4]}}"#;
    let huge = "4294967296, 4294967296, 2";

    for (name, file, message) in [
        ("t.npy", npy("'<f4'", "False", "(1000000000,)", &[0; 8]), "promises 4000000000 bytes"),
        ("t.npy", npy("'<f4'", "True", &format!("({huge})"), &[]), "more elements than the limit"),
        ("t.npy", npy("'<f4'", "True", &format!("[{huge}]"), &[]), "no shape in parentheses"),
        ("t.npy", npy("'<f4', ')1)': 0", "True", &format!("({huge})"), &[]), "no shape in parentheses"),
        ("t.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "claims 4294967295 bytes"),
        ("t.npy", [&b"\x93NUMPY\x01\x00\xff\xff"[..], &[b'-'; 70_000]].concat(), "65535 bytes; the limit is 10000"),
        ("t.safetensors", safetensors(terabyte, &[0]), "`t.safetensors`"),
        ("t.safetensors", safetensors(overflow, &[0; 4]), "overflow"),
        ("t.safetensors", [&99_999_999_u64.to_le_bytes()[..], b"{}"].concat(), "header length"),
        ("t.png", padded, "promises 30000 × 30000 pixels"),
        ("t.csv", ("a,".repeat(50_000) + "a\n" + &"1,2\n".repeat(50_000)).into(), "line 2, column `a`"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(name, file).write("s.toml", format!("tensors.t.file = '{name}'"));
        check(&sandbox).exits(2).says(&[message]);
    }

    // A bound on the ids that is far above their count, and an instruction that is longer than the file.
    for words in
        [[0x0723_0203, 0x1_0000, 0, u32::MAX, 0, 0x2_0011, 1], [0x0723_0203, 0x1_0000, 0, 9, 0, 0xffff_0011, 1]]
    {
        let sandbox = Sandbox::new();
        sandbox.write("a.spv", words.map(u32::to_le_bytes).concat()).write("s.toml", "algorithms.a.shader = 'a.spv'");
        check(&sandbox).exits(2).says(&["invalid SPIR-V"]);
    }
}

/// Each of these once took the product of two of its sizes, in memory or in hours.
#[test]
fn long_input_below_the_limits() {
    let (a, b) = ("a".repeat(500_000), "b".repeat(500_000));
    refused(&format!("sequences.{a} = {{}}\nsteps = [{{ run = '{b}' }}]"), "unknown sequence");
    refused(&format!("tensors.a.dtype = '{}'", "${".repeat(1_000_000)), "unknown value");

    let fills = lines(2000, |_| "{ fill = 'a', value = 1 },".to_owned());
    let runs = "steps = [{ repeat = 20_000, index = 'i', steps = [{ run = 'main' }] }]";
    checked(&format!("tensors.a.shape = [1]\n{runs}\nsequences.main.ops = [{fills}]")).passes();

    let cycle = lines(10_000, |index| format!("sequences.s{index}.after = 's{}'", (index + 1) % 10_000));
    refused(&format!("{cycle}steps = [{{ run = [{}] }}]", lines(10_000, |index| format!("'s{index}',"))), "9968 more");
}
