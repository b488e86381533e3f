//! Reloads shaders whose files have been saved.
//!
//! A new generation of the shader is tried on copies of its algorithms, while the old one runs. Only
//! once they all have their pipelines does it take over, so no tick skips and a broken edit costs nothing.

use std::time::{Duration, Instant};

use bevy_ecs::prelude::*;
use tickgraph_shader::Shader;

use crate::components::Changes;
use crate::error::Role;
use crate::link::{Descriptions, Linker};
use crate::nodes::{AlgorithmNode, Step};
use crate::shaders::Shaders;
use crate::{Algorithm, Failed};

/// How often the files are looked at.
const INTERVAL: Duration = Duration::from_millis(100);

/// A new generation of a shader, which has not taken over yet.
struct Reload {
    shader: Shader,
    generation: u64,
    /// Each algorithm, whether it works now, and its copy with the new generation.
    algorithms: Vec<(Entity, bool, AlgorithmNode)>,
}

#[derive(Default)]
pub(super) struct Reloads {
    looked_at: Option<Instant>,
    generations: u64,
    compiling: Vec<Reload>,
    /// Their copies keep the new pipelines until the algorithms have been linked to them.
    adopted: Vec<Reload>,
}

pub(super) fn reload(
    entities: Descriptions,
    mut shaders: ResMut<Shaders>,
    mut changes: ResMut<Changes>,
    mut reloads: Local<Reloads>,
    mut commands: Commands,
) {
    reloads.adopted.clear();
    if reloads.looked_at.is_none_or(|then| then.elapsed() >= INTERVAL) {
        reloads.looked_at = Some(Instant::now());
        for shader in shaders.edited() {
            reloads.generations += 1;
            reloads.compiling.retain(|earlier| earlier.shader != shader);
            let reload = begin(&mut shaders, &entities, shader, reloads.generations);
            reloads.compiling.push(reload);
        }
    }

    for mut reload in std::mem::take(&mut reloads.compiling) {
        for (_, _, copy) in &mut reload.algorithms {
            copy.poll(&entities.context, &mut shaders);
        }
        if reload.algorithms.iter().any(|(_, _, copy)| copy.outcome.is_none()) {
            reloads.compiling.push(reload);
            continue;
        }

        let working = reload.algorithms.iter().filter(|(_, works, _)| *works);
        let broken: Vec<_> =
            working.filter_map(|(entity, _, copy)| Some((*entity, copy.outcome.clone()?.err()?))).collect();
        if let Some((_, error)) = broken.first() {
            tracing::error!(target: "tickgraph", "kept the old {}: {error}", reload.shader);
            for (entity, error) in broken {
                commands.trigger(Failed { entity, error });
            }
            continue;
        }
        tracing::info!(target: "tickgraph", "reloaded {}", reload.shader);
        shaders.set_generation(&reload.shader, reload.generation);
        // Algorithms that were linked while it compiled have the old generation too.
        for (entity, ..) in users(&entities, &reload.shader) {
            changes.add(entity, Role::Algorithm);
        }
        changes.has_garbage = true;
        reloads.adopted.push(reload);
    }
}

/// Links a copy of each algorithm that uses `shader`, against its new generation.
fn begin(shaders: &mut Shaders, entities: &Descriptions, shader: Shader, generation: u64) -> Reload {
    let running = shaders.set_generation(&shader, generation);
    let mut algorithms = Vec::new();
    for (entity, algorithm, node) in users(entities, &shader) {
        let (copy, _) = Linker::new(shaders, entities, entity, Role::Algorithm).link_algorithm(algorithm, false);
        algorithms.push((entity, matches!(node.outcome, Some(Ok(()))), copy));
    }
    shaders.set_generation(&shader, running);
    Reload { shader, generation, algorithms }
}

fn users<'a>(
    entities: &'a Descriptions,
    shader: &Shader,
) -> impl Iterator<Item = (Entity, &'a Algorithm, &'a AlgorithmNode)> {
    let linked =
        entities.algorithms.iter().filter_map(|(entity, algorithm, it)| Some((entity, algorithm, it.0.as_ref()?)));
    linked.filter(|(.., node)| node.steps.list.iter().filter_map(Step::dispatch).any(|it| it.shader == *shader))
}
