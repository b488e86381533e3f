//! What a tensor is, apart from its values, and the check that a device can have such a one.

use smallvec::SmallVec;
use tickgraph_shader::{ImageFormat, PackedFormat, Scalar};
use tickgraph_vulkan::ash::vk;
use tickgraph_vulkan::{ImageKind, ImageShape, Limits, has_format};

use super::Fields;
use crate::error::within;
use crate::{DType, Error, ErrorKind, Result};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TensorSpec {
    pub dtype: DType,
    pub shape: Shape,
    pub memory: Memory,
    pub image: Option<ImageKind>,
    pub normalized: bool,
    pub packed: Option<PackedFormat>,
    pub usage: Option<vk::BufferUsageFlags>,
    pub fields: Fields,
}

/// Where a tensor lies, and how the host reaches it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Memory {
    /// On the device, with a copy on the host of the values last written or fetched.
    #[default]
    Device,
    /// In the host's cached memory, mapped. Shaders reach it over the bus.
    Host,
    /// On the device and mapped: quick for shaders and for the host to write, slow for the host to
    /// read. Where a device has no such memory, it is in the host's.
    DeviceAndHost,
    /// On the device, with no copy on the host. Every read fetches.
    DeviceOnly,
    /// On the device and out of the host's reach, in memory that other scratch tensors use before and after
    /// it. Its values are undefined after each tick and each blocking call.
    Scratch,
}

/// The length of each axis, in row-major order. It converts from a length or a list of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape(pub(crate) SmallVec<[u64; 4]>);

impl Memory {
    pub(crate) fn is_mapped(self) -> bool {
        matches!(self, Self::Host | Self::DeviceAndHost)
    }
}

impl TensorSpec {
    pub fn new(dtype: impl Into<DType>, shape: impl Into<Shape>, memory: Memory) -> Self {
        Self {
            dtype: dtype.into(),
            shape: shape.into(),
            memory,
            image: None,
            normalized: false,
            packed: None,
            usage: None,
            fields: Fields::default(),
        }
    }

    /// Whether the two can take each other's storage.
    pub fn has_storage_like(&self, other: &Self) -> bool {
        *self == Self { fields: self.fields.clone(), ..other.clone() }
    }

    /// The size in bytes of a valid tensor that starts from `data`, and its form as an image.
    pub(super) fn check(&self, data: Option<&[u8]>, limits: &Limits) -> Result<(u64, Option<ImageShape>)> {
        let Self { dtype, shape: Shape(shape), .. } = self;
        if dtype.size() == 0 {
            return Err(Error::invalid("its elements have no bytes"));
        }
        self.fields.check(*dtype)?;
        let size = shape.iter().fold(u128::from(dtype.size()), |size, &axis| size.saturating_mul(axis.into()));
        let most = limits.tensor_bytes.min(isize::MAX as u64);
        within(format_args!("the size in bytes of shape {shape:?} of {dtype}"), size, most)?;
        match data {
            Some(_) if self.memory == Memory::Scratch => Err(Error::invalid("scratch memory cannot have initial data")),
            Some(data) => same_length(size as u64, data.len() as u64, *dtype),
            None => Ok(()),
        }?;
        if let Some(packed) = self.packed.filter(|_| *dtype != Scalar::U32.into() || self.normalized) {
            return Err(Error::invalid(format!(
                "{packed} is packed in u32 that are not normalized, but it holds {dtype}"
            )));
        }
        match self.image {
            Some(kind) => Ok((size as u64, Some(self.image_shape(kind, limits)?))),
            None if self.normalized => Err(Error::invalid("only an image can be normalized")),
            None => Ok((size as u64, None)),
        }
    }

    fn image_shape(&self, kind: ImageKind, limits: &Limits) -> Result<ImageShape> {
        let shape = self.shape.0.as_slice();
        let [depth, height, width, channels] = match (kind, shape) {
            (ImageKind::Flat, &[h, w]) => [1, h, w, 1],
            (ImageKind::Flat, &[h, w, c]) => [1, h, w, c],
            (ImageKind::Volume | ImageKind::Layered, &[d, h, w]) => [d, h, w, 1],
            (ImageKind::Volume | ImageKind::Layered, &[d, h, w, c]) => [d, h, w, c],
            _ => {
                let axes = match kind {
                    ImageKind::Flat => "height, width",
                    ImageKind::Volume => "depth, height, width",
                    ImageKind::Layered => "layers, height, width",
                };
                let reason = format!("the image's shape is {shape:?}, not [{axes}] or [{axes}, channels]");
                return Err(Error::invalid(reason));
            }
        };
        let (longest, most, layers) = match kind {
            ImageKind::Volume => (depth.max(height).max(width), limits.image_side_3d, 1),
            _ => (height.max(width), limits.image_side_2d, depth),
        };
        within("the image's longest side", longest, most.min(u32::MAX.into()))?;
        within("the number of the image's layers", layers, limits.image_layers.min(u32::MAX.into()))?;
        if shape.contains(&0) || ![1, 2, 4].contains(&channels) {
            let reason = format!("an image needs 1, 2 or 4 channels and no empty side, but its shape is {shape:?}");
            return Err(Error::invalid(reason));
        }
        if self.memory.is_mapped() || self.usage.is_some() {
            return Err(Error::invalid("an image cannot be in mapped memory, or have buffer usage flags"));
        }

        if self.packed.is_some() && channels != 1 {
            return Err(Error::invalid(format!("a packed image has no axis for channels, but its shape is {shape:?}")));
        }

        if let DType::Scalar(scalar) = self.dtype {
            let format =
                ImageFormat { scalar, channels: channels as u32, normalized: self.normalized, packed: self.packed };
            if has_format(format) {
                return Ok(ImageShape { extent: [width, height, depth].map(|side| side as u32), kind, format });
            }
        }
        Err(Error::invalid(match self.normalized {
            true => format!("a normalized image holds 8 or 16-bit integers, not {}", self.dtype),
            false => format!("an image holds numbers of up to 32 bits, not {}", self.dtype),
        }))
    }
}

/// Compares two sizes in bytes, and reports them in elements where both are whole.
pub(crate) fn same_length(expected: u64, found: u64, dtype: DType) -> Result {
    if expected == found {
        return Ok(());
    }
    let (unit, size) = if found.is_multiple_of(dtype.size()) { ("elements", dtype.size()) } else { ("bytes", 1) };
    Err(ErrorKind::LengthMismatch { expected: expected / size, found: found / size, unit }.into())
}

impl From<u64> for Shape {
    fn from(len: u64) -> Self {
        [len].into()
    }
}

impl<const N: usize> From<[u64; N]> for Shape {
    fn from(axes: [u64; N]) -> Self {
        axes.as_slice().into()
    }
}

impl From<&[u64]> for Shape {
    fn from(axes: &[u64]) -> Self {
        Self(SmallVec::from_slice(axes))
    }
}

impl From<Vec<u64>> for Shape {
    fn from(axes: Vec<u64>) -> Self {
        Self(axes.into())
    }
}
