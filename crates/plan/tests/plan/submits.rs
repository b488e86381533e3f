//! Which requests share a submit.

use tickgraph_plan::*;

use crate::{Named, names, reads, request, writes};

fn on(queue: usize, name: char, accesses: &[Access]) -> Named {
    Named { queue, ..request(name, Origin::Once(0), accesses) }
}

fn split(in_flight: &[Named], requests: &[Named]) -> Vec<String> {
    let in_flight = split_submits(in_flight.to_vec(), [].iter());
    split_submits(requests.to_vec(), in_flight.iter()).iter().map(|submit| names(submit)).collect()
}

#[test]
fn independent_queues_get_one_submit_each() {
    assert_eq!(split(&[], &[]), [""; 0]);
    let requests = [on(0, 'A', &[writes(0)]), on(1, 'B', &[reads(1)]), on(0, 'C', &[reads(0), reads(1)])];
    assert_eq!(split(&[], &requests), ["AC", "B"]);
}

#[test]
fn a_request_that_waits_for_another_queue_does_not_hold_up_those_before_it() {
    let requests = [on(0, 'A', &[]), on(1, 'B', &[writes(0)]), on(0, 'C', &[reads(0)]), on(0, 'D', &[reads(0)])];
    assert_eq!(split(&[], &requests), ["A", "B", "CD"]);
    assert_eq!(split(&requests[1..2], &[requests[0].clone(), requests[2].clone()]), ["A", "C"]);
}

#[test]
fn a_long_submit_knows_of_the_requests_that_join_it_after_it_was_asked() {
    let mut requests = vec![on(0, 'A', &[writes(0)]); 20];
    requests.extend([on(1, 'B', &[writes(1)]), on(0, 'C', &[writes(2)]), on(1, 'D', &[reads(2)])]);
    assert_eq!(split(&[], &requests), [&format!("{}C", "A".repeat(20)), "B", "D"]);
}

#[test]
fn a_request_can_ask_to_start_a_submit() {
    let requests = [on(0, 'A', &[]), Named { starts_submit: true, ..on(0, 'B', &[]) }, on(0, 'C', &[])];
    assert_eq!(split(&[], &requests), ["A", "BC"]);
}
