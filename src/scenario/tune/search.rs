//! Decides which combinations of knobs to run, from what each knob saves and costs on its own, and picks the front.

use itertools::Itertools;

/// One knob of one convolution, measured with all the others exact.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tradeoff {
    pub saving: f64,
    pub error: f64,
    /// What it is ranked by, in place of an error that may be too coarse for that.
    pub cost: f64,
}

/// For each convolution, the position of its knob; `None` for exact.
pub type Choice = Vec<Option<usize>>;

/// Calls `measure` with ever faster choices, as far as their errors stay within `budget`.
///
/// It keeps taking the step that saves most for the cost that it adds. Errors do not simply add up, so a step
/// counts only once `measure` has confirmed it.
pub fn search<E>(
    tradeoffs: &[Vec<Tradeoff>],
    budget: f64,
    mut measure: impl FnMut(&Choice) -> Result<f64, E>,
) -> Result<(), E> {
    let tradeoff = |layer: usize, knob: Option<usize>| knob.map_or(Tradeoff::default(), |knob| tradeoffs[layer][knob]);
    // A step gives one convolution one knob.
    let steps = (0..tradeoffs.len()).flat_map(|layer| (0..tradeoffs[layer].len()).map(move |knob| (layer, knob)));
    let affordable: Vec<_> = steps.filter(|&(layer, knob)| tradeoffs[layer][knob].error <= budget).collect();

    let mut starts = vec![vec![None; tradeoffs.len()]];
    // Small steps can use up the budget that one large step needs, so it also starts from the largest.
    if let Some(largest) = position_of_max(&affordable, |layer, knob| tradeoffs[layer][knob].saving) {
        let (layer, knob) = affordable[largest];
        let mut choice = starts[0].clone();
        choice[layer] = Some(knob);
        measure(&choice)?;
        starts.push(choice);
    }

    for mut choice in starts {
        let mut untried = affordable.clone();
        loop {
            untried.retain(|&(layer, knob)| tradeoffs[layer][knob].saving > tradeoff(layer, choice[layer]).saving);
            let saving_for_cost = |layer: usize, knob: usize| {
                let [new, old] = [Some(knob), choice[layer]].map(|knob| tradeoff(layer, knob));
                (new.saving - old.saving) / (new.cost - old.cost).max(1e-12)
            };
            let Some(next) = position_of_max(&untried, saving_for_cost) else { break };
            let (layer, knob) = untried.swap_remove(next);
            let old_knob = choice[layer].replace(knob);
            if measure(&choice)? > budget {
                choice[layer] = old_knob;
            }
        }
    }
    Ok(())
}

/// The position of the step with the highest `score`, which is given its convolution and its knob.
fn position_of_max(steps: &[(usize, usize)], score: impl Fn(usize, usize) -> f64) -> Option<usize> {
    steps.iter().map(|&(layer, knob)| score(layer, knob)).position_max_by(f64::total_cmp)
}

/// Those of the `candidates` that save time, and that no other beats in both error and saving, by rising error.
pub fn front<T>(mut candidates: Vec<(T, Tradeoff)>) -> Vec<T> {
    candidates.retain(|(_, tradeoff)| tradeoff.error.is_finite());
    candidates.sort_by(|(_, a), (_, b)| a.error.total_cmp(&b.error).then(b.saving.total_cmp(&a.saving)));
    let mut largest_saving = 0.0;
    let mut front = Vec::new();
    for (candidate, tradeoff) in candidates {
        if tradeoff.saving > largest_saving {
            largest_saving = tradeoff.saving;
            front.push(candidate);
        }
    }
    front
}

#[cfg(test)]
mod tests {
    use super::{Choice, Tradeoff, front, search};

    /// Each knob is (saving, error), and errors add up with `penalty` for each further one that is on.
    fn chosen(layers: &[&[(f64, f64)]], budget: f64, penalty: f64) -> (Choice, f64) {
        let tradeoff = |&(saving, error): &(f64, f64)| Tradeoff { saving, error, cost: error };
        let tradeoffs: Vec<Vec<_>> = layers.iter().map(|knobs| knobs.iter().map(tradeoff).collect()).collect();
        let mut measured = Vec::new();
        let measure = |choice: &Choice| {
            let knobs = || choice.iter().zip(layers).filter_map(|(&knob, knobs)| Some(knobs[knob?]));
            let error = knobs().map(|(_, error)| error + penalty).sum::<f64>() - penalty;
            measured.push(((choice.clone(), error), tradeoff(&(knobs().map(|(saving, _)| saving).sum(), error))));
            Ok::<_, ()>(error)
        };
        search(&tradeoffs, budget, measure).unwrap();
        front(measured).into_iter().rfind(|&(_, error)| error <= budget).unwrap_or((vec![None; layers.len()], 0.0))
    }

    #[test]
    fn the_budget_goes_where_it_buys_most() {
        let layers: [&[_]; 2] = [&[(1.0, 1.0), (3.0, 4.0)], &[(5.0, 2.0), (6.0, 9.0), (-1.0, 0.0)]];
        assert_eq!(chosen(&layers, 0.5, 0.0), (vec![None, None], 0.0));
        assert_eq!(chosen(&layers, 3.0, 0.0), (vec![Some(0), Some(0)], 3.0));
        assert_eq!(chosen(&layers, 7.0, 0.0), (vec![Some(1), Some(0)], 6.0));
        assert_eq!(chosen(&layers, 99.0, 0.0), (vec![Some(1), Some(1)], 13.0));
    }

    #[test]
    fn a_combination_counts_only_as_measured() {
        assert_eq!(chosen(&[&[(1.0, 1.0)], &[(5.0, 2.0)]], 3.0, 1.0), (vec![None, Some(0)], 2.0));
    }

    #[test]
    fn a_cheap_step_does_not_shut_out_a_large_one() {
        assert_eq!(chosen(&[&[(1.0, 0.5)], &[(9.0, 10.0)]], 10.0, 0.0), (vec![None, Some(0)], 10.0));
    }
}
