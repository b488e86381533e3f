//! Times contestants in turns, and checks what each has computed.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result};

const ROUNDS: usize = 7;

type Action = Box<dyn FnMut(usize) -> Result<()>>;

/// Each action is told how many steps have been taken.
pub struct Contestant {
    name: String,
    prepare: Action,
    step: Action,
    check: Action,
}

impl Contestant {
    pub fn new<S: 'static>(
        name: &str,
        state: S,
        step: impl FnMut(&mut S) -> Result<()> + 'static,
        check: impl FnMut(&mut S, usize) -> Result<()> + 'static,
    ) -> Self {
        Self::prepared(name, state, |_, _| Ok(()), step, check)
    }

    /// With something to do before each step, outside its time.
    pub fn prepared<S: 'static>(
        name: &str,
        state: S,
        mut prepare: impl FnMut(&mut S, usize) -> Result<()> + 'static,
        mut step: impl FnMut(&mut S) -> Result<()> + 'static,
        mut check: impl FnMut(&mut S, usize) -> Result<()> + 'static,
    ) -> Self {
        let state = Rc::new(RefCell::new(state));
        let [first, second, third] = [(); 3].map(|()| state.clone());
        Self {
            name: name.to_owned(),
            prepare: Box::new(move |steps| prepare(&mut first.borrow_mut(), steps)),
            step: Box::new(move |_| step(&mut second.borrow_mut())),
            check: Box::new(move |steps| check(&mut third.borrow_mut(), steps)),
        }
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }
}

/// Gives each contestant `steps` timed steps a round, after a few to warm up.
pub fn hold(case: &str, steps: usize, mut contestants: Vec<Contestant>) -> Result<()> {
    let warm_up = steps.div_ceil(5);
    let mut times = vec![Vec::new(); contestants.len()];
    for round in 0..ROUNDS {
        for (contestant, times) in contestants.iter_mut().zip(&mut times) {
            for step in 0..warm_up + steps {
                let taken = round * (warm_up + steps) + step;
                (contestant.prepare)(taken)?;
                let start = Instant::now();
                (contestant.step)(taken)?;
                times.extend((step >= warm_up).then(|| start.elapsed().as_secs_f64() * 1e6));
            }
        }
    }
    for (contestant, times) in contestants.iter_mut().zip(times) {
        (contestant.check)(ROUNDS * (warm_up + steps)).with_context(|| format!("{} is wrong", contestant.name))?;
        println!("{case}\t{}\t{}", contestant.name, median(times));
    }
    Ok(())
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
