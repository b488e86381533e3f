//! Reads the format's types from a tree of [`Literal`]s.
//!
//! This is a serde deserializer whose error is a [`Problem`]. So an unknown key or a wrong type arrives as a call with
//! its parts, and is worded for readers who know TOML and no Rust. Each problem points at the innermost value that it
//! is about.

use std::fmt::Display;

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error, Expected, IntoDeserializer, MapAccess, Unexpected, Visitor};
use serde_spanned::de::{SpannedDeserializer, is_spanned};
use tickgraph_shader::Value;
use toml::Spanned;
use toml::de::DeValue;

use super::literal::{Literal, Name, Placed};
use crate::scenario::problem::{At, Problem, Result, refuse};

impl Error for Problem {
    fn custom<T: Display>(message: T) -> Self {
        Self::invalid(message)
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("key", key, known)
    }

    fn unknown_variant(value: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("value", value, known)
    }

    fn missing_field(key: &'static str) -> Self {
        Self::invalid(format!("missing key `{key}`"))
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Seq => Unexpected::Other("list"),
            Unexpected::Map => Unexpected::Other("table"),
            other => other,
        };
        Self::invalid(format!("invalid type: {found}, expected {expected}"))
    }
}

/// Reads a TOML value as a type of the format.
pub fn read_toml<T: DeserializeOwned>(toml: Spanned<DeValue>) -> Result<T> {
    T::deserialize(Reader { literal: Placed::from_toml(toml)?, is_strict: false })
}

/// One value that is being read.
pub struct Reader {
    literal: Placed<Literal>,
    /// Set by `parse_with`, which refuses a list with items to spare. The format's own tables ignore such items.
    is_strict: bool,
}

impl Placed<Literal> {
    /// Reads a value that the format leaves open, such as `args` or a view, once its meaning is known. A problem points
    /// at the whole value.
    pub fn parse_with<T>(&self, read: impl FnOnce(Reader) -> Result<T>) -> Result<T> {
        self.check_integers()?;
        let read = read(Reader { literal: self.clone(), is_strict: true });
        read.map_err(|problem| Problem { span: Some(self.span()), ..problem })
    }

    /// As [`parse_with`](Self::parse_with), for a type that reads itself.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        self.parse_with(T::deserialize)
    }

    /// Refuses an integer beyond TOML's own range, of 64 signed bits.
    fn check_integers(&self) -> Result<()> {
        match &self.value {
            Literal::Single(Value::Int(number)) if i64::try_from(*number).is_err() => {
                refuse!(at self.span(), "{number} is above the limit of {}", i64::MAX)
            }
            Literal::List(items) => items.iter().try_for_each(Self::check_integers),
            Literal::Table(entries) => entries.iter().try_for_each(|(_, item)| item.check_integers()),
            _ => Ok(()),
        }
    }
}

impl Reader {
    /// The problem that this value is not the `expected` kind of value.
    fn wrong_type(&self, expected: &str) -> Problem {
        let found = match &self.literal.value {
            Literal::Single(Value::Bool(flag)) => Unexpected::Bool(*flag),
            Literal::Single(Value::Float(number)) => Unexpected::Float(*number),
            Literal::Single(number) => Unexpected::Other(&format!("integer `{number}`")),
            Literal::Text(text) => Unexpected::Str(text),
            Literal::List(_) => Unexpected::Seq,
            Literal::Table(_) => Unexpected::Map,
        };
        Problem::invalid_type(found, &expected).at(self.literal.span())
    }

    /// Reads an integer from 0 to `most`.
    fn whole_number<'de, V: Visitor<'de>>(self, visitor: V, most: u64, expected: &str) -> Result<V::Value> {
        match self.literal.value {
            Literal::Single(Value::Int(number)) if (0..=most.into()).contains(&number) => self.deserialize_any(visitor),
            Literal::Single(Value::Int(number)) => {
                refuse!(at self.literal.span, "invalid value: integer `{number}`, expected {expected}")
            }
            _ => Err(self.wrong_type(expected)),
        }
    }
}

/// The entries of a table, with its keys as text that keeps its place.
fn entries<'de>(table: Vec<(Name, Placed<Literal>)>, is_strict: bool) -> impl MapAccess<'de, Error = Problem> {
    MapDeserializer::new(table.into_iter().map(move |(key, literal)| {
        let key = Placed { span: key.span, value: Literal::Text(key.value) };
        (Reader { literal: key, is_strict }, Reader { literal, is_strict })
    }))
}

