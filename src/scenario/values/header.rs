//! Finds a table's delimiter and header, and where its data start.
//!
//! Spaces are taken for the delimiter only where no other reading works, since they also stand between words and
//! between thousands.

use csv::StringRecord;

use super::numerals::{is_data, is_number};
use super::rows::{SPACE, is_comment, line, rows, width, with_cells, written};
use crate::scenario::problem::{Problem, Result, quoted, refuse};

/// How many rows may stand above the header.
const PREAMBLE_ROWS: usize = 100;
/// The likeliest come last and win ties: a lone column then keeps its decimal commas.
const DELIMITERS: [u8; 4] = *b"|,\t;";

/// How a table starts.
pub struct Start {
    pub delimiter: u8,
    /// As it is written. [`Self::names`] lines its cells up with the data.
    pub header: Option<StringRecord>,
    /// The rows that are not blank and come before the data.
    pub skipped: usize,
    pub first: Option<StringRecord>,
}

impl Start {
    /// The header is the early row with the highest `score`: how many wanted names it has, and then a rank among equals.
    pub fn at_names<S: Ord>(
        text: &str,
        delimiter: Option<u8>,
        score: impl Fn(usize, &StringRecord) -> (usize, S),
    ) -> Option<Self> {
        let score = &score;
        let candidates = |delimiter| {
            let early: Vec<_> = rows(text, delimiter).take(PREAMBLE_ROWS + 1).collect();
            (0..early.len().min(PREAMBLE_ROWS)).map(move |index| {
                let header = Some(early[index].clone());
                let start = Self { delimiter, header, skipped: index + 1, first: early.get(index + 1).cloned() };
                (score(index, &early[index]), start)
            })
        };
        let by_score = |a: &((usize, S), Self), b: &((usize, S), Self)| a.0.cmp(&b.0);
        if let Some(delimiter) = delimiter {
            return candidates(delimiter).max_by(by_score).map(|(_, start)| start);
        }
        let ((found, _), best) = DELIMITERS.into_iter().flat_map(candidates).max_by(by_score)?;
        let spaced = candidates(SPACE).filter(|((names, _), start)| *names > found && start.header_fits(text));
        Some(spaced.max_by(by_score).map_or(best, |(_, start)| start))
    }

    /// The data start at the first row that has a number, and the row before it is the header.
    pub fn at_numbers(text: &str, given: Option<u8>) -> Result<Self> {
        let delimiter = given.unwrap_or_else(|| detect_delimiter(text));
        let Some((mut skipped, mut first)) = first_numbers(text, delimiter) else {
            refuse!("it has no row of numbers")
        };
        // pandas calls the columns of a plain array 0, 1 and so on.
        if first[0].is_empty()
            && counts_from_zero(first.iter().skip(1))
            && let Some(next) = rows(text, delimiter).nth(skipped + 1).filter(|next| &next[0] == "0")
        {
            skipped += 1;
            first = next;
        }
        let header = rows(text, delimiter).take(skipped).last().filter(|row| row.len() > 1 || !is_comment(row));
        if let Some(header) = &header
            && delimiter == b','
            && given.is_none()
            && width(&names(text, delimiter, header, Some(&first))) < width(&first)
        {
            let names = quoted(header);
            let message = format!("line {} has {} cells under the header {names}", line(&first), width(&first));
            let hint = "for decimal commas, name the `columns`; under a title, set delimiter = \",\"";
            return Err(Problem::invalid(message).note(hint));
        }
        let mut start = Self { delimiter, header, skipped, first: Some(first) };
        if delimiter == SPACE && !start.header_fits(text) {
            start.header = None;
        }
        if let Some(header) = start.header.as_ref().filter(|header| delimiter == SPACE && !is_comment(header))
            && header.iter().any(is_number)
            && let Some(word) = header.iter().find(|cell| !is_data(cell))
        {
            let message = format!("line {} has numbers and {word:?}, so it may be data or a header", line(header));
            return Err(Problem::invalid(message).note("correct the cell, or start a title or a header with `# `"));
        }
        Ok(start)
    }

