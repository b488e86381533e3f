//! Invalid values inside tensors fail the operator that meets them, and nothing else.

use tickgraph::ops::cpu::{self, Array};
use tickgraph::ops::{Spline, SplineBasis, SplineBasisBackward, SplineConv, SplineWeighting, SplineWeightingBackward};
use tickgraph::{Algorithm, ErrorKind, Expansion, Manager, Op, Operator, Options, Result, Scalar, Sequence, Tensor};

use crate::call::{Call, PRECISIONS, array};
use crate::support::{Checked, add_one, fails_with, glsl, manager, manager_with};

/// Reports the one element of `code`, unless it is 0.
struct Report;

impl Operator for Report {
    fn name(&self) -> &str {
        "report"
    }

    fn operands(&self) -> &[&str] {
        &["code"]
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        let shader = glsl(
            "layout(binding = 0) buffer Code { uint code; };
             layout(binding = 1) buffer Fault { uint fault; };
             void main() { if (code != 0) fault = code; }",
        );
        let word = ops.error_word(|code| format!("met code {code}"))?;
        ops.dispatch(Algorithm::new(shader).bind(&ops.operand("code")?).bind(word))
    }
}

#[test]
fn an_error_word_fails_its_own_run_and_clears_with_the_value() {
    let gpu = manager();
    let (code, count) = (gpu.tensor(&[0_u32]).unwrap(), gpu.tensor(&[0.0_f32]).unwrap());
    let report = gpu.algorithm(Algorithm::operator(Report).bind(&code).named("watch")).unwrap();
    let watching = gpu.sequence(Op::dispatch(&report)).unwrap();
    let counting = gpu.sequence(Op::dispatch(&gpu.algorithm(Algorithm::new(add_one()).bind(&count)).unwrap())).unwrap();
    watching.eval().unwrap();
    for value in [7, 9] {
        code.write(&[value]).unwrap();
        let error = fails_with(gpu.eval_all([&watching, &counting]), &["`watch`", &format!("met code {value}")]);
        assert!(matches!(error.root_cause().kind(), ErrorKind::InvalidValue(_)));
        assert_eq!(error.root_cause().entity(), Some(report.id().entity()));
        fails_with(gpu.eval(Sequence::new().dispatch(&report).dispatch(&report)), &["met code"]);
        code.write(&[0]).unwrap();
        watching.eval().unwrap();
    }
    assert_eq!(count.read().unwrap(), [2.0]);
}

#[test]
fn no_report_is_lost_among_runs_in_flight() {
    let gpu = manager();
    let code = gpu.tensor(&[3_u32]).unwrap();
    let report = gpu.algorithm(Algorithm::operator(Report).bind(&code)).unwrap();
    let watching = gpu.sequence(Op::dispatch(&report)).unwrap();
    let tickets: Vec<_> = (0..8).map(|_| watching.submit().unwrap()).collect();
    tickets.iter().for_each(|ticket| drop(fails_with(ticket.wait(), &["met code 3"])));
    code.write(&[0]).unwrap();
    watching.eval().unwrap();
}

/// So that it is the shaders that stay within their tensors, and not the device that keeps them there.
fn unguarded_device() -> Checked<Manager> {
    manager_with(Options::default().without_feature("robustBufferAccess").without_feature("robustBufferAccess2"))
}

fn ones(shape: &[u64]) -> Array {
    array(shape, &vec![1.0; shape.iter().product::<u64>() as usize])
}

#[test]
fn coordinates_outside_the_unit_interval() {
    let (gpu, spline) = (unguarded_device(), Spline::new(1).open(3).closed(2));
    let (forward, backward) = (SplineBasis::new(spline.clone()), SplineBasisBackward::new(spline.clone()));
    let (conv, edges) = (SplineConv::new(spline), array(&[2, 3], &[0; 6]));
    let (grad, x, weight) = (ones(&[3, 4]), ones(&[1, 1]), ones(&[6, 1, 1]));
    let says = ["pseudo[2, 1] is not within [0, 1]"];
    for bad in [-0.001, 1.001, f32::NAN, f32::INFINITY, -60000.0] {
        let pseudo = array(&[3, 2], &[0.0, 1.0, 0.5, 0.5, 0.5, bad]);
        fails_with(cpu::spline_basis(&forward, &pseudo), &says);
        fails_with(cpu::spline_basis_backward(&backward, &grad, &pseudo), &says);
        fails_with(cpu::spline_conv(&conv, &x, &edges, &pseudo, &weight, None, None), &says);
        for scalar in PRECISIONS {
            let call = |algorithm| Call::of(&gpu, scalar, algorithm).floats([("pseudo", &pseudo)]);
            fails_with(call(Algorithm::operator(forward.clone())).run(["basis", "weight_index"]), &says);
            let backward = call(Algorithm::operator(backward.clone())).floats([("grad_basis", &grad)]);
            fails_with(backward.run(["grad_pseudo"]), &says);
            let conv = call(Algorithm::operator(conv.clone())).floats([("x", &x), ("weight", &weight)]);
            fails_with(conv.with("edge_index", &edges).run(["out"]), &says);
        }
    }
}

