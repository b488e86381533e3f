//! Which dispatches are batched, and the reason for each that is not.

use tickgraph_plan::*;

use crate::{reads, transfer, writes};

const ROOMY: BatchLimits = BatchLimits { descriptors: [1 << 20; 4], workgroups: [65_535; 3] };

fn dispatch(pipeline: u64, workgroups: Option<u32>) -> Work {
    let descriptors = Descriptors { storage: 2, ..Descriptors::default() };
    let dispatch = Dispatch { pipeline, workgroups: workgroups.map(|count| [count, 1, 1]), descriptors };
    Work { kind: Kind::Dispatch(dispatch), ..transfer(&[], false) }
}

/// The capacity and the sizes of the batches that `count` equal dispatches become.
fn decide(count: usize, work: Work, batching: Batching, limits: BatchLimits) -> Result<(u16, Vec<usize>), Unbatched> {
    let [group] = &batch(&vec![work; count], &Vec::from_iter(0..count), batching, false, &limits)[..] else { panic!() };
    let Batches { capacity, ranges } = group.batches.clone()?;
    assert!(ranges.iter().cloned().flatten().eq(0..count));
    Ok((capacity, ranges.iter().map(|range| range.len()).collect()))
}

#[test]
fn groups_go_by_pipeline_and_size_in_the_order_of_their_first_members() {
    let work = [dispatch(7, Some(1)), transfer(&[], false), dispatch(3, Some(1)), dispatch(7, Some(257))];
    let work = [&work[..], &[dispatch(7, None), dispatch(7, Some(256))]].concat();
    let groups = batch(&work, &[0, 1, 2, 3, 4, 5], Batching::Auto, false, &ROOMY);
    assert_eq!(Vec::from_iter(groups.iter().map(|group| &group.members[..])), [&[0, 5][..], &[2], &[3], &[4]]);
}

#[test]
fn batches_are_even_and_keep_to_the_limits() {
    let small = dispatch(0, Some(100));
    assert_eq!(decide(17, small.clone(), Batching::Auto, ROOMY), Ok((64, vec![17])));
    assert_eq!(decide(1025, dispatch(0, Some(1)), Batching::Auto, ROOMY), Ok((1024, vec![513, 512])));
    let eleven_buffers = BatchLimits { descriptors: [11; 4], ..ROOMY };
    assert_eq!(decide(7, small.clone(), Batching::Auto, eleven_buffers), Ok((5, vec![4, 3])));
    let few_workgroups = BatchLimits { workgroups: [250; 3], ..ROOMY };
    assert_eq!(decide(5, small, Batching::Auto, few_workgroups), Ok((16, vec![2, 2, 1])));
    assert_eq!(decide(1, dispatch(0, Some(1000)), Batching::Always, ROOMY), Ok((16, vec![1])));
}

#[test]
fn what_stays_apart_has_its_reason() {
    let small = dispatch(0, Some(1));
    assert_eq!(decide(4, small.clone(), Batching::Off, ROOMY), Err(Unbatched::Off));
    assert_eq!(decide(3, small.clone(), Batching::Auto, ROOMY), Err(Unbatched::Few));
    assert_eq!(decide(4, dispatch(0, Some(257)), Batching::Auto, ROOMY), Err(Unbatched::Large(256)));
    assert_eq!(decide(4, dispatch(0, None), Batching::Auto, ROOMY), Err(Unbatched::Indirect));
    let four_buffers = BatchLimits { descriptors: [4; 4], ..ROOMY };
    assert_eq!(decide(4, small.clone(), Batching::Auto, four_buffers), Err(Unbatched::Limit("storage buffers", 4)));
    assert_eq!(batch(&[small], &[0], Batching::Always, true, &ROOMY)[0].batches, Err(Unbatched::Debug));
}

#[test]
fn the_list_of_passes_batches_each_level_of_parallel_chains() {
    let link = |access| Work { accesses: [access].as_slice().into(), ..dispatch(0, Some(1)) };
    let work: Vec<_> = (0..4).flat_map(|chain| [link(writes(chain)), link(reads(chain))]).collect();
    let settings =
        Settings { shares_levels: true, shares_scratch: true, batching: Batching::Auto, debug: false, limits: ROOMY };
    let layout = lay_out(&work, &ScratchSizes::default(), &settings);
    let groups = layout.levels.iter().flat_map(|level| &level.groups).filter(|group| group.batches.is_ok());
    assert_eq!(Vec::from_iter(groups.map(|group| &group.members[..])), [[0, 2, 4, 6], [1, 3, 5, 7]]);
}
