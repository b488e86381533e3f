//! `test --paranoid`: which reruns a passing case gets, and what each is compared with.

use crate::Fusion;
use crate::scenario::ParanoidMode::{BarrierAfterEverything, EverythingBatched, Fused, PoisonedScratch, Unfused};
use crate::scenario::{Observations, ParanoidMode, Problem, Result};

/// Fails if a rerun fails, or gives other values than it should. The `usual` run was made with this `fusion`.
pub fn check_reruns(
    usual: &Observations,
    fusion: Fusion,
    mut rerun: impl FnMut(ParanoidMode) -> Result<Observations>,
) -> Result<()> {
    let mut rerun = |mode: ParanoidMode| rerun(mode).map_err(|problem| mode.explain(problem));
    // The usual run fuses whenever a pipeline happens to arrive, so it is no measure for an exact comparison.
    let unfused = if fusion == Fusion::Off { None } else { Some(rerun(Unfused)?) };
    for mode in [PoisonedScratch, BarrierAfterEverything, EverythingBatched] {
        rerun(mode)?.check_same_as(unfused.as_ref().unwrap_or(usual)).map_err(|problem| mode.explain(problem))?;
    }
    // Fusion comes last. Four unfused runs have agreed by now, so it is not blamed for results that vary anyway.
    let Some(unfused) = unfused else { return Ok(()) };
    for fused in [&rerun(Fused)?, usual] {
        fused.check_close_to(&unfused).map_err(|problem| Fused.explain(problem))?;
    }
    Ok(())
}

/// If the `sanitized` run of a case has found a bug, puts that in place of the guesses at why a rerun failed.
pub fn with_finding(mut problem: Problem, sanitized: Result<()>) -> Problem {
    let Some(found) = sanitized.err().filter(|found| found.is_finding) else { return problem };
    if let Some(first_guess) = problem.notes.iter().position(|note| ParanoidMode::starts_guesses(note)) {
        problem.notes.truncate(first_guess);
    }
    problem.note(format!("the usual run passed, but --sanitize shows the likely cause: {}", found.message))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The reruns that are made if those in `failing` fail, and the message.
    fn reruns(fusion: Fusion, failing: &[ParanoidMode]) -> (Vec<ParanoidMode>, Option<String>) {
        let mut modes = Vec::new();
        let outcome = check_reruns(&Observations::default(), fusion, |mode| {
            modes.push(mode);
            if failing.contains(&mode) { Err(Problem::fault("wrong")) } else { Ok(Observations::default()) }
        });
        (modes, outcome.err().map(|problem| problem.message))
    }

    #[test]
    fn fusion_is_blamed_only_once_the_unfused_runs_agree() {
        assert_eq!(reruns(Fusion::Auto, &[Fused]).1.unwrap(), "with fusion: wrong");
        assert!(!reruns(Fusion::Auto, &[Fused, EverythingBatched]).0.contains(&Fused));
    }

    #[test]
    fn with_fusion_off_the_usual_run_is_the_unfused_one() {
        assert_eq!(reruns(Fusion::Off, &[]), (vec![PoisonedScratch, BarrierAfterEverything, EverythingBatched], None));
    }
}
