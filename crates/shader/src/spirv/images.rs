//! Describes an `OpTypeImage`.

use rspirv::spirv::{Dim, ImageFormat as Format};

use super::Declarations;
use super::declarations::Definition;
use crate::{ImageFormat, ImageType, Scalar};

const STORAGE_IMAGE: u32 = 2;

/// Fails with a description of an image that cannot be bound.
pub(super) fn image_type(image: &Definition, declarations: &Declarations) -> Result<ImageType, &'static str> {
    let [sampled, dim, _depth, arrayed, multisampled, role, format] = std::array::from_fn(|index| image.operand(index));
    let dimensions = match Dim::from_u32(dim) {
        Some(Dim::DimBuffer) => return Err("a texel buffer"),
        _ if role != STORAGE_IMAGE => return Err("a sampled image"),
        _ if arrayed != 0 => return Err("an arrayed image"),
        _ if multisampled != 0 => return Err("a multisampled image"),
        Some(Dim::Dim2D) => 2,
        Some(Dim::Dim3D) => 3,
        Some(Dim::Dim1D) => return Err("a 1D image"),
        Some(Dim::DimCube) => return Err("a cube image"),
        _ => return Err("an image that is neither 2D nor 3D"),
    };
    let sampled = declarations.scalar(sampled).ok_or("an image with no channel type")?;
    let format = match Format::from_u32(format) {
        Some(Format::Unknown) => None,
        named => Some(named.and_then(plain_format).ok_or("an image with a packed format")?),
    };
    Ok(ImageType { dimensions, sampled, format })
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
        Some(ImageFormat { scalar, channels, normalized })
    })
}
