//! Devices as in `support`, but which can do without the validation layer.

use tickgraph::bevy_ecs::prelude::World;
use tickgraph::testing::Testing;
use tickgraph::{Barriers, Fusion, Manager, Options};

use crate::support::{self, Checked, Silence};

pub fn validates() -> bool {
    std::env::var_os("NO_VALIDATION").is_none()
}

/// Fusion from the first run on.
pub fn fused() -> Options {
    Options::default().fusion(Fusion::Always)
}

pub fn unfused() -> Options {
    Options::default().fusion(Fusion::Off)
}

/// The pipelines that run until a fused one arrives.
pub fn not_yet_fused() -> Options {
    Options::default().barriers(Barriers::AfterEverything)
}

pub fn manager(options: Options) -> Checked<Manager> {
    if validates() {
        return support::manager_with(options);
    }
    Checked { inner: Manager::with_options(options).unwrap(), silence: Silence::default() }
}

pub fn world(options: Options) -> Checked<World> {
    weakened_world(options, Testing::default())
}

pub fn weakened_world(options: Options, testing: Testing) -> Checked<World> {
    if validates() {
        return support::weakened_world(options, testing);
    }
    Checked { inner: support::installed(options.testing(testing)), silence: Silence::default() }
}

/// Each test has its own million.
pub fn seeds(million: u64, count: u64) -> std::ops::Range<u64> {
    let factor = std::env::var("FUSION_SEEDS").map_or(1, |factor| factor.parse().expect("FUSION_SEEDS is a number"));
    million * 1_000_000..million * 1_000_000 + count * factor
}
