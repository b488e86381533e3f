//! Puts parameters' values in place of `"$name"` and `"$(…)"`, and writes out groups of steps that have an `index`.
//!
//! This works on the TOML tree before it is typed, so a parameter can stand wherever a value can.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::params::{Node, text_of};
use super::scope::Scope;
use crate::scenario::format::read_toml;
use crate::scenario::limits::EXPANDED_VALUES;
use crate::scenario::problem::{At, Problem, Result, Span, refuse};

/// Substitutes the parameters of `scope` throughout the tree.
pub fn substitute_params<'a>(root: &mut Node<'a>, scope: Scope<'a>) -> Result<()> {
    Substituter { scope, added: 0 }.visit(root, false)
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
fn placed<'a>(value: &DeValue<'a>, span: &Span, is_step: bool) -> Node<'a> {
    let copy = match value {
        DeValue::Array(items) => {
            DeValue::Array(items.iter().map(|item| placed(item.get_ref(), span, is_step)).collect())
        }
        DeValue::Table(table) => {
            let keys = table.keys().map(|key| Spanned::new(span.clone(), key.get_ref().clone()));
            let items = table.iter().map(|(key, item)| placed(item.get_ref(), span, key.get_ref() == "steps"));
            let mut copy: DeTable = keys.zip(items).collect();
            // Nothing is substituted within a parameter's value, so a group there is not written out.
            if is_step && is_indexed_group(&copy) {
                copy.remove("index");
            }
            DeValue::Table(copy)
        }
        other => other.clone(),
    };
    Spanned::new(span.clone(), copy)
}

fn is_indexed_group(table: &DeTable) -> bool {
    ["repeat", "index", "steps"].iter().all(|&key| table.contains_key(key))
}

struct Substituter<'a> {
    scope: Scope<'a>,
    /// The weight of all that has been added to the tree.
    added: usize,
}

impl<'a> Substituter<'a> {
    /// `is_step` holds under a key `steps`. Elsewhere, tensors or constants may have the names of a group's keys.
    fn visit(&mut self, node: &mut Node<'a>, is_step: bool) -> Result<()> {
        let span = node.span();
        match node.get_mut() {
            DeValue::String(text) if text.contains('$') => {
                *node = self.substitute(text, &span, is_step).at(span.clone())?
            }
            DeValue::Array(items) => items.iter_mut().try_for_each(|item| self.visit(item, is_step))?,
            DeValue::Table(group) if is_step && is_indexed_group(group) => self.unroll(group).at(span)?,
            DeValue::Table(table) => {
                for (key, item) in table.iter_mut() {
                    // A shader's source keeps its dollar signs, unless all of it is one `$name`.
                    let is_text = item.get_ref().as_str().is_some_and(|text| reference(text).is_none());
                    // A define or a constant may have a language's name too, but has no braces.
                    let has_braces = item.get_ref().as_str().is_some_and(|text| text.replace("${", "").contains('{'));
                    let is_source =
                        key.get_ref() == "glsl" || (has_braces && ["wgsl", "hlsl"].contains(&&**key.get_ref()));
                    if !(is_text && is_source) {
                        self.visit(item, key.get_ref() == "steps")?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// A parameter's value, which is about to be added to the tree.
    fn value(&mut self, name: &str) -> Result<&DeValue<'a>> {
        let unknown =
            || Problem::unknown("parameter", name, self.scope.values.keys()).note("write $$ for a dollar sign");
        self.add(weight(self.scope.values.get(name).ok_or_else(unknown)?))?;
        Ok(&self.scope.values[name])
    }

    /// Counts `weight` against the limit, before the memory for it is spent.
    fn add(&mut self, weight: usize) -> Result<()> {
        self.added = self.added.saturating_add(weight);
        if self.added > EXPANDED_VALUES {
            refuse!("parameters and indexed groups add {} values; the limit is {EXPANDED_VALUES}", self.added);
        }
        Ok(())
    }

    /// `"$name"` becomes the value itself, and `"$(…)"` a number. In other text, `${name}` and `${name:width}` become
    /// the value's text, and `$$` a dollar.
    fn substitute(&mut self, text: &str, span: &Span, is_step: bool) -> Result<Node<'a>> {
        if let Some(name) = reference(text) {
            return Ok(placed(self.value(name)?, span, is_step));
        }
        if let Some(number) = self.scope.number_for(text)? {
            return Ok(Spanned::new(span.clone(), number));
        }
        // No `${` is closed after the last brace, and looking again from each would take time.
        let unclosed = text.len() - text.rfind('}').map_or(0, |brace| brace + 1);
        let mut filled = String::new();
        let mut rest = text;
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

    /// Writes out a group with an `index` once for each of its values. It keeps its keys, so that a problem can name the turn.
    fn unroll(&mut self, group: &mut DeTable<'a>) -> Result<()> {
        let Some(index) = group.get("index").cloned() else { return Ok(()) };
        let Some((repeat_key, mut repeat)) = group.remove_entry("repeat") else { return Ok(()) };
        if let Some(until) = group.get_mut("until") {
            self.visit(until, false)?;
        }
        let Some(steps) = group.get_mut("steps") else { return Ok(()) };
        self.visit(&mut repeat, false)?;
        let name: String = read_toml(index.clone())?;
        if self.scope.values.contains_key(&name) {
            refuse!(at index.span(), "`{name}` is a parameter already; give the index another name");
        }
        let turns: u64 = read_toml(repeat.clone())?;
        self.add(weight(steps.get_ref()).saturating_mul(turns as usize)).at(repeat.span())?;
        let mut unrolled = Vec::new();
        for turn in 0..turns {
            self.scope.values.insert(name.clone(), self.scope.integer(turn)?);
            let mut copy = steps.clone();
            self.visit(&mut copy, true)?;
            let DeValue::Array(copy) = copy.into_inner() else { refuse!(at steps.span(), "`steps` must be a list") };
            unrolled.extend(copy);
        }
        self.scope.values.remove(&name);
        *steps.get_mut() = DeValue::Array(unrolled.into_iter().collect());
        group.insert(repeat_key, repeat);
        Ok(())
    }
}

/// The name in `$name`.
fn reference(text: &str) -> Option<&str> {
    let is_name = |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    text.strip_prefix('$').filter(is_name)
}
