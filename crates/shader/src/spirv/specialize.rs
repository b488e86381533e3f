//! Matches the user's values to a module's specialization constants.

use std::collections::BTreeMap;

use rspirv::spirv::{Decoration, Op};

use super::Declarations;
use crate::error::nearest;
use crate::{Key, Scalar, ScalarBytes, ShaderError, Value, ValueError};

struct SpecConstant<'a> {
    constant_id: u32,
    name: &'a str,
    /// `None` for a bool.
    scalar: Option<Scalar>,
}

/// The bytes of each constant that is set, by `constant_id`.
pub(super) fn encode(
    declarations: &Declarations,
    values: &[(Key, Value)],
) -> Result<BTreeMap<u32, Vec<u8>>, ShaderError> {
    let constants = spec_constants(declarations);
    let mut chosen = BTreeMap::new();
    for (key, value) in values {
        let constant = constants.iter().find(|constant| match key {
            Key::Name(name) => !name.is_empty() && constant.name == name,
            Key::Position(position) => constant.constant_id == *position,
        });
        let constant = constant.ok_or_else(|| unknown(key, &constants))?;
        check_one_size(declarations, constant.constant_id)?;
        chosen.insert(constant.constant_id, (constant, value));
    }
    chosen.into_iter().map(|(id, (constant, value))| Ok((id, constant.encode(value)?))).collect()
}

/// Vulkan takes one value for each id, of exactly the size of the constant.
fn check_one_size(declarations: &Declarations, constant_id: u32) -> Result<(), ShaderError> {
    let sharing = declared(declarations).filter(|constant| constant.constant_id == constant_id);
    let mut sizes = sharing.map(|constant| constant.scalar.map_or(4, Scalar::size));
    let first = sizes.next();
    if sizes.any(|size| Some(size) != first) {
        return Err(ShaderError::Unsupported { what: format!("constant_id {constant_id} for types of two sizes") });
    }
    Ok(())
}

/// By id. A local size can share its id with a named constant, which then comes first.
fn spec_constants(declarations: &Declarations) -> Vec<SpecConstant<'_>> {
    let mut constants: Vec<_> = declared(declarations).collect();
    constants.sort_by_key(|constant| (constant.constant_id, constant.name.is_empty()));
    constants.dedup_by(|later, earlier| later.constant_id == earlier.constant_id && later.name.is_empty());
    constants
}

fn declared(declarations: &Declarations) -> impl Iterator<Item = SpecConstant<'_>> {
    declarations
        .definitions
        .iter()
        .filter(|constant| matches!(constant.op, Op::SpecConstant | Op::SpecConstantTrue | Op::SpecConstantFalse))
        .filter_map(|constant| {
            let constant_id = declarations.decoration(constant.id, Decoration::SpecId)?;
            let (name, scalar) = (declarations.name(constant.id), declarations.scalar(constant.ty));
            Some(SpecConstant { constant_id, name, scalar })
        })
}

impl SpecConstant<'_> {
    fn encode(&self, value: &Value) -> Result<Vec<u8>, ShaderError> {
        let bytes = match (self.scalar, value) {
            (Some(scalar), _) => scalar.encode(value),
            (None, Value::Bool(_) | Value::Int(0 | 1)) => Scalar::U32.encode(value),
            (None, _) => Err(ValueError::Kind { expected: "a bool".to_owned(), found: value.summary() }),
        };
        bytes.map_err(|error| {
            let path =
                if self.name.is_empty() { format!("constant_id {}", self.constant_id) } else { self.name.into() };
            ShaderError::Value { path, error }
        })
    }
}

fn unknown(key: &Key, constants: &[SpecConstant<'_>]) -> ShaderError {
    let describe = |constant: &SpecConstant<'_>| match constant.name {
        "" => format!("#{}", constant.constant_id),
        name => format!("`{name}` (#{})", constant.constant_id),
    };
    ShaderError::UnknownConstant {
        key: key.clone(),
        available: constants.iter().map(describe).collect(),
        nearest: nearest(key, constants.iter().map(|constant| constant.name)),
    }
}
