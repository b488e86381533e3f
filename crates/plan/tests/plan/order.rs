//! The serial order of a tick's requests.

use tickgraph_plan::Origin::{Edit, EveryTick, Once};
use tickgraph_plan::order;

use crate::{Named, names, reads, request, writes};

fn ordered(requests: &[Named], has_addresses: bool) -> (String, Vec<String>) {
    let mut ordered = Vec::new();
    let cycles = order(&mut requests.to_vec(), has_addresses, &mut ordered);
    (names(&ordered), cycles.iter().map(|cycle| names(cycle)).collect())
}

fn after(request: Named, earlier: char) -> Named {
    Named { after: vec![earlier], ..request }
}

#[test]
fn an_every_tick_run_counts_from_when_it_was_enabled() {
    let requests = [request('A', Once(2), &[]), request('B', EveryTick(3), &[]), request('C', EveryTick(1), &[])];
    assert_eq!(ordered(&requests, false).0, "CAB");
}

#[test]
fn an_edit_overtakes_only_the_runs_that_cannot_tell() {
    let run = request('A', Once(1), &[reads(0)]);
    let edits = [request('x', Edit, &[writes(0)]), request('y', Edit, &[writes(1)]), request('z', Edit, &[reads(0)])];
    assert_eq!(ordered(&[[run.clone()].as_slice(), &edits].concat(), false).0, "yAxz");

    // Its shader may turn out to follow an address to any tensor.
    let compiling = [Named { is_compiling: true, ..run }, edits[1].clone()];
    assert_eq!([false, true].map(|has_addresses| ordered(&compiling, has_addresses).0), ["yA", "Ay"]);
}

#[test]
fn an_edge_waits_for_every_run_of_its_sequence() {
    let runs = [after(request('A', Once(1), &[]), 'B'), request('B', Once(2), &[]), request('B', Once(3), &[])];
    assert_eq!(ordered(&[runs.as_slice(), &[request('B', Once(4), &[])]].concat(), false).0, "BBBA");
}

#[test]
fn an_every_tick_run_misses_a_write_for_an_edge_but_never_a_resize() {
    let single = after(request('A', Once(2), &[writes(0)]), 'E');
    for (is_resize, expected) in [(false, "EAx"), (true, "AxE")] {
        let edit = Named { is_resize, ..request('x', Edit, &[writes(0)]) };
        assert_eq!(ordered(&[single.clone(), edit, request('E', EveryTick(1), &[writes(0)])], false).0, expected);
    }
}

#[test]
fn the_members_of_a_cycle_are_given_back() {
    let runs = [('A', 'B'), ('B', 'A'), ('C', 'A')].map(|(name, earlier)| after(request(name, Once(1), &[]), earlier));
    assert_eq!(ordered(&runs, false), ("C".into(), vec!["AB".into()]));
}
