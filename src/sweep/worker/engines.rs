//! A worker's device, which is opened again when it is lost or a run needs another setup.

use crate::scenario::{Counts, Engine, Job, Problem, Result, Setup};
use crate::{DeviceKind, Options, list_devices};

/// Runs of this size together keep any device busy, and the host holds copies of their tensors.
const MOST_GROUP_BYTES: u64 = 8 << 30;

/// The engines that one device has in turn, and what has been learnt about how many runs fit on it.
pub struct Engines {
    /// What the command line asks of it.
    setup: Setup,
    options: Options,
    /// `None` from when it is closed until a run needs it.
    engine: Option<Engine>,
    pub name: String,
    /// The counts of the engines that have been closed.
    closed_counts: Counts,
    /// The memory at which a group takes no more runs, and the most that this may become.
    pub group_bytes: u64,
    most_group_bytes: u64,
}

impl Engines {
    pub fn open(setup: Setup, options: Options) -> Result<Self> {
        // The sweep checks its inputs itself.
        let options = tickgraph_systems::internal::with_fixed_files(options);
        let engine = Engine::open_with(setup.clone(), options.clone())?;
        let (name, bytes) = engine.info().map(|info| (info.name, info.memory_bytes)).unwrap_or_default();
        // The other half is for scratch memory, and for other programs.
        let group_bytes = setup.memory_budget.unwrap_or((bytes / 2).min(MOST_GROUP_BYTES));
        let engine = Some(engine);
        Ok(Self {
            setup,
            options,
            engine,
            name,
            closed_counts: Counts::default(),
            group_bytes,
            most_group_bytes: group_bytes,
        })
    }

    /// The open engine if it has the job's setup, and otherwise a new one.
    pub fn engine_for(&mut self, job: &Job) -> Result<&Engine> {
        let setup = job.setup(&self.setup);
        if self.engine.as_ref().is_some_and(|engine| engine.setup != setup) {
            self.close()?;
        }
        let engine = match self.engine.take() {
            Some(engine) => engine,
            None => Engine::open_with(setup, self.options.clone()).map_err(|problem| job.locate(problem))?,
        };
        Ok(self.engine.insert(engine))
    }

    /// After a group of `bytes` has run out of memory or lost the device, whose state is then not worth trusting.
    pub fn recover(&mut self, bytes: u64) {
        if self.engine.as_ref().is_some_and(|engine| !engine.is_lost()) && bytes > 0 {
            self.group_bytes = self.group_bytes.min(bytes / 2);
        }
        // The layer's messages about a broken device say nothing new.
        let _ = self.close();
    }

    /// After a group that had memory enough, so that one large run does not keep all later groups small.
    pub fn grow(&mut self) {
        self.group_bytes = self.group_bytes.saturating_add(self.group_bytes / 16 + 1).min(self.most_group_bytes);
    }

    /// The counts of every engine that it has had.
    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        counts.add_all(&self.closed_counts);
        if let Some(engine) = &self.engine {
            counts.add_stats(engine.stats());
        }
        counts
    }

    pub fn close(&mut self) -> Result<()> {
        let Some(engine) = self.engine.take() else { return Ok(()) };
        self.closed_counts.add_stats(engine.stats());
        engine.close()
    }
}

/// The indices of all the GPUs of the best kind. A slower kind would only hold the sweep up, and software drivers
/// share one processor.
pub fn best_gpus() -> Result<Vec<String>> {
    let all = list_devices().map_err(Problem::fault)?;
    let best = all.iter().map(|device| device.kind).max().filter(|&kind| kind != DeviceKind::Cpu);
    Ok(all.iter().filter(|device| Some(device.kind) == best).map(|gpu| gpu.index.to_string()).collect())
}
