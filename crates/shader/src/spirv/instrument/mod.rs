//! Rewrites a module so that it checks its own accesses, and so that its printed lines say where they come from.
//!
//! A new entry point calls the old one, and two storage buffers are added: the table and the shadow memory that
//! [`checks`](crate::checks) describes. A shader that does nothing wrong computes what it did before. The result holds
//! for one specialization only, since the lengths of arrays are written into it.

mod accesses;
mod addresses;
mod code;
mod floats;
mod lines;
mod places;
mod runtime;
mod survey;
mod texels;

use rspirv::spirv::{BuiltIn, Decoration, ExecutionModel, MemoryModel, Op, Scope, StorageClass};
use rustc_hash::{FxHashMap, FxHashSet};

use self::accesses::Checker;
use self::code::Code;
use self::lines::Lines;
use self::places::Places;
use self::runtime::{Invocation, Runtime};
use self::survey::Survey;
use super::Analysis;
use super::additions::{Additions, copy, emit, follows_names, string};
use super::constants::Constants;
use super::functions::Functions;
use super::instruction::{BOUND, HEADER_WORDS, Id, Instruction, instructions};
use crate::checks::{Fault, TICK};
use crate::{Checks, Interface, Probes, Result, ShaderError};

const VERSION: usize = 1;
/// From this version on, the class of storage buffers needs no extension.
const SPIRV_1_3: u32 = 0x0001_0300;
/// From this version on, an entry point lists all its global variables, and not only its inputs.
const SPIRV_1_4: u32 = 0x0001_0400;
/// From this version on, a pointer can be cast to two words.
const SPIRV_1_5: u32 = 0x0001_0500;

/// The new module, the set and number of its table, and its probes.
pub(crate) fn instrument(
    analysis: &Analysis,
    interface: &Interface,
    counts: &[u32],
    checks: &Checks,
) -> Result<(Vec<u32>, (u32, u32), Probes)> {
    let all: Vec<_> = instructions(&analysis.words).collect();
    if all.iter().any(|each| each.op.is_none()) {
        return Err(ShaderError::Unsupported { what: "an unknown instruction in a shader that is checked".to_owned() });
    }
    let (preamble, body) = all.split_at(all.iter().take_while(|each| each.op != Some(Op::Function)).count());
    let addresses = if analysis.words[VERSION] >= SPIRV_1_5 { checks.addresses } else { 0 };
    let checks = &Checks { addresses, ..checks.clone() };
    let declarations = &analysis.declarations;
    let functions = Functions::new(analysis);
    let places = Places::new(&functions, Constants::new(declarations, &interface.constants.iter().cloned().collect()));
    let has_memory_model =
        preamble.iter().any(|each| each.op == Some(Op::MemoryModel) && each.operand(1) == MemoryModel::Vulkan as u32);
    let survey = Survey::new(&places, interface, counts, has_memory_model);

    let set = interface.bindings.iter().rfind(|binding| binding.used).map_or(0, |binding| binding.set);
    let binding = (set, declarations.binding_numbers().max().map_or(0, |last| last.saturating_add(1)));
    let is_wanted = |fault: &Fault| if *fault == Fault::NotFinite { checks.floats } else { checks.memory };
    let faults: Vec<_> = Fault::ALL.into_iter().filter(is_wanted).collect();
    let scope = if has_memory_model { Scope::QueueFamily } else { Scope::Device };
    let invocations = interface.local_size.into_iter().fold(1, u32::saturating_mul);
    let mut code = Code::new(Additions::new(declarations, analysis.words[BOUND]));
    let runtime = Runtime::new(&mut code, binding, &faults, scope, invocations);
    let mut checker = Checker {
        checks,
        places: &places,
        survey: &survey,
        runtime: &runtime,
        code,
        lines: Lines::new(preamble),
        line: None,
        sites: Vec::new(),
        indices: FxHashMap::default(),
        touches: FxHashMap::default(),
    };
    let strings = rewrite_functions(&mut checker, preamble, body);

    let Checker { mut code, sites, touches, .. } = checker;
    let old_entry = preamble.iter().find(|each| is_entry_point(analysis, each));
    let listed = old_entry.map_or(&[][..], |entry| entry.tail(2 + string(&entry.string(2)).len())).to_vec();
    let entry = code.function(|code, []| {
        let invocation = invocation(code, &functions, &listed);
        runtime.begin(code, &invocation, survey.shared_cells, survey.has_subgroup_barriers);
        code.call(analysis.entry_point.function, &[]);
        runtime.end(code, &invocation);
    });

    let mut writes_unseen = Vec::new();
    for (binding, &count) in interface.bindings.iter().filter(|binding| binding.used).zip(counts) {
        let first = writes_unseen.len() as u32;
        let mut variables = survey.bound.iter().filter(|(_, bound)| bound.first == first);
        let is_unseen = variables.any(|(id, bound)| !bound.is_storage || survey.written_unseen.contains(id));
        writes_unseen.extend((0..count).map(|_| binding.writes && is_unseen));
    }
    let probes = Probes {
        has_shadow: !touches.is_empty(),
        writes_unseen,
        cell_bytes: survey.cell_bytes,
        shared_cells: if checks.memory { survey.shared_cells } else { 0 },
        local_size: interface.local_size,
        sites,
    };
    Ok((assemble(analysis, preamble, code, strings, entry, listed), binding, probes))
}

/// Whether the module calls `debugPrintfEXT`.
pub(crate) fn prints(analysis: &Analysis) -> bool {
    instructions(&analysis.words).take_while(|each| each.op != Some(Op::MemoryModel)).any(|each| is_printf(&each))
}

