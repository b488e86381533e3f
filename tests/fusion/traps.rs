//! Each thing that fusion could get wrong, by itself and against the serial model.
//!
//! Neighbouring invocations run in step, so a wrong fusion can give right values. These tests look at the plan too.

use tickgraph::bevy_ecs::prelude::World;
use tickgraph::{FusionKind, Plan, PlannedOp, Queue};

use crate::devices::{fused, weakened_world, world};
use crate::graphs::Action::{self, Dispatch};
use crate::graphs::Slot::{self, A, B, C, Longer, Scratch, ShortScratch, Total};
use crate::graphs::{
    Combine, Device, Effect, Element, Graph, Index, Kernel, Place, TICKS, Term, Walk, assert_matches_model,
};
use crate::support::{Checked, lowered, skip};

/// Few enough for one workgroup, and far too many.
const SMALL: u32 = 512;
const LARGE: u32 = 12_288;

fn plain(len: u32, target: Slot, source: Slot) -> Kernel {
    Kernel::plain(target.whole(len), source.whole(len))
}

#[track_caller]
fn check(world: &mut World, len: u32, actions: impl IntoIterator<Item = Action>) -> Plan {
    assert_matches_model(world, &Graph::of_one_job(len, actions))
}

/// The kind of the group that has the operations at both of these positions.
fn joined(plan: &Plan, first: usize, second: usize) -> Option<FusionKind> {
    let has_both = |ops: &[PlannedOp]| [first, second].iter().all(|&it| ops.iter().any(|op| op.index == it));
    plan.fused.iter().find(|group| has_both(&group.ops)).map(|group| group.kind)
}

/// Runs two dispatches in which different invocations touch the same word.
#[track_caller]
fn assert_apart(world: &mut World, first: Kernel, second: Kernel) {
    let names = format!("{first:?}\n{second:?}");
    let plan = check(world, LARGE, [Dispatch(first), Dispatch(second)]);
    assert_eq!(joined(&plan, 0, 1), None, "{names}");
    assert!(plan.apart.iter().any(|apart| !apart.reason.is_empty()), "no reason is given for\n{names}");
}

fn device(world: &mut Checked<World>) -> Device {
    Device::of(world.gpu().device_info().unwrap())
}

const NO_OVERRUNS: &str = "the device lacks robustBufferAccess2";

#[test]
fn plain_stages_are_fused_and_their_scratch_becomes_a_variable() {
    let stages = [plain(LARGE, Scratch, A), plain(LARGE, B, Scratch), plain(LARGE, A, B)];
    let mut world = world(fused());
    let plan = check(&mut world, LARGE, stages.map(Dispatch));
    assert_eq!((joined(&plan, 0, 2), plan.levels.len(), plan.fused_levels), (Some(FusionKind::OwnElement), 3, 1));
    assert_eq!(plan.fused[0].variables, ["Scratch"]);
    assert_eq!(world.gpu().stats().dispatches, TICKS as u64);
}

#[test]
fn what_the_group_does_not_write_may_be_read_anywhere() {
    let reversing = plain(LARGE, B, A).with(|it| it.source.index = Index::Reversed);
    let plan = check(&mut world(fused()), LARGE, [Dispatch(reversing), Dispatch(plain(LARGE, C, B))]);
    assert_eq!(joined(&plan, 0, 1), Some(FusionKind::OwnElement));
}

#[test]
fn an_index_that_only_looks_like_the_invocations_own_is_not_fused() {
    let mut world = world(fused());
    for index in Index::FOREIGN {
        // With twice the length no index overruns, but a reversed one would miss what is written.
        let between = if index == Index::Reversed { C } else { Slot::Double }.whole(LARGE);
        let reader = Kernel::plain(B.whole(LARGE), between.clone()).with(|it| {
            it.source.index = index;
            it.offset = 64;
        });
        let writer = Kernel::plain(between.clone(), A.whole(LARGE)).with(|it| {
            it.walk = Walk::Unguarded;
            it.groups = Some(LARGE / it.local);
        });
        assert_apart(&mut world, writer.clone(), reader.clone());
        assert_apart(&mut world, reader, writer);
    }
}

#[test]
fn a_store_at_such_an_index_is_not_fused() {
    let mut world = world(fused());
    for index in [Index::Xor(1), Index::Reversed, Index::Selected, Index::ChangedInGlobal, Index::Loaded] {
        assert_apart(&mut world, plain(LARGE, B, A).with(|it| it.target.index = index), plain(LARGE, C, B));
    }
}

