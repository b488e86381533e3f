//! Levels, and the barriers between them.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph_plan::*;

use crate::checker::check;
use crate::{levels_of, random_accesses, reads, share_a_written_byte, transfer, writes};

#[test]
fn levels_are_the_longest_chains_and_their_barriers_suffice() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for _ in 0..500 {
        let all: Vec<_> = (0..30).map(|_| transfer(&random_accesses(&mut rng), rng.random_ratio(1, 20))).collect();
        let mut placed: Vec<(usize, Vec<Access>, bool, Stages)> = Vec::new();
        for (piece, placement) in all.iter().zip(level(&all, true)) {
            let (accesses, unbounded) = (piece.accesses.to_vec(), piece.is_alone);
            let conflicting =
                |p: &(usize, Vec<Access>, bool, Stages)| unbounded || p.2 || share_a_written_byte(&p.1, &accesses);
            let expected = placed.iter().filter(|p| conflicting(p)).map(|p| p.0 + 1).max().unwrap_or(0);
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
fn views_at_any_offset_get_the_level_of_their_longest_chain() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    for round in 0..200 {
        let offsets: Vec<u64> = (0..12).map(|_| rng.random::<u64>() >> (round % 64)).chain([0, u64::MAX]).collect();
        let mut placed = Vec::<(usize, Access)>::new();
        for _ in 0..60 {
            let [a, b] = [(); 2].map(|()| offsets[rng.random_range(0..offsets.len())]);
            let access = Access::new(0, a.min(b)..a.max(b), rng.random_ratio(1, 3));
            let conflicting = placed.iter().filter(|(_, earlier)| earlier.conflicts_with(&access));
            let expected = conflicting.map(|(level, _)| level + 1).max().unwrap_or(0);
            placed.push((expected, access));
        }
        let all: Vec<_> = placed.iter().map(|&(_, access)| transfer(&[access], false)).collect();
        assert!(levels_of(&level(&all, true)).into_iter().eq(placed.iter().map(|&(level, _)| level)));
    }
}

#[test]
fn a_chain_of_dispatches_waits_for_compute_alone() {
    let mut placer = BarrierPlacer::default();
    assert_eq!(placer.before(Stages::TRANSFER), None);
    assert_eq!(placer.before(Stages::COMPUTE), Some(Barrier { from: Stages::TRANSFER, to: Stages::COMPUTE }));
    assert_eq!(placer.before(Stages::COMPUTE), Some(Barrier { from: Stages::COMPUTE, to: Stages::COMPUTE }));
}

#[test]
fn switched_off_it_gives_each_piece_a_level() {
    let work = [writes(0), writes(1), reads(0)].map(|access| transfer(&[access], false));
    assert_eq!(levels_of(&level(&work, true)), [0, 0, 1]);
    assert_eq!(levels_of(&level(&work, false)), [0, 1, 2]);
}
