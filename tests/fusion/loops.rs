//! Loops are fused whole, and do as many rounds as they would unfused.

use tickgraph::{Algorithm, Dispatch, FusionKind, Op, Sequence};

use crate::devices::{fused, manager, world};
use crate::graphs::{Action, Combine, Graph, Index, Kernel, Slot, Term, assert_matches_model};
use crate::support::{add_one, glsl};

#[test]
fn a_long_repeat_is_one_dispatch() {
    let gpu = manager(fused());
    let values = gpu.zeros::<f32>(256).unwrap();
    let add = gpu.algorithm(Algorithm::new(add_one()).bind(&values)).unwrap();
    gpu.sequence(Op::repeat(1000, [Op::dispatch(&add)])).unwrap().eval().unwrap();
    assert_eq!((values.read().unwrap(), gpu.stats().unwrap().dispatches), (vec![1000.0; 256], 1));
}

#[test]
fn each_round_that_is_written_out_keeps_its_push_constants_and_workgroups() {
    let gpu = manager(fused());
    let shader = glsl(
        "layout(local_size_x = 64) in;
         layout(binding = 0) buffer Values { uint values[]; };
         layout(push_constant) uniform Pushed { uint salt; };
         void main() { values[gl_GlobalInvocationID.x] = values[gl_GlobalInvocationID.x] * 3u + salt; }",
    );
    for most_groups in [4, 128] {
        let values = gpu.zeros::<u32>(u64::from(64 * most_groups)).unwrap();
        let mix = gpu.algorithm(Algorithm::new(shader.clone()).bind(&values).push("salt", 0)).unwrap();
        let mut expected = vec![0_u32; values.len() as usize];
        let mut sequence = Sequence::new();
        for round in 0..100 {
            let groups = if round < 90 { most_groups } else { most_groups - round % 5 };
            sequence = sequence.dispatch(Dispatch::new(&mix).push("salt", round).workgroups(groups));
            for value in &mut expected[..64 * groups as usize] {
                *value = value.wrapping_mul(3).wrapping_add(round);
            }
        }
        gpu.sequence(sequence).unwrap().eval().unwrap();
        assert!(values.read().unwrap() == expected, "{most_groups} workgroups");
    }
    assert!(gpu.stats().unwrap().dispatches < 30);
}

#[test]
fn an_odd_number_of_swaps_lasts_beyond_the_run() {
    let mut world = world(fused());
    for (len, index) in [(500, Index::Rotated), (9000, Index::Own)] {
        for rounds in [6, 7] {
            let step = Kernel::plain(Slot::B.whole(len), Slot::A.whole(len)).with(|it| it.source.index = index);
            let repeat = Action::Repeat(rounds, vec![Action::Dispatch(step), Action::Swap(Slot::A, Slot::B)]);
            assert_eq!(assert_matches_model(&mut world, &Graph::of_one_job(len, [repeat])).fused_levels, 1);
        }
    }
}

#[test]
fn a_small_loop_with_a_flag_is_one_workgroup_and_stops_in_the_same_round() {
    const LEN: u32 = 500;
    let mut world = world(fused());
    let step = Kernel::plain(Slot::Scratch.whole(LEN), Slot::A.whole(LEN)).with(|it| it.source.index = Index::Reversed);
    let back =
        Kernel::plain(Slot::A.whole(LEN), Slot::Scratch.whole(LEN)).with(|it| it.term = Term::Scalar(Slot::Total));
    let sum = Action::Reduce { combine: Combine::Sum, x: Slot::Scratch.whole(LEN), out: Slot::Total.whole(1) };
    // It stops after one round, after a few, and at its limit. With the flag set from the start, it does nothing.
    for (flag, period) in [(0, 1), (0, 7), (0, 1_000_003), (1, 7)] {
        // A round in which the flag is set still runs to its end.
        let round =
            vec![Action::Dispatch(step.clone()), Action::Count(period), sum.clone(), Action::Dispatch(back.clone())];
        let graph = Graph::of_one_job(LEN, [Action::Fill(Slot::Flag.whole(1), flag), Action::Until(20, round)]);
        // The copies stop in different rounds.
        let plan = assert_matches_model(&mut world, &Graph { copies: 5, ..graph });
        assert!(plan.fused.iter().any(|group| group.kind == FusionKind::OneWorkgroup));
        assert!(plan.fused_levels <= 2, "{} levels", plan.fused_levels);
    }
}
