//! The operators from scenario files.

use serde_json::Value;
use tickgraph::Result;
use tickgraph::ops::cpu::{self, Array};
use tickgraph::ops::{BatchNorm, ClippedRelu, Conv2d, Knob, Pool};

use crate::call::{Tolerance, array};
use crate::published::cases;
use crate::sandbox::{ROOT, Sandbox, refused, run, tour};

#[test]
fn every_published_case_passes_under_its_own_names() {
    let (sandbox, mut files) = (Sandbox::new(), 0);
    for case in cases() {
        for (scalar, Tolerance { rtol, atol }) in case.precisions() {
            let (inputs, outputs) = (case.names("inputs"), case.names("expected"));
            let mut text = "steps = [{ run = 'main' }".to_owned();
            for name in &outputs {
                // The format adds the two tolerances, and the cases take the larger.
                let [rtol, atol] = if *name == "weight_index" { [0.0; 2] } else { [rtol / 2.0, atol / 2.0] };
                let values = &case.0["expected"][name]["data"];
                text += &format!(", {{ expect = '{name}', values = {values}, rtol = {rtol:e}, atol = {atol:e} }}");
            }
            text += &format!("]\nsequences.main.ops = [{{ dispatch = 'it' }}]\nalgorithms.it.op = {}\n", case.0["op"]);
            for key in
                ["kernel_size", "is_open", "degree", "norm"].into_iter().filter(|&key| case.0[key] != Value::Null)
            {
                text += &format!("algorithms.it.args.{key} = {}\n", case.0[key]);
            }
            for name in &inputs {
                let dtype = if name.ends_with("_index") { "i32".to_owned() } else { scalar.to_string() };
                let [shape, data] = ["shape", "data"].map(|key| &case.0["inputs"][name][key]);
                text += &format!("tensors.{name} = {{ dtype = '{dtype}', shape = {shape}, data = {data} }}\n");
            }
            text.extend(outputs.iter().map(|name| format!("tensors.{name} = {{}}\n")));
            text.extend(inputs.iter().chain(&outputs).map(|name| format!("algorithms.it.bind.{name} = '{name}'\n")));
            sandbox.write(&format!("{}_{scalar}.toml", case.0["name"].as_str().unwrap()), text);
            files += 1;
        }
    }
    if files > 0 {
        sandbox.tickgraph(&["test", "."]).passes().prints(&[&format!("{files} pass")]);
    }
}

/// The network of `cnn.toml` on the CPU, with the tensors that the scenario has saved.
fn classify(sandbox: &Sandbox, knobs: [u32; 3]) -> Result<Array> {
    let saved = |name: &str, shape: &[u64]| {
        array(shape, &tickgraph::bytemuck::pod_collect_to_vec::<u8, f32>(&sandbox.read(&format!("{name}.bin"))))
    };
    let conv = |layer: usize, x: &Array, filters: u64| {
        let w = saved(&format!("filters_{layer}"), &[filters, x.shape()[1], 3, 3]);
        cpu::conv2d(&Conv2d::new().pad([1, 1]).knob(Knob::new(knobs[layer - 1])?), x, &w)
    };
    let [gamma, beta, mean, variance] = ["gamma", "beta", "mean", "variance"].map(|name| saved(name, &[32]));
    let x = conv(1, &saved("images", &[2, 3, 32, 32]), 32)?;
    let x = cpu::relu(&cpu::batch_norm(&BatchNorm::default(), &x, &gamma, &beta, &mean, &variance)?);
    let x = cpu::add(&conv(2, &cpu::pool(&Pool::max([2, 2]), &x)?, 64)?, &saved("bias_2", &[64]))?;
    let x = conv(3, &cpu::clipped_relu(&ClippedRelu::new(0.0, 2.0), &x)?, 64)?;
    let x = cpu::gemm(&cpu::pool(&Pool::mean([8, 8]), &cpu::tanh(&x))?, &saved("weights", &[256, 10]))?;
    cpu::softmax(&cpu::add(&x, &saved("bias", &[10]))?)
}

