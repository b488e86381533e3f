//! Levels, the serial order, and the checks that guard them.

use tickgraph::bevy_ecs::prelude::{Entity, World};
use tickgraph::{
    Algorithm, Barriers, ErrorKind, EveryTick, GpuWorld, Op, Options, Plan, Sequence, Status, Tensor, View,
};

use crate::support::{add_one, fails_with, glsl, manager_with, world, world_with};

fn names(plan: &Plan) -> Vec<Vec<&str>> {
    plan.levels.iter().map(|level| level.ops.iter().map(|op| op.name.as_str()).collect()).collect()
}

/// A sequence that appends `digit` to the decimal number in `tensor`.
fn appender(world: &mut World, tensor: Entity, digit: u32) -> Sequence {
    let append = glsl(
        "layout(binding = 0) buffer Number { uint number; };
         layout(push_constant) uniform Digit { uint digit; };
         void main() { number = 10u * number + digit; }",
    );
    Sequence::new().dispatch(world.spawn(Algorithm::new(append).bind(tensor).push("digit", digit)).id())
}

fn spawn_appenders<const N: usize>(world: &mut World) -> (Entity, [Entity; N]) {
    let number = world.spawn(Tensor::zeros::<u32>(1)).id();
    let spawn = |index| {
        let sequence = appender(world, number, index as u32 + 1).named(format!("s{}", index + 1));
        world.spawn(sequence).id()
    };
    (number, std::array::from_fn(spawn))
}

fn put_after(world: &mut World, later: Entity, earlier: Entity) {
    let sequence = world.get::<Sequence>(later).unwrap().clone();
    world.entity_mut(later).insert(sequence.after(earlier));
}

fn number_after_tick(world: &mut World, number: Entity) -> u32 {
    let mut gpu = world.gpu().unwrap();
    gpu.tick_waiting().unwrap();
    gpu.read(number).unwrap()[0]
}

#[test]
fn readers_share_a_level_though_nothing_says_readonly() {
    let mut world = world_with(Options::default().without_device());
    let copy = glsl(
        "layout(binding = 0) buffer A { float a[]; };
         layout(binding = 1) buffer B { float b[]; };
         void main() { b[0] = a[0]; }",
    );
    let [x, y, z] = ["x", "y", "z"].map(|name| world.spawn(Tensor::zeros::<f32>(1).named(name)).id());
    let sequences = [("xy", x, y), ("xz", x, z), ("yx", y, x)].map(|(name, from, to)| {
        let algorithm = world.spawn(Algorithm::new(copy.clone()).bind_all([from, to]).named(name)).id();
        world.spawn(Sequence::new().dispatch(algorithm)).id()
    });
    let plan = world.gpu().plan(sequences).unwrap();
    assert_eq!(names(&plan), [vec!["xy", "xz"], vec!["yx"]]);
    let barrier = plan.levels[1].barrier.as_ref().unwrap();
    assert_eq!((barrier.tensor.as_deref(), &*barrier.earlier.name, &*barrier.later.name), (Some("x"), "xz", "yx"));
}

#[test]
fn independent_chains_merge_into_the_levels_of_one() {
    let gpu = manager_with(Options::default());
    let tensors: Vec<_> = (0..20).map(|_| gpu.zeros::<f32>(4).unwrap()).collect();
    let chain = |tensor| {
        let add = gpu.algorithm(Algorithm::new(add_one()).bind(tensor)).unwrap();
        gpu.sequence(std::iter::repeat_n(Op::dispatch(&add), 5).collect::<Sequence>()).unwrap()
    };
    let chains: Vec<_> = tensors.iter().map(chain).collect();
    gpu.finish().unwrap();
    let before = gpu.stats().unwrap();
    gpu.eval_all(&chains).unwrap();
    let after = gpu.stats().unwrap();
    assert_eq!((after.barriers - before.barriers, after.dispatches, after.submits - before.submits), (4, 5, 1));
    assert!(tensors.iter().all(|tensor| tensor.read().unwrap() == [5.0; 4]));
}

