//! Reading and encoding a data file in the format that its keys name.
//!
//! Each format has a module of its own. This one picks among them, and refuses keys that do not suit the format.

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use tickgraph_shader::Scalar;
use xxhash_rust::xxh3::xxh3_128;

use super::array::{Array, reserve};
use super::cache::Cache;
use super::colormap::Colouring;
use super::dataset::Dataset;
use super::layout::Selection;
use super::source::{Target, fit};
use super::{archive, csv, npy, png, vtk};
use crate::scenario::files::{read_file, resolve};
use crate::scenario::format::{FileFormat, FileKeys};
use crate::scenario::limits;
use crate::scenario::problem::{At, Cause, Problem, Result, refuse};

const ONLY_SAVED: &str = "a VTK file can only be saved; to read values back, save them to .npy or CSV too";

/// What a file gave, by its path, the hash of its bytes and the way that it was read. Parsing costs many times more
/// than hashing, and the runs of a sweep and the turns of a group read the same files.
static PARSED: Cache<(PathBuf, u128, String), Result<Vec<Array>>> = Cache::new(1024, 256 << 20);

/// What `parse` makes of the `file` at `path`. `way` is all else that the result depends on.
fn parse_once(
    path: &Path,
    file: &[u8],
    way: impl Debug,
    parse: impl FnOnce() -> Result<Vec<Array>>,
) -> Result<Vec<Array>> {
    let parsed = PARSED.get_or_make((path.to_owned(), xxh3_128(file), format!("{way:?}")), || {
        tracing::debug!(target: "tickgraph::data", "parsing {}", path.display());
        match parse() {
            // A lack of memory may pass.
            Err(problem) if problem.cause == Cause::Fault => Err(problem),
            arrays => Ok((arrays.iter().flatten().map(|array| array.bytes.len() as u64).sum(), arrays)),
        }
    })?;
    parsed.as_deref().map_err(Problem::clone)?.iter().map(Array::try_clone).collect()
}

/// The values in each row when an array of this shape is saved as a table.
fn row_width(shape: &[u64]) -> usize {
    if let [_, .., width] = *shape { width.max(1) as usize } else { 1 }
}

