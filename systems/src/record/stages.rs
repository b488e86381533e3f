//! Describes commands to the pass that fuses them.

use itertools::izip;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use tickgraph_plan::{Access, Bound, DescriptorKind, FusionLimits, Owned, Role, Stage};
use tickgraph_shader::{BindingKind, Interface, Launch};
use tickgraph_vulkan::{DeviceInfo, DeviceKind};

use super::commands::{Command, CommandList};
use crate::context::Context;
use crate::memory::Use;
use crate::nodes::{DispatchNode, Step};
use crate::queue::{Request, Task, Transfer};
use crate::shaders::{Source, finished};

/// No pipeline has these ids.
const COPY: u64 = u64::MAX;
const FILL: u64 = u64::MAX - 1;
/// A copy command takes larger transfers over the bus as fast as a shader would.
const LARGEST_STAGED: u64 = 64 << 10;
/// What one invocation may execute: some tens of milliseconds.
const MOST_INSTRUCTIONS: u64 = 1 << 24;
/// What all may execute together, on a GPU with its own memory and on any other. One dispatch cannot be split.
const MOST_WORK: [u64; 2] = [1 << 38, 1 << 35];
/// Of the 65,535 rounds that an old lavapipe allows an invocation, this leaves some for a fused shader's own loops.
const MOST_ON_OLD_LAVAPIPE: u64 = 30_000;
/// More is rare, and a batch cannot take any amount.
const MOST_PUSH_BYTES: u64 = 256;

type Described = Result<Stage, &'static str>;

pub(super) fn limits(context: &Context) -> FusionLimits {
    let limits = context.limits();
    FusionLimits {
        descriptors: [limits.storage_buffers, limits.uniform_buffers, limits.storage_images, limits.resources],
        workgroups: limits.workgroups[0],
        local_size: limits.invocations.min(limits.local_size[0].into()),
        shared_bytes: limits.shared_bytes,
        push_bytes: limits.push_bytes.min(MOST_PUSH_BYTES),
        instructions: if cuts_loops_short(context) { MOST_ON_OLD_LAVAPIPE } else { MOST_INSTRUCTIONS },
        work: MOST_WORK[usize::from(device(context).is_some_and(|device| device.kind != DeviceKind::Discrete))],
        allows_variables: !context.options.poison_scratch,
    }
}

/// The stage of each command, or what it does that rules fusion out.
pub(super) fn describe(context: &Context, list: &CommandList<'_>) -> Vec<Described> {
    // The rounds of a loop differ only in their resources, which swaps change.
    let mut dispatches = FxHashMap::<*const DispatchNode, Described>::default();
    let describe_one = |(index, &command): (usize, &Command<'_>)| {
        let accesses = &list.work[index].accesses;
        match (command, command.dispatch()) {
            (Command::Step(node, _), _) if node.timed.is_some() => Err("is in a timed sequence"),
            (_, Some(node)) => {
                let mut stage = dispatches.entry(node).or_insert_with(|| of_dispatch(context, node)).clone()?;
                for (bound, access) in stage.bindings.iter_mut().zip(accesses) {
                    bound.access.resource = access.resource;
                }
                Ok(stage)
            }
            (_, None) => of_transfer(context, command, accesses, index),
        }
    };
    list.commands.iter().enumerate().map(describe_one).collect()
}

/// The shader of a command that has a stage.
pub(super) fn source(command: Command<'_>, shader: u64) -> Source {
    match command.dispatch() {
        Some(node) => Source::Variant(node.variant.clone()),
        None if shader == FILL => Source::Fill,
        None => Source::Copy,
    }
}

fn device(context: &Context) -> Option<&DeviceInfo> {
    context.device.as_ref().map(|device| device.info())
}

fn cuts_loops_short(context: &Context) -> bool {
    device(context).is_some_and(tickgraph_vulkan::cuts_loops_short)
}

fn of_dispatch(context: &Context, node: &DispatchNode) -> Described {
    let ready = node.matched().zip(node.pipelines()).zip(finished(node.running_variant()));
    let ((matched, pipelines), variant) = ready.ok_or("is not ready")?;
    let fusable = variant.fusable.as_ref().map_err(|reason| *reason)?;
    if matched.addresses() > 0 {
        return Err("is given the address of a tensor; bind the tensor instead");
    }
    if pipelines.subgroup_size.is_some() {
        return Err("requires a subgroup size, which would hold for the others too");
    }
    let workgroups =
        matched.workgroups.or(matched.loop_workgroups).ok_or("takes its workgroup counts from a tensor")?;
    let bytes: SmallVec<[u64; 8]> = matched.uses.iter().map(|used| used.range.len()).collect();
    let behaviour = fusable.behaviour(&Launch {
        workgroups,
        push: &matched.push,
        bytes: &bytes,
        drops_overruns: device(context).is_none_or(|device| device.supports("robustBufferAccess2")),
        unknown_rounds: if cuts_loops_short(context) { MOST_ON_OLD_LAVAPIPE } else { Launch::UNKNOWN_ROUNDS },
    });

    let role = match node.arguments.tile {
        Some(tile) => Role::Reduction { tile },
        None if fusable.is_cooperative => Role::Cooperative,
        None => Role::Plain,
    };
    let mut bindings = SmallVec::new();
    let all = izip!(&matched.uses, &pipelines.slots, behaviour.bindings, behaviour.loads_one_number);
    for (used, slot, reach, loads_one_number) in all {
        let mut bound = Bound { loads_one_number, ..bound(used, slot.kind) };
        match role {
            Role::Reduction { .. } if bound.access == matched.uses[1].range.access(false) => {
                bound.owned = element_size(&variant.interface, 1).map(in_order);
            }
            Role::Reduction { .. } => {}
            _ if context.options.fuses_carelessly => bound.owned = Some(in_order(4)),
            _ => (bound.owned, bound.element) = (reach.map(|it| it.owned), reach.and_then(|it| it.element)),
        }
        bindings.push(bound);
    }
    // The counts of a round may lie anywhere in their tensor, and a binding must be aligned.
    let counts = matched.uses.last().filter(|_| matched.loop_workgroups.is_some());
    bindings.extend(counts.map(|counts| {
        let access = Access::new(counts.memory().id, 0..counts.memory().size, false);
        Bound { access, ..bound(counts, DescriptorKind::Storage) }
    }));
    let stage = Stage {
        shader: pipelines.id,
        role,
        workgroups,
        local_size: variant.interface.local_size,
        instructions: behaviour.instructions,
        shared_bytes: variant.interface.shared_bytes,
        bindings,
        push: SmallVec::from_slice(&matched.push),
        gate: counts.map(|counts| (counts.range.bytes.start / 4) as u32),
        is_pure: node.purpose.is_some(),
    };
    if stage.invocations() > i32::MAX as u64 { Err("has more than 2³¹ invocations") } else { Ok(stage) }
}

