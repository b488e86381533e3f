//! The outputs of torch-spline-conv and poplibs, read from `shared/cases` beside the checkout.

use std::path::Path;

use serde_json::Value;
use tickgraph::bytemuck::Pod;
use tickgraph::ops::cpu::{self, Array};
use tickgraph::ops::{Spline, SplineBasis, SplineBasisBackward, SplineConv, SplineWeighting, SplineWeightingBackward};
use tickgraph::{Algorithm, Scalar};

use crate::call::{Call, Tolerance, plain_device};
use crate::support::skip;

pub struct Case(pub Value);

/// No cases if the file is missing, except in CI.
pub fn cases() -> Vec<Case> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/cases/spline.json");
    let Ok(text) = std::fs::read_to_string(&path) else {
        skip(&format!("{} is missing", path.display()));
        return Vec::new();
    };
    let file: Value = serde_json::from_str(&text).unwrap();
    let cases: Vec<_> = list(&file["cases"], |case| Some(Case(case.clone())));
    assert!(!cases.is_empty());
    cases
}

fn list<'a, T>(value: &'a Value, item: impl Fn(&'a Value) -> Option<T>) -> Vec<T> {
    value.as_array().unwrap().iter().map(|value| item(value).unwrap()).collect()
}

fn tensor<T: Pod>(value: &Value, convert: fn(f64) -> T) -> Array<T> {
    Array::new(list(&value["shape"], Value::as_u64), list(&value["data"], |it| it.as_f64().map(convert))).unwrap()
}

impl Case {
    pub fn names(&self, group: &str) -> Vec<&str> {
        self.0[group].as_object().unwrap().keys().map(String::as_str).collect()
    }

    pub fn precisions(&self) -> Vec<(Scalar, Tolerance)> {
        list(&self.0["precisions"], |name| {
            let tolerance = &self.0["tolerance"][name.as_str()?];
            let tolerance = Tolerance { rtol: tolerance["rtol"].as_f64()?, atol: tolerance["atol"].as_f64()? };
            Some((if name == "fp16" { Scalar::F16 } else { Scalar::F32 }, tolerance))
        })
    }

    fn floats(&self, name: &str) -> Array {
        tensor(&self.0["inputs"][name], |value| value as f32)
    }

    fn indices(&self, name: &str) -> Array<i32> {
        tensor(&self.0["inputs"][name], |value| value as i32)
    }

    fn spline(&self) -> Spline {
        let dimensions = ["kernel_size", "is_open"].map(|key| list(&self.0[key], Value::as_u64));
        let spline = Spline::new(self.0["degree"].as_u64().unwrap() as u32);
        (dimensions[0].iter().zip(&dimensions[1]))
            .fold(spline, |it, (&size, &open)| it.dimension(size as u32, open == 1))
    }

    fn conv(&self) -> SplineConv {
        SplineConv::new(self.spline()).norm(self.0["norm"].as_bool().unwrap())
    }

    #[track_caller]
    fn check<T: Pod + Into<f64>>(&self, name: &str, got: &Array<T>, tolerance: Tolerance) {
        let tolerance = if name == "weight_index" { Tolerance::EXACT } else { tolerance };
        tolerance.check(&format!("`{name}` in {}", self.0["name"]), got, &tensor(&self.0["expected"][name], |it| it));
    }
}

#[test]
fn the_device_matches_every_case() {
    let gpu = plain_device();
    for case in cases() {
        let algorithm = match case.0["op"].as_str().unwrap() {
            "spline_basis" => Algorithm::operator(SplineBasis::new(case.spline())),
            "spline_basis_backward" => Algorithm::operator(SplineBasisBackward::new(case.spline())),
            "spline_weighting" => Algorithm::operator(SplineWeighting),
            "spline_weighting_backward" => Algorithm::operator(SplineWeightingBackward),
            "spline_conv" => Algorithm::operator(case.conv()),
            other => panic!("no operator {other}"),
        };
        for (scalar, tolerance) in case.precisions() {
            let mut call = Call::of(&gpu, scalar, algorithm.clone());
            for name in case.names("inputs") {
                call = if name.ends_with("_index") {
                    call.with(name, &case.indices(name))
                } else {
                    call.floats([(name, &case.floats(name))])
                };
            }
            let outputs = case.names("expected");
            for (name, got) in outputs.iter().zip(call.run_all(&outputs).unwrap()) {
                case.check(name, &got, tolerance);
            }
        }
    }
}

#[test]
fn the_cpu_matches_every_case() {
    for case in cases() {
        let (input, (_, tolerance)) = (|name| case.floats(name), case.precisions()[0]);
        let optional = |name| case.names("inputs").contains(&name).then(|| input(name));
        let check = |name, got: tickgraph::Result<Array>| case.check(name, &got.unwrap(), tolerance);
        match case.0["op"].as_str().unwrap() {
            "spline_basis" => {
                let (basis, index) = cpu::spline_basis(&SplineBasis::new(case.spline()), &input("pseudo")).unwrap();
                check("basis", Ok(basis));
                case.check("weight_index", &index, tolerance);
            }
            "spline_basis_backward" => {
                let backward = SplineBasisBackward::new(case.spline());
                check("grad_pseudo", cpu::spline_basis_backward(&backward, &input("grad_basis"), &input("pseudo")));
            }
            "spline_weighting" => {
                let [x, weight, basis] = ["x", "weight", "basis"].map(input);
                check("out", cpu::spline_weighting(&x, &weight, &basis, &case.indices("weight_index")));
            }
            "spline_weighting_backward" => {
                let [g, x, weight, basis] = ["grad_out", "x", "weight", "basis"].map(input);
                let got = cpu::spline_weighting_backward(&g, &x, &weight, &basis, &case.indices("weight_index"));
                for (name, got) in ["grad_x", "grad_weight", "grad_basis"].into_iter().zip(got.unwrap()) {
                    check(name, Ok(got));
                }
            }
            "spline_conv" => {
                let ([x, pseudo, weight], edges) = (["x", "pseudo", "weight"].map(input), case.indices("edge_index"));
                let [root, bias] = ["root_weight", "bias"].map(optional);
                check(
                    "out",
                    cpu::spline_conv(&case.conv(), &x, &edges, &pseudo, &weight, root.as_ref(), bias.as_ref()),
                );
            }
            other => panic!("no operator {other}"),
        }
    }
}
