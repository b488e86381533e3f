//! Fused groups are batched like any dispatch.

use tickgraph::{Algorithm, Op};

use crate::devices::{fused, manager};
use crate::support::glsl;

const SEQUENCES: u32 = 12;
const ROUNDS: u32 = 9;

/// Each sequence has its own data and push constant, and a length of `len(nth)`.
fn assert_one_dispatch(source_index: &str, from: fn(usize, usize) -> usize, len: fn(u32) -> u32) {
    let gpu = manager(fused());
    let shader = glsl(&format!(
        "layout(local_size_x = 64) in;
         layout(binding = 0) buffer Next {{ uint next[]; }};
         layout(binding = 1) buffer Now {{ uint now[]; }};
         layout(push_constant) uniform Pushed {{ uint salt; }};
         void main() {{
             uint i = gl_GlobalInvocationID.x, len = next.length();
             if (i < len) next[i] = now[{source_index}] * 3u + salt;
         }}"
    ));
    let first = |nth: u32| (nth..nth + len(nth)).collect::<Vec<u32>>();
    let mut tensors = Vec::new();
    let mut sequences = Vec::new();
    for nth in 0..SEQUENCES {
        let [now, next] = [(); 2].map(|()| gpu.tensor(&first(nth)).unwrap());
        let step = gpu.algorithm(Algorithm::new(shader.clone()).bind_all([&next, &now]).push("salt", nth)).unwrap();
        sequences.push(gpu.sequence(Op::repeat(ROUNDS, [Op::dispatch(&step), Op::swap(&now, &next)])).unwrap());
        tensors.push(now);
    }

    gpu.eval_all(&sequences).unwrap();
    gpu.eval_all(&sequences).unwrap();
    for (tensor, nth) in tensors.iter().zip(0..) {
        let step =
            |now: Vec<u32>| (0..now.len()).map(|i| now[from(i, now.len())].wrapping_mul(3).wrapping_add(nth)).collect();
        let expected = (0..2 * ROUNDS).fold(first(nth), |now, _| step(now));
        assert!(tensor.read().unwrap() == expected, "sequence {nth}");
    }
    let batched: Vec<_> = gpu.plan(&sequences).unwrap().fused.iter().map(|group| group.batched).collect();
    assert_eq!((gpu.stats().unwrap().dispatches, batched), (2, vec![SEQUENCES as usize; SEQUENCES as usize]));
}

#[test]
fn groups_of_one_workgroup_from_many_sequences_become_one_dispatch() {
    assert_one_dispatch("(i + 65u) % len", |i, len| (i + 65) % len, |_| 300);
}

#[test]
fn own_element_groups_from_many_sequences_become_one_dispatch() {
    assert_one_dispatch("i", |i, _| i, |_| 6000);
}

#[test]
fn the_instances_of_a_batch_keep_their_own_lengths() {
    assert_one_dispatch("(i + 65u) % len", |i, len| (i + 65) % len, |nth| 300 + nth);
}
