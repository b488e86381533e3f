//! The disk cache, alone and under the compiler.

use std::{
    fs,
    path::{Path, PathBuf},
    thread,
    time::{Duration, SystemTime},
};

use tickgraph_shader::{Compiler, DiskCache, Shader};

const SOURCE: &str = "#version 450\n#include \"size.h\"\nlayout(local_size_x = SIZE) in;\nvoid main() {}";

fn files(dir: &Path) -> Vec<PathBuf> {
    let inside = |dir: &Path| fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    inside(dir).flat_map(|shard| inside(&shard)).collect()
}

fn only_file(dir: &Path) -> PathBuf {
    let [file] = files(dir).try_into().unwrap();
    file
}

/// Compiles as a new process would, and gives the local size and whether the cache was hit.
fn run(cache: &Path, shader: &Shader) -> (u32, bool) {
    let compiler = Compiler::new(Some(cache.to_owned()));
    let size = compiler.compile(shader).unwrap().specialize(&[]).unwrap().local_size[0];
    assert_eq!(compiler.compiled() + compiler.cache_hits(), 1);
    (size, compiler.cache_hits() == 1)
}

#[test]
fn any_damage_is_a_miss() {
    let dir = tempfile::tempdir().unwrap();
    let cache = DiskCache::new(dir.path());
    cache.put(b"key", b"contents");
    let path = only_file(dir.path());
    let whole = fs::read(&path).unwrap();

    for index in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[index] ^= 1;
        for damaged in [&flipped, &whole[..index]] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(cache.get(b"key"), None);
        }
    }
    cache.put(b"key", b"again");
    assert_eq!(cache.get(b"key").unwrap(), b"again");
}

#[test]
fn an_entry_of_another_key_is_a_miss() {
    let dirs = [(); 2].map(|()| tempfile::tempdir().unwrap());
    DiskCache::new(dirs[0].path()).put(b"one", b"1");
    DiskCache::new(dirs[1].path()).put(b"two", b"2");
    fs::copy(only_file(dirs[0].path()), only_file(dirs[1].path())).unwrap();
    assert_eq!(DiskCache::new(dirs[1].path()).get(b"two"), None);
}

#[test]
fn readers_never_see_half_a_write() {
    let dir = tempfile::tempdir().unwrap();
    thread::scope(|scope| {
        for writer in 1..=4 {
            let cache = DiskCache::new(dir.path().join("new"));
            scope.spawn(move || {
                for _ in 0..30 {
                    cache.put(b"key", &vec![writer; usize::from(writer) * 5000]);
                    let seen = cache.get(b"key").unwrap();
                    assert_eq!(seen, vec![seen[0]; usize::from(seen[0]) * 5000]);
                }
            });
        }
    });
    assert!(only_file(&dir.path().join("new")).is_file());
}

#[test]
fn a_cache_that_cannot_be_written_only_costs_time() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let shader = Shader::glsl(SOURCE).include("size.h", "#define SIZE 2");
    assert_eq!([(); 2].map(|()| run(&file.path().join("cache"), &shader)), [(2, false); 2]);
}

#[test]
fn the_key_covers_source_defines_and_includes_in_memory() {
    let dir = tempfile::tempdir().unwrap();
    let shader = |source: &str, text: &str, n: u32| Shader::glsl(source).include("size.h", text).define("N", n);
    for hit in [false, true] {
        assert_eq!(run(dir.path(), &shader(SOURCE, "#define SIZE N", 2)), (2, hit));
        assert_eq!(run(dir.path(), &shader(SOURCE, "#define SIZE N", 3)), (3, hit));
        assert_eq!(run(dir.path(), &shader(SOURCE, "#define SIZE N * 2", 3)), (6, hit));
        assert_eq!(run(dir.path(), &shader(&SOURCE.replace("SIZE", "SIZE + 1"), "#define SIZE N", 3)), (4, hit));
    }
}

#[test]
fn a_file_that_changes_or_is_shadowed_is_a_miss() {
    let dir = tempfile::tempdir().unwrap();
    let at = |name: &str| dir.path().join(name);
    fs::create_dir(at("lib")).unwrap();
    fs::write(at("main.comp"), SOURCE).unwrap();
    fs::write(at("lib/size.h"), "#include \"inner one.h\"").unwrap();
    let shader = Shader::file(at("main.comp")).include_dir(at("lib"));

    for (file, text, size) in [
        ("lib/inner one.h", "#define SIZE 2", 2),
        ("lib/inner one.h", "#define SIZE 3", 3),
        ("size.h", "#define SIZE 4", 4),
        ("main.comp", &SOURCE.replace("SIZE", "SIZE + 1"), 5),
    ] {
        fs::write(at(file), text).unwrap();
        assert_eq!([(); 2].map(|()| run(&at("cache"), &shader)), [(size, false), (size, true)], "{file}");
    }

    let cached = Compiler::new(Some(at("cache"))).compile(&shader).unwrap();
    let fresh = Compiler::new(None).compile(&shader).unwrap();
    assert_eq!((cached.id(), cached.words(), cached.files()), (fresh.id(), fresh.words(), fresh.files()));
}

#[test]
fn the_size_is_bounded_and_what_is_in_use_stays() {
    const SIZE: u64 = 2 << 20;
    let dir = tempfile::tempdir().unwrap();
    let cache = DiskCache::with_size(dir.path(), SIZE);
    cache.put(b"favourite", b"1");
    let [litter, foreign] = ["tickgraph-Ab3dEf", "notes.txt"].map(|name| only_file(dir.path()).with_file_name(name));
    for path in [&litter, &foreign] {
        fs::File::create(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    }

    for key in 0..400_u32 {
        cache.put(&key.to_le_bytes(), &[0; 20_000]);
        assert!(cache.get(&key.to_le_bytes()).is_some() && cache.get(b"favourite").is_some());
    }
    cache.put(b"too large", &vec![0; SIZE as usize]);
    let total: u64 = files(dir.path()).iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!((SIZE / 2..=SIZE).contains(&total), "{total}");
    assert_eq!((cache.get(&0_u32.to_le_bytes()), litter.exists(), foreign.exists()), (None, false, true));
}