#[test]
fn disjoint_views_do_not_order_each_other() {
    let mut world = world();
    let tensor = world.spawn(Tensor::zeros::<f32>(192)).id();
    let ops = [("low", 0..64), ("high", 64..192), ("middle", 64..128)].map(|(name, range)| {
        Op::dispatch(world.spawn(Algorithm::new(add_one()).bind(View::new(tensor, range)).named(name)).id())
    });
    let sequence = world.spawn(Sequence::from_iter(ops)).id();
    assert_eq!(names(&world.gpu().plan([sequence]).unwrap()), [vec!["low", "high"], vec!["middle"]]);
    world.gpu().run(sequence).unwrap();
    assert_eq!(world.gpu().read::<f32>(tensor).unwrap(), [[1.0; 64], [2.0; 64], [1.0; 64]].concat());
}

#[test]
fn the_earliest_request_whose_edges_are_met_runs_first() {
    let mut world = world();
    let (number, [s1, s2, s3, s4]) = spawn_appenders(&mut world);
    put_after(&mut world, s3, s1);
    for sequence in [s3, s4, s1, s2] {
        world.gpu().run(sequence).unwrap();
    }
    assert_eq!(number_after_tick(&mut world, number), 4132);
}

#[test]
fn an_every_tick_sequence_counts_from_when_it_was_enabled() {
    let mut world = world();
    let (number, [s1, s2, s3]) = spawn_appenders(&mut world);
    world.entity_mut(s3).insert(EveryTick);
    world.gpu().run(s2).unwrap();
    world.entity_mut(s1).insert(EveryTick);
    assert_eq!(number_after_tick(&mut world, number), 321);
    world.gpu().run(s2).unwrap();
    assert_eq!(number_after_tick(&mut world, number), 321_312);
}

#[test]
fn writes_keep_their_place_among_runs_and_precede_every_tick_runs() {
    let mut world = world();
    let (number, [s1, s2]) = spawn_appenders(&mut world);
    let first = world.spawn(Tensor::zeros::<u32>(1)).id();
    let keep = world.spawn(Sequence::new().copy(number, first)).id();
    world.entity_mut(s2).insert(EveryTick);
    let mut gpu = world.gpu();
    gpu.write(number, &[7_u32]).unwrap();
    gpu.run(s1).unwrap();
    gpu.run(keep).unwrap();
    gpu.write(number, &[9_u32]).unwrap();
    assert_eq!(number_after_tick(&mut world, number), 92);
    assert_eq!(world.gpu().read::<u32>(first).unwrap(), [71]);
    assert_eq!(world.gpu().stats().submits, 3, "the tick, and two reads");
}

#[test]
fn a_cycle_fails_its_members_and_their_followers_alone() {
    let mut world = world();
    let (number, [s1, s2, s3, s4]) = spawn_appenders(&mut world);
    for (later, earlier) in [(s1, s2), (s2, s1), (s3, s2)] {
        put_after(&mut world, later, earlier);
    }
    let tickets = [s1, s2, s3, s4].map(|sequence| world.gpu().run(sequence).unwrap());
    assert_eq!(number_after_tick(&mut world, number), 4);
    let error = fails_with(tickets[0].outcome().unwrap(), &["cycle", "`s1`", "`s2`"]);
    assert!(matches!(error.kind(), ErrorKind::Cycle { members } if members.len() == 2));
    fails_with(tickets[2].outcome().unwrap(), &["sequence `s3`: sequence `s2`", "cycle"]);
    assert!(world.get::<Status>(s1).unwrap().error().is_some());

    world.despawn(s2);
    world.gpu().run(s1).unwrap();
    assert_eq!(number_after_tick(&mut world, number), 41);
    assert!(world.get::<Status>(s1).unwrap().is_ready());
}

#[test]
fn a_long_cycle_and_the_long_chain_behind_it_get_short_errors() {
    let mut world = world();
    let sequences: Vec<_> = (0..20_000).map(|_| world.spawn_empty().id()).collect();
    for (index, &sequence) in sequences.iter().enumerate() {
        let earlier = sequences[index.checked_sub(1).unwrap_or(999)];
        world.entity_mut(sequence).insert(Sequence::new().named(format!("s{index}")).after(earlier));
    }
    let tickets: Vec<_> = sequences.iter().map(|&sequence| world.gpu().run(sequence).unwrap()).collect();
    world.gpu().tick_waiting().unwrap();
    let last = tickets[19_999].outcome().unwrap();
    let error = fails_with(last, &["sequence `s19999`: sequence `s19998`", "cycle", "968 more"]);
    assert!(error.to_string().len() < 2000);
}

