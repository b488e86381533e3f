//! A scenario's tensors: their types, shapes and first values, and what the steps know of them.

use std::path::Path;

use bevy_ecs::entity::Entity;
use tickgraph_shader::Scalar;
use tickgraph_systems::internal::with_header;

use super::spawned::{SpawnedScenario, SpawnedTensor};
use crate::scenario::format::{
    self, Dtype, FileFormat, FileKeys, Image, Literal, Name, Origin, Packed, Part, Placed, Source,
};
use crate::scenario::problem::{At, Result, refuse};
use crate::scenario::values::{Layout, Selection, Target, count, load_patches, load_values, reserve, structs};
use crate::{Memory, PackedFormat, Tensor};

/// Whether its layout has to come from a shader.
pub fn holds_structs(spec: &format::Tensor) -> bool {
    let has_tables = [&spec.data, &spec.fill].into_iter().flatten().any(|literal| structs(literal).is_some());
    spec.dtype.map_or(has_tables || spec.members.is_some(), |dtype| dtype == Dtype::Struct)
}

impl SpawnedScenario<'_> {
    /// Makes a reserved entity a tensor. A tensor of structs comes with their `layout`.
    pub fn declare(&mut self, name: &str, spec: &format::Tensor, entity: Entity, layout: Option<Layout>) -> Result<()> {
        let folder = self.job.folder();
        let source = spec.source()?;
        let is_scratch = spec.memory == format::Memory::Scratch;
        let shape = spec.shape.as_ref().map(|shape| &shape.0[..]);
        if let Some(shape) = &spec.shape {
            count(&shape.0).at(shape.span())?;
        }
        // The shape of a block with a header is the length of its array, which the layout has by now.
        let runtime_array = layout.as_ref().and_then(|layout| layout.runtime_array);
        let shape = if runtime_array.is_some() { Some(&[1][..]) } else { shape };
        let scalar = spec.dtype.and_then(Dtype::scalar).or(spec.packed.map(|_| Scalar::U32));
        let target = Target { folder, tensor: name, scalar, shape, is_image: spec.image.is_some(), is_expected: false };
        let (layout, shape, bytes) = match (source, layout, shape) {
            (Some(source), ..) if is_scratch => {
                refuse!(at source.span(), "scratch memory takes no values from the host")
            }
            (Some(source), None, _) => {
                let array = load_values(&source, &target)?;
                (Layout::of_scalar(array.scalar), array.shape, Some(array.bytes))
            }
            (Some(source), Some(layout), shape) => {
                let shape = match shape {
                    Some(shape) => shape.to_vec(),
                    None => vec![count_structs(&source, &layout, &target).at(source.span())?],
                };
                let bytes = filled(name, &shape, &layout, &source, folder)?;
                (layout, shape, Some(bytes))
            }
            (None, layout, Some(shape)) => (layout.unwrap_or(Layout::of_scalar(target.scalar())), shape.into(), None),
            (None, _, None) => refuse!("tensor `{name}` needs a `shape`, or values from `data` or `file`"),
        };
        let tensor = match bytes {
            Some(bytes) => Tensor::from_bytes(layout.dtype, &shape[..], bytes),
            None => Tensor::zeros_of(layout.dtype, &shape[..]),
        };
        let tensor = match runtime_array {
            Some((offset, stride)) => with_header(tensor, offset, stride),
            None => tensor,
        };
        self.insert(entity, with_kind(tensor.named(name.to_owned()), spec)?);
        self.tensors.insert(name.to_owned(), SpawnedTensor { entity, layout, shape, is_scratch });
        Ok(())
    }
}

/// Sets where the tensor lies, and whether it is an image.
fn with_kind(tensor: Tensor, spec: &format::Tensor) -> Result<Tensor> {
    let tensor = tensor.with_memory(match spec.memory {
        format::Memory::Device => Memory::Device,
        format::Memory::Host => Memory::Host,
        format::Memory::DeviceAndHost => Memory::DeviceAndHost,
        format::Memory::DeviceOnly => Memory::DeviceOnly,
        format::Memory::Scratch => Memory::Scratch,
    });
    let tensor = match spec.image {
        Some(Image::Flat) => tensor.image_2d(),
        Some(Image::Volume) => tensor.image_3d(),
        Some(Image::Layered) => tensor.image_2d_array(),
        None if spec.normalized => refuse!("`normalized` goes with `image`"),
        None => tensor,
    };
    let tensor = match spec.packed {
        Some(Packed::Rgb10A2) => tensor.packed(PackedFormat::Rgb10A2),
        Some(Packed::Rgb10A2Uint) => tensor.packed(PackedFormat::Rgb10A2Uint),
        Some(Packed::Rg11B10Float) => tensor.packed(PackedFormat::Rg11B10Float),
        Some(Packed::Rgb9E5) => tensor.packed(PackedFormat::Rgb9E5),
        None => tensor,
    };
    Ok(if spec.normalized { tensor.normalized() } else { tensor })
}

/// The bytes of a whole tensor, with zeros for padding and for members that `source` leaves out.
fn filled(name: &str, shape: &[u64], layout: &Layout, source: &Source, folder: &Path) -> Result<Vec<u8>> {
    let selection = Selection::new(name, shape, layout, &Part::default())?;
    let mut bytes = reserve(layout.dtype.size(), shape)?;
    bytes.resize((selection.region.len() * layout.dtype.size()) as usize, 0);
    for patch in load_patches(source, &selection, folder, false)? {
        patch.store(&selection, &mut bytes);
    }
    Ok(bytes)
}

/// How many structs a source has, for a tensor that gives no shape.
fn count_structs(source: &Source, layout: &Layout, target: &Target) -> Result<u64> {
    let load = |source: &Source, scalar| load_values(source, &Target { scalar: Some(scalar), ..*target });
    let rows = |source: &Source| load(source, Scalar::F64).map(|array| array.shape.first().copied().unwrap_or(1));
    match source.value {
        Origin::List(list) if let Some(items) = structs(list) => Ok(items.len() as u64),
        Origin::Members(members) => match members.values().find(|it| it.data.is_some() || it.file.is_some()) {
            Some(member) if let Some(source) = member.source()? => rows(&source),
            _ => refuse!("these `members` need the tensor to have a `shape`"),
        },
        Origin::File(file) if file.format()? == FileFormat::Raw => {
            Ok(load(source, Scalar::U8)?.len() / layout.dtype.size().max(1))
        }
        // Only the first member's column is read, since other columns need not hold numbers.
        Origin::File(file) if file.format()? == FileFormat::Csv && file.columns.is_empty() => {
            let first = layout.leaves.first().map(|leaf| Name { span: source.span(), value: leaf.path.clone() });
            rows(&Placed { span: source.span(), value: Origin::File(FileKeys { columns: first.as_slice(), ..file }) })
        }
        _ => rows(source),
    }
}

impl SpawnedTensor {
    pub fn len(&self) -> u64 {
        self.shape.iter().product()
    }

    /// The bytes of one element.
    pub fn element(&self, name: &str, value: &Placed<Literal>) -> Result<Vec<u8>> {
        filled(name, &[1], &self.layout, &Placed { span: value.span(), value: Origin::Fill(value) }, Path::new(""))
    }
}
