//! Repeats operations within one submit, a fixed number of times or until a flag is set.
//!
//! A loop with a flag is recorded for its most rounds, with every dispatch indirect. A small dispatch
//! before each round gives them their workgroups, or none once the flag is set.

use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashMap;
use tickgraph_shader::Shader;

use super::{Cell, Linker, Part, Step, Steps, Stretch};
use crate::error::within;
use crate::{Algorithm, Error, Memory, Op, Result, Tensor, View};

/// Far more than is worth recording, and little enough to hold in memory.
const MOST_STEPS: u64 = 1 << 20;

static GATE: LazyLock<Shader> =
    LazyLock::new(|| Shader::glsl(include_str!("gate_workgroups.comp")).label("gate_workgroups.comp"));

impl Linker<'_> {
    pub(super) fn repeat(&mut self, rounds: u32, until: Option<&View>, body: &[Op], steps: &mut Steps) -> Result {
        let first = steps.list.len();
        body.iter().try_for_each(|op| self.op(op, steps))?;
        let mut round: Vec<Step> = steps.list.drain(first..).collect();
        let body_len = round.len();
        if let Some(flag) = until {
            round = self.gated(flag, round)?;
        }
        let total = first as u128 + round.len() as u128 * u128::from(rounds);
        within("the number of steps with every round of a loop", total, MOST_STEPS)?;
        steps.list.extend(round.iter().cycle().take(total as usize - first).cloned());
        if let Some(stretches) = self.stretches() {
            let body = stretches.split_off(stretches.partition_point(|stretch| stretch.steps.start < first));
            let gate_len = round.len() - body_len;
            for start in (first..steps.list.len()).step_by(round.len().max(1)) {
                stretches.extend((gate_len > 0).then_some(Stretch { steps: start..start + gate_len, algorithm: None }));
                let moved = |step| step - first + start + gate_len;
                stretches.extend(body.iter().map(|Stretch { steps, algorithm }| Stretch {
                    steps: moved(steps.start)..moved(steps.end),
                    algorithm: algorithm.clone(),
                }));
            }
        }
        Ok(())
    }

    /// A round that does nothing if `flag` is set as it starts.
    fn gated(&mut self, flag: &View, mut round: Vec<Step>) -> Result<Vec<Step>> {
        check_can_be_skipped(&round)?;
        let words = 3 * round.iter().filter(|step| matches!(step, Step::Dispatch(_))).count() as u64;
        let cell = |name, memory| Cell::internal(self.context, name, &Tensor::zeros::<u32>(words).with_memory(memory));
        let (wanted, given) =
            (cell("loop's workgroups", Memory::DeviceAndHost)?, cell("round's workgroups", Memory::Scratch)?);
        let dispatches =
            round.iter_mut().filter_map(|step| if let Step::Dispatch(node) = step { Some(node) } else { None });
        for (index, node) in (0..).zip(dispatches) {
            let [wanted, given] = [&wanted, &given].map(|cell| Part::whole(cell.clone()).slice(12 * index, 12));
            *node = Arc::new(node.gated(wanted, given)?);
        }

        let (flag, first) = self.aligned_words(flag, 1, "a loop's flag is 1 u32")?;
        let gate = Algorithm::new(GATE.clone()).bind(View::of_cell(wanted)).bind(View::of_cell(given)).bind(flag);
        let mut steps = Steps::default();
        self.internal("check the flag of a loop in", &gate.push("first", first), &mut steps)?;
        Ok(steps.list.into_iter().chain(round).collect())
    }
}

/// Only dispatches can be skipped, so all else must leave no trace.
fn check_can_be_skipped(round: &[Step]) -> Result {
    let mut holders = FxHashMap::<u64, (&Arc<Cell>, u64)>::default();
    for step in round {
        match step {
            Step::Copy { to, .. } | Step::Fill { to, .. } if to.cell.memory != Memory::Scratch => {
                let label = &to.cell.label;
                return Err(Error::invalid(format!(
                    "a loop with a flag can copy to or fill only scratch memory, not {label}"
                )));
            }
            Step::Swap(first, second) => {
                let [a, b] = [first, second].map(|cell| holders.get(&cell.id).map_or(cell.id, |&(_, holder)| holder));
                holders.extend([(first.id, (first, b)), (second.id, (second, a))]);
            }
            _ => {}
        }
    }
    match holders.into_values().filter(|(cell, holder)| cell.id != *holder).min_by_key(|(cell, _)| cell.id) {
        Some((cell, _)) => {
            Err(Error::invalid(format!("each round of a loop with a flag must swap {} back", cell.label)))
        }
        None => Ok(()),
    }
}
