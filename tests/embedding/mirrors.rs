//! Mirrored components.

use std::collections::BTreeMap;

use bytemuck::{Pod, Zeroable};
use rand::seq::IteratorRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph::bevy_ecs::entity_disabling::Disabled;
use tickgraph::bevy_ecs::prelude::*;
use tickgraph::{Algorithm, EveryTick, GpuWorld, Mirror, Readback, ReadbackArrived, Sequence, Tensor};

use crate::support::{glsl, world};
use crate::{Heard, run_ticks};

#[derive(Component, Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Agent {
    pub tag: u32,
    pub age: u32,
}

/// Mirrors agents, and ages each by 1 in every tick.
pub fn age_agents(world: &mut World) -> Entity {
    let age = glsl(
        "struct Agent { uint tag; uint age; }; layout(binding = 0) buffer Agents { Agent agents[]; };
         void main() { agents[gl_WorkGroupID.x].age++; }",
    );
    let rows = world.gpu().unwrap().mirror::<Agent>().unwrap();
    let age = world.spawn(Algorithm::new(age).bind(rows)).id();
    world.spawn((Sequence::new().dispatch(age), EveryTick));
    rows
}

#[test]
fn results_reach_the_right_entities_whatever_happens_while_ticks_are_in_flight() {
    let mut world = world();
    let early = world.spawn(Agent { tag: 0, age: 0 }).id();
    let rows = age_agents(&mut world);
    let (mut rng, mut model) = (ChaCha8Rng::seed_from_u64(6), BTreeMap::from([(early, Agent { tag: 0, age: 0 })]));
    for tick in 0..150 {
        for _ in 0..rng.random_range(0..5) {
            let (someone, fresh) =
                (model.keys().copied().choose(&mut rng), Agent { tag: rng.random(), age: rng.random_range(0..100) });
            match (rng.random_range(if tick / 25 % 2 == 0 { 0..6 } else { 2..8 }), someone) {
                (0..3, _) | (_, None) => _ = model.insert(world.spawn(fresh).id(), fresh),
                (3, Some(entity)) => {
                    (*world.get_mut(entity).unwrap(), *model.get_mut(&entity).unwrap()) = (fresh, fresh)
                }
                (4, Some(entity)) => {
                    _ = model.insert(world.entity_mut(entity).remove::<Agent>().insert(fresh).id(), fresh)
                }
                (5, Some(entity)) => _ = model.remove(&world.entity_mut(entity).remove::<Agent>().id()),
                (_, Some(entity)) => assert!(world.despawn(entity) && model.remove(&entity).is_some()),
            }
        }
        world.gpu().tick_waiting().unwrap();
        model.values_mut().for_each(|agent| agent.age += 1);
        assert!(
            model.iter().all(|(&entity, agent)| world.get::<Agent>(entity).unwrap().tag == agent.tag),
            "tick {tick}"
        );
        if tick % 7 == 0 {
            world.gpu().finish().unwrap();
            assert!(model.iter().all(|(&entity, agent)| world.get(entity) == Some(agent)), "tick {tick}");
            let by_row: Vec<_> = world.gpu().mirrored_entities::<Agent>().iter().map(|entity| model[entity]).collect();
            assert_eq!(world.gpu().read::<Agent>(rows).unwrap(), by_row);
        }
    }
}

#[test]
fn only_changed_rows_go_up_and_the_host_wins_when_both_wrote() {
    let mut world = world();
    age_agents(&mut world);
    let agents: Vec<_> = (0..100).map(|tag| world.spawn(Agent { tag, age: 0 }).id()).collect();
    run_ticks(&mut world, 3);
    world.gpu().tick_waiting().unwrap();
    world.get_mut::<Agent>(agents[40]).unwrap().age = 1000;
    world.gpu().finish().unwrap();
    assert_eq!([39, 40].map(|index| world.get::<Agent>(agents[index]).unwrap().age), [4, 1000]);
    run_ticks(&mut world, 1);
    assert_eq!([39, 40].map(|index| world.get::<Agent>(agents[index]).unwrap().age), [5, 1001]);
    assert_eq!(world.gpu().stats().bytes_uploaded, 800 + 8);
}

#[test]
fn a_mirror_has_its_rows_before_the_first_tick() {
    let mut world = world();
    let [first, second] = [1, 2].map(|tag| Agent { tag, age: 0 });
    let early = world.spawn(first).id();
    let rows = world.gpu().mirror::<Agent>().unwrap();
    assert_eq!(world.gpu().read::<Agent>(rows).unwrap(), [first]);
    let late = world.spawn(second).id();
    assert_eq!(world.gpu().mirrored_row::<Agent>(late), None);
    assert_eq!(world.gpu().mirror::<Agent>().unwrap(), rows);
    assert_eq!(world.gpu().read::<Agent>(rows).unwrap(), [first, second]);
    assert_eq!([early, late].map(|entity| world.gpu().mirrored_row::<Agent>(entity)), [Some(0), Some(1)]);
}

