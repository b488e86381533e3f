//! A scenario's entities in a world: finding them by name, and reporting those that failed.
//!
//! Every entity is in `declarations` from the moment that it is spawned. So all are despawned on drop, even if the
//! scenario was refused halfway.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};

use bevy_ecs::prelude::{Bundle, Entity, World};
use tickgraph_systems::internal::take_warnings;

use super::diagnose::shader_problem;
use crate::scenario::console::{printable, warn};
use crate::scenario::engine::engine_problem;
use crate::scenario::format::{Name, Named, Placed};
use crate::scenario::load::Job;
use crate::scenario::problem::{Cause, Problem, Result, refuse};
use crate::scenario::values::{Array, Layout};
use crate::{Clock, DType, Error, ErrorKind, Gpu, GpuWorld, Status};

/// Entities by the name that the scenario gives them.
pub type Entities = BTreeMap<String, Entity>;

/// What the steps know of a tensor. Its shape follows `resize` steps, even in a dry run that changes no entity.
#[derive(Clone)]
pub struct SpawnedTensor {
    pub entity: Entity,
    pub layout: Layout,
    pub shape: Vec<u64>,
    pub is_scratch: bool,
}

/// The entities of one job.
pub struct SpawnedScenario<'a> {
    pub job: &'a Job<'a>,
    /// Other scenarios may share it.
    pub world: &'a RefCell<World>,
    pub tensors: BTreeMap<String, SpawnedTensor>,
    pub algorithms: Entities,
    pub sequences: Entities,
    /// The tensor that has the key `clock`, and the clock as it starts.
    pub clock: Option<(Entity, Clock)>,
    /// Whether an error of the device or of the host's memory has reached it.
    pub device_failed: Cell<bool>,
    /// Each entity with the name that declares it.
    declarations: HashMap<Entity, &'a Name>,
}

impl<'a> SpawnedScenario<'a> {
    /// One with no entities yet.
    pub fn empty(job: &'a Job<'a>, world: &'a RefCell<World>) -> Self {
        let (tensors, algorithms, sequences, device_failed, declarations) = Default::default();
        Self { job, world, tensors, algorithms, sequences, clock: None, device_failed, declarations }
    }

    /// Gives an entity its description, or replaces it.
    pub fn insert(&self, entity: Entity, description: impl Bundle) {
        self.world.borrow_mut().entity_mut(entity).insert(description);
    }

    /// Spawns an empty entity for each name.
    pub(super) fn reserve<T>(&mut self, named: &'a Named<T>) -> Entities {
        let entities = named.keys().map(|name| {
            let entity = self.world.borrow_mut().spawn_empty().id();
            self.declarations.insert(entity, name);
            (name.to_string(), entity)
        });
        entities.collect()
    }

    /// The tensor, algorithm or sequence of that name.
    pub fn find_any(&self, name: &Name) -> Result<Entity> {
        let tensor = self.tensors.get(name.as_str()).map(|tensor| &tensor.entity);
        let found = [tensor, self.algorithms.get(name.as_str()), self.sequences.get(name.as_str())];
        match found.into_iter().flatten().collect::<Vec<_>>()[..] {
            [&entity] => Ok(entity),
            [] => {
                let names = self.tensors.keys().chain(self.algorithms.keys()).chain(self.sequences.keys());
                Err(Problem::unknown("name", name, names).at(name.span()))
            }
            _ => refuse!(at name.span(), "more than one tensor, algorithm or sequence is called `{name}`; rename one"),
        }
    }

    /// Waits until every entity is ready, or has failed.
    pub fn settle(&self) -> Result<()> {
        self.gpu(|gpu| gpu.settle()).map_err(|error| self.problem(&error, Cause::Fault))
    }

    /// An engine's error as a problem. What is not the device's doing has the cause `otherwise`.
    pub fn problem(&self, error: &Error, otherwise: Cause) -> Problem {
        let problem = engine_problem(error, otherwise);
        let is_of_device = matches!(error.root_cause().kind(), ErrorKind::Device(_) | ErrorKind::HostMemory(_));
        if is_of_device && problem.cause == Cause::Fault {
            self.device_failed.set(true);
        }
        problem
    }

