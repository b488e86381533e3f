//! One of a sweep's devices, which is opened again when it is lost or when a run needs another set-up.

use super::rank::Local;
use crate::scenario::{Engine, Job, Problem, Result, Setup};
use crate::{DeviceKind, Options, Stats, list_devices};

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

/// What to open each of this process's devices by. `None` leaves the choice to the engine.
pub fn choose_devices(asked: &[String], local: Option<Local>) -> Result<Vec<Option<String>>> {
    let is_preset = std::env::var_os("TICKGRAPH_DEVICE").is_some_and(|choice| !choice.is_empty());
    let mut devices: Vec<_> = asked.iter().cloned().map(Some).collect();
    if devices.is_empty() && !is_preset {
        // A slower kind would only hold the sweep up, and software drivers share one processor.
        let all = list_devices().map_err(Problem::fault)?;
        let best = all.iter().map(|device| device.kind).max().filter(|&kind| kind != DeviceKind::Cpu);
        devices.extend(all.iter().filter(|device| Some(device.kind) == best).map(|gpu| Some(gpu.index.to_string())));
    }
    if devices.is_empty() {
        devices.push(None);
    }
    Ok(own(devices, local))
}

/// Deals a machine's devices out among its ranks, which share them if there are too few.
pub(super) fn own<T>(devices: Vec<T>, local: Option<Local>) -> Vec<T> {
    let Some(Local { index, count }) = local else { return devices };
    let hands = count.unwrap_or(usize::MAX).clamp(1, devices.len());
    devices.into_iter().skip(index % hands).step_by(hands).collect()
}
