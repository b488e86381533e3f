//! Loading, checking and planning a scenario, with no device. An input is its text.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::TempDir;
use tickgraph::testing::Planner;

thread_local! {
    static PLANNER: RefCell<Planner> = RefCell::new(Planner::new().unwrap());
    static FOLDER: TempDir = TempDir::new().unwrap();
}

/// Where a file goes. The folder is one level down, so that `..` is ours too.
pub(super) fn write(name: &str, contents: &[u8]) -> PathBuf {
    let folder = FOLDER.with(|folder| folder.path().join("inner"));
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(name), contents).unwrap();
    folder.join(name)
}

pub(super) fn plan(text: &[u8]) -> bool {
    PLANNER.with_borrow_mut(|planner| planner.plan(&write("s.toml", text))).is_ok()
}

/// The tour, the sample of the format, and the examples of the reference, from the repository at `root`.
pub fn seeds(root: &Path) -> Vec<Vec<u8>> {
    let files = super::files(&root.join("scenarios"), "toml").into_iter();
    let whole =
        files.chain([root.join("tests/scenarios/version_1.toml")]).map(|path| fs::read_to_string(path).unwrap());
    let reference = fs::read_to_string(root.join("docs/scenarios.md")).unwrap();
    let examples = reference.split("```toml").skip(1).filter_map(|rest| rest.split_once('\n')?.1.split("```").next());
    let is_code = |line: &&str| !line.starts_with("# ") && !line.trim_start().starts_with("//");
    let bare = |text: String| text.split_inclusive('\n').filter(is_code).collect::<String>().into_bytes();
    whole.chain(examples.map(str::to_owned)).map(bare).collect()
}

/// Panics on a finding. Says whether the scenario was accepted.
pub fn run(input: &[u8]) -> bool {
    // With no separator, and no escape to spell one, no path can leave the folder. Planning writes no file.
    let text: Vec<u8> = input.iter().map(|&byte| if b"/\\".contains(&byte) { b'*' } else { byte }).collect();
    plan(&text)
}

/// Changes a number, a quoted name or a line, which mostly leaves the text TOML.
pub fn mutate(input: &[u8], seed: u32) -> Vec<u8> {
    const NUMBERS: &str = "0 1 2 3 -1 0.5 1e39 nan inf [] [0] {} 255 65536 2147483648 4294967295 4294967296 \
        9223372036854775807 18446744073709551615 -170141183460469231731687303715884105728";
    let mut random = ChaCha8Rng::seed_from_u64(seed.into());
    let is_digit = |byte: &u8| byte.is_ascii_digit();
    let kind = random.random_range(0..4);
    let mut parts: Vec<&[u8]> = match kind {
        0 | 1 => input.chunk_by(|a, b| is_digit(a) == is_digit(b)).collect(),
        2 => input.split_inclusive(|&byte| byte == b'"').collect(),
        _ => input.split_inclusive(|&byte| byte == b'\n').collect(),
    };
    let is_candidate = |&index: &usize| match kind {
        0 | 1 => is_digit(&parts[index][0]),
        2 => index % 2 == 1,
        _ => true,
    };
    let places: Vec<_> = (0..parts.len()).filter(is_candidate).collect();
    let numbers: Vec<_> = NUMBERS.split_whitespace().collect();
    if !places.is_empty() {
        let [one, other] = [(); 2].map(|()| places[random.random_range(0..places.len())]);
        parts[one] = match kind {
            0 | 1 => numbers[random.random_range(0..numbers.len())].as_bytes(),
            3 if random.random() => b"",
            _ => parts[other],
        };
    }
    parts.concat()
}
