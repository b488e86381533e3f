//! Modules and pipelines: shared between algorithms, and built off the tick's thread.

use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam::channel::{Receiver, Sender, unbounded};
use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tickgraph_shader::{Compiler, DiskCache, Interface, Key, Module, Shader, Value, shader_path};
use tickgraph_vulkan::{Device, GATHER_SHADER, Pipeline, PipelineSource, Slot};

use crate::batching::BatchJobs;
use crate::watched::Watched;
use crate::{Error, Options, Result, Stats};

/// Unused variants and pipelines are kept up to this many, since churn asks for them again.
const MOST_IDLE: usize = 256;
const MOST_THREADS: usize = 4;

/// A result that a compiler thread fills in.
pub(crate) type Job<T> = Arc<OnceLock<Result<T>>>;

/// A shader with its specialization constants.
pub(crate) struct Variant {
    pub module: Arc<Module>,
    pub interface: Interface,
    constants: Vec<(Key, Value)>,
}

impl Variant {
    pub fn source<'a>(&'a self, slots: &'a [Slot], name: &'a str) -> PipelineSource<'a> {
        PipelineSource { module: &self.module, constants: &self.constants, slots, name }
    }
}

/// A variant's pipeline for one dispatch, and those for batches.
pub(crate) struct Pipelines {
    /// `None` in a world with no device.
    pub plain: Option<Arc<Pipeline>>,
    pub slots: SmallVec<[Slot; 4]>,
    pub batched: BatchJobs,
}

#[derive(PartialEq, Eq, Hash)]
struct PipelineKey {
    module: u128,
    constants: Vec<(u32, Vec<u8>)>,
    slots: SmallVec<[Slot; 4]>,
}

type Task = Box<dyn FnOnce(&Workshop) + Send>;
/// A shader, and how often it has been reloaded.
type ModuleKey = (Shader, u64);
type VariantKey = (ModuleKey, Vec<(Key, Value)>);

/// What the compiler threads share.
pub(crate) struct Workshop {
    compiler: Compiler,
    pub device: Option<Arc<Device>>,
    pipeline_cache: Option<DiskCache>,
    pipelines: AtomicU64,
    cached_pipelines: AtomicU64,
    progress: Arc<Progress>,
    watched: Mutex<Watched>,
}

/// How many tasks have finished, for waiting on.
#[derive(Default)]
pub(crate) struct Progress {
    finished: Mutex<u64>,
    changed: Condvar,
}

impl Progress {
    pub fn finished(&self) -> u64 {
        *self.finished.lock()
    }

    /// Waits until more than `seen` tasks have finished, or for `timeout`.
    pub fn wait_past(&self, seen: u64, timeout: Duration) {
        self.changed.wait_while_for(&mut self.finished.lock(), |finished| *finished <= seen, timeout);
    }

    /// Waits until `is_done`, which finishing tasks bring about, or for `timeout`.
    pub fn wait_until(&self, is_done: impl Fn() -> bool, timeout: Option<Duration>) {
        self.changed.wait_while_for(&mut self.finished.lock(), |_| !is_done(), timeout.unwrap_or(Duration::MAX));
    }
}

