//! What stays the same for as long as tickgraph is installed.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use bevy_ecs::prelude::Resource;
use tickgraph_vulkan::{Device, Limits, NO_LIMITS};

use crate::shaders::Shaders;
use crate::{ErrorKind, Options, Result};

#[derive(Resource)]
pub(crate) struct Context {
    pub options: Options,
    pub device: Option<Arc<Device>>,
    pub shaders: Shaders,
    /// Goes up when a tensor is first named in a swap, when such a one is destroyed, and when one leaves
    /// the scratch pool. Older recordings may then hold the wrong storage.
    pub swap_epoch: AtomicU64,
}

impl Context {
    pub fn new(options: Options) -> Result<Self> {
        let device = options.has_device.then(|| Device::open(options.device.clone())).transpose()?;
        let shaders = Shaders::new(device.clone(), &options);
        Ok(Self { options, device, shaders, swap_epoch: AtomicU64::new(0) })
    }

    /// The device, if work can run on it.
    pub fn working_device(&self) -> Result<&Arc<Device>> {
        match &self.device {
            None => Err(ErrorKind::NoDevice.into()),
            Some(device) if device.is_lost() => Err(tickgraph_vulkan::DeviceError::Lost.into()),
            Some(device) => Ok(device),
        }
    }

    pub fn is_lost(&self) -> bool {
        self.device.as_ref().is_some_and(|device| device.is_lost())
    }

    pub fn limits(&self) -> &Limits {
        self.device.as_ref().map_or(&NO_LIMITS, |device| &device.info().limits)
    }

    /// Fails if there is a device and it lacks `feature`.
    pub fn require(&self, feature: &str) -> Result {
        let Some(device) = &self.device else { return Ok(()) };
        let feature = match (device.info().supports(feature), device.lacks_features_of(feature)) {
            (true, false) => return Ok(()),
            (true, true) => format!("the features of {feature} (only an adopted device can have them on)"),
            (false, _) => feature.to_owned(),
        };
        Err(ErrorKind::MissingFeature { feature, device: device.info().name.clone() }.into())
    }
}
