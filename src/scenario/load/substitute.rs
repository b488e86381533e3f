//! Puts parameters' values in place of `"$name"`, and writes out groups of steps that have an `index`.
//!
//! This works on the TOML tree before it is typed, so a parameter can stand wherever a value can.

use std::collections::BTreeMap;

use bumpalo::Bump;
use toml::Spanned;
use toml::de::{DeArray, DeTable, DeValue};

use super::params::{Node, text_of};
use crate::scenario::format::read_toml;
use crate::scenario::limits;
use crate::scenario::problem::{At, Problem, Result, Span, refuse};

pub fn fill_in<'a>(root: &mut Node<'a>, values: BTreeMap<String, DeValue<'a>>, texts: &'a Bump) -> Result<()> {
    Substituter { values, added: 0, texts }.fill(root)
}

/// Roughly the memory that a value takes, in values.
fn weight(value: &DeValue) -> usize {
    let of_text = |text: &str| text.len() / size_of::<Node>();
    1 + match value {
        DeValue::String(text) => of_text(text),
        DeValue::Integer(number) => of_text(number.as_str()),
        DeValue::Float(number) => of_text(number.as_str()),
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

struct Substituter<'a> {
    values: BTreeMap<String, DeValue<'a>>,
    added: usize,
    texts: &'a Bump,
}

impl<'a> Substituter<'a> {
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
        DeValue::parse(self.texts.alloc_str(&value.to_string())).map(Spanned::into_inner).map_err(Problem::syntax)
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
        // No `${` is closed after the last brace, and looking again from each would take time.
        let unclosed = text.len() - text.rfind('}').map_or(0, |brace| brace + 1);
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('$') {
            filled += before;
            let opened = after.strip_prefix('{').filter(|after| after.len() > unclosed);
            rest = if let Some((inside, after)) = opened.and_then(|after| after.split_once('}')) {
                let (name, width) = inside.split_once(':').unwrap_or((inside, "0"));
                let Ok(width) = width.parse::<u8>() else { refuse!("`{width}` is not a width; write ${{{name}:04}}") };
                self.add(usize::from(width) / size_of::<Node>())?;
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
        let name: String = read_toml(index.clone())?;
        if self.values.contains_key(&name) {
            refuse!(at index.span(), "`{name}` is a parameter already; give the index another name");
        }
        let turns: u64 = read_toml(count.1.clone())?;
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
