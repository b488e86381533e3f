//! Matches the user's constants to the `override` declarations of WGSL.
//!
//! They are named, converted and refused as specialization constants are, though naga compiles them into the code.

use naga::back::PipelineConstants;
use naga::{Module, Override, ScalarKind, Span};

use crate::error::nearest;
use crate::{Key, Result, Scalar, ScalarBytes, ShaderError, Value, ValueError};

/// The value of each override that is set. Of two entries for one override, the later wins.
pub(super) fn values(module: &Module, constants: &[(Key, Value)]) -> Result<PipelineConstants> {
    // An override with no name is an expression of others.
    let declared = || module.overrides.iter().map(|(_, each)| each).filter(|each| each.name.is_some());
    let mut values = PipelineConstants::default();
    for (key, value) in constants.iter().rev() {
        let found = declared().find(|each| match key {
            Key::Name(wanted) => name(each) == wanted,
            Key::Position(id) => each.id.map(u32::from) == Some(*id),
        });
        let Some(found) = found else {
            let describe = |each: &Override| match each.id {
                Some(id) => format!("`{}` (#{id})", name(each)),
                None => format!("`{}`", name(each)),
            };
            let available = declared().map(describe).collect();
            let nearest = nearest(key, declared().map(name));
            return Err(ShaderError::UnknownConstant { key: key.clone(), available, nearest });
        };
        if !values.contains_key(&naga_key(found)) {
            let number = convert(module.types[found.ty].inner.scalar(), value);
            let number = number.map_err(|error| ShaderError::Value { path: name(found).to_owned(), error })?;
            values.insert(naga_key(found), number);
        }
    }
    Ok(values)
}

/// Those of `values` whose overrides are left in a compacted module, or the place of one that lacks a value.
pub(super) fn for_remaining(module: &Module, values: PipelineConstants) -> Result<PipelineConstants, (Span, String)> {
    let mut remaining = PipelineConstants::default();
    for (handle, each) in module.overrides.iter() {
        match values.get(&naga_key(each)) {
            Some(number) => _ = remaining.insert(naga_key(each), *number),
            None if each.init.is_some() => {}
            None => {
                let message = format!("override `{}` has no default, so it must be set as a constant", name(each));
                return Err((module.overrides.get_span(handle), message));
            }
        }
    }
    Ok(remaining)
}

fn name(declared: &Override) -> &str {
    declared.name.as_deref().unwrap_or_default()
}

/// naga knows an override that has an id by that alone.
fn naga_key(declared: &Override) -> String {
    declared.id.map_or_else(|| name(declared).to_owned(), |id| id.to_string())
}

/// naga takes every value as an `f64`, and would drop a fraction in silence.
fn convert(ty: Option<naga::Scalar>, value: &Value) -> Result<f64, ValueError> {
    let is_declared = |scalar: &&Scalar| {
        ty.is_some_and(|ty| {
            ty.kind != ScalarKind::Bool
                && scalar.size() == u64::from(ty.width)
                && scalar.is_float() == (ty.kind == ScalarKind::Float)
                && scalar.is_signed() == (ty.kind != ScalarKind::Uint)
        })
    };
    match (Scalar::ALL.iter().find(is_declared), value) {
        (Some(scalar), _) => _ = scalar.encode(value)?,
        (None, Value::Bool(_) | Value::Int(0 | 1)) => {}
        (None, _) => return Err(ValueError::Kind { expected: "a bool".to_owned(), found: value.summary() }),
    }
    let is_float = ty.is_some_and(|ty| ty.kind == ScalarKind::Float);
    match *value {
        Value::Bool(flag) => Ok(u8::from(flag).into()),
        Value::Int(number) if is_float || number as f64 as i128 == number => Ok(number as f64),
        Value::Float(number) if number.is_finite() => Ok(number),
        _ => Err(ValueError::Kind { expected: "a finite number that an f64 holds".to_owned(), found: value.summary() }),
    }
}