    /// Borrows the world for one call of the engine.
    pub fn gpu<T>(&self, action: impl FnOnce(&mut Gpu) -> Result<T, Error>) -> Result<T, Error> {
        let outcome = action(&mut self.world.borrow_mut().gpu()?);
        self.show_warnings();
        outcome
    }

    /// The values of the tensor `name`, which exists. It fails if that holds structs.
    pub fn read_numbers(&self, name: &str) -> Result<Array, Error> {
        let tensor = &self.tensors[name];
        let DType::Scalar(scalar) = tensor.layout.dtype else {
            return Err(Error::invalid(format!("`{name}` holds structs, and not numbers")));
        };
        Ok(Array { scalar, shape: tensor.shape.clone(), bytes: self.gpu(|gpu| gpu.read_bytes(tensor.entity))? })
    }

    /// Shows what the engine has warned of since the last call, at the declaration of each entity.
    fn show_warnings(&self) {
        let document = self.job.document;
        for (entity, text) in take_warnings(&self.world.borrow(), |entity| self.declarations.contains_key(&entity)) {
            let line = self.declarations.get(&entity).map_or(1, |name| document.line_of(name.span.start));
            warn(printable(&format!("{}:{line}: {text}", document.path.display())));
        }
    }

    /// The name that the scenario gave an entity.
    pub fn name_of(&self, entity: Entity) -> &'a str {
        self.declarations.get(&entity).map_or("", |name| name.as_str())
    }

    /// Why the entity has failed, if it has.
    pub fn error_of(&self, entity: Entity) -> Option<Error> {
        self.world.borrow().get::<Status>(entity)?.error().cloned()
    }

    /// Refuses a scenario in which anything has failed, unless a step expects that very error.
    pub(super) fn check_statuses(&self) -> Result<()> {
        self.settle()?;
        let expected = self.job.expected_errors();
        let errors = self.declarations.keys().filter_map(|&entity| self.error_of(entity));
        let (tolerated, errors): (Vec<_>, Vec<_>) =
            errors.partition(|error| expected.iter().any(|text| mentions(error, text)));
        // What fails for the same reason as an expected error is expected too.
        let tolerated: HashSet<_> = tolerated.iter().map(|error| error.root_cause().entity()).collect();
        let causes = errors.iter().map(Error::root_cause).filter(|cause| !tolerated.contains(&cause.entity()));
        // The first in the file is shown. Missing features come last, since a mistake must not hide behind a skip.
        let first = causes.min_by_key(|cause| {
            let declaration = cause.entity().and_then(|entity| self.declarations.get(&entity));
            (self.problem(cause, Cause::Invalid).cause == Cause::Unsupported, declaration.map(|name| name.span.start))
        });
        first.map_or(Ok(()), |cause| Err(self.explain(cause)))
    }

    /// The error, at the declaration of its entity.
    fn explain(&self, error: &Error) -> Problem {
        let mut problem = self.problem(error, Cause::Invalid);
        let Some(name) = error.entity().and_then(|entity| self.declarations.get(&entity)) else { return problem };
        // A tensor or a sequence may have an algorithm's name.
        if self.algorithms.get(name.as_str()).copied() == error.entity() {
            let algorithm = &self.job.scenario.algorithms[*name];
            match error.kind() {
                ErrorKind::Shader(error) => problem = shader_problem(self.job.document, name, algorithm, error),
                ErrorKind::Interface { .. } | ErrorKind::Misaligned { .. } => {
                    problem.span = algorithm.bind.as_ref().map(Placed::span)
                }
                _ => {}
            }
        }
        problem.at(name.span())
    }
}

/// Whether the error's message holds `text`, in any letter case.
pub fn mentions(error: &Error, text: &str) -> bool {
    error.to_string().to_lowercase().contains(&text.to_lowercase())
}

impl Drop for SpawnedScenario<'_> {
    fn drop(&mut self) {
        self.show_warnings();
        let mut world = self.world.borrow_mut();
        for &entity in self.declarations.keys() {
            let _ = world.try_despawn(entity);
        }
    }
}
