//! The threads that compile shaders and build pipelines. They start as they are needed, and end with their world.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam::channel::{Receiver, Sender, unbounded};
use parking_lot::{Condvar, Mutex};
use tickgraph_shader::{Compiler, DiskCache, Key, Module, Shader, Value, for_sanitizer, shader_path};
use tickgraph_vulkan::{Device, Pipeline, PipelineSource};

use super::Variant;
use super::watched::Watched;
use crate::Result;
use crate::context::Context;

const MOST_THREADS: u64 = 4;

type Task = Box<dyn FnOnce(&CompilerState) + Send>;

pub(super) struct CompilerThreads {
    pub state: Arc<CompilerState>,
    /// `None` only during `Drop`, to end the threads.
    tasks: Option<Sender<Task>>,
    backlog: Receiver<Task>,
    started: AtomicU64,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

/// What the compiler threads share.
pub(super) struct CompilerState {
    pub compiler: Compiler,
    pub device: Option<Arc<Device>>,
    pub may_fuse: bool,
    checks_shaders: bool,
    pipeline_cache: Option<DiskCache>,
    pub pipelines: AtomicU64,
    pub cached_pipelines: AtomicU64,
    pub progress: Arc<Progress>,
    pub watched: Mutex<Watched>,
    /// The shaders that stand for copies and fills in fused groups.
    pub copy: OnceLock<Result<Variant>>,
    pub fill: OnceLock<Result<Variant>>,
}

/// How many tasks have finished, for waiting on.
#[derive(Default)]
pub(crate) struct Progress {
    finished: Mutex<u64>,
    changed: Condvar,
}

impl CompilerThreads {
    pub fn new(context: &Context) -> Self {
        let cache_dir = context.options.cache_dir.as_deref();
        let (tasks, backlog) = unbounded();
        let state = Arc::new(CompilerState {
            compiler: Compiler::new(cache_dir.map(|dir| dir.join("spirv"))),
            device: context.device.clone(),
            may_fuse: context.options.may_fuse(),
            checks_shaders: context.options.checks_shaders(),
            pipeline_cache: cache_dir.map(|dir| DiskCache::new(dir.join("pipelines"))),
            pipelines: AtomicU64::new(0),
            cached_pipelines: AtomicU64::new(0),
            progress: Arc::default(),
            watched: Mutex::default(),
            copy: OnceLock::new(),
            fill: OnceLock::new(),
        });
        Self { state, tasks: Some(tasks), backlog, started: AtomicU64::new(0), threads: Mutex::default() }
    }

    /// Has a thread fill `job` with the result of `work`, and gives the job back.
    pub fn start<T: Send + Sync + 'static>(
        &self,
        job: Arc<OnceLock<T>>,
        work: impl FnOnce(&CompilerState) -> T + Send + 'static,
    ) -> Arc<OnceLock<T>> {
        let unfinished = self.started.fetch_add(1, Relaxed) + 1 - self.state.progress.finished();
        let mut threads = self.threads.lock();
        if (threads.len() as u64) < unfinished.min(MOST_THREADS) {
            let backlog = self.backlog.clone();
            let state = self.state.clone();
            // glslang and drivers' compilers recurse, and expect a main thread's stack.
            let builder = std::thread::Builder::new().name("tickgraph compiler".to_owned()).stack_size(16 << 20);
            threads.extend(builder.spawn(move || state.work_off(backlog.iter())));
        }
        let result = job.clone();
        let task: Task = Box::new(move |state| _ = result.set(work(state)));
        match &self.tasks {
            // This cannot fail while `backlog` is held.
            Some(tasks) if !threads.is_empty() => drop(tasks.send(task)),
            _ => self.state.work_off([task]),
        }
        job
    }
}

impl Drop for CompilerThreads {
    /// Joins the threads, so that none holds the device after its world is gone.
    fn drop(&mut self) {
        self.tasks = None;
        while self.backlog.try_recv().is_ok() {}
        for thread in self.threads.get_mut().drain(..) {
            let _ = thread.join();
        }
    }
}

impl CompilerState {
    pub fn compile(&self, shader: &Shader, constants: &[(Key, Value)]) -> Result<Arc<Module>> {
        // Before it is read, so that neither a save in the meantime nor the mending of an error is missed.
        self.watched.lock().add(shader, shader_path(shader));
        let wanted = if self.checks_shaders { for_sanitizer(shader.clone()) } else { shader.clone() };
        let module = self.compiler.compile_with(&wanted, constants)?;
        self.watched.lock().add(shader, module.files().iter().map(AsRef::as_ref));
        Ok(Arc::new(module))
    }

    /// `None` in a world with no device. Only the pipelines of algorithms are counted in the statistics.
    pub fn build_pipeline(&self, source: &PipelineSource<'_>, is_counted: bool) -> Result<Option<Arc<Pipeline>>> {
        let Some(device) = &self.device else { return Ok(None) };
        let (pipeline, cached) = device.create_pipeline(source, self.pipeline_cache.as_ref())?;
        tracing::debug!(target: "tickgraph", name = source.name, cached, "created a pipeline");
        self.pipelines.fetch_add(is_counted.into(), Relaxed);
        self.cached_pipelines.fetch_add((is_counted && cached).into(), Relaxed);
        Ok(Some(Arc::new(pipeline)))
    }

    fn work_off(&self, tasks: impl IntoIterator<Item = Task>) {
        for task in tasks {
            task(self);
            *self.progress.finished.lock() += 1;
            self.progress.changed.notify_all();
        }
    }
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
