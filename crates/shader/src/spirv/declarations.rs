//! An index of all that a module declares ahead of its functions.

use rspirv::spirv::{Decoration, ExecutionMode, ExecutionModel, Op, SourceLanguage, StorageClass};
use rustc_hash::{FxHashMap, FxHashSet};

use super::instruction::{Id, Instruction, instructions};
use crate::{Result, Scalar, ShaderError};

/// A type, a constant or a global variable.
pub(super) struct Definition {
    pub op: Op,
    pub id: Id,
    pub ty: Id,
    pub operands: Box<[u32]>,
}

impl Definition {
    /// The operand at `index`, or 0, which is never an id.
    pub fn operand(&self, index: usize) -> u32 {
        self.operands.get(index).copied().unwrap_or(0)
    }
}

pub(super) struct Variable {
    pub id: Id,
    pub class: StorageClass,
    /// The type of what it holds, or 0 if it is untyped.
    pub ty: Id,
    pub initializer: Option<Id>,
}

#[derive(Clone)]
pub(crate) struct EntryPoint {
    pub name: String,
    pub function: Id,
    model: Option<ExecutionModel>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum LocalSize {
    Literals([u32; 3]),
    Constants([Id; 3]),
}

/// An id, and which member of it, if it is a struct and a member is meant.
type Target = (Id, Option<u32>);

#[derive(Default)]
pub(crate) struct Declarations {
    pub(super) entry_points: Vec<EntryPoint>,
    /// By entry point function.
    pub(super) local_sizes: FxHashMap<Id, LocalSize>,
    /// In the module's order, in which each comes after those that it is made of.
    pub(super) definitions: Vec<Definition>,
    pub(super) variables: Vec<Variable>,
    /// Imported instruction sets that cannot affect what the shader does.
    pub(super) non_semantic_sets: FxHashSet<Id>,
    /// The first thing that is declared in two ways, of which a driver might take either.
    pub(super) contradiction: Option<String>,
    /// Whether the source indexes a matrix by row first. What SPIR-V calls its columns are then its rows.
    pub(super) indexes_rows_first: bool,
    positions: FxHashMap<Id, usize>,
    names: FxHashMap<Target, String>,
    /// Each decoration's first operand, or 0.
    decorations: FxHashMap<Target, Vec<(Decoration, u32)>>,
}

impl Declarations {
    pub fn new(words: &[u32]) -> Self {
        let mut declarations = Self::default();
        for instruction in instructions(words).take_while(|instruction| instruction.op != Some(Op::Function)) {
            declarations.add(instruction);
        }
        declarations
    }

    fn add(&mut self, instruction: Instruction) {
        let Some(op) = instruction.op else { return };
        let [first, second, third, fourth, fifth] = std::array::from_fn(|index| instruction.operand(index));
        match op {
            Op::EntryPoint => {
                let model = ExecutionModel::from_u32(first);
                self.entry_points.push(EntryPoint { name: instruction.string(2), function: second, model });
            }
            Op::ExecutionMode | Op::ExecutionModeId => {
                let size = match ExecutionMode::from_u32(second) {
                    Some(ExecutionMode::LocalSize) => LocalSize::Literals([third, fourth, fifth]),
                    Some(ExecutionMode::LocalSizeId) => LocalSize::Constants([third, fourth, fifth]),
                    _ => return,
                };
                if self.local_sizes.insert(first, size).is_some_and(|other| other != size) {
                    self.contradiction.get_or_insert_with(|| format!("function {first} has two local sizes"));
                }
            }
            Op::ExtInstImport if instruction.string(0).starts_with("NonSemantic.") => {
                self.non_semantic_sets.insert(instruction.result);
            }
            Op::Source => {
                let language = SourceLanguage::from_u32(first);
                self.indexes_rows_first |= matches!(language, Some(SourceLanguage::HLSL | SourceLanguage::Slang));
            }
            Op::Name => _ = self.names.insert((first, None), instruction.string(1)),
            Op::MemberName => _ = self.names.insert((first, Some(second)), instruction.string(2)),
            Op::Decorate => self.decorate((first, None), second, third),
            Op::MemberDecorate => self.decorate((first, Some(second)), third, fourth),
            Op::GroupDecorate => {
                for id in instruction.tail(1) {
                    self.apply_group(first, (*id, None));
                }
            }
            Op::GroupMemberDecorate => {
                for [id, member] in instruction.tail(1).as_chunks().0 {
                    self.apply_group(first, (*id, Some(*member)));
                }
            }
            Op::Variable | Op::UntypedVariableKHR => {
                let (ty, initializer) = match op {
                    Op::Variable => (self.get(instruction.ty).map_or(0, |pointer| pointer.operand(1)), second),
                    _ => (second, third),
                };
                if let Some(class) = StorageClass::from_u32(first) {
                    let initializer = (initializer != 0).then_some(initializer);
                    self.variables.push(Variable { id: instruction.result, class, ty, initializer });
                }
            }
            Op::String | Op::ExtInst => {}
            _ if instruction.result != 0 => {
                let Instruction { ty, result: id, operands, .. } = instruction;
                self.positions.insert(id, self.definitions.len());
                self.definitions.push(Definition { op, id, ty, operands: operands.into() });
            }
            _ => {}
        }
    }

