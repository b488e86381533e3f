//! Chooses one knob for each convolution, from what each saves and costs on its own.

use itertools::Itertools;

/// One knob of one convolution, measured with all the others exact.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tradeoff {
    pub saving: f64,
    pub error: f64,
}

/// For each convolution, the position of its knob; `None` for exact.
pub type Choice = Vec<Option<usize>>;

/// The choice with the largest saving that is found within `budget`, and its error.
///
/// It keeps taking the step that saves most for the error that it adds. Errors do not simply add up, so a step
/// counts only once `measure` has confirmed it.
pub fn search<E>(
    tradeoffs: &[Vec<Tradeoff>],
    budget: f64,
    mut measure: impl FnMut(&Choice) -> Result<f64, E>,
) -> Result<(Choice, f64), E> {
    let tradeoff = |layer: usize, knob: Option<usize>| knob.map_or(Tradeoff::default(), |knob| tradeoffs[layer][knob]);
    let saving = |choice: &Choice| (0..).zip(choice).map(|(layer, &knob)| tradeoff(layer, knob).saving).sum::<f64>();
    // A step gives one convolution one knob.
    let steps = (0..tradeoffs.len()).flat_map(|layer| (0..tradeoffs[layer].len()).map(move |knob| (layer, knob)));
    let affordable: Vec<_> = steps.filter(|&(layer, knob)| tradeoffs[layer][knob].error <= budget).collect();

    let mut best = (vec![None; tradeoffs.len()], 0.0);
    let mut starts = vec![best.clone()];
    // Small steps can use up the budget that one large step needs, so it also starts from the largest.
    if let Some(largest) = position_of_max(&affordable, |layer, knob| tradeoffs[layer][knob].saving) {
        let (layer, knob) = affordable[largest];
        let mut choice = best.0.clone();
        choice[layer] = Some(knob);
        starts.push((choice, tradeoffs[layer][knob].error));
    }

    for (mut choice, mut error) in starts {
        let mut untried = affordable.clone();
        loop {
            untried.retain(|&(layer, knob)| tradeoffs[layer][knob].saving > tradeoff(layer, choice[layer]).saving);
            let saving_for_error = |layer: usize, knob: usize| {
                let [new, old] = [Some(knob), choice[layer]].map(|knob| tradeoff(layer, knob));
                (new.saving - old.saving) / (new.error - old.error).max(1e-12)
            };
            let Some(next) = position_of_max(&untried, saving_for_error) else { break };
            let (layer, knob) = untried.swap_remove(next);
            let old_knob = choice[layer].replace(knob);
            match measure(&choice)? {
                measured if measured <= budget => error = measured,
                _ => choice[layer] = old_knob,
            }
        }
        if saving(&choice) > saving(&best.0) {
            best = (choice, error);
        }
    }
    Ok(best)
}

/// The position of the step with the highest `score`, which is given its convolution and its knob.
fn position_of_max(steps: &[(usize, usize)], score: impl Fn(usize, usize) -> f64) -> Option<usize> {
    steps.iter().map(|&(layer, knob)| score(layer, knob)).position_max_by(f64::total_cmp)
}

#[cfg(test)]
mod tests {
    use super::{Choice, Tradeoff, search};

    /// Each knob is (saving, error), and errors add up with `penalty` for each further one that is on.
    fn chosen(layers: &[&[(f64, f64)]], budget: f64, penalty: f64) -> (Choice, f64) {
        let tradeoff = |&(saving, error): &(f64, f64)| Tradeoff { saving, error };
        let tradeoffs: Vec<Vec<_>> = layers.iter().map(|knobs| knobs.iter().map(tradeoff).collect()).collect();
        let measure = |choice: &Choice| {
            let errors = choice.iter().zip(layers).filter_map(|(&knob, knobs)| Some(knobs[knob?].1));
            Ok::<_, ()>(errors.map(|error| error + penalty).sum::<f64>() - penalty)
        };
        search(&tradeoffs, budget, measure).unwrap()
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
