//! Sees a selection as a grid or as points, each with named arrays, which is what a VTK file holds.
//!
//! A *row* is the numbers of one point, and a *column* is one of them: a leaf of a struct, or else a place along the
//! last axis. A [`Dataset`] depends only on shapes and names, so its mistakes are found before a run.

use std::ops::Range;

use itertools::Itertools;
use tickgraph_shader::Scalar;

use super::layout::{Leaf, Selection, join};
use crate::scenario::format::Name;
use crate::scenario::problem::{Problem, Result, quoted, refuse};

/// VTK counts the points along a side in an `int`.
const LONGEST_SIDE: u64 = i32::MAX as u64;
const MOST_COLUMNS: u64 = 1 << 16;
const COMPONENTS: [&str; 4] = ["x", "y", "z", "w"];
/// The vectors that may hold the points' coordinates. The empty name stands for plain `x`, `y` and `z`.
const POSITIONS: [&str; 3] = ["position", "pos", ""];

pub struct Dataset<'a> {
    pub selection: &'a Selection,
    pub geometry: Geometry,
    pub points: u64,
    pub arrays: Vec<PointArray>,
    /// The columns of a row.
    width: usize,
}

pub enum Geometry {
    /// The points along x, y and z.
    Grid([u64; 3]),
    /// Their coordinates.
    Points(PointArray),
}

/// Columns that go together, such as the components of a vector.
pub struct PointArray {
    pub name: String,
    /// The type that it is saved as.
    pub scalar: Scalar,
    pub columns: Vec<usize>,
}

impl<'a> Dataset<'a> {
    /// A last axis holds components if it is the fourth, or if it is the third and no longer than a texel.
    pub fn grid(selection: &'a Selection, columns: &[Name]) -> Result<Self> {
        let shape = &selection.region.shape[..];
        let (sides, width) = match *shape {
            _ if selection.is_struct() => (shape, selection.leaves.len() as u64),
            [_, _, width @ 1..=4] | [_, _, _, width] => (&shape[..shape.len() - 1], width),
            _ => (shape, 1),
        };
        if !(1..=3).contains(&sides.len()) || sides.iter().any(|side| !(1..=LONGEST_SIDE).contains(side)) {
            refuse!("a grid needs 1 to 3 sides, each from 1 to {LONGEST_SIDE}, and the shape is {shape:?}");
        }
        let mut xyz = [1; 3];
        for (axis, &side) in xyz.iter_mut().zip(sides.iter().rev()) {
            *axis = side;
        }
        let names = column_names(selection, width, columns)?;
        let points = sides.iter().product();
        let mut grid =
            Self { selection, geometry: Geometry::Grid(xyz), points, arrays: Vec::new(), width: names.len() };
        grid.add_arrays(&names, &[])?;
        Ok(grid)
    }

    pub fn points(selection: &'a Selection, columns: &[Name]) -> Result<Self> {
        let (points, width) = match &selection.region.shape[..] {
            _ if selection.is_struct() => (selection.region.len(), selection.leaves.len() as u64),
            [first @ .., width @ 2..=u64::MAX] if !first.is_empty() => (first.iter().product(), *width),
            shape => refuse!("points need structs, or shape [points, 2 or more columns], not {shape:?}"),
        };
        let names = column_names(selection, width, columns)?;
        let is_whole_struct = selection.is_struct() && selection.member.is_empty();
        let coordinates = match find_coordinates(&names) {
            Some(found) => found,
            None if columns.is_empty() && !is_whole_struct && width > 1 => (0..names.len().min(3)).collect(),
            None => {
                let problem = Problem::invalid(format!("none of {} are the points' coordinates", quoted(&names)));
                let hint = "call a vector `position` or `pos`, or its numbers `x`, `y` and `z`; `columns` renames them";
                return Err(problem.note(hint));
            }
        };
        let is_single = |&column: &usize| widened(leaf_of(selection, column).scalar) == Scalar::F32;
        let scalar = if coordinates.iter().all(is_single) { Scalar::F32 } else { Scalar::F64 };
        let geometry = Geometry::Points(PointArray { name: "Points".into(), scalar, columns: coordinates.clone() });
        let mut dataset = Self { selection, geometry, points, arrays: Vec::new(), width: names.len() };
        dataset.add_arrays(&names, &coordinates)?;
        Ok(dataset)
    }

