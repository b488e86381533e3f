//! The fused entry point, which calls the stages as the recipe says.
//!
//! Every condition around a barrier is the same for the whole workgroup, and no workgroup ever waits for another.

use rspirv::spirv::{BuiltIn, MemorySemantics, Op, Scope, StorageClass};
use tickgraph_plan::Role;
use tickgraph_plan::recipe::{Node, Recipe, Word};

use super::body::Context;
use super::built_ins::{self, Invocation};
use super::code::Code;
use super::constants::GroupConstants;
use super::globals::Globals;
use super::linker::Linker;
use super::memory::Sharing;
use crate::spirv::instruction::Id;

/// A stage, as the entry point calls it.
pub(super) struct Callee {
    pub function: Id,
    pub globals: Globals,
    pub local_size: [u32; 3],
}

struct Entry<'a> {
    recipe: &'a Recipe,
    callees: &'a [Callee],
    constants: &'a GroupConstants,
    context: Context,
    /// The real ids of the invocation in its workgroup, and of that.
    index: Id,
    workgroup: Id,
    /// A variable: whether a gate has been open in this round of a loop.
    has_run: Id,
}

/// Where in the recipe the code is.
#[derive(Clone, Copy)]
struct Place {
    /// What the workgroup covers, as in [`Recipe::span`].
    span: Option<u32>,
    /// The invocation's number, within [`Node::Elements`].
    number: Id,
    /// Counts the rounds of all the loops around it.
    row: Id,
}

/// Adds the entry point, and gives its id.
pub(super) fn add(linker: &mut Linker, callees: &[Callee], constants: &GroupConstants, context: Context) -> Id {
    let recipe = linker.recipe;
    let bool = linker.bool();
    let has_run = linker.additions.variable(StorageClass::Private, bool);
    let (mut code, main) = Code::function(linker);
    let [index, workgroup] = [BuiltIn::LocalInvocationId, BuiltIn::WorkgroupId].map(|id| code.input_x(id));
    let zero = code.constant(0);
    let entry = Entry { recipe, callees, constants, context, index, workgroup, has_run };
    entry.nodes(&mut code, &recipe.body, Place { span: recipe.span, number: zero, row: zero });
    code.finish();
    main
}

