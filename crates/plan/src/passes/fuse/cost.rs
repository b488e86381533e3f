//! What fusion saves and costs, in nanoseconds of an H100. Only the ratios matter.

use super::stage::Stage;

/// A barrier between two dispatches.
pub(super) const BARRIER: u64 = 2000;
/// The launch of one dispatch, beside others in its level.
pub(super) const LAUNCH: u64 = 170;
/// The largest workgroup that a fused shader has.
pub(super) const WIDEST: u64 = 1024;
/// How often a workgroup may have to go round to cover one stage. Beyond this it never pays.
pub(super) const MOST_TURNS: u64 = 4;
/// With this many invocations, a large device is busy however they are grouped.
pub(super) const BUSY_INVOCATIONS: u64 = 1 << 18;

/// The instructions that one multiprocessor executes in a nanosecond.
const INSTRUCTIONS: u64 = 256;
/// The wait for memory in each further turn of a stage.
const TURN: u64 = 50;
/// One tile of a reduction.
const TILE: u64 = 500;
/// A copy or a fill is spread like a shader with workgroups of this size.
const USUAL_LOCAL_SIZE: u64 = 256;

/// How much longer `stage` takes in one workgroup than spread over the device.
pub(super) fn in_one_workgroup(stage: &Stage) -> u64 {
    if stage.is_reduction() {
        return (stage.all_workgroups() - 1).saturating_mul(TILE);
    }
    let local = if stage.is_pure { USUAL_LOCAL_SIZE } else { stage.all_local() };
    let more_turns = stage.invocations().div_ceil(WIDEST) - 1;
    executing(stage.instructions, stage.invocations().saturating_sub(local)).saturating_add(more_turns * TURN)
}

/// How long one multiprocessor takes for some invocations.
pub(super) fn executing(instructions: u64, invocations: u64) -> u64 {
    instructions.saturating_mul(invocations) / INSTRUCTIONS
}
