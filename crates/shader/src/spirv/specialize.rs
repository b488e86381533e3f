//! Matches the user's values to a module's specialization constants.

use std::collections::BTreeMap;

use itertools::Itertools;
use rspirv::spirv::{Decoration, Op};

use super::Declarations;
use crate::error::nearest;
use crate::{Key, Result, Scalar, ScalarBytes, ShaderError, Value, ValueError};

struct SpecConstant<'a> {
    constant_id: u32,
    name: &'a str,
    /// `None` for a bool.
    scalar: Option<Scalar>,
}

/// The bytes of each constant that is set, by `constant_id`.
pub(super) fn encode(declarations: &Declarations, values: &[(Key, Value)]) -> Result<BTreeMap<u32, Vec<u8>>> {
    let constants = spec_constants(declarations);
    let mut chosen = BTreeMap::new();
    for (key, value) in values {
        let constant = constants.iter().find(|constant| match key {
            Key::Name(name) => !name.is_empty() && constant.name == name,
            Key::Position(position) => constant.constant_id == *position,
        });
        let constant = constant.ok_or_else(|| unknown(key, &constants))?;
        // Vulkan takes one value for each id, of exactly the size of the constant.
        let id = constant.constant_id;
        let sharing = declared(declarations).filter(|other| other.constant_id == id);
        if !sharing.map(|other| other.scalar.map_or(4, Scalar::size)).all_equal() {
            return Err(ShaderError::Unsupported { what: format!("constant_id {id} for types of two sizes") });
        }
        chosen.insert(id, (constant, value));
    }
    chosen.into_iter().map(|(id, (constant, value))| Ok((id, constant.encode(value)?))).collect()
}

/// By id. A local size can share its id with a named constant, which then comes first.
fn spec_constants(declarations: &Declarations) -> Vec<SpecConstant<'_>> {
    let mut constants: Vec<_> = declared(declarations).collect();
    constants.sort_by_key(|constant| (constant.constant_id, constant.name.is_empty()));
    constants.dedup_by(|later, earlier| later.constant_id == earlier.constant_id && later.name.is_empty());
    constants
}

fn declared(declarations: &Declarations) -> impl Iterator<Item = SpecConstant<'_>> {
    let is_special = |op| matches!(op, Op::SpecConstant | Op::SpecConstantTrue | Op::SpecConstantFalse);
    declarations.definitions.iter().filter(move |constant| is_special(constant.op)).filter_map(|constant| {
        let constant_id = declarations.decoration(constant.id, Decoration::SpecId)?;
        let scalar = declarations.scalar(constant.ty);
        Some(SpecConstant { constant_id, name: declarations.name(constant.id), scalar })
    })
}

impl SpecConstant<'_> {
    fn encode(&self, value: &Value) -> Result<Vec<u8>> {
        let bytes = match (self.scalar, value) {
            (Some(scalar), _) => scalar.encode(value),
            (None, Value::Bool(_) | Value::Int(0 | 1)) => Scalar::U32.encode(value),
            (None, _) => Err(ValueError::Kind { expected: "a bool".to_owned(), found: value.summary() }),
        };
        let path = || if self.name.is_empty() { format!("constant_id {}", self.constant_id) } else { self.name.into() };
        bytes.map_err(|error| ShaderError::Value { path: path(), error })
    }
}

fn unknown(key: &Key, constants: &[SpecConstant<'_>]) -> ShaderError {
    let describe = |constant: &SpecConstant<'_>| match constant.name {
        "" => format!("#{}", constant.constant_id),
        name => format!("`{name}` (#{})", constant.constant_id),
    };
    let nearest = nearest(key, constants.iter().map(|constant| constant.name));
    ShaderError::UnknownConstant { key: key.clone(), available: constants.iter().map(describe).collect(), nearest }
}
