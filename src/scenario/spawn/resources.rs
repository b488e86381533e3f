//! Reads the samplers in a scenario's bindings, and the tensors that stand for their addresses among a block's values.

use super::spawned::SpawnedScenario;
use crate::scenario::format::{Literal, Name, Placed, ViewOrName, key};
use crate::scenario::problem::{Problem, Result, distance, refuse};
use crate::{Key, Sampler, Value, View};

const FILTERS: [&str; 2] = ["nearest", "linear"];
const ADDRESS_MODES: [&str; 3] = ["clamp", "repeat", "mirror"];

/// The value of a block's member, with 0 for each address in it, and the views of those addresses by their paths.
pub(super) type MemberValue = (Value, Vec<(Key, View)>);

/// The sampler that a table's `filter` and `address` give, if it has either, and the table without them.
pub(super) fn split_sampler(table: &Placed<Literal>) -> Result<Option<(Sampler, Placed<Literal>)>> {
    let Literal::Table(entries) = &table.value else { return Ok(None) };
    let (own, rest): (Vec<_>, Vec<_>) =
        entries.iter().cloned().partition(|(name, _)| ["filter", "address"].contains(&name.as_str()));
    if own.is_empty() {
        return Ok(None);
    }
    let sampler = match choice(&own, "filter", &FILTERS)? {
        "linear" => Sampler::linear(),
        _ => Sampler::nearest(),
    };
    let sampler = match choice(&own, "address", &ADDRESS_MODES)? {
        "repeat" => sampler.repeat(),
        "mirror" => sampler.mirror(),
        _ => sampler,
    };
    Ok(Some((sampler, Placed { span: table.span(), value: Literal::Table(rest) })))
}

/// The value of the key called `name`, which is the first of `choices` by default.
fn choice(entries: &[(Name, Placed<Literal>)], name: &str, choices: &[&'static str]) -> Result<&'static str> {
    let Some((_, given)) = entries.iter().find(|(own, _)| own.as_str() == name) else { return Ok(choices[0]) };
    match choices.iter().find(|choice| matches!(&given.value, Literal::Text(text) if text == *choice)) {
        Some(choice) => Ok(choice),
        None => refuse!(at given.span(), "`{name}` is one of `{}`", choices.join("`, `")),
    }
}

impl SpawnedScenario<'_> {
    /// The sampler that is bound alone, if `value` is one. A uniform block may have members with the names of its
    /// keys, but their text can only be the name of a tensor.
    pub(super) fn lone_sampler(&self, value: &Placed<Literal>) -> Result<Option<Sampler>> {
        let Literal::Table(entries) = &value.value else { return Ok(None) };
        let is_setting = |(name, item): &(Name, Placed<Literal>)| {
            let Literal::Text(text) = &item.value else { return false };
            let is_word = FILTERS.contains(&text.as_str()) || ADDRESS_MODES.contains(&text.as_str());
            let is_key = distance(name, "filter") <= 2 || distance(name, "address") <= 2;
            is_key && (is_word || !self.tensors.contains_key(text))
        };
        if !entries.iter().any(is_setting) {
            return Ok(None);
        }
        if let Some((name, _)) = entries.iter().find(|(name, _)| !["filter", "address"].contains(&name.as_str())) {
            return Err(Problem::unknown("key", name, ["filter", "address"]).at(name.span()));
        }
        Ok(split_sampler(value)?.map(|(sampler, _)| sampler))
    }

    /// What the member called `name` of a block is given.
    pub(super) fn member_value(&self, name: &str, literal: &Placed<Literal>) -> Result<MemberValue> {
        let mut addresses = Vec::new();
        // Most values are only numbers, which need no paths.
        let value = literal.to_value().or_else(|_| self.with_addresses(name, literal, &mut addresses))?;
        Ok((value, addresses))
    }

    fn with_addresses(&self, path: &str, literal: &Placed<Literal>, addresses: &mut Vec<(Key, View)>) -> Result<Value> {
        let is_tensor = |(name, item): &(Name, Placed<Literal>)| {
            name.as_str() == "tensor" && matches!(item.value, Literal::Text(_))
        };
        match &literal.value {
            Literal::Single(value) => Ok(value.clone()),
            Literal::Text(text) if !self.tensors.contains_key(text) => {
                let problem =
                    Problem::invalid(format!("expected a number, found the text {text:?}")).at(literal.span());
                Err(match self.tensors.keys().filter(|name| distance(name, text) <= text.len() / 3).min() {
                    Some(name) => problem.note(format!("for the address of the tensor `{name}`, write {name:?}")),
                    None => problem,
                })
            }
            Literal::List(items) => {
                let item = |(index, item)| self.with_addresses(&format!("{path}[{index}]"), item, addresses);
                items.iter().enumerate().map(item).collect::<Result<_>>().map(Value::List)
            }
            Literal::Table(entries) if !entries.iter().any(is_tensor) => {
                let member = |(name, item): &(Name, _)| {
                    Ok((key(name), self.with_addresses(&format!("{path}.{name}"), item, addresses)?))
                };
                entries.iter().map(member).collect::<Result<_>>().map(Value::Members)
            }
            Literal::Text(_) | Literal::Table(_) => {
                let view: ViewOrName = literal.parse()?;
                addresses.push((key(path), self.view(&Placed { span: literal.span(), value: view })?));
                Ok(Value::Int(0))
            }
        }
    }
}
