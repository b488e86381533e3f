//! `params`, `matrix` and `--set`: the cases that they make.
//!
//! A matrix is a list of grids, and each combination of one grid's values is a case. Cases are numbered, and worked out
//! from their number when they are needed. A scenario with no matrix has one case.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::expression::Expression;
use super::knobs::{convolution_of, knob_parameters, parse_knob, warn_of_hidden_knob};
use crate::ops::Knob;
use crate::scenario::limits;
use crate::scenario::problem::{At, Problem, Result, Span, refuse};

/// A TOML value and its place.
pub type Node<'a> = Spanned<DeValue<'a>>;

/// One `--set NAME=VALUE`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setting {
    pub name: String,
    pub value: String,
}

/// A parameter and its value.
#[derive(Clone)]
pub struct Parameter {
    pub name: String,
    /// The value as TOML, or the bare text if it `is_text` or is arithmetic.
    pub shown: String,
    pub is_text: bool,
}

impl Parameter {
    /// Text goes in quotes, so that nothing in it is read as TOML.
    pub fn setting(&self) -> Setting {
        let value = if self.is_text { in_quotes(&self.shown) } else { self.shown.clone() };
        Setting { name: self.name.clone(), value }
    }
}

impl FromStr for Setting {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
        Ok(Self { name: name.trim().to_owned(), value: value.trim().to_owned() })
    }
}

impl Setting {
    /// The problem that it is for none of the `known` parameters.
    pub fn unknown(&self, known: &[String]) -> Problem {
        let Some(convolution) = convolution_of(&self.name) else {
            return Problem::unknown("parameter", &self.name, known).about("--set");
        };
        let convolutions = known.iter().filter_map(|name| convolution_of(name));
        Problem::unknown("convolution", convolution, convolutions).note("--tuned or --set gives it a knob")
    }

    /// Shells eat quotes, so whatever is not a TOML value, or replaces text, is text.
    fn replacing(&self, replaces_text: bool) -> DeValue<'_> {
        match DeValue::parse(&self.value).map(Spanned::into_inner) {
            Ok(value) if value.is_str() || !replaces_text => value,
            _ => DeValue::String(self.value.as_str().into()),
        }
    }
}

/// A name in the matrix, and the values to try.
#[derive(Clone)]
struct Axis<'a> {
    name: String,
    values: Vec<DeValue<'a>>,
    /// Such as `n=4`, for each value.
    labels: Vec<String>,
}

impl<'a> Axis<'a> {
    fn new(name: String, values: Vec<DeValue<'a>>) -> Self {
        const LONGEST: usize = 40;
        let labels = values.iter().map(|value| format!("{name:.LONGEST$}={:.LONGEST$}", text_of(value))).collect();
        Self { name, values, labels }
    }
}

/// Every combination of a grid's axes is a case.
#[derive(Clone)]
struct Matrix<'a> {
    grids: Vec<Vec<Axis<'a>>>,
    /// The number of cases up to the end of each grid.
    ends: Vec<usize>,
}

impl<'a> Matrix<'a> {
    fn new(grids: Vec<Vec<Axis<'a>>>) -> Self {
        let mut ends = Vec::<usize>::new();
        for grid in &grids {
            let cases = grid.iter().map(|axis| axis.values.len()).fold(1, usize::saturating_mul);
            ends.push(cases.saturating_add(ends.last().copied().unwrap_or(0)));
        }
        Self { grids, ends }
    }

    fn len(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Each axis of one case, with the position of its value. The last name varies fastest.
    fn case(&self, case: usize) -> impl Iterator<Item = (&Axis<'a>, usize)> {
        let grid = self.ends.partition_point(|&end| end <= case);
        let start = grid.checked_sub(1).map_or(0, |before| self.ends[before]);
        // How many cases pass before the axis in hand takes its next value.
        let mut period = self.ends[grid] - start;
        self.grids[grid].iter().map(move |axis| {
            period /= axis.values.len();
            (axis, (case - start) / period % axis.values.len())
        })
    }
}

/// The parameters as the file has them.
pub struct Params<'a> {
    fixed: BTreeMap<String, DeValue<'a>>,
    matrix: Matrix<'a>,
    /// The names in the matrix.
    varied: BTreeSet<String>,
    /// The parameters that convolutions have without declaring them.
    knobs: BTreeSet<String>,
    /// Where the matrix is.
    span: Span,
}

