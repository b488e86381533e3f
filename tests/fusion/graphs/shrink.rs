//! Turns a graph that differs from the model into a small one that does, and reports that.

use std::fmt::Write;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tickgraph::bevy_ecs::prelude::World;
use tickgraph::{GpuWorld, Plan};

use super::model::Model;
use super::{Action, Device, Graph, run};

/// Runs the graph, and gives its plan.
#[track_caller]
pub fn assert_matches_model(world: &mut World, graph: &Graph) -> Plan {
    let mut wrong = match run(world, graph) {
        Ok(plan) => return plan,
        Err(wrong) => wrong,
    };
    let device = Device::of(world.gpu().unwrap().device_info().unwrap());
    let mut graph = graph.clone();
    while let Some(found) = smaller_graphs(&graph)
        .into_iter()
        .filter(|smaller| smaller.is_defined(device))
        .find_map(|smaller| run(world, &smaller).err().map(|wrong| (smaller, wrong)))
    {
        (graph, wrong) = found;
    }
    let mut report = format!("seed {}, length {}, {} copies: {wrong}\n", graph.seed, graph.len, graph.copies);
    for job in &graph.jobs {
        writeln!(report, "job: {job:?}").unwrap();
        write_shaders(&mut report, job);
    }
    panic!("{report}");
}

impl Graph {
    /// Whether it has one right result on this device.
    pub fn is_defined(&self, device: Device) -> bool {
        self.jobs.iter().all(|job| {
            let mut model = Model::new(device, self.len, &mut ChaCha8Rng::seed_from_u64(0));
            job.iter().all(|action| model.try_out(action).is_ok())
        })
    }
}

fn smaller_graphs(graph: &Graph) -> Vec<Graph> {
    let mut graphs = Vec::new();
    if graph.copies > 1 {
        graphs.push(Graph { copies: 1, ..graph.clone() });
    }
    for (index, job) in graph.jobs.iter().enumerate().filter(|(_, job)| !job.is_empty()) {
        for actions in [Vec::new()].into_iter().chain(smaller_lists(job)) {
            let mut smaller = graph.clone();
            smaller.jobs[index] = actions;
            graphs.push(smaller);
        }
    }
    graphs
}

/// The list without one action, with a loop done once, or with less in a loop.
fn smaller_lists(actions: &[Action]) -> Vec<Vec<Action>> {
    let mut lists = Vec::new();
    for (index, action) in actions.iter().enumerate().rev() {
        let mut replacements = vec![Vec::new()];
        match action {
            Action::Repeat(rounds, body) => {
                replacements.push(body.clone());
                replacements.extend(smaller_lists(body).into_iter().map(|body| vec![Action::Repeat(*rounds, body)]));
            }
            Action::Until(rounds, body) => {
                // Its swaps must cancel out.
                let swaps = |body: &[Action]| body.iter().filter(|it| matches!(it, Action::Swap(..))).count();
                let bodies = smaller_lists(body).into_iter().filter(|it| !it.is_empty() && swaps(it) == swaps(body));
                replacements.push(body.clone());
                replacements.extend(bodies.map(|body| vec![Action::Until(*rounds, body)]));
            }
            _ => {}
        }
        lists.extend(replacements.iter().map(|middle| [&actions[..index], middle, &actions[index + 1..]].concat()));
    }
    lists
}

fn write_shaders(report: &mut String, actions: &[Action]) {
    for action in actions {
        match action {
            Action::Dispatch(kernel) => {
                writeln!(report, "\n// {:?} workgroups\n{}", kernel.workgroups(), kernel.glsl()).unwrap()
            }
            Action::Repeat(_, body) | Action::Until(_, body) => write_shaders(report, body),
            _ => {}
        }
    }
}
