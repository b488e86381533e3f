//! The limits on the size of a scenario: as text, as a tree, and as operations.
//!
//! Each is checked before memory is spent on the next form.

use toml::Spanned;
use toml::de::DeValue;
use toml_parser::lexer::TokenKind;

use crate::scenario::format::{Op, Placed, Scenario, Step};
use crate::scenario::limits::{NESTING, OPERATIONS, TOKENS};
use crate::scenario::problem::{Result, Span, refuse};

/// The parser would list every token, at some fifty bytes each, before it looked at one.
pub fn text(text: &str) -> Result<()> {
    let mut brackets = 0_usize;
    let mut dots = 0;
    for (count, token) in toml_parser::Source::new(text).lex().enumerate() {
        match token.kind() {
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => brackets += 1,
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => brackets = brackets.saturating_sub(1),
            TokenKind::Dot => dots += 1,
            TokenKind::Equals | TokenKind::Comma | TokenKind::Newline => dots = 0,
            _ => {}
        }
        check_depth(brackets.max(dots), token.span().start()..token.span().end())?;
        if count > TOKENS {
            let hint = "keep long data in a `file`";
            refuse!("it has more words, numbers, marks and gaps than the limit of {TOKENS}; {hint}");
        }
    }
    Ok(())
}

/// Brackets and dotted keys add up in the tree.
pub fn nesting(value: &Spanned<DeValue>, depth: usize) -> Result<()> {
    if value.get_ref().is_array() || value.get_ref().is_table() {
        check_depth(depth, value.span())?;
    }
    match value.get_ref() {
        DeValue::Array(items) => items.iter().try_for_each(|item| nesting(item, depth + 1)),
        DeValue::Table(table) => table.values().try_for_each(|item| nesting(item, depth + 1)),
        _ => Ok(()),
    }
}

fn check_depth(depth: usize, span: Span) -> Result<()> {
    if depth > NESTING {
        refuse!(at span, "lists and tables are nested {depth} deep; the limit is {NESTING}");
    }
    Ok(())
}

/// The engine holds every round of a loop.
pub fn operations(scenario: &Scenario) -> Result<()> {
    let declared = scenario.sequences.values().map(|sequence| in_ops(&sequence.ops));
    let total = declared.fold(in_steps(&scenario.steps), u64::saturating_add);
    if total > OPERATIONS {
        refuse!("with every round of their loops, the sequences have {total} operations; the limit is {OPERATIONS}");
    }
    Ok(())
}

/// The operations in a list, with every round of its loops.
fn in_ops(ops: &[Placed<Op>]) -> u64 {
    let each = ops.iter().map(|op| match &op.value {
        Op::Loop(group) => in_ops(&group.ops).saturating_mul(group.repeat.max(1).into()),
        _ => 1,
    });
    each.fold(0, u64::saturating_add)
}

/// The operations that `change` steps bring.
fn in_steps(steps: &[Placed<Step>]) -> u64 {
    let each = steps.iter().map(|step| match &step.value {
        Step::Change(change) => change.ops.as_deref().map_or(0, in_ops),
        Step::Repeat(group) => in_steps(&group.steps),
        _ => 0,
    });
    each.fold(0, u64::saturating_add)
}
