//! The one way for a test to say that it cannot run here.

use std::io::Write;

const LIST: &str = include_str!("../skips.txt");

/// Reports that the rest of the current test is skipped. With `CI=true` that fails, unless `tests/skips.txt` has it.
///
/// Call it from the test's own thread, which has the test's name.
#[track_caller]
pub fn skip(reason: &str) {
    let entry = format!("{}: {reason}", std::thread::current().name().unwrap_or_default());
    let is_ci = std::env::var("CI").as_deref() == Ok("true");
    assert!(!is_ci || LIST.lines().any(|line| line == entry), "skipped in CI, and tests/skips.txt lacks `{entry}`");
    // Unlike `eprintln!`, this is not hidden when the test passes.
    std::io::stderr().write_all(format!("SKIPPED {entry}\n").as_bytes()).unwrap();
}
