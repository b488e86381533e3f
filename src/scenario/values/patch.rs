//! A source's values, matched to the numbers of a selection. Writes store them and expectations compare them.

use std::path::Path;

use tickgraph_shader::{Scalar, Value};

use super::array::Array;
use super::layout::{Leaf, Selection, common_scalar, join, member};
use super::source::{Target, load_values};
use crate::scenario::files::read_file;
use crate::scenario::format::{FileFormat, FileKeys, Literal, Name, Origin, Placed, Source};
use crate::scenario::limits;
use crate::scenario::problem::{At, Problem, Result, refuse};

/// Values for some leaves of consecutive elements of a selection.
pub struct Patch {
    first: u64,
    leaves: Vec<Leaf>,
    pub values: Array,
}

impl Patch {
    /// Each value, with its element's index in the selection and its leaf.
    pub fn numbers(&self) -> impl Iterator<Item = (u64, &Leaf, Value)> {
        let places = (self.first..).flat_map(|nth| self.leaves.iter().map(move |leaf| (nth, leaf)));
        self.values.values().zip(places).map(|(value, (nth, leaf))| (nth, leaf, value))
    }

    /// Stores the values, which have their leaves' type, in the bytes of the selection's cover.
    pub fn store(&self, selection: &Selection, cover: &mut [u8]) {
        let size = self.values.scalar.size() as usize;
        for ((nth, leaf, _), bytes) in self.numbers().zip(self.values.bytes.chunks_exact(size)) {
            cover[selection.start(nth, leaf)..][..size].copy_from_slice(bytes);
        }
    }

    /// The values that `from` picks in `cover`, as expected values for `to`, with which it is comparable.
    pub fn copy(from: &Selection, cover: &[u8], to: &Selection) -> Result<Vec<Self>> {
        if common_scalar(&from.leaves).is_some() {
            return Ok(vec![Self { first: 0, leaves: to.leaves.clone(), values: from.to_array(cover.to_vec())? }]);
        }
        let columns = from.leaves.iter().zip(&to.leaves).map(|(source, target)| {
            let values = (0..from.region.len()).map(|nth| from.value(cover, nth, source));
            let values = Array::collect(source.scalar, from.region.shape.clone(), values)?;
            Ok(Self { first: 0, leaves: vec![target.clone()], values })
        });
        columns.collect()
    }
}

/// Turns sources into patches for one selection.
pub struct Patcher<'a> {
    pub folder: &'a Path,
    pub selection: &'a Selection,
    pub is_expected: bool,
}

/// The elements that a source is for.
#[derive(Clone, Copy)]
enum Elements {
    All,
    One(u64),
}

