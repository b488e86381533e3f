//! `params`, `matrix` and `--set`: the cases that they make, and putting their values in place of `"$name"`.
//!
//! This works on the TOML tree before it is typed, so a parameter can stand wherever a value can.

use std::collections::BTreeMap;
use std::str::FromStr;

use bumpalo::Bump;
use serde::{Deserialize, Serialize};
use toml::Spanned;
use toml::de::{DeArray, DeTable, DeValue, ValueDeserializer};

use super::document::explain;
use super::limits;
use super::problem::{At, Problem, Result, Span, refuse};

type Node<'a> = Spanned<DeValue<'a>>;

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

/// Names, each with the values to try. Every combination is a case.
type Grid<'a> = Vec<(String, Vec<DeValue<'a>>)>;

pub struct Params<'a> {
    fixed: BTreeMap<String, DeValue<'a>>,
    grids: Vec<Grid<'a>>,
}

impl<'a> Params<'a> {
    /// Removes `params` and `matrix` from the scenario.
    pub fn take(root: &mut DeTable<'a>, settings: &'a [Setting]) -> Result<Self> {
        let fixed = root.remove("params").map(|params| entries(params, "`params`")).transpose()?.unwrap_or_default();
        let fixed = fixed.into_iter().map(|(name, value)| (name, value.into_inner())).collect();
        let matrix = root.remove("matrix");
        let span = matrix.as_ref().map(Spanned::span).unwrap_or_default();
        let grids = match matrix {
            Some(matrix) => one_or_many(matrix)?.into_iter().map(grid).collect::<Result<_>>()?,
            None => vec![Grid::new()],
        };
        let mut params = Self { fixed, grids };
        settings.iter().try_for_each(|setting| params.set(setting))?;
        let cases = params.grids.iter().map(size).fold(0, usize::saturating_add);
        if cases > limits::CASES {
            refuse!(at span, "the matrix makes {cases} cases; the limit is {}", limits::CASES);
        }
        Ok(params)
    }

    pub fn names(&self) -> Vec<String> {
        self.fixed.keys().chain(self.grids.iter().flatten().map(|(name, _)| name)).cloned().collect()
    }

    fn set(&mut self, setting: &'a Setting) -> Result<()> {
        if !self.names().contains(&setting.name) {
            return Err(Problem::unknown("parameter", &setting.name, self.names()).about("--set"));
        }
        if let Some(value) = self.fixed.get_mut(&setting.name) {
            *value = setting.replacing(Some(value));
        }
        for (_, values) in self.grids.iter_mut().flatten().filter(|(name, _)| *name == setting.name) {
            *values = vec![setting.replacing(values.first())];
        }
        Ok(())
    }

    /// The matrix's values in each case. The last name varies fastest.
    fn cases(&self) -> impl Iterator<Item = Vec<(&String, &DeValue<'a>)>> {
        self.grids.iter().flat_map(|grid| {
            (0..size(grid)).map(move |case| {
                let mut period = size(grid);
                let choices = grid.iter().map(|(name, values)| {
                    period /= values.len();
                    (name, &values[case / period % values.len()])
                });
                choices.collect()
            })
        })
    }

    /// The fixed parameters, and the matrix's in each case.
    pub fn describe(&self) -> (Vec<Parameter>, Vec<Vec<Parameter>>) {
        let one = |(name, value): (&String, &DeValue)| Parameter {
            name: name.clone(),
            shown: text_of(value),
            is_text: value.is_str(),
        };
        (self.fixed.iter().map(one).collect(), self.cases().map(|case| case.into_iter().map(one).collect()).collect())
    }

    pub fn labels(&self) -> Vec<String> {
        const LONGEST_VALUE: usize = 40;
        let mut uses = BTreeMap::<String, usize>::new();
        let labels = self.cases().map(|case| {
            let pairs = case.iter().map(|(name, value)| format!("{name}={:.LONGEST_VALUE$}", text_of(value)));
            let label = pairs.collect::<Vec<_>>().join(",");
            match *uses.entry(label.clone()).and_modify(|uses| *uses += 1).or_insert(1) {
                1 if label.is_empty() => label,
                1 => format!("[{label}]"),
                nth => format!("[{label}]#{nth}"),
            }
        });
        labels.collect()
    }

    pub fn fill_in(&self, case: usize, root: &mut Node<'a>, texts: &'a Bump) -> Result<()> {
        let Some(chosen) = self.cases().nth(case) else { refuse!("the scenario has no case {case} any more") };
        let values = self.fixed.iter().chain(chosen).map(|(name, value)| (name.clone(), value.clone())).collect();
        Filler { values, added: 0, texts }.fill(root)
    }
}

fn size(grid: &Grid) -> usize {
    grid.iter().map(|(_, values)| values.len()).fold(1, usize::saturating_mul)
}

