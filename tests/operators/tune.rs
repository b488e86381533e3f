//! `tickgraph tune`. Which knob is fastest depends on the device, so nothing here depends on it.

use serde_json::Value;
use tickgraph::ops::cpu::{self, Array};
use tickgraph::ops::{Conv2d, Knob};

use crate::call::{Random, array};
use crate::sandbox::{ADD_ONE, Output, Sandbox};

/// Two convolutions in a loop, of which the second has one output row. The run changes its own input, the file has
/// a knob and a false expectation of its own, and a third convolution never runs.
const NETWORK: &str = "
steps = [{ run = 'main' }, { expect = 'out', fill = 7 }, { save = 'out', file = 'out.npy' }, { destroy = 'out' }]
sequences.main.ops = [{ dispatch = 'double' }, { repeat = 2, ops = [{ dispatch = 'wide' }, { dispatch = 'flat' }] }]
[tensors]
x = { shape = [2, 16, 12, 12], file = 'x.bin' }
w1 = { shape = [16, 16, 3, 3], file = 'w1.bin' }
w2 = { shape = [4, 16, 12, 1], file = 'w2.bin' }
hidden = {}
out = {}
[algorithms]
double = { op = 'add', bind = ['x', 'x', 'x'] }
wide = { op = 'conv2d', bind = ['x', 'w1', 'hidden'], args = { pad = 1, knob = 121 } }
flat = { op = 'conv2d', bind = ['hidden', 'w2', 'out'] }
idle = { op = 'conv2d', bind = ['hidden', 'w2', 'out'] }
";

struct Network(Sandbox, [Array; 3]);

impl Network {
    fn new() -> Self {
        let (sandbox, mut random) = (Sandbox::new(), Random::new(1));
        let tensors = [("x", [2, 16, 12, 12]), ("w1", [16, 16, 3, 3]), ("w2", [4, 16, 12, 1])].map(|(name, shape)| {
            let values = random.floats(tickgraph::Scalar::F32, &shape);
            sandbox.write(&format!("{name}.bin"), tickgraph::bytemuck::cast_slice(values.data()));
            values
        });
        sandbox.write("s.toml", NETWORK);
        Self(sandbox, tensors)
    }

    fn tune(&self, more: &[&str]) -> Output {
        self.0.tickgraph(&[&["tune", "s.toml", "--knobs", "123,231", "--runs", "3"], more].concat())
    }

    /// The largest difference from the exact output, on the CPU.
    fn error(&self, knobs: [&Value; 2]) -> f64 {
        let output = |knobs: [u64; 2]| {
            let [x, w1, w2] = &self.1;
            let [wide, flat] = knobs.map(|knob| Conv2d::new().knob(Knob::new(knob as u32).unwrap()));
            let doubled: Vec<_> = x.data().iter().map(|value| 2.0 * value).collect();
            cpu::conv2d(&flat, &cpu::conv2d(&wide.pad([1, 1]), &array(x.shape(), &doubled), w1).unwrap(), w2).unwrap()
        };
        let (got, exact) = (output(knobs.map(|knob| knob.as_u64().unwrap())), output([11; 2]));
        got.data().iter().zip(exact.data()).map(|(got, exact)| f64::from(got - exact).abs()).fold(0.0, f64::max)
    }
}

#[test]
fn the_errors_that_it_reports_are_those_of_the_cpu() {
    let network = Network::new();
    let report =
        network.tune(&["--output", "out", "--budget", "1e6", "--metric", "absolute", "--json"]).passes().json();
    let [wide, flat] = &report["convolutions"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!([&wide["name"], &flat["name"]], ["wide", "flat"]);
    let check = |knobs: [&Value; 2], reported: &Value| {
        assert!((network.error(knobs) - reported.as_f64().unwrap()).abs() < 1e-2, "{knobs:?} in {report:#}");
    };
    check([&wide["knob"], &flat["knob"]], &report["error"]);

    // Knob 123 would skip the only row of `flat`.
    for (position, (layer, knobs)) in [(wide, &[123, 231][..]), (flat, &[231])].into_iter().enumerate() {
        let (measured, exact) = (layer["measured"].as_array().unwrap(), Value::from(11));
        assert_eq!(measured.iter().map(|it| it["knob"].clone()).collect::<Vec<_>>(), knobs);
        for alone in measured.iter().filter(|it| !it["error"].is_null()) {
            let mut knobs = [&exact; 2];
            knobs[position] = &alone["knob"];
            check(knobs, &alone["error"]);
        }
    }
    assert_eq!(flat["refused"][0]["knob"], 123);
    assert!(report["warnings"][0].as_str().unwrap().starts_with("`flat` cannot take knob 123: "), "{report:#}");
    for point in report["front"].as_array().unwrap() {
        check([&point["knobs"][0], &point["knobs"][1]], &point["error"]);
    }
    assert!(!network.0.path("out.npy").exists());
}

#[test]
fn a_budget_of_nothing_leaves_everything_exact() {
    let tuned = Network::new().tune(&["--output", "out", "--budget", "0"]).passes();
    assert_eq!(tuned.stdout.matches("11 (exact, f32)").count(), 2, "{}", tuned.stdout);
    tuned.prints(&["speed-up 1.00", "relative error 0.000e0 in `out`"]);
}

#[test]
fn mistakes_are_refused() {
    let network = Network::new();
    network.tune(&["--output", "uot", "--budget", "1"]).exits(2).says(&["did you mean `out`"]);
    network.tune(&["--output", "out", "--budget", "nan"]).exits(2).says(&["a number from 0 up"]);
    network
        .tune(&["--output", "out", "--budget", "1", "--knobs", "13"])
        .exits(2)
        .says(&["13 is not a convolution knob"]);
    for (option, value, message) in [
        ("--hold-out", "1", "from 0 up and below 1"),
        ("--hold-out", "0.1", "holds out 0 of 2 rows"),
        ("--metric", "accuracy", "--labels"),
        ("--labels", "w3", "--labels: unknown tensor `w3`"),
        ("--labels", "w2", "there are 768 labels, but the output has 2 rows"),
        ("--save", "s.toml", "ends in .json"),
        ("--plot", "front.png", "ends in .svg"),
        ("--set", "wide.knob=11", "`tune` chooses every knob"),
    ] {
        network.tune(&["--output", "out", "--budget", "1", option, value]).exits(2).says(&[message]);
    }
    network.0.write("s.toml", ADD_ONE);
    network.tune(&["--output", "a", "--budget", "1"]).exits(2).says(&["no `conv2d`"]);
}
