//! Python's numbers, lists and dicts as the values of constants, and as the arguments of operators.
//!
//! A list may hold itself, or the same list many times over, so both the depth and the total are limited.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use tickgraph::{Key, Value};

use crate::errors::UsageError;

const DEEPEST: u32 = 64;
/// As many floats as the largest uniform block holds.
const MOST_ITEMS: u32 = 4 << 20;

/// One level of a Python value.
enum Plain<'py> {
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(String),
    List(Vec<Bound<'py, PyAny>>),
    Dict(Vec<(Bound<'py, PyAny>, Bound<'py, PyAny>)>),
}

/// Converts one value, and counts its items.
#[derive(Default)]
struct Converter {
    items: u32,
}

impl Converter {
    fn open<'py>(&mut self, object: &Bound<'py, PyAny>, depth: u32) -> PyResult<Plain<'py>> {
        self.items += 1;
        if depth > DEEPEST {
            return Err(UsageError::new_err(format!("a value is nested deeper than the limit of {DEEPEST}")));
        }
        if self.items > MOST_ITEMS {
            return Err(UsageError::new_err(format!("a value has more items than the limit of {MOST_ITEMS}")));
        }
        Ok(if let Ok(flag) = object.cast::<PyBool>() {
            Plain::Bool(flag.is_true())
        } else if object.is_instance_of::<PyInt>() {
            Plain::Int(object.extract().map_err(|_| UsageError::new_err("an integer has more than 128 bits"))?)
        } else if object.is_instance_of::<PyFloat>() {
            Plain::Float(object.extract()?)
        } else if object.is_instance_of::<PyString>() {
            Plain::Text(object.extract()?)
        } else if let Ok(list) = object.cast::<PyList>() {
            Plain::List(list.iter().collect())
        } else if let Ok(tuple) = object.cast::<PyTuple>() {
            Plain::List(tuple.iter().collect())
        } else if let Ok(dict) = object.cast::<PyDict>() {
            Plain::Dict(dict.iter().collect())
        } else if let Ok(to_list) = object.getattr("tolist") {
            // NumPy's arrays and scalars.
            self.open(&to_list.call0()?, depth + 1)?
        } else {
            let found = object.get_type().name()?;
            return Err(PyTypeError::new_err(format!("a value is a number, a list, a dict or an array, not {found}")));
        })
    }

    fn value(&mut self, object: &Bound<'_, PyAny>, depth: u32) -> PyResult<Value> {
        Ok(match self.open(object, depth)? {
            Plain::Bool(flag) => Value::Bool(flag),
            Plain::Int(number) => Value::Int(number),
            Plain::Float(number) => Value::Float(number),
            Plain::Text(text) => return Err(PyTypeError::new_err(format!("a shader takes no text, such as '{text}'"))),
            Plain::List(items) => {
                Value::List(items.iter().map(|item| self.value(item, depth + 1)).collect::<PyResult<_>>()?)
            }
            Plain::Dict(entries) => {
                let members = entries.iter().map(|(name, item)| Ok((key(name)?, self.value(item, depth + 1)?)));
                Value::Members(members.collect::<PyResult<_>>()?)
            }
        })
    }

    fn argument(&mut self, object: &Bound<'_, PyAny>, depth: u32) -> PyResult<toml::Value> {
        Ok(match self.open(object, depth)? {
            Plain::Bool(flag) => flag.into(),
            Plain::Int(number) => {
                let too_large = |_| UsageError::new_err(format!("the argument {number} does not fit in an int64"));
                i64::try_from(number).map_err(too_large)?.into()
            }
            Plain::Float(number) => number.into(),
            Plain::Text(text) => text.into(),
            Plain::List(items) => {
                toml::Value::Array(items.iter().map(|item| self.argument(item, depth + 1)).collect::<PyResult<_>>()?)
            }
            Plain::Dict(entries) => {
                let entries = entries.iter().map(|(name, item)| Ok((name.extract()?, self.argument(item, depth + 1)?)));
                toml::Value::Table(entries.collect::<PyResult<_>>()?)
            }
        })
    }
}

/// The value of a constant or of a block's member.
pub fn value(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    Converter::default().value(object, 0)
}

/// An operator's arguments, as a scenario would give them.
pub fn arguments(object: &Bound<'_, PyAny>) -> PyResult<toml::Value> {
    Converter::default().argument(object, 0)
}

/// A name or a position.
pub fn key(object: &Bound<'_, PyAny>) -> PyResult<Key> {
    if object.is_instance_of::<PyString>() {
        return Ok(object.extract::<String>()?.into());
    }
    let invalid = |_| UsageError::new_err(format!("a key is a name, or a position up to {}, not {object:?}", u32::MAX));
    object.extract().map(Key::Position).map_err(invalid)
}

/// Specialization constants.
pub fn constants(dict: &Bound<'_, PyDict>) -> PyResult<Vec<(Key, Value)>> {
    entries(dict).iter().map(|(name, item)| Ok((key(name)?, value(item)?))).collect()
}

/// A snapshot, since converting an item runs Python code, which may change the dict.
pub fn entries<'py>(dict: &Bound<'py, PyDict>) -> Vec<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
    dict.iter().collect()
}
