//! Files that gain an *entry* with each `save`: a row of a CSV file, a frame of a PNG, or a frame of a collection.
//!
//! A file is its entries and then an ending that depends only on their count. So an [`AppendedFile`] is all that must
//! be remembered to go on with the file, or to cut it back to what it was.

use std::path::Path;

use serde::{Deserialize, Serialize};
use tickgraph_shader::Scalar;

use super::array::coordinates;
use super::dataset::check_xml_name;
use super::layout::{Selection, join};
use super::{apng, csv, vtk};
use crate::scenario::files::resolve;
use crate::scenario::format::{FileFormat, FileKeys};
use crate::scenario::growing_file::Edit;
use crate::scenario::limits;
use crate::scenario::problem::{Problem, Result, quoted, refuse};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AppendedKind {
    Table,
    Animation,
    /// A `.pvd` file that lists `.vti` files.
    Grids,
    /// A `.pvd` file that lists `.vtp` files.
    Points,
}

/// How far a file has got. It can be stored, and names nothing outside the scenario.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AppendedFile {
    /// The `file` key of the first step that appends to it.
    pub file: String,
    pub kind: AppendedKind,
    /// What all its entries have in common, in words. Checkpoints store them, so they must never be reworded.
    pub form: String,
    pub entries: u64,
    /// Its size, without its ending.
    pub bytes: u64,
}

impl AppendedFile {
    /// A file with no entries yet, for entries like the selection. With `is_coloured`, those are RGBA pictures of it.
    pub fn new(keys: &FileKeys, selection: &Selection, is_coloured: bool) -> Result<Self> {
        let (kind, form) = match keys.format()? {
            FileFormat::Csv => (AppendedKind::Table, row_form(keys, selection)?),
            FileFormat::Png => (AppendedKind::Animation, frame_form(selection, is_coloured)?),
            FileFormat::Vti if keys.is_collection() => (AppendedKind::Grids, "grids".to_owned()),
            FileFormat::Vtp if keys.is_collection() => (AppendedKind::Points, "points".to_owned()),
            FileFormat::Vti | FileFormat::Vtp => {
                refuse!("`append` needs a .pvd `file` to list the frames, with `format` set to \"vti\" or \"vtp\"")
            }
            _ => refuse!("`append` goes with a CSV, PNG or .pvd `file`"),
        };
        let file = keys.path.map(ToString::to_string).unwrap_or_default();
        let new = Self { file, kind, form, entries: 0, bytes: 0 };
        new.frame_file(0).map_or(Ok(()), |frame| check_xml_name(&frame))?;
        Ok(new)
    }

    /// For a collection, the file of its `nth` frame, relative to the collection's folder.
    pub fn frame_file(&self, nth: u64) -> Option<String> {
        let extension = match self.kind {
            AppendedKind::Grids => "vti",
            AppendedKind::Points => "vtp",
            AppendedKind::Table | AppendedKind::Animation => return None,
        };
        let path = resolve(Path::new(""), &self.file);
        Some(format!("{}_frames/{nth:06}.{extension}", path.file_stem().unwrap_or_default().display()))
    }

    /// The next entry of a table, from the bytes of the selection's cover. The first comes with the header.
    pub fn row(&self, keys: &FileKeys, selection: &Selection, cover: &[u8]) -> Result<Vec<u8>> {
        let dialect = keys.dialect()?;
        if self.entries == 0 {
            return csv::write(&header(keys, selection).collect::<Vec<_>>(), selection.cells(cover), &dialect);
        }
        csv::write_row(selection.cells(cover), &dialect)
    }

    /// The next entry of an animation, from the frame's own PNG file.
    pub fn frame(&self, png: &[u8]) -> Result<Vec<u8>> {
        apng::frame(png, self.entries)
    }

    /// The next entry of a collection, which names the next [`Self::frame_file`].
    pub fn listing(&self) -> Vec<u8> {
        let start = if self.entries == 0 { vtk::COLLECTION_START } else { "" };
        let entry = vtk::collection_entry(self.entries, &self.frame_file(self.entries).unwrap_or_default());
        [start, &entry].concat().into_bytes()
    }

    /// Counts one more entry, and gives the change that adds it to the file.
    pub fn add(&mut self, mut entry: Vec<u8>) -> Edit {
        let keep = self.bytes;
        self.entries = self.entries.saturating_add(1);
        self.bytes = keep.saturating_add(entry.len() as u64);
        let ending = self.ending();
        entry.extend(ending.tail);
        Edit { keep, tail: entry, head: ending.head }
    }

