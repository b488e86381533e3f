//! Work that is put off.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph_plan::*;

use crate::{levels_of, random_accesses, reads, share_a_written_byte, transfer, writes};

const LARGE: u64 = 1 << 20;

fn delayed(work: &[Work], scratch: &[(u64, u64)], saves_scratch: bool) -> Vec<usize> {
    let mut placements = level(work, true);
    delay(work, &scratch.iter().copied().collect(), &mut placements, saves_scratch);
    levels_of(&placements)
}

#[test]
fn delayed_work_keeps_every_conflict_in_order_and_adds_no_level() {
    let mut moved = 0;
    for seed in 0..300 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let work: Vec<_> = (0..20).map(|_| transfer(&random_accesses(&mut rng), rng.random_bool(0.05))).collect();
        let earliest = levels_of(&level(&work, true));
        let levels = delayed(&work, &[(0, LARGE), (1, LARGE), (2, 2 * LARGE)], true);
        for (later, earlier) in (0..work.len()).flat_map(|later| (0..later).map(move |earlier| (later, earlier))) {
            let [a, b] = [&work[later], &work[earlier]];
            if a.is_alone || b.is_alone || share_a_written_byte(&a.accesses, &b.accesses) {
                assert!(levels[earlier] < levels[later], "seed {seed}");
            }
        }
        assert_eq!(levels.iter().max(), earliest.iter().max(), "seed {seed}");
        moved += levels.iter().zip(&earliest).filter(|(now, before)| now != before).count();
    }
    assert!(moved > 100, "{moved}");
}

#[test]
fn only_the_fill_of_a_large_scratch_tensor_waits_until_it_is_needed() {
    let chain = || transfer(&[writes(1)], false);
    let work = [transfer(&[writes(0)], false), chain(), chain(), chain(), transfer(&[reads(0), writes(1)], false)];
    assert_eq!(delayed(&work, &[(0, LARGE)], true), [2, 0, 1, 2, 3]);
    for (scratch, saves_scratch) in [(&[(0, LARGE)][..], false), (&[(0, LARGE - 1)], true), (&[], true)] {
        assert_eq!(delayed(&work, scratch, saves_scratch), [0, 0, 1, 2, 3]);
    }
}

#[test]
fn the_last_downloads_share_a_level() {
    let download = |resource| Work { kind: Kind::Download, ..transfer(&[reads(resource)], false) };
    let work = [download(2), transfer(&[writes(0)], false), download(1), download(0)];
    assert_eq!(delayed(&work, &[], true), [0, 0, 1, 1]);
}
