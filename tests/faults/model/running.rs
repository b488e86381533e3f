//! The calls that run sequences, and wait for them.
//!
//! Runs are reordered only among those that a tick takes in together. So a single run with no `after`
//! edge takes effect in the reference at once, and is sent off by itself before the next tick.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rand::Rng;
use tickgraph::bevy_ecs::entity_disabling::Disabled;
use tickgraph::bevy_ecs::prelude::Entity;
use tickgraph::{EveryTick, GpuWorld, Result, RunOnce, Sequence, Ticket, TicketHandle};

use super::Driver;
use super::generate::Generator;
use super::reference::{Program, TickRun};

#[derive(Default)]
pub struct Runs {
    /// The sequences that are marked to run every tick, each with the rank of when it was enabled.
    every_tick: BTreeMap<usize, u64>,
    disabled: BTreeSet<usize>,
    rank: u64,
    has_unsent: bool,
    /// With whether each is to succeed.
    tickets: Vec<(Pending, bool)>,
}

enum Pending {
    OfWorld(Ticket),
    OfManager(TicketHandle),
}

impl Driver<'_> {
    pub(super) fn close_gate(&mut self) {
        let queue = self.generate().queue();
        let ticket = self.manager.with_world(|world| self.gate.close(world, queue)).unwrap();
        self.runs.tickets.push((Pending::OfWorld(ticket), true));
    }

    /// The validation layer loses a signal, and later crashes, if the manager's thread submits a wait for it meanwhile.
    pub(super) fn open_gate(&mut self) {
        self.world(|_| self.gate.open());
    }

    pub(super) fn run(&mut self) {
        let index = self.pick_sequence();
        let (entity, program) = (self.entities.sequences[index].entity, self.reference.sequences[index].clone());
        match program {
            None => _ = self.agree(self.gpu(|gpu| gpu.run(entity)), false),
            Some(Program { after: None, steps, .. }) => {
                let succeeds = self.reference.run(&steps);
                if self.rng.random_bool(0.3) {
                    self.insert(entity, RunOnce);
                } else {
                    self.runs.tickets.push((Pending::OfWorld(self.gpu(|gpu| gpu.run(entity)).unwrap()), succeeds));
                }
                self.runs.has_unsent = true;
            }
            Some(_) => {}
        }
    }

    pub(super) fn tick(&mut self) {
        let ((entities, runs), waits) = (self.pick_runs(3), self.rng.random_bool(0.1));
        if waits {
            self.open_gate();
        }
        let (tickets, succeeded) = self.ticking(runs, |driver| {
            driver.gpu(|gpu| {
                let tickets: Vec<_> = entities.iter().map(|&sequence| gpu.run(sequence).unwrap()).collect();
                if waits { gpu.tick_waiting() } else { gpu.tick().map(drop) }.map(|()| tickets).unwrap()
            })
        });
        self.runs.tickets.extend(tickets.into_iter().map(Pending::OfWorld).zip(succeeded));
    }

    pub(super) fn evaluate(&mut self) {
        let (entities, runs) = self.pick_runs(3);
        let (outcome, succeeded) = match (self.rng.random_range(0..4), entities.first()) {
            (0, _) => {
                self.open_gate();
                self.ticking(runs, |driver| driver.manager.eval_all(&entities))
            }
            (1, _) | (_, None) => {
                let own = self.entities.sequences.len();
                let program = self.generate().program(own);
                let sequence = self.entities.sequence(&program);
                self.open_gate();
                self.ticking(vec![TickRun { sequence: None, program, skips: false }], |driver| {
                    driver.manager.eval(sequence)
                })
            }
            (_, Some(&first)) => match self
                .ticking(runs.into_iter().take(1).collect(), |driver| driver.manager.submit(first))
            {
                (Ok(ticket), succeeded) => return self.runs.tickets.push((Pending::OfManager(ticket), succeeded[0])),
                (Err(error), succeeded) => (Err(error), succeeded),
            },
        };
        self.agree(outcome, succeeded.iter().all(|&succeeded| succeeded));
    }

    pub(super) fn enable_or_disable(&mut self) {
        let index = self.pick_sequence();
        let (entity, choice, runs) =
            (self.entities.sequences[index].entity, self.rng.random_range(0..6), &mut self.runs);
        runs.rank += 1;
        let change = |world: &mut tickgraph::bevy_ecs::world::World| {
            let Ok(mut entity) = world.get_entity_mut(entity) else { return };
            match choice {
                0 | 1 => _ = (entity.insert(EveryTick), runs.every_tick.insert(index, runs.rank)),
                2 => _ = (entity.remove::<EveryTick>(), runs.every_tick.remove(&index)),
                3 => _ = (entity.insert(Disabled), runs.disabled.insert(index)),
                _ => {
                    runs.disabled.remove(&index);
                    entity.insert(Disabled).remove::<Disabled>();
                    runs.every_tick.entry(index).and_modify(|rank| *rank = runs.rank);
                }
            }
        };
        self.manager.with_world(change).unwrap();
    }

    pub(super) fn wait(&mut self) {
        self.open_gate();
        if let Some(last) = self.runs.tickets.len().checked_sub(1) {
            let (ticket, succeeds) =
                self.runs.tickets.swap_remove(self.rng.random_range(last.saturating_sub(5)..=last));
            self.check_outcome(ticket, succeeds);
        }
    }

    pub(super) fn finish(&mut self) {
        self.open_gate();
        self.manager.finish().unwrap();
        std::mem::take(&mut self.runs.tickets)
            .into_iter()
            .for_each(|(ticket, succeeds)| self.check_outcome(ticket, succeeds));
    }

    fn check_outcome(&mut self, ticket: Pending, succeeds: bool) {
        let outcome: Result = match ticket {
            Pending::OfWorld(ticket) => self.gpu(|gpu| gpu.wait(&ticket)),
            Pending::OfManager(ticket) if self.rng.random() => pollster::block_on(ticket),
            Pending::OfManager(ticket) => ticket.wait(),
        };
        assert_eq!(outcome.is_ok(), succeeds, "{outcome:?}");
        self.note(if succeeds { "run succeeded" } else { "run failed" });
    }

    fn pick_sequence(&mut self) -> usize {
        Generator { rng: &mut self.rng, reference: &self.reference }.pick(&self.reference.sequences)
    }

    fn pick_runs(&mut self, most: usize) -> (Vec<Entity>, Vec<TickRun>) {
        let picked: Vec<_> = (0..self.rng.random_range(0..=most)).map(|_| self.pick_sequence()).collect();
        picked
            .into_iter()
            .filter_map(|it| Some((self.entities.sequences[it].entity, self.tick_run(it, false)?)))
            .unzip()
    }

    fn tick_run(&self, sequence: usize, skips: bool) -> Option<TickRun> {
        Some(TickRun { sequence: Some(sequence), program: self.reference.sequences[sequence].clone()?, skips })
    }

    /// Makes `call`, which asks for `runs` and ticks once, and says which of them are to succeed.
    fn ticking<R>(&mut self, runs: Vec<TickRun>, call: impl FnOnce(&Self) -> R) -> (R, Vec<bool>) {
        if std::mem::take(&mut self.runs.has_unsent) {
            self.run_without_ticking(Sequence::new());
        }
        let before = self.manager.stats().unwrap();
        let (returned, after) = (call(self), self.manager.stats().unwrap());
        let skips = after.skipped_ticks > before.skipped_ticks;
        assert_eq!(after.ticks, before.ticks + 1);
        if skips {
            self.note("tick skipped");
        }

        let mut enabled: Vec<_> =
            self.runs.every_tick.iter().filter(|(it, _)| !self.runs.disabled.contains(it)).collect();
        enabled.sort_by_key(|&(_, rank)| rank);
        let mut all: Vec<_> = enabled.into_iter().filter_map(|(&sequence, _)| self.tick_run(sequence, skips)).collect();
        let first_own = all.len();
        all.extend(runs);
        let succeeded = self.reference.tick(&all).split_off(first_own);
        self.copies.history.insert(after.ticks, self.reference.clone());
        (returned, succeeded)
    }

    /// Sends off all that is queued, with one more run that changes no value.
    pub(super) fn run_without_ticking(&self, sequence: Sequence) {
        self.world(|world| {
            let sequence = world.spawn(sequence).id();
            let mut gpu = world.gpu().unwrap();
            // It does not matter whether or how this has ended.
            let _ = gpu.run(sequence).map(|ticket| gpu.wait_timeout(&ticket, Duration::ZERO)).unwrap();
            world.despawn(sequence);
        });
    }
}