impl Entry<'_> {
    fn nodes(&self, code: &mut Code, nodes: &[Node], place: Place) {
        for node in nodes {
            match node {
                Node::Elements { end, body } => self.elements(code, *end, body, place),
                Node::Call(call) => self.if_open(code, *call, |code| {
                    let invocations = self.word(code, self.recipe.calls[*call].invocations);
                    let is_within = code.bool(Op::ULessThan, &[place.number, invocations]);
                    code.when(is_within, |code| self.call(code, *call, Invocation::Numbered(place.number), place));
                }),
                Node::Workgroups(call) => self.if_open(code, *call, |code| self.workgroups(code, *call, place)),
                Node::Repeat { rounds, stops_early, body } => self.repeat(code, *rounds, *stops_early, body, place),
                Node::First(call) => {
                    self.workgroups(code, *call, Place { span: None, ..place });
                    code.linker.barrier();
                    self.store_shared(code);
                }
                Node::Barrier => code.linker.barrier(),
                Node::Last(body) => {
                    let is_last = self.arrive(code);
                    code.when(is_last, |code| self.nodes(code, body, Place { span: None, ..place }));
                }
            }
        }
    }

    fn elements(&self, code: &mut Code, end: Word, body: &[Node], place: Place) {
        let run = |code: &mut Code, first: Id| {
            let number = code.uint(Op::IAdd, &[first, self.index]);
            self.nodes(code, body, Place { number, ..place });
            None
        };
        let (start, end) = match place.span {
            None => (code.constant(0), self.word(code, end)),
            Some(span) => {
                let start = code.by(Op::IMul, self.workgroup, span);
                if span == self.recipe.local_size {
                    run(code, start);
                    return;
                }
                (start, code.by(Op::IAdd, start, span))
            }
        };
        code.count(start, end, self.recipe.local_size, run);
    }

    fn workgroups(&self, code: &mut Code, call: usize, place: Place) {
        let run = |code: &mut Code, workgroup| {
            self.call(code, call, Invocation::Within { workgroup, index: self.index }, place);
        };
        let invocations = self.word(code, self.recipe.calls[call].invocations);
        let count = code.by(Op::UDiv, invocations, self.callees[call].local_size[0]);
        if place.span.is_some() {
            let is_within = code.bool(Op::ULessThan, &[self.workgroup, count]);
            return code.when(is_within, |code| run(code, self.workgroup));
        }
        let zero = code.constant(0);
        code.count(zero, count, 1, |code, workgroup| {
            run(code, workgroup);
            None
        });
    }

    fn repeat(&self, code: &mut Code, rounds: Word, stops_early: bool, body: &[Node], place: Place) {
        let [zero, rounds] = [code.constant(0), self.word(code, rounds)];
        let first_row = code.uint(Op::IMul, &[place.row, rounds]);
        code.count(zero, rounds, 1, |code, round| {
            let row = code.uint(Op::IAdd, &[first_row, round]);
            if stops_early {
                let never = code.bool(Op::INotEqual, &[zero, zero]);
                code.emit(Op::Store, &[self.has_run, never]);
            }
            self.nodes(code, body, Place { row, ..place });
            stops_early.then(|| code.bool(Op::Load, &[self.has_run]))
        });
    }

    fn call(&self, code: &mut Code, position: usize, invocation: Invocation, place: Place) {
        let call = &self.recipe.calls[position];
        let Callee { function, globals, local_size } = &self.callees[position];
        let invocations = self.word(code, call.invocations);
        // No stage has 2³¹ invocations.
        let zero = code.by(Op::ShiftRightLogical, invocations, 31);
        let row = if call.push.count > 1 { place.row } else { code.constant(0) };
        let context = [(self.context.number, place.number), (self.context.row, row), (self.context.zero, zero)];
        for (variable, value) in context.iter().chain(&globals.initializers) {
            code.emit(Op::Store, &[*variable, *value]);
        }
        built_ins::set(code, call, *local_size, invocations, invocation, &globals.built_ins);

        // Its invocations must start together, and its last turn must have finished with its shared memory.
        if call.role == Role::Cooperative {
            code.linker.barrier();
        }
        let void = code.linker.additions.plain_type(Op::TypeVoid, &[]);
        code.linker.additions.value(Op::FunctionCall, void, &[*function]);
    }

    /// Has one invocation of the whole dispatch store what every workgroup has in shared memory.
    fn store_shared(&self, code: &mut Code) {
        let [either, zero] = [code.uint(Op::BitwiseOr, &[self.index, self.workgroup]), code.constant(0)];
        let is_first = code.bool(Op::IEqual, &[either, zero]);
        code.when(is_first, |code| {
            for (slot, words) in (0..).zip(&self.recipe.slots).filter_map(|(slot, it)| Some((slot, it.shared_words?))) {
                let [shared, ty] = [code.linker.shared_variable(slot, words), code.linker.words(words)];
                let memory = code.linker.memory_operands(Op::Load, &[], Sharing::Within(Scope::Workgroup));
                let bits = code.linker.additions.value(Op::Load, ty, &[vec![shared], memory].concat());
                let block = code.linker.block_of_words();
                let target = code.linker.slot_variable(slot, block);
                for word in 0..words {
                    let value = if words == 1 { bits } else { code.uint(Op::CompositeExtract, &[bits, word]) };
                    let pointer = word_pointer(code, target, word);
                    code.emit(Op::Store, &[pointer, value]);
                }
            }
        });
    }

    /// Counts the workgroup as finished, and says whether it is the last. The last leaves the counter at 0.
    fn arrive(&self, code: &mut Code) -> Id {
        let block = code.linker.block_of_words();
        let counter = code.linker.additions.variable(StorageClass::StorageBuffer, block);
        code.linker.bind(counter, self.recipe.counter_binding());
        let bool = code.linker.bool();
        let is_last = code.linker.additions.variable(StorageClass::Workgroup, bool);
        let shared = Sharing::Within(Scope::Workgroup);
        let [zero, one] = [0, 1].map(|value| code.constant(value));

        code.linker.barrier();
        let is_first = code.bool(Op::IEqual, &[self.index, zero]);
        code.when(is_first, |code| {
            let pointer = word_pointer(code, counter, 0);
            let scope = code.linker.dispatch_scope();
            code.linker.fence(MemorySemantics::RELEASE);
            let earlier = code.uint(Op::AtomicIAdd, &[pointer, scope, zero, one]);
            let [finished, all] = [code.by(Op::IAdd, earlier, 1), code.input_x(BuiltIn::NumWorkgroups)];
            let are_all = code.bool(Op::IEqual, &[finished, all]);
            code.when(are_all, |code| {
                code.linker.fence(MemorySemantics::ACQUIRE);
                code.emit(Op::AtomicStore, &[pointer, scope, zero, zero]);
            });
            let operands = [vec![is_last, are_all], code.linker.memory_operands(Op::Store, &[], shared)].concat();
            code.emit(Op::Store, &operands);
        });
        code.linker.barrier();
        let operands = [vec![is_last], code.linker.memory_operands(Op::Load, &[], shared)].concat();
        code.bool(Op::Load, &operands)
    }

    /// Runs `then`, unless the call has a gate and that is shut. The whole workgroup must get here.
    fn if_open(&self, code: &mut Code, call: usize, then: impl FnOnce(&mut Code)) {
        let call = &self.recipe.calls[call];
        let (Some(word), Some(&slot)) = (call.gate, call.slots.last()) else { return then(code) };
        let block = code.linker.block_of_words();
        let variable = code.linker.slot_variable(slot, block);
        let sharing = code.linker.sharing(slot, false);
        let operands = [vec![word_pointer(code, variable, word)], code.linker.memory_operands(Op::Load, &[], sharing)];
        let [count, zero] = [code.uint(Op::Load, &operands.concat()), code.constant(0)];
        let is_open = code.bool(Op::INotEqual, &[count, zero]);
        code.when(is_open, |code| {
            code.emit(Op::Store, &[self.has_run, is_open]);
            then(code);
        });
    }

    fn word(&self, code: &mut Code, word: Word) -> Id {
        self.constants.word(code.linker, word)
    }
}

/// A pointer to a word of a block of words.
fn word_pointer(code: &mut Code, block: Id, word: u32) -> Id {
    let additions = &mut code.linker.additions;
    let uint = additions.uint();
    let ty = additions.pointer(StorageClass::StorageBuffer, uint);
    let chain = [block, additions.constant(0), additions.constant(word)];
    additions.value(Op::AccessChain, ty, &chain)
}
