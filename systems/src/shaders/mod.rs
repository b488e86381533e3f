//! Modules and pipelines: shared between algorithms, and built off the tick's thread.
//!
//! Asking for one never blocks. It gives a [`Job`], which a compiler thread fills in. A job that has failed is not
//! given out again, so asking again retries.

mod batched;
mod fused;
mod instrumented;
mod threads;
mod watched;

use std::hash::BuildHasher;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub(crate) use batched::{BatchJob, BatchedPipeline};
use bevy_ecs::prelude::Resource;
pub(crate) use fused::{FusedPipeline, FusedShader, Source};
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
pub(crate) use threads::Progress;
use threads::{CompilerState, CompilerThreads};
use tickgraph_plan::Descriptors;
use tickgraph_shader::{
    Arrangement, Checks, Coverage, Estimator, Fusable, Interface, Key, Module, Probes, Shader, Value,
    compiles_constants_in,
};
use tickgraph_vulkan::{DescriptorKind, DeviceKind, GATHER_SHADER, Pipeline, PipelineSource, Slot};

use crate::cache::Cache;
use crate::context::Context;
use crate::{Result, Stats};

/// Unused variants and pipelines are kept up to this many, since churn asks for them again.
const MOST_UNUSED: usize = 256;

/// A result that a compiler thread fills in.
pub(crate) type Job<T> = Arc<OnceLock<Result<T>>>;
pub(crate) type Slots = SmallVec<[Slot; 4]>;
type Constants = Vec<(Key, Value)>;
/// A module's id, the bytes of its constants, and the rest.
type PipelineKey = (u128, Vec<(u32, Vec<u8>)>, PipelineSettings);

/// What a pipeline is made from, beside its shader.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct PipelineSettings {
    pub slots: Slots,
    pub subgroup_size: Option<u32>,
    pub checks: Option<Checks>,
}

/// A shader with its specialization constants.
pub(crate) struct Variant {
    /// What its pipelines are made from. If it can be fused, its arithmetic is pinned.
    pub module: Arc<Module>,
    pub interface: Interface,
    constants: Constants,
    pub coverage: Coverage,
    /// What fusion must know of it, or what it does that rules fusion out.
    pub fusable: Result<Fusable, &'static str>,
    pub estimator: Estimator,
    /// If its arithmetic has been pinned, the variant from before that. It is finished.
    pub as_written: Option<Job<Variant>>,
}

/// A variant's pipeline for one dispatch, and those for batches.
pub(crate) struct Pipelines {
    /// No others ever have it.
    pub id: u64,
    /// `None` in a world with no device.
    pub plain: Option<Arc<Pipeline>>,
    pub slots: Slots,
    pub subgroup_size: Option<u32>,
    pub descriptors: Descriptors,
    /// If `plain` has checks in it, what they need. Their bindings are not among the `slots`.
    pub probes: Option<Probes>,
    /// By capacity and arrangement, as far as they have been asked for.
    batched: Mutex<Vec<((u16, Arrangement), BatchJob)>>,
}

/// Each job stands beside its description, under the hash of that, so that looking one up copies nothing.
type Jobs<Description, T> = Cache<u64, (Description, Job<T>)>;

#[derive(Resource)]
pub(crate) struct Shaders {
    threads: CompilerThreads,
    /// By shader, how often that has been reloaded, and the constants that are compiled into it.
    modules: FxHashMap<(Shader, u64, Constants), Job<Arc<Module>>>,
    variants: Jobs<(Shader, u64, Constants), Variant>,
    pipelines: Jobs<PipelineKey, Pipelines>,
    /// By the hash of their recipes.
    fused: Mutex<Cache<u64, Arc<FusedShader>>>,
}

impl Variant {
    fn as_written(module: Arc<Module>, constants: Constants) -> Result<Self> {
        let constants = if module.has_constants_compiled_in() { Vec::new() } else { constants };
        let interface = module.specialize(&constants)?;
        let estimator = module.estimator(&interface);
        let coverage = module.coverage(&interface);
        // While fusion is on, a variant as written is run for no other reason.
        let fusable = Err("computes for so long that a barrier costs it next to nothing");
        Ok(Self { module, interface, constants, coverage, fusable, estimator, as_written: None })
    }

