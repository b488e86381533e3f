//! The planner against brute force, and the checker against commands known to race.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph_plan::*;

fn random_accesses(rng: &mut ChaCha8Rng) -> Vec<Access> {
    let count = rng.random_range(0..4);
    let mut access = |_| {
        let start = rng.random_range(0..8);
        Access::new(rng.random_range(0..4), start..rng.random_range(start..9), rng.random())
    };
    (0..count).map(&mut access).collect()
}

/// Compares byte by byte, sharing nothing with the code under test.
fn share_a_written_byte(these: &[Access], those: &[Access]) -> bool {
    these.iter().any(|a| {
        those.iter().any(|b| {
            a.resource == b.resource
                && (a.write || b.write)
                && (a.start..a.end).any(|byte| (b.start..b.end).contains(&byte))
        })
    })
}

fn work(stage: Stages, write: bool) -> Emitted {
    Emitted::Work { stage, accesses: vec![Access::new(0, 0..4, write)], unbounded: false }
}

fn barrier(from: Stages, to: Stages) -> Emitted {
    Emitted::Barrier(Barrier { from, to })
}

fn check(commands: Vec<Emitted>) -> Result<(), Race> {
    Checker::default().submit((0, 1), &[], commands)
}

#[test]
fn levels_are_the_longest_chains_and_their_barriers_suffice() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for _ in 0..500 {
        let mut leveler = Leveler::default();
        let mut placed: Vec<(usize, Vec<Access>, bool, Stages)> = Vec::new();
        for _ in 0..30 {
            let (accesses, unbounded) = (random_accesses(&mut rng), rng.random_ratio(1, 20));
            let conflicting =
                |p: &(usize, Vec<Access>, bool, Stages)| unbounded || p.2 || share_a_written_byte(&p.1, &accesses);
            let expected = placed.iter().filter(|p| conflicting(p)).map(|p| p.0 + 1).max().unwrap_or(0);
            let placement = leveler.place(&accesses, unbounded);
            assert_eq!(placement.level, expected);
            let cause = placement.cause.map(|cause| &placed[cause.work]);
            assert_eq!(cause.map_or(0, |p| p.0 + 1), expected);
            assert!(cause.is_none_or(conflicting));
            let stage = [Stages::COMPUTE, Stages::TRANSFER, Stages::INDIRECT][rng.random_range(0..3)];
            placed.push((expected, accesses, unbounded, stage));
        }

        placed.sort_by_key(|p| p.0);
        let mut placer = BarrierPlacer::default();
        let mut commands = Vec::new();
        for level in placed.chunk_by(|a, b| a.0 == b.0) {
            let stages = level.iter().fold(Stages::NONE, |all, p| all | p.3);
            commands.extend(placer.before(stages).map(Emitted::Barrier));
            commands.extend(level.iter().map(|p| Emitted::Work { stage: p.3, accesses: p.1.clone(), unbounded: p.2 }));
        }
        assert_eq!(check(commands.clone()), Ok(()));

        // Each barrier is needed, so the checker must miss none.
        for index in (0..commands.len()).filter(|&i| matches!(commands[i], Emitted::Barrier(_))) {
            let mut without = commands.clone();
            without.remove(index);
            assert!(check(without).is_err());
        }
    }
}

#[test]
fn footprints_conflict_exactly_when_their_bytes_do() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    for _ in 0..5000 {
        let these = [random_accesses(&mut rng), random_accesses(&mut rng)].concat();
        let those = random_accesses(&mut rng);
        let found = Footprint::new(these.clone(), false).conflicts_with(&Footprint::new(those.clone(), false));
        assert_eq!(found, share_a_written_byte(&these, &those));
    }
    assert!(Footprint::new([], true).conflicts_with(&Footprint::default()));
}

#[test]
fn a_chain_of_dispatches_waits_for_compute_alone() {
    let mut placer = BarrierPlacer::default();
    assert_eq!(placer.before(Stages::TRANSFER), None);
    assert_eq!(placer.before(Stages::COMPUTE), Some(Barrier { from: Stages::TRANSFER, to: Stages::COMPUTE }));
    assert_eq!(placer.before(Stages::COMPUTE), Some(Barrier { from: Stages::COMPUTE, to: Stages::COMPUTE }));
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

fn runnables(edges: &[&[usize]]) -> Vec<Runnable> {
    (0..)
        .zip(edges)
        .map(|(rank, after)| Runnable { rank, after: after.iter().map(|&earlier| (earlier, Bond::After)).collect() })
        .collect()
}

#[test]
fn the_earliest_request_whose_edges_are_met_goes_first() {
    assert_eq!(serial_order(runnables(&[&[2], &[], &[], &[]])).order, [1, 2, 0, 3]);
}

#[test]
fn a_cycle_is_reported_and_the_rest_is_ordered() {
    let outcome = serial_order(runnables(&[&[1], &[2], &[1], &[], &[4]]));
    assert_eq!(outcome, Ordered { order: vec![3, 0], cycles: vec![vec![1, 2], vec![4]] });
}

#[test]
fn the_weakest_edge_of_a_mixed_cycle_gives_way() {
    for (last_bond, order) in [(Bond::Data, [0, 1, 2]), (Bond::Preference, [2, 0, 1])] {
        let mut requests = runnables(&[&[2], &[0], &[1]]);
        (requests[1].after[0].1, requests[2].after[0].1) = (Bond::Data, last_bond);
        assert_eq!(serial_order(requests), Ordered { order: order.to_vec(), cycles: vec![] });
    }
}

#[test]
fn views_at_any_offset_get_the_level_of_their_longest_chain() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    for round in 0..200 {
        let offsets: Vec<u64> = (0..12).map(|_| rng.random::<u64>() >> (round % 64)).chain([0, u64::MAX]).collect();
        let (mut leveler, mut placed) = (Leveler::default(), Vec::<(usize, Access)>::new());
        for _ in 0..60 {
            let [a, b] = [(); 2].map(|()| offsets[rng.random_range(0..offsets.len())]);
            let access = Access::new(0, a.min(b)..a.max(b), rng.random_ratio(1, 3));
            let conflicting = placed.iter().filter(|(_, earlier)| earlier.conflicts_with(&access));
            let expected = conflicting.map(|(level, _)| level + 1).max().unwrap_or(0);
            assert_eq!(leveler.place(&[access], false).level, expected);
            placed.push((expected, access));
        }
    }
}

