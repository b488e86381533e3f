//! Cycles of `after` edges.

use tickgraph::bevy_ecs::prelude::{Entity, World};
use tickgraph::{ErrorKind, Sequence};

use crate::fixtures::{Counter, Failures};
use crate::support::{fails_with, failure, manager, world};

fn put_after(world: &mut World, later: Counter, earlier: &[Counter]) {
    let sequence = Sequence::new().dispatch(later.add);
    world.entity_mut(later.sequence).insert(earlier.iter().fold(sequence, |it, earlier| it.after(earlier.sequence)));
}

fn members(world: &World, sequence: Entity) -> Vec<String> {
    let Err(error) = failure(world, sequence) else { return Vec::new() };
    let ErrorKind::Cycle { members } = error.kind() else { panic!("{error}") };
    let mut members = members.clone();
    members.sort();
    members
}

#[test]
fn a_cycle_is_refused_before_any_run_with_its_members_who_recover_when_it_is_broken() {
    let mut world = world();
    let failures = Failures::of(&mut world);
    let [a, b, c, behind, own] = ["a", "b", "c", "behind", "own"].map(|name| Counter::new(&mut world, name));
    for (later, earlier) in [(a, b), (b, c), (behind, a)] {
        put_after(&mut world, later, &[earlier]);
    }
    world.gpu().settle().unwrap();
    put_after(&mut world, c, &[a]);
    put_after(&mut world, own, &[own]);
    world.gpu().settle().unwrap();
    for member in [a, b, c] {
        assert_eq!(members(&world, member.sequence), ["a", "b", "c"].map(|name| format!("sequence `count {name}`")));
        fails_with(member.count(&mut world), &["cycle"]);
    }
    assert_eq!(members(&world, own.sequence), ["sequence `count own`"]);
    assert_eq!((behind.count(&mut world).unwrap(), failures.take().len()), (1.0, 4));

    put_after(&mut world, b, &[]);
    assert_eq!([a, b, c].map(|member| member.count(&mut world).unwrap()), [1.0; 3]);
    put_after(&mut world, b, &[behind]);
    fails_with(a.count(&mut world), &["cycle", "`count a`", "`count b`", "`count behind`"]);
    world.despawn(behind.sequence);
    assert_eq!([a, b, c].map(|member| member.count(&mut world).unwrap()), [2.0; 3]);
}

#[test]
fn runs_that_make_a_cycle_only_as_they_were_asked_for_are_refused_in_their_tick() {
    let mut world = world();
    let [a, b] = ["a", "b"].map(|name| Counter::new(&mut world, name));
    let tickets = [(a, b), (b, a)].map(|(later, earlier)| {
        put_after(&mut world, earlier, &[]);
        put_after(&mut world, later, &[earlier]);
        world.gpu().run(later.sequence).unwrap()
    });
    for ticket in &tickets {
        fails_with(world.gpu().wait(ticket), &["cycle", "`count a`", "`count b`"]);
    }
    assert_eq!([a, b].map(|counter| counter.count(&mut world).unwrap()), [1.0; 2]);
}

#[test]
fn a_manager_refuses_the_edge_that_closes_a_cycle_and_changes_nothing() {
    let gpu = manager();
    let first = gpu.sequence(Sequence::new().named("first")).unwrap();
    let second = gpu.sequence(Sequence::new().after(&first).named("second")).unwrap();
    fails_with(first.update(|it| it.after(&second)), &["cycle", "`first`", "`second`"]);
    gpu.eval_all([&second, &first]).unwrap();
}
