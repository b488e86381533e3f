//! By default, fusion waits until work comes round again, and no tick waits for fusion.

use std::time::Duration;

use tickgraph::{Algorithm, Op, Options, Sequence, Tensor};

use crate::devices::{manager, world};
use crate::support::add_one;

const LINKS: u32 = 20;

#[test]
fn work_that_runs_once_is_not_fused() {
    let gpu = manager(Options::default());
    let values = gpu.zeros::<f32>(256).unwrap();
    let add = gpu.algorithm(Algorithm::new(add_one()).bind(&values)).unwrap();
    gpu.eval(Op::repeat(LINKS, [Op::dispatch(&add)])).unwrap();
    assert_eq!(values.read().unwrap(), [LINKS as f32; 256]);
    let stats = gpu.stats().unwrap();
    assert_eq!((stats.dispatches, stats.pipelines), (u64::from(LINKS), 1));
}

#[test]
fn plain_ticks_become_fused_and_their_results_stay_the_same() {
    tick_until_fused(1);
}

#[test]
fn wide_ticks_become_fused_although_their_first_run_is_not_searched() {
    tick_until_fused(16);
}

/// Ticks independent `chains` until they are one dispatch.
fn tick_until_fused(chains: u64) {
    let mut world = world(Options::default());
    let tensors: Vec<_> = (0..chains).map(|_| world.spawn(Tensor::zeros::<f32>(256)).id()).collect();
    let adds: Vec<_> = tensors.iter().map(|&values| world.spawn(Algorithm::new(add_one()).bind(values)).id()).collect();
    let chain = world.spawn(Sequence::from(Op::repeat(LINKS, adds.into_iter().map(Op::dispatch)))).id();
    let mut gpu = world.gpu();
    gpu.settle().unwrap();

    let mut dispatches = Vec::new();
    while !dispatches.ends_with(&[1; 3]) {
        // The bound only keeps a failure from hanging.
        assert!(dispatches.len() < 20_000, "the chain was never fused");
        let before = gpu.stats().dispatches;
        gpu.run(chain).unwrap();
        gpu.tick().unwrap();
        let found = gpu.read::<f32>(tensors[0]).unwrap();
        dispatches.push(gpu.stats().dispatches - before);
        assert_eq!(found, [(LINKS as usize * dispatches.len()) as f32; 256]);
        // It leaves the processor to the compiler.
        std::thread::sleep(Duration::from_millis(2));
    }
    // Several chains are batched too, which may be ready at any time, even for the first run.
    let (unfused, fused) = ([chains * u64::from(LINKS), u64::from(LINKS)], [chains, 1]);
    let unfused_runs = dispatches.iter().take_while(|count| unfused.contains(count)).count();
    assert!(unfused_runs > 0 && dispatches[unfused_runs..].iter().all(|count| fused.contains(count)), "{dispatches:?}");
}