#[test]
fn a_mirror_to_the_device_sends_changes_and_fetches_nothing() {
    let mut world = world();
    let agents: Vec<_> = (0..1000).map(|tag| world.spawn(Agent { tag, age: 0 }).id()).collect();
    world.gpu().add_mirror(Mirror::<Agent>::new().to_device()).unwrap();
    let rows = age_agents(&mut world);
    run_ticks(&mut world, 3);
    world.entity_mut(agents[999]).insert((Disabled, Agent { tag: 999, age: 50 }));
    world.get_mut::<Agent>(agents[300]).unwrap().age = 100;
    run_ticks(&mut world, 2);

    let stats = world.gpu().stats();
    assert_eq!((stats.bytes_uploaded, stats.bytes_downloaded), (8000 + 16, 0));
    let on_device = world.gpu().read::<Agent>(rows).unwrap();
    assert_eq!([0, 300, 999].map(|row| on_device[row].age), [5, 102, 52]);
    assert_eq!([0, 300, 999].map(|row| world.get::<Agent>(agents[row]).unwrap().age), [0, 100, 50]);
}

#[test]
fn a_mirror_to_the_host_sends_only_the_first_value() {
    let mut world = world();
    world.gpu().add_mirror(Mirror::<Agent>::new().to_host()).unwrap();
    age_agents(&mut world);
    let [edited, renewed] = [1, 2].map(|tag| world.spawn(Agent { tag, age: 10 }).id());
    world.gpu().tick_waiting().unwrap();
    world.get_mut::<Agent>(edited).unwrap().age = 1000;
    world.entity_mut(renewed).remove::<Agent>().insert(Agent { tag: 3, age: 500 });
    let ages = |world: &World| [edited, renewed].map(|entity| world.get::<Agent>(entity).unwrap().age);
    world.gpu().finish().unwrap();
    assert_eq!(ages(&world), [11, 500]);
    run_ticks(&mut world, 2);
    assert_eq!((ages(&world), world.gpu().stats().bytes_uploaded), ([13, 502], 16 + 8));
}

#[test]
fn changes_to_a_component_in_a_sparse_set_go_up() {
    #[derive(Component, Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
    #[component(storage = "SparseSet")]
    #[repr(C)]
    struct Sparse(u32);

    let mut world = world();
    let entities = [1, 2, 3].map(|value| world.spawn(Sparse(value)).id());
    let rows = world.gpu().add_mirror(Mirror::<Sparse>::new().to_device()).unwrap();
    world.get_mut::<Sparse>(entities[1]).unwrap().0 = 20;
    run_ticks(&mut world, 2);
    assert_eq!(world.gpu().read::<Sparse>(rows).unwrap(), [1, 20, 3].map(Sparse));
    assert_eq!(world.gpu().stats().bytes_uploaded, 12 + 4);
}

#[test]
fn a_shaders_result_leads_to_its_entity_though_rows_have_moved() {
    let mut world = world();
    let find = glsl(
        "layout(binding = 0) buffer Found { uint found; }; layout(binding = 1) buffer Agents { uvec2 agents[]; };
         void main() { for (uint row = 0; row < agents.length(); row++) if (agents[row].x == 7) found = row; }",
    );
    let agents = [5, 6, 7].map(|tag| world.spawn(Agent { tag, age: 0 }).id());
    let rows = world.gpu().mirror::<Agent>().unwrap();
    let found = world.spawn(Tensor::zeros::<u32>(1)).id();
    let find = world.spawn(Algorithm::new(find).bind_all([found, rows])).id();
    world.spawn((Sequence::new().dispatch(find), EveryTick));
    world.spawn(Readback::every(1, found));
    let heard = Heard::new(&mut world, |arrived: &ReadbackArrived| {
        let row = arrived.values::<u32>().ok()?[0] as usize;
        Some((row, arrived.mirrored_entities::<Agent>()[row]))
    });

    world.gpu().tick_waiting().unwrap();
    world.despawn(agents[0]);
    world.gpu().mirror::<Agent>().unwrap();
    run_ticks(&mut world, 1);
    assert_eq!(heard.take().into_iter().flatten().collect::<Vec<_>>(), [(2, agents[2]), (0, agents[2])]);
}
