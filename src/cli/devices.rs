//! `tickgraph devices`.

use clap::Args;
use serde_json::{Value, json};
use tickgraph_vulkan::{DeviceInfo, list_devices};

use super::crash::report_crash_while;
use crate::scenario::{Problem, Result, print};

#[derive(Args)]
pub struct Devices {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Devices {
    pub fn execute(self) -> Result<()> {
        report_crash_while("listing the devices");
        let devices = list_devices().map_err(Problem::fault)?;
        if self.json {
            let devices: Vec<_> = devices.iter().map(as_json).collect();
            return print(format_args!("{:#}\n", json!({ "devices": devices })));
        }
        devices.iter().try_for_each(|device| print(as_text(device)))
    }
}

fn version(device: &DeviceInfo) -> String {
    device.vulkan_version.map(|part| part.to_string()).join(".")
}

fn limits(device: &DeviceInfo) -> Vec<(&'static str, Value)> {
    macro_rules! named {
        ($from:expr, $($field:ident)*) => { [$((stringify!($field), json!($from.$field))),*] };
    }
    let own = named!(device, memory_bytes subgroup_size compute_queues has_transfer_queue);
    let limits = named!(device.limits,
        workgroups local_size invocations shared_bytes push_bytes sets storage_buffers uniform_buffers storage_images
        resources tensor_bytes storage_binding_bytes uniform_binding_bytes storage_alignment uniform_alignment
        image_side_2d image_side_3d image_layers sampled_images samplers texel_buffer_texels texel_buffer_alignment
    );
    own.into_iter().chain(limits).collect()
}

/// A device as `tickgraph devices --json` shows it.
pub fn as_json(device: &DeviceInfo) -> Value {
    json!({
        "index": device.index,
        "name": device.name,
        "kind": device.kind.to_string(),
        "driver": device.driver,
        "vulkan": version(device),
        "limits": Value::from_iter(limits(device)),
        "features": device.features,
    })
}

fn as_text(device: &DeviceInfo) -> String {
    let DeviceInfo { index, name, kind, driver, .. } = device;
    let mut text = format!("{index}: {name} ({kind})\n  {driver}, Vulkan {}\n", version(device));
    for (limit, value) in limits(device) {
        text += &format!("  {limit:<24}{value}\n");
    }
    text += "  features\n";
    for row in device.features.iter().map(String::as_str).collect::<Vec<_>>().chunks(2) {
        text += format!("    {:<48} {}", row[0], row[1..].concat()).trim_end();
        text += "\n";
    }
    text
}