#[test]
fn tangled_edges_give_true_cycles_and_keep_every_edge_outside_them() {
    let mut rng = ChaCha8Rng::seed_from_u64(4);
    for round in 0..2000 {
        let bonds = &[Bond::After, Bond::Preference, Bond::Data][..1 + round % 3];
        let mut request = |rank| {
            let edges = 0..rng.random_range(0..3);
            let after = edges.map(|_| (rng.random_range(0..12), bonds[rng.random_range(0..bonds.len())])).collect();
            Runnable { rank, after }
        };
        let requests: Vec<_> = (0..12).map(&mut request).collect();
        let Ordered { order, cycles } = serial_order(requests.clone());

        let mut all = [order.clone(), cycles.concat()].concat();
        all.sort_unstable();
        assert_eq!(all, Vec::from_iter(0..12));
        for cycle in &cycles {
            let next = cycle.iter().cycle().skip(1);
            assert!(
                cycle.iter().zip(next).all(|(&member, &next)| requests[member].after.contains(&(next, Bond::After)))
            );
        }
        let reaches = |from: usize, to| {
            let step = |seen: u32, _| {
                let reached = (0..12).filter(|index| seen >> index & 1 == 1).flat_map(|index| &requests[index].after);
                reached.fold(seen, |seen, (earlier, _)| seen | 1 << earlier)
            };
            (0..12).fold(1 << from, step) >> to & 1 == 1
        };
        for (position, &later) in order.iter().enumerate() {
            let broken = requests[later].after.iter().filter(|(earlier, _)| order[position..].contains(earlier));
            assert!(broken.into_iter().all(|&(earlier, _)| bonds.len() > 1 && reaches(earlier, later)));
        }
    }
}

#[test]
fn sunk_work_keeps_every_conflict_in_order_and_adds_no_level() {
    let mut moved = 0;
    for seed in 0..300 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let work: Vec<_> = (0..20).map(|_| (random_accesses(&mut rng), rng.random_bool(0.05))).collect();
        let (mut leveler, mut sinker) = (Leveler::default(), Sinker::default());
        let earliest: Vec<_> = work.iter().map(|(accesses, alone)| leveler.place(accesses, *alone).level).collect();
        let mut levels = earliest.clone();
        for ((accesses, alone), level) in work.iter().zip(&mut levels).rev() {
            *level = sinker.latest(accesses).filter(|_| !alone && rng.random()).unwrap_or(0).max(*level);
            sinker.fix(accesses, *alone, *level);
        }
        for (later, earlier) in (0..work.len()).flat_map(|later| (0..later).map(move |earlier| (later, earlier))) {
            if work[later].1 || work[earlier].1 || share_a_written_byte(&work[later].0, &work[earlier].0) {
                assert!(levels[earlier] < levels[later], "seed {seed}");
            }
        }
        assert_eq!(levels.iter().max(), earliest.iter().max(), "seed {seed}");
        moved += levels.iter().zip(&earliest).filter(|(now, before)| now != before).count();
    }
    assert!(moved > 100, "{moved}");
}

#[test]
fn tenants_of_a_block_never_meet_and_those_of_one_size_need_the_fewest_blocks() {
    for seed in 0..300 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut tenant = |_| {
            let first = rng.random_range(0..20);
            let bytes = if seed % 2 == 0 { 64 } else { rng.random_range(1..1000) };
            Tenant { first, last: first + rng.random_range(0..5), bytes }
        };
        let tenants: Vec<_> = (0..30).map(&mut tenant).collect();
        let blocks = share(&tenants);
        let mut all = blocks.concat();
        all.sort_unstable();
        assert!(all.into_iter().eq(0..30));
        assert!(blocks.is_sorted_by_key(|block| std::cmp::Reverse(tenants[block[0]].bytes)));
        let present = |own: &[usize], level| {
            own.iter().filter(|&&i| (tenants[i].first..=tenants[i].last).contains(&level)).count()
        };
        for block in &blocks {
            assert!((0..25).all(|level| present(block, level) <= 1), "seed {seed}");
            assert!(block.iter().all(|&i| tenants[i].bytes <= tenants[block[0]].bytes), "seed {seed}");
        }
        if seed % 2 == 0 {
            assert_eq!(Some(blocks.len()), (0..25).map(|level| present(&blocks.concat(), level)).max(), "seed {seed}");
        }
    }
}

#[test]
fn small_tenants_that_stay_leave_the_large_blocks_free() {
    let stage = |n: usize| {
        [Tenant { first: 3 * n, last: 3 * n + 1, bytes: 1000 }, Tenant { first: 3 * n + 2, last: 99, bytes: 1 }]
    };
    let tenants: Vec<_> = (0..10).flat_map(stage).collect();
    assert_eq!(share(&tenants).iter().map(|block| tenants[block[0]].bytes).sum::<u64>(), 1010);
}
