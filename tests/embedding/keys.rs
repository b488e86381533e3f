//! Checkpoints of mirrors, whose rows find their entities by key.

use std::path::Path;

use bytemuck::{Pod, Zeroable};
use tickgraph::bevy_ecs::prelude::*;
use tickgraph::{ErrorKind, Mirror, Tensor, checkpoint};

use crate::mirrors::{Agent, age_agents};
use crate::support::{Checked, fails_with, world};
use crate::{logged, run_ticks};

/// Written by a script from the manual's description of the format. It has the agents 30, 10 and 20, in that order.
const VERSION_2: &str = "tests/embedding/version_2.safetensors";

#[derive(Component)]
struct HostId(u64);

#[derive(Component)]
struct Marked;

#[derive(Component, Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Goal(u32);

fn keyed() -> Mirror<Agent> {
    Mirror::new().named("agents").with_key(|id: &HostId| id.0)
}

/// A world with a blank agent for each of `ids`, which are mirrored.
fn world_of<const N: usize>(mirror: Mirror<Agent>, ids: [u64; N]) -> (Checked<World>, [Entity; N]) {
    let mut world = world();
    let agents = ids.map(|id| world.spawn((Agent::zeroed(), HostId(id))).id());
    world.gpu().add_mirror(mirror).unwrap();
    (world, agents)
}

fn tags<const N: usize>(world: &World, agents: [Entity; N]) -> [u32; N] {
    agents.map(|agent| world.get::<Agent>(agent).unwrap().tag)
}

fn version(path: &Path) -> String {
    let header = safetensors::SafeTensors::read_metadata(&std::fs::read(path).unwrap()).unwrap().1;
    header.metadata().as_ref().unwrap()["tickgraph.checkpoint"].clone()
}

#[test]
fn rows_return_to_their_entities_after_a_despawn_and_across_archetypes() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("state");
    let simulation = || {
        let (mut world, []) = world_of(keyed(), []);
        let goals = world.gpu().add_mirror(Mirror::<Goal>::new().with_rows_of::<Agent>().to_device()).unwrap();
        let rows = age_agents(&mut world);
        (world, rows, goals)
    };
    let (mut unbroken, mut resumed) = (simulation(), simulation());
    let agents =
        [0, 1, 2, 3].map(|id| unbroken.0.spawn((Agent { tag: id, age: 0 }, Goal(id + 100), HostId(id.into()))).id());
    run_ticks(&mut unbroken.0, 5);
    unbroken.0.despawn(agents[0]);
    checkpoint::save(&mut unbroken.0, &path).unwrap();
    assert_eq!(version(&path), "2");

    let agents = [1, 2, 3].map(|id| resumed.0.spawn((Agent::zeroed(), Goal(0), HostId(id))).id());
    resumed.0.entity_mut(agents[0]).insert(Marked);
    assert_eq!(logged(|| checkpoint::load(&mut resumed.0, &path).unwrap()), Vec::<String>::new());
    assert_eq!(tags(&resumed.0, agents), [1, 2, 3]);
    assert_eq!(agents.map(|agent| resumed.0.get::<Goal>(agent).unwrap().0), [101, 102, 103]);

    // Later entities take the same rows too, in whatever order they are spawned.
    for ((world, rows, goals), later) in [(&mut unbroken, [8, 9]), (&mut resumed, [9, 8])] {
        for id in later {
            world.spawn((Agent { tag: id, age: 0 }, Goal(id + 100), HostId(id.into())));
        }
        run_ticks(world, 2);
        let expected = [(3, 7), (1, 7), (2, 7), (8, 2), (9, 2)].map(|(tag, age)| Agent { tag, age });
        assert_eq!(world.gpu().read::<Agent>(*rows).unwrap(), expected);
        assert_eq!(world.gpu().read::<Goal>(*goals).unwrap(), [103, 101, 102, 108, 109].map(Goal));
    }
    assert_eq!(agents.map(|agent| *resumed.0.get::<Agent>(agent).unwrap()), [1, 2, 3].map(|tag| Agent { tag, age: 7 }));
}

