//! Storage images. They stay in the general layout from their first command on.

use ash::vk;
use gpu_allocator::vulkan::Allocation;

use crate::device::allocator::Allocator;
use crate::{Device, DeviceError};

pub(crate) const WHOLE_IMAGE: vk::ImageSubresourceRange = vk::ImageSubresourceRange {
    aspect_mask: vk::ImageAspectFlags::COLOR,
    base_mip_level: 0,
    level_count: 1,
    base_array_layer: 0,
    layer_count: 1,
};

pub(crate) const ONLY_LAYER: vk::ImageSubresourceLayers = vk::ImageSubresourceLayers {
    aspect_mask: vk::ImageAspectFlags::COLOR,
    mip_level: 0,
    base_array_layer: 0,
    layer_count: 1,
};

/// How shaders see the bits of a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// As a float.
    Float,
    /// As a signed integer.
    Signed,
    /// As an unsigned integer.
    Unsigned,
    /// A signed integer, as a float from −1 to 1.
    SignedNormalized,
    /// An unsigned integer, as a float from 0 to 1.
    UnsignedNormalized,
}

/// An image's size and format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageShape {
    /// Width, height and depth, none of them 0.
    pub extent: [u32; 3],
    /// Whether it is 3D.
    pub volume: bool,
    /// Channels in a texel.
    pub channels: u32,
    /// Bytes in a channel.
    pub channel_bytes: u32,
    /// How shaders see a channel.
    pub channel: Channel,
}

impl ImageShape {
    /// Bytes in a texel.
    pub fn texel_bytes(&self) -> u64 {
        u64::from(self.channels * self.channel_bytes)
    }

    /// Whether Vulkan has a format for such texels.
    pub fn has_format(&self) -> bool {
        self.format().is_some()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.extent.iter().fold(self.texel_bytes(), |bytes, &side| bytes.saturating_mul(side.into()))
    }

    fn format(&self) -> Option<vk::Format> {
        use vk::Format as F;
        let by_channels = match (self.channel, self.channel_bytes) {
            (Channel::Float, 2) => [F::R16_SFLOAT, F::R16G16_SFLOAT, F::R16G16B16A16_SFLOAT],
            (Channel::Float, 4) => [F::R32_SFLOAT, F::R32G32_SFLOAT, F::R32G32B32A32_SFLOAT],
            (Channel::Signed, 1) => [F::R8_SINT, F::R8G8_SINT, F::R8G8B8A8_SINT],
            (Channel::Signed, 2) => [F::R16_SINT, F::R16G16_SINT, F::R16G16B16A16_SINT],
            (Channel::Signed, 4) => [F::R32_SINT, F::R32G32_SINT, F::R32G32B32A32_SINT],
            (Channel::Unsigned, 1) => [F::R8_UINT, F::R8G8_UINT, F::R8G8B8A8_UINT],
            (Channel::Unsigned, 2) => [F::R16_UINT, F::R16G16_UINT, F::R16G16B16A16_UINT],
            (Channel::Unsigned, 4) => [F::R32_UINT, F::R32G32_UINT, F::R32G32B32A32_UINT],
            (Channel::SignedNormalized, 1) => [F::R8_SNORM, F::R8G8_SNORM, F::R8G8B8A8_SNORM],
            (Channel::SignedNormalized, 2) => [F::R16_SNORM, F::R16G16_SNORM, F::R16G16B16A16_SNORM],
            (Channel::UnsignedNormalized, 1) => [F::R8_UNORM, F::R8G8_UNORM, F::R8G8B8A8_UNORM],
            (Channel::UnsignedNormalized, 2) => [F::R16_UNORM, F::R16G16_UNORM, F::R16G16B16A16_UNORM],
            _ => return None,
        };
        [1, 2, 4].iter().position(|&channels| channels == self.channels).map(|index| by_channels[index])
    }

