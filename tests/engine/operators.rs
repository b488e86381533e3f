//! Operators that users compose.

use tickgraph::half::f16;
use tickgraph::ops::Multiply;
use tickgraph::{Algorithm, Expansion, Op, Operator, Options, Result, Sequence, Tensor};

use crate::support::{NO_NUMBER_TYPES, add_one, fails_with, lacks_number_types, manager, manager_with, skip};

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
    if lacks_number_types(&gpu) {
        return skip(NO_NUMBER_TYPES);
    }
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

/// Begins with a fill and a copy.
struct Squares;

impl Operator for Squares {
    fn name(&self) -> &str {
        "squares"
    }

    fn operands(&self) -> &[&str] {
        &["x"]
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        let x = ops.operand("x")?;
        let copy = ops.scratch(x.dtype(), x.len())?;
        ops.fill(&copy, 0.0_f32)?;
        ops.copy(&x, &copy)?;
        ops.dispatch(Algorithm::operator(Multiply).bind_all([&copy, &copy, &x]))
    }
}

#[test]
fn an_operator_is_timed_as_one_and_a_loop_by_what_is_in_it() {
    let gpu = manager();
    let [a, b] = ["a", "b"].map(|name| gpu.add_tensor::<f32>(Tensor::zeros::<f32>(64).named(name)).unwrap());
    let flag = gpu.zeros::<u32>(1).unwrap();
    let add = gpu.algorithm(Algorithm::new(add_one()).bind(&a).named("add")).unwrap();
    let square = gpu.algorithm(Algorithm::operator(Squares).bind(&b).named("square")).unwrap();
    let inner = Op::repeat(2, [Op::dispatch(&square), Op::dispatch(&add)]);
    let ops = [
        Op::dispatch(&square),
        Op::repeat(0, [Op::dispatch(&add)]),
        Op::repeat(3, [Op::dispatch(&add), Op::copy(&a, &b), inner, Op::swap(&a, &b), Op::fill(&a, 1.0_f32)]),
        Op::repeat_until(&flag, 4, [Op::dispatch(&add)]),
        Op::dispatch(&add),
    ];
    let sequence = gpu.sequence(ops.into_iter().collect::<Sequence>().named("main").timed()).unwrap();
    sequence.eval().unwrap();
    let timings = sequence.timings().unwrap();
    let listed: Vec<_> = timings.operations().iter().map(|op| (op.index, op.name.as_str(), op.count)).collect();
    let expected = [
        (0, "square", 1),
        (2, "add", 9),
        (2, "copy a to b", 3),
        (2, "square", 6),
        (2, "fill a", 3),
        (3, "check the flag of a loop in main", 4),
        (3, "add", 4),
        (4, "add", 1),
    ];
    assert_eq!(listed, expected);
    assert!(timings.operations().is_sorted_by_key(|op| op.start), "{timings:?}");
    assert!(timings.operations().iter().all(|op| op.nanoseconds > 0), "{timings:?}");
}
