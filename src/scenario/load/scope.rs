//! The values of one case's parameters, with the arithmetic in them worked out.
//!
//! Parameters may use each other in any order, but not in a cycle. One that is a lone expression keeps its exact value
//! for the arithmetic that uses it.

use std::collections::{BTreeMap, BTreeSet};

use bumpalo::Bump;
use itertools::Itertools;
use toml::de::DeValue;

use super::arithmetic::{Exact, evaluate};
use super::expression::Expression;
use crate::scenario::problem::{At, Problem, Result, refuse};

/// The names that `"$name"` and `"$(…)"` can use.
pub struct Scope<'a> {
    /// The parameters, and the indices of the groups that are being written out.
    pub values: BTreeMap<String, DeValue<'a>>,
    exact: BTreeMap<String, Exact>,
    texts: &'a Bump,
}

impl<'a> Scope<'a> {
    /// `texts` keeps the digits of the numbers that are worked out.
    pub fn new(values: BTreeMap<String, DeValue<'a>>, texts: &'a Bump) -> Result<Self> {
        let mut scope = Self { values, exact: BTreeMap::new(), texts };
        for name in scope.order_of_use()? {
            scope.work_out(&name).about(format_args!("parameter `{name}`"))?;
        }
        Ok(scope)
    }

    /// The number that `text` stands for, if it is arithmetic.
    pub fn number_for(&self, text: &str) -> Result<Option<DeValue<'a>>> {
        Ok(self.evaluate(text)?.map(|(_, number)| number))
    }

    /// The toml crate's integers can only be parsed, and borrow their text.
    pub fn integer(&self, value: u64) -> Result<DeValue<'a>> {
        Ok(DeValue::parse(self.texts.alloc_str(&value.to_string())).map_err(Problem::syntax)?.into_inner())
    }

    fn expression<'t>(&self, text: &'t str) -> Option<Expression<'t>> {
        Expression::parse(text, |name| self.values.contains_key(name))
    }

    fn evaluate(&self, text: &str) -> Result<Option<(Exact, DeValue<'a>)>> {
        let parameter = |name: &str| match self.exact.get(name) {
            Some(exact) => Ok(exact.clone()),
            None => Exact::of_parameter(name, &self.values[name]),
        };
        self.expression(text).map(|expression| evaluate(&expression, parameter, self.texts)).transpose()
    }

    /// Replaces the arithmetic in one parameter. Those that it uses have none left.
    fn work_out(&mut self, name: &str) -> Result<()> {
        let mut value = self.values[name].clone();
        match value.as_str().map(|text| self.evaluate(text)).transpose()?.flatten() {
            Some((exact, number)) => {
                self.exact.insert(name.to_owned(), exact);
                value = number;
            }
            None => self.replace_arithmetic(&mut value)?,
        }
        self.values.insert(name.to_owned(), value);
        Ok(())
    }

    fn replace_arithmetic(&self, value: &mut DeValue<'a>) -> Result<()> {
        match value {
            DeValue::String(text) => {
                if let Some(number) = self.number_for(text)? {
                    *value = number;
                }
                Ok(())
            }
            DeValue::Array(items) => items.iter_mut().try_for_each(|item| self.replace_arithmetic(item.get_mut())),
            DeValue::Table(table) => table.iter_mut().try_for_each(|(_, item)| self.replace_arithmetic(item.get_mut())),
            _ => Ok(()),
        }
    }

    /// The arithmetic in a value, at any depth.
    fn expressions<'t>(&self, value: &'t DeValue) -> Vec<Expression<'t>> {
        match value {
            DeValue::String(text) => self.expression(text).into_iter().collect(),
            DeValue::Array(items) => items.iter().flat_map(|item| self.expressions(item.get_ref())).collect(),
            DeValue::Table(table) => table.values().flat_map(|item| self.expressions(item.get_ref())).collect(),
            _ => Vec::new(),
        }
    }

    /// The parameters that have arithmetic, each after those that it uses.
    fn order_of_use(&self) -> Result<Vec<String>> {
        // Each parameter that is not in the order yet, with the uses that have not been followed.
        let mut waiting = BTreeMap::<&str, Vec<&str>>::new();
        for (name, value) in &self.values {
            for expression in self.expressions(value) {
                waiting.entry(name).or_default().extend(expression.names());
            }
        }
        // A chain may be as long as the file, so the path through it is not kept on the call stack.
        let mut path = Vec::new();
        let mut on_path = BTreeSet::new();
        let mut order = Vec::new();
        while let Some(name) = path.pop().or_else(|| waiting.keys().next().copied()) {
            on_path.insert(name);
            let Some(used) = waiting.get_mut(name).and_then(Vec::pop) else {
                waiting.remove(name);
                on_path.remove(name);
                order.push(name.to_owned());
                continue;
            };
            path.push(name);
            if on_path.contains(used) {
                let cycle = path.iter().skip_while(|&&earlier| earlier != used).chain([&used]);
                let cycle = cycle.map(|name| format!("`{name}`")).join(" uses ");
                refuse!("parameters use each other in a cycle: {cycle:.400}");
            }
            path.extend(waiting.contains_key(used).then_some(used));
        }
        Ok(order)
    }
}
