//! Builds the pipelines of fused groups, off the tick's thread. If that fails, a group's members run one by one.
//!
//! Building one takes thousands of times as long as a barrier, so it starts only once its work has shown that it repeats.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use rustc_hash::FxBuildHasher;
use tickgraph_plan::recipe::Recipe;
use tickgraph_shader::{Module, Shader};
use tickgraph_vulkan::{DescriptorKind, PipelineSource, Slot};

use super::{CompilerState, Job, MOST_UNUSED, Pipelines, Shaders, Slots, Variant, is_used};
use crate::{Error, Result};

/// A pipeline is built once its work has run twice, and has met this many barriers that it would have saved.
const FEWEST_BARRIERS: u64 = 64;

/// The shader of a recipe, whether or not it has been built.
pub(crate) struct FusedShader {
    recipe: Recipe,
    /// How often work has done without it, and how many barriers that has cost.
    runs: AtomicU64,
    barriers: AtomicU64,
    job: OnceLock<Job<FusedPipeline>>,
}

pub(crate) struct FusedPipeline {
    /// It is finished. Batches are made from it as from any other.
    pub variant: Job<Variant>,
    pub pipelines: Pipelines,
}

/// The shader of one call in a recipe.
#[derive(Clone)]
pub(crate) enum Source {
    Variant(Job<Variant>),
    Copy,
    Fill,
}

impl FusedShader {
    /// `None` until it has been built, or that has failed.
    pub fn outcome(&self) -> Option<&Result<FusedPipeline>> {
        self.job.get()?.get()
    }

    /// Notes a run that it would have saved some `barriers`, and says whether it is now worth building.
    pub fn count_run(&self, barriers: u64) -> bool {
        let earlier_runs = self.runs.fetch_add(1, Relaxed);
        self.barriers.fetch_add(barriers, Relaxed) + barriers >= FEWEST_BARRIERS && earlier_runs > 0
    }
}

impl Shaders {
    pub fn fused(&self, recipe: &Recipe) -> Arc<FusedShader> {
        let hash = FxBuildHasher.hash_one(recipe);
        let mut cache = self.fused.lock();
        if let Some(known) = cache.find(&hash, |known| known.recipe == *recipe) {
            return known.clone();
        }
        if cache.len().is_multiple_of(MOST_UNUSED) {
            cache.evict(MOST_UNUSED, |shader| !is_used(shader));
        }
        let (runs, barriers, job) = Default::default();
        let shader = Arc::new(FusedShader { recipe: recipe.clone(), runs, barriers, job });
        cache.insert(hash, shader.clone(), 0);
        shader
    }

    /// Starts to build `shader` from the `sources` of its calls, unless that has been done.
    pub fn build_fused(&self, shader: &FusedShader, sources: &[Source]) {
        shader.job.get_or_init(|| {
            let recipe = shader.recipe.clone();
            let sources = sources.to_vec();
            self.threads.start(Job::default(), move |state| {
                let built = build(state, &recipe, &sources);
                built.inspect_err(|error| tracing::debug!(target: "tickgraph", "a group stays unfused: {error}"))
            })
        });
    }
}

fn build(state: &CompilerState, recipe: &Recipe, sources: &[Source]) -> Result<FusedPipeline> {
    let own = |text: &str| Variant::as_written(Arc::new(state.compiler.compile(&Shader::glsl(text))?), Vec::new());
    let variants = sources.iter().map(|source| {
        let variant = match source {
            Source::Variant(job) => job.wait(),
            Source::Copy => state.copy.get_or_init(|| own(include_str!("copy.comp"))),
            Source::Fill => state.fill.get_or_init(|| own(include_str!("fill.comp"))),
        };
        variant.as_ref().map(|variant| (&*variant.module, &variant.interface)).map_err(Error::clone)
    });
    let shaders: Vec<_> = variants.try_collect()?;
    let has_memory_model = state.device.as_ref().is_none_or(|device| device.info().supports("vulkanMemoryModel"));
    let variant = Variant::as_written(Arc::new(Module::fused(recipe, &shaders, has_memory_model)?), Vec::new())?;

    let bound = (0..).zip(&recipe.slots).filter(|(_, slot)| slot.variable.is_none());
    let table = recipe.has_table.then_some((recipe.table_binding(), DescriptorKind::Storage));
    let counter = recipe.has_counter().then_some((recipe.counter_binding(), DescriptorKind::Storage));
    let bindings = bound.map(|(binding, slot)| (binding, slot.kind)).chain(table).chain(counter);
    let slots: Slots = bindings.map(|(binding, kind)| Slot { set: 0, binding, kind, count: 1 }).collect();
    let source = PipelineSource {
        module: &variant.module,
        constants: &[],
        slots: &slots,
        subgroup_size: None,
        name: "fused group",
    };
    let pipelines = Pipelines::new(state.build_pipeline(&source, false)?, slots, None);
    Ok(FusedPipeline { variant: Arc::new(Ok(variant).into()), pipelines })
}