fn is_printf(import: &Instruction) -> bool {
    import.op == Some(Op::ExtInstImport) && import.string(0) == "NonSemantic.DebugPrintf"
}

fn is_entry_point(analysis: &Analysis, instruction: &Instruction) -> bool {
    instruction.op == Some(Op::EntryPoint)
        && instruction.operand(0) == ExecutionModel::GLCompute as u32
        && instruction.string(2) == analysis.entry_point.name
}

/// Copies the shader's functions, with checks in those that the entry point reaches. Gives the new strings.
fn rewrite_functions(checker: &mut Checker, preamble: &[Instruction], body: &[Instruction]) -> Vec<u32> {
    let printf: FxHashSet<_> = preamble.iter().filter(|each| is_printf(each)).map(|each| each.result).collect();
    let has_checks = checker.checks.memory || checker.checks.floats;
    let mut strings = Vec::new();
    let mut is_reached = false;
    for each in body {
        match each.op {
            Some(Op::Function) => is_reached = checker.places.functions.get(each.result).is_some(),
            Some(Op::NoLine | Op::FunctionEnd) => checker.line = None,
            _ => checker.line = checker.lines.named_by(each, checker.places).or(checker.line),
        }
        let mut operands = if is_reached && has_checks { checker.check(each) } else { each.operands.to_vec() };
        if let (Some(Op::ExtInst), Some(name), [set, _, format, ..]) =
            (each.op, &checker.checks.printf_name, &mut operands[..])
            && printf.contains(set)
        {
            // The layer would take a percent sign or a backslash in the name for part of the format.
            let name = name.replace(['%', '\\', '\0'], "_");
            let text = format!("{name}, tick %u: {}", checker.lines.strings.get(format).map_or("", String::as_str));
            *format = checker.code.additions.id();
            emit(&mut strings, Op::String, &[vec![*format], string(&text)].concat());
            operands.insert(3, checker.runtime.header_word(&mut checker.code, TICK));
        }
        copy(each, &operands, &mut checker.code.additions.code);
    }
    strings
}

/// Loads the built-ins that say which invocation this is. `listed` has the variables that the entry point lists.
fn invocation(code: &mut Code, functions: &Functions, listed: &[Id]) -> Invocation {
    let declarations = functions.declarations;
    let load = |code: &mut Code, built_in: BuiltIn, len: u32| -> Vec<Id> {
        // An entry point may not have a built-in twice.
        let is_it = |id: &Id| declarations.decoration(*id, Decoration::BuiltIn) == Some(built_in as u32);
        let (variable, ty) = match listed.iter().copied().find(is_it) {
            Some(own) => (own, functions.pointee(own)),
            None => {
                let ty = if len == 1 { code.uint } else { code.additions.uvec(len) };
                let variable = code.additions.variable(StorageClass::Input, ty);
                code.additions.decorate(variable, Decoration::BuiltIn, &[built_in as u32]);
                (variable, ty)
            }
        };
        let value = code.additions.value(Op::Load, ty, &[variable]);
        if len == 1 {
            return vec![code.compute(Op::Bitcast, &[value])];
        }
        let vector = code.additions.uvec(len);
        let value = code.additions.value(Op::Bitcast, vector, &[value]);
        (0..len).map(|axis| code.compute(Op::CompositeExtract, &[value, axis])).collect()
    };
    let local = load(code, BuiltIn::LocalInvocationIndex, 1)[0];
    let id = load(code, BuiltIn::WorkgroupId, 3);
    let counts = load(code, BuiltIn::NumWorkgroups, 3);
    let mut workgroup = id[2];
    for axis in [1, 0] {
        let before = code.compute(Op::IMul, &[workgroup, counts[axis]]);
        workgroup = code.compute(Op::IAdd, &[before, id[axis]]);
    }
    Invocation { workgroup, local, counts: [counts[0], counts[1], counts[2]] }
}

/// The whole module, with `entry` as its only entry point.
fn assemble(
    analysis: &Analysis,
    preamble: &[Instruction],
    code: Code,
    mut strings: Vec<u32>,
    entry: Id,
    mut listed: Vec<Id>,
) -> Vec<u32> {
    let Additions { bound, mut decorations, globals, code: own_functions, variables, .. } = code.additions;
    let version = analysis.words[VERSION];
    let is_listed = |(_, class): &&(Id, StorageClass)| version >= SPIRV_1_4 || *class == StorageClass::Input;
    listed.extend(variables.iter().filter(is_listed).map(|(id, _)| *id));

    let mut module = analysis.words[..HEADER_WORDS].to_vec();
    module[BOUND] = bound;
    let mut lacks_extension = version < SPIRV_1_3;
    for each in preamble {
        let Some(op) = each.op else { continue };
        if op != Op::Capability && std::mem::take(&mut lacks_extension) {
            emit(&mut module, Op::Extension, &string("SPV_KHR_storage_buffer_storage_class"));
        }
        if op == Op::String {
            module.append(&mut strings);
        }
        if follows_names(op) {
            module.append(&mut decorations);
        }
        match op {
            Op::EntryPoint if is_entry_point(analysis, each) => {
                let name = string(&analysis.entry_point.name);
                emit(&mut module, op, &[&[each.operand(0), entry], &name[..], &listed].concat());
            }
            Op::ExecutionMode | Op::ExecutionModeId if each.operand(0) == analysis.entry_point.function => {
                emit(&mut module, op, &[&[entry], each.tail(1)].concat());
            }
            Op::EntryPoint | Op::ExecutionMode | Op::ExecutionModeId => {}
            _ => copy(each, each.operands, &mut module),
        }
    }
    [module, globals, own_functions, code.functions].concat()
}