    /// Pins the arithmetic of a shader that can be fused, so that its results do not depend on whether it is.
    fn prepared_for_fusion(self, contracts: bool) -> Self {
        let fusable = self.module.fusable(&self.interface);
        match fusable.is_ok().then(|| self.module.pinned(contracts)) {
            Some(Ok(Some(pinned))) => Self {
                module: Arc::new(pinned),
                interface: self.interface.clone(),
                constants: self.constants.clone(),
                fusable,
                coverage: self.coverage.clone(),
                estimator: self.estimator.clone(),
                as_written: Some(Arc::new(Ok(self).into())),
            },
            Some(Err(_)) => Self { fusable: Err("has float arithmetic that cannot be made `precise`"), ..self },
            _ => Self { fusable, ..self },
        }
    }
}

impl Pipelines {
    fn new(plain: Option<Arc<Pipeline>>, slots: Slots, subgroup_size: Option<u32>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let [storage, uniform, images] = [DescriptorKind::Storage, DescriptorKind::Uniform, DescriptorKind::Image]
            .map(|kind| slots.iter().filter(|slot| slot.kind == kind).count() as u32);
        let descriptors = Descriptors { storage, uniform, images };
        let id = NEXT_ID.fetch_add(1, Relaxed);
        Self { id, plain, slots, subgroup_size, descriptors, probes: None, batched: Mutex::default() }
    }
}

impl Shaders {
    pub fn new(context: &Context) -> Self {
        let threads = CompilerThreads::new(context);
        let (modules, variants, pipelines, fused) = Default::default();
        Self { threads, modules, variants, pipelines, fused }
    }

    /// Builds the pipeline that gathers transfers, here and now. It is left out of the statistics.
    pub fn gather_pipeline(&self) -> Result<Option<Arc<Pipeline>>> {
        let module = self.state().compiler.compile(&Shader::glsl(GATHER_SHADER).label("gather.comp"))?;
        self.state().build_pipeline(
            &PipelineSource { module: &module, constants: &[], slots: &[], subgroup_size: None, name: "gather" },
            false,
        )
    }

    /// `rereads_files` says to look first whether the shader's files have changed.
    pub fn variant(&mut self, shader: &Shader, constants: &[(Key, Value)], rereads_files: bool) -> Job<Variant> {
        let generation = self.state().watched.lock().generation(shader, rereads_files);
        let wanted = (shader, generation, constants);
        let hash = FxBuildHasher.hash_one(wanted);
        if let Some(job) = find(&mut self.variants, hash, |known| (&known.0, known.1, &known.2[..]) == wanted) {
            return job;
        }

        let job = Job::default();
        self.variants.insert(hash, ((shader.clone(), generation, constants.to_vec()), job.clone()), 0);
        self.state().watched.lock().keep_for(shader, &job);
        let compiled_in = if compiles_constants_in(shader) { constants.to_vec() } else { Vec::new() };
        let module = self.modules.entry((shader.clone(), generation, compiled_in)).or_default();
        if has_failed(module) {
            *module = Job::default();
        }
        let module = module.clone();
        let shader = shader.clone();
        let constants = constants.to_vec();
        self.threads.start(job, move |state| {
            let module = module.get_or_init(|| state.compile(&shader, &constants)).clone()?;
            let variant = Variant::as_written(module, constants)?;
            // A software driver gains nothing from multiply-adds.
            let contracts = state.device.as_ref().is_none_or(|device| device.info().kind != DeviceKind::Cpu);
            Ok(if state.may_fuse { variant.prepared_for_fusion(contracts) } else { variant })
        })
    }

