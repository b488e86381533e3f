//! Numbers in table cells, with a decimal point or comma and with or without thousands separators.

use tickgraph_shader::Value;

use crate::scenario::format::Decimal;
use crate::scenario::problem::{Problem, Result, refuse};

/// The number or boolean in a cell.
pub fn parse(cell: &str, decimal: Decimal) -> Result<Value> {
    match (read(cell, decimal), decimal) {
        (Some(number), _) => Ok(number),
        _ if cell.is_empty() => refuse!("the cell is empty; write a number, or nan"),
        (_, Decimal::Point) if is_number(cell) => refuse!("{cell:?} is not a number with a decimal point"),
        (_, Decimal::Comma) if is_number(cell) => refuse!("{cell:?} is not a number with a decimal comma"),
        _ => refuse!("{cell:?} is not a number"),
    }
}

/// A number, or what programs write where one is missing. Neither may be taken for a header.
pub fn is_data(cell: &str) -> bool {
    let is_error = cell.starts_with('#') && cell.ends_with(['!', '?']) && !cell.contains(' ');
    let is_gap = ["#n/a", "n/a", "na", "null", "none", "-", "?"].iter().any(|gap| cell.eq_ignore_ascii_case(gap));
    is_error || is_gap || is_number(cell) || cell.parse::<f64>().is_ok()
}

/// With either decimal mark. A boolean counts.
pub fn is_number(cell: &str) -> bool {
    read(cell, Decimal::Point).or_else(|| read(cell, Decimal::Comma)).is_some()
}

/// `None` unless the cell is a number with this decimal mark, or a boolean.
fn read(cell: &str, decimal: Decimal) -> Option<Value> {
    let (mark, other_mark) = if decimal == Decimal::Point { ('.', ',') } else { (',', '.') };
    let cell = cell.trim_matches('"').replace('−', "-");
    let (whole, fraction) = cell.split_once(mark).map_or((&*cell, None), |(whole, fraction)| (whole, Some(fraction)));

    // Separators count as thousands only between groups of three digits, after one to three that start with no zero.
    let mut groups = whole.split([other_mark, ' ', '\u{a0}', '\u{202f}', '\'', '’']);
    let mut plain = groups.next()?.to_owned();
    let leading = plain.trim_start_matches(['-', '+']);
    let can_lead = (1..=3).contains(&leading.len()) && !leading.starts_with('0');
    for group in groups {
        if !can_lead || group.len() != 3 || !group.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        plain += group;
    }
    if let Some(fraction) = fraction {
        plain = format!("{plain}.{fraction}");
    }

    match (plain.parse(), plain.parse::<f64>()) {
        (Ok(integer), _) => Some(Value::Int(integer)),
        // Digits that overflow would parse as infinity.
        (_, Ok(float)) if float.is_finite() || !plain.contains(|c: char| c.is_ascii_digit()) => Some(float.into()),
        _ => plain.to_ascii_lowercase().parse().map(Value::Bool).ok(),
    }
}

/// A cell and its line.
type Example = Option<(String, u64)>;

/// What the cells of a table say about its decimal mark.
#[derive(Default)]
pub struct DecimalDetector {
    only_point: Example,
    only_comma: Example,
    /// Such as `1.234`, which is a number both ways.
    either_with_point: Example,
    either_with_comma: Example,
}

impl DecimalDetector {
    /// Keeps the first cell of each kind.
    pub fn see(&mut self, cell: &str, line: u64) {
        if !cell.contains(['.', ',']) {
            return;
        }
        let example = match (read(cell, Decimal::Point), read(cell, Decimal::Comma)) {
            (Some(_), None) => &mut self.only_point,
            (None, Some(_)) => &mut self.only_comma,
            (Some(_), Some(_)) if cell.contains('.') => &mut self.either_with_point,
            (Some(_), Some(_)) => &mut self.either_with_comma,
            (None, None) => return,
        };
        example.get_or_insert_with(|| (cell.to_owned(), line));
    }

    /// The mark of a table that has `width` columns. It fails if the cells disagree, or leave a real doubt.
    pub fn decide(self, delimiter: u8, width: usize) -> Result<Decimal> {
        // Semicolons between cells are the habit of places that write decimal commas.
        let semicolons = delimiter == b';' && width > 1;
        let ambiguous = match (self.only_point, self.only_comma) {
            (Some((point, a)), Some((comma, b))) => {
                refuse!("line {a} has a decimal point in {point:?}, and line {b} a decimal comma in {comma:?}")
            }
            (Some(_), None) => return Ok(Decimal::Point),
            (None, Some(_)) => return Ok(Decimal::Comma),
            (None, None) if semicolons => self.either_with_point,
            (None, None) => self.either_with_comma,
        };
        if let Some((cell, line)) = ambiguous {
            let problem = Problem::invalid(format!("line {line}: {cell:?} may have decimals or thousands"));
            return Err(problem.note("set decimal = \".\" or decimal = \",\""));
        }
        Ok(if semicolons { Decimal::Comma } else { Decimal::Point })
    }
}
