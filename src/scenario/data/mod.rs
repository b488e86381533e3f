//! Where a tensor's values come from, and the files that they go to.

mod array;
mod csv;
mod files;
mod generate;
mod npy;
mod numerals;
mod parameter_list;
mod png;
mod safetensors;

use std::path::{Path, PathBuf};

pub use array::{Array, as_f64, check_fits, coordinates, count, digits, encode, reserve};
pub use files::{exit_between_saves, read_file, write_file};
pub use generate::rounded;
pub use numerals::Decimal;
pub use parameter_list::read_parameter_list;
use tickgraph_shader::Scalar;

use super::format::{FileFormat, FileKeys, Literal, Origin, Placed, Source};
use super::limits;
use super::problem::{At, Problem, Result, refuse};

/// What is known of the tensor that values are for.
#[derive(Clone, Copy)]
pub struct Purpose<'a> {
    pub folder: &'a Path,
    pub tensor: &'a str,
    pub scalar: Option<Scalar>,
    pub shape: Option<&'a [u64]>,
    pub is_image: bool,
    /// Whether the values are only compared with the tensor's, and so need no rounding to its type.
    pub is_expected: bool,
}

impl Purpose<'_> {
    fn scalar(&self) -> Scalar {
        self.scalar.unwrap_or(Scalar::F32)
    }

    /// The type to keep numbers in that are written as text.
    fn written_scalar(&self) -> Scalar {
        match self.scalar() {
            scalar if !self.is_expected || scalar == Scalar::U64 => scalar,
            scalar if scalar.is_float() => Scalar::F64,
            _ => Scalar::I64,
        }
    }

    fn shape(&self, key: &str) -> Result<&[u64]> {
        self.shape.ok_or_else(|| Problem::invalid(format!("`{key}` needs the tensor to have a `shape`")))
    }
}

/// The values of `source`, in the shape and type that `purpose` asks for, if it does.
pub fn load(source: &Source, purpose: &Purpose) -> Result<Array> {
    let array = match source.value {
        Origin::List(list) => from_list(list, purpose.written_scalar()),
        Origin::Fill(value) => filled(value, purpose),
        Origin::Range(range) => generate::range(range, purpose.written_scalar(), purpose.shape),
        Origin::Random(random) => purpose.shape("random").and_then(|to| generate::random(random, purpose.scalar(), to)),
        Origin::Members(_) => Err(Problem::invalid("`members` is for a whole tensor of structs")),
        Origin::File(file) => return file.read(purpose).at(source.span()),
    };
    array.and_then(|array| fit(array, purpose)).at(source.span())
}

fn fit(mut array: Array, purpose: &Purpose) -> Result<Array> {
    if let Some(shape) = purpose.shape {
        check_fits(&array.shape, shape)?;
        array.shape = shape.to_vec();
    }
    match purpose.scalar {
        Some(scalar) if !purpose.is_expected => array.convert(scalar),
        _ => Ok(array),
    }
}

fn from_list(list: &Placed<Literal>, scalar: Scalar) -> Result<Array> {
    let (mut shape, mut first) = (Vec::new(), Some(list));
    while let Some(Literal::List(items)) = first.map(|item| &item.value) {
        shape.push(items.len() as u64);
        first = items.first();
    }
    let mut bytes = Vec::new();
    flatten(list, &shape, scalar, &mut bytes)?;
    Ok(Array { scalar, shape: if shape.is_empty() { vec![1] } else { shape }, bytes })
}

fn flatten(item: &Placed<Literal>, shape: &[u64], scalar: Scalar, bytes: &mut Vec<u8>) -> Result<()> {
    match (&item.value, shape) {
        (Literal::List(items), [len, inner @ ..]) if items.len() as u64 == *len => {
            items.iter().try_for_each(|item| flatten(item, inner, scalar, bytes))
        }
        (Literal::List(items), [len, ..]) => {
            refuse!(at item.span(), "this row has {} values, and the first has {len}", items.len())
        }
        (_, [len, ..]) => refuse!(at item.span(), "expected a row of {len} values, like the first"),
        (_, []) => {
            bytes.extend(encode(scalar, &item.to_value()?).at(item.span())?);
            Ok(())
        }
    }
}