    /// The header, with each name over its column.
    pub fn names(&self, text: &str) -> Option<StringRecord> {
        self.header.as_ref().map(|header| names(text, self.delimiter, header, self.first.as_ref()))
    }

    /// Whether it has a name for each cell of the first row, which the words of a title seldom do.
    fn header_fits(&self, text: &str) -> bool {
        self.names(text).zip(self.first.as_ref()).is_some_and(|(names, first)| names.len() == first.len())
    }
}

/// The cells of `header`, each over its column of the `first` row of data.
fn names(text: &str, delimiter: u8, header: &StringRecord, first: Option<&StringRecord>) -> StringRecord {
    // NumPy comments out its header.
    let marks = usize::from(delimiter == SPACE && header.len() > 1 && &header[0] == "#");
    let lacks_a_cell = first.is_some_and(|first| {
        let own_line = written(text, first).split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
        let quotes = own_line.iter().filter(|&&byte| byte == b'"').count();
        // R's `write.table` quotes its row numbers, but no other number, and gives them no cell in the header.
        let is_from_r = own_line.starts_with(b"\"") && quotes < 2 * first.len();
        // The empty name that pandas gives them is lost among spaces.
        let is_from_pandas =
            delimiter == SPACE && written(text, header).starts_with(b" ") && own_line.starts_with(b"0 ");
        (is_from_r || is_from_pandas) && width(first) == header.len() + 1 && first[0].parse::<u64>().is_ok()
    });
    with_cells(header, lacks_a_cell.then_some("").into_iter().chain(header.iter().skip(marks)))
}

/// Whether the cells are 0, 1, 2 and so on, and there are any.
pub fn counts_from_zero<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    let mut cells = cells.enumerate().peekable();
    cells.peek().is_some() && cells.all(|(index, cell)| cell == index.to_string())
}

/// The first early row that has a number, with its index.
fn first_numbers(text: &str, delimiter: u8) -> Option<(usize, StringRecord)> {
    // Between spaces, a title such as `Run 7` has a number too.
    let has_numbers =
        |row: &StringRecord| if delimiter == SPACE { row.iter().all(is_data) } else { row.iter().any(is_data) };
    rows(text, delimiter).take(PREAMBLE_ROWS + 1).enumerate().find(|(_, row)| !is_comment(row) && has_numbers(row))
}

fn detect_delimiter(text: &str) -> u8 {
    let split_row = |delimiter| first_numbers(text, delimiter).map(|(_, row)| row).filter(|row| row.len() > 1);
    // A comma comes later, since it may be a decimal mark.
    if let Some(delimiter) = b";\t|".iter().copied().find(|&delimiter| split_row(delimiter).is_some()) {
        return delimiter;
    }
    let Some(spaced) = split_row(SPACE) else { return b',' };
    let has_commas = split_row(b',')
        .is_some_and(|row| line(&row) != line(&spaced) || row.iter().all(|cell| cell.is_empty() || is_data(cell)));
    let mut whole_lines = rows(text, b';').filter(|row| line(row) >= line(&spaced) && !is_comment(row));
    if has_commas || whole_lines.all(|row| is_data(&row[0])) { b',' } else { SPACE }
}

/// How many columns the rows from `first` on would have between spaces, if that reading gives a table of numbers too.
pub fn columns_between_spaces(text: &str, first: &StringRecord) -> Option<usize> {
    let mut spaced = rows(text, SPACE).filter(|row| line(row) >= line(first) && !is_comment(row)).peekable();
    let columns = spaced.peek()?.len();
    let is_plain_number = |cell: &str| is_number(cell) && !cell.ends_with(',');
    (columns > 1 && spaced.all(|row| row.len() == columns && row.iter().all(is_plain_number))).then_some(columns)
}
