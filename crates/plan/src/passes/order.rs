//! Puts a tick's new requests in their serial order.
//!
//! Runs go by rank, as far as their `after` edges allow. An edit keeps its place among the single runs that it
//! conflicts with, and comes before every every-tick run that it conflicts with. Where an `after` edge contradicts
//! this, the every-tick run goes ahead of a write, and otherwise the edge gives way.

use rustc_hash::FxHashMap;

use crate::{EdgeKind, Origin, Request, Touched, Vertex, toposort};

/// Moves `fresh`, which has the every-tick runs last, to the end of `ordered`. The members of each cycle of `after`
/// edges are returned instead. `has_addresses` says whether some tensor's address has been handed out.
pub fn order<R: Request>(fresh: &mut Vec<R>, has_addresses: bool, ordered: &mut Vec<R>) -> Vec<Vec<R>> {
    // Edits go first where they can, which lets their transfers be gathered.
    let is_edit = |request: &R| request.origin() == Origin::Edit;
    let mut edits_left = fresh.iter().filter(|request| is_edit(request)).count();
    let mut staying = Touched::default();
    ordered.reserve(fresh.len());
    ordered.extend(fresh.extract_if(.., |request| {
        edits_left -= usize::from(is_edit(request));
        let goes_first = is_edit(request) && !staying.blocks(request);
        if !goes_first && edits_left > 0 {
            staying.add(request, has_addresses);
        }
        goes_first
    }));

    let has_edges = fresh.iter().any(|request| !request.after().is_empty());
    let has_edits = fresh.iter().any(is_edit);
    if has_edges || (has_edits && fresh.iter().any(|request| matches!(request.origin(), Origin::EveryTick(_)))) {
        let mut graph = after_edges(fresh);
        add_edit_edges(fresh, has_addresses, &mut graph);
        let sorted = toposort(graph);
        let mut left: Vec<_> = fresh.drain(..).map(Some).collect();
        let mut take = |indices: Vec<usize>| indices.iter().filter_map(|&index| left.get_mut(index)?.take()).collect();
        ordered.append(&mut take(sorted.order));
        return sorted.cycles.into_iter().map(take).collect();
    }
    if !has_edits {
        fresh.sort_by_key(rank);
    }
    ordered.append(fresh);
    Vec::new()
}

fn rank(request: &impl Request) -> u64 {
    match request.origin() {
        Origin::Once(rank) | Origin::EveryTick(rank) => rank,
        Origin::Edit => 0,
    }
}

/// A vertex for each request, and behind those, one for each sequence that runs more than once.
fn after_edges<R: Request>(requests: &[R]) -> Vec<Vertex> {
    let mut graph: Vec<_> = requests.iter().map(|request| Vertex { rank: rank(request), after: Vec::new() }).collect();
    let mut vertices = FxHashMap::<R::Sequence, usize>::default();
    for (run, request) in requests.iter().enumerate() {
        let Some(sequence) = request.sequence() else { continue };
        let vertex = vertices.entry(sequence).or_insert(run);
        if *vertex == run {
            continue;
        }
        // One vertex stands for all the runs of a sequence, or the edges would number the product of two counts.
        if *vertex < requests.len() {
            graph.push(Vertex { rank: 0, after: vec![(*vertex, EdgeKind::Member)] });
            *vertex = graph.len() - 1;
        }
        graph[*vertex].after.push((run, EdgeKind::Member));
    }
    for (request, vertex) in requests.iter().zip(&mut graph) {
        let earlier = request.after().iter().filter_map(|sequence| vertices.get(sequence));
        vertex.after.extend(earlier.map(|&earlier| (earlier, EdgeKind::After)));
    }
    graph
}

/// Puts each edit of a tensor behind the edit and the runs before it, and ahead of the runs up to the next.
fn add_edit_edges(requests: &[impl Request], has_addresses: bool, graph: &mut [Vertex]) {
    #[derive(Default)]
    struct Edits {
        last: Option<usize>,
        runs_since: Vec<usize>,
        has_resize: bool,
    }

    let mut edited = FxHashMap::<u64, Edits>::default();
    for edit in requests.iter().filter(|request| request.origin() == Origin::Edit) {
        for access in edit.accesses() {
            edited.entry(access.resource).or_default().has_resize |= edit.is_run();
        }
    }
    for (index, (request, vertex)) in requests.iter().zip(graph).enumerate() {
        let mut tensors: Vec<_> = request.accesses().map(|access| access.resource).collect();
        if request.may_be_unbounded(has_addresses) {
            tensors.extend(edited.keys());
        }
        tensors.sort_unstable();
        tensors.dedup();
        for tensor in tensors {
            let Some(edits) = edited.get_mut(&tensor) else { continue };
            if let Some(edit) = edits.last {
                // An every-tick run can see a write in its next tick instead. A resize would lose the run's results.
                let may_miss_it = matches!(request.origin(), Origin::EveryTick(_)) && !edits.has_resize;
                vertex.after.push((edit, if may_miss_it { EdgeKind::Preference } else { EdgeKind::Data }));
            }
            if request.origin() == Origin::Edit {
                vertex.after.extend(edits.runs_since.drain(..).map(|run| (run, EdgeKind::Data)));
                edits.last = Some(index);
            } else {
                edits.runs_since.push(index);
            }
        }
    }
}
