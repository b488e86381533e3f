//! Rewrites a module so that one dispatch runs many instances of it.
//!
//! - Each descriptor gets an array on the same binding, and functions use the instance's element in its place.
//! - The push constants become a row of the table. Their pointer types move to the storage buffer class.
//! - The built-ins become private variables, which a new entry point fills.
//! - Debug information is left out, since it describes the variables that have gone.
//!
//! No instruction of the shader changes but for which variable it names, so its arithmetic stays as it was. What this
//! does not foresee makes the result invalid, and the caller validates it.

mod entry;
mod table;

use std::collections::BTreeSet;

use rspirv::spirv::{Capability, Decoration, Op, StorageClass};
use rustc_hash::{FxHashMap, FxHashSet};
use table::Table;

use super::additions::{Additions, copy, emit, follows_names, string};
use super::declarations::Variable;
use super::instruction::{BOUND, HEADER_WORDS, Id, Instruction, instructions};
use super::{Analysis, Declarations, EntryPoint, Usage};
use crate::{Arrangement, BatchTable, BindingKind, Count, Interface, Unbatchable};

/// From this version on, an entry point lists all its variables and not only its inputs.
const SPIRV_1_4: u32 = 0x0001_0400;
const SPIRV_1_3: u32 = 0x0001_0300;
/// Far above what devices allow, and low enough for the table's offsets to fit a word.
const MOST_PUSH_BYTES: u64 = 1 << 12;

/// What replaces one of the shader's variables.
struct Replacement {
    /// The type of the pointer.
    ty: Id,
    /// The array of descriptors; `None` for the push constants.
    array: Option<Id>,
}

struct Rewriter<'a> {
    declarations: &'a Declarations,
    usage: &'a Usage,
    additions: Additions<'a>,
    table: Table,
    instance: Id,
    replacements: FxHashMap<Id, Replacement>,
    /// The push constant variable and its block, if the entry point uses them.
    push: Option<&'a Variable>,
}

/// The words of a batched module, and its table.
type Rewritten = Result<(Vec<u32>, BatchTable), Unbatchable>;

/// The module for up to `capacity` instances.
pub(crate) fn batch(analysis: &Analysis, interface: &Interface, capacity: u32, arrangement: Arrangement) -> Rewritten {
    let Analysis { words, declarations, entry_point, usage, .. } = analysis;
    let all = without_debug_information(words, declarations);
    check(&all, declarations, interface)?;
    let (preamble, functions) = all.split_at(all.iter().take_while(|each| each.op != Some(Op::Function)).count());
    let push = declarations.variables.iter().find(|it| it.class == StorageClass::PushConstant && usage.used(it.id));
    let push_bytes = interface.push.as_ref().filter(|_| push.is_some()).map_or(0, |push| push.size() as u32);
    let taken: FxHashSet<_> = declarations.binding_numbers().collect();
    let binding = (0..).find(|binding| !taken.contains(binding)).unwrap_or(0);
    let layout = BatchTable { binding, capacity, push_bytes, arrangement };

    let mut additions = Additions::new(declarations, words[BOUND]);
    let table = Table::declare(&mut additions, &layout, push.map(|variable| variable.ty));
    let uint = additions.uint();
    let instance = additions.variable(StorageClass::Private, uint);
    let replacements = FxHashMap::default();
    let mut rewriter = Rewriter { declarations, usage, additions, table, instance, replacements, push };
    rewriter.add_replacements(preamble, capacity);
    for function in functions.split_inclusive(|each| each.op == Some(Op::FunctionEnd)) {
        rewriter.function(function);
    }
    let old_main = functions.iter().find(|each| each.result == entry_point.function);
    let main = rewriter.add_entry(old_main.ok_or(Unbatchable::Has("no entry function"))?, interface.local_size)?;

    let mut module = words[..HEADER_WORDS].to_vec();
    module[BOUND] = rewriter.additions.bound;
    rewriter.requirements(preamble, interface, &mut module);
    rewriter.preamble(preamble, entry_point, main, &mut module);
    module.extend(rewriter.additions.globals.iter().chain(&rewriter.additions.code));
    Ok((module, layout))
}

