//! One of a sweep's devices, which is opened again when it is lost or when a run needs another set-up.

use crate::scenario::{Engine, Job, Result, Setup};
use crate::{Options, Stats};

/// Runs of this size together keep any device busy, and the host holds copies of their tensors.
const MOST_GROUP_BYTES: u64 = 8 << 30;

pub struct Device {
    /// What the command line asks of it.
    setup: Setup,
    options: Options,
    engine: Option<Engine>,
    pub name: String,
    /// The counts of the engines that have been closed.
    stats: Vec<Stats>,
    pub groups: u64,
    /// The memory at which a group takes no more runs, and the most that this may become.
    pub room: u64,
    most_room: u64,
}

impl Device {
    pub fn open(setup: Setup, options: Options) -> Result<Self> {
        // The sweep checks its inputs itself.
        let options = options.fixed_files();
        let engine = Engine::open_with(setup.clone(), options.clone())?;
        let (name, bytes) = engine.info().map(|info| (info.name, info.memory_bytes)).unwrap_or_default();
        // The other half is for scratch memory, and for other programs.
        let room = setup.memory_budget.unwrap_or((bytes / 2).min(MOST_GROUP_BYTES));
        Ok(Self { setup, options, engine: Some(engine), name, stats: Vec::new(), groups: 0, room, most_room: room })
    }

    pub fn setup_for(&self, job: &Job) -> Setup {
        let Setup { extensions, printf, .. } = job.setup();
        Setup { extensions, printf, ..self.setup.clone() }
    }

    pub fn engine_for(&mut self, job: &Job) -> Result<&Engine> {
        let setup = self.setup_for(job);
        if self.engine.as_ref().is_some_and(|engine| *engine.setup() != setup) {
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
            self.room = self.room.min(bytes / 2);
        }
        // The layer's messages about a broken device say nothing new.
        let _ = self.close();
    }

    /// After a group that had room enough, so that one greedy run does not keep all later groups small.
    pub fn grow(&mut self) {
        self.room = self.room.saturating_add(self.room / 16 + 1).min(self.most_room);
    }

    pub fn stats(&self) -> impl Iterator<Item = Stats> {
        self.stats.iter().copied().chain(self.engine.as_ref().map(Engine::stats))
    }

    pub fn close(&mut self) -> Result<()> {
        self.stats.extend(self.engine.as_ref().map(Engine::stats));
        self.engine.take().map_or(Ok(()), Engine::close)
    }
}
