//! Fusion by example, and against a check of every pair of stages.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph_plan::recipe::Node;
use tickgraph_plan::*;

const LIMITS: FusionLimits = FusionLimits {
    descriptors: [32; 4],
    workgroups: 65_535,
    local_size: 1024,
    shared_bytes: 32 << 10,
    push_bytes: 128,
    instructions: 1 << 24,
    work: 1 << 38,
    allows_variables: true,
};
const SETTINGS: Settings = Settings {
    shares_levels: true,
    shares_scratch: true,
    batching: Batching::Auto,
    debug: false,
    limits: BatchLimits { descriptors: [4096; 4], workgroups: [65_535; 3] },
};
const SMALL: u32 = 4;
const LARGE: u32 = 64;

/// A stage from a word for each binding: `r` or `w`, the resource's digit, and `?` unless it is at the own index.
fn stage(shader: u64, workgroups: u32, bindings: &str) -> Stage {
    let bound = |word: &str| Bound {
        access: Access::new(word[1..2].parse().unwrap(), 0..1 << 20, word.starts_with('w')),
        reads: true,
        kind: DescriptorKind::Storage,
        owned: (!word.ends_with('?')).then_some(Owned { offset: 0, stride: 4, period: None }),
        element: (!word.ends_with('?')).then_some(1),
        loads_one_number: false,
    };
    Stage {
        shader,
        role: Role::Plain,
        workgroups: [workgroups, 1, 1],
        local_size: [256, 1, 1],
        instructions: 20,
        shared_bytes: 0,
        bindings: bindings.split(' ').map(bound).collect(),
        push: Default::default(),
        gate: None,
        is_pure: false,
    }
}

fn reduction(workgroups: u32, bindings: &str) -> Stage {
    Stage { role: Role::Reduction { tile: 1024 }, ..stage(99, workgroups, bindings) }
}

fn work_of(stages: &[Stage]) -> Vec<Work> {
    let work = |stage: &Stage| {
        let descriptors = Descriptors { storage: stage.bindings.len() as u32, ..Descriptors::default() };
        let dispatch = Dispatch { pipeline: stage.shader, workgroups: Some(stage.workgroups), descriptors };
        let accesses = stage.bindings.iter().map(|bound| bound.access).collect();
        Work { accesses, kind: Kind::Dispatch(dispatch), is_alone: false }
    };
    stages.iter().map(work).collect()
}

fn fused_with(stages: &[Stage], scratch: &[u64], limits: &FusionLimits) -> Fusions {
    let work = work_of(stages);
    let scratch = scratch.iter().map(|&resource| (resource, 1 << 20)).collect();
    let stages: Vec<_> = stages.iter().cloned().map(Ok).collect();
    fuse(&work, &stages, &scratch, &lay_out(&work, &scratch, &SETTINGS), &SETTINGS, limits)
}

fn fused(stages: &[Stage]) -> Fusions {
    fused_with(stages, &[], &LIMITS)
}

fn groups(stages: &[Stage]) -> Vec<(FusionKind, Vec<usize>)> {
    fused(stages).groups.into_iter().map(|group| (group.kind, group.members)).collect()
}

#[test]
fn each_kind_is_chosen_where_it_applies() {
    use FusionKind::*;
    let pair = |size, second| [stage(0, size, "w0"), stage(1, size, second)];
    assert_eq!(groups(&pair(LARGE, "r0 w1")), [(OwnElement, vec![0, 1])]);
    assert_eq!(groups(&pair(SMALL, "r0? w1")), [(OneWorkgroup, vec![0, 1])]);
    assert_eq!(groups(&pair(SMALL, "w1")), []);
    assert_eq!(
        fused(&pair(LARGE, "r0? w1")).apart,
        [Apart { earlier: 0, later: 1, reason: Unfused::Large(0, 16384, 4096) }]
    );

    let sum = [stage(0, LARGE, "w0"), reduction(16, "r0 w1?"), reduction(1, "r1 w2?"), stage(1, LARGE, "w0 r2?")];
    assert_eq!(groups(&sum), [(Reduction, vec![0, 1, 2])]);
    assert!(fused(&sum).groups[0].recipe.has_counter());
}