    /// The element of the selection and the leaf that hold a number.
    pub fn locate(&self, point: u64, column: usize) -> (u64, &Leaf) {
        let nth = if self.selection.is_struct() { point } else { point * self.width as u64 + column as u64 };
        (nth, leaf_of(self.selection, column))
    }

    /// Makes arrays of all the columns but the `coordinates`.
    fn add_arrays(&mut self, names: &[String], coordinates: &[usize]) -> Result<()> {
        let scalar_of = |column| widened(leaf_of(self.selection, column).scalar);
        let mut first = 0;
        while first < names.len() {
            if coordinates.contains(&first) {
                first += 1;
                continue;
            }
            let can_join = |column| !coordinates.contains(&column) && scalar_of(column) == scalar_of(first);
            let (name, columns) = vector_at(names, first, can_join).unwrap_or((&names[first], first..first + 1));
            let name = if name.is_empty() { &self.selection.tensor } else { name };
            check_xml_name(name)?;
            let array = PointArray { name: name.to_owned(), scalar: scalar_of(first), columns: columns.collect() };
            first += array.columns.len();
            self.arrays.push(array);
        }
        match self.arrays.iter().map(|array| &array.name).duplicates().next() {
            Some(name) => refuse!("two arrays would be called `{name}`; give other `columns`"),
            None => Ok(()),
        }
    }
}

/// Refuses text that an XML attribute cannot hold even when it is escaped.
pub fn check_xml_name(name: &str) -> Result<()> {
    if name.is_empty() || name.contains(|it: char| it.is_control() || matches!(it, '\u{fffe}' | '\u{ffff}')) {
        refuse!("a name in a VTK file must not be empty or have control characters, and this is {name:?}");
    }
    Ok(())
}

fn leaf_of(selection: &Selection, column: usize) -> &Leaf {
    &selection.leaves[column % selection.leaves.len()]
}

/// VTK has no floats of 16 bits.
fn widened(scalar: Scalar) -> Scalar {
    if scalar == Scalar::F16 { Scalar::F32 } else { scalar }
}

/// The `given` names, or else those that a CSV file would have.
fn column_names(selection: &Selection, width: u64, given: &[Name]) -> Result<Vec<String>> {
    if !(1..=MOST_COLUMNS).contains(&width) {
        refuse!("each point has {width} numbers, and may have 1 to {MOST_COLUMNS}");
    }
    Ok(match given.len() as u64 {
        0 if selection.is_struct() => selection.leaves.iter().map(|leaf| leaf.path.clone()).collect(),
        0 if width == 1 => vec![selection.tensor.clone()],
        0 => (0..width).map(|column| format!("{}[{column}]", selection.tensor)).collect(),
        named if named == width => given.iter().map(ToString::to_string).collect(),
        named => refuse!("`columns` has {named} names, and each point has {width} numbers"),
    })
}

/// The columns of x and y, and of z if there is one.
fn find_coordinates(names: &[String]) -> Option<Vec<usize>> {
    let find = |vector: &str, axis: usize| {
        let spellings = [join(vector, COMPONENTS[axis]), format!("{vector}[{axis}]")];
        names.iter().position(|name| spellings.contains(name))
    };
    let mut found = POSITIONS.iter().map(|vector| (0..3).map_while(|axis| find(vector, axis)).collect::<Vec<_>>());
    found.find(|columns| columns.len() > 1)
}

/// The name and columns of a vector that starts at `first`: `v.x`, `v.y` and so on, or `v[0]`, `v[1]` and so on.
fn vector_at(names: &[String], first: usize, can_join: impl Fn(usize) -> bool) -> Option<(&str, Range<usize>)> {
    let name = names[first].as_str();
    let array = name.strip_suffix("[0]");
    let vector = array.or(name.strip_suffix(".x")).or((name == "x").then_some(""))?;
    let component = |nth: usize| match array {
        Some(_) => Some(format!("{vector}[{nth}]")),
        None => COMPONENTS.get(nth).map(|letter| join(vector, letter)),
    };
    let belongs = |&column: &usize| component(column - first).as_ref() == Some(&names[column]) && can_join(column);
    let len = (first..names.len()).take_while(belongs).count();
    (len > 1).then_some((vector, first..first + len))
}
