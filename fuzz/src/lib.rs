//! What the fuzz targets do with an input, and the inputs that they start from.
//!
//! The main workspace's tests include this file and run every seed, which keeps it in step with the code.

pub mod data_file;
pub mod scenario;
pub mod spirv;

use std::fs;
use std::path::{Path, PathBuf};

/// Writes a target's seeds to `corpus/TARGET`, where cargo-fuzz looks.
#[allow(dead_code, reason = "the tests keep the seeds in memory")]
pub fn plant(target: &str, seeds: fn(&Path) -> Vec<Vec<u8>>) {
    let fuzz = Path::new(env!("CARGO_MANIFEST_DIR"));
    let corpus = fuzz.join("corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (index, seed) in seeds(&fuzz.join("..")).iter().enumerate() {
        fs::write(corpus.join(format!("seed-{index}")), seed).unwrap();
    }
}

/// Copies as much of `mutant` as there is `room` for, and says how much.
#[allow(dead_code, reason = "the tests have no such bound")]
pub fn overwrite(room: &mut [u8], mutant: &[u8]) -> usize {
    let size = mutant.len().min(room.len());
    room[..size].copy_from_slice(&mutant[..size]);
    size
}

/// The files in `folder` that have `extension`, in order.
fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = all.filter(|path| path.extension().is_some_and(|own| own == extension)).collect();
    files.sort();
    files
}
