//! What the engine reports, as JSON, from which the Python half makes its dataclasses and NumPy types.

use serde_json::{Value, json};
use tickgraph::{MemoryUsage, Plan, PlannedOp, Stats, Timings};
use tickgraph_systems::shader::{Binding, BindingKind, Interface, Type};

/// An object with these fields of `$from`, under their own names.
macro_rules! fields {
    ($from:expr, $($field:ident)*) => { Value::from_iter([$((stringify!($field), json!($from.$field))),*]) };
}

pub fn stats(stats: &Stats) -> Value {
    fields!(stats,
        ticks submits recordings dispatches barriers transfers pipelines cached_pipelines compiled_shaders
        bytes_uploaded bytes_downloaded
    )
}

pub fn memory_usage(usage: &MemoryUsage) -> Value {
    fields!(usage, bytes peak_bytes staging_bytes objects allocations)
}

pub fn timings(timings: &Timings) -> Value {
    timings.operations().iter().map(|timing| fields!(timing, index name start nanoseconds count)).collect()
}

pub fn plan(plan: &Plan) -> Value {
    let names = |ops: &[PlannedOp]| ops.iter().map(|op| op.name.clone()).collect::<Value>();
    let unbatched = plan.levels.iter().flat_map(|level| {
        level.groups.iter().filter_map(|group| {
            let first = level.ops.get(*group.ops.first()?)?;
            Some(json!([first.name, group.unbatched.as_ref()?]))
        })
    });
    json!({
        "levels": plan.levels.iter().map(|level| names(&level.ops)).collect::<Value>(),
        "fused": plan.fused.iter().map(|group| names(&group.ops)).collect::<Value>(),
        "fused_levels": plan.fused_levels,
        "unfused": plan.apart.iter().map(|it| json!([it.earlier.name, it.later.name, it.reason])).collect::<Value>(),
        "unbatched": unbatched.collect::<Value>(),
    })
}

/// `constants` are the names of those that the shader has accepted.
pub fn interface(interface: &Interface, constants: &[&str]) -> Value {
    json!({
        "bindings": interface.bindings.iter().map(binding).collect::<Value>(),
        "push": interface.push.as_ref().map(block),
        "constants": constants,
    })
}

fn binding(binding: &Binding) -> Value {
    let (kind, layout) = match &binding.kind {
        BindingKind::Storage(ty) => ("storage", block(ty)),
        BindingKind::Uniform(ty) => ("uniform", block(ty)),
        _ => ("other", Value::Null),
    };
    // A texel buffer takes a plain tensor.
    let image = binding.kind.image().filter(|image| image.dimensions > 1).map(|image| {
        json!({
            "kind": format!("{}d{}", image.dimensions, if image.arrayed { "_array" } else { "" }),
            "is_float": image.sampled.is_float(),
            "packed": image.format.and_then(|format| format.packed).map(|packed| packed.to_string()),
        })
    });
    let names = binding.names.iter().chain(binding.variables.iter().flat_map(|variable| &variable.names));
    json!({
        "names": names.cloned().collect::<Value>(),
        "kind": kind,
        "layout": layout,
        "image": image,
        "writes": binding.writes,
    })
}

fn block(ty: &Type) -> Value {
    layout(ty.without_wrappers().as_ref().unwrap_or(ty))
}

/// A number, an array or a struct. Vectors and matrices are arrays, in the order in which they are stored.
pub fn layout(ty: &Type) -> Value {
    let array =
        |element: Value, len: Option<u64>, stride: u64| json!({ "element": element, "len": len, "stride": stride });
    match *ty {
        Type::Scalar(scalar) => json!({ "number": scalar.name() }),
        Type::Address => json!({ "number": "u64" }),
        Type::Vector { scalar, len } => array(layout(&Type::Scalar(scalar)), Some(len.into()), scalar.size()),
        Type::Matrix { scalar, columns, rows, stride, row_major, .. } => {
            let [lines, len] = if row_major { [rows, columns] } else { [columns, rows] };
            array(layout(&Type::Vector { scalar, len }), Some(lines.into()), stride.into())
        }
        Type::Array { ref element, len, stride } => array(layout(element), len, stride),
        Type::Struct { ref members, .. } => {
            let members = members.iter().map(|member| json!([member.name, member.offset, layout(&member.ty)]));
            json!({ "members": members.collect::<Value>() })
        }
    }
}