#[test]
fn an_offset_of_zero_says_nothing_of_the_next_offset() {
    let mut world = world(fused());
    for index in [Index::PlusPushed, Index::PlusSpecialized, Index::ChangedIfPushed] {
        let writer = Kernel::plain(Longer.whole(LARGE), Slot::Double.whole(LARGE));
        let reader = |offset| {
            plain(LARGE, B, Longer).with(|it| {
                it.source.index = index;
                it.effect = Effect::Mix;
                it.offset = offset;
            })
        };
        check(&mut world, LARGE, [Dispatch(writer.clone()), Dispatch(reader(0))]);
        assert_apart(&mut world, writer.clone(), reader(64));
        let plan = check(&mut world, LARGE, [writer, reader(0), reader(64)].map(Dispatch));
        assert_eq!(joined(&plan, 0, 2), None);
    }
}

#[test]
fn another_size_or_layout_of_element_is_not_fused() {
    let mut world = world(fused());
    for element in [Element::Pair, Element::Padded, Element::AfterHeader] {
        let reader = plain(LARGE, B, Slot::Double).with(|it| it.source.element = element);
        let writer = Kernel::plain(Slot::Double.whole(LARGE), Slot::Double.whole(LARGE));
        assert_apart(&mut world, writer, reader);
    }
}

#[test]
fn a_view_at_another_offset_is_not_fused() {
    let mut world = world(fused());
    let writer = Kernel::plain(Place(Longer, 64..64 + LARGE), A.whole(LARGE));
    let reader = |start| Kernel::plain(B.whole(LARGE), Place(Longer, start..start + LARGE));
    // The same shaders, so a cache must not take one for the other.
    let plan = check(&mut world, LARGE, [writer.clone(), reader(64)].map(Dispatch));
    assert_eq!(joined(&plan, 0, 1), Some(FusionKind::OwnElement));
    assert_apart(&mut world, writer.clone(), reader(0));
    assert_apart(&mut world, writer, reader(128));
}

#[test]
fn another_walk_over_the_elements_gives_serial_results() {
    let mut world = world(fused());
    let walks = [
        Walk::Counted,
        Walk::Stride,
        Walk::ClampedStride,
        Walk::DoubleStride,
        Walk::StridePlusPushed,
        Walk::Twos,
        Walk::Rows { local: 2, groups: 1 },
        Walk::Rows { local: 1, groups: 2 },
        Walk::LastRow { local: 1, groups: 2 },
        Walk::Layers { local: 2, groups: 2 },
    ];
    for walk in walks {
        let middle = plain(LARGE, C, B).with(|it| {
            it.walk = walk;
            it.term = Term::BuiltIns;
            it.offset = 64;
            it.groups = Some(LARGE / it.local / 2);
        });
        check(&mut world, LARGE, [plain(LARGE, B, A), middle, plain(LARGE, A, C)].map(Dispatch));
    }
}

#[test]
fn grid_stride_loops_are_fused_only_if_their_strides_are_equal() {
    let mut world = world(fused());
    let striding = |walk, target, source, groups| {
        Dispatch(plain(LARGE, target, source).with(|it| {
            it.walk = walk;
            it.groups = Some(groups);
        }))
    };
    for walk in [Walk::Stride, Walk::ClampedStride, Walk::StrideWithBreak] {
        // Most invocations have two elements of the scratch tensor, so one variable cannot stand for it.
        let plan = check(&mut world, LARGE, [striding(walk, Scratch, A, 100), striding(walk, B, Scratch, 100)]);
        assert_eq!(joined(&plan, 0, 1), Some(FusionKind::OwnElement));
        let plan = check(&mut world, LARGE, [striding(walk, Scratch, A, 100), striding(walk, B, Scratch, 90)]);
        assert_eq!(joined(&plan, 0, 1), None);
    }
}

/// Puts a changed stage between two plain ones, in a loop, at both sizes.
#[track_caller]
fn check_between_plain_stages(world: &mut World, change: impl Fn(&mut Kernel)) {
    for len in [SMALL, LARGE] {
        let stages = [plain(len, B, A), plain(len, C, B).with(&change), plain(len, A, C)];
        check(world, len, [Action::Repeat(3, stages.map(Dispatch).into())]);
    }
}

#[test]
fn a_stage_keeps_its_own_built_ins_with_another_local_size() {
    let mut world = world(fused());
    for (local, is_size_specialized) in [(24, false), (256, true)] {
        check_between_plain_stages(&mut world, |it| {
            it.term = Term::BuiltIns;
            it.local = local;
            it.is_size_specialized = is_size_specialized;
        });
    }
}

