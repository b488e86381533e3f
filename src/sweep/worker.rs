//! A device's thread: it fills a world with runs as far as memory allows, runs them, and starts again.

use std::cell::OnceCell;
use std::time::Instant;

use crossbeam::channel::Sender;
use rayon::prelude::*;

use super::Sweep;
use super::device::Device;
use super::queue::Supply;
use super::shift::{Ending, Shift};
use crate::scenario::{Cause, Group, Harvest, Problem, Result, Setback};

/// A group is set up in waves, whose shaders compile side by side, and measured after each. This bounds their number.
const MOST_WAVES: usize = 64;
/// A wave has up to this many runs for each that is in the group already.
const GROWTH: usize = 3;

pub struct Worker<'a> {
    pub sweep: &'a Sweep<'a>,
    pub shift: &'a Shift<'a>,
    pub number: usize,
    pub endings: Sender<Ending>,
}

impl<'a> Worker<'a> {
    /// It fails if the device cannot be opened again, and leaves its runs to the others.
    pub fn work(&self, device: &mut Device, first: Supply<'a>) -> Result<()> {
        let supplies = [first].into_iter().chain(std::iter::from_fn(|| self.shift.queue.supply()));
        supplies.take_while(|_| !self.shift.has_stopped()).try_for_each(|supply| self.run_group(device, supply))
    }

    fn run_group(&self, device: &mut Device, mut supply: Supply) -> Result<()> {
        let began = Instant::now();
        let (name, room, waves) = (device.name.clone(), device.room, [const { OnceCell::new() }; MOST_WAVES]);
        let fail = |run, problem| self.end(run, &name, Harvest::new(self.sweep.table.folder.run(run)), Err(problem));
        let load = |run| self.sweep.job(run).map_err(|problem| fail(run, problem)).ok().map(|job| (run, job));
        let Some((first, job)) = std::iter::from_fn(|| supply.take()).find_map(load) else { return Ok(()) };
        let setup = job.setup();
        let mut group = match device.engine_for(&job) {
            Ok(engine) => Group::new(engine),
            Err(problem) if problem.cause == Cause::Unsupported => {
                fail(first, problem);
                return Ok(());
            }
            Err(problem) => {
                supply.put_back(first);
                return Err(problem.about(name));
            }
        };

        let (mut wave, mut unlike, mut is_broken) = (vec![(first, job)], Vec::new(), false);
        for slot in &waves {
            let mut is_full = false;
            for (run, setback) in group.admit(slot.get_or_init(|| wave).iter().map(|(run, job)| (*run, job))) {
                is_full |= setback.is_shared;
                if setback.is_shared && group.len() > 0 {
                    supply.put_back(run);
                } else {
                    is_broken |= setback.is_shared;
                    fail(run, setback.problem);
                }
            }
            let is_last = is_full || std::ptr::eq(slot, &waves[MOST_WAVES - 1]);
            let size = if is_last { 0 } else { self.next_wave(&group, room) };
            let runs: Vec<_> = std::iter::from_fn(|| supply.take()).take(size).collect();
            if runs.is_empty() {
                break;
            }
            let others: Vec<_>;
            (wave, others) = runs.into_par_iter().filter_map(load).partition(|(_, job)| job.setup() == setup);
            unlike.extend(others.into_iter().map(|(run, _)| run));
        }
        drop(supply);
        self.shift.queue.set_apart(unlike);

        let (runs, bytes, setting_up) = (group.len(), group.bytes(), began.elapsed());
        let had_trouble = self.run(group, &name);
        tracing::info!(target: "tickgraph::sweep", runs, bytes, ?setting_up, running = ?began.elapsed() - setting_up, "a group ended");
        device.groups += u64::from(runs > 0);
        match had_trouble || is_broken {
            true => device.recover(if runs > 1 { bytes } else { 0 }),
            false => device.grow(),
        }
        Ok(())
    }

    /// How many more runs like those in the group there is `room` for.
    fn next_wave(&self, group: &Group, room: u64) -> usize {
        let (runs, bytes) = (group.len(), group.bytes());
        let Some(each) = bytes.checked_div(runs as u64) else { return 1 };
        let fitting = usize::try_from(room.saturating_sub(bytes) / each.max(1)).unwrap_or(usize::MAX);
        fitting.min(GROWTH * runs).min(self.shift.together.saturating_sub(runs))
    }

    /// Runs that may have failed because of their neighbours go back to the queue, as two smaller groups. It says
    /// whether the device had any such trouble.
    fn run(&self, group: Group, device: &str) -> bool {
        let (folder, progress) = (&self.sweep.table.folder, &self.shift.progress);
        if let Err(problem) = self.shift.inputs.enter(group.inputs(), self.shift.journal) {
            self.shift.stop(problem);
            return false;
        }
        let (is_alone, mut had_trouble, mut again) = (group.len() == 1, false, Vec::new());
        let ended = |run, harvest, outcome: Result<(), Setback>| {
            let is_shared = outcome.as_ref().is_err_and(|setback| setback.is_shared);
            had_trouble |= is_shared;
            if is_shared && !is_alone && Harvest::remove(&folder.run(run)).is_ok() {
                again.push(run);
            } else {
                self.end(run, device, harvest, outcome.map_err(|setback| setback.problem));
            }
        };
        group.run(|run| folder.run(run), |runs| progress.set_under_way(self.number, runs), ended);
        progress.set_under_way(self.number, 0.0);
        again.chunks(again.len().div_ceil(2).max(1)).for_each(|half| self.shift.queue.set_apart(half.iter().copied()));
        had_trouble
    }

    fn end(&self, run: usize, device: &str, harvest: Harvest, outcome: Result<(), Problem>) {
        // The writers outlive the workers.
        let _ = self.endings.send(Ending { run, device: device.to_owned(), harvest, outcome, time: Instant::now() });
    }
}
