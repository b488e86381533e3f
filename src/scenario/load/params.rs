//! `params`, `matrix` and `--set`: the cases that they make.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::scenario::limits;
use crate::scenario::problem::{Problem, Result, Span, refuse};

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
    pub shown: String,
    pub is_text: bool,
}

impl Parameter {
    /// Text goes in quotes, so that nothing in it is read as TOML.
    pub fn setting(&self) -> Setting {
        Setting {
            name: self.name.clone(),
            value: if self.is_text { in_quotes(&self.shown) } else { self.shown.clone() },
        }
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
    /// Shells eat quotes, so whatever is not a TOML value, or replaces text, is text.
    fn replacing<'a>(&'a self, old: Option<&DeValue>) -> DeValue<'a> {
        match DeValue::parse(&self.value).map(Spanned::into_inner) {
            Ok(value) if value.is_str() || !old.is_some_and(DeValue::is_str) => value,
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
        let sizes = grids.iter().map(|grid| grid.iter().map(|axis| axis.values.len()).fold(1, usize::saturating_mul));
        let ends = sizes.scan(0_usize, |end, size| {
            *end = end.saturating_add(size);
            Some(*end)
        });
        Self { ends: ends.collect(), grids }
    }

    fn len(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Each axis of one case, with the position of its value. The last name varies fastest.
    fn case(&self, case: usize) -> impl Iterator<Item = (&Axis<'a>, usize)> {
        let grid = self.ends.partition_point(|&end| end <= case);
        let start = grid.checked_sub(1).map_or(0, |before| self.ends[before]);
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
    varied: BTreeSet<String>,
    span: Span,
}

impl<'a> Params<'a> {
    /// Removes `params` and `matrix` from the scenario.
    pub fn take(root: &mut DeTable<'a>) -> Result<Self> {
        let fixed = root.remove("params").map(|params| entries(params, "`params`")).transpose()?.unwrap_or_default();
        let fixed = fixed.into_iter().map(|(name, value)| (name, value.into_inner())).collect();
        let matrix = root.remove("matrix");
        let span = matrix.as_ref().map(Spanned::span).unwrap_or_default();
        let grids: Vec<_> = match matrix {
            Some(matrix) => one_or_many(matrix)?.into_iter().map(grid).collect::<Result<_>>()?,
            None => vec![Vec::new()],
        };
        let varied = grids.iter().flatten().map(|axis| axis.name.clone()).collect();
        Ok(Self { fixed, matrix: Matrix::new(grids), varied, span })
    }

    pub fn names(&self) -> Vec<String> {
        self.fixed.keys().chain(&self.varied).cloned().collect()
    }

    /// The cases that are left when `settings` replace values.
    pub fn with<'s>(&'s self, settings: &'s [Setting]) -> Result<Cases<'s>> {
        let (mut fixed, mut matrix) = (self.fixed.clone(), Cow::Borrowed(&self.matrix));
        for setting in settings {
            let is_varied = self.varied.contains(&setting.name);
            match fixed.get_mut(&setting.name) {
                Some(value) => *value = setting.replacing(Some(value)),
                None if is_varied => {}
                None => return Err(Problem::unknown("parameter", &setting.name, self.names()).about("--set")),
            }
            if is_varied {
                let mut grids = matrix.into_owned().grids;
                for axis in grids.iter_mut().flatten().filter(|axis| axis.name == setting.name) {
                    *axis = Axis::new(setting.name.clone(), vec![setting.replacing(axis.values.first())]);
                }
                matrix = Cow::Owned(Matrix::new(grids));
            }
        }
        if matrix.len() > limits::CASES {
            refuse!(at self.span.clone(), "the matrix makes {} cases; the limit is {}", matrix.len(), limits::CASES);
        }
        Ok(Cases { fixed, matrix })
    }
}

pub struct Cases<'a> {
    fixed: BTreeMap<String, DeValue<'a>>,
    matrix: Cow<'a, Matrix<'a>>,
}

impl<'a> Cases<'a> {
    /// The fixed parameters, and the matrix's in each case.
    pub fn describe(&self) -> (Vec<Parameter>, Vec<Vec<Parameter>>) {
        let one = |(name, value): (&String, &DeValue)| Parameter {
            name: name.clone(),
            shown: value.as_str().map_or_else(|| toml_of(value), str::to_owned),
            is_text: value.is_str(),
        };
        let of_case = |case| self.matrix.case(case).map(|(axis, at)| one((&axis.name, &axis.values[at]))).collect();
        (self.fixed.iter().map(one).collect(), (0..self.matrix.len()).map(of_case).collect())
    }

