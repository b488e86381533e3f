//! Scenarios as cases of `cargo test`.

use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, Once};

use libtest_mimic::{Arguments, Completion, Trial};
use tickgraph_systems::internal::is_switched_on;

use super::protocol::DEFAULT_TIMEOUT;
use super::{Conditions, Outcome, Pool, Verdict, discover, serve_if_worker};
use crate::scenario::{Setup, Validation};

/// Runs each scenario under `folder` as a case of `cargo test`. It is the whole `main` of a test with
/// `harness = false`.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     tickgraph::test_scenarios("tests/gpu")
/// }
/// ```
///
/// Cases run as under `tickgraph test`, in worker processes that are copies of the test binary. A skipped case
/// counts as ignored. `TICKGRAPH_BLESS=1` rewrites golden files, and `TICKGRAPH_PARANOID=1` reruns each case in
/// the paranoid modes. `TICKGRAPH_SANITIZE=1` and `TICKGRAPH_TRAP_NAN=1` stand for `--sanitize` and `--trap-nan`.
pub fn test_scenarios(folder: impl AsRef<Path>) -> ExitCode {
    serve_if_worker();
    let mut arguments = Arguments::from_args();
    let cases = match discover(&[folder.as_ref().to_owned()], &[]) {
        Ok(cases) => cases,
        Err(problem) => {
            eprintln!("{}", problem.render("", ""));
            return ExitCode::FAILURE;
        }
    };
    let bless = is_switched_on("TICKGRAPH_BLESS");
    let paranoid = is_switched_on("TICKGRAPH_PARANOID");
    // Cases may share a golden file.
    arguments.test_threads = if bless { Some(1) } else { arguments.test_threads.or(Some(Pool::default_size())) };
    let setup = Setup { validation: Validation::IfInstalled, ..Setup::default() }.with_checks(false, false);
    let pool = Arc::new(Pool::new(Conditions { setup, paranoid, bless, timeout: DEFAULT_TIMEOUT }));
    let trials = cases.into_iter().map(|case| {
        let pool = pool.clone();
        Trial::ignorable_test(case.name.clone(), move || match warn_once(pool.run(&case)) {
            verdict if verdict.outcome.is_bad() => Err(format!("{}{}", verdict.output, verdict.details).into()),
            verdict if verdict.outcome == Outcome::Skip => Ok(Completion::ignored_with(verdict.message)),
            _ => Ok(Completion::Completed),
        })
    });
    libtest_mimic::run(&arguments, trials.collect()).exit_code()
}

/// These tests have no summary in which to say that the validation layer did not load.
fn warn_once(verdict: Verdict) -> Verdict {
    static WARNED: Once = Once::new();
    if let Some(warning) = verdict.layer_warning() {
        WARNED.call_once(|| eprintln!("warning: {warning}"));
    }
    verdict
}
