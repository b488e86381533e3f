//! The Bevy plugin.

use bevy_app::{App, FixedMain, FixedUpdate};
use tickgraph::bevy_ecs::prelude::*;
use tickgraph::bevy_ecs::schedule::MultiThreadedExecutor;
use tickgraph::{GpuFailure, GpuTick, GpuWorld, Options, TickgraphPlugin};

use crate::mirrors::{Agent, age_agents};
use crate::support::Silence;

#[test]
fn it_ticks_in_the_chosen_schedule_between_systems_of_a_multi_threaded_executor() {
    let (silence, mut app) = (Silence::default(), App::new());
    app.add_plugins(TickgraphPlugin::new(Options::default().validation(&silence.0)).in_schedule(FixedUpdate).waiting());
    let spawn =
        |tag| move |mut commands: Commands| assert!(commands.spawn(Agent { tag, age: 0 }).id() != Entity::PLACEHOLDER);
    app.add_systems(FixedUpdate, (spawn(0).before(GpuTick), spawn(1).before(GpuTick), spawn(2).after(GpuTick)));
    app.edit_schedule(FixedUpdate, |schedule| {
        assert!(schedule.set_executor(MultiThreadedExecutor::new()).systems_len() > 0)
    });
    age_agents(app.world_mut());

    app.update();
    assert_eq!(app.world_mut().gpu().unwrap().stats().ticks, 0);
    (0..3).for_each(|_| app.world_mut().run_schedule(FixedMain));
    app.world_mut().gpu().unwrap().finish().unwrap();
    let mut agents: Vec<_> =
        app.world_mut().query::<&Agent>().iter(app.world()).map(|agent| (agent.tag, agent.age)).collect();
    agents.sort();
    assert_eq!(agents, [(0, 1), (0, 2), (0, 3), (1, 1), (1, 2), (1, 3), (2, 0), (2, 1), (2, 2)]);
}

#[test]
fn without_a_device_the_app_goes_on_and_can_tell_why() {
    let mut app = App::new();
    app.add_plugins(TickgraphPlugin::new(Options::default().device("abacus"))).update();
    assert!(app.world().resource::<GpuFailure>().error().to_string().contains("abacus"));
}