    /// The pipelines for `variant`, which is what `source` has finished with. `name` is for debuggers.
    pub fn pipelines(
        &mut self,
        source: &Job<Variant>,
        variant: &Variant,
        settings: PipelineSettings,
        name: &dyn ToString,
        is_counted: bool,
    ) -> Job<Pipelines> {
        let wanted = (variant.module.id(), &variant.interface.constants, &settings);
        let hash = FxBuildHasher.hash_one(wanted);
        if let Some(job) = find(&mut self.pipelines, hash, |known| (known.0, &known.1, &known.2) == wanted) {
            return job;
        }

        let job = Job::default();
        self.pipelines.insert(hash, ((wanted.0, wanted.1.clone(), settings.clone()), job.clone()), 0);
        let source = source.clone();
        let name = name.to_string();
        self.threads.start(job, move |state| {
            let variant @ Variant { module, constants, .. } = source.wait().as_ref().map_err(Clone::clone)?;
            let PipelineSettings { slots, subgroup_size, checks } = settings;
            if let Some(checks) = &checks {
                return instrumented::build(state, variant, slots, subgroup_size, checks, &name);
            }
            let source = PipelineSource { module, constants, slots: &slots, subgroup_size, name: &name };
            Ok(Pipelines::new(state.build_pipeline(&source, is_counted)?, slots, subgroup_size))
        })
    }

    /// The shaders whose files have been saved since the last call.
    pub fn edited(&self) -> Vec<Shader> {
        self.state().watched.lock().edited()
    }

    /// Makes `shader` stand for another reading of its files, and gives the one that it stood for.
    pub fn set_generation(&self, shader: &Shader, generation: u64) -> u64 {
        self.state().watched.lock().set_generation(shader, generation)
    }

    /// The files that the compiled shaders were read from, with those that they include.
    pub fn files(&self) -> Vec<PathBuf> {
        let modules = self.modules.values().filter_map(finished);
        modules.flat_map(|module| module.files()).cloned().collect()
    }

    pub fn progress(&self) -> &Arc<Progress> {
        &self.state().progress
    }

    pub fn add_counts(&self, stats: Stats) -> Stats {
        Stats {
            pipelines: self.state().pipelines.load(Relaxed),
            cached_pipelines: self.state().cached_pipelines.load(Relaxed),
            compiled_shaders: self.state().compiler.compiled(),
            ..stats
        }
    }

    /// Forgets what no algorithm uses: the oldest if there is much of it, and at once what has failed or came from a
    /// file, which may have changed by the time it is asked for again.
    pub fn trim(&mut self) {
        let is_lasting = |variant: &Variant| variant.module.files().is_empty();
        self.variants.retain(|(_, job)| is_used(job) || finished(job).is_some_and(is_lasting));
        self.variants.evict(MOST_UNUSED, |(_, job)| !is_used(job));
        self.pipelines.retain(|(_, job)| is_used(job) || finished(job).is_some());
        self.pipelines.evict(MOST_UNUSED, |(_, job)| !is_used(job));
        self.fused.get_mut().evict(MOST_UNUSED, |shader| !is_used(shader));
        self.modules.retain(|_, job| job.get().is_none() || finished(job).is_some_and(is_used));
        self.state().watched.lock().forget_unused();
    }

    #[cfg(feature = "testing")]
    pub fn len(&self) -> usize {
        self.variants.len() + self.modules.len() + self.pipelines.len() + self.state().watched.lock().0.len()
    }

    fn state(&self) -> &CompilerState {
        &self.threads.state
    }
}

/// What a job has made, if it has finished without an error.
pub(crate) fn finished<T, E>(job: &Arc<OnceLock<Result<T, E>>>) -> Option<&T> {
    job.get()?.as_ref().ok()
}

fn has_failed<T>(job: &Job<T>) -> bool {
    matches!(job.get(), Some(Err(_)))
}

/// Whether anything but its cache holds it.
fn is_used<T>(cached: &Arc<T>) -> bool {
    Arc::strong_count(cached) > 1
}

fn find<D, T>(jobs: &mut Jobs<D, T>, hash: u64, is_wanted: impl Fn(&D) -> bool) -> Option<Job<T>> {
    jobs.find(&hash, |(description, job)| is_wanted(description) && !has_failed(job)).map(|(_, job)| job.clone())
}