pub(crate) struct Shaders {
    workshop: Arc<Workshop>,
    modules: Mutex<FxHashMap<ModuleKey, Job<Arc<Module>>>>,
    variants: Mutex<FxHashMap<VariantKey, Job<Variant>>>,
    pipelines: Mutex<FxHashMap<PipelineKey, Job<Pipelines>>>,
    /// `None` only during `Drop`, to end the threads.
    tasks: Option<Sender<Task>>,
    backlog: Receiver<Task>,
    started: AtomicU64,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Shaders {
    pub fn new(device: Option<Arc<Device>>, options: &Options) -> Self {
        let cache_dir = options.cache_dir.as_deref();
        let (tasks, backlog) = unbounded();
        let workshop = Arc::new(Workshop {
            compiler: Compiler::new(cache_dir.map(|dir| dir.join("spirv"))),
            device,
            pipeline_cache: cache_dir.map(|dir| DiskCache::new(dir.join("pipelines"))),
            pipelines: AtomicU64::new(0),
            cached_pipelines: AtomicU64::new(0),
            progress: Arc::default(),
            watched: Mutex::default(),
        });
        let (modules, variants, pipelines) = Default::default();
        let (started, threads) = Default::default();
        Self { workshop, modules, variants, pipelines, tasks: Some(tasks), backlog, started, threads }
    }

    /// Builds the pipeline that gathers transfers, here and now. It is left out of the statistics.
    pub fn gather_pipeline(&self, device: &Arc<Device>) -> Result<Arc<Pipeline>> {
        let module = self.workshop.compiler.compile(&Shader::glsl(GATHER_SHADER).label("gather.comp"))?;
        let source = PipelineSource { module: &module, constants: &[], slots: &[], name: "gather" };
        Ok(self.workshop.build_pipeline(device, &source)?.0)
    }

    pub fn variant(&self, shader: &Shader, constants: &[(Key, Value)]) -> Job<Variant> {
        let generation = self.workshop.watched.lock().generation(shader);
        let key = ((shader.clone(), generation), constants.to_vec());
        let (job, is_new) = job_for(&self.variants, key);
        if is_new {
            self.workshop.watched.lock().keep_for(shader, &job);
            let (module, _) = job_for(&self.modules, (shader.clone(), generation));
            let (job, shader, constants) = (job.clone(), shader.clone(), constants.to_vec());
            self.start(move |workshop| {
                let module = module.get_or_init(|| workshop.compile(&shader)).clone();
                job.get_or_init(|| {
                    module
                        .and_then(|module| Ok(Variant { interface: module.specialize(&constants)?, module, constants }))
                });
            });
        }
        job
    }

    /// The pipelines for `variant`, which is what `source` has finished with.
    pub fn pipelines(
        &self,
        source: &Job<Variant>,
        variant: &Variant,
        slots: &[Slot],
        name: &dyn ToString,
        is_counted: bool,
    ) -> Job<Pipelines> {
        let constants = variant.interface.constants.clone();
        let (job, is_new) =
            job_for(&self.pipelines, PipelineKey { module: variant.module.id(), constants, slots: slots.into() });
        if is_new {
            let (job, source, slots, name) = (job.clone(), source.clone(), SmallVec::from(slots), name.to_string());
            self.start(move |workshop| {
                job.get_or_init(|| {
                    let variant = source.wait().as_ref().map_err(Error::clone)?;
                    let build = |device: &Arc<Device>| {
                        let source = variant.source(&slots, &name);
                        let (pipeline, was_cached) = workshop.build_pipeline(device, &source)?;
                        workshop.pipelines.fetch_add(is_counted.into(), Relaxed);
                        workshop.cached_pipelines.fetch_add((is_counted && was_cached).into(), Relaxed);
                        Ok::<_, Error>(pipeline)
                    };
                    let plain = workshop.device.as_ref().map(build).transpose()?;
                    Ok(Pipelines { plain, slots, batched: BatchJobs::default() })
                });
            });
        }
        job
    }

    /// The shaders whose files have been saved since the last call.
    pub fn edited(&self) -> Vec<Shader> {
        self.workshop.watched.lock().edited()
    }

    /// Makes `shader` stand for its files as they are now.
    pub fn refresh(&self, shader: &Shader) {
        self.workshop.watched.lock().refresh(shader);
    }

    /// Makes `shader` stand for another reading of its files, and gives the one that it stood for.
    pub fn set_generation(&self, shader: &Shader, generation: u64) -> u64 {
        self.workshop.watched.lock().set_generation(shader, generation)
    }

    pub fn files(&self) -> Vec<std::path::PathBuf> {
        let modules = self.modules.lock();
        modules.values().filter_map(|job| job.get()?.as_ref().ok()).flat_map(|module| module.files()).cloned().collect()
    }

    pub fn progress(&self) -> &Arc<Progress> {
        &self.workshop.progress
    }

    pub fn add_counts(&self, stats: Stats) -> Stats {
        Stats {
            pipelines: self.workshop.pipelines.load(Relaxed),
            cached_pipelines: self.workshop.cached_pipelines.load(Relaxed),
            compiled_shaders: self.workshop.compiler.compiled(),
            ..stats
        }
    }

    /// Forgets what no algorithm uses if there is much of it, and at once if it came from a file,
    /// which may have changed by the time it is asked for again.
    pub fn trim(&self) {
        let from_file = |module: &Module| !module.files().is_empty();
        let mut variants = self.variants.lock();
        forget_unused(&mut variants, |variant| from_file(&variant.module));
        let in_use = |job: &Job<Arc<Module>>| {
            job.get().is_none_or(|module| module.as_ref().is_ok_and(|m| Arc::strong_count(m) > 1))
        };
        self.modules.lock().retain(|_, job| in_use(job));
        forget_unused(&mut self.pipelines.lock(), |_| false);
        self.workshop.watched.lock().forget_unused();
    }

    /// How many modules, variants, pipelines and watched shaders it holds.
    pub fn len(&self) -> usize {
        let jobs = self.variants.lock().len() + self.modules.lock().len() + self.pipelines.lock().len();
        jobs + self.workshop.watched.lock().len()
    }

    pub fn start(&self, task: impl FnOnce(&Workshop) + Send + 'static) {
        let unfinished = self.started.fetch_add(1, Relaxed) + 1 - self.workshop.progress.finished();
        let mut threads = self.threads.lock();
        if (threads.len() as u64) < unfinished && threads.len() < MOST_THREADS {
            let (backlog, workshop) = (self.backlog.clone(), self.workshop.clone());
            // glslang and drivers' compilers recurse, and expect a main thread's stack.
            let builder = std::thread::Builder::new().name("tickgraph compiler".to_owned()).stack_size(16 << 20);
            threads.extend(builder.spawn(move || backlog.iter().for_each(|task| workshop.run(task))));
        }
        match self.tasks.as_ref().filter(|_| !threads.is_empty()) {
            // This cannot fail while `backlog` is held.
            Some(tasks) => drop(tasks.send(Box::new(task))),
            None => self.workshop.run(Box::new(task)),
        }
    }
}

impl Drop for Shaders {
    /// Joins the threads, so that none holds the device after its world is gone.
    fn drop(&mut self) {
        self.tasks = None;
        self.backlog.try_iter().for_each(drop);
        self.threads.get_mut().drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl Workshop {
    fn run(&self, task: Task) {
        task(self);
        *self.progress.finished.lock() += 1;
        self.progress.changed.notify_all();
    }

    fn compile(&self, shader: &Shader) -> Result<Arc<Module>> {
        // Before it is read, so that neither a save in the meantime nor the mending of an error is missed.
        self.watched.lock().add(shader, shader_path(shader));
        let module = self.compiler.compile(shader)?;
        self.watched.lock().add(shader, module.files().iter().map(AsRef::as_ref));
        Ok(Arc::new(module))
    }

    /// Also says whether the disk cache had the driver's data.
    pub fn build_pipeline(&self, device: &Arc<Device>, source: &PipelineSource<'_>) -> Result<(Arc<Pipeline>, bool)> {
        let (pipeline, cached) = device.create_pipeline(source, self.pipeline_cache.as_ref())?;
        tracing::debug!(target: "tickgraph", name = source.name, cached, "created a pipeline");
        Ok((Arc::new(pipeline), cached))
    }
}

/// The job under `key`, and whether it is new. A failed one is replaced, so that asking again retries.
fn job_for<K: Eq + Hash, T>(jobs: &Mutex<FxHashMap<K, Job<T>>>, key: K) -> (Job<T>, bool) {
    let mut jobs = jobs.lock();
    if let Some(job) = jobs.get(&key).filter(|job| !matches!(job.get(), Some(Err(_)))) {
        return (job.clone(), false);
    }
    let job = Job::default();
    jobs.insert(key, job.clone());
    (job, true)
}

fn forget_unused<K, T>(jobs: &mut FxHashMap<K, Job<T>>, perishable: impl Fn(&T) -> bool) {
    let crowded = jobs.values().filter(|job| Arc::strong_count(job) == 1).count() > MOST_IDLE;
    jobs.retain(|_, job| {
        Arc::strong_count(job) > 1 || (!crowded && matches!(job.get(), Some(Ok(done)) if !perishable(done)))
    });
}