/// The module's instructions, less those of the sets that have no effect. Nothing else may use what those give.
fn without_debug_information<'a>(words: &'a [u32], declarations: &Declarations) -> Vec<Instruction<'a>> {
    let imports = instructions(words).take_while(|each| each.op != Some(Op::MemoryModel));
    let is_printf =
        |each: &Instruction| each.op == Some(Op::ExtInstImport) && each.string(0) == "NonSemantic.DebugPrintf";
    let printf: Vec<_> = imports.filter(is_printf).map(|import| import.result).collect();
    let is_debug_information = |each: &Instruction| {
        matches!(each.op, Some(Op::ExtInst | Op::ExtInstWithForwardRefsKHR))
            && declarations.non_semantic_sets.contains(&each.operand(0))
            && !printf.contains(&each.operand(0))
    };
    instructions(words).filter(|each| !is_debug_information(each)).collect()
}

fn check(all: &[Instruction], declarations: &Declarations, interface: &Interface) -> Result<(), Unbatchable> {
    let mut used = interface.bindings.iter().filter(|binding| binding.used);
    if used.any(|binding| binding.count != Count::One) {
        return Err(Unbatchable::Has("an array of descriptors"));
    }
    if interface.uses_textures() {
        return Err(Unbatchable::Has("a sampled image, a sampler or a texel buffer"));
    }
    if interface.push.as_ref().is_some_and(|push| push.size() > MOST_PUSH_BYTES) {
        return Err(Unbatchable::Has("too many push constants"));
    }
    let globals: FxHashSet<_> = declarations.variables.iter().map(|variable| variable.id).collect();
    all.iter().try_for_each(|instruction| match instruction.op {
        None => Err(Unbatchable::Has("an instruction that is newer than tickgraph")),
        Some(Op::DecorationGroup) => Err(Unbatchable::Has("a decoration group")),
        Some(Op::TypeUntypedPointerKHR) => Err(Unbatchable::Has("untyped pointers")),
        Some(Op::Variable) if globals.contains(&instruction.operand(1)) => {
            Err(Unbatchable::Has("a pointer as an initializer"))
        }
        Some(_) => Ok(()),
    })
}

