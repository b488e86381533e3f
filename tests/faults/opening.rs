//! Opening and dropping devices, and what is said when there is none to open.

use std::process::Command;

use tickgraph::testing::Faults;
use tickgraph::{DeviceError, ErrorKind, Manager, Op, Options, Queue, Sequence, list_devices};

use crate::fixtures::{assert_limit, injecting};
use crate::support::{Silence, fails_with, manager};

/// Every tenth is under the validation layer, which takes longer to load than all the rest.
fn open_use_and_drop(number: u32) {
    let (faults, silence) = (Faults::default(), Silence::default());
    let options = Options::default().testing(injecting(&faults));
    let gpu = Manager::with_options(if number.is_multiple_of(10) { options.validation(&silence.0) } else { options })
        .unwrap();
    let tensor = gpu.zeros::<u32>(1).unwrap();
    gpu.sequence(Sequence::new().then(Op::fill(&tensor, number)).download([&tensor])).unwrap().submit().unwrap();
    drop(gpu);
    assert_eq!(tensor.read().unwrap(), [number]);
    assert!(!faults.is_shared(), "device {number} is still open");
}

#[test]
fn sixteen_threads_open_and_drop_many_devices() {
    let start = std::sync::Barrier::new(16);
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                start.wait();
                (9..=11).for_each(open_use_and_drop);
            });
        }
    });
}

#[test]
fn two_hundred_in_a_row_is_not_too_many_devices() {
    (1..=200).for_each(open_use_and_drop);
}

#[test]
fn a_bad_device_or_queue_choice_says_what_there_is() {
    let devices = list_devices().unwrap();
    let listed: Vec<_> = devices.iter().map(|device| format!("{}: {}", device.index, device.name)).collect();
    let choices = [(Options::default().device(99), "index 99"), (Options::default().device("abacus"), "`abacus`")];
    for (options, wanted) in choices {
        let error = fails_with(Manager::with_options(options), &[wanted, &listed.join(", "), "install"]);
        assert!(
            matches!(error.kind(), ErrorKind::Device(DeviceError::NoSuchDevice { available, .. }) if *available == listed)
        );
    }
    let error = fails_with(
        manager().sequence(Sequence::new().on(Queue::Compute(4)).named("s")),
        &["sequence `s`", "compute queue"],
    );
    assert_limit(&error, (4, 3));
}

fn run_as_child() {
    for error in [Manager::new().unwrap_err(), list_devices().unwrap_err().into()] {
        assert!(matches!(error.kind(), ErrorKind::Device(DeviceError::NoDriver { .. })), "{error}");
        println!("{error}");
    }
    println!("{}", Manager::with_options(Options::default().debug(true)).unwrap_err());
}

/// The loader reads its environment, so this runs itself again in a process that has no driver and no layer.
#[test]
fn no_driver_or_no_layer_says_what_to_install() {
    const IS_CHILD: &str = "TICKGRAPH_TEST_NO_DRIVER";
    if std::env::var_os(IS_CHILD).is_some() {
        return run_as_child();
    }
    let nowhere = tempfile::tempdir().unwrap();
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", "opening::no_driver_or_no_layer_says_what_to_install", "--nocapture"]).env(IS_CHILD, "1");
    for variable in ["VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_LAYER_PATH"] {
        child.env(variable, nowhere.path().join("none"));
    }
    let output = child.env_remove("VK_ADD_LAYER_PATH").env_remove("VK_ADD_DRIVER_FILES").output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{said}{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(said.matches("apt install libvulkan1 mesa-vulkan-drivers").count(), 2, "{said}");
    assert!(said.contains("apt install vulkan-validationlayers"), "{said}");
}
