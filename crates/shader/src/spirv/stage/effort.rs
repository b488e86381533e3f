//! An estimate of how many instructions one invocation executes. Every branch counts as taken.

use rspirv::spirv::{Op, StorageClass};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::affine::{Affine, Value};
use super::tracer::Tracer;
use crate::spirv::functions::{Functions, is_chain};
use crate::spirv::instruction::{Id, Instruction};

/// With its address and its bounds check.
const MEMORY_ACCESS: u64 = 4;

/// The code of one function, in order.
#[derive(Clone, Debug)]
enum Piece {
    Instructions(u64),
    /// By the callee's position in the list.
    Call(usize),
    /// With the counter that its test reads.
    StartLoop(Option<Value>),
    EndLoop,
}

#[derive(Clone, Debug)]
pub(super) struct Effort(Vec<Vec<Piece>>);

impl Effort {
    pub fn new(functions: &Functions, mut tracer: Option<&mut Tracer>) -> Self {
        let positions: FxHashMap<Id, usize> = functions.list.iter().map(|code| code[0].result).zip(0..).collect();
        let pieces_of = |code: &Vec<Instruction>| {
            let mut pieces = Vec::new();
            let mut merges = Vec::new();
            for each in code {
                let piece = match (each.op, positions.get(&each.operand(0))) {
                    (Some(Op::FunctionCall), Some(&callee)) => Piece::Call(callee),
                    (Some(Op::LoopMerge), _) => {
                        merges.push(each.operand(0));
                        Piece::StartLoop(tracer.as_mut().and_then(|tracer| {
                            let test = *tracer.tests.get(&each.operand(1))?;
                            Some(tracer.trace(test.counter, 0))
                        }))
                    }
                    (Some(Op::Label), _) if merges.pop_if(|merge| *merge == each.result).is_some() => Piece::EndLoop,
                    _ => Piece::Instructions(weight(each, functions)),
                };
                match (pieces.last_mut(), piece) {
                    (Some(Piece::Instructions(count)), Piece::Instructions(more)) => *count += more,
                    (_, piece) => pieces.push(piece),
                }
            }
            pieces.extend(merges.iter().map(|_| Piece::EndLoop));
            pieces
        };
        Self(functions.list.iter().map(pieces_of).collect())
    }

    /// Whether the estimate depends on any values.
    pub fn counts_rounds(&self) -> bool {
        self.0.iter().flatten().any(|piece| matches!(piece, Piece::StartLoop(Some(_))))
    }

    /// The estimate for these `values`, in which a loop with no known end has `unknown_rounds`.
    pub fn instructions(&self, values: &[Option<Affine>], unknown_rounds: u64) -> u64 {
        let mut totals = SmallVec::<[u64; 8]>::new();
        for pieces in &self.0 {
            let mut total = 0_u64;
            let mut times = 1_u64;
            let mut outer = Vec::new();
            for piece in pieces {
                match *piece {
                    Piece::Instructions(count) => total = total.saturating_add(count.saturating_mul(times)),
                    Piece::Call(callee) => {
                        total = total.saturating_add(totals.get(callee).map_or(0, |each| each.saturating_mul(times)));
                    }
                    Piece::StartLoop(counter) => {
                        let counted = counter.and_then(|counter| values[counter].as_ref()?.counters.last());
                        outer.push(times);
                        times = times.saturating_mul(counted.map_or(unknown_rounds, |counted| counted.most.max(1)));
                    }
                    Piece::EndLoop => times = outer.pop().unwrap_or(1),
                }
            }
            totals.push(total);
        }
        totals.last().map_or(1, |&total| total.max(1))
    }
}

/// What a driver's compiler removes counts as nothing.
fn weight(instruction: &Instruction, functions: &Functions) -> u64 {
    use Op::*;
    match instruction.op.unwrap_or(Nop) {
        Load | Store => match functions.class_of(instruction.operand(0)) {
            Some(StorageClass::StorageBuffer | StorageClass::Uniform | StorageClass::Workgroup) => MEMORY_ACCESS,
            _ => 0,
        },
        Function | FunctionParameter | FunctionEnd | Variable | Label | Branch | SelectionMerge | Return
        | ReturnValue | Phi | Bitcast | CompositeExtract | CompositeConstruct | VectorShuffle => 0,
        _ => u64::from(!is_chain(instruction)),
    }
}
