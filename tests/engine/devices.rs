//! Choosing a device, and failures of the device.

use tickgraph::testing::{Faults, Testing};
use tickgraph::{Algorithm, DeviceError, ErrorKind, Manager, Op, Options, Sequence, Tensor, list_devices};

use crate::support::{add_one, fails_with, glsl, manager_with, weakened_manager};

fn name(options: Options) -> String {
    manager_with(options).device_info().unwrap().name.clone()
}

#[test]
fn the_best_device_is_the_default_and_others_are_chosen_by_index_or_name() {
    let devices = list_devices().unwrap();
    let best = manager_with(Options::default().device(tickgraph::DeviceChoice::Best)).device_info().unwrap().kind;
    assert_eq!(Some(best), devices.iter().map(|device| device.kind).max());
    let last = devices.last().unwrap();
    assert_eq!(name(Options::default().device(last.index)), last.name);
    assert_eq!(name(Options::default().device(&*last.name.to_uppercase())), last.name);
    fails_with(
        Manager::with_options(Options::default().device(devices.len())),
        &[&format!("index {}", devices.len()), &last.name],
    );
    fails_with(Manager::with_options(Options::default().device("abacus")), &["`abacus`", &last.name]);
}

#[test]
fn more_extensions_can_be_asked_for() {
    let extension = "VK_KHR_driver_properties";
    assert!(manager_with(Options::default().extension(extension)).device_info().unwrap().supports(extension));
    fails_with(Manager::with_options(Options::default().extension("VK_NONE_such")), &["lacks VK_NONE_such"]);
}

#[test]
fn each_creation_call_may_fail_and_nothing_leaks_or_is_lost() {
    let faults = Faults::default();
    let paint = glsl(
        "layout(set = 1, binding = 0, r32f) uniform image2D image; void main() { imageStore(image, ivec2(0), vec4(1)); }",
    );
    for skip in 0.. {
        let gpu = weakened_manager(Options::default(), Testing { faults: faults.clone(), ..Testing::default() });
        let kept = gpu.tensor(&[5.0_f32]).unwrap();
        faults.fail_creation(skip);
        let outcome = (|| {
            let (large, image) =
                (gpu.zeros::<f32>(1 << 17)?, gpu.add_tensor::<f32>(Tensor::zeros::<f32>([2, 2]).image_2d())?);
            let paint = gpu.algorithm(Algorithm::new(paint.clone()).bind(&image))?;
            gpu.eval(Sequence::new().dispatch(&paint).copy(&image, large.view(0..4)).timed())?;
            large.read_range(0..2)
        })();
        let fired = !faults.disarm();
        match outcome {
            Ok(values) => assert_eq!(values, [1.0, 0.0]),
            Err(error) => assert!(fired && matches!(error.root_cause().kind(), ErrorKind::Device(_)), "{error}"),
        }
        gpu.eval(Op::dispatch(&gpu.algorithm(Algorithm::new(add_one()).bind(&kept)).unwrap())).unwrap();
        assert_eq!((kept.read().unwrap(), gpu.memory_usage().unwrap().bytes), (vec![6.0], 256), "fault {skip}");
        if !fired {
            return assert!(skip > 15);
        }
    }
}

#[test]
fn a_lost_device_fails_the_run_and_gives_no_stale_value_as_fresh() {
    for (skip, ran) in [(0, false), (1, true)] {
        let faults = Faults::default();
        let gpu = weakened_manager(Options::default(), Testing { faults: faults.clone(), ..Testing::default() });
        let (written, idle) = (gpu.tensor(&[1_u32]).unwrap(), gpu.tensor(&[2_u32]).unwrap());
        gpu.finish().unwrap();
        faults.lose_device(skip);
        let error = gpu.eval(Sequence::new().fill(&written, 9_u32).download([&written])).unwrap_err();
        assert!(matches!(error.root_cause().kind(), ErrorKind::Device(DeviceError::Lost)), "{error}");
        assert_eq!(written.read().ok(), (!ran).then(|| vec![1]));
        assert_eq!(idle.read().unwrap(), [2]);
        fails_with(gpu.eval(Op::fill(&idle, 0_u32)), &["lost"]);
    }
}

#[test]
fn a_resize_that_the_loss_cuts_off_gives_no_stale_value() {
    let faults = Faults::default();
    let gpu = weakened_manager(Options::default(), Testing { faults: faults.clone(), ..Testing::default() });
    let x = gpu.tensor(&[1_u32]).unwrap();
    gpu.eval(Op::fill(&x, 9_u32)).unwrap();
    x.resize(2).unwrap();
    faults.lose_device(0);
    gpu.finish().unwrap_err();
    fails_with(x.read(), &["lost"]);
}
