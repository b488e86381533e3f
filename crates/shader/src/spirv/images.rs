//! Describes an `OpTypeImage`.

use rspirv::spirv::{Dim, ImageFormat as Format};

use super::Declarations;
use super::declarations::Definition;
use crate::{BindingKind, ImageFormat, ImageType, PackedFormat, Scalar};

const DEPTH_IMAGE: u32 = 1;
const STORAGE_IMAGE: u32 = 2;

/// What must be bound for `image`, which `has_sampler` if it is part of an `OpTypeSampledImage`.
pub(super) fn image_kind(image: &Definition, has_sampler: bool, declarations: &Declarations) -> BindingKind {
    let declared = match image_type(image, declarations) {
        Ok(declared) => declared,
        Err(what) => return BindingKind::Unsupported(what),
    };
    match (declared.dimensions, image.operand(5) == STORAGE_IMAGE) {
        (1, true) => BindingKind::StorageTexels(declared),
        // GLSL's `samplerBuffer` has a sampler in name only.
        (1, false) => BindingKind::UniformTexels(declared),
        (_, true) => BindingKind::Image(declared),
        (_, false) if has_sampler => BindingKind::Combined(declared),
        (_, false) => BindingKind::Sampled(declared),
    }
}

/// Fails with a description of an image that cannot be bound.
fn image_type(image: &Definition, declarations: &Declarations) -> Result<ImageType, &'static str> {
    let [sampled, dim, depth, arrayed, multisampled, role, format] = std::array::from_fn(|index| image.operand(index));
    let arrayed = arrayed != 0;
    let dimensions = match Dim::from_u32(dim) {
        _ if multisampled != 0 => return Err("a multisampled image"),
        _ if depth == DEPTH_IMAGE && role != STORAGE_IMAGE => return Err("an image that compares depths"),
        Some(Dim::Dim2D) => 2,
        Some(Dim::Dim1D) => return Err("a 1D image"),
        Some(Dim::DimCube) => return Err("a cube image"),
        _ if arrayed => return Err("an arrayed image that is not 2D"),
        Some(Dim::DimBuffer) => 1,
        Some(Dim::Dim3D) => 3,
        _ => return Err("an image that is neither 2D nor 3D"),
    };
    let sampled = declarations.scalar(sampled).ok_or("an image with no channel type")?;
    let format = match Format::from_u32(format) {
        Some(Format::Unknown) => None,
        Some(Format::Rgb10A2) => Some(ImageFormat::packed(PackedFormat::Rgb10A2)),
        Some(Format::Rgb10a2ui) => Some(ImageFormat::packed(PackedFormat::Rgb10A2Uint)),
        Some(Format::R11fG11fB10f) => Some(ImageFormat::packed(PackedFormat::Rg11B10Float)),
        named => Some(named.and_then(plain_format).ok_or("an image with an unknown format")?),
    };
    Ok(ImageType { dimensions, arrayed, sampled, format })
}

/// The formats whose channels are whole scalars.
fn plain_format(format: Format) -> Option<ImageFormat> {
    use Format::*;
    let families: [(&[Format], Scalar, bool); 14] = [
        (&[R32f, Rg32f, Rgba32f], Scalar::F32, false),
        (&[R16f, Rg16f, Rgba16f], Scalar::F16, false),
        (&[R8, Rg8, Rgba8], Scalar::U8, true),
        (&[R16, Rg16, Rgba16], Scalar::U16, true),
        (&[R8Snorm, Rg8Snorm, Rgba8Snorm], Scalar::I8, true),
        (&[R16Snorm, Rg16Snorm, Rgba16Snorm], Scalar::I16, true),
        (&[R8i, Rg8i, Rgba8i], Scalar::I8, false),
        (&[R16i, Rg16i, Rgba16i], Scalar::I16, false),
        (&[R32i, Rg32i, Rgba32i], Scalar::I32, false),
        (&[R64i], Scalar::I64, false),
        (&[R8ui, Rg8ui, Rgba8ui], Scalar::U8, false),
        (&[R16ui, Rg16ui, Rgba16ui], Scalar::U16, false),
        (&[R32ui, Rg32ui, Rgba32ui], Scalar::U32, false),
        (&[R64ui], Scalar::U64, false),
    ];
    families.into_iter().find_map(|(formats, scalar, normalized)| {
        let (_, channels) = formats.iter().zip([1, 2, 4]).find(|(candidate, _)| **candidate == format)?;
        Some(ImageFormat { scalar, channels, normalized, packed: None })
    })
}