    /// The change that makes the file end after these entries.
    pub fn ending(&self) -> Edit {
        let (tail, head) = match self.kind {
            AppendedKind::Table => (Vec::new(), None),
            AppendedKind::Animation => {
                (apng::end_chunk(), Some((apng::HEADER_BYTES as u64, apng::count_chunk(self.entries))))
            }
            AppendedKind::Grids | AppendedKind::Points => (vtk::COLLECTION_END.into(), None),
        };
        Edit { keep: self.bytes, tail, head }
    }
}

/// The names of a row that holds every number of the selection. Indices count within the selection, so that a slice
/// may move from row to row.
fn header<'a>(keys: &'a FileKeys, selection: &'a Selection) -> impl Iterator<Item = String> + 'a {
    selection.numbers().enumerate().map(|(column, (nth, leaf))| match keys.columns.get(column) {
        Some(name) => name.to_string(),
        None if selection.region.len() == 1 && leaf.path.is_empty() => selection.tensor.clone(),
        None if selection.region.len() == 1 => leaf.path.clone(),
        None => join(&format!("{}{:?}", selection.tensor, coordinates(nth, &selection.region.shape)), &leaf.path),
    })
}

fn row_form(keys: &FileKeys, selection: &Selection) -> Result<String> {
    let width = selection.region.len().saturating_mul(selection.leaves.len() as u64);
    if !(1..=limits::ROW_NUMBERS).contains(&width) {
        let problem = format!("the row would have {width} numbers, and may have 1 to {}", limits::ROW_NUMBERS);
        return Err(Problem::invalid(problem).note("`append` puts all the numbers of a step in one row"));
    }
    keys.check_columns(width as usize)?;
    // Two numbers show the delimiter and the decimal mark.
    let sample = csv::write_row(["0.5", "1.5"].into_iter().map(str::to_owned), &keys.dialect()?)?;
    let sample = String::from_utf8_lossy(&sample);
    Ok(format!("rows of {}, written like {:?}", quoted(header(keys, selection)), sample.trim_end()))
}

fn frame_form(selection: &Selection, is_coloured: bool) -> Result<String> {
    let (width, height, colour) = super::png::picture(&selection.shape_with(&selection.leaves))?;
    let channels = if is_coloured { 4 } else { colour.samples() };
    let bits = if !is_coloured && selection.scalar()? == Scalar::U16 { 16 } else { 8 };
    Ok(format!("frames of {width} × {height} pixels with {channels} × {bits} bits"))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::scenario::growing_file::Spares;
    use crate::scenario::values::{Array, png};

    fn add(appended: &mut AppendedFile, path: &Path, spares: &mut Spares) {
        let picture = Array { scalar: Scalar::U8, shape: vec![1, 1], bytes: vec![appended.entries as u8] };
        let entry = match appended.kind {
            AppendedKind::Table => format!("{}\n", appended.entries).into_bytes(),
            AppendedKind::Animation => appended.frame(&png::write(picture).unwrap()).unwrap(),
            _ => appended.listing(),
        };
        match appended.add(entry) {
            Edit { keep: 0, tail, .. } => fs::write(path, tail).unwrap(),
            edit => spares.apply(&edit, path).unwrap(),
        }
    }

    #[test]
    fn a_stored_state_cuts_its_file_back_and_goes_on_with_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        for kind in [AppendedKind::Table, AppendedKind::Animation, AppendedKind::Grids] {
            let mut appended = AppendedFile { file: "file".into(), kind, form: String::new(), entries: 0, bytes: 0 };
            let mut spares = Spares::default();
            let mut history = Vec::new();
            for _ in 0..5 {
                add(&mut appended, &path, &mut spares);
                history.push((serde_json::to_string(&appended).unwrap(), fs::read(&path).unwrap()));
            }
            spares.forget(&path);
            let mut restored: AppendedFile = serde_json::from_str(&history[1].0).unwrap();
            restored.ending().apply_in_place(&path).unwrap();
            for (_, contents) in &history[1..] {
                assert_eq!(&fs::read(&path).unwrap(), contents, "{kind:?}");
                add(&mut restored, &path, &mut spares);
            }
        }
    }
}
