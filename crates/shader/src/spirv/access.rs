//! Finds what an entry point does with each global variable.
//!
//! One pass over the reachable functions notes what is done to each value, and which values each pointer or image
//! handle was made from. The uses then flow back along those edges to the variables. A value gains each of five bits
//! at most once, so the time is linear, loops and all. An instruction with no rule here reads and writes its operands.

use std::collections::BTreeSet;

use rspirv::spirv::{Decoration, Op, StorageClass};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Declarations;
use super::instruction::{Id, Instruction, instructions};

const USED: u8 = 1;
const READ: u8 = 2 | USED;
const WRITE: u8 = 4 | USED;
const UNKNOWN: u8 = READ | WRITE;
/// What it points to was copied out. If that holds image handles, they are lost to us.
const COPIED: u8 = 8 | READ;
/// The length of its array was asked for.
const MEASURED: u8 = 16 | USED;
/// The most values and pairs to go through in pairing images with samplers, which keeps that linear too.
const MOST_PAIRING_STEPS: usize = 1 << 18;

/// What one entry point does with the global variables.
pub(crate) struct Usage {
    uses: FxHashMap<Id, u8>,
    pub(super) addresses: bool,
    pub(super) compares_depth: bool,
    /// The variables of each image and sampler that may be used together; `None` if any may be.
    pub(super) sampler_pairs: Option<BTreeSet<(Id, Id)>>,
}

impl Usage {
    pub fn new(words: &[u32], declarations: &Declarations, entry_point: Id) -> Self {
        let functions = functions(words);
        let mut flow = Flow { declarations, uses: FxHashMap::default(), sources: FxHashMap::default() };
        let mut addresses = false;
        let mut compares_depth = false;
        let mut combined = Vec::new();

        // A pointer that is kept in a variable is lost to us.
        for initializer in declarations.variables.iter().filter_map(|variable| variable.initializer) {
            flow.mark(initializer, UNKNOWN);
        }

        let mut reached = FxHashSet::from_iter([entry_point]);
        let mut pending = vec![entry_point];
        while let Some(id) = pending.pop() {
            for instruction in functions.get(&id).into_iter().flat_map(|function| &function.body) {
                addresses |= declarations.storage_class(instruction.ty) == Some(StorageClass::PhysicalStorageBuffer);
                flow.note(instruction, id, &functions);
                compares_depth |= instruction.op.is_some_and(is_depth_comparison);
                if instruction.op == Some(Op::SampledImage) {
                    combined.push((instruction.operand(0), instruction.operand(1)));
                }
                // Besides calls, some instructions take a function to call back.
                let callees = instruction.value_operands().filter(|operand| functions.contains_key(operand));
                pending.extend(callees.filter(|callee| reached.insert(*callee)));
            }
        }

        flow.propagate();
        let uses = declarations.variables.iter().filter_map(|variable| {
            let bits = *flow.uses.get(&variable.id)?;
            let escapes = variable.class == StorageClass::UniformConstant && bits & COPIED == COPIED;
            Some((variable.id, if escapes { UNKNOWN } else { bits }))
        });
        Self { uses: uses.collect(), addresses, compares_depth, sampler_pairs: flow.pair_variables(&combined) }
    }

    pub(super) fn used(&self, variable: Id) -> bool {
        self.has(variable, USED)
    }

    pub(super) fn reads(&self, variable: Id) -> bool {
        self.has(variable, READ)
    }

    pub(super) fn writes(&self, variable: Id) -> bool {
        self.has(variable, WRITE)
    }

    pub(super) fn is_measured(&self, variable: Id) -> bool {
        self.has(variable, MEASURED)
    }

    fn has(&self, variable: Id, bits: u8) -> bool {
        self.uses.get(&variable).is_some_and(|uses| uses & bits == bits)
    }
}

fn is_depth_comparison(op: Op) -> bool {
    matches!(
        op,
        Op::ImageSampleDrefImplicitLod
            | Op::ImageSampleDrefExplicitLod
            | Op::ImageSampleProjDrefImplicitLod
            | Op::ImageSampleProjDrefExplicitLod
            | Op::ImageDrefGather
    )
}

#[derive(Default)]
struct Function<'a> {
    parameters: Vec<Id>,
    body: Vec<Instruction<'a>>,
}

fn functions(words: &[u32]) -> FxHashMap<Id, Function<'_>> {
    let mut functions: Vec<(Id, Function<'_>)> = Vec::new();
    for instruction in instructions(words) {
        match (instruction.op, functions.last_mut()) {
            (Some(Op::Function), _) => functions.push((instruction.result, Function::default())),
            (Some(Op::FunctionParameter), Some((_, function))) => function.parameters.push(instruction.result),
            (_, Some((_, function))) => function.body.push(instruction),
            (_, None) => {}
        }
    }
    functions.into_iter().collect()
}

/// The uses of each value, and the edges along which they reach the variables.
struct Flow<'a> {
    declarations: &'a Declarations,
    uses: FxHashMap<Id, u8>,
    /// The values that each value may be, or point into. A function's id stands for what it returns.
    sources: FxHashMap<Id, Vec<Id>>,
}

