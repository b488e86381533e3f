//! Scratch tensors that take turns in memory.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph_plan::*;

use crate::{transfer, writes};

/// The positions of the tensors in each block, for work that uses each tensor in its first level and in its last.
fn blocks(tensors: &[Lifetime], shares: bool) -> Vec<Vec<usize>> {
    let uses = (0..).zip(tensors).flat_map(|(resource, tensor)| [(resource, tensor.last), (resource, tensor.first)]);
    let (work, placements): (Vec<_>, Vec<_>) =
        uses.map(|(resource, level)| (transfer(&[writes(resource)], false), Placement { level, cause: None })).unzip();
    let sizes = (0..).zip(tensors.iter().map(|tensor| tensor.bytes)).collect();
    let position = |found: Lifetime| {
        assert_eq!(Lifetime { resource: 0, ..found }, tensors[found.resource as usize]);
        found.resource as usize
    };
    let blocks = share_scratch(&work, &sizes, &placements, shares);
    blocks.into_iter().map(|block| block.into_iter().map(position).collect()).collect()
}

#[test]
fn tensors_of_a_block_never_meet_and_those_of_one_size_need_the_fewest_blocks() {
    for seed in 0..300 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut tensor = |_| {
            let first = rng.random_range(0..20);
            let bytes = if seed % 2 == 0 { 64 } else { rng.random_range(1..1000) };
            Lifetime { resource: 0, first, last: first + rng.random_range(0..5), bytes }
        };
        let tensors: Vec<_> = (0..30).map(&mut tensor).collect();
        let blocks = blocks(&tensors, true);
        let mut all = blocks.concat();
        all.sort_unstable();
        assert!(all.into_iter().eq(0..30));
        assert!(blocks.is_sorted_by_key(|block| std::cmp::Reverse(tensors[block[0]].bytes)));
        let present = |own: &[usize], level| {
            own.iter().filter(|&&i| (tensors[i].first..=tensors[i].last).contains(&level)).count()
        };
        for block in &blocks {
            assert!((0..25).all(|level| present(block, level) <= 1), "seed {seed}");
            assert!(block.iter().all(|&i| tensors[i].bytes <= tensors[block[0]].bytes), "seed {seed}");
        }
        if seed % 2 == 0 {
            assert_eq!(Some(blocks.len()), (0..25).map(|level| present(&blocks.concat(), level)).max(), "seed {seed}");
        }
    }
}

#[test]
fn small_tensors_that_stay_leave_the_large_blocks_free() {
    let stage = |n: usize| {
        [
            Lifetime { resource: 0, first: 3 * n, last: 3 * n + 1, bytes: 1000 },
            Lifetime { resource: 0, first: 3 * n + 2, last: 99, bytes: 1 },
        ]
    };
    let tensors: Vec<_> = (0..10).flat_map(stage).collect();
    assert_eq!(blocks(&tensors, true).iter().map(|block| tensors[block[0]].bytes).sum::<u64>(), 1010);
}

#[test]
fn switched_off_it_gives_each_tensor_a_block() {
    let tensors = [0, 1].map(|level| Lifetime { resource: 0, first: level, last: level, bytes: 8 });
    assert_eq!(blocks(&tensors, true), [[0, 1]]);
    assert_eq!(blocks(&tensors, false), [[0], [1]]);
}