#[test]
fn the_readers_of_a_sum_finish_it_themselves() {
    let with_number = |mut stage: Stage| {
        let number = stage.bindings.last_mut().unwrap();
        number.access.end = 4;
        number.reads = !number.access.write;
        number.loads_one_number = number.reads;
        stage
    };
    let mut stages = vec![stage(0, LARGE, "w0"), reduction(16, "r0 w1?"), with_number(reduction(1, "r1 w2?"))];
    stages.extend(["w3 r2?", "w4 r2?"].map(|bindings| with_number(stage(1, LARGE, bindings))));
    assert_eq!(groups(&stages), [(FusionKind::Reduction, vec![0, 1]), (FusionKind::Reduction, vec![2, 3, 4])]);
    assert!(fused(&stages).groups.iter().all(|group| !group.recipe.has_counter()));

    // This one would overwrite the parts that other workgroups are still adding up.
    stages.push(stage(2, LARGE, "w1?"));
    assert_eq!(groups(&stages), [(FusionKind::Reduction, vec![0, 1, 2])]);
}

#[test]
fn heavy_work_is_not_put_in_one_workgroup() {
    let heavy = |workgroups| Stage { instructions: 10_000, ..stage(0, workgroups, "w0?") };
    assert_eq!(fused(&[heavy(SMALL), heavy(SMALL)]).apart[0].reason, Unfused::Heavy(0));
    assert_eq!(groups(&[heavy(1), heavy(1)]).len(), 1);
}

#[test]
fn a_loop_stays_rolled_and_its_recipe_does_not_depend_on_its_rounds_or_size() {
    let group = |rounds: usize, size| {
        let round = [stage(0, size, "r0 w1"), stage(1, size, "r1 w0")];
        fused(&round.iter().cycle().take(2 * rounds).cloned().collect::<Vec<_>>()).groups.remove(0)
    };
    assert_eq!(group(500, LARGE).recipe.calls.len(), 2);
    assert_eq!(group(500, LARGE).recipe, group(7, SMALL).recipe);
}

#[test]
fn push_constants_that_differ_between_rounds_get_a_row_each() {
    let pushing = |value: u32| Stage { push: value.to_le_bytes()[..].into(), ..stage(0, LARGE, "w0") };
    let group = fused(&(0..100).map(pushing).collect::<Vec<_>>()).groups.remove(0);
    let rows = group.recipe.calls[0].push;
    assert!(group.recipe.has_table && rows.count == 100);
    assert_eq!(group.constants[(rows.offset + 42 * rows.stride) as usize], 42);
}

#[test]
fn scratch_becomes_a_variable_only_if_nothing_else_needs_it() {
    let is_variable = |stages: &[Stage]| fused_with(stages, &[1], &LIMITS).groups[0].recipe.slots[1].variable.is_some();
    let mut stages = vec![stage(0, LARGE, "r0 w1"), stage(1, LARGE, "r1 w2")];
    assert!(is_variable(&stages));
    stages.push(stage(2, LARGE, "r1? w3"));
    assert!(!is_variable(&stages));
}

#[test]
fn a_group_keeps_to_the_limits() {
    let chain: Vec<_> = (0..9).map(|link| stage(0, LARGE, &format!("r{link} w{}", link + 1))).collect();
    let fusions = fused_with(&chain, &[], &FusionLimits { descriptors: [6, 0, 0, 32], ..LIMITS });
    assert_eq!(fusions.groups.iter().map(|group| group.recipe.slots.len()).collect::<Vec<_>>(), [4; 3]);
    assert_eq!(fusions.apart[0].reason, Unfused::Limit("storage buffers", 6));

    let sharing = |local| Stage { role: Role::Cooperative, local_size: [local, 1, 1], ..stage(local.into(), 1, "w0?") };
    assert_eq!(fused(&[sharing(64), sharing(128)]).apart[0].reason, Unfused::LocalSizes(64, 128));
}