    /// The boxes, five at most, that cover `len` bytes of the image from `offset`, each with its
    /// place in a buffer that holds those bytes from `buffer_offset`.
    pub(crate) fn boxes(&self, offset: u64, len: u64, buffer_offset: u64) -> Vec<vk::BufferImageCopy> {
        let texel = self.texel_bytes();
        let [width, height, _] = self.extent.map(u64::from);
        let (first, end) = (offset / texel, (offset + len) / texel);
        let mut boxes = Vec::new();
        let mut at = first;
        while at < end {
            let (x, y, z, left) = (at % width, at / width % height, at / (width * height), end - at);
            let size = if x > 0 || left < width {
                [left.min(width - x), 1, 1]
            } else if y > 0 || left < width * height {
                [width, (left / width).min(height - y), 1]
            } else {
                [width, height, left / (width * height)]
            };
            boxes.push(
                vk::BufferImageCopy::default()
                    .buffer_offset(buffer_offset + (at - first) * texel)
                    .image_subresource(ONLY_LAYER)
                    .image_offset(vk::Offset3D { x: x as i32, y: y as i32, z: z as i32 })
                    .image_extent(extent(size.map(|side| side as u32))),
            );
            at += size.iter().product::<u64>();
        }
        boxes
    }
}

pub(crate) fn extent([width, height, depth]: [u32; 3]) -> vk::Extent3D {
    vk::Extent3D { width, height, depth }
}

pub(crate) struct Image {
    pub raw: vk::Image,
    pub view: vk::ImageView,
    pub shape: ImageShape,
    memory: Option<Allocation>,
}

impl Image {
    pub fn new(device: &Device, shape: ImageShape) -> Result<Self, DeviceError> {
        use vk::ImageUsageFlags as Usage;
        let (image_type, view_type) = if shape.volume {
            (vk::ImageType::TYPE_3D, vk::ImageViewType::TYPE_3D)
        } else {
            (vk::ImageType::TYPE_2D, vk::ImageViewType::TYPE_2D)
        };
        let format = shape.format().ok_or_else(|| device.info().lacks(format!("a format for {shape:?}")))?;
        let info = vk::ImageCreateInfo::default()
            .image_type(image_type)
            .format(format)
            .extent(extent(shape.extent))
            .mip_levels(1)
            .array_layers(1)
            .samples(vk::SampleCountFlags::TYPE_1)
            .usage(Usage::STORAGE | Usage::TRANSFER_SRC | Usage::TRANSFER_DST);
        // SAFETY: a query on live handles.
        let offered = unsafe {
            let instance = &device.instance.raw;
            instance.get_physical_device_image_format_properties(
                device.physical,
                format,
                image_type,
                info.tiling,
                info.usage,
                info.flags,
            )
        };
        let [width, height, depth] = shape.extent;
        let fits = |most: vk::Extent3D| width <= most.width && height <= most.height && depth <= most.depth;
        if shape.bytes() == 0 || !offered.is_ok_and(|offered| fits(offered.max_extent)) {
            return Err(device.info().lacks(format!("{format:?} storage images of {width} × {height} × {depth}")));
        }

        let mut allocator = device.allocator.lock();
        let allocator = allocator.as_mut().ok_or(DeviceError::Lost)?;
        // SAFETY: the device supports this format and extent. Each later step follows the one that
        // it needs, and on a failure the image is destroyed unused.
        unsafe {
            let raw = device.create("vkCreateImage", || device.raw.create_image(&info, None))?;
            let mut image = Self { raw, view: vk::ImageView::null(), shape, memory: None };
            let info = vk::ImageViewCreateInfo::default()
                .image(raw)
                .view_type(view_type)
                .format(format)
                .subresource_range(WHOLE_IMAGE);
            let view = allocator.back_image(device, raw, shape.bytes()).and_then(|memory| {
                image.memory = Some(memory);
                device.create("vkCreateImageView", || device.raw.create_image_view(&info, None))
            });
            image.view = view.inspect_err(|_| image.destroy(&device.raw, allocator))?;
            Ok(image)
        }
    }

    /// # Safety
    /// The image is out of use, and is not used again.
    pub unsafe fn destroy(&mut self, device: &ash::Device, allocator: &mut Allocator) {
        // SAFETY: promised by the caller. A null view is ignored.
        unsafe {
            device.destroy_image_view(self.view, None);
            device.destroy_image(self.raw, None);
        }
        if let Some(memory) = self.memory.take() {
            allocator.free_image(memory, self.shape.bytes());
        }
    }
}
