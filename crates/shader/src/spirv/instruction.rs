//! Splits a module into instructions.
//!
//! rspirv supplies the names and the grammar, but not the parsing. Its parser gives up on 8-bit floats, on
//! `OpSpecConstantOp` with several indices and on any opcode newer than itself, all of which can be valid.

use std::sync::LazyLock;

use rspirv::grammar::{INSTRUCTION_TABLE, LogicalOperand, OperandKind, OperandQuantifier};
use rspirv::spirv::{MAGIC_NUMBER, Op};
use rustc_hash::FxHashMap;

use crate::{Result, ShaderError};

pub(super) type Id = u32;

pub(super) const HEADER_WORDS: usize = 5;
/// The word of the header that is above every id.
pub(super) const BOUND: usize = 3;

/// rspirv's own look-up is a linear search.
static GRAMMAR: LazyLock<FxHashMap<Op, &[LogicalOperand]>> =
    LazyLock::new(|| INSTRUCTION_TABLE.iter().map(|entry| (entry.opcode, entry.operands)).collect());

/// The words of a file, if it has a little-endian SPIR-V header.
pub(crate) fn words(bytes: &[u8]) -> Result<Vec<u32>> {
    let (chunks, rest) = bytes.as_chunks();
    let words: Vec<u32> = chunks.iter().map(|chunk| u32::from_le_bytes(*chunk)).collect();
    let reason = match words.first() {
        None if bytes.is_empty() => "it is empty".to_owned(),
        Some(first) if first.swap_bytes() == MAGIC_NUMBER => "its words are big-endian; swap their bytes".to_owned(),
        Some(first) if *first != MAGIC_NUMBER => format!("it starts with {first:#010x}, not {MAGIC_NUMBER:#010x}"),
        _ if !rest.is_empty() => format!("its size of {} bytes is not a multiple of 4", bytes.len()),
        _ if words.len() < HEADER_WORDS => format!("it has {} bytes, and the header alone takes 20", bytes.len()),
        _ => return Ok(words),
    };
    Err(ShaderError::InvalidSpirv { reason })
}

#[derive(Clone, Copy)]
pub(super) struct Instruction<'a> {
    /// `None` for an opcode that is newer than the grammar.
    pub op: Option<Op>,
    /// The type of the result, or 0.
    pub ty: Id,
    /// The result, or 0.
    pub result: Id,
    /// The words after the type and the result.
    pub operands: &'a [u32],
    grammar: &'static [LogicalOperand],
}

pub(super) fn instructions(module: &[u32]) -> impl Iterator<Item = Instruction<'_>> {
    let mut rest = module.get(HEADER_WORDS..).unwrap_or_default();
    std::iter::from_fn(move || {
        let (words, after) = rest.split_at_checked((rest.first()? >> 16) as usize)?;
        rest = after;
        let (first, operands) = words.split_first()?;
        let op = Op::from_u32(first & 0xffff);
        let grammar = op.and_then(|op| GRAMMAR.get(&op).copied()).unwrap_or_default();
        let mut instruction = Instruction { op, ty: 0, result: 0, operands, grammar };
        instruction.ty = instruction.take(OperandKind::IdResultType);
        instruction.result = instruction.take(OperandKind::IdResult);
        Some(instruction)
    })
}

impl Instruction<'_> {
    fn take(&mut self, kind: OperandKind) -> Id {
        match (self.grammar, self.operands) {
            ([first, grammar @ ..], [id, operands @ ..]) if first.kind == kind => {
                (self.grammar, self.operands) = (grammar, operands);
                *id
            }
            _ => 0,
        }
    }

    /// The operand at `index`, or 0, which is never an id.
    pub fn operand(&self, index: usize) -> u32 {
        self.operands.get(index).copied().unwrap_or(0)
    }

    /// The operands from `index` on.
    pub fn tail(&self, index: usize) -> &[u32] {
        self.operands.get(index..).unwrap_or_default()
    }

    /// The string that starts at operand `index`.
    pub fn string(&self, index: usize) -> String {
        let bytes = self.tail(index).iter().flat_map(|word| word.to_le_bytes());
        String::from_utf8_lossy(&bytes.take_while(|byte| *byte != 0).collect::<Vec<_>>()).into_owned()
    }

    /// The operands that name values, as opposed to literals. Of an unknown instruction, any might.
    pub fn value_operands(&self) -> impl Iterator<Item = Id> {
        self.value_positions().map(|index| self.operands[index])
    }

    /// Where ids are among the operands, for an instruction with no string and no memory operands. The selector of a
    /// switch must have 32 bits.
    pub fn id_positions(&self) -> impl Iterator<Item = usize> {
        use OperandKind::*;
        let ids_of_operation = match Op::from_u32(self.operand(0)) {
            Some(Op::CompositeExtract) => 1,
            Some(Op::CompositeInsert | Op::VectorShuffle) => 2,
            _ => usize::MAX,
        };
        let is_id = move |&index: &usize| match self.grammar.get(index).or(self.grammar.last()).map(|it| it.kind) {
            _ if self.op == Some(Op::SpecConstantOp) => (1..=ids_of_operation).contains(&index),
            Some(IdRef | IdScope | IdMemorySemantics | PairIdRefIdRef) => true,
            Some(PairLiteralIntegerIdRef) => index % 2 == 1,
            // Ids follow the mask.
            Some(ImageOperands) => index >= self.grammar.len(),
            _ => false,
        };
        (0..self.operands.len()).filter(is_id)
    }

    /// Where the [`Self::value_operands`] are among the operands.
    pub fn value_positions(&self) -> impl Iterator<Item = usize> {
        let repeated = self.grammar.last().filter(|last| last.quantifier == OperandQuantifier::ZeroOrMore);
        // These operands hold a function to call back, at a place that depends on the flags before it.
        let is_opaque = self.op.is_none()
            || self.grammar.iter().any(|operand| operand.kind == OperandKind::TensorAddressingOperands);
        let is_value = move |index: usize| {
            let kind = self.grammar.get(index).or(repeated).map(|operand| operand.kind);
            is_opaque || matches!(kind, Some(OperandKind::IdRef | OperandKind::PairIdRefIdRef))
        };
        (0..self.operands.len()).filter(move |index| is_value(*index))
    }
}
