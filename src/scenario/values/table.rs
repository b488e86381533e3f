//! The one reader of tables as spreadsheets, pandas, R and NumPy save them, for tensors and for a sweep's parameters.
//!
//! It tells data from what only looks like it: copies of the header, comments, blank rows, row numbers and totals. No
//! row that may have been data is left out without a warning.

use std::fmt::Display;
use std::path::Path;

use csv::StringRecord;

use super::array::as_f64;
use super::header::Start;
use super::numerals::{self, DecimalDetector};
use super::rows::{SPACE, line, records, width, without_empty_cells, written};
use crate::scenario::console::{printable, warn};
use crate::scenario::format::Decimal;
use crate::scenario::problem::{Problem, Result, refuse};

/// For a row with more cells than its header.
pub const QUOTES_HINT: &str = "a cell that holds the delimiter needs quotes";
/// What people and their spreadsheets call a row of totals.
const TOTALS: [&str; 12] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sum",
    "summe",
    "gesamt",
    "ergebnis",
    "gesamtergebnis",
    "somme",
    "totale",
    "totaal",
];

pub struct Table<'a> {
    path: &'a Path,
    text: &'a str,
    start: Start,
    /// The name of each column, or none at all.
    pub names: StringRecord,
    pub width: usize,
}

impl<'a> Table<'a> {
    /// A table that is as wide as its header.
    pub fn under_header(path: &'a Path, text: &'a str, start: Start) -> Self {
        let names = start.names(text).unwrap_or_default();
        Self { path, text, start, width: names.len(), names }
    }

    /// A table that may have no header, or only a title.
    pub fn of_numbers(path: &'a Path, text: &'a str, start: Start) -> Self {
        let names = start.names(text).unwrap_or_default();
        Self { path, text, width: start.first.as_ref().map_or(0, width).max(width(&names)), start, names }
    }

    pub fn delimiter(&self) -> u8 {
        self.start.delimiter
    }

    /// Warns of something in this file.
    pub fn warn(&self, text: impl Display) {
        warn(printable(&format!("`{}`: {text}", self.path.display())));
    }

    /// Where a cell is, for a message.
    pub fn place(&self, row: &StringRecord, column: usize) -> String {
        match self.names.get(column).filter(|name| !name.is_empty()) {
            Some(name) => format!("line {}, column `{name}`", line(row)),
            None => format!("line {}, column {}", line(row), column + 1),
        }
    }

    /// The rows of data, unchecked.
    pub fn rows(&self) -> impl Iterator<Item = StringRecord> {
        self.records().filter(|row| self.is_data(row))
    }

    /// Every row under the header.
    fn records(&self) -> impl Iterator<Item = StringRecord> {
        let mut above = self.start.skipped;
        let body = records(self.text, self.delimiter()).skip_while(move |row| {
            let is_above = above > 0;
            above -= usize::from(is_above && width(row) > 0);
            is_above
        });
        // Two spaces stand around a missing value only in a row that has just the table's cells that way.
        let is_padded = |row: &StringRecord| self.delimiter() == SPACE && row.len() != self.width;
        body.map(move |row| if is_padded(&row) { without_empty_cells(&row) } else { row })
    }

    /// Files that were joined repeat their header, and NumPy writes its footer as a comment.
    fn is_data(&self, row: &StringRecord) -> bool {
        if width(row) == 0 {
            return false;
        }
        // A label such as `# 1` has the rest of its row beside it, and one in a lone column cannot be told apart.
        let is_comment = match self.delimiter() {
            SPACE => &row[0] == "#",
            _ => row[0].starts_with("# ") && row.len() == 1 && (self.width > 1 || self.names.is_empty()),
        };
        let is_header = |header: &StringRecord| row == header || *row == self.names;
        !is_comment && !self.start.header.as_ref().is_some_and(is_header)
    }

    /// How many columns at the left only number the rows. pandas and R give that column no name, and pandas calls it
    /// `Unnamed: 0` when it has read it back.
    pub fn row_number_columns(&self) -> usize {
        let unnamed = self.names.iter().take_while(|name| name.is_empty() || name.starts_with("Unnamed: 0")).count();
        let has_numbers = |&column: &usize| {
            (column == 0 || !self.names[column].is_empty())
                && self.rows().all(|row| row.get(column).is_some_and(|cell| cell.parse::<u64>().is_ok()))
        };
        if unnamed < self.names.len() { (0..unnamed).take_while(has_numbers).count() } else { 0 }
    }

    /// Whether the first column counts the rows from 0 or from 1.
    pub fn is_numbered_in_order(&self) -> bool {
        [0_u64, 1].into_iter().any(|first| self.rows().zip(first..).all(|(row, nth)| row[0].parse() == Ok(nth)))
    }

    /// The decimal mark of the numbers in `columns`.
    pub fn detect_decimal(&self, columns: &[usize]) -> Result<Decimal> {
        let mut detector = DecimalDetector::default();
        for row in self.rows() {
            // A row that is too short is refused later, and must not cost the width of the table.
            for cell in columns.iter().map_while(|&column| row.get(column)) {
                detector.see(cell, line(&row));
            }
        }
        detector.decide(self.delimiter(), self.width)
    }

