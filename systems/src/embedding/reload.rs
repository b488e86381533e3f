//! Reloads shaders whose files have been saved.
//!
//! A new generation of the shader is tried on copies of its algorithms, while the old one runs. Only
//! once they all have their pipelines does it take over, so no tick skips and a broken edit costs nothing.

use std::time::{Duration, Instant};

use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use tickgraph_shader::Shader;

use crate::context::Context;
use crate::error::Role;
use crate::graph::{AlgorithmNode, Graph, Linked, Linker, Step};
use crate::{Algorithm, Failed};

/// How often the files are looked at.
const INTERVAL: Duration = Duration::from_millis(100);

struct Trial {
    shader: Shader,
    generation: u64,
    /// Each algorithm, whether it works now, and its copy with the new generation.
    algorithms: Vec<(Entity, bool, AlgorithmNode)>,
}

#[derive(Default)]
pub(crate) struct Reloads {
    looked_at: Option<Instant>,
    generations: u64,
    trials: Vec<Trial>,
    /// The copies of the last trials, which keep their pipelines until the algorithms have them.
    adopted: Vec<Trial>,
}

pub(crate) fn reload(world: &mut World, mut reloads: Local<Reloads>) {
    reloads.adopted.clear();
    if reloads.looked_at.is_none_or(|then| then.elapsed() >= INTERVAL) {
        reloads.looked_at = Some(Instant::now());
        for shader in world.resource::<Context>().shaders.edited() {
            reloads.generations += 1;
            let trial = begin(world, shader, reloads.generations);
            reloads.trials.retain(|earlier| earlier.shader != trial.shader);
            reloads.trials.push(trial);
        }
    }

    let context = world.resource::<Context>();
    let is_over = |trial: &mut Trial| {
        trial.algorithms.iter().for_each(|(_, _, copy)| copy.poll(context));
        trial.algorithms.iter().all(|(_, _, copy)| copy.outcome().is_some())
    };
    for trial in reloads.trials.extract_if(.., is_over).collect::<Vec<_>>() {
        if conclude(world, &trial) {
            reloads.adopted.push(trial);
        }
    }
}

fn begin(world: &mut World, shader: Shader, generation: u64) -> Trial {
    let mut algorithms = world.query_filtered::<(Entity, &Algorithm, &Linked), Allow<Disabled>>();
    let world = &*world;
    let shaders = &world.resource::<Context>().shaders;
    let running = shaders.set_generation(&shader, generation);
    let copy = |(entity, algorithm, linked): (Entity, &Algorithm, &Linked)| {
        let node = linked.algorithm.as_ref().filter(|node| uses(node, &shader))?;
        let works = matches!(node.outcome(), Some(Ok(())));
        Some((entity, works, Linker::new(world, entity, Role::Algorithm).link_algorithm(algorithm)))
    };
    let algorithms = algorithms.iter(world).filter_map(copy).collect();
    shaders.set_generation(&shader, running);
    Trial { shader, generation, algorithms }
}

/// Adopts the new generation, unless that would break an algorithm that works.
fn conclude(world: &mut World, trial: &Trial) -> bool {
    let broken = trial.algorithms.iter().filter(|(_, works, _)| *works);
    let broken: Vec<_> = broken.filter_map(|(entity, _, copy)| Some((*entity, copy.outcome()?.err()?))).collect();
    if let Some((_, error)) = broken.first() {
        tracing::error!(target: "tickgraph", "kept the old {}: {error}", trial.shader);
        broken.into_iter().for_each(|(entity, error)| world.trigger(Failed { entity, error }));
        return false;
    }
    tracing::info!(target: "tickgraph", "reloaded {}", trial.shader);
    world.resource::<Context>().shaders.set_generation(&trial.shader, trial.generation);
    // Algorithms that were linked during the trial have the old generation too.
    let mut all = world.query_filtered::<(Entity, &Linked), Allow<Disabled>>();
    let users =
        all.iter(world).filter(|(_, linked)| linked.algorithm.as_deref().is_some_and(|node| uses(node, &trial.shader)));
    let users: Vec<_> = users.map(|(entity, _)| (entity, Role::Algorithm)).collect();
    let mut graph = world.resource_mut::<Graph>();
    graph.changed.extend(users);
    graph.has_garbage = true;
    true
}

fn uses(node: &AlgorithmNode, shader: &Shader) -> bool {
    node.steps.list.iter().any(|step| matches!(step, Step::Dispatch(dispatch) if dispatch.shader == *shader))
}