impl Rewriter<'_> {
    fn add_replacements(&mut self, preamble: &[Instruction], capacity: u32) {
        let usage = self.usage;
        let variables = preamble.iter().filter(|each| each.op == Some(Op::Variable));
        for (declared, variable) in variables.zip(&self.declarations.variables).filter(|(_, own)| usage.used(own.id)) {
            let array = match variable.class {
                StorageClass::StorageBuffer | StorageClass::Uniform | StorageClass::UniformConstant => {
                    let ty = self.additions.array(variable.ty, capacity);
                    Some(self.additions.variable(variable.class, ty))
                }
                StorageClass::PushConstant => None,
                _ => continue,
            };
            self.replacements.insert(variable.id, Replacement { ty: declared.ty, array });
        }
        for decoration in preamble.iter().filter(|each| each.op == Some(Op::Decorate)) {
            if let Some(array) = self.replacements.get(&decoration.operand(0)).and_then(|it| it.array) {
                copy(decoration, &[&[array], decoration.tail(1)].concat(), &mut self.additions.decorations);
            }
        }
    }

    /// Copies a function, which first takes a pointer to its instance's part of each variable that it names.
    fn function(&mut self, function: &[Instruction]) {
        let Self { additions, table, replacements, .. } = self;
        let last_variable = function.iter().rposition(|each| each.op == Some(Op::Variable));
        let head_end = last_variable.or_else(|| function.iter().position(|each| each.op == Some(Op::Label)));
        let (head, body) = function.split_at(head_end.map_or(function.len(), |last| last + 1));
        for instruction in head {
            copy(instruction, instruction.operands, &mut additions.code);
        }

        // The new pointers go straight to the code, at the top of the function, and the body follows them.
        let mut instance = None;
        let mut pointers = FxHashMap::default();
        let mut rest = Vec::new();
        for instruction in body {
            let mut operands = instruction.operands.to_vec();
            for position in instruction.value_positions() {
                let Some(Replacement { ty, array }) = replacements.get(&operands[position]) else { continue };
                operands[position] = *pointers.entry(operands[position]).or_insert_with(|| {
                    let uint = additions.uint();
                    let instance = *instance.get_or_insert_with(|| additions.value(Op::Load, uint, &[self.instance]));
                    let chain = array.map_or_else(|| table.push(additions, instance), |array| vec![array, instance]);
                    additions.value(Op::AccessChain, *ty, &chain)
                });
            }
            copy(instruction, &operands, &mut rest);
        }
        additions.code.append(&mut rest);
    }

    /// The module's capabilities with those that it now needs, and the extension if it needs that.
    fn requirements(&self, preamble: &[Instruction], interface: &Interface, module: &mut Vec<u32>) {
        let declared = preamble.iter().filter(|each| each.op == Some(Op::Capability));
        let mut capabilities: BTreeSet<_> = declared.map(|each| each.operand(0)).collect();
        // The push constants move to a storage buffer, where narrow types need a capability of their own.
        for (narrow_push, narrow_buffers) in [
            (Capability::StoragePushConstant8, Capability::StorageBuffer8BitAccess),
            (Capability::StoragePushConstant16, Capability::StorageBuffer16BitAccess),
        ] {
            if capabilities.contains(&(narrow_push as u32)) {
                capabilities.insert(narrow_buffers as u32);
            }
        }
        for binding in interface.bindings.iter().filter(|binding| binding.used) {
            capabilities.insert(match binding.kind {
                BindingKind::Uniform(_) => Capability::UniformBufferArrayDynamicIndexing as u32,
                BindingKind::Image(_) => Capability::StorageImageArrayDynamicIndexing as u32,
                _ => Capability::StorageBufferArrayDynamicIndexing as u32,
            });
        }
        for capability in capabilities {
            emit(module, Op::Capability, &[capability]);
        }
        if module[1] < SPIRV_1_3 {
            emit(module, Op::Extension, &string("SPV_KHR_storage_buffer_storage_class"));
        }
    }

    /// Copies all between the capabilities and the functions, for `main` as the only entry point.
    fn preamble(&self, preamble: &[Instruction], old: &EntryPoint, main: Id, module: &mut Vec<u32>) {
        let classes: FxHashMap<_, _> = self.declarations.variables.iter().map(|each| (each.id, each.class)).collect();
        let is_push = |id| self.push.is_some_and(|push| push.id == id);
        let push_block = self.push.map(|push| push.ty);
        let moved = |class| match StorageClass::from_u32(class) {
            Some(StorageClass::Input) => StorageClass::Private as u32,
            Some(StorageClass::PushConstant) if self.push.is_some() => StorageClass::StorageBuffer as u32,
            _ => class,
        };
        let mut decorations = Some(&self.additions.decorations);
        for instruction in preamble {
            let [first, second] = [0, 1].map(|index| instruction.operand(index));
            if instruction.op.is_some_and(follows_names) {
                module.extend(decorations.take().into_iter().flatten());
            }
            let operands = match instruction.op {
                Some(Op::EntryPoint) if second == old.function && instruction.string(2) == old.name => {
                    let head = [vec![first, main], string(&old.name)].concat();
                    let listed = self.listed_variables(instruction.tail(head.len()), module[1]);
                    [head, listed].concat()
                }
                Some(Op::ExecutionMode | Op::ExecutionModeId) if first == old.function => {
                    [&[main], instruction.tail(1)].concat()
                }
                Some(Op::Capability | Op::EntryPoint | Op::ExecutionMode | Op::ExecutionModeId) => continue,
                Some(Op::Name | Op::Decorate) if is_push(first) => continue,
                Some(Op::Variable) if is_push(instruction.result) => continue,
                Some(Op::Decorate) if classes.get(&first) == Some(&StorageClass::Input) => continue,
                Some(Op::Decorate) if second == Decoration::Block as u32 && push_block == Some(first) => continue,
                Some(Op::TypePointer | Op::Variable) => [&[moved(first)], instruction.tail(1)].concat(),
                _ => instruction.operands.to_vec(),
            };
            copy(instruction, &operands, module);
        }
    }

    /// The variables that the new entry point lists, given those of the old one.
    fn listed_variables(&self, old: &[Id], version: u32) -> Vec<Id> {
        let lists_all = version >= SPIRV_1_4;
        let kept = old.iter().filter(|id| lists_all && !self.replacements.contains_key(id));
        let new = self.additions.variables.iter().filter(|(_, class)| lists_all || *class == StorageClass::Input);
        kept.chain(new.map(|(id, _)| id)).copied().collect()
    }
}