    fn decorate(&mut self, target: Target, decoration: u32, operand: u32) {
        use Decoration::{ArrayStride, Binding, BuiltIn, DescriptorSet, MatrixStride, Offset, SpecId};
        let Some(decoration) = Decoration::from_u32(decoration) else { return };
        let is_single =
            matches!(decoration, ArrayStride | Binding | BuiltIn | DescriptorSet | MatrixStride | Offset | SpecId);
        let known = self.decorations.entry(target).or_default();
        match known.iter().find(|(other, _)| *other == decoration) {
            None => known.push((decoration, operand)),
            Some(&(_, first)) if is_single && first != operand => {
                let id = target.0;
                self.contradiction.get_or_insert_with(|| format!("id {id} has {decoration:?} {first} and {operand}"));
            }
            Some(_) => {}
        }
    }

    fn apply_group(&mut self, group: Id, target: Target) {
        for (decoration, operand) in self.decorations.get(&(group, None)).cloned().unwrap_or_default() {
            self.decorate(target, decoration as u32, operand);
        }
    }

    /// The compute entry point called `name`. With no name it is the only one, or else `main`.
    pub fn compute_entry_point(&self, name: Option<&str>) -> Result<&EntryPoint> {
        let is_compute = |entry: &&EntryPoint| entry.model == Some(ExecutionModel::GLCompute);
        let compute: Vec<_> = self.entry_points.iter().filter(is_compute).collect();
        match (compute.as_slice(), name) {
            ([], _) => {
                let describe = |entry: &EntryPoint| match entry.model {
                    Some(model) => format!("`{}` ({model:?})", entry.name),
                    None => format!("`{}`", entry.name),
                };
                Err(ShaderError::NotCompute { entry_points: self.entry_points.iter().map(describe).collect() })
            }
            ([only], None) => Ok(only),
            _ => {
                let name = name.unwrap_or("main");
                compute.iter().copied().find(|entry| entry.name == name).ok_or_else(|| ShaderError::EntryPoint {
                    name: name.to_owned(),
                    available: compute.iter().map(|entry| format!("`{}`", entry.name)).collect(),
                })
            }
        }
    }

    pub(super) fn get(&self, id: Id) -> Option<&Definition> {
        self.definitions.get(*self.positions.get(&id)?)
    }

    /// The name of an id, which may be empty.
    pub(super) fn name(&self, id: Id) -> &str {
        self.names.get(&(id, None)).map_or("", String::as_str)
    }

    pub(super) fn member_name(&self, id: Id, member: u32) -> &str {
        self.names.get(&(id, Some(member))).map_or("", String::as_str)
    }

    pub(super) fn decoration(&self, id: Id, decoration: Decoration) -> Option<u32> {
        self.find_decoration((id, None), decoration)
    }

    /// The binding number of each variable that has one, in whichever set.
    pub(super) fn binding_numbers(&self) -> impl Iterator<Item = u32> {
        self.variables.iter().filter_map(|variable| self.decoration(variable.id, Decoration::Binding))
    }

    pub(super) fn member_decoration(&self, id: Id, member: u32, decoration: Decoration) -> Option<u32> {
        self.find_decoration((id, Some(member)), decoration)
    }

    /// Whether a variable has `decoration`, itself or on a member of its block.
    pub(super) fn is_qualified(&self, variable: &Variable, decoration: Decoration) -> bool {
        let members = self.get(variable.ty).filter(|ty| ty.op == Op::TypeStruct).map_or(0, |ty| ty.operands.len());
        self.decoration(variable.id, decoration).is_some()
            || (0..members as u32).any(|member| self.member_decoration(variable.ty, member, decoration).is_some())
    }

    fn find_decoration(&self, target: Target, decoration: Decoration) -> Option<u32> {
        self.decorations.get(&target)?.iter().find(|(other, _)| *other == decoration).map(|(_, operand)| *operand)
    }

    /// The scalar that a number type is stored as. Floats that are not IEEE, such as bfloat16, are their raw bits.
    pub(super) fn scalar(&self, ty: Id) -> Option<Scalar> {
        let ty = self.get(ty)?;
        let (float, signed) = match (ty.op, &*ty.operands) {
            (Op::TypeInt, [_, signed]) => (false, *signed != 0),
            (Op::TypeFloat, [_]) => (true, true),
            (Op::TypeFloat, [_, _encoding]) => (false, false),
            _ => return None,
        };
        let wanted = (u64::from(ty.operand(0)), float, signed);
        Scalar::ALL.iter().copied().find(|scalar| (scalar.size() * 8, scalar.is_float(), scalar.is_signed()) == wanted)
    }

    /// The component type of a vector, and any other type itself.
    pub(super) fn component(&self, ty: Id) -> Id {
        self.get(ty).filter(|ty| ty.op == Op::TypeVector).map_or(ty, |vector| vector.operand(0))
    }

    /// Where a pointer type points.
    pub(super) fn storage_class(&self, ty: Id) -> Option<StorageClass> {
        let pointer = self.get(ty).filter(|ty| matches!(ty.op, Op::TypePointer | Op::TypeUntypedPointerKHR))?;
        StorageClass::from_u32(pointer.operand(0))
    }
}
