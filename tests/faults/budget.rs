//! The memory budget, and trying again once there is room.

use tickgraph::{DeviceError, ErrorKind, EveryTick, Memory, Op, Options, Tensor};

use crate::fixtures::{Counter, Failures, Gate, READABLE};
use crate::support::{fails_with, failure, manager_with, world_with};

fn budgeted() -> Options {
    Options::default().memory_budget(4096)
}

#[test]
fn one_tensor_fails_its_dependents_name_it_and_after_freeing_a_retry_has_its_data() {
    let mut world = world_with(budgeted());
    let failures = Failures::of(&mut world);
    for memory in READABLE {
        let hog = world.spawn(Tensor::zeros::<u8>(2816)).id();
        let large = Counter::of(&mut world, "large", Tensor::new(&[40.0_f32; 512]).with_memory(memory));
        let small = Counter::new(&mut world, "small");
        for counter in [large, small] {
            world.entity_mut(counter.sequence).insert(EveryTick);
        }
        (0..3).for_each(|_| world.gpu().tick_waiting().unwrap());
        assert_eq!(small.read(&mut world).unwrap(), 3.0);

        let expected = DeviceError::OverBudget { requested: 2048, in_use: 2816, budget: 4096 };
        for entity in large.entities() {
            let error = fails_with(failure(&world, entity), &["tensor `large`", "2048", "4096"]);
            assert_eq!((error.entity(), error.root_cause().entity()), (Some(entity), Some(large.tensor)));
            assert!(matches!(error.root_cause().kind(), ErrorKind::Device(cause) if *cause == expected), "{error}");
        }
        assert_eq!(failures.take().len(), 3, "once each");
        fails_with(world.gpu().write(large.tensor, &[0.0_f32; 512]), &["budget"]);

        world.gpu().retry(large.sequence).unwrap();
        fails_with(large.count(&mut world), &["budget"]);
        world.despawn(hog);
        for counter in [large, small] {
            world.gpu().retry(counter.sequence).unwrap();
        }
        world.gpu().tick_waiting().unwrap();
        assert_eq!([large, small].map(|counter| counter.read(&mut world).unwrap()), [41.0, 4.0], "{memory:?}");
        assert!(large.entities().iter().all(|&entity| failure(&world, entity).is_ok()));

        [large, small].into_iter().flat_map(Counter::entities).for_each(|entity| assert!(world.despawn(entity)));
        fails_with(world.gpu().retry(large.tensor), &["destroyed"]);
        failures.take();
    }
}

#[test]
fn a_failed_description_keeps_its_data_to_be_inserted_in_another_form() {
    let mut world = world_with(budgeted());
    let tensor = world.spawn(Tensor::new(&[1_u32, 2, 3, 4]).with_shape([3, 2])).id();
    world.gpu().settle().unwrap();
    fails_with(failure(&world, tensor), &["takes 6", "has 4"]);
    let mended = world.get::<Tensor>(tensor).unwrap().clone().with_shape([2, 2]).with_memory(Memory::Host);
    world.entity_mut(tensor).insert(mended);
    assert_eq!(world.gpu().read::<u32>(tensor).unwrap(), [1, 2, 3, 4]);
}

#[test]
fn images_count_and_results_can_be_read_when_the_budget_is_used_up() {
    let gpu = manager_with(budgeted());
    let image = gpu.add_tensor::<f32>(Tensor::zeros::<f32>([32, 32]).image_2d()).unwrap();
    fails_with(gpu.zeros::<u8>(1), &["256 bytes", "4096 are in use"]);
    fails_with(gpu.add_tensor::<f32>(Tensor::zeros::<f32>([1, 1]).image_2d()), &["256 bytes", "4096 are in use"]);
    gpu.destroy(&image).unwrap();
    let whole = gpu.add_tensor::<u32>(Tensor::new(&[7_u32; 1024]).with_memory(Memory::DeviceOnly)).unwrap();
    assert_eq!(whole.read().unwrap(), [7; 1024]);
}

#[test]
fn memory_that_work_holds_is_free_as_soon_as_that_has_finished_with_no_wait_called() {
    let gpu = manager_with(budgeted());
    let small = gpu.zeros::<u8>(1).unwrap();
    let attempts: [&dyn Fn() -> tickgraph::Result; 2] = [&|| gpu.zeros::<u8>(2048).map(drop), &|| small.resize(2048)];
    for attempt in attempts {
        let hog = gpu.zeros::<u32>(768).unwrap();
        let gate = gpu.with_world(Gate::closed).unwrap();
        gpu.sequence(Op::fill(&hog, 1_u32)).unwrap().submit().unwrap();
        gpu.destroy(&hog).unwrap();
        fails_with(attempt(), &["budget"]);
        // This waits for the device behind the manager's back.
        drop(gate);
        attempt().unwrap();
    }
}
