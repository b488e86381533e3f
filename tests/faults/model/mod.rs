//! Seeded random calls, on a manager and on its world, against a serial model on the CPU.
//!
//! Much of the time a queue is held up, so that the calls meet work that is in flight or queued.

mod data;
mod entities;
mod generate;
mod reference;
mod relays;
mod running;

use std::collections::BTreeMap;
use std::ops::Range;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph::bevy_ecs::prelude::World;
use tickgraph::{Batching, Gpu, GpuWorld, Manager, Options, Result};

use self::data::Copies;
use self::entities::Entities;
use self::generate::Generator;
use self::reference::Reference;
use self::relays::Relays;
use self::running::Runs;
use crate::fixtures::Gate;
use crate::support::manager_with;

const CALLS: usize = 250;

/// How often each kind of thing has happened, to show that none is left out.
type Tally = BTreeMap<&'static str, u32>;

/// Makes each call on the manager or its world, and on the reference, and compares what they say.
struct Driver<'a> {
    manager: &'a Manager,
    rng: ChaCha8Rng,
    reference: Reference,
    entities: Entities,
    runs: Runs,
    copies: Copies,
    gate: Gate,
    tally: &'a mut Tally,
}

impl<'a> Driver<'a> {
    fn generate(&mut self) -> Generator<'_> {
        Generator { rng: &mut self.rng, reference: &self.reference }
    }

    fn world<R>(&self, access: impl FnOnce(&mut World) -> R) -> R {
        self.manager.with_world(access).unwrap()
    }

    fn gpu<R>(&self, call: impl FnOnce(&mut Gpu<'_>) -> R) -> R {
        self.world(|world| call(&mut world.gpu().unwrap()))
    }

    fn note(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    /// Fails unless the call succeeded exactly if the reference did.
    #[track_caller]
    fn agree<T>(&mut self, outcome: Result<T>, is_valid: bool) -> Option<T> {
        assert_eq!(outcome.is_ok(), is_valid, "{:?}", outcome.err());
        self.note(if is_valid { "accepted" } else { "refused" });
        outcome.ok()
    }

    fn drive(mut self) {
        type Call<'a> = (&'static str, u32, fn(&mut Driver<'a>));
        let calls: [Call<'a>; 25] = [
            ("add a tensor", 2, Self::add_tensor),
            ("add an algorithm", 3, Self::add_algorithm),
            ("add a sequence", 3, Self::add_sequence),
            ("replace a tensor", 2, Self::replace_tensor),
            ("replace an algorithm", 4, Self::replace_algorithm),
            ("replace a sequence", 6, Self::replace_sequence),
            ("record", 2, Self::record),
            ("remove or destroy", 4, Self::remove_or_destroy),
            ("check statuses", 2, Self::check_statuses),
            ("write", 12, Self::write),
            ("write behind a download", 3, Self::write_behind_a_download),
            ("read", 7, Self::read),
            ("map", 6, Self::map),
            ("resize", 3, Self::resize),
            ("hand out a buffer", 1, Self::expose),
            ("read back", 3, Self::read_back),
            ("save", 1, Self::save),
            ("load", 2, Self::load),
            ("close the gate", 12, Self::close_gate),
            ("open the gate", 1, Self::open_gate),
            ("run", 12, Self::run),
            ("tick", 16, Self::tick),
            ("evaluate or submit", 5, Self::evaluate),
            ("enable or disable", 8, Self::enable_or_disable),
            ("wait", 2, Self::wait),
        ];
        self.entities.relays = self.world(Relays::new);
        (0..5).for_each(|_| self.add_tensor());
        while self.reference.algorithms.len() < 3 {
            self.add_algorithm();
        }
        while self.reference.sequences.len() < 3 {
            self.add_sequence();
        }
        for _ in 0..CALLS {
            let &(name, _, call) = calls.choose_weighted(&mut self.rng, |call| call.1).unwrap();
            println!("{name}");
            call(&mut self);
            self.note(name);
            if self.gate.is_closed() {
                self.note("with work held up");
            }
        }
        self.finish();
        self.check_all_values();
        self.destroy_everything();
    }

    /// The handle half of the time, so that the other calls go to the world.
    fn either<T>(&mut self, handle: Option<T>) -> Option<T> {
        handle.filter(|_| self.rng.random())
    }
}

fn matches_the_model(options: Options, seeds: Range<u64>) {
    let (manager, mut tally) = (manager_with(options), Tally::new());
    let total = seeds.clone().count() * CALLS;
    for seed in seeds {
        println!("seed {seed}");
        let (rng, gate) = (ChaCha8Rng::seed_from_u64(seed), manager.with_world(Gate::new).unwrap());
        let (reference, entities, runs, copies) = Default::default();
        Driver { manager: &manager, rng, reference, entities, runs, copies, gate, tally: &mut tally }.drive();
        assert_eq!(manager.memory_usage().unwrap().bytes, 0, "seed {seed}");
    }
    println!("{tally:#?}");
    assert!(tally["with work held up"] as usize > total / 4 && tally["run succeeded"] > tally["run failed"]);
    let rare = ["refused", "tick skipped", "busy", "arrived", "loaded", "last values", "stale"];
    assert!(rare.iter().all(|what| tally.contains_key(what)));
}

#[test]
fn random_calls_match_a_serial_model() {
    matches_the_model(Options::default(), 0..16);
}

#[test]
fn random_calls_match_a_serial_model_on_a_device_with_only_the_core_features() {
    let missing = ["bufferDeviceAddress", "VK_KHR_push_descriptor", "VK_EXT_robustness2"];
    matches_the_model(
        missing.into_iter().fold(Options::default().ticks_in_flight(2), Options::without_feature),
        16..24,
    );
}

#[test]
fn random_calls_match_a_serial_model_when_every_dispatch_is_batched() {
    matches_the_model(Options::default().batching(Batching::Always), 24..32);
}

#[test]
#[ignore = "it takes minutes"]
fn random_calls_match_a_serial_model_for_many_seeds() {
    matches_the_model(Options::default().ticks_in_flight(5), 100..500);
}
