//! The building blocks of the format: values that know their place, free-form values, and shorthands.
//!
//! The shorthands are plain newtypes here. `reader` knows them by name, and writes each out in full before it is read.

use std::borrow::{Borrow, Cow};
use std::cmp::Ordering;
use std::fmt;

use derive_more::{Deref, Display};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use tickgraph_shader::{Key, Value};
use toml::Spanned;
use toml::de::{DeValue, ValueDeserializer};

use super::View;
use crate::scenario::problem::{Problem, Result, Span, refuse};

/// A value, and where in the file it is written.
#[derive(Clone, Debug, Default, Deref, Display)]
#[display("{value}")]
pub struct Placed<T> {
    pub span: Span,
    #[deref]
    pub value: T,
}

/// A key or a name. It compares as its text does, so a map of names can be searched with a `str`.
pub type Name = Placed<String>;

impl<T> Placed<T> {
    pub fn span(&self) -> Span {
        self.span.clone()
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.value
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl Eq for Name {}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        self.value.cmp(&other.value)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Placed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let spanned = Spanned::deserialize(deserializer)?;
        Ok(Self { span: spanned.span(), value: spanned.into_inner() })
    }
}

/// Implements `JsonSchema` by an expression, in place wherever the type is used.
macro_rules! inline_schema {
    ($type:ty $(where $parameter:ident)?, |$generator:pat_param| $schema:expr) => {
        impl$(<$parameter: JsonSchema>)? JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    };
}

inline_schema!(Placed<T> where T, |generator| generator.subschema_for::<T>());
inline_schema!(Literal, |_| json_schema!({}));
inline_schema!(Number, |_| json_schema!({ "type": "number" }));
inline_schema!(Many<T> where T, |generator| json_schema!({
    "anyOf": [generator.subschema_for::<T>(), generator.subschema_for::<Vec<T>>()]
}));
inline_schema!(Sides, |generator| Many::<u64>::json_schema(generator));
inline_schema!(ViewOrName, |generator| json_schema!({
    "anyOf": [{ "type": "string" }, generator.subschema_for::<View>()]
}));

/// Any TOML value but a date. It stays in this form where its meaning depends on a shader or an operator.
#[derive(Clone, Debug)]
pub enum Literal {
    /// A number or a boolean.
    Single(Value),
    Text(String),
    List(Vec<Placed<Literal>>),
    Table(Vec<(Name, Placed<Literal>)>),
}

impl Placed<Literal> {
    /// As a value for a shader. A key made of digits is a position, for SPIR-V that has no names.
    pub fn to_value(&self) -> Result<Value> {
        let member = |(name, item): &(Name, Self)| Ok((key(name), item.to_value()?));
        Ok(match &self.value {
            Literal::Single(value) => value.clone(),
            Literal::Text(text) => refuse!(at self.span(), "expected a number, found the text {text:?}"),
            Literal::List(items) => Value::List(items.iter().map(Self::to_value).collect::<Result<_>>()?),
            Literal::Table(entries) => Value::Members(entries.iter().map(member).collect::<Result<_>>()?),
        })
    }

    /// The same tree, with its numbers parsed.
    pub fn from_toml(toml: Spanned<DeValue>) -> Result<Self> {
        let span = toml.span();
        let value = match toml.into_inner() {
            DeValue::Datetime(_) => refuse!(at span, "invalid type: date, expected a number or quoted text"),
            DeValue::Array(items) => Literal::List(items.into_iter().map(Self::from_toml).collect::<Result<_>>()?),
            DeValue::Table(table) => {
                let entries = table.into_iter().map(|(name, item)| {
                    Ok((Name { span: name.span(), value: name.into_inner().into_owned() }, Self::from_toml(item)?))
                });
                Literal::Table(entries.collect::<Result<_>>()?)
            }
            single => {
                let single = ValueDeserializer::from(Spanned::new(span.clone(), single));
                Literal::deserialize(single).map_err(Problem::syntax)?
            }
        };
        Ok(Self { span, value })
    }
}

/// A table's key as the name of a binding or a member, or as its position if it is made of digits.
pub fn key(name: &str) -> Key {
    name.parse().map_or_else(|_| name.into(), Key::Position)
}

impl<'de> Deserialize<'de> for Literal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(LiteralVisitor)
    }
}

struct LiteralVisitor;

macro_rules! visit_singles {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: Error>(self, value: $type) -> Result<Literal, E> {
            Ok(Literal::Single(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for LiteralVisitor {
    type Value = Literal;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number, text, a list or a table")
    }

    visit_singles!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_f64: f64);

    fn visit_str<E: Error>(self, text: &str) -> Result<Literal, E> {
        Ok(Literal::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Literal, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(Literal::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<Literal, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = table.next_entry()? {
            entries.push(entry);
        }
        Ok(Literal::Table(entries))
    }
}

/// An integer or a float, kept exactly.
#[derive(Clone, Debug)]
pub struct Number(pub Value);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Literal::deserialize(deserializer)? {
            Literal::Single(number @ (Value::Int(_) | Value::Float(_))) => Ok(Self(number)),
            _ => Err(Error::custom("expected a number")),
        }
    }
}

/// One value, or a list of them.
#[derive(Clone, Debug, Default, Deref, Deserialize)]
pub struct Many<T>(pub Vec<Placed<T>>);

/// A shape: the length of each axis, or of the only one.
#[derive(Clone, Debug, Deserialize)]
pub struct Sides(pub Vec<u64>);

/// A view, or the name of a tensor, which is short for a view of all of it.
#[derive(Clone, Debug, Deserialize)]
pub struct ViewOrName(pub View);

impl Placed<ViewOrName> {
    /// The name of its tensor, at the place of the whole view.
    pub fn tensor_name(&self) -> Name {
        Name { span: self.span(), value: self.0.tensor.clone() }
    }
}
