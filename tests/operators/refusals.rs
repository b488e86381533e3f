//! What the definitions exclude is refused when the algorithm is made, with no device needed.

use tickgraph::ops::cpu::{self, Array};
use tickgraph::ops::{
    Activation, Add, BatchNorm, ClippedRelu, Concat, Dense, Flatten, Gemm, Layout, Lrn, Multiply, Pool, Relu, Softmax,
    Spline, SplineBasis, SplineBasisBackward, SplineConv, SplineWeighting, SplineWeightingBackward, Transpose,
};
use tickgraph::{Algorithm, GpuWorld, Operator, Options, Scalar, Status, Tensor};

use crate::call::array;
use crate::support::fails_with;

fn floats(shape: &[u64]) -> Tensor {
    Tensor::zeros::<f32>(shape)
}

fn indices(shape: &[u64]) -> Tensor {
    Tensor::zeros::<i32>(shape)
}

/// Binds `tensors` in order, and expects the operator to say `complaint`.
#[track_caller]
fn refuses<const N: usize>(operator: impl Operator, tensors: [Tensor; N], complaint: &str) {
    let mut world = tickgraph::bevy_ecs::world::World::new();
    tickgraph::install(&mut world, Options::default().without_device()).unwrap();
    let tensors = tensors.map(|tensor| world.spawn(tensor).id());
    let algorithm = world.spawn(Algorithm::operator(operator).bind_all(tensors)).id();
    world.gpu().unwrap().settle().unwrap();
    fails_with(world.get::<Status>(algorithm).unwrap().error().cloned().map_or(Ok(()), Err), &[complaint]);
}

#[test]
fn invalid_splines() {
    let of_size = |dimensions, size| (0..dimensions).fold(Spline::new(1), |spline, _| spline.closed(size));
    for (spline, complaint) in [
        (Spline::new(0).open(3), "a degree of 1, 2 or 3, not 0"),
        (Spline::new(4).open(5), "a degree of 1, 2 or 3, not 4"),
        (Spline::new(1), "at least one dimension"),
        (Spline::new(3).closed(1).open(2), "at least 3 in open dimension 1, not 2"),
        (Spline::new(1).closed(0), "at least 1 in closed dimension 0, not 0"),
        (of_size(9, 2), "dimensions is 9, above the limit of 8"),
        (of_size(1, u32::MAX), "above the limit of 16777216"),
        (of_size(8, 1 << 16), "control points is 4294967296"),
        (of_size(3, 2), "needs f32 [1, 3] for `pseudo`, not f32 [1, 2]"),
    ] {
        fails_with(cpu::spline_basis(&SplineBasis::new(spline.clone()), &array(&[1, 2], &[0.0; 2])), &[complaint]);
        refuses(SplineBasis::new(spline), [floats(&[1, 2])], complaint);
    }
    refuses(SplineBasis::new(of_size(8, 2)), [floats(&[1 << 24, 8])], "elements of `basis` is 4294967296");
    refuses(SplineBasis::new(of_size(1, 2)), [Tensor::zeros::<f64>([1, 1])], "f32 or f16 in `pseudo`, not f64");
    refuses(SplineBasisBackward::new(of_size(1, 2)), [floats(&[3, 4]), floats(&[3, 1])], "[3, 2] for `grad_basis`");
}

#[test]
fn spline_operands_that_do_not_fit() {
    let (x, weight, basis) = (|| floats(&[5, 2]), || floats(&[3, 2, 4]), || floats(&[5, 2]));
    refuses(SplineWeighting, [x(), floats(&[3, 1, 4]), basis(), indices(&[5, 2])], "[3, 2, 4] for `weight`");
    refuses(SplineWeighting, [x(), weight(), floats(&[4, 2]), indices(&[5, 2])], "[5, 2] for `basis`");
    refuses(SplineWeighting, [x(), weight(), basis(), indices(&[5, 3])], "[5, 2] for `weight_index`");
    refuses(SplineWeighting, [x(), weight(), basis(), basis()], "u64 in `weight_index`, not f32");
    refuses(SplineWeightingBackward, [x(), x(), weight(), basis(), indices(&[5, 2])], "[5, 4] for `grad_out`");
    refuses(SplineWeightingBackward, [floats(&[5, 4]), x(), weight(), basis(), indices(&[5, 2])], "or `grad_basis`");

    let (conv, pseudo) = (|size| SplineConv::new(Spline::new(1).open(size)), || floats(&[7, 1]));
    refuses(conv(4), [x(), indices(&[2, 7]), pseudo(), weight()], "[4, 2, 4] for `weight`");
    refuses(conv(3), [x(), indices(&[7, 2]), pseudo(), weight()], "[2, 7] for `edge_index`");
    refuses(conv(3), [x(), indices(&[2, 7]), pseudo(), weight(), x()], "[2, 4] for `root_weight`");
    refuses(conv(3), [x(), indices(&[2, 7]), pseudo(), weight(), floats(&[2, 4]), floats(&[2])], "[4] for `bias`");
}

