//! A sweep's devices: which ones this process uses, and the worker process of each, which is replaced if it dies.

use std::io;
use std::sync::Arc;

use super::protocol::{Opening, Reply, Request};
use super::rank::Local;
use super::runs::RunSettings;
use super::worker::ROLE;
use crate::harness::messages::{FromWorker, receive};
use crate::harness::process::{Death, Stderr, WorkerProcess};
use crate::scenario::{Counts, Problem, Result, Setup, print, warn};

/// The way to a worker. In the tests it is a thread, whose device can be made to fail.
pub trait Link: Send {
    /// A failure shows at the next `receive`.
    fn send(&mut self, request: Request);
    fn receive(&mut self) -> Result<Reply, Death>;
}

impl Link for WorkerProcess {
    fn send(&mut self, request: Request) {
        let _ = WorkerProcess::send(self, &request);
    }

    fn receive(&mut self) -> Result<Reply, Death> {
        while let Ok(line) = self.lines.recv() {
            let (printed, message) = receive(&line);
            if !printed.is_empty() {
                let _ = print(printed);
            }
            match message {
                Some(FromWorker::Reply(reply)) => return Ok(reply),
                Some(FromWorker::Warning(text)) => warn(text),
                None => {}
            }
        }
        Err(self.stop())
    }
}

/// Starts workers.
#[derive(Clone)]
pub struct Starter(pub(super) Arc<dyn Fn() -> io::Result<Box<dyn Link>> + Send + Sync>);

impl Starter {
    /// Starts processes that log as `verbosity` asks.
    pub fn of_processes(verbosity: u8) -> Self {
        Self(Arc::new(move || Ok(Box::new(WorkerProcess::spawn(&format!("{ROLE}{verbosity}"), Stderr::Inherited)?))))
    }

    fn start(&self) -> Result<Box<dyn Link>> {
        self.0().map_err(|error| Problem::fault(error).about("cannot start a worker process"))
    }

    /// Opens this process's part of the devices that are `asked` for. Each takes the place of the one in `opening`.
    pub fn open_devices(&self, asked: &[String], local: Option<Local>, opening: &Opening) -> Result<Vec<Device>> {
        let is_preset = std::env::var_os("TICKGRAPH_DEVICE").is_some_and(|choice| !choice.is_empty());
        let mut choices: Vec<_> = asked.iter().cloned().map(Some).collect();
        // The worker that lists the devices has loaded the driver, so it also serves the first of them.
        let mut spare = None;
        if choices.is_empty() && !is_preset {
            let link = spare.insert(self.start()?);
            link.send(Request::ListGpus);
            match link.receive() {
                Ok(Reply::Gpus(gpus)) => choices.extend(gpus?.into_iter().map(Some)),
                other => return Err(no_answer(other).about("cannot list the devices")),
            }
        }
        if choices.is_empty() {
            choices.push(None);
        }
        let open = |device| {
            let opening = Opening { setup: Setup { device, ..opening.setup.clone() }, ..opening.clone() };
            let mut device = Device::new(self.clone(), opening);
            device.open_in(spare.take().map_or_else(|| self.start(), Ok)?)?;
            Ok(device)
        };
        own_devices(choices, local).into_iter().map(open).collect()
    }
}

/// One device, through its worker.
pub struct Device {
    starter: Starter,
    opening: Opening,
    /// `None` from when a worker dies until a run needs another.
    link: Option<Box<dyn Link>>,
    pub name: String,
    /// How many groups it has run.
    pub groups: u64,
    /// How many runs its present worker has been given.
    pub runs_given: usize,
    pub has_lost_a_worker: bool,
    /// The counts of its present worker, and those of all the earlier ones.
    counts: Counts,
    earlier_counts: Counts,
}

impl Device {
    fn new(starter: Starter, opening: Opening) -> Self {
        Self {
            starter,
            opening,
            link: None,
            name: String::new(),
            groups: 0,
            runs_given: 0,
            has_lost_a_worker: false,
            counts: Counts::default(),
            earlier_counts: Counts::default(),
        }
    }

    fn open_in(&mut self, link: Box<dyn Link>) -> Result<()> {
        self.link = Some(link);
        self.runs_given = 0;
        self.send(Request::Open(Box::new(self.opening.clone())));
        let opened = match self.receive() {
            Ok(Reply::Opened(opened)) => opened,
            other => Err(no_answer(other).about("cannot open the device")),
        };
        self.name = opened.inspect_err(|_| self.link = None)?;
        Ok(())
    }

    pub fn has_worker(&self) -> bool {
        self.link.is_some()
    }

    /// Starts another worker if the last has died.
    pub fn ensure_worker(&mut self) -> Result<()> {
        if self.has_worker() { Ok(()) } else { self.open_in(self.starter.start()?) }
    }

    pub fn send(&mut self, request: Request) {
        if let Some(link) = &mut self.link {
            link.send(request);
        }
    }

    /// Waits for the worker's next message. The problem says how it died instead.
    pub fn receive(&mut self) -> Result<Reply> {
        while let Some(link) = &mut self.link {
            match link.receive() {
                Ok(Reply::Counts(counts)) => self.counts = counts,
                Ok(reply) => return Ok(reply),
                Err(death) => {
                    self.link = None;
                    self.has_lost_a_worker = true;
                    self.earlier_counts.add_all(&std::mem::take(&mut self.counts));
                    return Err(death.into());
                }
            }
        }
        Err(Problem::fault("the device has no worker process"))
    }

    /// What makes the scenario invalid under these settings, if anything does. A crash is left for the run to meet.
    pub fn find_mistake(&mut self, settings: RunSettings) -> Option<Problem> {
        self.ensure_worker().ok()?;
        self.send(Request::FindMistake(settings));
        if let Ok(Reply::Mistake(mistake)) = self.receive() { mistake } else { None }
    }

    /// Adds the counts of every worker that it has had.
    pub fn add_counts_to(&self, counts: &mut Counts) {
        counts.add_all(&self.earlier_counts);
        counts.add_all(&self.counts);
    }

    pub fn close(&mut self) -> Result<()> {
        if !self.has_worker() {
            return Ok(());
        }
        self.send(Request::Close);
        match self.receive() {
            Ok(Reply::Done(outcome)) => outcome,
            other => Err(no_answer(other).about("cannot close the device")),
        }
    }
}

impl From<Death> for Problem {
    fn from(death: Death) -> Self {
        if death.was_killed {
            Problem::transient(format_args!("the worker process was killed, perhaps for lack of memory: {death}"))
        } else {
            Problem::fault(format_args!("the worker process crashed, probably in the driver: {death}"))
        }
    }
}

/// The problem, when something else has come than the answer to a request.
fn no_answer(received: Result<Reply, impl Into<Problem>>) -> Problem {
    received.map_or_else(Into::into, |_| Problem::fault("the worker process gave an answer to another request"))
}

/// Deals a machine's devices out among its ranks, which share them if there are too few.
pub(super) fn own_devices<T>(devices: Vec<T>, local: Option<Local>) -> Vec<T> {
    let Some(Local { index, count }) = local else { return devices };
    let parts = count.unwrap_or(usize::MAX).clamp(1, devices.len());
    devices.into_iter().skip(index % parts).step_by(parts).collect()
}