impl<'de> Deserializer<'de> for Reader {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let Self { literal, is_strict } = self;
        let read = match literal.value {
            Literal::Single(Value::Int(number)) => match (i64::try_from(number), u64::try_from(number)) {
                (Ok(number), _) => visitor.visit_i64(number),
                (_, Ok(number)) => visitor.visit_u64(number),
                _ => visitor.visit_i128(number),
            },
            Literal::Single(Value::Float(number)) => visitor.visit_f64(number),
            Literal::Single(flag) => visitor.visit_bool(flag == Value::Bool(true)),
            Literal::Text(text) => visitor.visit_string(text),
            Literal::Table(table) => visitor.visit_map(entries(table, is_strict)),
            Literal::List(items) => {
                let len = items.len();
                let mut items = SeqDeserializer::new(items.into_iter().map(|literal| Self { literal, is_strict }));
                let read = visitor.visit_seq(&mut items);
                if read.is_ok() && is_strict && items.end().is_err() {
                    refuse!("invalid length {len}, expected fewer elements in array");
                }
                read
            }
        };
        read.at(literal.span)
    }

    // serde would name these five by their Rust types.

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.whole_number(visitor, u32::MAX.into(), "a whole number from 0 to 4294967295")
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.whole_number(visitor, u64::MAX, "a whole number, 0 or more")
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let is_number = matches!(self.literal.value, Literal::Single(Value::Int(_) | Value::Float(_)));
        if is_number { self.deserialize_any(visitor) } else { Err(self.wrong_type("a number")) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let is_list = matches!(self.literal.value, Literal::List(_));
        if is_list { self.deserialize_any(visitor) } else { Err(self.wrong_type("a list")) }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let is_table = matches!(self.literal.value, Literal::Table(_));
        if is_table { self.deserialize_any(visitor) } else { Err(self.wrong_type("a table")) }
    }

    /// TOML has no null: `None` is a key that is left out.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let span = self.literal.span();
        visitor.visit_some(self).at(span)
    }

    /// A [`Placed`] asks for a struct of a special name, and gets the value's span along with the value.
    fn deserialize_struct<V: Visitor<'de>>(self, name: &'static str, _: &[&str], visitor: V) -> Result<V::Value> {
        if !is_spanned(name) {
            return self.deserialize_any(visitor);
        }
        let span = self.literal.span();
        visitor.visit_map(SpannedDeserializer::new(self, span.clone())).at(span)
    }

    /// Writes out the shorthands that `literal` declares.
    fn deserialize_newtype_struct<V: Visitor<'de>>(mut self, name: &str, visitor: V) -> Result<V::Value> {
        let span = self.literal.span();
        match (name, &self.literal.value) {
            ("Many" | "Sides", Literal::List(_)) | ("ViewOrName", Literal::Table(_)) => {}
            ("Many", Literal::Text(_) | Literal::Table(_)) | ("Sides", Literal::Single(Value::Int(_))) => {
                self.literal = Placed { span, value: Literal::List(vec![self.literal]) };
            }
            ("ViewOrName", Literal::Text(_)) => {
                let key = Name { span: span.clone(), value: "tensor".to_owned() };
                self.literal = Placed { span, value: Literal::Table(vec![(key, self.literal)]) };
            }
            ("ViewOrName", Literal::List(_)) => refuse!(at span, "expected one name or table, found a list"),
            ("Many" | "ViewOrName", _) => return Err(self.wrong_type("a name in quotes")),
            ("Sides", _) => return Err(self.wrong_type("a whole number, or a list of them")),
            _ => {}
        }
        visitor.visit_newtype_struct(self)
    }

    /// What stands after the name of a variant that has no value, as in `{ f32 = {} }` or `{ f32 = [] }`.
    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match &self.literal.value {
            Literal::List(items) if items.is_empty() => visitor.visit_unit(),
            Literal::Table(entries) if entries.is_empty() => visitor.visit_unit(),
            _ => Err(self.wrong_type("an empty table")),
        }
    }

    /// A variant is its name, or a table whose one key is its name.
    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        let read = match self.literal.value {
            Literal::Text(name) => visitor.visit_enum(name.into_deserializer()),
            Literal::Table(table) => match table.len() {
                0 => Err(Problem::invalid("wanted exactly 1 element, found 0 elements")),
                1 => visitor.visit_enum(MapAccessDeserializer::new(entries(table, self.is_strict))),
                _ => Err(Problem::invalid("wanted exactly 1 element, more than 1 element")),
            },
            _ if self.is_strict => Err(Problem::invalid_type(Unexpected::UnitVariant, &"string only")),
            _ => Err(Problem::invalid("wanted string or table")),
        };
        read.at(self.literal.span)
    }

    serde::forward_to_deserialize_any! {
        bool u8 u16 i8 i16 i32 i64 f32 char str string bytes byte_buf
        unit_struct tuple tuple_struct identifier ignored_any
    }
}

impl IntoDeserializer<'_, Problem> for Reader {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
