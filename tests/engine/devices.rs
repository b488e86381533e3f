//! Choosing a device and its extensions.

use tickgraph::{Manager, Options, list_devices};

use crate::support::{fails_with, manager_with};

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
}

#[test]
fn more_extensions_can_be_asked_for() {
    let extension = "VK_KHR_driver_properties";
    assert!(manager_with(Options::default().extension(extension)).device_info().unwrap().supports(extension));
    fails_with(Manager::with_options(Options::default().extension("VK_NONE_such")), &["lacks VK_NONE_such"]);
    let clashing = "VK_EXT_descriptor_indexing";
    fails_with(Manager::with_options(Options::default().extension(clashing)), &["lacks", clashing]);
}
