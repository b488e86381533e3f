//! Generated values and binary data files. The files are built and taken apart here, or come from NumPy.

use crate::sandbox::*;

pub fn npy(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), data].concat()
}

pub fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

fn png(width: u32, colour: png::ColorType, depth: png::BitDepth, pixels: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, 1);
    encoder.set_color(colour);
    encoder.set_depth(depth);
    encoder.write_header().unwrap().write_image_data(pixels).unwrap();
    file
}

fn f32s(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// Prints tensor `t`, which has `keys` and the file `name`.
pub fn load(name: &str, file: impl AsRef<[u8]>, keys: &str) -> Output {
    Sandbox::new().write(name, file).run_with(&format!("[tensors.t]\nfile = '{name}'\n{keys}"), &["--print", "t"])
}

#[test]
fn random_draws_match_an_independent_chacha8() {
    run("tensors.u = { dtype = 'f64', shape = [3], random = { uniform = [-1, 1], seed = 7 } }
         tensors.n = { dtype = 'f64', shape = [3], random = { normal = [10, 2], seed = 7 } }
         tensors.i = { dtype = 'i16', shape = [4], random = { integer = [-5, 1000], seed = 7 } }
         tensors.h = { dtype = 'f16', shape = [20000], random = { uniform = [0, 1], seed = 7 } }
         steps = [
             { expect = 'u', values = [0.528218084095476, -0.0681247697600782, -0.9886509713493867] },
             { expect = 'n', values = [6.678277561294728, 9.932317024516857, 8.976522442664823], ulp = 2 },
             { expect = 'i', values = [514, 982, 210, 889] },
             { expect = 'h', at_least = 0, less_than = 1 },
         ]")
    .passes();
    let draw = |keys: &str| format!("tensors.t = {{ dtype = 'u8', shape = [1], random = {{ seed = 1, {keys} }} }}");
    refused(&draw("integer = [0, 257]"), &["256 is out of range for u8"]);
    refused(&draw("integer = [3, 3]"), &["low to high"]);
    refused(&draw("uniform = [0, 9]"), &["draw with `integer`"]);
    refused(&draw(""), &["exactly one of"]);
}

#[test]
fn ranges_stop_before_their_end() {
    run("tensors.a.range = { start = 1, stop = 1.3, step = 0.1 }
         tensors.b = { dtype = 'i8', range = { start = 5, stop = -2, step = -3 } }
         tensors.c = { dtype = 'u64', shape = [2], range.start = 9007199254740993 }
         steps = [
             { expect = 'a', values = [1, 1.1, 1.2] },
             { expect = 'b', values = [5, 2, -1] },
             { expect = 'c', values = [9007199254740993, 9007199254740994] },
         ]")
    .passes();
    refused("tensors.a.range = { stop = 3, step = 0 }", &["never reach 3"]);
    refused("tensors.a = { dtype = 'u8', range.stop = 300 }", &["element [256]", "limit is 255"]);
}

#[test]
fn npy_files_of_any_layout_give_the_same_tensor() {
    let big_endian: Vec<u8> = (1..=6).flat_map(|value| f64::from(value).to_be_bytes()).collect();
    for (file, keys) in [
        (npy("'<f4'", "False", "(2, 3)", &f32s(&[1., 2., 3., 4., 5., 6.])), ""),
        (npy("'<f4'", "True", "(2, 3)", &f32s(&[1., 4., 2., 5., 3., 6.])), ""),
        (npy("'>f8'", "False", "(2, 3)", &big_endian), "dtype = 'f32'"),
        (npy("'|u1'", "False", "(6,)", &[1, 2, 3, 4, 5, 6]), "dtype = 'f32'\nshape = [2, 3]"),
    ] {
        let printed = load("données d’été/T.NPY", file, keys).passes().stdout;
        assert_eq!(printed, "t: f32 [2, 3]\n[1.0, 2.0, 3.0]\n[4.0, 5.0, 6.0]\n");
    }
    load("t.npy", npy("'|b1'", "False", "(2,)", &[1, 0]), "").passes().prints(&["t: u8 [2]\n[1, 0]"]);
    load("t.npy", npy("'>i2'", "False", "()", &[1, 2]), "").passes().prints(&["t: i16 []\n[258]"]);
}

#[test]
fn npy_files_that_do_not_fit_are_refused() {
    for (file, keys, message) in [
        (npy("'<f4'", "False", "(3,)", &[0; 8]), "", "and 8 follow"),
        (b"PK\x03\x04".to_vec(), "", "does not start as a .npy file"),
        (npy("'<c8'", "False", "(1,)", &[0; 8]), "", "'<c8' is not"),
        (npy("[('x', '<f4')]", "False", "(1,)", &[0; 4]), "", "holds records"),
        (npy("'<f8'", "False", "(1, 1)", &1e300_f64.to_le_bytes()), "dtype = 'f32'", "element [0, 0]: 1e300 is out of"),
        (npy("'<f4'", "False", "(2,)", &f32s(&[1., 0.5])), "dtype = 'i32'", "element [1]: expected a whole number"),
    ] {
        load("t.npy", file, keys).exits(2).says(&["`t.npy`", message, "s.toml:2:"]);
    }
}

#[test]
fn every_type_keeps_its_extremes_through_every_format() {
    let scenario = "
        matrix = [
            { t = 'f16', data = [[-65504, 6e-8]] }, { t = 'f32', data = [[-3.4028234e38, 1e-45]] },
            { t = 'f64', data = [[-1.7976931348623157e308, 5e-324]] },
            { t = 'i8', data = [[-128, 127]] }, { t = 'i16', data = [[-32768, 32767]] },
            { t = 'i32', data = [[-2147483648, 2147483647]] },
            { t = 'i64', data = [[-9223372036854775808, 9223372036854775807]] },
            { t = 'u8', data = [[1, 255]] }, { t = 'u16', data = [[1, 65535]] },
            { t = 'u32', data = [[1, 4294967295]] }, { t = 'u64', data = [[1, 18446744073709551615]] },
        ]
        tensors = { a = { dtype = '$t', data = '$data' }, b = { dtype = '$t', shape = [2] } }
        sequences.main.ops = [{ copy = 'a', to = 'b' }]
        [[steps]]
        run = 'main'
    ";
    let round_trip = |format| {
        let file = format!("file = '${{t}}.{format}'");
        format!(
            "[[steps]]\nrepeat = 1\nsteps = [{{ save = 'b', {file} }}, {{ write = 'b', fill = 0 }}, \
             {{ write = 'b', {file} }}, {{ expect = 'b', values = '$data' }}, {{ expect = 'a', {file} }}]\n"
        )
    };
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", scenario.to_owned() + &["npy", "safetensors", "csv", "bin"].map(round_trip).concat());
    sandbox.tickgraph(&["test", "s.toml"]).passes().prints(&["11 pass", "validation: on"]);
    assert_eq!(sandbox.read("i16.bin"), [0, 0x80, 0xff, 0x7f]);
    assert_eq!(sandbox.text("u64.csv"), "b\n1\n18446744073709551615\n");
    let saved = sandbox.read("i16.npy");
    contains_all(&String::from_utf8_lossy(&saved), &["NUMPY", "'<i2'", "'fortran_order': False", "'shape': (2,"]);
    assert_eq!(saved[10 + usize::from(saved[8])..], [0, 0x80, 0xff, 0x7f]);
}

#[test]
fn safetensors_are_read_by_key_and_saved_beside_the_others() {
    let header = r#"{"__metadata__":{"by":"me"},"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]},
                     "b":{"dtype":"BF16","shape":[1],"data_offsets":[4,6]}}"#;
    let file = safetensors(header, &[0, 0, 0x20, 0x40, 0xc0, 0x3f]);
    load("m.safetensors", &file, "key = 'w'").passes().prints(&["[2.5]"]);
    load("m.safetensors", &file, "key = 'b'").passes().prints(&["t: f32 [1]\n[1.5]"]);
    load("m.safetensors", &file, "").exits(2).says(&["`key`", "the choices are `b`, `w`"]);

    let sandbox = Sandbox::new();
    let save = "tensors.c.data = [7]\nsteps = [{ save = 'c', file = 'm.safetensors' }]";
    sandbox.write("m.safetensors", file).run(save).passes();
    let saved = String::from_utf8_lossy(&sandbox.read("m.safetensors")).into_owned();
    contains_all(&saved, &[r#""by":"me""#, r#""w":{"#, r#""b":{"dtype":"BF16""#, r#""c":{"dtype":"F32","shape":[1]"#]);
    sandbox.write("m.safetensors", "notes").run(save).exits(1).says(&["cannot keep the other arrays"]);
    assert_eq!(sandbox.text("m.safetensors"), "notes");
}

/// NumPy wrote these two, with `savez` and `savez_compressed`, from
/// `(np.array([7, 8], '>i2'), w=w, turned=w.T, names=np.array(['a']))`, where `w` is `[[1.5, -2], [3, 400]]` as `f4`.
const NPZ: [&[u8]; 2] = [include_bytes!("data/stored.npz"), include_bytes!("data/deflated.npz")];

#[test]
fn npz_files_are_read_by_key() {
    for file in NPZ {
        let scenario = "tensors.w.file = 'm.npz'
            tensors.a = { file = 'm.npz', key = 'arr_0' }
            tensors.b = { file = 'm.npz', key = 'turned' }
            steps = [
                { expect = 'w', values = [[1.5, -2], [3, 400]] },
                { expect = 'a', values = [7, 8] },
                { expect = 'b', values = [[1.5, 3], [-2, 400]] },
            ]";
        Sandbox::new().write("m.npz", file).run(scenario).passes();
        load("m.npz", file, "").exits(2).says(&["`m.npz`", "the choices are `arr_0`, `names`, `turned`, `w`"]);
        load("m.npz", file, "key = 'names'").exits(2).says(&["array `names`: its dtype"]);
        load("m.npz", &file[..file.len() - 30], "key = 'w'").exits(2).says(&["`m.npz`: it is not a whole .npz file"]);
    }
    let mut damaged = NPZ[0].to_vec();
    let number = damaged.windows(4).position(|bytes| bytes == 400_f32.to_le_bytes()).unwrap();
    damaged[number] ^= 1;
    load("m.npz", damaged, "key = 'w'").exits(2).says(&["array `w`", "checksum"]);
    refused("tensors.t.data = [1]\nsteps = [{ save = 't', file = 't.npz' }]", &["can only be read"]);
}

#[test]
fn a_git_lfs_pointer_is_named_in_place_of_any_file() {
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 12345\n", "4d".repeat(32));
    let named = ["is a Git LFS pointer", "git lfs pull"];
    for extension in ["npy", "npz", "safetensors", "png", "csv", "bin"] {
        let name = format!("t.{extension}");
        load(&name, &pointer, "dtype = 'u8'").exits(2).says(&named).says(&[&name]);
    }
    let sandbox = Sandbox::new();
    for (name, key) in [
        ("a.spv", "shader = 'a.spv'"),
        ("a.comp", "shader = 'a.comp'"),
        ("a.glsl", r##"glsl = "#version 450\n#include \"a.glsl\"\nvoid main() {}""##),
    ] {
        sandbox.write(name, &pointer).check(&format!("[algorithms.a]\nworkgroups = [1]\n{key}")).exits(2).says(&named);
    }
    sandbox.check(&pointer).exits(2).says(&named);
    sandbox.write("list.csv", &pointer).write("s.toml", "params.n = 1\ntensors.t.data = ['$n']");
    sandbox.tickgraph(&["sweep", "s.toml", "--params", "list.csv"]).exits(2).says(&named);
}

#[test]
fn raw_bytes_take_the_declared_type() {
    load("t.dat", [1, 0, 0, 1], "format = 'raw'\ndtype = 'u16'").passes().prints(&["[1, 256]"]);
    load("t.bin", [1, 0, 0], "").exits(2).says(&["3 bytes are not a whole number of f32"]);
    load("t.dat", [1], "").exits(2).says(&["set `format`"]);
    let scenario = r"tensors.t = { dtype = 'u8', file = 'in\t.bin' }";
    Sandbox::new().write("in/t.bin", [9]).run_with(scenario, &["--print", "t"]).passes().prints(&["[9]"]);
}

#[test]
fn pictures_load_as_integers_or_as_fractions() {
    use png::BitDepth::*;
    use png::ColorType::*;
    let rgb = png(2, Rgb, Eight, &[255, 0, 51, 1, 2, 3]);
    load("p.png", &rgb, "").passes().prints(&["t: u8 [1, 2, 3]\n[255,   0,  51]\n[  1,   2,   3]"]);
    load("p.png", &rgb, "dtype = 'f32'").passes().prints(&["1.0,", "0.2]"]);
    load("p.png", &rgb, "image = '2d'").passes().prints(&["[1, 2, 4]\n[255,   0,  51, 255]"]);
    load("p.png", png(1, Grayscale, Sixteen, &[1, 2]), "").passes().prints(&["t: u16 [1, 1]\n[258]"]);
    load("p.png", png(3, Grayscale, One, &[0b1010_0000]), "").passes().prints(&["[255, 0, 255]"]);
    load("p.png", &rgb[..rgb.len() - 20], "").exits(2).says(&["`p.png`"]);
}

#[test]
fn pictures_are_saved_with_floats_clamped() {
    let sandbox = Sandbox::new();
    let save = |data: &str| format!("tensors.t.data = {data}\nsteps = [{{ save = 't', file = 'new/p.png' }}]");
    sandbox.run(&save("[[-1, 0.2], [0.5, 7]]")).passes();
    let saved = sandbox.read("new/p.png");
    let mut pixels = [0; 4];
    let frame = png::Decoder::new(std::io::Cursor::new(&saved)).read_info().unwrap().next_frame(&mut pixels).unwrap();
    assert_eq!((frame.width, frame.color_type, pixels), (2, png::ColorType::Grayscale, [0, 51, 128, 255]));

    sandbox.run(&save("[[0, nan]]")).exits(1).says(&["element [0, 1] is nan"]);
    sandbox.run(&save("[1, 2]")).exits(2).says(&["[height, width]", "not [2]"]);
    assert_eq!(sandbox.read("new/p.png"), saved);
}

#[test]
fn training_matches_gradient_descent_on_the_cpu() {
    let table = std::fs::read_to_string(format!("{ROOT}/scenarios/data/samples.csv")).unwrap();
    let numbers = |text: &str| text.split(',').map(|cell| cell.trim().parse().unwrap()).collect::<Vec<f64>>();
    let rows: Vec<_> = table.lines().skip(1).map(numbers).collect();
    assert!(rows.len() >= 10_000);
    let mut model = [0.0; 3];
    for _ in 0..200 {
        let [w1, w2, bias] = model;
        for row in &rows {
            let error = (1.0 / (1.0 + f64::exp(-(w1 * row[0] + w2 * row[1] + bias))) - row[2]) / rows.len() as f64;
            model = [model[0] - error * row[0], model[1] - error * row[1], model[2] - error];
        }
    }
    let output = Sandbox::new().tickgraph(&["run", &tour("training"), "--validate", "--print", "model"]).passes();
    let got = numbers(output.stdout.lines().last().unwrap().trim_matches(['[', ']']));
    assert!((0..3).all(|weight| (got[weight] - model[weight]).abs() < 1e-4), "{got:?} is not {model:?}");
}