/// For each run of a call in `nodes`, how many barriers come before it.
fn barriers_before(nodes: &[Node], words: &[u32], passed: &mut usize, runs: &mut Vec<usize>) {
    for node in nodes {
        match node {
            Node::Call(_) | Node::Workgroups(_) => runs.push(*passed),
            Node::First(_) => {
                runs.push(*passed);
                *passed += 1;
            }
            Node::Barrier => *passed += 1,
            Node::Elements { body, .. } => barriers_before(body, words, passed, runs),
            Node::Last(body) => {
                *passed += 1;
                barriers_before(body, words, passed, runs);
            }
            Node::Repeat { rounds, body, .. } => {
                for _ in 0..words[*rounds as usize] {
                    barriers_before(body, words, passed, runs);
                }
            }
        }
    }
}

fn random_stage(rng: &mut ChaCha8Rng) -> Stage {
    let [source, target] = [(); 2].map(|()| rng.random_range(0..6));
    let size = [1, SMALL, LARGE][rng.random_range(0..3)];
    if rng.random_ratio(1, 5) {
        return reduction(size.div_ceil(4), &format!("r{source} w{target}?"));
    }
    let [first, second] = [(); 2].map(|()| if rng.random_ratio(1, 4) { "?" } else { "" });
    stage(rng.random_range(0..2), size, &format!("r{source}{first} w{target}{second}"))
}

#[test]
fn every_conflict_stays_in_order() {
    let mut rng = ChaCha8Rng::seed_from_u64(13);
    let mut kinds = std::collections::HashSet::new();
    for _ in 0..2000 {
        let round: Vec<_> = (0..rng.random_range(2..10)).map(|_| random_stage(&mut rng)).collect();
        let stages: Vec<_> = round.iter().cycle().take(rng.random_range(2..40)).cloned().collect();
        let fusions = fused(&stages);

        // For each stage: its dispatch, its group, its turn in that, and the barriers before it there.
        let mut places = vec![None; stages.len()];
        for (dispatch, item) in fusions.apply(&work_of(&stages), |_| Some(0)).0.into_iter().enumerate() {
            match item {
                Item::Single(index) => places[index] = Some((dispatch, None, 0, 0)),
                Item::Fused(group) => {
                    let Fused { members, recipe, constants, kind, .. } = &fusions.groups[group];
                    let words: Vec<_> = constants.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
                    let mut runs = Vec::new();
                    barriers_before(&recipe.body, &words, &mut 0, &mut runs);
                    assert_eq!(runs.len(), members.len());
                    kinds.insert(*kind);
                    for (turn, (&member, barriers)) in members.iter().zip(runs).enumerate() {
                        places[member] = Some((dispatch, Some(recipe), turn, barriers));
                    }
                }
            }
        }

        for (later, second) in stages.iter().enumerate() {
            let (dispatch, recipe, turn, barriers) = places[later].unwrap();
            for (first, place) in stages[..later].iter().zip(&places) {
                let (earlier_dispatch, _, earlier_turn, earlier_barriers) = place.unwrap();
                let pairs = first.bindings.iter().flat_map(|a| second.bindings.iter().map(move |b| (a, b)));
                for (a, b) in pairs.filter(|(a, b)| crate::share_a_written_byte(&[a.access], &[b.access])) {
                    assert!((earlier_dispatch, earlier_turn) < (dispatch, turn));
                    let Some(recipe) = recipe.filter(|_| earlier_dispatch == dispatch) else { continue };
                    let is_own = a.owned.is_some() && b.owned.is_some();
                    let has_barrier = earlier_barriers < barriers;
                    assert!(match second.role {
                        Role::Plain if is_own && first.role == Role::Plain => true,
                        _ if recipe.span.is_none() => has_barrier,
                        Role::Reduction { .. } if second.workgroups[0] == 1 => has_barrier && recipe.has_counter(),
                        Role::Reduction { tile } => has_barrier && is_own && recipe.span == Some(tile),
                        _ => false,
                    });
                }
            }
        }
    }
    assert_eq!(kinds.len(), 3);
}