#[test]
fn a_version_2_file_loads() {
    let (mut world, agents) = world_of(keyed(), [10, 20, 30]);
    checkpoint::load(&mut world, VERSION_2).unwrap();
    assert_eq!(tags(&world, agents), [1, 2, 3]);
    assert_eq!(world.gpu().mirrored_entities::<Agent>(), [2, 0, 1].map(|index| agents[index]));
    assert_eq!(world.gpu().clock().ticks, 12);
}

#[test]
fn without_keys_rows_load_in_order_with_a_warning() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("state");
    let (mut plain, agents) = world_of(Mirror::new(), [1, 2]);
    plain.get_mut::<Agent>(agents[1]).unwrap().tag = 5;
    checkpoint::save(&mut plain, &path).unwrap();
    assert_eq!(version(&path), "1");

    // The second has been given a name since, and finds its rows under the type path.
    for (mirror, cause) in [(Mirror::new(), "has no key"), (keyed(), "was saved with no keys")] {
        let (mut world, agents) = world_of(mirror, [1, 2]);
        let log = logged(|| checkpoint::load(&mut world, &path).unwrap());
        assert!(
            log.len() == 1 && ["WARN", "Agent`", cause, "2 rows"].iter().all(|part| log[0].contains(part)),
            "{log:?}"
        );
        run_ticks(&mut world, 1);
        assert_eq!(tags(&world, agents), [0, 5]);
    }

    let (mut world, agents) = world_of(Mirror::new().named("agents"), [10, 20, 30]);
    assert_eq!(logged(|| checkpoint::load(&mut world, VERSION_2).unwrap()).len(), 1);
    assert_eq!(tags(&world, agents), [3, 1, 2]);
}

#[test]
fn a_version_1_file_loads_into_a_mirror_and_one_row_needs_no_warning() {
    let (mut world, agents) = world_of(keyed(), [4]);
    world.spawn(Tensor::zeros::<f32>([2, 2]).named("grid"));
    let log = logged(|| checkpoint::load(&mut world, "tests/embedding/version_1.safetensors").unwrap());
    assert_eq!((tags(&world, agents), log), ([7], vec![]));
}

#[test]
fn keys_that_do_not_match_are_refused_and_change_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("state");
    let (mut world, agents) = world_of(keyed(), [10, 20, 31]);
    fails_with(checkpoint::load(&mut world, VERSION_2), &["mirror `agents`", "key 30, which no entity has"]);
    let extra = world.spawn((Agent::zeroed(), HostId(30))).id();
    fails_with(checkpoint::load(&mut world, VERSION_2), &["no row for the key 31"]);
    world.entity_mut(agents[2]).insert(HostId(30));
    fails_with(checkpoint::load(&mut world, VERSION_2), &["mirror `agents`", "both have the key 30"]);
    fails_with(checkpoint::save(&mut world, &path), &["both have the key 30"]);
    world.entity_mut(extra).remove::<HostId>();
    fails_with(checkpoint::save(&mut world, &path), &[&format!("entity {extra} has no"), "HostId"]);
    world.despawn(extra);

    let whole = std::fs::read(VERSION_2).unwrap();
    for index in 0..whole.len() {
        std::fs::write(&path, [&whole[..index], &[whole[index] ^ 1], &whole[index + 1..]].concat()).unwrap();
        assert!(matches!(checkpoint::load(&mut world, &path).unwrap_err().kind(), ErrorKind::Checkpoint { .. }));
    }
    run_ticks(&mut world, 1);
    assert_eq!((tags(&world, agents), world.gpu().mirrored_entities::<Agent>()), ([0; 3], &agents[..]));

    world.spawn(Tensor::zeros::<u64>(3).named("tickgraph.keys.agents"));
    fails_with(checkpoint::save(&mut world, &path), &["`tickgraph.keys.agents`", "kept for keys"]);
}
