//! The suite's own way to skip a test.

use std::process::Command;

use crate::support::skip;

/// Skips under the name of a test that `tests/skips.txt` lists.
fn run_as_child(reason: String) {
    let listed = std::thread::Builder::new().name("model::random_calls_match_a_serial_model_for_many_seeds".into());
    listed.spawn(move || skip(&reason)).unwrap().join().unwrap();
}

#[test]
fn a_skip_is_seen_and_fails_in_ci_unless_it_is_listed() {
    if let Ok(reason) = std::env::var("REASON_TO_SKIP") {
        return run_as_child(reason);
    }
    let name = std::thread::current().name().unwrap().to_owned();
    for (ci, reason, passes) in
        [("", "no reason", true), ("true", "no reason", false), ("true", "it takes minutes", true)]
    {
        let mut this_test = Command::new(std::env::current_exe().unwrap());
        let output = this_test.args(["--exact", &name]).env("CI", ci).env("REASON_TO_SKIP", reason).output().unwrap();
        let is_seen = String::from_utf8_lossy(&output.stderr).contains(&format!("many_seeds: {reason}"));
        assert!(output.status.success() == passes && (is_seen || !passes), "{output:?}");
    }
}