impl Patcher<'_> {
    pub fn patches(&self, source: &Source) -> Result<Vec<Patch>> {
        let mut patches = Vec::new();
        self.add(source, &self.selection.member, &mut patches).at(source.span())?;
        Ok(patches)
    }

    fn add(&self, source: &Source, path: &str, patches: &mut Vec<Patch>) -> Result<()> {
        let selection = self.selection;
        let leaves = member(&selection.leaves, path)?;
        match source.value {
            _ if !selection.is_struct() => patches.push(self.load(source, leaves, Elements::All)?),
            Origin::Members(members) => {
                for (name, inner) in members {
                    let Some(inner) = inner.source().at(inner.span())? else {
                        refuse!(at name.span(), "member `{name}` needs `data`, `fill`, `range`, `random` or `file`")
                    };
                    self.add(&inner, &join(path, name), patches).at(name.span())?;
                }
            }
            Origin::Fill(value) => self.add_literal(value, path, &leaves, Elements::All, patches)?,
            Origin::List(list) if let Some(items) = structs(list) => {
                if items.len() as u64 != selection.region.len() {
                    refuse!("found {} structs, where {} are needed", items.len(), selection.region.len());
                }
                for (nth, item) in (0..).zip(items) {
                    self.add_literal(item, path, &leaves, Elements::One(nth), patches)?;
                }
            }
            Origin::File(file) if file.format()? == FileFormat::Csv => {
                self.add_columns(source, file, leaves, patches)?
            }
            Origin::File(file) if file.format()? == FileFormat::Raw && path.is_empty() => {
                let bytes = read_file(&file.path(self.folder)?, limits::DATA_BYTES)?;
                let (len, size) = (selection.region.len(), selection.dtype.size());
                if bytes.len() as u128 != u128::from(len) * u128::from(size) {
                    refuse!("the file has {} bytes, where {len} structs of {size} bytes are needed", bytes.len());
                }
                for leaf in leaves {
                    let field =
                        |element: &'_ [u8]| element[leaf.offset as usize..][..leaf.scalar.size() as usize].to_vec();
                    let bytes = bytes.chunks_exact(size as usize).flat_map(field).collect();
                    let values = Array { scalar: leaf.scalar, shape: vec![len], bytes };
                    patches.push(Patch { first: 0, leaves: vec![leaf], values });
                }
            }
            _ => patches.push(self.load(source, leaves, Elements::All)?),
        }
        Ok(())
    }

    /// A table sets the members that it names, at any depth. The leaves at `path` are among `within`.
    fn add_literal(
        &self,
        value: &Placed<Literal>,
        path: &str,
        within: &[Leaf],
        to: Elements,
        patches: &mut Vec<Patch>,
    ) -> Result<()> {
        match &value.value {
            Literal::Table(entries) => entries.iter().try_for_each(|(name, item)| {
                self.add_literal(item, &join(path, name), within, to, patches).at(name.span())
            }),
            Literal::List(items) if structs(value).is_some() => {
                // Each item looks among its own leaves, or a long array would cost the square of its length.
                let (all, first) = (member(within, path)?, member(within, &format!("{path}[0]"))?);
                let mut own = all.chunks(first.len());
                items.iter().enumerate().try_for_each(|(index, item)| {
                    self.add_literal(item, &format!("{path}[{index}]"), own.next().unwrap_or(&all), to, patches)
                })
            }
            _ => {
                let leaves = member(within, path)?;
                let flat = Placed { span: value.span(), value: Literal::List(numbers(value)) };
                // One number is for every leaf, whatever their types.
                let (groups, origin) = match value.value {
                    Literal::List(_) if leaves.len() == 1 => refuse!(at value.span(), "`{path}` is one number"),
                    Literal::List(_) if matches!(to, Elements::One(_)) => (vec![leaves], Origin::List(&flat)),
                    Literal::List(_) => (vec![leaves], Origin::Fill(&flat)),
                    _ => (leaves.into_iter().map(|leaf| vec![leaf]).collect(), Origin::Fill(value)),
                };
                for leaves in groups {
                    let patch = self.load(&Placed { span: value.span(), value: origin }, leaves, to);
                    patches.push(patch.map_err(|problem| problem.about(format!("member `{path}`")))?);
                }
                Ok(())
            }
        }
    }

    /// A column for each leaf: those named, in order, or else the ones called like the leaves.
    fn add_columns(&self, source: &Source, file: FileKeys, leaves: Vec<Leaf>, patches: &mut Vec<Patch>) -> Result<()> {
        if !file.columns.is_empty() && file.columns.len() != leaves.len() {
            refuse!("`columns` has {} names, where {} are needed", file.columns.len(), leaves.len());
        }
        let own: Vec<_> = leaves.iter().map(|leaf| Name { span: source.span(), value: leaf.path.clone() }).collect();
        let file = FileKeys { columns: if file.columns.is_empty() { &own } else { file.columns }, ..file };
        let targets: Vec<_> =
            leaves.iter().map(|leaf| self.target(leaf.scalar, &self.selection.region.shape)).collect();
        let columns = file.read_columns(self.folder, &targets)?;
        patches.extend(leaves.into_iter().zip(columns).map(|(leaf, values)| Patch {
            first: 0,
            leaves: vec![leaf],
            values,
        }));
        Ok(())
    }

    fn target<'p>(&'p self, scalar: Scalar, shape: &'p [u64]) -> Target<'p> {
        Target {
            folder: self.folder,
            tensor: &self.selection.tensor,
            scalar: Some(scalar),
            shape: Some(shape),
            is_image: false,
            is_expected: self.is_expected,
        }
    }

    fn load(&self, source: &Source, leaves: Vec<Leaf>, to: Elements) -> Result<Patch> {
        let Some(scalar) = common_scalar(&leaves) else {
            let problem = Problem::invalid("these members have several types");
            return Err(problem.note("give them by name, in tables or with `members`").at(source.span()));
        };
        let (first, shape) = match to {
            Elements::All => (0, self.selection.shape_with(&leaves)),
            Elements::One(nth) => (nth, vec![leaves.len() as u64]),
        };
        Ok(Patch { first, leaves, values: load_values(source, &self.target(scalar, &shape))? })
    }
}

/// The tables in a list of them, flat or nested, or the table itself.
pub fn structs(literal: &Placed<Literal>) -> Option<Vec<&Placed<Literal>>> {
    match &literal.value {
        Literal::Table(_) => Some(vec![literal]),
        Literal::List(items) if !items.is_empty() => {
            Some(items.iter().map(structs).collect::<Option<Vec<_>>>()?.concat())
        }
        _ => None,
    }
}

/// The items of nested lists, such as the columns of a matrix, in one list.
fn numbers(literal: &Placed<Literal>) -> Vec<Placed<Literal>> {
    match &literal.value {
        Literal::List(items) => items.iter().flat_map(numbers).collect(),
        _ => vec![literal.clone()],
    }
}