fn grid(table: Node<'_>) -> Result<Grid<'_>> {
    let axes = entries(table, "`matrix`")?.into_iter();
    axes.map(|(name, values)| Ok((name, one_or_many(values)?.into_iter().map(Spanned::into_inner).collect()))).collect()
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

fn text_of(value: &DeValue) -> String {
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

/// Roughly the memory that a value takes, in values.
fn weight(value: &DeValue) -> usize {
    let of_text = |text: &str| text.len() / size_of::<Node>();
    1 + match value {
        DeValue::String(text) => of_text(text),
        DeValue::Array(items) => items.iter().map(|item| weight(item.get_ref())).sum(),
        DeValue::Table(table) => table.iter().map(|(key, item)| of_text(key.get_ref()) + weight(item.get_ref())).sum(),
        _ => 0,
    }
}

/// A copy whose errors point at `span`, where it is used: a `--set` value has no place in the file.
fn placed<'a>(value: &DeValue<'a>, span: &Span) -> Node<'a> {
    let copy = match value {
        DeValue::Array(items) => DeValue::Array(items.iter().map(|item| placed(item.get_ref(), span)).collect()),
        DeValue::Table(table) => DeValue::Table(
            (table.iter())
                .map(|(key, item)| (Spanned::new(span.clone(), key.get_ref().clone()), placed(item.get_ref(), span)))
                .collect(),
        ),
        other => other.clone(),
    };
    Spanned::new(span.clone(), copy)
}

struct Filler<'a> {
    values: BTreeMap<String, DeValue<'a>>,
    added: usize,
    texts: &'a Bump,
}

impl<'a> Filler<'a> {
    fn fill(&mut self, node: &mut Node<'a>) -> Result<()> {
        let span = node.span();
        match node.get_mut() {
            DeValue::String(text) if text.contains('$') => *node = self.substitute(text, &span).at(span.clone())?,
            DeValue::Array(items) => items.iter_mut().try_for_each(|item| self.fill(item))?,
            DeValue::Table(group) if ["repeat", "index", "steps"].iter().all(|&key| group.contains_key(key)) => {
                self.unroll(group).at(span)?;
            }
            DeValue::Table(table) => {
                let is_verbatim = |key: &str, value: &Node| key == "glsl" && is_source(value.get_ref());
                let mut items = table.iter_mut().filter(|(key, value)| !is_verbatim(key.get_ref(), value));
                items.try_for_each(|(_, item)| self.fill(item))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn value(&mut self, name: &str) -> Result<&DeValue<'a>> {
        let unknown = || Problem::unknown("parameter", name, self.values.keys()).note("write $$ for a dollar sign");
        self.add(weight(self.values.get(name).ok_or_else(unknown)?))?;
        Ok(&self.values[name])
    }

    /// The toml crate's integers can only be parsed, and borrow their text.
    fn integer(&self, value: u64) -> Result<DeValue<'a>> {
        DeValue::parse(self.texts.alloc_str(&value.to_string())).map(Spanned::into_inner).map_err(explain)
    }

    fn add(&mut self, values: usize) -> Result<()> {
        self.added = self.added.saturating_add(values);
        if self.added > limits::EXPANDED_VALUES {
            refuse!(
                "parameters and indexed groups add {} values; the limit is {}",
                self.added,
                limits::EXPANDED_VALUES
            );
        }
        Ok(())
    }

    fn substitute(&mut self, text: &str, span: &Span) -> Result<Node<'a>> {
        if let Some(name) = reference(text) {
            return Ok(placed(self.value(name)?, span));
        }
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('$') {
            filled += before;
            rest = if let Some((inside, after)) = after.strip_prefix('{').and_then(|after| after.split_once('}')) {
                let (name, width) = inside.split_once(':').unwrap_or((inside, "0"));
                let Ok(width) = width.parse::<u8>() else { refuse!("`{width}` is not a width; write ${{{name}:04}}") };
                filled += &format!("{:0>1$}", text_of(self.value(name)?), usize::from(width));
                after
            } else {
                filled.push('$');
                after.strip_prefix('$').unwrap_or(after)
            };
        }
        Ok(Spanned::new(span.clone(), DeValue::String((filled + rest).into())))
    }

    /// Writes out a group with an `index` once for each of its values, and leaves it to run once.
    fn unroll(&mut self, group: &mut DeTable<'a>) -> Result<()> {
        let (Some(index), Some(mut count), Some(steps)) =
            (group.remove("index"), group.remove_entry("repeat"), group.get_mut("steps"))
        else {
            return Ok(());
        };
        self.fill(&mut count.1)?;
        let name = String::deserialize(ValueDeserializer::from(index.clone())).map_err(explain)?;
        if self.values.contains_key(&name) {
            refuse!(at index.span(), "`{name}` is a parameter already; give the index another name");
        }
        let turns = u64::deserialize(ValueDeserializer::from(count.1.clone())).map_err(explain)?;
        self.add(weight(steps.get_ref()).saturating_mul(turns as usize)).at(count.1.span())?;
        let mut unrolled = DeArray::new();
        for turn in 0..turns {
            self.values.insert(name.clone(), self.integer(turn)?);
            let mut copy = steps.clone();
            self.fill(&mut copy)?;
            let DeValue::Array(copy) = copy.into_inner() else { refuse!(at steps.span(), "`steps` must be a list") };
            copy.into_iter().for_each(|step| unrolled.push(step));
        }
        self.values.remove(&name);
        *steps.get_mut() = DeValue::Array(unrolled);
        group.insert(count.0, Spanned::new(count.1.span(), self.integer(1)?));
        Ok(())
    }
}

/// The name in `$name`.
fn reference(text: &str) -> Option<&str> {
    let is_name = |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    text.strip_prefix('$').filter(is_name)
}

fn is_source(value: &DeValue) -> bool {
    value.as_str().is_some_and(|text| reference(text).is_none())
}