/// One number everywhere, or one list for each vector, texel or row.
fn filled(value: &Placed<Literal>, purpose: &Purpose) -> Result<Array> {
    let (pattern, shape) = (from_list(value, purpose.written_scalar())?, purpose.shape("fill")?);
    if matches!(value.value, Literal::List(_)) && (pattern.len() == 0 || !shape.ends_with(&pattern.shape)) {
        refuse!("a `fill` of shape {:?} does not match the last axes of shape {shape:?}", pattern.shape);
    }
    let mut bytes = reserve(pattern.scalar.size(), shape)?;
    let total = (count(shape)? * pattern.scalar.size()) as usize;
    bytes.extend(pattern.bytes.iter().take(total));
    while bytes.len() < total {
        bytes.extend_from_within(..bytes.len().min(total - bytes.len()));
    }
    Ok(Array { scalar: pattern.scalar, shape: shape.to_vec(), bytes })
}

/// The values in each row when an array of this shape is saved as a table.
pub fn row_width(shape: &[u64]) -> usize {
    if let [_, .., width] = *shape { width.max(1) as usize } else { 1 }
}

/// A path as a scenario gives it. One typed on Windows works everywhere.
pub fn resolve(folder: &Path, path: &str) -> PathBuf {
    folder.join(path.replace('\\', "/"))
}

impl FileKeys<'_> {
    pub fn path(&self, folder: &Path) -> Result<PathBuf> {
        self.path.map(|path| resolve(folder, path)).ok_or_else(|| Problem::invalid("missing key `file`"))
    }

    fn extension(&self) -> String {
        let extension = self.path.and_then(|path| Path::new(&path.value).extension());
        extension.unwrap_or_default().to_string_lossy().to_lowercase()
    }

    pub fn format(&self) -> Result<FileFormat> {
        Ok(match (self.format, self.extension().as_str()) {
            (Some(format), _) => format,
            (_, "npy") => FileFormat::Npy,
            (_, "safetensors") => FileFormat::Safetensors,
            (_, "png") => FileFormat::Png,
            (_, "csv" | "tsv") => FileFormat::Csv,
            (_, "bin" | "raw") => FileFormat::Raw,
            (_, other) => refuse!(
                "the extension {other:?} is not .npy, .safetensors, .png, .csv, .tsv, .bin or .raw; set `format` if \
                 the file is one of those"
            ),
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

    fn read(&self, purpose: &Purpose) -> Result<Array> {
        let path = self.path(purpose.folder)?;
        let file = read_file(&path, limits::DATA_BYTES)?;
        let array = match self.format()? {
            FileFormat::Npy => npy::read(file),
            FileFormat::Safetensors => safetensors::read(&file, self.key.map(|key| key.as_str()), purpose.tensor),
            FileFormat::Csv => csv::read(&file, &self.dialect()?, purpose.written_scalar()),
            FileFormat::Png => {
                png::read(&file, purpose.scalar, purpose.shape.map_or(purpose.is_image, |to| matches!(to, [_, _, 4])))
            }
            FileFormat::Raw => match purpose.scalar() {
                scalar if (file.len() as u64).is_multiple_of(scalar.size()) => {
                    Ok(Array { scalar, shape: vec![file.len() as u64 / scalar.size()], bytes: file })
                }
                scalar => Err(Problem::invalid(format!("{} bytes are not a whole number of {scalar}", file.len()))),
            },
        };
        array.and_then(|array| fit(array, purpose)).map_err(|problem| problem.about(format!("`{}`", path.display())))
    }

    /// Each of a table's `columns` for a purpose of its own. They share one reading, and so one decimal mark.
    pub fn read_columns(&self, folder: &Path, purposes: &[Purpose]) -> Result<Vec<Array>> {
        let path = self.path(folder)?;
        let scalars: Vec<_> = purposes.iter().map(Purpose::written_scalar).collect();
        let columns = csv::read_apart(&read_file(&path, limits::DATA_BYTES)?, &self.dialect()?, &scalars);
        let fitted = |columns: Vec<_>| columns.into_iter().zip(purposes).map(|(column, to)| fit(column, to)).collect();
        columns.and_then(fitted).map_err(|problem| problem.about(format!("`{}`", path.display())))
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
