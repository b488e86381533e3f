//! What a specialized shader needs from its caller and from the device.

use std::fmt;

use tickgraph_plan::DescriptorKind;

use crate::{Scalar, Type};

/// Everything outside a shader's code that is needed to run it, after specialization.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    /// The descriptors, by set and then binding. Variables that share a binding are merged.
    pub bindings: Vec<Binding>,
    /// The push constant block, a [`Type::Struct`]. Its size need not be a multiple of 4.
    pub push: Option<Type>,
    /// Whether the entry point refers to the push constant block.
    pub push_used: bool,
    /// The `constant_id` and bytes of each specialization constant that was set, by id. A bool has 4 bytes.
    pub constants: Vec<(u32, Vec<u8>)>,
    /// The invocations of one workgroup in x, y and z, each at least 1.
    pub local_size: [u32; 3],
    /// The bytes of `shared` variables that the entry point uses, laid out as std430.
    pub shared_bytes: u64,
    /// The Vulkan features and extensions needed, sorted. `subgroup…` names stand for `VkSubgroupFeatureFlagBits`.
    pub features: Vec<&'static str>,
    /// Whether the entry point handles buffer references, through which it could reach any memory.
    pub uses_addresses: bool,
}

impl Interface {
    /// Whether it has subgroup operations or cooperative matrices.
    pub fn uses_subgroups(&self) -> bool {
        self.features.iter().any(|feature| feature.starts_with("subgroup") || *feature == "cooperativeMatrix")
    }

    /// Whether it uses a sampled image, a sampler or a texel buffer, which batching and fusion leave alone.
    pub(crate) fn uses_textures(&self) -> bool {
        self.bindings.iter().any(|binding| binding.used && binding.kind.is_texture())
    }
}

/// One descriptor binding, and what the entry point does with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding {
    /// The descriptor set.
    pub set: u32,
    /// The binding within the set.
    pub binding: u32,
    /// Those that exist of the instance name, the only member's name and the block name, in this order.
    pub names: Vec<String>,
    /// What must be bound. Of several variables on one binding, the first that is used decides.
    pub kind: BindingKind,
    /// How many must be bound.
    pub count: Count,
    /// Whether the contents may be read.
    pub reads: bool,
    /// Whether any of the contents may be written.
    pub writes: bool,
    /// Whether the entry point refers to it at all, if only for its length.
    pub used: bool,
    /// Whether the entry point asks for the length of its array.
    pub is_measured: bool,
    /// For a [`BindingKind::Sampled`], the set and binding of each sampler that it may be read through.
    pub samplers: Vec<(u32, u32)>,
    /// The variables that share it, those that are used first. It is empty if there is only one.
    pub variables: Vec<SharingVariable>,
}

/// One of several variables on a binding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharingVariable {
    /// As [`Binding::names`].
    pub names: Vec<String>,
    /// What it declares.
    pub kind: BindingKind,
    /// Whether the entry point refers to it.
    pub used: bool,
}

impl Binding {
    /// What each variable on it that is used declares, starting with [`kind`](Self::kind).
    pub fn aliases(&self) -> impl Iterator<Item = &BindingKind> {
        let others = self.variables.iter().skip(1).filter(|variable| variable.used);
        std::iter::once(&self.kind).chain(others.map(|variable| &variable.kind))
    }
}

impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.names.first() {
            Some(name) => write!(f, "`{name}` (set {}, binding {})", self.set, self.binding),
            None => write!(f, "set {}, binding {}", self.set, self.binding),
        }
    }
}

/// The kind of resource at a binding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BindingKind {
    /// A `buffer` block.
    Storage(Type),
    /// A `uniform` block.
    Uniform(Type),
    /// A storage image.
    Image(ImageType),
    /// An image that is only read, such as a `texture2D`.
    Sampled(ImageType),
    /// An image with its sampler, such as a `sampler2D`.
    Combined(ImageType),
    /// A `sampler`.
    Sampler,
    /// A `samplerBuffer` or a `textureBuffer`.
    UniformTexels(ImageType),
    /// An `imageBuffer`.
    StorageTexels(ImageType),
    /// Something that tickgraph cannot bind, described like "a cube image".
    Unsupported(&'static str),
}