impl Flow<'_> {
    fn note(&mut self, instruction: &Instruction, function: Id, functions: &FxHashMap<Id, Function<'_>>) {
        let result = instruction.result;
        let [first, second, third] = std::array::from_fn(|index| instruction.operand(index));
        let Some(op) = instruction.op else { return self.mark_all(instruction, UNKNOWN) };
        match op {
            Op::AccessChain
            | Op::InBoundsAccessChain
            | Op::PtrAccessChain
            | Op::InBoundsPtrAccessChain
            | Op::RawAccessChainNV
            | Op::CopyObject
            | Op::CopyLogical
            | Op::ImageTexelPointer
            | Op::Image => self.derive(result, first),
            Op::UntypedAccessChainKHR
            | Op::UntypedInBoundsAccessChainKHR
            | Op::UntypedPtrAccessChainKHR
            | Op::UntypedInBoundsPtrAccessChainKHR => self.derive(result, second),
            Op::SampledImage => {
                self.derive(result, first);
                self.mark(second, USED);
            }
            Op::Select => {
                self.derive(result, second);
                self.derive(result, third);
            }
            Op::Phi => {
                // The operands are pairs of a value and the block that it comes from.
                for choice in instruction.operands.iter().step_by(2) {
                    self.derive(result, *choice);
                }
            }
            Op::FunctionCall => {
                self.derive(result, first);
                let parameters = functions.get(&first).into_iter().flat_map(|callee| &callee.parameters);
                for (parameter, argument) in parameters.zip(instruction.tail(1)) {
                    self.derive(*parameter, *argument);
                }
            }
            Op::ReturnValue => self.derive(function, first),

            // Loading an image gives a handle, and touches no texel.
            Op::Load if self.is_image(instruction.ty) => self.derive(result, first),
            Op::Load => self.mark(first, COPIED),
            Op::AtomicLoad
            | Op::ImageRead
            | Op::ImageSparseRead
            | Op::CooperativeMatrixLoadKHR
            | Op::CooperativeMatrixLoadNV
            | Op::CooperativeMatrixLoadTensorNV
            | Op::CooperativeVectorLoadNV => self.mark(first, READ),
            Op::Store => {
                self.mark(first, WRITE);
                self.mark(second, UNKNOWN);
            }
            Op::AtomicStore
            | Op::ImageWrite
            | Op::CooperativeMatrixStoreKHR
            | Op::CooperativeMatrixStoreNV
            | Op::CooperativeMatrixStoreTensorNV
            | Op::CooperativeVectorStoreNV => self.mark(first, WRITE),
            Op::CopyMemory | Op::CopyMemorySized => {
                self.mark(first, WRITE);
                self.mark(second, COPIED);
            }

            Op::ArrayLength | Op::UntypedArrayLengthKHR => self.mark_all(instruction, MEASURED),
            Op::ImageQuerySize
            | Op::ImageQuerySizeLod
            | Op::ImageQueryLevels
            | Op::ImageQuerySamples
            | Op::PtrEqual
            | Op::PtrNotEqual
            | Op::PtrDiff => self.mark_all(instruction, USED),
            Op::ExtInst if self.declarations.non_semantic_sets.contains(&first) => self.mark_all(instruction, USED),

            // The remaining atomics are among these.
            _ => self.mark_all(instruction, UNKNOWN),
        }
    }

    fn is_image(&self, ty: Id) -> bool {
        self.declarations
            .get(ty)
            .is_some_and(|ty| matches!(ty.op, Op::TypeImage | Op::TypeSampler | Op::TypeSampledImage))
    }

    /// The pairs of variables that pairs of handles may come from; `None` if one cannot be followed.
    fn pair_variables(&self, handles: &[(Id, Id)]) -> Option<BTreeSet<(Id, Id)>> {
        let mut steps_left = MOST_PAIRING_STEPS;
        let mut pairs = BTreeSet::new();
        for &(image, sampler) in handles {
            let images = self.variables_of(image, &mut steps_left)?;
            let samplers = self.variables_of(sampler, &mut steps_left)?;
            steps_left = steps_left.checked_sub(images.len().saturating_mul(samplers.len()))?;
            pairs.extend(itertools::iproduct!(images, samplers));
        }
        Some(pairs)
    }

    fn variables_of(&self, handle: Id, steps_left: &mut usize) -> Option<Vec<Id>> {
        let mut variables = Vec::new();
        let mut seen = FxHashSet::from_iter([handle]);
        let mut pending = vec![handle];
        while let Some(value) = pending.pop() {
            match self.sources.get(&value) {
                Some(sources) => {
                    *steps_left = steps_left.checked_sub(sources.len())?;
                    pending.extend(sources.iter().filter(|source| seen.insert(**source)));
                }
                None if self.declarations.decoration(value, Decoration::Binding).is_some() => variables.push(value),
                None => return None,
            }
        }
        Some(variables)
    }

    fn derive(&mut self, value: Id, source: Id) {
        self.sources.entry(value).or_default().push(source);
        self.mark(source, USED);
    }

    fn mark(&mut self, value: Id, bits: u8) {
        *self.uses.entry(value).or_default() |= bits;
    }

    fn mark_all(&mut self, instruction: &Instruction, bits: u8) {
        for value in instruction.value_operands() {
            self.mark(value, bits);
        }
    }

    fn propagate(&mut self) {
        let mut pending: Vec<(Id, u8)> = self.uses.iter().map(|(value, bits)| (*value, *bits)).collect();
        while let Some((value, bits)) = pending.pop() {
            for source in self.sources.get(&value).into_iter().flatten() {
                let known = self.uses.entry(*source).or_default();
                if *known | bits != *known {
                    *known |= bits;
                    pending.push((*source, *known));
                }
            }
        }
    }
}
