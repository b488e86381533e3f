//! Samplers. There are few different ones, so a device makes each when it is first used, and keeps it to the end.

use ash::vk;
use parking_lot::Mutex;

use crate::{Device, DeviceError};

/// How an image is sampled, at coordinates from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sampling {
    /// Whether neighbouring texels are blended. Otherwise the nearest is taken.
    pub is_linear: bool,
    /// What lies beyond the edges.
    pub address: AddressMode,
}

/// What lies beyond the edges of a sampled image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AddressMode {
    /// The texel at the edge.
    #[default]
    Clamp,
    /// The image again.
    Repeat,
    /// The image again, mirrored each time.
    Mirror,
}

/// By address mode and then filter. One that has not been made is null.
#[derive(Default)]
pub(crate) struct Samplers(Mutex<[[vk::Sampler; 2]; 3]>);

impl Samplers {
    /// `device` is the one that owns these samplers.
    pub fn get(&self, device: &Device, sampling: Sampling) -> Result<vk::Sampler, DeviceError> {
        let sampler = &mut self.0.lock()[sampling.address as usize][usize::from(sampling.is_linear)];
        if *sampler == vk::Sampler::null() {
            let filter = if sampling.is_linear { vk::Filter::LINEAR } else { vk::Filter::NEAREST };
            let mode = match sampling.address {
                AddressMode::Clamp => vk::SamplerAddressMode::CLAMP_TO_EDGE,
                AddressMode::Repeat => vk::SamplerAddressMode::REPEAT,
                AddressMode::Mirror => vk::SamplerAddressMode::MIRRORED_REPEAT,
            };
            let info = vk::SamplerCreateInfo::default().mag_filter(filter).min_filter(filter);
            let info = info.address_mode_u(mode).address_mode_v(mode).address_mode_w(mode);
            // SAFETY: none of these filters and modes needs a feature.
            *sampler = device.create("vkCreateSampler", || unsafe { device.raw.create_sampler(&info, None) })?;
        }
        Ok(*sampler)
    }

    /// # Safety
    /// They were made by `device`, are out of use, and are not used again.
    pub unsafe fn destroy(&mut self, device: &ash::Device) {
        for &sampler in self.0.get_mut().as_flattened() {
            // SAFETY: promised by the caller. A null handle is ignored.
            unsafe { device.destroy_sampler(sampler, None) };
        }
    }
}