    pub fn labels(&self) -> Vec<String> {
        let mut uses = BTreeMap::<String, usize>::new();
        let labels = (0..self.matrix.len()).map(|case| {
            let label = self.matrix.case(case).map(|(axis, at)| axis.labels[at].as_str()).collect::<Vec<_>>().join(",");
            match *uses.entry(label.clone()).and_modify(|uses| *uses += 1).or_insert(1) {
                1 if label.is_empty() => label,
                1 => format!("[{label}]"),
                nth => format!("[{label}]#{nth}"),
            }
        });
        labels.collect()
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

fn grid(table: Node<'_>) -> Result<Vec<Axis<'_>>> {
    let (span, axes) = (table.span(), entries(table, "`matrix`")?);
    if axes.len() > limits::MATRIX_NAMES {
        refuse!(at span, "the matrix has {} names; the limit is {}", axes.len(), limits::MATRIX_NAMES);
    }
    let axis =
        |(name, values)| Ok(Axis::new(name, one_or_many(values)?.into_iter().map(Spanned::into_inner).collect()));
    axes.into_iter().map(axis).collect()
}

fn entries<'a>(table: Node<'a>, what: &str) -> Result<Vec<(String, Node<'a>)>> {
    let span = table.span();
    let DeValue::Table(table) = table.into_inner() else { refuse!(at span, "{what} must be a table") };
    Ok(table.into_iter().map(|(name, value)| (name.into_inner().into_owned(), value)).collect())
}

fn one_or_many(node: Node<'_>) -> Result<Vec<Node<'_>>> {
    match node.get_ref() {
        DeValue::Array(items) if items.is_empty() => refuse!(at node.span(), "an empty list leaves the matrix no case"),
        DeValue::Array(items) => Ok(items.iter().cloned().collect()),
        _ => Ok(vec![node]),
    }
}

pub fn text_of(value: &DeValue) -> String {
    let joined = |items: &mut dyn Iterator<Item = &Node>| items.map(|item| text_of(item.get_ref())).collect::<Vec<_>>();
    match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => number.to_string(),
        DeValue::Float(number) => number.to_string(),
        DeValue::Boolean(flag) => flag.to_string(),
        DeValue::Datetime(date) => date.to_string(),
        DeValue::Array(items) => format!("[{}]", joined(&mut items.iter()).join(",")),
        DeValue::Table(table) => format!("{{{}}}", joined(&mut table.values()).join(",")),
    }
}

/// Unlike [`text_of`], it keeps keys and quotes, so that different values never read the same.
fn toml_of(value: &DeValue) -> String {
    let entry = |key: &str, item: &Node| {
        let is_bare = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        format!("{}={}", if is_bare { key.to_owned() } else { in_quotes(key) }, toml_of(item.get_ref()))
    };
    match value {
        DeValue::String(text) => in_quotes(text),
        DeValue::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(|item| toml_of(item.get_ref()))).join(","))
        }
        DeValue::Table(table) => {
            format!("{{{}}}", Vec::from_iter(table.iter().map(|(key, item)| entry(key.get_ref(), item))).join(","))
        }
        other => text_of(other),
    }
}

fn in_quotes(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}
