//! The cache of SPIR-V and of the driver's pipelines, as several processes see it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::sandbox::*;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", format!("steps = [{{ run = 'main' }}, {{ expect = 'a', values = [2, 3, 4] }}]\n{ADD_ONE}"));
    sandbox
}

fn command(sandbox: &Sandbox, cache: &str) -> Command {
    let mut command = sandbox.command(&["run", "s.toml", "--validate", "--stats", "stats.json"]);
    command.env("TICKGRAPH_CACHE", cache);
    command
}

/// Whether a run found its SPIR-V, and its pipeline.
fn hits(sandbox: &Sandbox, cache: &str) -> [bool; 2] {
    assert_eq!(Output::of(&mut command(sandbox, cache)).passes().stderr, "");
    let stats = sandbox.json("stats.json");
    [stats["compiled_shaders"] == 0, stats["cached_pipelines"] == 1]
}

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

#[test]
fn processes_fill_one_cache_together() {
    let sandbox = sandbox();
    let runs = [(); 3].map(|()| command(&sandbox, "cache").spawn().unwrap());
    assert!(runs.map(|mut run| run.wait().unwrap().success()) == [true; 3]);
    assert_eq!(hits(&sandbox, "cache"), [true; 2]);
}

#[test]
fn a_corrupt_or_foreign_entry_is_a_miss_and_is_mended() {
    let sandbox = sandbox();
    assert_eq!(hits(&sandbox, "cache"), [false; 2]);
    let damages: [fn(Vec<u8>) -> Vec<u8>; 3] = [
        |entry| [&entry[..entry.len() - 1], &[!entry[entry.len() - 1]]].concat(),
        |entry| [b"tickgraph cache 2", entry.strip_prefix(b"tickgraph cache 1").unwrap()].concat(),
        |_| b"Another program's file.".to_vec(),
    ];
    for damage in damages {
        for file in files(&sandbox.path("cache")) {
            fs::write(&file, damage(fs::read(&file).unwrap())).unwrap();
        }
        assert_eq!(hits(&sandbox, "cache"), [false; 2]);
    }
    assert_eq!(hits(&sandbox, "cache"), [true; 2]);

    for file in files(&sandbox.path("cache")) {
        fs::remove_file(&file).and_then(|()| fs::create_dir(&file)).unwrap();
    }
    assert_eq!(hits(&sandbox, "cache"), [false; 2]);
    assert_eq!(files(&sandbox.path("cache")), [] as [PathBuf; 0]);
}

#[test]
fn a_cache_below_a_file_is_a_miss() {
    let sandbox = sandbox();
    assert_eq!([(); 2].map(|()| hits(&sandbox, "s.toml/cache")), [[false; 2]; 2]);
}
