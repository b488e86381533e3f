//! Tables of numbers as spreadsheets and people save them: finding the header, the delimiter and the columns.
//!
//! Where a file could be read in two ways that give other numbers, it is refused, never guessed at. A sweep's parameter
//! list and its results share the search for the header and the escaping of formulas.

use std::cmp::Reverse;
use std::collections::HashSet;

use csv::{ReaderBuilder, StringRecord, Trim, WriterBuilder};
use itertools::Itertools;
use tickgraph_shader::{Scalar, Value};

use super::array::{Array, append};
use super::numerals;
use crate::scenario::format::Decimal;
use crate::scenario::problem::{Problem, Result, quoted, refuse};

/// How many rows may stand above the header.
const PREAMBLE_ROWS: usize = 100;
/// The likeliest come last and win ties: a lone column then keeps its decimal commas.
const DELIMITERS: [u8; 4] = *b"|,\t;";

/// For a row with more cells than its header.
pub(super) const QUOTES_HINT: &str = "a cell that holds the delimiter needs quotes";

/// What the scenario says about a table.
#[derive(Default)]
pub struct Dialect<'a> {
    /// With none, every column.
    pub columns: Vec<&'a str>,
    pub delimiter: Option<u8>,
    pub decimal: Option<Decimal>,
}

/// Where the numbers are.
struct Table {
    delimiter: u8,
    header: Option<StringRecord>,
    /// The rows that are not blank and come before the numbers.
    skipped: usize,
    width: usize,
    columns: Vec<usize>,
}

/// Shape `[rows]` for one column, and otherwise `[rows, columns]`.
pub fn read(file: &[u8], dialect: &Dialect, scalar: Scalar) -> Result<Array> {
    let mut bytes = Vec::new();
    let [height, width] = numbers(file, dialect, |_, number| append(&mut bytes, scalar, number))?;
    Ok(Array { scalar, shape: if width == 1 { vec![height] } else { vec![height, width] }, bytes })
}

/// Each of the named columns, as the one of `scalars` in its position.
pub fn read_apart(file: &[u8], dialect: &Dialect, scalars: &[Scalar]) -> Result<Vec<Array>> {
    let mut columns = vec![Vec::new(); scalars.len()];
    let [height, _] = numbers(file, dialect, |at, number| append(&mut columns[at], scalars[at], number))?;
    Ok(scalars.iter().zip(columns).map(|(&scalar, bytes)| Array { scalar, shape: vec![height], bytes }).collect())
}

/// Gives `take` each number with its position in the row, and counts the rows and the columns.
fn numbers(file: &[u8], dialect: &Dialect, mut take: impl FnMut(usize, &Value) -> Result<()>) -> Result<[u64; 2]> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(file);
    let reads_all = dialect.columns.is_empty();
    let table = if reads_all { Table::whole(&text, dialect) } else { Table::named(&text, dialect) };
    let encoding_hint = "the file is not UTF-8; save it as \"CSV UTF-8\" if its names have accents";
    let table = table.map_err(|problem| problem.note_if(malformed, encoding_hint))?;
    let decimal = dialect.decimal.map_or_else(|| table.detect_decimal(&text), Ok)?;

    let columns_hint = "every column is read, unless `columns` names some";
    let mut height = 0;
    let mut last_row = table.header.clone();
    for row in table.body(&text) {
        table.check(&row)?;
        for (position, &column) in table.columns.iter().enumerate() {
            let number = match row.get(column) {
                Some(cell) => numerals::parse(cell, decimal),
                None => Err(Problem::invalid(format!("the row ends before it, with {:?}", &row[row.len() - 1]))),
            };
            let number = number.map_err(|problem| problem.note_if(reads_all && table.width > 1, columns_hint));
            let taken = number.and_then(|number| take(position, &number));
            taken.map_err(|problem| problem.about(table.place(&row, column)))?;
        }
        height += 1;
        last_row = Some(row);
    }
    if let Some(row) = &last_row {
        check_closed(&text, row)?;
    }
    Ok([height, table.columns.len() as u64])
}

