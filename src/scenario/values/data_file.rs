//! Reading and encoding a data file in the format that its keys name.
//!
//! Each format has a module of its own. This one picks among them, and refuses keys that do not suit the format.

use std::path::{Path, PathBuf};

use tickgraph_shader::Scalar;

use super::array::{Array, digits};
use super::source::{Target, fit};
use super::{csv, npy, png, safetensors};
use crate::scenario::files::{read_file, resolve};
use crate::scenario::format::{FileFormat, FileKeys};
use crate::scenario::limits;
use crate::scenario::problem::{At, Problem, Result, refuse};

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
        const KNOWN: &str = ".npy, .safetensors, .png, .csv, .tsv, .bin or .raw";
        Ok(match (self.format, self.extension().as_str()) {
            (Some(format), _) => format,
            (_, "npy") => FileFormat::Npy,
            (_, "safetensors") => FileFormat::Safetensors,
            (_, "png") => FileFormat::Png,
            (_, "csv" | "tsv") => FileFormat::Csv,
            (_, "bin" | "raw") => FileFormat::Raw,
            (_, other) => refuse!("the extension {other:?} is not {KNOWN}; set `format` if the file is one of those"),
        })
    }

    /// Refuses keys that would have no effect.
    pub fn check(&self) -> Result<()> {
        let format = self.path.map(|path| self.format().at(path.span())).transpose()?;
        let keys = [
            ("format", self.format.is_some(), format.is_some(), "`file`"),
            ("key", self.key.is_some(), format == Some(FileFormat::Safetensors), ".safetensors `file`"),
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
        let file = read_file(&path, limits::DATA_BYTES)?;
        let needs_alpha = target.shape.map_or(target.is_image, |shape| matches!(shape, [_, _, 4]));
        let array = match self.format()? {
            FileFormat::Npy => npy::read(file),
            FileFormat::Safetensors => safetensors::read(&file, self.key.map(|key| key.as_str()), target.tensor),
            FileFormat::Csv => csv::read(&file, &self.dialect()?, target.written_scalar()),
            FileFormat::Png => png::read(&file, target.scalar, needs_alpha),
            FileFormat::Raw => match target.scalar() {
                scalar if (file.len() as u64).is_multiple_of(scalar.size()) => {
                    Ok(Array { scalar, shape: vec![file.len() as u64 / scalar.size()], bytes: file })
                }
                scalar => Err(Problem::invalid(format!("{} bytes are not a whole number of {scalar}", file.len()))),
            },
        };
        array.and_then(|array| fit(array, target)).about(format!("`{}`", path.display()))
    }

    /// Each of a table's `columns` for a target of its own. They share one reading, and so one decimal mark.
    pub fn read_columns(&self, folder: &Path, targets: &[Target]) -> Result<Vec<Array>> {
        let path = self.path(folder)?;
        let scalars: Vec<_> = targets.iter().map(Target::written_scalar).collect();
        let columns = csv::read_apart(&read_file(&path, limits::DATA_BYTES)?, &self.dialect()?, &scalars);
        let fitted = |columns: Vec<_>| columns.into_iter().zip(targets).map(|(column, to)| fit(column, to)).collect();
        columns.and_then(fitted).about(format!("`{}`", path.display()))
    }

    /// Refuses what the format cannot hold, before anything has run. A table's rows would have `width` values.
    pub fn check_can_save(&self, shape: &[u64], width: usize) -> Result<()> {
        match (self.format()?, self.columns.len()) {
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
        match csv::read(&read_file(&path, limits::DATA_BYTES)?, &every_column, Scalar::F64) {
            Ok(table) if table.shape.get(1).is_none_or(|&width| width <= self.columns.len() as u64) => Ok(()),
            _ => refuse!("`{}` has more in it than these `columns`, which blessing it would lose", path.display()),
        }
    }

    /// The bytes to save. Those of a .safetensors file keep the other arrays of the `old` one.
    pub fn encode(&self, old: Option<&Path>, tensor: &str, array: Array) -> Result<Vec<u8>> {
        Ok(match self.format()? {
            FileFormat::Npy => npy::write(&array)?,
            FileFormat::Png => png::write(array)?,
            FileFormat::Raw => array.bytes,
            FileFormat::Safetensors => {
                let old =
                    old.filter(|path| path.is_file()).map(|path| read_file(path, limits::DATA_BYTES)).transpose()?;
                safetensors::write(&array, self.key.map(|key| key.as_str()), tensor, old.as_deref())?
            }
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
