//! Each run keeps its own ticket and error word, whatever its dispatches are fused with.

use tickgraph::{Algorithm, Expansion, Op, Operator, Result, Sequence, Tensor};

use crate::devices::{fused, world};
use crate::support::{fails_with, glsl};

/// Adds 1 to the one element of `count`, and reports the result if it is a multiple of 3.
struct CountAndReport;

impl Operator for CountAndReport {
    fn name(&self) -> &str {
        "count_and_report"
    }

    fn operands(&self) -> &[&str] {
        &["count"]
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        let shader = glsl(
            "layout(binding = 0) buffer Count { uint count; };
             layout(binding = 1) buffer Fault { uint fault; };
             void main() { if (++count % 3u == 0u) fault = count; }",
        );
        let word = ops.error_word(|count| format!("counted to {count}"))?;
        ops.dispatch(Algorithm::new(shader).bind(&ops.operand("count")?).bind(word))
    }
}

#[test]
fn an_invalid_value_fails_only_its_own_run() {
    let mut world = world(fused());
    let count = world.spawn(Tensor::zeros::<u32>(1)).id();
    let sequences = [(); 2].map(|()| {
        let step = world.spawn(Algorithm::operator(CountAndReport).bind(count)).id();
        world.spawn(Sequence::from(Op::repeat(2, [Op::dispatch(step)]))).id()
    });
    let mut gpu = world.gpu();
    for reports in [[None, Some(3)], [Some(6), None], [Some(9), Some(12)]] {
        let tickets = sequences.map(|sequence| gpu.run(sequence).unwrap());
        gpu.tick_waiting().unwrap();
        for (ticket, report) in tickets.iter().zip(reports) {
            match report {
                Some(count) => drop(fails_with(gpu.wait(ticket), &[&format!("counted to {count}")])),
                None => gpu.wait(ticket).unwrap(),
            }
        }
    }
}
