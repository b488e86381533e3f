//! Images. They stay in the general layout from their first command on.

use ash::vk::{self, FormatFeatureFlags as Feature};
use gpu_allocator::vulkan::Allocation;
use tickgraph_shader::ImageFormat;

use crate::device::allocator::Allocator;
use crate::format::raw_format;
use crate::{Device, DeviceError};

pub(crate) const WHOLE_IMAGE: vk::ImageSubresourceRange = vk::ImageSubresourceRange {
    aspect_mask: vk::ImageAspectFlags::COLOR,
    base_mip_level: 0,
    level_count: 1,
    base_array_layer: 0,
    layer_count: vk::REMAINING_ARRAY_LAYERS,
};

/// What the third axis of an image is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageKind {
    /// It has none.
    Flat,
    /// Its depth.
    Volume,
    /// Its layers.
    Layered,
}

/// An image's size and format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageShape {
    /// Width, height, and depth or layers, none of them 0.
    pub extent: [u32; 3],
    /// What the last of those is.
    pub kind: ImageKind,
    /// How its texels are stored.
    pub format: ImageFormat,
}

impl ImageShape {
    /// Bytes in a texel.
    pub fn texel_bytes(&self) -> u64 {
        self.format.texel_bytes()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.extent.iter().fold(self.texel_bytes(), |bytes, &side| bytes.saturating_mul(side.into()))
    }

    /// A box of texels as Vulkan names it, which counts layers apart from depth.
    pub(crate) fn region(
        &self,
        start: [u32; 3],
        size: [u32; 3],
    ) -> (vk::ImageSubresourceLayers, vk::Offset3D, vk::Extent3D) {
        let [x, y, z] = start.map(|at| at as i32);
        let [width, height, depth] = size;
        let layers = vk::ImageSubresourceLayers::default().aspect_mask(vk::ImageAspectFlags::COLOR);
        if self.kind == ImageKind::Layered {
            let layers = layers.base_array_layer(start[2]).layer_count(depth);
            (layers, vk::Offset3D { x, y, z: 0 }, vk::Extent3D { width, height, depth: 1 })
        } else {
            (layers.layer_count(1), vk::Offset3D { x, y, z }, vk::Extent3D { width, height, depth })
        }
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
            let (layers, start, extent) = self.region([x, y, z].map(|at| at as u32), size.map(|side| side as u32));
            boxes.push(
                vk::BufferImageCopy::default()
                    .buffer_offset(buffer_offset + (at - first) * texel)
                    .image_subresource(layers)
                    .image_offset(start)
                    .image_extent(extent),
            );
            at += size.iter().product::<u64>();
        }
        boxes
    }
}

pub(crate) struct Image {
    pub raw: vk::Image,
    pub view: vk::ImageView,
    pub shape: ImageShape,
    /// What the device can do with its format.
    pub features: Feature,
    memory: Option<Allocation>,
}

impl Image {
    pub fn new(device: &Device, shape: ImageShape) -> Result<Self, DeviceError> {
        use vk::ImageUsageFlags as Usage;
        let (image_type, view_type) = match shape.kind {
            ImageKind::Flat => (vk::ImageType::TYPE_2D, vk::ImageViewType::TYPE_2D),
            ImageKind::Volume => (vk::ImageType::TYPE_3D, vk::ImageViewType::TYPE_3D),
            ImageKind::Layered => (vk::ImageType::TYPE_2D, vk::ImageViewType::TYPE_2D_ARRAY),
        };
        let lacks_format = || device.info().lacks(format!("images of {}", shape.format));
        let format = raw_format(shape.format).ok_or_else(lacks_format)?;
        // Which shaders will bind it is not known yet, so it gets each use that its format allows.
        let features = device.format_features(format).optimal_tiling_features;
        let mut usage = Usage::empty();
        for (feature, allowed) in [(Feature::STORAGE_IMAGE, Usage::STORAGE), (Feature::SAMPLED_IMAGE, Usage::SAMPLED)] {
            if features.contains(feature) {
                usage |= allowed;
            }
        }
        if usage.is_empty() {
            return Err(lacks_format());
        }
        let (layers, _, extent) = shape.region([0; 3], shape.extent);
        let info = vk::ImageCreateInfo::default()
            .image_type(image_type)
            .format(format)
            .extent(extent)
            .mip_levels(1)
            .array_layers(layers.layer_count)
            .samples(vk::SampleCountFlags::TYPE_1)
            .usage(usage | Usage::TRANSFER_SRC | Usage::TRANSFER_DST);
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
        let fits = |vk::ImageFormatProperties { max_extent: most, max_array_layers, .. }| {
            width <= most.width
                && height <= most.height
                && extent.depth <= most.depth
                && layers.layer_count <= max_array_layers
        };
        if shape.bytes() == 0 || !offered.is_ok_and(fits) {
            return Err(device.info().lacks(format!("{format:?} images of {width} × {height} × {depth}")));
        }

        let mut allocator = device.allocator.lock();
        let allocator = allocator.as_mut().ok_or(DeviceError::Lost)?;
        // SAFETY: the device supports this format and extent. Each later step follows the one that
        // it needs, and on a failure the image is destroyed unused.
        unsafe {
            let raw = device.create("vkCreateImage", || device.raw.create_image(&info, None))?;
            let mut image = Self { raw, view: vk::ImageView::null(), shape, features, memory: None };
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
