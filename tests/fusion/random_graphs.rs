//! Seeded random shaders and graphs against a serial model on the CPU.

use std::collections::HashSet;
use std::ops::Range;

use tickgraph::bevy_ecs::prelude::World;
use tickgraph::{FusionKind, Options};

use crate::devices::seeds;
use crate::devices::{fused, unfused, weakened_world, world};
use crate::graphs::{Device, assert_matches_model, generate, run};
use crate::support::{Checked, lowered};

/// Gives the kinds of fusion that were planned.
fn assert_all_match(mut world: Checked<World>, seeds: Range<u64>) -> HashSet<FusionKind> {
    let device = Device::of(world.gpu().device_info().unwrap());
    let mut kinds = HashSet::new();
    for seed in seeds {
        let plan = assert_matches_model(&mut world, &generate(seed, device));
        let messages = world.silence.0.take();
        assert!(messages.is_empty(), "seed {seed}:\n{}", messages.join("\n"));
        kinds.extend(plan.fused.iter().map(|group| group.kind));
    }
    kinds
}

#[test]
fn with_all_three_kinds_of_fusion() {
    let kinds = assert_all_match(world(fused()), seeds(0, 20));
    assert_eq!(kinds, HashSet::from([FusionKind::OwnElement, FusionKind::OneWorkgroup, FusionKind::Reduction]));
}

#[test]
fn with_scratch_memory_poisoned() {
    assert!(!assert_all_match(world(fused().poison_scratch(true)), seeds(1, 6)).is_empty());
}

#[test]
fn without_the_vulkan_memory_model() {
    assert!(!assert_all_match(world(fused().without_feature("vulkanMemoryModel")), seeds(2, 8)).is_empty());
}

/// The generator makes no overruns here.
#[test]
fn without_exact_bounds_checks() {
    assert!(!assert_all_match(world(fused().without_feature("robustBufferAccess2")), seeds(3, 8)).is_empty());
}

#[test]
fn on_a_device_with_only_the_core_features() {
    let missing = ["bufferDeviceAddress", "VK_KHR_push_descriptor", "VK_EXT_robustness2", "vulkanMemoryModel"];
    assert_all_match(world(missing.into_iter().fold(fused(), Options::without_feature)), seeds(4, 5));
}

/// Each shader fits by itself.
#[test]
fn under_low_limits() {
    let limits = lowered(|limits| {
        limits.storage_buffers = 6;
        limits.uniform_buffers = 1;
        limits.push_bytes = 32;
        limits.shared_bytes = 4096;
        limits.invocations = 512;
    });
    assert!(!assert_all_match(weakened_world(fused(), limits), seeds(5, 8)).is_empty());
}

/// This tests the model.
#[test]
fn with_fusion_off() {
    assert!(assert_all_match(world(unfused()), seeds(0, 4)).is_empty());
}

#[test]
fn careless_fusion_is_found_out() {
    let mut world = world(fused().fuse_carelessly());
    let device = Device::of(world.gpu().device_info().unwrap());
    let wrong = seeds(0, 20).find_map(|seed| run(&mut world, &generate(seed, device)).err());
    assert!(wrong.as_ref().is_some_and(|wrong| wrong.contains("words differ")), "{wrong:?}");
}
