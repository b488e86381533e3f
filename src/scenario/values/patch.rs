//! A source's values, matched to the numbers of a selection. Writes store them and expectations compare them.
//!
//! A tensor of plain numbers gets exactly one patch, for all of the selection. A tensor of structs gets one for each
//! member that is given, since members differ in type and a source may leave some out.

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
    /// The index in the selection of the first element.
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

/// The patches that a source gives for a selection. Its files are looked for in `folder`.
pub fn load_patches(source: &Source, selection: &Selection, folder: &Path, is_expected: bool) -> Result<Vec<Patch>> {
    let mut patcher = Patcher { folder, selection, is_expected, patches: Vec::new() };
    patcher.add(source, &selection.member).at(source.span())?;
    Ok(patcher.patches)
}

struct Patcher<'a> {
    folder: &'a Path,
    selection: &'a Selection,
    /// See [`Target::is_expected`].
    is_expected: bool,
    patches: Vec<Patch>,
}

/// The elements that a source is for.
#[derive(Clone, Copy)]
enum Elements {
    All,
    One(u64),
}

impl Patcher<'_> {
    /// Adds the patches of a source for the member at `path`.
    fn add(&mut self, source: &Source, path: &str) -> Result<()> {
        let leaves = member(&self.selection.leaves, path)?;
        match source.value {
            _ if !self.selection.is_struct() => self.load(source, leaves, Elements::All),
            Origin::Members(members) => members.iter().try_for_each(|(name, inner)| {
                let Some(inner) = inner.source().at(inner.span())? else {
                    refuse!(at name.span(), "member `{name}` needs `data`, `fill`, `range`, `random` or `file`")
                };
                self.add(&inner, &join(path, name)).at(name.span())
            }),
            Origin::Fill(value) => self.add_literal(value, path, &leaves, Elements::All),
            Origin::List(list) if let Some(items) = structs(list) => {
                if items.len() as u64 != self.selection.region.len() {
                    refuse!("found {} structs, where {} are needed", items.len(), self.selection.region.len());
                }
                (0..).zip(items).try_for_each(|(nth, item)| self.add_literal(item, path, &leaves, Elements::One(nth)))
            }
            Origin::File(file) if file.format()? == FileFormat::Csv => self.add_columns(source, file, leaves),
            Origin::File(file) if file.format()? == FileFormat::Raw && path.is_empty() => self.add_raw(file, leaves),
            _ => self.load(source, leaves, Elements::All),
        }
    }

    /// A table sets the members that it names, at any depth. The leaves at `path` are among `within`.
    fn add_literal(&mut self, value: &Placed<Literal>, path: &str, within: &[Leaf], to: Elements) -> Result<()> {
        match &value.value {
            Literal::Table(entries) => {
                for (name, item) in entries {
                    self.add_literal(item, &join(path, name), within, to).at(name.span())?;
                }
            }
            Literal::List(items) if structs(value).is_some() => {
                // Each item looks among its own leaves, or a long array would cost the square of its length.
                let all = member(within, path)?;
                let mut own = all.chunks(member(within, &format!("{path}[0]"))?.len());
                for (index, item) in items.iter().enumerate() {
                    self.add_literal(item, &format!("{path}[{index}]"), own.next().unwrap_or(&all), to)?;
                }
            }
            Literal::List(_) => {
                let leaves = member(within, path)?;
                if matches!(&leaves[..], [only] if only.path == path) {
                    refuse!(at value.span(), "`{path}` is one number");
                }
                let flat = Placed { span: value.span(), value: Literal::List(numbers(value)) };
                let origin = if matches!(to, Elements::One(_)) { Origin::List(&flat) } else { Origin::Fill(&flat) };
                self.load(&Placed { span: value.span(), value: origin }, leaves, to)
                    .about(format_args!("member `{path}`"))?;
            }
            // One number is for every leaf, whatever their types.
            _ => {
                let source = Placed { span: value.span(), value: Origin::Fill(value) };
                for leaf in member(within, path)? {
                    self.load(&source, vec![leaf], to).about(format_args!("member `{path}`"))?;
                }
            }
        }
        Ok(())
    }

    /// A column for each leaf: those named, in order, or else the ones called like the leaves.
    fn add_columns(&mut self, source: &Source, file: FileKeys, leaves: Vec<Leaf>) -> Result<()> {
        if !file.columns.is_empty() && file.columns.len() != leaves.len() {
            refuse!("`columns` has {} names, where {} are needed", file.columns.len(), leaves.len());
        }
        let name = |path: &String| Name { span: source.span(), value: path.clone() };
        let own: Vec<_> = leaves.iter().map(|leaf| name(&leaf.path)).collect();
        let wrapped: Vec<_> =
            leaves.iter().map(|leaf| name(leaf.wrapped_path.as_ref().unwrap_or(&leaf.path))).collect();
        let targets: Vec<_> =
            leaves.iter().map(|leaf| self.target(leaf.scalar, &self.selection.region.shape)).collect();
        let read = |columns| FileKeys { columns, ..file }.read_columns(self.folder, &targets);
        let columns = match read(if file.columns.is_empty() { &own } else { file.columns }) {
            Err(problem) if file.columns.is_empty() && leaves.iter().any(|leaf| leaf.wrapped_path.is_some()) => {
                read(&wrapped).map_err(|_| problem)?
            }
            columns => columns?,
        };
        for (values, leaf) in columns.into_iter().zip(leaves) {
            self.patches.push(Patch { first: 0, leaves: vec![leaf], values });
        }
        Ok(())
    }

    /// A file that holds whole structs, padding and all, as the device does.
    fn add_raw(&mut self, file: FileKeys, leaves: Vec<Leaf>) -> Result<()> {
        let bytes = read_file(&file.path(self.folder)?, limits::DATA_BYTES)?;
        let len = self.selection.region.len();
        let size = self.selection.dtype.size();
        if bytes.len() as u128 != u128::from(len) * u128::from(size) {
            refuse!("the file has {} bytes, where {len} structs of {size} bytes are needed", bytes.len());
        }
        for leaf in leaves {
            let field = leaf.offset as usize..(leaf.offset + leaf.scalar.size()) as usize;
            let bytes =
                bytes.chunks_exact(size as usize).flat_map(|element| &element[field.clone()]).copied().collect();
            let values = Array { scalar: leaf.scalar, shape: vec![len], bytes };
            self.patches.push(Patch { first: 0, leaves: vec![leaf], values });
        }
        Ok(())
    }

    fn target<'p>(&'p self, scalar: Scalar, shape: &'p [u64]) -> Target<'p> {
        let Self { folder, selection, is_expected, .. } = *self;
        let tensor = &selection.tensor;
        Target { folder, tensor, scalar: Some(scalar), shape: Some(shape), is_image: false, is_expected }
    }

    /// Adds one patch, for `leaves` of one type.
    fn load(&mut self, source: &Source, leaves: Vec<Leaf>, to: Elements) -> Result<()> {
        let Some(scalar) = common_scalar(&leaves) else {
            let problem = Problem::invalid("these members have several types");
            return Err(problem.note("give them by name, in tables or with `members`").at(source.span()));
        };
        let (first, shape) = match to {
            Elements::All => (0, self.selection.shape_with(&leaves)),
            Elements::One(nth) => (nth, vec![leaves.len() as u64]),
        };
        let values = load_values(source, &self.target(scalar, &shape))?;
        self.patches.push(Patch { first, leaves, values });
        Ok(())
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