impl FileKeys<'_> {
    /// The file's path, from `folder`.
    pub fn path(&self, folder: &Path) -> Result<PathBuf> {
        self.path.map(|path| resolve(folder, path)).ok_or_else(|| Problem::invalid("missing key `file`"))
    }

    fn extension(&self) -> String {
        let extension = self.path.and_then(|path| Path::new(&path.value).extension());
        extension.unwrap_or_default().to_string_lossy().to_lowercase()
    }

    /// The `format` key, or else what the extension says.
    pub fn format(&self) -> Result<FileFormat> {
        const KNOWN: &str = ".npy, .npz, .safetensors, .png, .csv, .tsv, .txt, .bin, .raw, .vti or .vtp";
        Ok(match (self.format, self.extension().as_str()) {
            (Some(format), _) => format,
            (_, "npy") => FileFormat::Npy,
            (_, "npz") => FileFormat::Npz,
            (_, "safetensors") => FileFormat::Safetensors,
            (_, "png") => FileFormat::Png,
            (_, "csv" | "tsv" | "txt") => FileFormat::Csv,
            (_, "bin" | "raw") => FileFormat::Raw,
            (_, "vti") => FileFormat::Vti,
            (_, "vtp") => FileFormat::Vtp,
            (_, "pvd") => refuse!("a .pvd file is saved with `format` set to \"vti\" for grids, or \"vtp\" for points"),
            (_, other) => refuse!("the extension {other:?} is not {KNOWN}; set `format` if the file is one of those"),
        })
    }

    fn is_vtk(&self) -> bool {
        matches!(self.format(), Ok(FileFormat::Vti | FileFormat::Vtp))
    }

    /// Whether it is a `.pvd` file, which lists files of its format.
    pub fn is_collection(&self) -> bool {
        self.is_vtk() && self.extension() == "pvd"
    }

    /// As [`Self::check`], for a source of values.
    pub fn check_can_read(&self) -> Result<()> {
        self.check()?;
        match self.path {
            Some(path) if self.is_vtk() => refuse!(at path.span(), "{ONLY_SAVED}"),
            _ => Ok(()),
        }
    }

    /// Refuses keys that would have no effect.
    pub fn check(&self) -> Result<()> {
        let format = self.path.map(|path| self.format().at(path.span())).transpose()?;
        let keys = [
            ("format", self.format.is_some(), format.is_some(), "`file`"),
            (
                "key",
                self.key.is_some(),
                matches!(format, Some(FileFormat::Safetensors | FileFormat::Npz)),
                ".safetensors or .npz `file`",
            ),
            (
                "columns",
                !self.columns.is_empty(),
                format == Some(FileFormat::Csv) || self.is_vtk(),
                "CSV `file`, or a VTK one",
            ),
            ("delimiter", self.delimiter.is_some(), format == Some(FileFormat::Csv), "CSV `file`"),
            ("decimal", self.decimal.is_some(), format == Some(FileFormat::Csv), "CSV `file`"),
        ];
        match keys.into_iter().find(|&(_, is_set, applies, _)| is_set && !applies) {
            Some((key, .., file)) => refuse!("`{key}` goes with a {file}"),
            None => Ok(()),
        }
    }

    pub(super) fn dialect(&self) -> Result<csv::Dialect<'_>> {
        let delimiter = match self.delimiter {
            Some(mark) if !mark.is_ascii() => refuse!(at mark.span(), "the delimiter `{mark}` is not ASCII"),
            Some(mark) => Some(mark.value as u8),
            None => (self.extension() == "tsv").then_some(b'\t'),
        };
        let columns = self.columns.iter().map(|name| name.as_str()).collect();
        Ok(csv::Dialect { columns, delimiter, decimal: self.decimal })
    }

    /// The file's values, in the type and shape of `target`.
    pub(super) fn read(&self, target: &Target) -> Result<Array> {
        let path = self.path(target.folder)?;
        let whole_file = || read_file(&path, limits::DATA_BYTES);
        let only = |arrays: Result<Vec<Array>>| arrays.map(|mut arrays| arrays.swap_remove(0));
        let array = match self.format()? {
            FileFormat::Npy => npy::read(whole_file()?),
            format @ (FileFormat::Npz | FileFormat::Safetensors) => {
                archive::open(&path, format)?.lock().read(self.key.map(|key| key.as_str()), target.tensor)
            }
            FileFormat::Csv => {
                let file = whole_file()?;
                let dialect = self.dialect()?;
                let scalar = target.written_scalar();
                only(parse_once(&path, &file, (&dialect, scalar), || {
                    Ok(vec![csv::read(&path, &file, &dialect, scalar)?])
                }))
            }
            FileFormat::Png => {
                let file = whole_file()?;
                let alpha = target.shape.map_or(target.is_image, |shape| matches!(shape, [_, _, 4]));
                let scalar = target.scalar;
                only(parse_once(&path, &file, (scalar, alpha), || Ok(vec![png::read(&file, scalar, alpha)?])))
            }
            FileFormat::Raw => read_raw(whole_file()?, target.scalar()),
            FileFormat::Vti | FileFormat::Vtp => refuse!("{ONLY_SAVED}"),
        };
        array.and_then(|array| fit(array, target)).about(format!("`{}`", path.display()))
    }

    /// Each of a table's `columns` for a target of its own. They share one reading, and so one decimal mark.
    pub fn read_columns(&self, folder: &Path, targets: &[Target]) -> Result<Vec<Array>> {
        let path = self.path(folder)?;
        let scalars: Vec<_> = targets.iter().map(Target::written_scalar).collect();
        let file = read_file(&path, limits::DATA_BYTES)?;
        let dialect = self.dialect()?;
        let columns =
            parse_once(&path, &file, (&dialect, &scalars), || csv::read_apart(&path, &file, &dialect, &scalars));
        let fitted = |columns: Vec<_>| columns.into_iter().zip(targets).map(|(column, to)| fit(column, to)).collect();
        columns.and_then(fitted).about(format!("`{}`", path.display()))
    }

    /// Refuses what the format cannot hold, before anything has run.
    pub fn check_can_save(&self, selection: &Selection) -> Result<()> {
        let shape = selection.shape_with(&selection.leaves);
        match self.format()? {
            FileFormat::Npz => refuse!("a .npz file can only be read; save to .npy or .safetensors"),
            FileFormat::Npy | FileFormat::Safetensors => selection.scalar().map(drop),
            FileFormat::Png => selection.scalar().and(png::picture(&shape)).map(drop),
            FileFormat::Raw => Ok(()),
            FileFormat::Csv => {
                self.check_columns(if selection.is_struct() { selection.leaves.len() } else { row_width(&shape) })?;
                self.dialect().map(drop)
            }
            FileFormat::Vti => Dataset::grid(selection, self.columns).map(drop),
            FileFormat::Vtp => Dataset::points(selection, self.columns).map(drop),
        }
    }

    /// Refuses `columns` that do not name each of a row's `width` values.
    pub(super) fn check_columns(&self, width: usize) -> Result<()> {
        match self.columns.len() {
            named if named == 0 || named == width => Ok(()),
            named => refuse!("`columns` has {named} names, and the rows have {width} values"),
        }
    }

    /// Refuses to replace a table that has other columns than the named ones, which would be lost.
    pub fn check_can_replace(&self, folder: &Path) -> Result<()> {
        let path = self.path(folder)?;
        if self.columns.is_empty() || !path.is_file() {
            return Ok(());
        }
        let every_column = csv::Dialect { columns: Vec::new(), ..self.dialect()? };
        match csv::read(&path, &read_file(&path, limits::DATA_BYTES)?, &every_column, Scalar::F64) {
            Ok(table) if table.shape.get(1).is_none_or(|&width| width <= self.columns.len() as u64) => Ok(()),
            _ => refuse!("`{}` has more in it than these `columns`, which blessing it would lose", path.display()),
        }
    }

    /// The bytes of a file that holds the selection, whose cover's bytes are `cover`.
    pub fn encode(&self, selection: &Selection, cover: Vec<u8>, colouring: Option<&Colouring>) -> Result<Vec<u8>> {
        match self.format()? {
            FileFormat::Npy => npy::write(&selection.to_array(cover)?),
            FileFormat::Png => match colouring {
                Some(colouring) => png::write(colouring.paint(&selection.to_array(cover)?)?),
                None => png::write(selection.to_array(cover)?),
            },
            FileFormat::Raw if selection.is_struct() && selection.member.is_empty() => whole_structs(selection, &cover),
            FileFormat::Raw => Ok(selection.to_array(cover)?.bytes),
            FileFormat::Npz | FileFormat::Safetensors => refuse!("a file of several arrays cannot be saved as one"),
            FileFormat::Csv => csv::write(&self.header(selection), selection.cells(&cover), &self.dialect()?),
            FileFormat::Vti => vtk::write(&Dataset::grid(selection, self.columns)?, &cover),
            FileFormat::Vtp => vtk::write(&Dataset::points(selection, self.columns)?, &cover),
        }
    }

    /// The names of the columns when the selection is saved as a table.
    fn header(&self, selection: &Selection) -> Vec<String> {
        let tensor = &selection.tensor;
        match row_width(&selection.region.shape) {
            _ if !self.columns.is_empty() => self.columns.iter().map(ToString::to_string).collect(),
            _ if selection.is_struct() => selection.leaves.iter().map(|leaf| leaf.path.clone()).collect(),
            1 => vec![tensor.clone()],
            width => (0..width).map(|column| format!("{tensor}[{column}]")).collect(),
        }
    }
}

/// The selected structs as the device holds them, with their padding.
fn whole_structs(selection: &Selection, cover: &[u8]) -> Result<Vec<u8>> {
    let size = selection.dtype.size();
    let region = &selection.region;
    let mut bytes = reserve(size, &region.shape)?;
    for nth in 0..region.len() {
        bytes.extend(&cover[((region.element(nth) - region.element(0)) * size) as usize..][..size as usize]);
    }
    Ok(bytes)
}

fn read_raw(bytes: Vec<u8>, scalar: Scalar) -> Result<Array> {
    if !(bytes.len() as u64).is_multiple_of(scalar.size()) {
        refuse!("{} bytes are not a whole number of {scalar}", bytes.len());
    }
    Ok(Array { scalar, shape: vec![bytes.len() as u64 / scalar.size()], bytes })
}
