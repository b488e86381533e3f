//! Repeats operations within one submit, a fixed number of times or until a flag is set.
//!
//! A loop with a flag is recorded for its most rounds, with every dispatch indirect. A small dispatch before each round
//! gives them their workgroups, or none once the flag is set.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, OnceLock};

use tickgraph_shader::Shader;

use super::Linker;
use crate::components::Link;
use crate::error::within;
use crate::memory::TensorRange;
use crate::nodes::{Counts, DispatchNode, OpSteps, Step};
use crate::{Algorithm, Error, Memory, Op, Result, View};

/// Far more than is worth recording, and little enough to hold in memory.
const MOST_STEPS: u64 = 1 << 20;
/// The bytes of a dispatch's three workgroup counts.
const COUNTS_BYTES: u64 = 12;

static CHECK_FLAG: LazyLock<Shader> =
    LazyLock::new(|| Shader::glsl(include_str!("gate_workgroups.comp")).label("gate_workgroups.comp"));

impl Linker<'_> {
    /// Links the body once, and appends its steps for each round.
    pub(super) fn repeat(&mut self, rounds: u32, until: Option<&View>, body: &[Op]) -> Result {
        let first = self.steps.list.len();
        for op in body {
            self.op(op)?;
        }
        let mut round: Vec<Step> = self.steps.list.drain(first..).collect();
        if let Some(flag) = until {
            self.make_skippable(flag, &mut round)?;
        }
        let total = first as u128 + round.len() as u128 * u128::from(rounds);
        within("the number of steps with every round of a loop", total, MOST_STEPS)?;
        self.steps.list.extend(round.iter().cycle().take(total as usize - first).cloned());

        let Some(timed) = &mut self.timed else { return Ok(()) };
        let timed_body = timed.split_off(timed.partition_point(|op| op.steps.start < first));
        for mut start in (first..self.steps.list.len()).step_by(round.len().max(1)) {
            if until.is_some() {
                timed.push(OpSteps { steps: start..start + 1, algorithm: None });
                start += 1;
            }
            for OpSteps { steps, algorithm } in timed_body.iter().cloned() {
                timed.push(OpSteps { steps: start + steps.start - first..start + steps.end - first, algorithm });
            }
        }
        Ok(())
    }

    /// Makes `round` do nothing if `flag` is set as it starts. That puts one step in front of it.
    fn make_skippable(&mut self, flag: &View, round: &mut Vec<Step>) -> Result {
        check_can_be_skipped(round)?;
        let words = 3 * round.iter().filter_map(Step::dispatch).count() as u64;
        let wanted = self.words("loop's workgroups", words, Memory::DeviceAndHost)?;
        let given = self.words("round's workgroups", words, Memory::Scratch)?;
        let mut offset = 0;
        for step in round.iter_mut() {
            if let Step::Dispatch(node) = step {
                *node =
                    Arc::new(skippable(node, wanted.slice(offset, COUNTS_BYTES), given.slice(offset, COUNTS_BYTES))?);
                offset += COUNTS_BYTES;
            }
        }

        let (flag, first) = self.aligned_words(flag, 1, "a loop's flag is 1 u32")?;
        let tensors = [View::of_memory(wanted.memory), View::of_memory(given.memory), flag];
        let check = Algorithm::new(CHECK_FLAG.clone()).bind_all(tensors).push("first", first);
        self.shader(&CHECK_FLAG, &check, Some("check the flag of a loop in"))?;
        round.splice(..0, self.steps.list.pop());
        Ok(())
    }
}

/// A copy of `node` that writes its workgroup counts to `wanted` once, and is dispatched with those in `given`.
fn skippable(node: &DispatchNode, wanted: TensorRange, given: TensorRange) -> Result<DispatchNode> {
    let DispatchNode { label, shader, variant, purpose, arguments, .. } = node;
    if arguments.loop_counts.is_some() || arguments.counts == Counts::Indirect {
        let reason = format!("a loop with a flag cannot hold another, or an indirect dispatch, as of {label}");
        return Err(Error::invalid(reason));
    }
    let mut arguments = arguments.clone();
    // The host cannot tell whether it has run.
    arguments.derivation = None;
    arguments.loop_counts = Some(Box::new(wanted));
    arguments.uses.push(given.read());
    let matched = OnceLock::new();
    Ok(DispatchNode {
        label: label.clone(),
        shader: shader.clone(),
        variant: variant.clone(),
        purpose: *purpose,
        arguments,
        matched,
    })
}

/// Only dispatches can be skipped, so all else must leave no trace.
fn check_can_be_skipped(round: &[Step]) -> Result {
    // For each swapped tensor, its label and the tensor whose storage it has.
    let mut swapped = BTreeMap::new();
    for step in round {
        match (step, step.uses()) {
            (Step::Copy(_) | Step::Fill(..), [.., to]) if to.memory().spec.memory != Memory::Scratch => {
                let rule = "a loop with a flag can copy to or fill only scratch memory";
                return Err(Error::invalid(format!("{rule}, not {}", to.memory().label)));
            }
            (Step::Swap(_), [first, second]) => {
                let [first, second] = [first.memory(), second.memory()];
                let [a, b] = [first.id, second.id].map(|id| swapped.get(&id).map_or(id, |&(_, owner)| owner));
                swapped.extend([(first.id, (&first.label, b)), (second.id, (&second.label, a))]);
            }
            _ => {}
        }
    }
    match swapped.into_iter().find(|(id, (_, owner))| id != owner) {
        Some((_, (label, _))) => {
            Err(Error::invalid(format!("each round of a loop with a flag must swap {label} back")))
        }
        None => Ok(()),
    }
}
