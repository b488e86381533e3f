//! A CSV file with a column for each of some parameters, and a row for each run of a sweep.

use std::cmp::Reverse;
use std::path::Path;

use csv::StringRecord;
use tickgraph_shader::Value;
use toml::Spanned;
use toml::de::DeValue;

use super::header::Start;
use super::numerals;
use super::rows::{folded, line, width};
use super::table::{QUOTES_HINT, Table};
use crate::scenario::files::read_file;
use crate::scenario::format::Decimal;
use crate::scenario::limits;
use crate::scenario::load::Parameter;
use crate::scenario::problem::{At, Problem, Result, refuse};

const NOT_UTF_8: &str = "it is not UTF-8; save it as \"CSV UTF-8\"";

/// At least one row, of at least one of the `known` parameters.
pub fn read_parameter_list(path: &Path, known: &[Parameter]) -> Result<Vec<Vec<Parameter>>> {
    let file = read_file(path, limits::DATA_BYTES)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&file);
    let is_garbled = |cell: &Parameter| cell.shown.contains(char::REPLACEMENT_CHARACTER);
    // Another encoding does no harm in a title.
    let list = match read(path, &text, known) {
        Ok(rows) if malformed && rows.iter().flatten().any(is_garbled) => Err(Problem::invalid(NOT_UTF_8)),
        Err(problem) if malformed => Err(problem.note(NOT_UTF_8)),
        list => list,
    };
    list.about(format!("`{}`", path.display()))
}

fn read(path: &Path, text: &str, known: &[Parameter]) -> Result<Vec<Vec<Parameter>>> {
    let named = |cell: &str| {
        let exact = known.iter().find(|parameter| parameter.name == cell);
        exact.or_else(|| known.iter().find(|parameter| folded(&parameter.name) == folded(cell)))
    };
    // The header is the first row that names the most parameters.
    let score = |index, row: &StringRecord| (row.iter().filter_map(named).count(), (Reverse(index), width(row)));
    let Some(start) = Start::at_names(text, None, score) else { refuse!("it is empty") };
    let table = Table::under_header(path, text, start);
    let header = &table.names;
    let row_numbers = table.row_number_columns();

    let mut columns = Vec::<(usize, &Parameter)>::new();
    for (column, name) in header.iter().enumerate().skip(row_numbers).filter(|(_, name)| !name.is_empty()) {
        let Some(parameter) = named(name) else {
            let problem = Problem::unknown("parameter", name, known.iter().map(|parameter| &parameter.name));
            let hint = "to carry a label into the results, declare it under [params] as \"\"";
            return Err(problem.about(format!("line {}", line(header))).note(hint));
        };
        if columns.iter().any(|(_, other)| other.name == parameter.name) {
            refuse!("line {}: two columns are called `{}`", line(header), parameter.name);
        }
        columns.push((column, parameter));
    }
    if table.rows().next().is_none() {
        refuse!("it has no row under the header on line {}", line(header));
    }
    table.rows().try_for_each(|row| check_named(&row, header, row_numbers))?;

    let numeric: Vec<_> = columns.iter().filter(|(_, parameter)| !parameter.is_text).map(|&(at, _)| at).collect();
    // The usual hint is to set `decimal`, which a list does not have.
    let notes = vec!["write it with no thousands separator, or with another number of decimals".to_owned()];
    let decimal = table.detect_decimal(&numeric).map_err(|problem| Problem { notes, ..problem })?;
    let read_cell = |row: &StringRecord, &(column, parameter): &(usize, &Parameter)| {
        let cell = row.get(column).unwrap_or("");
        let shown = if parameter.is_text { Ok(cell.to_owned()) } else { as_toml(cell, decimal, &parameter.shown) };
        Ok(Parameter { shown: shown.about(table.place(row, column))?, ..parameter.clone() })
    };
    let mut runs = Vec::new();
    table.read(&numeric, decimal, |row| {
        runs.push(columns.iter().map(|column| read_cell(row, column)).collect::<Result<_>>()?);
        Ok(())
    })?;
    Ok(runs)
}

/// Refuses a cell in a column that has no name, apart from the first `skipped`.
fn check_named(row: &StringRecord, header: &StringRecord, skipped: usize) -> Result<()> {
    for (column, cell) in row.iter().enumerate().skip(skipped) {
        if !cell.is_empty() && header.get(column).is_none_or(str::is_empty) {
            let message = format!("line {} has {cell:?} in column {}, which has no name", line(row), column + 1);
            let is_inside = column < width(header);
            let hint = if is_inside { "name the column, or remove it" } else { QUOTES_HINT };
            return Err(Problem::invalid(message).note(hint));
        }
    }
    Ok(())
}

/// A number or a boolean as spreadsheets write it, or a list or a table in TOML. Spreadsheets do not tell 2 from 2.0,
/// so a whole number takes the type of the parameter's `default`.
fn as_toml(cell: &str, decimal: Decimal, default: &str) -> Result<String> {
    /// Up to here a float holds every whole number.
    const EXACT: u64 = 1 << 53;
    if cell.starts_with(['[', '{']) && DeValue::parse(cell).is_ok() {
        return Ok(cell.to_owned());
    }
    if default.parse::<bool>().is_ok() && numerals::parse(cell, decimal).is_err() {
        return translated_boolean(cell).map(|flag| flag.to_string());
    }
    Ok(match (numerals::parse(cell, decimal)?, DeValue::parse(default).map(Spanned::into_inner)) {
        (Value::Int(whole), Ok(DeValue::Float(_))) if whole.unsigned_abs() <= EXACT.into() => format!("{whole}.0"),
        (Value::Float(whole), Ok(DeValue::Integer(_))) if whole.fract() == 0.0 && whole.abs() <= EXACT as f64 => {
            (whole as i64).to_string()
        }
        (Value::Float(number), _) => format!("{number:?}").to_lowercase(),
        (other, _) => other.to_string(),
    })
}

/// Spreadsheets write booleans in their user's language.
fn translated_boolean(cell: &str) -> Result<bool> {
    match cell.to_lowercase().as_str() {
        "wahr" | "vrai" | "verdadero" | "verdadeiro" | "vero" | "waar" => Ok(true),
        "falsch" | "faux" | "falso" | "onwaar" => Ok(false),
        _ => refuse!("{cell:?} is not a boolean; write true or false"),
    }
}
