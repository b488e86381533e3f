//! The order checker.

use tickgraph_plan::*;

fn work(stage: Stages, write: bool) -> Emitted {
    Emitted::Work { stage, accesses: vec![Access::new(0, 0..4, write)], unbounded: false }
}

fn barrier(from: Stages, to: Stages) -> Emitted {
    Emitted::Barrier(Barrier { from, to })
}

pub fn check(commands: Vec<Emitted>) -> Result<(), Race> {
    Checker::default().submit((0, 1), &[], commands)
}

#[test]
fn the_checker_refuses_a_barrier_between_the_wrong_stages() {
    let (copy, read) = (work(Stages::TRANSFER, true), work(Stages::COMPUTE, false));
    let with = |from, to| check(vec![copy.clone(), barrier(from, to), read.clone()]);
    assert!(with(Stages::TRANSFER, Stages::COMPUTE).is_ok());
    assert!(with(Stages::COMPUTE, Stages::COMPUTE).is_err());
    assert!(with(Stages::TRANSFER, Stages::TRANSFER).is_err());
}

#[test]
fn the_checker_looks_across_submissions_and_queues() {
    let write = || vec![work(Stages::COMPUTE, true)];
    let after_one = || {
        let mut checker = Checker::default();
        checker.submit((0, 1), &[], write()).unwrap();
        checker
    };
    let guarded = || [vec![barrier(Stages::ALL, Stages::ALL)], write()].concat();
    assert!(after_one().submit((0, 2), &[], write()).is_err());
    assert!(after_one().submit((0, 2), &[], guarded()).is_ok());
    assert!(after_one().submit((1, 1), &[], guarded()).is_err());
    assert!(after_one().submit((1, 1), &[(0, 1)], write()).is_ok());

    let mut through_another_queue = after_one();
    through_another_queue.submit((1, 1), &[(0, 1)], vec![]).unwrap();
    assert!(through_another_queue.submit((2, 1), &[(1, 1)], write()).is_ok());

    let mut finished = after_one();
    finished.completed(0, 1);
    assert!(finished.submit((0, 2), &[], write()).is_ok());
}
