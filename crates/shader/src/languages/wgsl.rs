//! Compiles WGSL with naga, and turns its errors into diagnostics.
//!
//! The code keeps WGSL's zeroed variables and its defined division. It gets no bounds checks and no loop counters: the
//! device checks buffers as it does for GLSL, and clamped indices would hide overruns and rule out fusion.

use std::error::Error;
use std::iter::successors;
use std::mem;

use itertools::Itertools;
use naga::back::spv::{self, DebugInfo, WriterFlags};
use naga::compact::{KeepUnused, compact};
use naga::valid::{ModuleInfo, ValidationError, ValidationFlags, Validator};
use naga::{AddressSpace, EntryPoint, Expression, Function, ShaderStage, Span, Statement};
use rspirv::spirv::SourceLanguage;

use super::{choose_entry_point, overrides};
use crate::limits::MAX_WGSL_EXPRESSION_DEPTH;
use crate::shader::Description;
use crate::{Key, Result, ShaderError, Value, source, spirv};

/// Compiles `text` with these values for its overrides.
pub(crate) fn compile(shader: &Description, text: &str, constants: &[(Key, Value)]) -> Result<Vec<u32>> {
    let name = shader.name();
    source::check_depth(&name, &operators(text), MAX_WGSL_EXPRESSION_DEPTH)?;
    let error_at = |span: Span, message: String| {
        let line = span.to_range().and_then(|range| text.as_bytes().get(..range.start));
        let line = line.map(|before| 1 + before.iter().filter(|byte| **byte == b'\n').count() as u32);
        ShaderError::in_file(&name, line, &message)
    };
    let validate = |module: &naga::Module| -> Result<ModuleInfo> {
        Validator::new(ValidationFlags::all(), spv::supported_capabilities()).validate(module).map_err(|error| {
            // The spans go from the function inwards.
            let span = error.spans().last().map(|(span, _)| *span).or_else(|| entry_point_span(error.as_inner(), text));
            error_at(span.unwrap_or_default(), with_causes(error.as_inner()))
        })
    };

    let mut module = naga::front::wgsl::parse_str(text).map_err(|error| {
        let labels = error.labels().map(|(_, label)| label).filter(|label| !error.message().contains(label));
        let message = [error.message()].into_iter().chain(labels).chain(error.notes()).join("; ");
        error_at(error.labels().next().map(|(span, _)| span).unwrap_or_default(), message)
    })?;
    validate(&module)?;
    let values = overrides::values(&module, constants)?;

    keep_one_entry_point(&mut module, shader)?;
    hold_bindings(&mut module);
    compact(&mut module, KeepUnused::No);
    let values = overrides::for_remaining(&module, values).map_err(|(span, message)| error_at(span, message))?;
    let info = validate(&module)?;
    let (module, info) = naga::back::pipeline_constants::process_overrides(&module, &info, None, &values)
        .map_err(|error| error_at(Span::UNDEFINED, with_causes(&error)))?;

    let mut module = module.into_owned();
    module.entry_points.truncate(1);

    let options = spv::Options {
        lang_version: (1, 5),
        flags: WriterFlags::DEBUG,
        force_loop_bounding: false,
        debug_info: Some(DebugInfo { source_code: text, file_name: &name, language: SourceLanguage::WGSL }),
        ..spv::Options::default()
    };
    let words = spv::write_vec(&module, &info, &options, None);
    let words = words.map_err(|error| error_at(Span::UNDEFINED, with_causes(&error)))?;
    Ok(spirv::name_lone_values(&spirv::separate_layouts(&words)))
}

/// Drops the other entry points, which may be of stages that need more of the device.
fn keep_one_entry_point(module: &mut naga::Module, shader: &Description) -> Result {
    let (mut compute, others): (Vec<_>, Vec<_>) =
        module.entry_points.drain(..).partition(|entry| entry.stage == ShaderStage::Compute);
    if compute.is_empty() {
        let entry_points = others.iter().map(|entry| format!("`{}` ({:?})", entry.name, entry.stage)).collect();
        return Err(ShaderError::NotCompute { entry_points });
    }
    let names: Vec<_> = compute.iter().map(|entry| entry.name.as_str()).collect();
    let entry = compute.swap_remove(choose_entry_point(shader, &names)?);

    module.entry_points.push(entry);
    Ok(())
}

/// naga drops a binding that no entry point uses, yet the user may bind it, as in GLSL. So each gets an entry point that
/// only mentions it. These come after the real one, and are removed before the code is written.
fn hold_bindings(module: &mut naga::Module) {
    let Some(real) = module.entry_points.first_mut() else { return };
    let function = mem::take(&mut real.function);
    let empty = real.clone();
    real.function = function;

    for (handle, variable) in module.global_variables.iter() {
        if variable.binding.is_some() || variable.space == AddressSpace::Immediate {
            let mut holder = EntryPoint { name: format!("holder of {}", handle.index()), ..empty.clone() };
            let Function { expressions, named_expressions, body, .. } = &mut holder.function;
            let mut mention = expressions.append(Expression::GlobalVariable(handle), Span::UNDEFINED);
            // The one use of an immediate that naga allows is a load.
            if variable.space == AddressSpace::Immediate {
                mention = expressions.append(Expression::Load { pointer: mention }, Span::UNDEFINED);
                body.push(Statement::Emit(expressions.range_from(1)), Span::UNDEFINED);
            }
            named_expressions.insert(mention, String::new());
            module.entry_points.push(holder);
        }
    }
}

/// `text` without its comments, and with a `+` for each member and index, which nest as deep in naga as operators do.
fn operators(text: &str) -> Vec<u8> {
    let mut code = Vec::new();
    let mut open_comments = 0_usize;
    let mut rest = text.as_bytes();
    while let Some(&first) = rest.first() {
        let mut len = 2;
        match rest {
            [b'/', b'*', ..] => open_comments += 1,
            [b'*', b'/', ..] if open_comments > 0 => open_comments -= 1,
            _ if open_comments > 0 => len = 1,
            [b'/', b'/', ..] => len = rest.iter().position(|byte| *byte == b'\n').unwrap_or(rest.len()),
            _ => {
                code.push(if matches!(first, b'.' | b'[') { b'+' } else { first });
                len = 1;
            }
        }
        rest = &rest[len..];
    }
    code
}

/// Where the entry point that is at fault starts, for the errors to which naga gives no place.
fn entry_point_span(error: &ValidationError, text: &str) -> Option<Span> {
    let ValidationError::EntryPoint { name, .. } = error else { return None };
    let start = text.find(&format!("fn {name}("))?;
    Some(Span::from(start..start + 2))
}

/// naga's outermost message says only which function is invalid.
fn with_causes(error: &(dyn Error + 'static)) -> String {
    successors(Some(error), |&error| error.source()).join(": ")
}
