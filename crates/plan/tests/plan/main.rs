//! Each pass against brute force or by example, and the checker against commands known to race. None needs a device.

mod batches;
mod checker;
mod delay;
mod fuse;
mod levels;
mod order;
mod parts;
mod scratch;
mod submits;
mod toposort;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph_plan::*;

fn random_accesses(rng: &mut ChaCha8Rng) -> Vec<Access> {
    let count = rng.random_range(0..4);
    let mut access = |_| {
        let start = rng.random_range(0..8);
        Access::new(rng.random_range(0..4), start..rng.random_range(start..9), rng.random())
    };
    (0..count).map(&mut access).collect()
}

/// Compares byte by byte, sharing nothing with the code under test.
fn share_a_written_byte(these: &[Access], those: &[Access]) -> bool {
    these.iter().any(|a| {
        those.iter().any(|b| {
            a.resource == b.resource
                && (a.write || b.write)
                && (a.start..a.end).any(|byte| (b.start..b.end).contains(&byte))
        })
    })
}

fn transfer(accesses: &[Access], is_alone: bool) -> Work {
    Work { accesses: accesses.into(), kind: Kind::Transfer, is_alone }
}

fn reads(resource: u64) -> Access {
    Access::new(resource, 0..4, false)
}

fn writes(resource: u64) -> Access {
    Access::new(resource, 0..4, true)
}

fn levels_of(placements: &[Placement]) -> Vec<usize> {
    placements.iter().map(|placement| placement.level).collect()
}

/// A request that is known by one letter: in upper case a run of that sequence, and in lower case an edit.
#[derive(Clone)]
struct Named {
    name: char,
    origin: Origin,
    accesses: Vec<Access>,
    after: Vec<char>,
    queue: usize,
    starts_submit: bool,
    is_resize: bool,
    is_compiling: bool,
}

fn request(name: char, origin: Origin, accesses: &[Access]) -> Named {
    let (accesses, after) = (accesses.to_vec(), Vec::new());
    Named { name, origin, accesses, after, queue: 0, starts_submit: false, is_resize: false, is_compiling: false }
}

fn names(requests: &[Named]) -> String {
    requests.iter().map(|request| request.name).collect()
}

impl Request for Named {
    type Sequence = char;

    fn origin(&self) -> Origin {
        self.origin
    }

    fn is_run(&self) -> bool {
        self.name.is_uppercase() || self.is_resize
    }

    fn sequence(&self) -> Option<char> {
        self.name.is_uppercase().then_some(self.name)
    }

    fn after(&self) -> &[char] {
        &self.after
    }

    fn queue(&self) -> usize {
        self.queue
    }

    fn starts_submit(&self) -> bool {
        self.starts_submit
    }

    fn accesses(&self) -> impl Iterator<Item = Access> {
        self.accesses.iter().copied()
    }

    fn is_unbounded(&self) -> bool {
        false
    }

    fn is_compiling(&self) -> bool {
        self.is_compiling
    }

    fn conflicts_with(&self, access: &Access) -> bool {
        share_a_written_byte(&self.accesses, &[*access])
    }
}

#[test]
fn footprints_conflict_exactly_when_their_bytes_do() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    for _ in 0..5000 {
        let these = [random_accesses(&mut rng), random_accesses(&mut rng)].concat();
        let those = random_accesses(&mut rng);
        let found = Footprint::new(these.clone(), false).conflicts_with(&Footprint::new(those.clone(), false));
        assert_eq!(found, share_a_written_byte(&these, &those));
    }
    assert!(Footprint::new([], true).conflicts_with(&Footprint::default()));
}
