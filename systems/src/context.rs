//! The device and the options, which stay the same for as long as tickgraph is installed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use bevy_ecs::prelude::Resource;
use bevy_ecs::world::WorldId;
use tickgraph_vulkan::{Device, Limits, NO_LIMITS};

use crate::warnings::Warnings;
use crate::{Error, ErrorKind, Options, Result};

#[derive(Resource)]
pub(crate) struct Context {
    pub world: WorldId,
    pub options: Options,
    /// `None` in a world that was installed without one.
    pub device: Option<Arc<Device>>,
    /// Goes up when a tensor is first named in a swap, when such a one is destroyed, and when one leaves the scratch
    /// pool. Older recordings may then hold the wrong storage.
    pub swap_epoch: AtomicU64,
    /// Set when a tensor is freed or leaves the scratch pool, which may then have a block that nobody needs.
    pub scratch_has_garbage: Arc<AtomicBool>,
    pub warnings: Warnings,
    /// The ticks that the sanitizer and printed lines leave out of their count.
    pub uncounted_ticks: AtomicU64,
}

impl Context {
    pub fn new(world: WorldId, options: Options) -> Result<Self> {
        let device = if options.has_device { Some(Device::open(options.device.clone())?) } else { None };
        Ok(Self {
            world,
            options: options.reconciled(),
            device,
            swap_epoch: AtomicU64::new(0),
            scratch_has_garbage: Arc::default(),
            warnings: Warnings::default(),
            uncounted_ticks: AtomicU64::new(0),
        })
    }

    /// The device, if work can run on it.
    pub fn working_device(&self) -> Result<&Arc<Device>> {
        self.check_not_lost()?;
        self.device.as_ref().ok_or_else(|| ErrorKind::NoDevice.into())
    }

    pub fn is_lost(&self) -> bool {
        self.device.as_ref().is_some_and(|device| device.is_lost())
    }

    pub fn check_not_lost(&self) -> Result {
        if self.is_lost() { Err(self.loss()) } else { Ok(()) }
    }

    /// The error of a lost device, with the likely cause if there is one.
    pub fn loss(&self) -> Error {
        Error::device_lost(self.device.as_ref().and_then(|device| device.overdue()))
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