/// The tour holds the device against the same files.
#[test]
fn the_expectations_of_the_cnn_are_what_the_cpu_computes() {
    let scenario = std::fs::read_to_string(tour("cnn")).unwrap();
    let inputs: Vec<_> = scenario.lines().filter(|line| line.contains("random = ")).collect();
    let names = inputs.iter().filter_map(|line| line.split(' ').next());
    let saves: Vec<_> = names.map(|name| format!("{{ save = '{name}', file = '{name}.bin' }}")).collect();
    let sandbox = Sandbox::new();
    sandbox
        .run(&format!("steps = [{}]\nparams.batch = 2\n[tensors]\n{}", saves.join(", "), inputs.join("\n")))
        .passes();

    for (setting, knobs) in
        [("exact", [11; 3]), ("approximated", [126, 123, 237]), ("approximated_f16", [12, 153, 267])]
    {
        let file = std::fs::read_to_string(format!("{ROOT}/scenarios/data/cnn_{setting}.csv")).unwrap();
        let expected: Vec<f64> = file.trim().split([',', '\n']).map(|number| number.parse().unwrap()).collect();
        let tolerance = Tolerance { rtol: 0.0, atol: if knobs[0] == 12 { 1e-4 } else { 1e-6 } };
        tolerance.check(setting, &classify(&sandbox, knobs).unwrap(), &array(&[2, 10, 1, 1], &expected));
    }
}

/// One operator from `x`, which is 1 to 4 in a square, to `out`.
fn one(op: &str, args: &str, steps: &str) -> String {
    format!(
        "steps = [{{ run = 'main' }}, {steps}]
         tensors = {{ x = {{ data = [[[[1, 2], [3, 4]]]] }}, out = {{}} }}
         algorithms.it = {{ op = '{op}', bind = ['x', 'out'], args = {{ {args} }} }}
         sequences.main.ops = [{{ dispatch = 'it' }}]"
    )
}

#[test]
fn arguments_reach_the_layers() {
    for (op, args, values) in [
        ("clipped_relu", "lo = 1.5, hi = 3", "[1.5, 2, 3, 3]"),
        ("max_pool", "window = [1, 2]", "[2, 4]"),
        ("mean_pool", "window = 2, stride = [1, 2], pad = [1, 0]", "[1.5, 2.5, 3.5]"),
        ("mean_pool", "window = 2, stride = 1, pad = [0, 1, 0, 0], count_include_pad = 1", "[1, 2.5]"),
        ("max_pool", "window = [1, 3], ceil_mode = true", "[2, 4]"),
        ("flatten", "axis = 3", "[[1, 2], [3, 4]]"),
    ] {
        run(&one(op, args, &format!("{{ expect = 'out', values = {values} }}"))).passes();
    }
}

#[test]
fn wrong_arguments_are_refused() {
    for (op, args, complaint) in [
        ("relu", "hi = 6", "`hi`"),
        ("max_pool", "windwo = 2", "did you mean `window`"),
        ("max_pool", "window = 3", "is larger than image [2, 2]"),
        ("max_pool", "window = 2, output_size = 1", "either `window` or `output_size`"),
        ("max_pool", "window = 2, count_include_pad = true", "is for `mean_pool`"),
        ("max_pool", "window = 2, pad = [1, 1, 1]", "[top, left, bottom, right]"),
        ("gemm", "activation = 'rleu'", "`relu`"),
        ("spline_basis", "kernel_size = [3, 3], is_open = [true]", "has 2 dimensions, and `is_open` has 1"),
        ("spline_basis", "kernel_size = [3], is_open = [2]", "takes true, false, 0 or 1, not 2"),
        ("spline_basis", "kernel_size = [3], is_open = [1], norm = true", "`norm` is for `spline_conv`"),
    ] {
        refused(&one(op, args, ""), &[complaint]);
    }
}
