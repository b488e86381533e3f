//! Splits a table's text into rows of cells, each of which knows its line. What the rows mean is left to `table`.

use csv::{ReaderBuilder, StringRecord, Trim};
use itertools::Itertools;

use super::numerals;

/// As a delimiter, it stands for any run of spaces.
pub const SPACE: u8 = b' ';

/// Every row, but for lines with nothing on them. Each space of a run ends a cell.
pub fn records(text: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    let mut reader = ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    // Reading text from memory, with rows of any length, cannot fail.
    reader.from_reader(text.as_bytes()).into_records().flatten().map(move |mut row| {
        // The reader's position is where it began to look, before any empty lines.
        if let Some(mut position) = row.position().cloned() {
            let breaks = written(text, &row).iter().take_while(|byte| b"\r\n".contains(byte));
            position.set_line(position.line() + breaks.clone().filter(|&&byte| byte == b'\n').count() as u64);
            position.set_byte(position.byte() + breaks.count() as u64);
            row.set_position(Some(position));
        }
        row
    })
}

/// The rows that are not blank.
pub fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    let filled = records(text, delimiter).filter(|row| width(row) > 0);
    filled.map(move |row| if delimiter == SPACE { without_empty_cells(&row) } else { row })
}

pub fn without_empty_cells(row: &StringRecord) -> StringRecord {
    with_cells(row, row.iter().filter(|cell| !cell.is_empty()))
}

/// Other cells at the place of `row`.
pub fn with_cells<'a>(row: &StringRecord, cells: impl Iterator<Item = &'a str>) -> StringRecord {
    let mut new: StringRecord = cells.collect();
    new.set_position(row.position().cloned());
    new
}

/// The text from the start of the row on.
pub fn written<'a>(text: &'a str, row: &StringRecord) -> &'a [u8] {
    row.position().and_then(|position| text.as_bytes().get(position.byte() as usize..)).unwrap_or_default()
}

/// The row's line in the file, counted from 1.
pub fn line(row: &StringRecord) -> u64 {
    row.position().map_or(0, csv::Position::line)
}

/// The cells of a row, up to the last that is not empty.
pub fn width(row: &StringRecord) -> usize {
    row.len() - row.iter().rev().take_while(|cell| cell.is_empty()).count()
}

/// A spreadsheet's `#N/A` is a cell.
pub fn is_comment(row: &StringRecord) -> bool {
    row.get(0).is_some_and(|first| first.starts_with('#') && !numerals::is_data(first))
}

/// A header's name without what differs between people who type the same thing.
pub fn folded(name: &str) -> String {
    // NumPy comments out its header, and the reader keeps quotes that follow a space.
    let name = name.trim_start_matches(['#', '\'']).trim().trim_matches('"').to_lowercase();
    name.split(|c: char| c.is_whitespace() || c == '_').filter(|word| !word.is_empty()).join(" ")
}