#[test]
fn invalid_layers() {
    let (x, each) = (|| floats(&[2, 3, 4, 4]), || floats(&[3]));
    refuses(Add, [x(), floats(&[4]), x()], "or one for each channel, for `b`, not f32 [4]");
    refuses(Add, [x(), Tensor::zeros_of(Scalar::F16, 3), x()], "for `b`, not f16 [3]");
    refuses(Relu, [indices(&[2])], "f32 or f16 in `x`, not i32");
    refuses(Relu, [floats(&[1 << 40, 0, 1 << 40])], "above the limit of 2147483647");
    refuses(ClippedRelu::new(2.0, 1.0), [x(), x()], "lo ≤ hi, not 2 and 1");
    refuses(ClippedRelu::new(f32::NAN, 1.0), [x(), x()], "lo ≤ hi");
    refuses(BatchNorm::new(-1.0), [x(), each(), each(), each(), each(), x()], "epsilon of at least 0, not -1");
    refuses(BatchNorm::default(), [x(), each(), each(), floats(&[2]), each(), x()], "[3] for `mean`");
    refuses(Pool::max([5, 1]), [x()], "is larger than image [4, 4]");
    refuses(Pool::mean([2, 2]).pad([0, 2]), [x()], "would hold no value");
    refuses(Pool::max([2, 2]).stride([1, 0]), [x()], "of at least 1");
    refuses(Pool::max([u32::MAX; 2]).pad([1 << 31; 2]), [x()], "padded image is 4294967300");
    refuses(Pool::max([1, 1]), [each()], "f32 [N, C, H, W] for `x`");
    refuses(Gemm, [x(), floats(&[47, 2])], "[48, 2] for `w`");
    refuses(Softmax, [each(), each()], "[N, C, ...] for `x`");
    fails_with(Array::new([2, 2], [0.0_f32; 3]), &["[2, 2] has 4 elements, not 3"]);
}

#[test]
fn invalid_settings_of_layers() {
    let x = || floats(&[2, 3, 4, 4]);
    refuses(Activation::HardSigmoid { alpha: f32::NAN, beta: 0.5 }, [x()], "a finite alpha and beta, not NaN and 0.5");
    refuses(Multiply, [x(), floats(&[2, 2, 1, 1])], "[2, 3, 4, 4] for `b`, not f32 [2, 2, 1, 1]");
    refuses(Multiply, [indices(&[2, 2]), indices(&[1, 2])], "i32 [2, 2] for `b`");
    refuses(Pool::max([2, 2]).pad_unevenly([0, 0], [2, 0]), [x()], "padded by [0, 0] and [2, 0]");
    refuses(Pool::max([1, 1]).layout(Layout::Nhwc), [floats(&[3])], "f32 [N, H, W, C] for `x`");
    refuses(Pool::adaptive_mean([0, 1]), [x()], "cannot divide image [4, 4] into [0, 1] windows");
    refuses(Pool::adaptive_mean([1, 1]).pad([1, 1]), [x()], "no stride, padding or `ceil_mode`");
    refuses(Pool::adaptive_max([1, 1 << 30]), [x()], "that of the output is 4294967296");
    refuses(Dense::new().transposed(true), [x(), floats(&[48, 2])], "[48, 48] for `w`");
    refuses(Dense::new(), [x(), floats(&[48, 5]), floats(&[2, 5]), floats(&[2])], "[5] for `bias`");
    refuses(Lrn::new(0), [x()], "a size of at least 1");
    refuses(Lrn::new(3).bias(0.0), [x()], "bias > 0, not 0.0001, 0.75 and 0");
    refuses(Flatten::new(5), [x()], "at least 5 axes for `x`");
    refuses(Transpose::new([0, 1, 1, 3]), [x()], "each of the 4 axes of `x` once, not [0, 1, 1, 3]");
    refuses(Transpose::new([0, 1, 2, 3, 4]), [floats(&[1; 5])], "is 5, above the limit of 4");
    refuses(Concat::new(2).unwrap(), [x(), floats(&[2, 5, 4, 3])], "[2, 5, 4, 4] for `x1`");
    refuses(Concat::new(2).unwrap().axis(4), [x(), x()], "has an axis 4 for `x0`");
    fails_with(Concat::new(17), &["1 to 16 inputs, not 17"]);
}

#[test]
fn an_operator_that_reads_its_neighbours_cannot_work_in_place() {
    let gpu = crate::support::manager();
    let x = gpu.zeros::<f32>([1, 1, 3, 3]).unwrap();
    let blur = Algorithm::operator(Pool::mean([3, 3]).pad([1, 1]).stride([1, 1])).bind_all([&x, &x]);
    fails_with(gpu.algorithm(blur), &["cannot write `out` where it overlaps `x`"]);
}