impl BindingKind {
    /// The kind of descriptor that goes there, if any can.
    pub fn descriptor(&self) -> Option<DescriptorKind> {
        Some(match self {
            Self::Storage(_) => DescriptorKind::Storage,
            Self::Uniform(_) => DescriptorKind::Uniform,
            Self::Image(_) => DescriptorKind::Image,
            Self::Sampled(_) => DescriptorKind::Sampled,
            Self::Combined(_) => DescriptorKind::Combined,
            Self::Sampler => DescriptorKind::Sampler,
            Self::UniformTexels(_) => DescriptorKind::UniformTexels,
            Self::StorageTexels(_) => DescriptorKind::StorageTexels,
            Self::Unsupported(_) => return None,
        })
    }

    /// What it declares of an image or a texel buffer.
    pub fn image(&self) -> Option<&ImageType> {
        match self {
            Self::Image(image) | Self::Sampled(image) | Self::Combined(image) => Some(image),
            Self::UniformTexels(image) | Self::StorageTexels(image) => Some(image),
            _ => None,
        }
    }

    /// Whether it is a sampled image, a sampler or a texel buffer.
    pub fn is_texture(&self) -> bool {
        !matches!(self, Self::Storage(_) | Self::Uniform(_) | Self::Image(_) | Self::Unsupported(_))
    }
}

/// The number of descriptors at a binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Count {
    /// One, not declared as an array.
    One,
    /// An array of this length.
    Array(u32),
    /// An array whose length the pipeline layout decides.
    Runtime,
}

/// An image or a texel buffer as the shader declares it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ImageType {
    /// 2 or 3, or 1 for a texel buffer.
    pub dimensions: u32,
    /// Whether it has layers.
    pub arrayed: bool,
    /// The type of a channel as the shader sees it.
    pub sampled: Scalar,
    /// The format in its `layout`, if it names one.
    pub format: Option<ImageFormat>,
}

/// How the texels of an image are stored. It displays as GLSL spells it, such as `rgba8` or `rg16ui`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ImageFormat {
    /// The type of a channel in memory.
    pub scalar: Scalar,
    /// 1, 2 or 4.
    pub channels: u32,
    /// Whether integers in memory are floats from 0 to 1 (or -1 to 1, if signed) in the shader.
    pub normalized: bool,
    /// If it is packed, how. It then counts as one channel of `u32`.
    pub packed: Option<PackedFormat>,
}

/// How the channels of a texel share one `u32`, with red in the lowest bits. It displays as GLSL spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PackedFormat {
    /// `rgb10_a2`: 10, 10, 10 and 2 bits, which shaders see as floats from 0 to 1.
    Rgb10A2,
    /// `rgb10_a2ui`: 10, 10, 10 and 2 bits, which shaders see as unsigned integers.
    Rgb10A2Uint,
    /// `r11f_g11f_b10f`: floats of 11, 11 and 10 bits, with no sign.
    Rg11B10Float,
    /// `rgb9_e5`: three mantissas of 9 bits that share an exponent of 5. Most devices can only sample it.
    Rgb9E5,
}

impl fmt::Display for PackedFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rgb10A2 => "rgb10_a2",
            Self::Rgb10A2Uint => "rgb10_a2ui",
            Self::Rg11B10Float => "r11f_g11f_b10f",
            Self::Rgb9E5 => "rgb9_e5",
        })
    }
}

impl ImageFormat {
    /// The format of texels that are packed in this way.
    pub fn packed(packed: PackedFormat) -> Self {
        Self { scalar: Scalar::U32, channels: 1, normalized: false, packed: Some(packed) }
    }

    /// Bytes in a texel.
    pub fn texel_bytes(&self) -> u64 {
        self.scalar.size() * u64::from(self.channels)
    }

    /// The type of a channel as a shader sees it.
    pub fn sampled(&self) -> Scalar {
        match self.packed {
            Some(PackedFormat::Rgb10A2Uint) => Scalar::U32,
            Some(_) => Scalar::F32,
            None if self.normalized || self.scalar.is_float() => Scalar::F32,
            None if self.scalar.is_signed() => Scalar::I32,
            None => Scalar::U32,
        }
    }
}

impl fmt::Display for ImageFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(packed) = self.packed {
            return packed.fmt(f);
        }
        let suffix = match (self.normalized, self.scalar.is_signed()) {
            _ if self.scalar.is_float() => "f",
            (true, true) => "_snorm",
            (true, false) => "",
            (false, true) => "i",
            (false, false) => "ui",
        };
        write!(f, "{}{}{suffix}", &"rgba"[..self.channels.min(4) as usize], self.scalar.size() * 8)
    }
}
