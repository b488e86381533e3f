//! The numbers of a `table` as arrays, and arrays as CSV files.
//!
//! Where a file could be read in two ways that give other numbers, it is refused or warned of.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::Path;

use csv::{StringRecord, Writer, WriterBuilder};
use itertools::Itertools;
use tickgraph_shader::{Scalar, Value};

use super::array::{Array, append};
use super::header::{Start, columns_between_spaces, counts_from_zero};
use super::numerals;
use super::rows::{SPACE, folded, line};
use super::table::Table;
use crate::scenario::format::Decimal;
use crate::scenario::problem::{Problem, Result, refuse};

/// What the scenario says about a table.
#[derive(Debug, Default)]
pub struct Dialect<'a> {
    /// With none, every column.
    pub columns: Vec<&'a str>,
    pub delimiter: Option<u8>,
    pub decimal: Option<Decimal>,
}

/// Shape `[rows]` for one column, and otherwise `[rows, columns]`. Warnings name the file's `path`.
pub fn read(path: &Path, file: &[u8], dialect: &Dialect, scalar: Scalar) -> Result<Array> {
    let mut bytes = Vec::new();
    let [height, width] = numbers(path, file, dialect, |_, number| append(&mut bytes, scalar, number))?;
    Ok(Array { scalar, shape: if width == 1 { vec![height] } else { vec![height, width] }, bytes })
}

/// Each of the named columns, as the one of `scalars` in its position.
pub fn read_apart(path: &Path, file: &[u8], dialect: &Dialect, scalars: &[Scalar]) -> Result<Vec<Array>> {
    let mut columns = vec![Vec::new(); scalars.len()];
    let [height, _] = numbers(path, file, dialect, |at, number| append(&mut columns[at], scalars[at], number))?;
    Ok(scalars.iter().zip(columns).map(|(&scalar, bytes)| Array { scalar, shape: vec![height], bytes }).collect())
}

/// Gives `take` each number with its position in the row, and counts the rows and the columns.
fn numbers(
    path: &Path,
    file: &[u8],
    dialect: &Dialect,
    mut take: impl FnMut(usize, &Value) -> Result<()>,
) -> Result<[u64; 2]> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(file);
    let reads_all = dialect.columns.is_empty();
    let found = if reads_all { every_column(path, &text, dialect) } else { named_columns(path, &text, dialect) };
    let encoding_hint = "the file is not UTF-8; save it as \"CSV UTF-8\" if its names have accents";
    let (table, columns) = found.map_err(|problem| problem.note_if(malformed, encoding_hint))?;
    let decimal = dialect.decimal.map_or_else(|| table.detect_decimal(&columns), Ok)?;

    let columns_hint = "every column is read, unless `columns` names some";
    let mut height = 0;
    table.read(&columns, decimal, |row| {
        check_label(row)?;
        for (position, &column) in columns.iter().enumerate() {
            let number = match row.get(column) {
                Some(cell) => numerals::parse(cell, decimal),
                None => Err(Problem::invalid(format!("the row ends before it, with {:?}", &row[row.len() - 1]))),
            };
            let number = number.map_err(|problem| problem.note_if(reads_all && columns.len() > 1, columns_hint));
            let taken = number.and_then(|number| take(position, &number));
            taken.map_err(|problem| problem.about(table.place(row, column)))?;
        }
        height += 1;
        Ok(())
    })?;
    Ok([height, columns.len() as u64])
}

/// The header is the widest early row that has the most of the names.
fn named_columns<'a>(path: &'a Path, text: &'a str, dialect: &Dialect) -> Result<(Table<'a>, Vec<usize>)> {
    let wanted: Vec<_> = dialect.columns.iter().map(|name| folded(name)).collect();
    let start = Start::at_names(text, dialect.delimiter, |index, row| {
        let names: HashSet<_> = row.iter().map(folded).collect();
        let words = row.iter().filter(|cell| cell.contains(char::is_alphabetic)).count();
        (wanted.iter().filter(|name| names.contains(*name)).count(), (words, Reverse(index)))
    });
    let Some(start) = start else { refuse!("it is empty, so it has no header") };
    let table = Table::under_header(path, text, start);
    let columns = find_columns(&table.names, &dialect.columns)?;
    Ok((table, columns))
}