#[test]
fn global_variables_start_afresh_in_each_call() {
    check_between_plain_stages(&mut world(fused()), |it| it.term = Term::Global);
}

#[test]
fn precise_floats_stay_precise() {
    check_between_plain_stages(&mut world(fused()), |it| it.effect = Effect::PreciseFloats);
}

#[test]
fn what_one_stage_only_reads_another_may_write() {
    let mut world = world(fused());
    for len in [SMALL, LARGE] {
        let stages =
            [plain(len, B, A), plain(len, A, B)].map(|stage| Dispatch(stage.with(|it| it.is_qualified = true)));
        check(&mut world, len, [Action::Repeat(3, stages.into())]);
    }
}

#[test]
fn stages_with_shared_memory_or_subgroups_keep_their_workgroups() {
    let mut world = world(fused());
    for (term, local) in [(Term::Shared, 128), (Term::Shared, 64), (Term::Subgroup, 4)] {
        check_between_plain_stages(&mut world, |it| {
            it.term = term;
            it.local = local;
            it.walk = Walk::Unguarded;
        });
    }
}

#[test]
fn a_stage_with_a_barrier_may_have_fewer_workgroups_than_the_others() {
    check_between_plain_stages(&mut world(fused()), |it| {
        it.term = Term::Shared;
        it.walk = Walk::Unguarded;
        it.groups = Some(3);
    });
}

#[test]
fn atomics_are_complete_before_the_next_stage_reads() {
    check_between_plain_stages(&mut world(fused()), |it| {
        it.effect = Effect::AtomicAdd;
        it.target.index = Index::LocalId;
    });
}

#[test]
fn a_tensor_that_the_group_writes_is_not_read_as_a_stale_uniform() {
    check_between_plain_stages(&mut world(fused()), |it| it.term = Term::UniformTensor(B));
}

#[test]
fn one_tensor_may_be_at_two_bindings() {
    let mut world = world(fused());
    for len in [SMALL, LARGE] {
        let as_int = plain(len, A, A).with(|it| it.source.element = Element::Int);
        // The same shaders, first with three tensors and then with one.
        check(&mut world, len, [plain(len, B, A), plain(len, C, B), plain(len, A, C)].map(Dispatch));
        check(&mut world, len, [plain(len, A, A), plain(len, A, A), plain(len, A, A)].map(Dispatch));
        check(&mut world, len, [plain(len, A, B), as_int, plain(len, B, A)].map(Dispatch));
    }
}

#[test]
fn images_are_written_before_they_are_read() {
    let mut world = world(fused());
    for len in [SMALL, LARGE] {
        let reader = plain(len, A, Slot::Image).with(|it| it.source.index = Index::Reversed);
        check(&mut world, len, [Action::Repeat(2, vec![Dispatch(plain(len, Slot::Image, A)), Dispatch(reader)])]);
    }
}

#[test]
fn each_view_keeps_its_bounds() {
    let mut world = world(fused());
    if !device(&mut world).allows_overruns {
        return skip(NO_OVERRUNS);
    }
    for len in [SMALL, LARGE] {
        let part = Place(B, 0..len / 3);
        let overruns = Kernel::plain(part.clone(), A.whole(len)).with(|it| {
            it.walk = Walk::Unguarded;
            it.groups = Some(len / it.local);
        });
        let reader = Kernel::plain(C.whole(len), part).with(|it| it.term = Term::Lengths);
        check(&mut world, len, [plain(len, B, C), overruns, reader, plain(len, A, B)].map(Dispatch));
    }
}

#[test]
fn scratch_that_is_shorter_than_the_dispatch_drops_writes_and_reads_zero() {
    let mut world = world(fused());
    if !device(&mut world).allows_overruns {
        return skip(NO_OVERRUNS);
    }
    for len in [SMALL, LARGE] {
        let writer = plain(len, ShortScratch, A).with(|it| {
            it.walk = Walk::Unguarded;
            it.groups = Some(len / it.local);
        });
        let reader = plain(len, B, ShortScratch).with(|it| it.term = Term::Lengths);
        check(&mut world, len, [writer, reader].map(Dispatch));
    }
}

