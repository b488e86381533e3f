//! Ping-pong, substeps, and loops that stop on a flag.

use tickgraph::{Algorithm, Op, Sequence, Workgroups};

use crate::support::{add_one, fails_with, glsl, manager};

#[test]
fn ping_pong_is_right_for_odd_and_even_substeps_and_is_replayed() {
    for substeps in [0, 1, 4, 5] {
        let gpu = manager();
        let step = glsl(
            "layout(binding = 0) buffer A { uint a; }; layout(binding = 1) buffer B { uint b; };
             void main() { b = 3u * a + 1u; }",
        );
        let (a, b) = (gpu.zeros::<u32>(1).unwrap(), gpu.zeros::<u32>(1).unwrap());
        let step = gpu.algorithm(Algorithm::new(step).bind_all([&a, &b])).unwrap();
        let tick = Sequence::from(Op::repeat(substeps, [Op::dispatch(&step), Op::swap(&a, &b)])).download([&a]);
        let tick = gpu.sequence(tick).unwrap();
        for ticks in 1..=7 {
            tick.eval().unwrap();
            assert_eq!(
                a.read().unwrap(),
                [(0..ticks * substeps).fold(0_u32, |a, _| a.wrapping_mul(3).wrapping_add(1))]
            );
        }
        let stats = gpu.stats().unwrap();
        assert_eq!((stats.submits, stats.recordings), (7, 2 + u64::from(substeps % 2)));
    }
}

#[test]
fn a_loop_stops_on_its_flag_or_at_its_bound() {
    let gpu = manager();
    let judge = glsl(
        "layout(binding = 0) buffer Values { float values[]; }; layout(binding = 1) buffer State { uint goal; uint done; };
         void main() { done = uint(values[299] >= float(goal)); }",
    );
    let (values, state) = (gpu.zeros::<f32>(300).unwrap(), gpu.zeros::<u32>(2).unwrap());
    let add = gpu.algorithm(Algorithm::new(add_one()).bind(&values)).unwrap();
    let judge = gpu.algorithm(Algorithm::new(judge).bind(&values).bind(&state).workgroups(1)).unwrap();
    let round = [Op::dispatch(&add), Op::dispatch(&judge)];
    let count = gpu
        .sequence(Sequence::new().fill(&values, 0.0_f32).then(Op::repeat_until(state.view(1..2), 10, round)))
        .unwrap();
    for (goal, done, expected) in [(7, 0, 7.0), (3, 0, 3.0), (50, 0, 10.0), (5, 1, 0.0)] {
        state.write(&[goal, done]).unwrap();
        count.eval().unwrap();
        assert_eq!(values.read().unwrap(), [expected; 300]);
    }
}

#[test]
fn what_a_loop_cannot_skip_or_hold_is_refused() {
    let gpu = manager();
    let (flag, counts) = (gpu.zeros::<u32>(1).unwrap(), gpu.zeros::<u32>(3).unwrap());
    let (a, b) = (gpu.zeros::<f32>(1).unwrap(), gpu.zeros::<f32>(1).unwrap());
    let indirect = gpu.algorithm(Algorithm::new(add_one()).bind(&a).workgroups(Workgroups::indirect(&counts))).unwrap();
    let until = |op| gpu.eval(Op::repeat_until(&flag, 2, [op]));
    fails_with(until(Op::copy(&a, &b)), &["only scratch memory"]);
    fails_with(until(Op::swap(&a, &b)), &["must swap", "back"]);
    fails_with(until(Op::dispatch(&indirect)), &["indirect"]);
    fails_with(gpu.eval(Op::repeat_until(&counts, 2, [])), &["flag is 1 u32", "3 of u32"]);
    fails_with(gpu.eval(Op::repeat(u32::MAX, [Op::swap(&a, &b)])), &["4294967295", "1048576"]);
}