/// All but the row numbers. With no names to go by, more is in doubt.
fn every_column<'a>(path: &'a Path, text: &'a str, dialect: &Dialect) -> Result<(Table<'a>, Vec<usize>)> {
    let table = Table::of_numbers(path, text, Start::at_numbers(text, dialect.delimiter)?);
    let mut rows = table.rows();
    if let Some(first) = rows.next() {
        if dialect.delimiter.is_none()
            && table.delimiter() != SPACE
            && let Some(cell) = first.iter().find(|cell| cell.contains(' '))
            && let Some(columns) = columns_between_spaces(text, &first)
        {
            table.warn(format_args!(
                "line {}: {cell:?} is read as one number, but the spaces may separate {columns} columns; set \
                 delimiter = \" \" for columns, or delimiter = \",\" for thousands",
                line(&first)
            ));
        }
        let has_floats = |row: StringRecord| row.iter().all(|cell| cell.contains(['.', ',']));
        if table.names.is_empty()
            && first.len() > 1
            && counts_from_zero(first.iter())
            && rows.next().is_some_and(has_floats)
        {
            table.warn(format_args!(
                "line {} is read as data, but may be the header that pandas gives an array; if so, name the `columns`",
                line(&first)
            ));
        }
    }
    drop(rows);
    let row_numbers = table.row_number_columns();
    if row_numbers > 0 && !table.is_numbered_in_order() {
        table.warn("column 1 has no name, and is left out as row numbers; to read it, give it a name");
    }
    let columns = (row_numbers..table.width).collect();
    Ok((table, columns))
}

/// Refuses a row that calls itself a total, whatever its numbers are.
fn check_label(row: &StringRecord) -> Result<()> {
    let label = row.iter().find(|cell| !cell.is_empty()).unwrap_or_default();
    if ["total", "totals", "grand total", "subtotal"].iter().any(|word| label.eq_ignore_ascii_case(word)) {
        refuse!("line {} starts with {label:?}, so it is not data; remove the row", line(row));
    }
    Ok(())
}

/// The text, with an apostrophe in front if a spreadsheet would otherwise run it as a formula.
pub fn escape_formula(text: &str) -> String {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}") } else { text.to_owned() }
}

/// The name as it is spelled wins over another spelling of it.
fn find_columns(header: &StringRecord, names: &[&str]) -> Result<Vec<usize>> {
    let exact = header.iter().zip(0..).into_group_map();
    let loose = header.iter().map(folded).zip(0..).into_group_map();
    let find = |name: &&str| match exact.get(name).or_else(|| loose.get(&folded(name))).map(Vec::as_slice) {
        Some(&[column]) => Ok(column),
        Some([a, b, ..]) => refuse!("line {}: columns {} and {} are both called `{name}`", line(header), a + 1, b + 1),
        _ => Err(Problem::unknown("column", name, header).about(format!("line {}", line(header)))),
    };
    names.iter().map(find).collect()
}

/// `cells` are numbers, row by row.
pub fn write(header: &[String], cells: impl Iterator<Item = String>, dialect: &Dialect) -> Result<Vec<u8>> {
    let mut writer = dialect.writer();
    writer.write_record(header.iter().map(|name| escape_formula(name))).map_err(Problem::fault)?;
    for (column, cell) in (1..=header.len()).cycle().zip(cells) {
        writer.write_field(dialect.spell(cell)).map_err(Problem::fault)?;
        if column == header.len() {
            writer.write_record(None::<&[u8]>).map_err(Problem::fault)?;
        }
    }
    writer.into_inner().map_err(Problem::fault)
}

/// One row of numbers, with no header.
pub fn write_row(cells: impl Iterator<Item = String>, dialect: &Dialect) -> Result<Vec<u8>> {
    let mut writer = dialect.writer();
    writer.write_record(cells.map(|cell| dialect.spell(cell))).map_err(Problem::fault)?;
    writer.into_inner().map_err(Problem::fault)
}

impl Dialect<'_> {
    fn writer(&self) -> Writer<Vec<u8>> {
        let usual = if self.decimal == Some(Decimal::Comma) { b';' } else { b',' };
        WriterBuilder::new().delimiter(self.delimiter.unwrap_or(usual)).from_writer(Vec::new())
    }

    /// The number with this dialect's decimal mark.
    fn spell(&self, number: String) -> String {
        if self.decimal == Some(Decimal::Comma) { number.replace('.', ",") } else { number }
    }
}