impl<'a> Params<'a> {
    /// Removes `params` and `matrix` from the scenario.
    pub fn take(root: &mut DeTable<'a>) -> Result<Self> {
        let fixed = root.remove("params").map(|params| entries(params, "`params`")).transpose()?.unwrap_or_default();
        let fixed: BTreeMap<_, _> = fixed.into_iter().map(|(name, value)| (name, value.into_inner())).collect();
        let matrix = root.remove("matrix");
        let span = matrix.as_ref().map(Spanned::span).unwrap_or_default();
        let grids: Vec<_> = match matrix {
            Some(matrix) => one_or_many(matrix)?.into_iter().map(grid).collect::<Result<_>>()?,
            None => vec![Vec::new()],
        };
        let varied: BTreeSet<_> = grids.iter().flatten().map(|axis| axis.name.clone()).collect();
        let mut knobs = knob_parameters(root);
        for declared in knobs.extract_if(.., |name| fixed.contains_key(name) || varied.contains(name)) {
            warn_of_hidden_knob(&declared);
        }
        Ok(Self { fixed, matrix: Matrix::new(grids), varied, knobs, span })
    }

    /// The names that `--set` may give a value.
    pub fn names(&self) -> Vec<String> {
        self.fixed.keys().chain(&self.varied).chain(&self.knobs).cloned().collect()
    }

    /// Whether `name` is a convolution's knob, and no declared parameter.
    pub fn is_knob(&self, name: &str) -> bool {
        self.knobs.contains(name)
    }

    /// The convolutions' knobs, for a sweep to vary. Only the type of their value counts.
    pub fn knobs(&self) -> impl Iterator<Item = Parameter> {
        self.knobs.iter().map(|name| Parameter { name: name.clone(), shown: "0".to_owned(), is_text: false })
    }

    /// Arithmetic is written as text, but stands for a number.
    fn is_text(&self, value: &DeValue) -> bool {
        let is_known = |name: &str| self.fixed.contains_key(name) || self.varied.contains(name);
        value.as_str().is_some_and(|text| Expression::parse(text, is_known).is_none())
    }

    /// The cases that are left when `settings` replace values.
    pub fn with<'s>(&'s self, settings: &'s [Setting]) -> Result<Cases<'s>> {
        let mut fixed = self.fixed.clone();
        // This is called for each case, so a large matrix is copied only if a setting changes it.
        let mut matrix = Cow::Borrowed(&self.matrix);
        let mut knobs = BTreeMap::new();
        for setting in settings {
            if let Some(convolution) = convolution_of(&setting.name).filter(|_| self.is_knob(&setting.name)) {
                knobs.insert(convolution, parse_knob(&setting.value).about(format_args!("`{}`", setting.name))?);
                continue;
            }
            let is_varied = self.varied.contains(&setting.name);
            if let Some(value) = fixed.get_mut(&setting.name) {
                *value = setting.replacing(self.is_text(value));
            } else if !is_varied {
                return Err(setting.unknown(&self.names()));
            }
            if is_varied {
                let mut grids = matrix.into_owned().grids;
                for axis in grids.iter_mut().flatten().filter(|axis| axis.name == setting.name) {
                    let replaces_text = axis.values.first().is_some_and(|value| self.is_text(value));
                    *axis = Axis::new(setting.name.clone(), vec![setting.replacing(replaces_text)]);
                }
                matrix = Cow::Owned(Matrix::new(grids));
            }
        }
        if matrix.len() > limits::CASES {
            refuse!(at self.span.clone(), "the matrix makes {} cases; the limit is {}", matrix.len(), limits::CASES);
        }
        Ok(Cases { params: self, fixed, matrix, knobs })
    }
}

/// The parameters once `--set` has had its say.
pub struct Cases<'a> {
    params: &'a Params<'a>,
    fixed: BTreeMap<String, DeValue<'a>>,
    matrix: Cow<'a, Matrix<'a>>,
    /// The knobs that are set, by convolution.
    pub knobs: BTreeMap<&'a str, Knob>,
}

impl<'a> Cases<'a> {
    /// The fixed parameters, and the matrix's in each case.
    pub fn describe(&self) -> (Vec<Parameter>, Vec<Vec<Parameter>>) {
        let one = |(name, value): (&String, &DeValue)| Parameter {
            name: name.clone(),
            shown: value.as_str().map_or_else(|| toml_of(value), str::to_owned),
            is_text: self.params.is_text(value),
        };
        let of_case = |case| self.matrix.case(case).map(|(axis, at)| one((&axis.name, &axis.values[at]))).collect();
        (self.fixed.iter().map(one).collect(), (0..self.matrix.len()).map(of_case).collect())
    }

