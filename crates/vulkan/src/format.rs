//! The formats of texels, and what a device can do with each.
//!
//! Images and texel buffers reach the driver only in a use that their format's features allow.

use ash::vk::{self, FormatFeatureFlags as Feature};
use tickgraph_shader::{ImageFormat, PackedFormat, Scalar};

use crate::{DescriptorKind, Device, DeviceError};

/// Whether Vulkan has a format for such texels.
pub fn has_format(format: ImageFormat) -> bool {
    raw_format(format).is_some()
}

pub(crate) fn raw_format(format: ImageFormat) -> Option<vk::Format> {
    use vk::Format as F;
    let by_channels = match (format.packed, format.scalar, format.normalized) {
        (Some(_), ..) if format.texel_bytes() != 4 => return None,
        (Some(PackedFormat::Rgb10A2), ..) => return Some(F::A2B10G10R10_UNORM_PACK32),
        (Some(PackedFormat::Rgb10A2Uint), ..) => return Some(F::A2B10G10R10_UINT_PACK32),
        (Some(PackedFormat::Rg11B10Float), ..) => return Some(F::B10G11R11_UFLOAT_PACK32),
        (Some(PackedFormat::Rgb9E5), ..) => return Some(F::E5B9G9R9_UFLOAT_PACK32),
        (None, Scalar::F16, false) => [F::R16_SFLOAT, F::R16G16_SFLOAT, F::R16G16B16A16_SFLOAT],
        (None, Scalar::F32, false) => [F::R32_SFLOAT, F::R32G32_SFLOAT, F::R32G32B32A32_SFLOAT],
        (None, Scalar::I8, false) => [F::R8_SINT, F::R8G8_SINT, F::R8G8B8A8_SINT],
        (None, Scalar::I16, false) => [F::R16_SINT, F::R16G16_SINT, F::R16G16B16A16_SINT],
        (None, Scalar::I32, false) => [F::R32_SINT, F::R32G32_SINT, F::R32G32B32A32_SINT],
        (None, Scalar::U8, false) => [F::R8_UINT, F::R8G8_UINT, F::R8G8B8A8_UINT],
        (None, Scalar::U16, false) => [F::R16_UINT, F::R16G16_UINT, F::R16G16B16A16_UINT],
        (None, Scalar::U32, false) => [F::R32_UINT, F::R32G32_UINT, F::R32G32B32A32_UINT],
        (None, Scalar::I8, true) => [F::R8_SNORM, F::R8G8_SNORM, F::R8G8B8A8_SNORM],
        (None, Scalar::I16, true) => [F::R16_SNORM, F::R16G16_SNORM, F::R16G16B16A16_SNORM],
        (None, Scalar::U8, true) => [F::R8_UNORM, F::R8G8_UNORM, F::R8G8B8A8_UNORM],
        (None, Scalar::U16, true) => [F::R16_UNORM, F::R16G16_UNORM, F::R16G16B16A16_UNORM],
        _ => return None,
    };
    [1, 2, 4].iter().position(|&channels| channels == format.channels).map(|index| by_channels[index])
}

impl Device {
    /// What the device can do with `format`, less the features that the options treat as missing.
    pub(crate) fn format_features(&self, format: vk::Format) -> vk::FormatProperties {
        // SAFETY: a query on live handles, for a format of Vulkan 1.0.
        let mut offered = unsafe { self.instance.raw.get_physical_device_format_properties(self.physical, format) };
        if self.options.disabled.iter().any(|name| name == LINEAR_FILTER) {
            offered.optimal_tiling_features &= !Feature::SAMPLED_IMAGE_FILTER_LINEAR;
        }
        offered
    }

    /// Fails unless a texel buffer of this `kind` can have `format`.
    pub fn check_texel_format(&self, format: ImageFormat, kind: DescriptorKind) -> Result<(), DeviceError> {
        let (needed, name) = match kind {
            DescriptorKind::StorageTexels => (Feature::STORAGE_TEXEL_BUFFER, "storage"),
            _ => (Feature::UNIFORM_TEXEL_BUFFER, "uniform"),
        };
        match raw_format(format) {
            Some(raw) if self.format_features(raw).buffer_features.contains(needed) => Ok(()),
            _ => Err(self.info().lacks(format!("{name} texel buffers of {format}"))),
        }
    }
}

const LINEAR_FILTER: &str = "VK_FORMAT_FEATURE_SAMPLED_IMAGE_FILTER_LINEAR_BIT";
