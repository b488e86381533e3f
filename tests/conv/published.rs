//! The outputs of HPVM's own code, read from `shared/cases` beside the checkout.

use std::path::Path;

use serde::Deserialize;
use tickgraph::half::f16;
use tickgraph::ops::{Approximation, Conv2d};
use tickgraph::testing::SharedTile;

use crate::problem::{Array, Problem, device, device_with_matrices, device_without_matrices, first_tile};
use crate::support::skip;

#[derive(Deserialize)]
struct File {
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    pad: [u32; 2],
    stride: [u32; 2],
    perforate: Option<Skip>,
    sample: Option<Skip>,
    atol: Tolerances,
    x: Array,
    w: Array,
    expected: Array,
}

#[derive(Deserialize)]
struct Skip {
    axis: Option<String>,
    rate: u32,
    offset: u32,
}

#[derive(Deserialize)]
struct Tolerances {
    fp32: f32,
    fp16: f32,
}

impl Case {
    fn problem(&self) -> Problem {
        let approximation = self.perforate.as_ref().or(self.sample.as_ref()).map(|skip| {
            let &Skip { rate, offset, .. } = skip;
            match skip.axis.as_deref() {
                None => Approximation::Sample { rate, offset },
                Some("row") => Approximation::PerforateRows { rate, offset },
                Some("col") => Approximation::PerforateColumns { rate, offset },
                Some(other) => panic!("{} has the axis `{other}`", self.name),
            }
        });
        let conv = Conv2d::new().pad(self.pad).stride(self.stride).approximate(approximation.unwrap_or_default());
        Problem::new(conv, self.x.clone(), self.w.clone())
    }
}

fn cases() -> Vec<Case> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/cases");
    if !folder.is_dir() {
        skip(&format!("{} is missing", folder.display()));
        return Vec::new();
    }
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = paths.filter(|path| path.file_name().unwrap().to_string_lossy().starts_with("conv_"));
    let cases: Vec<_> =
        files.flat_map(|path| serde_json::from_slice::<File>(&std::fs::read(path).unwrap()).unwrap().cases).collect();
    assert!(!cases.is_empty(), "{} has no convolution cases", folder.display());
    cases
}

#[test]
fn the_cpu_gives_the_published_values() {
    for case in cases() {
        case.problem().on_cpu().unwrap().assert_close(&case.expected, case.atol.fp32, &case.name);
    }
}

#[test]
fn the_device_gives_the_published_values() {
    let (gpu, plain) = (device(), device_without_matrices());
    for case in cases() {
        for problem in [case.problem(), case.problem().with(|conv| conv.simulate(true))] {
            let what = format!("{}, {:?}", case.name, problem.conv);
            problem.on::<f32>(&gpu).unwrap().assert_close(&case.expected, case.atol.fp32, &what);
            problem.on::<f16>(&gpu).unwrap().assert_close(&case.expected, case.atol.fp16, &what);
        }
        // Most cases have so few filters that the rule gives them to the direct kernel.
        let tiled = case.problem().with(|conv| conv.in_tile(first_tile(false)));
        tiled.on::<f32>(&gpu).unwrap().assert_close(&case.expected, case.atol.fp32, &case.name);
        tiled.on::<f16>(&plain).unwrap().assert_close(&case.expected, case.atol.fp16, &case.name);
    }
}

#[test]
fn cooperative_matrices_give_the_published_values() {
    let Some(gpu) = device_with_matrices() else { return skip("the device has no cooperative matrices") };
    for case in cases() {
        let problem = case.problem().with(|conv| conv.in_tile(SharedTile { interpolates: false, ..first_tile(true) }));
        problem.on::<f16>(&gpu).unwrap().assert_close(&case.expected, case.atol.fp16, &case.name);
    }
}