    /// A label such as `[n=4,dtype=f16]` for each case. Without a matrix there is one, which is empty.
    pub fn labels(&self) -> Vec<String> {
        let mut uses = BTreeMap::<String, usize>::new();
        let labels = (0..self.matrix.len()).map(|case| {
            let label = self.matrix.case(case).map(|(axis, at)| axis.labels[at].as_str()).join(",");
            // Labels are cut short, so two cases may have the same.
            let nth = uses.entry(label.clone()).or_default();
            *nth += 1;
            match *nth {
                1 if label.is_empty() => label,
                1 => format!("[{label}]"),
                nth => format!("[{label}]#{nth}"),
            }
        });
        labels.collect()
    }

    /// Every parameter's value in one case, as TOML.
    pub fn texts(self, case: usize) -> Result<BTreeMap<String, String>> {
        let knob_text = |name: &String| {
            let knob = convolution_of(name).and_then(|convolution| self.knobs.get(convolution));
            (name.clone(), knob.map_or("unset".to_owned(), |knob| knob.number().to_string()))
        };
        let knobs: Vec<_> = self.params.knobs.iter().map(knob_text).collect();
        Ok(self.values(case)?.into_iter().map(|(name, value)| (name, toml_of(&value))).chain(knobs).collect())
    }

    /// Every parameter's value in one case.
    pub fn values(mut self, case: usize) -> Result<BTreeMap<String, DeValue<'a>>> {
        if case >= self.matrix.len() {
            refuse!("the scenario has no case {case} any more");
        }
        self.fixed.extend(self.matrix.case(case).map(|(axis, at)| (axis.name.clone(), axis.values[at].clone())));
        Ok(self.fixed)
    }
}

/// One table of the matrix.
fn grid(table: Node<'_>) -> Result<Vec<Axis<'_>>> {
    let span = table.span();
    let axes = entries(table, "`matrix`")?;
    if axes.len() > limits::MATRIX_NAMES {
        refuse!(at span, "the matrix has {} names; the limit is {}", axes.len(), limits::MATRIX_NAMES);
    }
    let values = |node| one_or_many(node).map(|items| items.into_iter().map(Spanned::into_inner).collect());
    axes.into_iter().map(|(name, node)| Ok(Axis::new(name, values(node)?))).collect()
}

fn entries<'a>(table: Node<'a>, what: &str) -> Result<Vec<(String, Node<'a>)>> {
    let span = table.span();
    let DeValue::Table(table) = table.into_inner() else { refuse!(at span, "{what} must be a table") };
    Ok(table.into_iter().map(|(name, value)| (name.into_inner().into_owned(), value)).collect())
}

/// The items of a list, or a lone value as a list of one.
fn one_or_many(node: Node<'_>) -> Result<Vec<Node<'_>>> {
    match node.get_ref() {
        DeValue::Array(items) if items.is_empty() => refuse!(at node.span(), "an empty list leaves the matrix no case"),
        DeValue::Array(items) => Ok(items.iter().cloned().collect()),
        _ => Ok(vec![node]),
    }
}

/// A value as it appears in a label, or in place of `${name}`.
pub fn text_of(value: &DeValue) -> String {
    let item = |item: &Node| text_of(item.get_ref());

    match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => number.to_string(),
        DeValue::Float(number) => number.to_string(),
        DeValue::Boolean(flag) => flag.to_string(),
        DeValue::Datetime(date) => date.to_string(),
        DeValue::Array(items) => format!("[{}]", items.iter().map(item).join(",")),
        DeValue::Table(table) => format!("{{{}}}", table.values().map(item).join(",")),
    }
}

/// Unlike [`text_of`], it keeps keys and quotes, so that different values never read the same.
fn toml_of(value: &DeValue) -> String {
    let entry = |(key, item): (&Spanned<DeString>, &Node)| {
        let key: &str = key.get_ref();
        let is_bare = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        format!("{}={}", if is_bare { key.to_owned() } else { in_quotes(key) }, toml_of(item.get_ref()))
    };
    let item = |item: &Node| toml_of(item.get_ref());
    match value {
        DeValue::String(text) => in_quotes(text),
        DeValue::Array(items) => format!("[{}]", items.iter().map(item).join(",")),
        DeValue::Table(table) => format!("{{{}}}", table.iter().map(entry).join(",")),
        other => text_of(other),
    }
}

/// A TOML string. JSON escapes all that TOML needs escaped, but for the delete character.
fn in_quotes(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}