fn element_size(interface: &Interface, binding: usize) -> Option<u64> {
    let BindingKind::Storage(block) = &interface.bindings.get(binding)?.kind else { return None };
    block.element().map(|(_, stride)| stride)
}

/// Invocation `i` has element `i`.
fn in_order(stride: u64) -> Owned {
    Owned { offset: 0, stride, period: None }
}

fn bound(Use { range, reads, writes }: &Use, kind: DescriptorKind) -> Bound {
    let has_bytes = range.len() > 0;
    Bound {
        access: range.access(*writes && has_bytes),
        reads: *reads && has_bytes,
        kind,
        owned: None,
        element: None,
        loads_one_number: false,
    }
}

/// A copy or a fill, as a shader with an invocation for each word.
fn of_transfer(context: &Context, command: Command<'_>, accesses: &[Access], index: usize) -> Described {
    if command.uses().iter().any(|used| used.memory().image.is_some()) {
        return Err("copies an image");
    }
    let own = accesses[0];
    let len = own.end - own.start;
    // No two commands have the same staging memory, so each is a resource of its own.
    let staged = |request: &Request, offset: u64, write| {
        let [_, start] =
            request.staged.as_ref().filter(|_| len <= LARGEST_STAGED).ok_or("is a large transfer")?.place();
        Ok(Access::new(u64::MAX - index as u64, start + offset..start + offset + len, write))
    };
    let (accesses, word): (SmallVec<[Access; 2]>, _) = match command {
        Command::ClearErrorWord(_) => (smallvec![own], Some(0)),
        Command::FetchErrorWord(_, run, number) => (smallvec![own, staged(run, 4 * number, true)?], None),
        Command::Step(node, step) => match node.steps.list[step] {
            Step::Fill(_, word) => (smallvec![own], Some(word)),
            _ => (accesses.into(), None),
        },
        Command::Transfer(request) => match &request.task {
            Task::Transfer(_, Transfer::Upload { is_first: false, .. }) => {
                (smallvec![staged(request, 0, false)?, own], None)
            }
            Task::Transfer(_, Transfer::Download(_)) => (smallvec![own, staged(request, 0, true)?], None),
            _ => return Err("gives a tensor its first values, which happens only once"),
        },
    };

    let limits = context.limits();
    if !len.is_multiple_of(4) || accesses.iter().any(|access| !access.start.is_multiple_of(4)) {
        return Err("is not of whole words");
    }
    // A binding must be aligned, so it starts earlier and the shader skips some words.
    let skipped: SmallVec<[u64; 2]> = accesses.iter().map(|access| access.start % limits.storage_alignment).collect();
    let is_in_reach_of_host = !matches!(command, Command::Step(..) | Command::ClearErrorWord(_))
        || command.uses().iter().any(|used| used.memory().spec.memory.is_mapped());
    if is_in_reach_of_host && skipped.iter().any(|&bytes| bytes > 0) {
        return Err("does not start where a binding can, and the host may be using the bytes before it");
    }
    if len + limits.storage_alignment > limits.storage_binding_bytes.min(u32::MAX.into()) {
        return Err("is larger than a binding");
    }
    let of_words = |(access, &offset): (Access, &u64)| Bound {
        access: Access { start: access.start - offset, ..access },
        reads: !access.write,
        kind: DescriptorKind::Storage,
        owned: Some(Owned { offset, ..in_order(4) }),
        element: None,
        loads_one_number: false,
    };
    let pushed = skipped.iter().map(|bytes| (bytes / 4) as u32).chain(word);
    Ok(Stage {
        shader: if word.is_some() { FILL } else { COPY },
        role: Role::Plain,
        workgroups: [(len / 4) as u32, 1, 1],
        local_size: [1; 3],
        instructions: 4 * accesses.len() as u64,
        shared_bytes: 0,
        bindings: accesses.into_iter().zip(&skipped).map(of_words).collect(),
        push: pushed.flat_map(u32::to_le_bytes).collect(),
        gate: None,
        is_pure: true,
    })
}
