//! The devices that a process sweeps on.

use super::rank::Local;
use crate::scenario::{Problem, Result};
use crate::{DeviceKind, list_devices};

/// What to open each of this process's devices by. `None` leaves the choice to the engine.
pub fn choose(asked: &[String], local: Option<Local>) -> Result<Vec<Option<String>>> {
    let is_preset = std::env::var_os("TICKGRAPH_DEVICE").is_some_and(|choice| !choice.is_empty());
    let mut devices: Vec<_> = asked.iter().cloned().map(Some).collect();
    if devices.is_empty() && !is_preset {
        // A slower kind would only hold the sweep up, and software drivers share one processor.
        let all = list_devices().map_err(Problem::fault)?;
        let best = all.iter().map(|device| device.kind).max().filter(|&kind| kind != DeviceKind::Cpu);
        devices.extend(all.iter().filter(|device| Some(device.kind) == best).map(|gpu| Some(gpu.index.to_string())));
    }
    if devices.is_empty() {
        devices.push(None);
    }
    Ok(own(devices, local))
}

/// Deals a machine's devices out among its ranks, which share them if there are too few.
pub(super) fn own<T>(devices: Vec<T>, local: Option<Local>) -> Vec<T> {
    let Some(Local { index, count }) = local else { return devices };
    let hands = count.unwrap_or(usize::MAX).clamp(1, devices.len());
    devices.into_iter().skip(index % hands).step_by(hands).collect()
}
