//! Where the numbers of a tensor's elements lie, and which of them a step picks.
//!
//! A *leaf* is one number of an element. The *cover* of a selection is the shortest run of elements that holds all of
//! it. That is what is read from the device, and every `cover: &[u8]` is the bytes of such a run.

use std::collections::BTreeMap;

use itertools::Itertools;
use tickgraph_shader::limits::MAX_LEAVES;
use tickgraph_shader::{Member, Scalar, ScalarBytes, Type, Value};
use tickgraph_systems::DType;

use super::array::{Array, check_fits, coordinates, digits, reserve};
use super::region::Region;
use crate::scenario::format::Part;
use crate::scenario::problem::{At, Problem, Result, refuse};

/// One number of an element.
#[derive(Clone, Debug, PartialEq)]
pub struct Leaf {
    /// Such as `position.x`. Empty where the element is one number.
    pub path: String,
    /// The path with the wrappers that the shader's compiler added, if it has any. It names the leaf too.
    pub wrapped_path: Option<String>,
    pub offset: u64,
    pub scalar: Scalar,
}

/// An element: one number, or a struct as a shader lays it out.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub dtype: DType,
    pub leaves: Vec<Leaf>,
    /// If it is a block with a header, the offset and the stride of the array after that.
    pub runtime_array: Option<(u64, u64)>,
    /// The element as a shader's source declares it, if one does.
    pub declared: Option<Type>,
}

impl Layout {
    pub fn of_scalar(scalar: Scalar) -> Self {
        let leaf = Leaf { path: String::new(), wrapped_path: None, offset: 0, scalar };
        Self { dtype: scalar.into(), leaves: vec![leaf], runtime_array: None, declared: None }
    }

    /// The elements of a block that is one array, or else the block itself.
    pub fn of_block(block: &Type) -> Result<Self> {
        let (element, size) = block.element().unwrap_or((block, block.size()));
        if let (Some(_), Type::Struct { members, .. }) = (block.element(), block)
            && let [Member { name, offset: offset @ 1.., .. }] = &members[..]
        {
            refuse!("`{name}` starts {offset} bytes into block `{block}`; an array of structs must start at 0");
        }
        let declared = element.without_wrappers();
        let leaves = declared.as_ref().unwrap_or(element).leaves();
        if leaves.len() >= MAX_LEAVES {
            refuse!("a struct of block `{block}` has more numbers than the limit of {}", MAX_LEAVES - 1);
        }
        let wrapped = declared.iter().flat_map(|_| element.leaves());
        let mut wrapped: BTreeMap<_, _> = wrapped.map(|(path, offset, _)| (offset, path)).collect();
        let leaves = leaves.into_iter().map(|(path, offset, scalar)| {
            let wrapped_path = wrapped.remove(&offset).filter(|wrapped| *wrapped != path);
            Leaf { path, wrapped_path, offset, scalar }
        });
        let declared = declared.or_else(|| Some(element.clone()));
        Ok(Self { dtype: DType::Struct(size), leaves: leaves.collect(), runtime_array: None, declared })
    }

    /// Whether the same numbers lie at the same places, whatever they are called.
    pub fn is_like(&self, other: &Self) -> bool {
        let place = |leaf: &Leaf| (leaf.offset, leaf.scalar);
        self.dtype == other.dtype && self.leaves.iter().map(place).eq(other.leaves.iter().map(place))
    }
}

/// `name` as a member of what is at `parent`.
pub fn join(parent: &str, name: &str) -> String {
    if parent.is_empty() || name.is_empty() || name.starts_with('[') {
        format!("{parent}{name}")
    } else {
        format!("{parent}.{name}")
    }
}

/// The leaves at or inside the member at `path`.
pub fn member(leaves: &[Leaf], path: &str) -> Result<Vec<Leaf>> {
    // `mass` must not match `massive`.
    let is_boundary = |rest: &str| path.is_empty() || rest.is_empty() || rest.starts_with(['.', '[']);
    let is_inside = |leaf: &&Leaf| {
        [&leaf.path].into_iter().chain(&leaf.wrapped_path).any(|own| own.strip_prefix(path).is_some_and(is_boundary))
    };
    let inside: Vec<_> = leaves.iter().filter(is_inside).cloned().collect();
    if !inside.is_empty() {
        return Ok(inside);
    }
    // `balls.mass` is the mass of every element of `balls`.
    let is_across = |leaf: &&Leaf| {
        let Some((array, (_, rest))) =
            leaf.path.split_once('[').and_then(|(array, it)| Some((array, it.split_once(']')?)))
        else {
            return false;
        };
        path.strip_prefix(array).and_then(|wanted| rest.strip_prefix(wanted)).is_some_and(is_boundary)
    };
    let across: Vec<_> = leaves.iter().filter(is_across).cloned().collect();
    if !across.is_empty() {
        return Ok(across);
    }
    // The choices are the members as deep as `path`, with each array once unless `path` has an index too.
    let depth = path.split('.').count();
    let names = leaves.iter().map(|leaf| leaf.path.split('.').take(depth).join("."));
    let without_index = |name: String| match name.rsplit_once('[') {
        Some((array, _)) if name.ends_with(']') && !path.ends_with(']') => array.to_owned(),
        _ => name,
    };
    Err(Problem::unknown("member", path, names.map(without_index).filter(|name| !name.is_empty()).dedup()))
}

