//! Sorting by edges, and cycles.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph_plan::*;

fn vertices(edges: &[&[usize]]) -> Vec<Vertex> {
    (0..)
        .zip(edges)
        .map(|(rank, after)| Vertex { rank, after: after.iter().map(|&earlier| (earlier, EdgeKind::After)).collect() })
        .collect()
}

#[test]
fn the_earliest_request_whose_edges_are_met_goes_first() {
    assert_eq!(toposort(vertices(&[&[2], &[], &[], &[]])).order, [1, 2, 0, 3]);
}

#[test]
fn a_cycle_is_reported_and_the_rest_is_ordered() {
    let outcome = toposort(vertices(&[&[1], &[2], &[1], &[], &[4]]));
    assert_eq!(outcome, Sorted { order: vec![3, 0], cycles: vec![vec![1, 2], vec![4]] });
}

#[test]
fn the_weakest_edge_of_a_mixed_cycle_gives_way() {
    for (last_kind, order) in [(EdgeKind::Data, [0, 1, 2]), (EdgeKind::Preference, [2, 0, 1])] {
        let mut requests = vertices(&[&[2], &[0], &[1]]);
        (requests[1].after[0].1, requests[2].after[0].1) = (EdgeKind::Data, last_kind);
        assert_eq!(toposort(requests), Sorted { order: order.to_vec(), cycles: vec![] });
    }
}

#[test]
fn tangled_edges_give_true_cycles_and_keep_every_edge_outside_them() {
    let mut rng = ChaCha8Rng::seed_from_u64(4);
    for round in 0..2000 {
        let kinds = &[EdgeKind::After, EdgeKind::Preference, EdgeKind::Data][..1 + round % 3];
        let mut request = |rank| {
            let edges = 0..rng.random_range(0..3);
            let after = edges.map(|_| (rng.random_range(0..12), kinds[rng.random_range(0..kinds.len())])).collect();
            Vertex { rank, after }
        };
        let requests: Vec<_> = (0..12).map(&mut request).collect();
        let Sorted { order, cycles } = toposort(requests.clone());

        let mut all = [order.clone(), cycles.concat()].concat();
        all.sort_unstable();
        assert_eq!(all, Vec::from_iter(0..12));
        for cycle in &cycles {
            let next = cycle.iter().cycle().skip(1);
            assert!(
                cycle
                    .iter()
                    .zip(next)
                    .all(|(&member, &next)| requests[member].after.contains(&(next, EdgeKind::After)))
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
            assert!(broken.into_iter().all(|&(earlier, _)| kinds.len() > 1 && reaches(earlier, later)));
        }
    }
}