#[test]
fn every_run_of_a_sequence_follows_every_run_of_the_one_that_it_is_after() {
    let mut world = world();
    let (number, [s1, s2, s3]) = spawn_appenders(&mut world);
    put_after(&mut world, s1, s2);
    for sequence in [s1, s2, s3, s1, s2, s3] {
        world.gpu().run(sequence).unwrap();
    }
    assert_eq!(number_after_tick(&mut world, number), 232_113);

    put_after(&mut world, s2, s1);
    let tickets = [s1, s2, s1, s2, s3].map(|sequence| world.gpu().run(sequence).unwrap());
    assert_eq!(number_after_tick(&mut world, number), 2_321_133);
    tickets[..4].iter().for_each(|ticket| _ = fails_with(ticket.outcome().unwrap(), &["cycle", "`s1`", "`s2`"]));
}

/// The messages from running a write and then a `readonly` read of one tensor.
fn messages_of_a_write_and_a_read(barriers: Barriers) -> Vec<String> {
    let gpu = manager_with(Options::default().barriers(barriers));
    let (written, out) = (gpu.zeros::<f32>(4).unwrap(), gpu.zeros::<f32>(4).unwrap());
    gpu.finish().unwrap();
    let write = glsl("layout(binding = 0) writeonly buffer A { float a[]; }; void main() { a[0] = 1.0; }");
    let read = glsl(
        "layout(binding = 0) readonly buffer A { float a[]; };
         layout(binding = 1) writeonly buffer B { float b[]; };
         void main() { b[0] = a[0]; }",
    );
    let write = gpu.algorithm(Algorithm::new(write).bind(&written)).unwrap();
    let read = gpu.algorithm(Algorithm::new(read).bind_all([&written, &out])).unwrap();
    gpu.eval(Sequence::new().dispatch(&write).dispatch(&read)).unwrap();
    gpu.silence.0.take()
}

#[test]
fn the_validation_layer_and_the_checker_both_notice_a_missing_barrier() {
    assert_eq!(messages_of_a_write_and_a_read(Barriers::Fewest), Vec::<String>::new());
    let messages = messages_of_a_write_and_a_read(Barriers::None);
    assert!(messages.iter().any(|message| message.contains("SYNC-HAZARD-READ")), "{messages:?}");
    assert!(messages.iter().any(|message| message.starts_with("order checker")), "{messages:?}");
}

#[test]
#[should_panic(expected = "order checker")]
fn a_message_fails_the_test_that_caused_it() {
    let gpu = manager_with(Options::default().barriers(Barriers::None));
    let tensor = gpu.zeros::<f32>(4).unwrap();
    let add = gpu.algorithm(Algorithm::new(add_one()).bind(&tensor)).unwrap();
    gpu.finish().unwrap();
    gpu.eval(Sequence::new().dispatch(&add).dispatch(&add)).unwrap();
}

#[test]
fn a_write_stays_behind_a_run_that_is_after_an_every_tick_sequence() {
    let mut world = world();
    let (number, [every, once]) = spawn_appenders(&mut world);
    let kept = world.spawn(Tensor::zeros::<u32>(1)).id();
    let keeping = world.get::<Sequence>(once).unwrap().clone().copy(number, kept).after(every);
    world.entity_mut(once).insert(keeping);
    world.entity_mut(every).insert(EveryTick);
    world.gpu().run(once).unwrap();
    world.gpu().write(number, &[9_u32]).unwrap();
    assert_eq!((number_after_tick(&mut world, number), world.gpu().read::<u32>(kept).unwrap()[0]), (9, 12));
}

#[test]
fn validation_messages_know_tensors_by_their_names() {
    let gpu = manager_with(Options::default().barriers(Barriers::None));
    let large = gpu.add_tensor::<u32>(Tensor::zeros::<u32>(1 << 18).named("heights")).unwrap();
    gpu.finish().unwrap();
    gpu.eval(Sequence::new().fill(&large, 1_u32).fill(&large, 2_u32)).unwrap();
    let messages = gpu.silence.0.take();
    assert!(messages.iter().any(|message| message.contains("tensor `heights`")), "{messages:?}");
}