/// A quote that is never closed makes one cell of all the rows after it, and none might be missed.
fn check_closed(text: &str, last: &StringRecord) -> Result<()> {
    let rest = last.position().and_then(|position| text.as_bytes().get(position.byte() as usize..)).unwrap_or_default();
    let quotes = rest.iter().filter(|&&byte| byte == b'"').count();
    if quotes % 2 == 1 && last.iter().next_back().is_some_and(|cell| cell.contains(['\r', '\n'])) {
        refuse!("line {} opens a quote that is never closed", line(last));
    }
    Ok(())
}

/// The rows that are not blank.
pub(super) fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    let mut reader = ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    // Reading text from memory, with rows of any length, cannot fail.
    let rows = reader.from_reader(text.as_bytes()).into_records().flatten();
    rows.filter(|row| width(row) > 0).map(move |mut row| {
        // The reader's position is where it began to look, before any blank lines.
        if let Some(mut position) = row.position().cloned() {
            let breaks = text.as_bytes()[position.byte() as usize..].iter().take_while(|byte| b"\r\n".contains(byte));
            position.set_line(position.line() + breaks.filter(|&&byte| byte == b'\n').count() as u64);
            row.set_position(Some(position));
        }
        row
    })
}

/// The early row with the highest `score`, which is given its index and its cells. It comes with its delimiter and index.
pub(super) fn find_header<S: Ord>(
    text: &str,
    delimiter: Option<u8>,
    score: impl Fn(usize, &StringRecord) -> S,
) -> Option<(u8, usize, StringRecord)> {
    let delimiters = delimiter.map_or(DELIMITERS.to_vec(), |delimiter| vec![delimiter]);
    let candidates = delimiters.into_iter().flat_map(|delimiter| {
        rows(text, delimiter).take(PREAMBLE_ROWS).enumerate().map(move |(index, row)| (delimiter, index, row))
    });
    candidates.max_by_key(|(_, index, row)| score(*index, row))
}

/// The text, with an apostrophe in front if a spreadsheet would otherwise run it as a formula.
pub fn escape_formula(text: &str) -> String {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}") } else { text.to_owned() }
}

/// A spreadsheet's `#N/A` is a cell.
fn is_comment(row: &StringRecord) -> bool {
    row[0].starts_with('#') && !numerals::is_data(&row[0])
}

/// The row's line in the file, counted from 1.
pub(super) fn line(row: &StringRecord) -> u64 {
    row.position().map_or(0, csv::Position::line)
}

/// The cells of a row, up to the last that is not empty.
pub(super) fn width(row: &StringRecord) -> usize {
    row.len() - row.iter().rev().take_while(|cell| cell.is_empty()).count()
}

/// A header's name without what differs between people who type the same thing.
pub(super) fn folded(name: &str) -> String {
    // NumPy comments out its header, and the reader keeps quotes that follow a space.
    let name = name.trim_start_matches(['#', '\'']).trim().trim_matches('"').to_lowercase();
    name.split(|c: char| c.is_whitespace() || c == '_').filter(|word| !word.is_empty()).join(" ")
}

impl Table {
    /// The header is the widest early row that has the most of the names.
    fn named(text: &str, dialect: &Dialect) -> Result<Self> {
        let wanted: Vec<_> = dialect.columns.iter().map(|name| folded(name)).collect();
        let best = find_header(text, dialect.delimiter, |index, row| {
            let names: HashSet<_> = row.iter().map(folded).collect();
            let words = row.iter().filter(|cell| cell.contains(char::is_alphabetic)).count();
            (wanted.iter().filter(|name| names.contains(*name)).count(), words, Reverse(index))
        });
        let Some((delimiter, index, header)) = best else { refuse!("it is empty, so it has no header") };
        let columns = find_columns(&header, &dialect.columns)?;
        Ok(Self { delimiter, skipped: index + 1, width: header.len(), columns, header: Some(header) })
    }