/// The type that all of `leaves` have, if they have one.
pub fn common_scalar(leaves: &[Leaf]) -> Option<Scalar> {
    leaves.iter().map(|leaf| leaf.scalar).all_equal_value().ok()
}

/// Some numbers of some elements of a tensor.
#[derive(Clone, Debug)]
pub struct Selection {
    pub tensor: String,
    pub tensor_shape: Vec<u64>,
    pub dtype: DType,
    pub region: Region,
    /// The path that all of `leaves` start with.
    pub member: String,
    pub leaves: Vec<Leaf>,
}

impl Selection {
    /// The `part` of a tensor of this shape and layout.
    pub fn new(tensor: &str, shape: &[u64], layout: &Layout, part: &Part) -> Result<Self> {
        let leaves = match part.member {
            Some(path) => member(&layout.leaves, path).at(path.span())?,
            None => layout.leaves.clone(),
        };
        let region = Region::new(shape, part)?;
        let member = part.member.map(ToString::to_string).unwrap_or_default();
        Ok(Self { tensor: tensor.into(), tensor_shape: shape.to_vec(), dtype: layout.dtype, region, member, leaves })
    }

    pub fn is_struct(&self) -> bool {
        matches!(self.dtype, DType::Struct(_))
    }

    /// Whether its numbers are all that its cover holds.
    pub fn fills_cover(&self) -> bool {
        !self.is_struct() && self.region.cover().end - self.region.cover().start == self.region.len()
    }

    /// The region's shape, with an axis more where several `leaves` are taken from each element.
    pub fn shape_with(&self, leaves: &[Leaf]) -> Vec<u64> {
        let last_axis = (leaves.len() > 1).then_some(leaves.len() as u64);
        self.region.shape.iter().copied().chain(last_axis).collect()
    }

    /// Refuses to stand for the expected values of `other` unless their numbers pair up.
    pub fn check_comparable(&self, other: &Self) -> Result<()> {
        if common_scalar(&self.leaves).is_none() && self.leaves.len() != other.leaves.len() {
            refuse!("the elements of `{}` and `{}` have different members", self.tensor, other.tensor);
        }
        check_fits(&self.shape_with(&self.leaves), &other.shape_with(&other.leaves)).about(format!("`{}`", self.tensor))
    }

    /// Where a number of the `nth` element starts, in the bytes of the region's cover.
    pub fn start(&self, nth: u64, leaf: &Leaf) -> usize {
        ((self.region.element(nth) - self.region.element(0)) * self.dtype.size() + leaf.offset) as usize
    }

    /// A number of the `nth` element, from the bytes of the region's cover.
    pub fn value(&self, cover: &[u8], nth: u64, leaf: &Leaf) -> Value {
        cover.get(self.start(nth, leaf)..).and_then(|bytes| leaf.scalar.decode(bytes)).unwrap_or(f64::NAN.into())
    }

    /// Such as `particles[3].mass`.
    pub fn place(&self, nth: u64, leaf: &Leaf) -> String {
        let element = coordinates(self.region.element(nth), &self.tensor_shape);
        join(&format!("{}{element:?}", self.tensor), &leaf.path)
    }

    /// Each element's index with each of its leaves, in order.
    pub fn numbers(&self) -> impl Iterator<Item = (u64, &Leaf)> {
        (0..self.region.len()).flat_map(|nth| self.leaves.iter().map(move |leaf| (nth, leaf)))
    }

    /// The numbers as text, in order.
    pub fn cells(&self, cover: &[u8]) -> impl Iterator<Item = String> {
        self.numbers().map(|(nth, leaf)| digits(leaf.scalar, &self.value(cover, nth, leaf)))
    }

    /// The one type of its numbers, which most file formats need.
    pub fn scalar(&self) -> Result<Scalar> {
        common_scalar(&self.leaves).ok_or_else(|| {
            let problem = Problem::invalid(format!("the members of `{}` have several types", self.tensor));
            problem.note("pick one with `member`, or use a CSV or raw file")
        })
    }

    /// The numbers side by side, from the bytes of the region's cover.
    pub fn to_array(&self, cover: Vec<u8>) -> Result<Array> {
        let scalar = self.scalar()?;
        let shape = self.shape_with(&self.leaves);
        if self.fills_cover() {
            return Ok(Array { scalar, shape, bytes: cover });
        }
        let mut bytes = reserve(scalar.size(), &shape)?;
        for (nth, leaf) in self.numbers() {
            bytes.extend(&cover[self.start(nth, leaf)..][..scalar.size() as usize]);
        }
        Ok(Array { scalar, shape, bytes })
    }
}
