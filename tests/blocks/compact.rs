//! Compaction and append.

use tickgraph::ops::{Append, Compact, cpu};
use tickgraph::{Algorithm, ErrorKind, Sequence};

use crate::data::{LENGTHS, assert_front, device, lesser_device, list, live_len, random, run, run_counted};
use crate::support::fails_with;

type Agent = [u32; 3];

/// About a third are 0, and the others are not all 1.
fn flags(len: usize, seed: u64) -> Vec<u32> {
    random::<u32>(len, seed).into_iter().map(|bits| (bits % 3) << 30).collect()
}

#[test]
fn the_cpu_gives_results_worked_out_by_hand() {
    let rows = cpu::Array::new([3, 2], [1, 2, 3, 4, 5, 6]).unwrap();
    let kept = cpu::compact(&rows, &list(&[9, 0, 1])).unwrap();
    assert_eq!((kept.shape(), kept.data()), (&[2, 2][..], &[1, 2, 5, 6][..]));
    let (pool, dropped) = cpu::append(&rows, &kept, 3).unwrap();
    assert_eq!((pool.shape(), pool.data(), dropped), (&[3, 2][..], &[1, 2, 5, 6, 1, 2][..], 2));
}

#[test]
fn compaction_keeps_the_order_at_any_length_and_count() {
    let gpu = lesser_device();
    let counted = [0, 1, 8192, u32::MAX].map(|count| (9000, Some(count)));
    for (len, count) in LENGTHS.map(|len| (len, None)).into_iter().chain(counted) {
        let (agents, keep, before) = (random::<Agent>(len, 1), flags(len, 2), random::<Agent>(len, 3));
        let (x, out) = (gpu.tensor(&agents).unwrap(), gpu.tensor(&before).unwrap());
        let (keep_tensor, new_count) = (gpu.tensor(&keep).unwrap(), gpu.tensor(&[77_u32]).unwrap());
        run_counted(
            &gpu,
            Algorithm::operator(Compact).bind_all([x.id(), keep_tensor.id(), out.id(), new_count.id()]),
            count,
        );
        let live = live_len(len, count);
        let kept = cpu::compact(&list(&agents[..live]), &list(&keep[..live])).unwrap();
        assert_eq!(new_count.read().unwrap(), [kept.data().len() as u32]);
        assert_front(&out, kept.data(), &before);
    }
}

#[test]
fn append_fills_the_pool_and_counts_what_does_not_fit() {
    let gpu = device();
    let cases = [(0, 0, 0), (1, 0, 0), (0, 1, 1), (1, 0, 1), (5, 3, 8), (5, 4, 8), (5, 99, 8), (9000, 700, 9500)];
    for (born, held, capacity) in cases {
        let (x, before) = (random::<Agent>(born, 4), random::<Agent>(capacity, 5));
        let (x_tensor, pool) = (gpu.tensor(&x).unwrap(), gpu.tensor(&before).unwrap());
        let counters = [held, 77, 77].map(|value: u32| gpu.tensor(&[value]).unwrap());
        let append = Algorithm::operator(Append).bind_all([&x_tensor, &pool]).bind_all(&counters[..2]);
        run(&gpu, append.bind_to("dropped", &counters[2])).unwrap();
        let live = list(&before[..capacity.min(held as usize)]);
        let (wanted, dropped) = cpu::append(&list(&x), &live, capacity as u64).unwrap();
        assert_eq!(counters.map(|it| it.read().unwrap()[0]), [held, wanted.data().len() as u32, dropped as u32]);
        assert_front(&pool, wanted.data(), &before);
    }
}

#[test]
fn an_overflow_that_nothing_counts_fails_the_run() {
    let gpu = device();
    let [born, pool, count] = [&[7_u32, 8, 9][..], &[0; 4], &[0]].map(|data| gpu.tensor(data).unwrap());
    let append = gpu.algorithm(Algorithm::operator(Append).bind_all([&born, &pool, &count, &count])).unwrap();
    let sequence = gpu.sequence(Sequence::new().dispatch(&append)).unwrap();
    sequence.eval().unwrap();
    let error = fails_with(sequence.eval(), &["`pool` is full at 4 rows", "2 more"]);
    assert!(matches!(error.root_cause().kind(), ErrorKind::InvalidValue { .. }), "{error:?}");
    assert_eq!((pool.read().unwrap(), count.read().unwrap()), (vec![7, 8, 9, 7], vec![4]));
    count.write(&[1]).unwrap();
    sequence.eval().unwrap();
    assert_eq!(pool.read().unwrap(), [7, 7, 8, 9]);
}

#[test]
fn a_population_divides_and_dies_in_place() {
    const CAPACITY: usize = 9000;
    let gpu = device();
    let mut agents = list(&random::<Agent>(6000, 6));
    let pool = gpu.zeros::<Agent>(CAPACITY as u64).unwrap();
    pool.write_at(0, agents.data()).unwrap();
    let [count, dropped] = [6000_u32, 0].map(|value| gpu.tensor(&[value]).unwrap());
    let [divides, survives] = [(); 2].map(|()| gpu.zeros::<u32>(CAPACITY as u64).unwrap());

    let births =
        Algorithm::operator(Append).bind_all([&pool, &pool]).bind_all([&count, &count, &divides, &count, &dropped]);
    let deaths = Algorithm::operator(Compact).bind(&pool).bind(&survives).bind(&pool).bind_all([&count, &count]);
    let [births, deaths] = [births, deaths].map(|algorithm| gpu.algorithm(algorithm).unwrap());
    let step = gpu.sequence(Sequence::new().dispatch(&births).dispatch(&deaths)).unwrap();
    for seed in 0..4 {
        let (dividing, surviving) = (flags(CAPACITY, 10 + seed), flags(CAPACITY, 20 + seed));
        divides.write(&dividing).unwrap();
        survives.write(&surviving).unwrap();
        step.eval().unwrap();

        let born = cpu::compact(&agents, &list(&dividing[..agents.data().len()])).unwrap();
        let (grown, lost) = cpu::append(&born, &agents, CAPACITY as u64).unwrap();
        agents = cpu::compact(&grown, &list(&surviving[..grown.data().len()])).unwrap();
        assert_eq!(dropped.read().unwrap(), [lost as u32]);
        assert_eq!(pool.read_range(0..count.read().unwrap()[0].into()).unwrap(), agents.data());
    }
}
