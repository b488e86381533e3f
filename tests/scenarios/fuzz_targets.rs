//! The fuzz targets still build, and their seeds get far enough to be worth changing.

#[path = "../../fuzz/src/lib.rs"]
mod fuzz;

use std::path::Path;

use fuzz::{data_file, scenario, spirv};

use crate::sandbox::ROOT;

#[test]
fn modules_are_accepted_and_so_are_some_of_their_mutants() {
    let seeds = spirv::seeds(Path::new(ROOT));
    assert!(seeds.len() > 5 && seeds.iter().all(|seed| spirv::run(seed)));
    let mutants = (0..300).zip(seeds.iter().cycle()).map(|(round, seed)| spirv::mutate(seed, round));
    let accepted = mutants.filter(|mutant| spirv::run(mutant)).count();
    assert!((30..270).contains(&accepted), "{accepted}");
}

#[test]
fn data_files_are_accepted() {
    data_file::seeds(Path::new(ROOT)).iter().for_each(|seed| assert!(data_file::run(seed), "way {}", seed[0]));
}

#[test]
fn scenarios_are_accepted_unless_they_name_other_folders() {
    let seeds = scenario::seeds(Path::new(ROOT));
    let accepted = seeds.iter().rev().take(5).filter(|seed| scenario::run(seed)).count();
    assert!(accepted >= 3, "{accepted}");
    // No shape, which a mutant could make large: only a fuzzing build has small limits.
    let small = b"tensors.a.data = [1, 2]\ntensors.b.data = [3, 4]\nsequences.s.ops = [{ copy = \"a\", to = \"b\" }]\n";
    let mutants = (0..100).map(|round| scenario::mutate(small, round));
    assert!((5..95).contains(&mutants.filter(|mutant| scenario::run(mutant)).count()));
    let elsewhere = format!("tensors.t = {{ file = '{ROOT}/Cargo.toml', format = 'raw', dtype = 'u8' }}");
    assert!(!scenario::run(elsewhere.as_bytes()));
}