#[test]
fn indices_out_of_range() {
    let gpu = unguarded_device();
    let (column, weight, basis) = (ones(&[3, 1]), ones(&[3, 1, 1]), ones(&[3, 2]));
    let conv = SplineConv::new(Spline::new(1).open(3));
    for bad in [3, -1, i64::from(i32::MAX), i64::from(i32::MIN), 1 << 32] {
        for position in [1, 4] {
            let wide: Vec<_> = (0..6).map(|i| if i == position { bad } else { 0 }).collect();
            let narrow = i32::try_from(bad).map(|_| wide.iter().map(|&index| index as i32).collect::<Vec<_>>());
            let run = |call: Call<'_>, name, shape: &[u64], output| match &narrow {
                Ok(narrow) => call.with(name, &array(shape, narrow)).run([output]),
                Err(_) => call.with(name, &array(shape, &wide)).run([output]),
            };
            let call = |algorithm| Call::of(&gpu, Scalar::F32, algorithm).floats([("x", &column), ("weight", &weight)]);

            let no_matrix = format!("weight_index[{}, {}] is not one of the 3 matrices", position / 2, position % 2);
            let forward = call(Algorithm::operator(SplineWeighting)).floats([("basis", &basis)]);
            fails_with(run(forward, "weight_index", &[3, 2], "out"), &[&no_matrix]);
            for output in ["grad_x", "grad_weight", "grad_basis"] {
                let backward = call(Algorithm::operator(SplineWeightingBackward));
                let backward = backward.floats([("basis", &basis), ("grad_out", &column)]);
                fails_with(run(backward, "weight_index", &[3, 2], output), &[&no_matrix]);
            }
            let no_node = format!("edge_index[{}, 1] is not one of the 3 nodes", position / 3);
            let convolve = call(Algorithm::operator(conv.clone())).floats([("pseudo", &column)]);
            fails_with(run(convolve, "edge_index", &[2, 3], "out"), &[&no_node]);

            let Ok(narrow) = &narrow else { continue };
            let (index, edges) = (array(&[3, 2], narrow), array(&[2, 3], narrow));
            fails_with(cpu::spline_weighting(&column, &weight, &basis, &index), &[&no_matrix]);
            fails_with(cpu::spline_weighting_backward(&column, &column, &weight, &basis, &index), &[&no_matrix]);
            fails_with(cpu::spline_conv(&conv, &column, &edges, &column, &weight, None, None), &[&no_node]);
        }
    }
}

#[test]
fn a_bad_index_touches_nothing_around_the_outputs() {
    let gpu = unguarded_device();
    let tensor = |shape: &[u64]| gpu.add_tensor::<f32>((&ones(shape)).into()).unwrap();
    let (column, weight) = (tensor(&[4, 1]), tensor(&[2, 1, 1]));
    let index = gpu.add_tensor::<i32>(Tensor::new(&[1, -1, 2, 70]).with_shape([4, 1])).unwrap();
    let arena = gpu.tensor(&[7.0_f32; 256]).unwrap();
    let backward = (Algorithm::operator(SplineWeightingBackward).bind_all([&column, &column, &weight, &column]))
        .bind(&index)
        .bind_all([64..68, 128..130, 192..196].map(|elements| arena.view(elements)));
    fails_with(gpu.eval(Op::dispatch(&gpu.algorithm(backward).unwrap())), &["weight_index["]);

    let mut wanted = [7.0; 256];
    wanted[128..130].copy_from_slice(&[0.0, 1.0]);
    for first in [64, 192] {
        wanted[first..first + 4].copy_from_slice(&[1.0, f32::NAN, f32::NAN, f32::NAN]);
    }
    crate::call::Tolerance::EXACT.check("arena", &array(&[256], &arena.read().unwrap()), &array(&[256], &wanted));
}
