//! Reading and encoding a data file in the format that its keys name.
//!
//! Each format has a module of its own. This one picks among them, and refuses keys that do not suit the format.

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use tickgraph_shader::Scalar;
use xxhash_rust::xxh3::xxh3_128;

use super::array::{Array, digits};
use super::cache::Cache;
use super::source::{Target, fit};
use super::{archive, csv, npy, png};
use crate::scenario::files::{read_file, resolve};
use crate::scenario::format::{FileFormat, FileKeys};
use crate::scenario::limits;
use crate::scenario::problem::{At, Cause, Problem, Result, refuse};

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
pub fn row_width(shape: &[u64]) -> usize {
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
        const KNOWN: &str = ".npy, .npz, .safetensors, .png, .csv, .tsv, .txt, .bin or .raw";
        Ok(match (self.format, self.extension().as_str()) {
            (Some(format), _) => format,
            (_, "npy") => FileFormat::Npy,
            (_, "npz") => FileFormat::Npz,
            (_, "safetensors") => FileFormat::Safetensors,
            (_, "png") => FileFormat::Png,
            (_, "csv" | "tsv" | "txt") => FileFormat::Csv,
            (_, "bin" | "raw") => FileFormat::Raw,
            (_, other) => refuse!("the extension {other:?} is not {KNOWN}; set `format` if the file is one of those"),
        })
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
            ("columns", !self.columns.is_empty(), format == Some(FileFormat::Csv), "CSV `file`"),
            ("delimiter", self.delimiter.is_some(), format == Some(FileFormat::Csv), "CSV `file`"),
            ("decimal", self.decimal.is_some(), format == Some(FileFormat::Csv), "CSV `file`"),
        ];
        match keys.into_iter().find(|&(_, is_set, applies, _)| is_set && !applies) {
            Some((key, .., file)) => refuse!("`{key}` goes with a {file}"),
            None => Ok(()),
        }
    }

    fn dialect(&self) -> Result<csv::Dialect<'_>> {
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

    /// Refuses what the format cannot hold, before anything has run. A table's rows would have `width` values.
    pub fn check_can_save(&self, shape: &[u64], width: usize) -> Result<()> {
        match (self.format()?, self.columns.len()) {
            (FileFormat::Npz, _) => refuse!("a .npz file can only be read; save to .npy or .safetensors"),
            (FileFormat::Png, _) => png::picture(shape).map(drop),
            (_, named) if named != 0 && named != width => {
                refuse!("`columns` has {named} names, and the rows have {width} values")
            }
            _ => self.dialect().map(drop),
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

    /// The bytes of a file that holds one array.
    pub fn encode(&self, tensor: &str, array: Array) -> Result<Vec<u8>> {
        Ok(match self.format()? {
            FileFormat::Npy => npy::write(&array)?,
            FileFormat::Png => png::write(array)?,
            FileFormat::Raw => array.bytes,
            FileFormat::Npz | FileFormat::Safetensors => refuse!("a file of several arrays cannot be saved as one"),
            FileFormat::Csv => {
                let header = match row_width(&array.shape) {
                    1 => vec![tensor.to_owned()],
                    width => (0..width).map(|column| format!("{tensor}[{column}]")).collect(),
                };
                self.encode_table(header, array.values().map(|value| digits(array.scalar, &value)))?
            }
        })
    }

    /// A CSV file, under `header` unless the scenario names the columns.
    pub fn encode_table(&self, mut header: Vec<String>, cells: impl Iterator<Item = String>) -> Result<Vec<u8>> {
        if !self.columns.is_empty() {
            header = self.columns.iter().map(ToString::to_string).collect();
        }
        csv::write(&header, cells, &self.dialect()?)
    }
}

fn read_raw(bytes: Vec<u8>, scalar: Scalar) -> Result<Array> {
    if !(bytes.len() as u64).is_multiple_of(scalar.size()) {
        refuse!("{} bytes are not a whole number of {scalar}", bytes.len());
    }
    Ok(Array { scalar, shape: vec![bytes.len() as u64 / scalar.size()], bytes })
}
