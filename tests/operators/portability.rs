//! The project's shaders avoid two things that work on some drivers only. lavapipe shows neither in results.

use std::fs;
use std::path::PathBuf;

use tickgraph::ops::Multiply;
use tickgraph::{Algorithm, Op};

use crate::support::manager;

const FOLDERS: [&str; 6] =
    ["shaders", "scenarios", "examples", "crates/shader/include", "crates/vulkan/src", "systems/src"];

/// Each file that may hold GLSL, with its text.
fn sources() -> Vec<(PathBuf, String)> {
    let mut pending = FOLDERS.map(|folder| PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(folder)).to_vec();
    let mut sources = Vec::new();
    while let Some(path) = pending.pop() {
        let extension = path.extension().and_then(|extension| extension.to_str());
        if path.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if matches!(extension, Some("comp" | "glsl" | "toml" | "rs")) {
            let text = fs::read_to_string(&path).unwrap();
            if extension != Some("rs") || text.contains("\"#version") {
                sources.push((path, text));
            }
        }
    }
    sources
}

fn last_word(text: &str) -> &str {
    text.trim_end().rsplit(|c: char| !c.is_alphanumeric() && !"_${}".contains(c)).next().unwrap()
}

/// The arrays whose length `text` asks for, and whose elements may be narrower than a word: macros could be any type.
fn narrow_lengths(text: &str) -> Vec<&str> {
    let measured = text.match_indices(".length()").map(|(at, _)| last_word(&text[..at]));
    let is_narrow = |name: &&str| {
        text.match_indices(&format!(" {name}[]"))
            .map(|(at, _)| last_word(&text[..at]))
            .any(|ty| ty.contains(['8', '$']) || ty.contains("16") || !ty.contains(char::is_lowercase))
    };
    measured.filter(is_narrow).collect()
}

/// The indices in `text` with a constant so large that its offset in bytes would not fit 32 bits.
fn wrapping_indices(text: &str) -> Vec<&str> {
    let indices = text.split('[').skip(1).filter_map(|rest| Some(rest.split_once(']')?.0));
    let is_huge =
        |index: &&str| ["~0", "0xffffffff", "0x7fffffff", "uint(-", "NOWHERE"].iter().any(|it| index.contains(it));
    indices.filter(is_huge).collect()
}

#[test]
fn no_shader_takes_the_length_of_a_narrow_array_or_has_an_index_that_wraps() {
    assert_eq!(
        narrow_lengths("{ T a[]; } { float16_t b[]; } { vec2 c[]; } a.length() b.length() c.length()"),
        ["a", "b"]
    );
    assert_eq!(wrapping_indices("x[mix(~0u, i, wanted)] + y[i]"), ["mix(~0u, i, wanted)"]);
    let sources = sources();
    assert!(sources.len() > 50);
    for (path, text) in &sources {
        assert_eq!((narrow_lengths(text), wrapping_indices(text)), (vec![], vec![]), "{}", path.display());
    }
}

#[test]
fn multiply_ends_with_a_view_that_ends_within_a_word() {
    let gpu = manager();
    let [x, out] = [3_u8, 7].map(|value| gpu.tensor(&[value; 8]).unwrap());
    let multiply = Algorithm::operator(Multiply).bind_all([&x, &x, &out].map(|tensor| tensor.view(0..5)));
    gpu.eval(Op::dispatch(&gpu.algorithm(multiply).unwrap())).unwrap();
    assert_eq!(out.read().unwrap(), [9, 9, 9, 9, 9, 7, 7, 7]);
}