    /// Gives `take` each row of data, and checks what only shows across rows. The `columns` hold numbers.
    pub fn read(
        &self,
        columns: &[usize],
        decimal: Decimal,
        mut take: impl FnMut(&StringRecord) -> Result<()>,
    ) -> Result<()> {
        let mut gaps = Gaps::default();
        let mut last: Option<StringRecord> = None;
        let mut height = 0;
        // The first and the last row that are labelled as totals, by their index.
        let mut totals: Option<[usize; 2]> = None;
        for row in self.records() {
            gaps.see(self, &row);
            if !self.is_data(&row) {
                continue;
            }
            self.check_width(&row)?;
            take(&row)?;
            if totals_label(&row).is_some() {
                totals = Some([totals.map_or(height, |[first, _]| first), height]);
            }
            height += 1;
            last = Some(row);
        }
        if let Some(row) = last.as_ref().or(self.start.header.as_ref()) {
            self.check_closed(row)?;
        }
        for index in totals.into_iter().flatten() {
            self.check_not_sums(index, columns, decimal)?;
        }
        if let Some(row) = last.filter(|_| height > 1 && totals == Some([height - 1; 2])) {
            let label = totals_label(&row).unwrap_or_default();
            self.warn(format_args!("line {} has {label:?}, and is read as data; remove it if it sums up", line(&row)));
        }
        gaps.warn(self);
        Ok(())
    }

    /// Refuses a row whose numbers would be read, and be wrong.
    fn check_width(&self, row: &StringRecord) -> Result<()> {
        let has_spaces = self.delimiter() == SPACE;
        if width(row) > self.width || (has_spaces && row.len() < self.width) {
            let problem = format!("line {} has {} cells, and the table has {}", line(row), width(row), self.width);
            let hint = if has_spaces { "spaces separate the cells; otherwise, set `delimiter`" } else { QUOTES_HINT };
            return Err(Problem::invalid(problem).note(hint));
        }
        Ok(())
    }

    /// A quote that is never closed makes one cell of all the rows after it, and none might be missed.
    fn check_closed(&self, last: &StringRecord) -> Result<()> {
        let quotes = written(self.text, last).iter().filter(|&&byte| byte == b'"').count();
        if quotes % 2 == 1 && last.iter().next_back().is_some_and(|cell| cell.contains(['\r', '\n'])) {
            refuse!("line {} opens a quote that is never closed", line(last));
        }
        Ok(())
    }

    /// Refuses the labelled row at `index` if it holds the sum of a column. The label alone may be a proper value.
    fn check_not_sums(&self, index: usize, columns: &[usize], decimal: Decimal) -> Result<()> {
        let number = |row: &StringRecord, column: usize| {
            row.get(column).and_then(|cell| numerals::parse(cell, decimal).ok()).map_or(f64::NAN, |it| as_f64(&it))
        };
        let mut rows = self.rows();
        let mut sums = vec![0.0; columns.len()];
        for row in rows.by_ref().take(index) {
            for (sum, &column) in sums.iter_mut().zip(columns) {
                *sum += number(&row, column);
            }
        }
        let Some(row) = rows.next() else { return Ok(()) };
        let label = totals_label(&row).unwrap_or_default();
        // Under one row, any value that is repeated is a sum. Only a label written as a heading then speaks for it.
        if index < 2 && !label.starts_with(char::is_uppercase) {
            return Ok(());
        }
        let is_sum = |&(sum, &column): &(f64, &usize)| sum != 0.0 && (number(&row, column) / sum - 1.0).abs() < 1e-6;
        if let Some((_, &column)) = sums.into_iter().zip(columns).find(is_sum) {
            let message = format!("{}: the row has {label:?} and the sum of those above", self.place(&row, column));
            return Err(Problem::invalid(message).note("remove the row of totals; if it is data, move it to the top"));
        }
        Ok(())
    }
}

fn totals_label(row: &StringRecord) -> Option<&str> {
    let mut words = row.iter().filter(|cell| cell.starts_with(char::is_alphabetic));
    words.find(|cell| TOTALS.iter().any(|word| cell.trim_end_matches([':', ' ']).eq_ignore_ascii_case(word)))
}

/// The blank rows that may stand for missing values. pandas writes those just as a spreadsheet writes a blank row.
#[derive(Default)]
struct Gaps {
    /// The line of each, in order.
    lines: Vec<u64>,
    /// How many of them count. Spreadsheets leave blank rows at the end, where they move no other.
    counted: usize,
    /// The line after the last row, once there has been data.
    next_line: Option<u64>,
}

impl Gaps {
    fn see(&mut self, table: &Table, row: &StringRecord) {
        let is_data = table.is_data(row);
        // In a lone column, a missing value may be a line with nothing on it.
        if table.width == 1 && (is_data || self.next_line.is_some()) {
            self.lines.extend(self.next_line.into_iter().flat_map(|next| next..line(row)));
            self.next_line = Some(line(row) + 1 + row.as_slice().matches('\n').count() as u64);
        }
        // No spreadsheet writes a lone `""`, so that counts at the end too.
        let is_quoted = row.len() == 1 && written(table.text, row).starts_with(b"\"");
        let is_gap = width(row) == 0 && (row.len() > 1 || is_quoted);
        self.lines.extend(is_gap.then(|| line(row)));
        if is_data || (is_gap && is_quoted) {
            self.counted = self.lines.len();
        }
    }

    fn warn(&self, table: &Table) {
        let which = match self.lines[..self.counted] {
            [] => return,
            [only] => format!("line {only} is empty, and is skipped"),
            [first, ..] => format!("line {first} and {} more are empty, and are skipped", self.counted - 1),
        };
        table.warn(format_args!("{which}, so later rows move up; write nan where values are missing"));
    }
}
