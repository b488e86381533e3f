//! Operators that users compose.

use tickgraph::half::f16;
use tickgraph::ops::Multiply;
use tickgraph::{Algorithm, Expansion, Op, Operator, Options, Result, Sequence};

use crate::support::{fails_with, manager, manager_with};

/// `out = x³`, by way of scratch memory and another operator.
struct Cube;

impl Operator for Cube {
    fn name(&self) -> &str {
        "cube"
    }

    fn operands(&self) -> &[&str] {
        &["x", "out"]
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        let (x, out) = (ops.operand("x")?, ops.operand("out")?);
        let square = ops.scratch(x.dtype(), x.len())?;
        ops.dispatch(Algorithm::operator(Multiply).bind_all([&x, &x, &square]))?;
        ops.dispatch(Algorithm::operator(Multiply).bind_all([&square, &x, &out]))
    }
}

struct Endless;

impl Operator for Endless {
    fn name(&self) -> &str {
        "endless"
    }

    fn operands(&self) -> &[&str] {
        &[]
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        ops.dispatch(Algorithm::operator(Self))
    }
}

#[test]
fn multiply_takes_any_number_type_and_refuses_unlike_operands() {
    let gpu = manager();
    let (halves, bytes) =
        (gpu.tensor(&[1.5, -3.0, 0.25].map(f16::from_f32)).unwrap(), gpu.tensor(&[3_u8, 20, 16]).unwrap());
    let squares =
        [halves.id(), bytes.id()].map(|id| gpu.algorithm(Algorithm::operator(Multiply).bind_all([id; 3])).unwrap());
    gpu.eval(squares.iter().map(Op::dispatch).collect::<Sequence>()).unwrap();
    assert_eq!(halves.read().unwrap(), [2.25, 9.0, 0.0625].map(f16::from_f32));
    assert_eq!(bytes.read().unwrap(), [9, 144, 0]);

    let multiply = || Algorithm::operator(Multiply).bind_to("a", &halves).bind_to("b", &halves);
    fails_with(gpu.algorithm(multiply().bind_to("out", &bytes)), &["f16", "u8"]);
    fails_with(gpu.algorithm(multiply()), &["`out`"]);
    fails_with(gpu.algorithm(multiply().bind_to("c", &halves)), &["a, b, out", "c"]);
}

#[test]
fn the_parts_of_operators_share_levels_and_follow_a_resize() {
    let gpu = manager_with(Options::default().poison_scratch(true));
    let [x, y] = [[2, 3], [-4, 5]].map(|values| gpu.tensor(&values).unwrap());
    let cubes = [&x, &y].map(|tensor| gpu.algorithm(Algorithm::operator(Cube).bind_all([tensor, tensor])).unwrap());
    let both = gpu.sequence(cubes.iter().map(Op::dispatch).collect::<Sequence>()).unwrap();
    assert_eq!(gpu.plan([&both]).unwrap().levels.iter().map(|level| level.ops.len()).collect::<Vec<_>>(), [2, 2]);
    x.resize(300).unwrap();
    x.write_at(299, &[10]).unwrap();
    both.eval().unwrap();
    assert_eq!((x.read().unwrap(), y.read().unwrap()), ([&[8, 27][..], &[0; 297], &[1000]].concat(), vec![-64, 125]));
    drop((both, cubes, x, y));
    assert_eq!(gpu.memory_usage().unwrap().bytes, 0);
    fails_with(gpu.algorithm(Algorithm::operator(Endless)), &["depth of operators", "32"]);
}
