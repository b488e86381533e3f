//! Loading, checking and planning a scenario, with no device. An input is its text.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};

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