#[test]
fn scratch_that_is_read_after_its_group_is_stored() {
    let mut world = world(fused());
    let reversing = plain(LARGE, C, Scratch).with(|it| it.source.index = Index::Reversed);
    let [first, second, third] = [plain(LARGE, Scratch, A), plain(LARGE, B, Scratch), reversing].map(Dispatch);
    check(&mut world, LARGE, [first.clone(), second.clone()]);
    check(&mut world, LARGE, [first.clone(), second.clone(), third.clone()]);
    for queue in [Queue::Main, Queue::Compute(1)] {
        check(&mut world, LARGE, [first.clone(), second.clone(), Action::NextSequence(queue), third.clone()]);
    }
}

#[test]
fn a_reduction_is_folded_in_and_takes_what_the_group_did_not_write_too() {
    let mut world = world(fused());
    for combine in [Combine::Sum, Combine::Min, Combine::Max] {
        let reduce = |slot: Slot| Action::Reduce { combine, x: slot.whole(LARGE), out: Total.whole(1) };
        let user = Dispatch(plain(LARGE, A, A).with(|it| it.term = Term::Scalar(Total)));
        let plan = check(&mut world, LARGE, [Dispatch(plain(LARGE, Scratch, A)), reduce(Scratch), user]);
        assert_eq!(
            (joined(&plan, 0, 1), joined(&plan, 1, 2)),
            (Some(FusionKind::Reduction), Some(FusionKind::Reduction))
        );
        check(&mut world, LARGE, [Dispatch(plain(LARGE, B, A).with(|it| it.walk = Walk::Counted)), reduce(B)]);
    }
}

#[test]
fn a_reduction_may_write_what_its_group_reads() {
    let writer = plain(LARGE, B, A).with(|it| it.term = Term::Scalar(Total));
    let sum = Action::Reduce { combine: Combine::Sum, x: B.whole(LARGE), out: Total.whole(1) };
    let graph = Graph::of_one_job(LARGE, [Action::Repeat(3, vec![Dispatch(writer), sum])]);
    // Each instance of a batch needs a counter of its own.
    assert_matches_model(&mut world(fused()), &Graph { copies: 5, ..graph });
}

#[test]
fn one_workgroup_takes_any_index_and_small_transfers_with_or_without_the_memory_model() {
    for options in [fused(), fused().without_feature("vulkanMemoryModel")] {
        let reversing = plain(SMALL, B, A).with(|it| {
            it.source.index = Index::Reversed;
            it.term = Term::Scalar(Total);
        });
        let round = vec![
            Dispatch(reversing),
            Action::Swap(A, B),
            Action::Copy { from: Place(A, 64..164), to: Place(A, 320..420) },
            Action::Fill(Place(A, 128..141), 9),
            Action::Reduce { combine: Combine::Sum, x: A.whole(SMALL), out: Total.whole(1) },
        ];
        let plan = check(&mut world(options), SMALL, [Action::Repeat(5, round)]);
        let kinds: Vec<_> = plan.fused.iter().map(|group| group.kind).collect();
        assert_eq!((kinds, plan.fused_levels), (vec![FusionKind::OneWorkgroup], 1));
    }
}

#[test]
fn transfers_that_start_where_no_binding_can_keep_their_place() {
    let round = vec![
        Dispatch(plain(SMALL, B, A).with(|it| it.source.index = Index::Reversed)),
        Action::Swap(A, B),
        Action::Copy { from: Place(A, 3..103), to: Place(A, 301..401) },
        Action::Fill(Place(A, 7..20), 9),
        Action::Reduce { combine: Combine::Sum, x: A.whole(SMALL), out: Total.whole(1) },
    ];
    check(&mut world(fused()), SMALL, [Action::Repeat(5, round)]);
}

#[test]
fn groups_keep_to_the_limits_on_descriptors_shared_memory_and_push_constants() {
    let limits = [
        lowered(|limits| limits.storage_buffers = 3),
        lowered(|limits| limits.shared_bytes = 256),
        lowered(|limits| limits.push_bytes = 12),
    ];
    for limits in limits {
        let mut world = weakened_world(fused(), limits);
        for len in [SMALL, LARGE] {
            let hops = [(B, A), (C, B), (Scratch, C), (A, Scratch)];
            let stages = hops.into_iter().zip(0..).map(|((target, source), nth)| {
                Dispatch(plain(len, target, source).with(|it| {
                    it.term = Term::Shared;
                    it.walk = Walk::Unguarded;
                    it.in_helper = nth % 2 == 0;
                    it.salt = nth;
                }))
            });
            check(&mut world, len, stages);
        }
    }
}