    /// The numbers start at the first row that has one, and the row before it is the header.
    fn whole(text: &str, dialect: &Dialect) -> Result<Self> {
        let has_number = |row: &StringRecord| !is_comment(row) && row.iter().any(numerals::is_data);
        let start =
            |delimiter| rows(text, delimiter).take(PREAMBLE_ROWS + 1).enumerate().find(|(_, row)| has_number(row));
        let splits = |&delimiter: &u8| start(delimiter).is_some_and(|(_, row)| row.len() > 1);
        // A comma comes last, since it may be a decimal mark.
        let delimiter = dialect.delimiter.or_else(|| b";\t|".iter().copied().find(splits)).unwrap_or(b',');
        let Some((skipped, first)) = start(delimiter) else { refuse!("it has no row of numbers") };
        let header = rows(text, delimiter).take(skipped).last().filter(|row| row.len() > 1 || !is_comment(row));
        if let Some(header) = &header
            && delimiter == b','
            && dialect.delimiter.is_none()
            && width(header) < width(&first)
        {
            let names = quoted(header);
            let message = format!("line {} has {} cells under the header {names}", line(&first), width(&first));
            let hint = "for decimal commas, name the `columns`; under a title, set delimiter = \",\"";
            return Err(Problem::invalid(message).note(hint));
        }
        let width = width(&first).max(header.as_ref().map_or(0, width));
        Ok(Self { delimiter, skipped, width, columns: (0..width).collect(), header })
    }

    /// The rows of numbers. Files that were joined repeat their header.
    fn body(&self, text: &str) -> impl Iterator<Item = StringRecord> {
        rows(text, self.delimiter).skip(self.skipped).filter(|row| Some(row) != self.header.as_ref())
    }

    fn detect_decimal(&self, text: &str) -> Result<Decimal> {
        let mut detector = numerals::DecimalDetector::default();
        for row in self.body(text) {
            for cell in self.columns.iter().map_while(|&column| row.get(column)) {
                detector.see(cell, line(&row));
            }
        }
        detector.decide(self.delimiter, self.width)
    }

    /// Refuses a row whose numbers would be read, and be wrong.
    fn check(&self, row: &StringRecord) -> Result<()> {
        if width(row) > self.width {
            let problem = format!("line {} has {} cells, and the table has {}", line(row), width(row), self.width);
            return Err(Problem::invalid(problem).note(QUOTES_HINT));
        }
        let label = row.iter().find(|cell| !cell.is_empty()).unwrap_or_default();
        if ["total", "totals", "grand total", "subtotal"].iter().any(|word| label.eq_ignore_ascii_case(word)) {
            refuse!("line {} starts with {label:?}, so it is not data; remove the row", line(row));
        }
        Ok(())
    }

    /// Where a cell is, for a message.
    fn place(&self, row: &StringRecord, column: usize) -> String {
        match self.header.as_ref().and_then(|header| header.get(column)).filter(|name| !name.is_empty()) {
            Some(name) => format!("line {}, column `{name}`", line(row)),
            None => format!("line {}, column {}", line(row), column + 1),
        }
    }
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
    let comma = dialect.decimal == Some(Decimal::Comma);
    let delimiter = dialect.delimiter.unwrap_or(if comma { b';' } else { b',' });
    let mut writer = WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
    writer.write_record(header.iter().map(|name| escape_formula(name))).map_err(Problem::fault)?;
    for (column, cell) in (1..=header.len()).cycle().zip(cells) {
        writer.write_field(if comma { cell.replace('.', ",") } else { cell }).map_err(Problem::fault)?;
        if column == header.len() {
            writer.write_record(None::<&[u8]>).map_err(Problem::fault)?;
        }
    }
    writer.into_inner().map_err(Problem::fault)
}
