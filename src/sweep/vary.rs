//! `--vary NAME=VALUES`: a list of values and ranges.
//!
//! What the text means depends on the parameter's type, so it is kept as it was typed until that is known.

use std::str::FromStr;

use toml::de::DeValue;

use crate::scenario::{Parameter, Problem, Result};

/// The most runs in a sweep, and so the most values in a range.
pub const MOST_RUNS: usize = 1_000_000;

/// One `--vary`.
#[derive(Clone)]
pub struct Vary {
    pub name: String,
    values: String,
}

impl FromStr for Vary {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, values) = text.split_once('=').ok_or("write it as NAME=VALUE,VALUE or NAME=START:STOP:STEP")?;
        Ok(Self { name: name.trim().to_owned(), values: values.to_owned() })
    }
}

impl Vary {
    /// What `--seeds` is short for.
    pub fn seeds(count: u32) -> Self {
        Self { name: "seed".to_owned(), values: format!("0:{count}") }
    }

    /// A parameter that `is_text` has no ranges, and takes each item as it is.
    pub fn values(&self, is_text: bool) -> Result<Vec<Parameter>> {
        let value = |shown, is_text| Parameter { name: self.name.clone(), shown, is_text };
        let mut values = Vec::new();
        for item in items(&self.values)? {
            match DeValue::parse(&item).as_ref().map(|value| value.get_ref().as_str()) {
                Ok(Some(text)) => values.push(value(text.to_owned(), true)),
                _ if !is_text && item.contains(':') && !is_enclosed(&item) => {
                    values.extend(range(&item)?.into_iter().map(|number| value(number, false)));
                }
                // Such as .5 or 007, which TOML refuses.
                Err(_) if !is_text && let Some(number) = plain(&item) => values.push(value(number, false)),
                _ => values.push(value(item.clone(), is_text)),
            }
        }
        Ok(values)
    }
}

/// Whether the item starts a list, a table or quoted text.
fn is_enclosed(item: &str) -> bool {
    item.starts_with(['[', '{', '"', '\''])
}

/// Splits at the commas that are not in quotes or brackets.
fn items(text: &str) -> Result<Vec<String>> {
    let mut items = Vec::new();
    let mut pieces = text.split(',');
    while let Some(piece) = pieces.next() {
        let mut item = piece.trim_start().to_owned();
        while is_enclosed(&item) && DeValue::parse(item.trim_end()).is_err() {
            let unclosed = || Problem::invalid(format!("`{item}` is not a whole list, table or quoted text"));
            item = format!("{item},{}", pieces.next().ok_or_else(unclosed)?);
        }
        if item.is_empty() {
            return Err(Problem::invalid("a value is missing").note("write \"\" for empty text"));
        }
        items.push(item.trim_end().to_owned());
    }
    Ok(items)
}

/// `start:stop` or `start:stop:step`. It counts in decimal, so that the value after 0.2 is 0.3.
fn range(text: &str) -> Result<Vec<String>> {
    let wrong = |why: &str| Problem::invalid(format!("the range `{text}` {why}"));
    let written: Vec<_> = text.split(':').map(str::trim).collect();
    let is_whole = written.iter().all(|number| number.parse::<i128>().is_ok());
    let (scaled, places) = scale(&written).ok_or_else(|| wrong("needs numbers, of at most 30 digits"))?;
    let (start, stop, step) = match scaled[..] {
        [start, stop] if is_whole => (start, stop, 1),
        [_, _] => return Err(wrong("has fractions, so it needs a step, as in 0.1:0.5:0.1")),
        [start, stop, step] if step != 0 => (start, stop, step),
        _ => return Err(wrong("is not START:STOP or START:STOP:STEP, with a step other than 0")),
    };
    // Rounds up, in the direction of the step.
    let count = (stop - start + step - step.signum()) / step;
    if count < 1 {
        return Err(wrong("is empty, since its stop is left out"));
    }
    if count > MOST_RUNS as i128 {
        return Err(wrong(&format!("has {count} values; the limit is {MOST_RUNS}")));
    }
    let show = |number: i128| match format!("{number}e-{places}").parse::<f64>() {
        Ok(fraction) if !is_whole => format!("{fraction:?}"),
        _ => number.to_string(),
    };
    Ok((0..count).map(|nth| show(start + nth * step)).collect())
}

/// A number with no exponent, and no digit that it does not need.
fn plain(text: &str) -> Option<String> {
    let whole = text.parse::<i128>().map(|whole| whole.to_string());
    whole.or_else(|_| text.parse::<f64>().map(|number| number.to_string())).ok()
}

/// The numbers as whole multiples of one decimal place, and that place.
fn scale(numbers: &[&str]) -> Option<(Vec<i128>, usize)> {
    let numbers: Vec<_> = numbers.iter().copied().map(plain).collect::<Option<_>>()?;
    let parts = || numbers.iter().map(|number| number.split_once('.').unwrap_or((number, "")));
    let places = parts().map(|(_, fraction)| fraction.len()).max()?;
    let scaled = parts().map(|(whole, fraction)| format!("{whole}{fraction:0<places$}").parse::<i128>().ok());
    let scaled: Vec<_> = scaled.collect::<Option<_>>()?;
    // With at most 30 digits, no sum of them overflows.
    scaled.iter().all(|number| number.unsigned_abs() < 10_u128.pow(30)).then_some((scaled, places))
}
