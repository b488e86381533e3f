"""Imported networks and single nodes give what ONNX's reference evaluator gives."""

import runpy

import numpy as np
import onnx
import onnx_models as models
import pytest
from onnx import TensorProto, helper
from onnx_models import Builder, assert_close, assert_matches_reference, operations, random_inputs, reference
from support import ROOT

import tickgraph as tg
from tickgraph.onnx import Network, write_scenario

LAYOUTS = ["nchw", "nhwc"]
FOLDED = {
    models.lenet: "conv2d mean_pool conv2d max_pool relu gemm gemm softmax",
    models.alexnet: "conv2d max_pool conv2d gemm gemm softmax",
    models.vgg: "add multiply conv2d conv2d max_pool gemm gemm",
    models.resnet: "conv2d max_pool conv2d conv2d conv2d conv2d conv2d mean_pool gemm",
    models.mobilenet_v1: "conv2d conv2d conv2d gemm",
    models.mobilenet_v2: "conv2d conv2d conv2d conv2d mean_pool gemm",
    models.mobilenet_v3: "conv2d conv2d mean_pool conv2d conv2d multiply conv2d conv2d mean_pool gemm",
    models.mobilenet_v3_from_keras: "conv2d conv2d mean_pool conv2d multiply conv2d gemm",
}


@pytest.mark.parametrize("build", FOLDED)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_family_matches_the_reference_with_nothing_left_to_fold(gpu, tmp_path, build, layout):
    assert_matches_reference(gpu, build(), batch=None if build is models.alexnet else 2, layout=layout)
    assert operations(build(), tmp_path, batch=2, layout=layout) == FOLDED[build].split()


def test_f16_matches_the_reference(gpu):
    assert_matches_reference(gpu, models.mobilenet_v2(), "f16", batch=2)


def test_a_fixed_batch_is_changed_as_if_each_row_ran_alone(gpu):
    model, images = models.alexnet(), random_inputs({"x": (3, 3, 15, 15)})["x"]
    want = np.concatenate([reference(model, {"x": image[None]})[0] for image in images])
    assert_close(Network(gpu, model, batch=3)(images), want)


def images_in_both_layouts(b):
    """Two values of [2, 4, 5, 6], of which the second is stored with its channels last."""
    return b.input(2, 4, 5, 6), b.Transpose(b.input(2, 5, 6, 4, name="y"), perm=[0, 3, 1, 2])


def test_arithmetic_broadcasts_in_either_layout(gpu):
    b = Builder()
    x, y = images_in_both_layouts(b)
    row = b.input(6, name="row")
    outputs = [b.Sub(x, y), b.Sub(b.normal(5, 1), y), b.Mul(row, y), b.Sum(y, x, y), b.Add(row, b.normal(3, 6))]
    outputs += [b.norm(y, 4), b.Clip(y, "", 0.5), b.HardSigmoid(b.Neg(y)), b.Cast(y, to=TensorProto.FLOAT)]
    assert_matches_reference(gpu, b.model(*outputs))


def test_values_with_their_channels_last_mix_with_others_and_can_be_outputs(gpu):
    b = Builder()
    x, other = b.input(2, 3, 3, 3), b.input(2, 3, 3, 3, name="other")
    last = b.Transpose(x, perm=[0, 2, 3, 1])
    total = b.Sub(other, b.Mul(last, b.normal(3, 1)))
    outputs = [last, total, *(b.Transpose(it, perm=[0, 3, 1, 2]) for it in (last, total))]
    outputs += [b.Relu(b.Transpose(last, perm=[0, 2, 3, 1])), b.Pad(total, [0, 1, 0, 2, 1, 0, 0, 0])]
    assert_matches_reference(gpu, b.model(*outputs))


def test_elements_move_as_defined_in_either_layout(gpu):
    b = Builder(18)
    x, y = images_in_both_layouts(b)
    outputs = [b.Concat(y, x, b.normal(2, 1, 5, 6), axis=1), b.Concat(*[y, x] * 9, axis=-1), b.Transpose(y)]
    outputs += [b.Flatten(y, axis=2), b.Squeeze(b.Unsqueeze(b.Reshape(y, [0, 3, -1]), [1]), [1])]
    outputs += [b.Pad(y, [0, 1, 2, 0, 1, 0, 1, 3], 1.5), b.Pad(y, [1, 2], "", [-3])]
    assert_matches_reference(gpu, b.model(*outputs))


def test_one_axis_may_be_given_as_a_scalar(gpu):
    def padding(axes):
        b = Builder(18)
        return b.model(b.Pad(b.input(2, 3), [1, 2], "", axes))

    inputs = random_inputs({"x": (2, 3)})
    assert_close(Network(gpu, padding(1))(**inputs), reference(padding([1]), inputs)[0])


def test_reductions_and_softmax_take_any_axes(gpu):
    b = Builder(13)
    _, y = images_in_both_layouts(b)
    outputs = [b.ReduceMean(y, axes=axes, keepdims=keeps) for axes, keeps in [([3], 0), ([1, 2], 1), ([0, 1, 3], 0)]]
    outputs += [b.ReduceMax(y, axes=[1]), b.GlobalMaxPool(y), *(b.Softmax(y, axis=axis) for axis in (0, 1, -1))]
    assert_matches_reference(gpu, b.model(*outputs))


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_log_softmax_works_in_python_and_in_a_scenario_without_overflow(gpu, tmp_path, dtype):
    b = Builder(13)
    _, y = images_in_both_layouts(b)
    assert_matches_reference(gpu, b.model(b.LogSoftmax(y, axis=1), b.LogSoftmax(y)), dtype)
    b = Builder(13)
    model = b.model(b.LogSoftmax(b.input(1, 3), outputs=["y"]))
    path = write_scenario(model, tmp_path, dtype=dtype, data={"x": [[500, 500, 300]]})
    assert_close(tg.run_scenario(path, validation=True)["y"], np.array([[0, 0, -200]]) - np.log(2), dtype)


def test_pools_pad_and_round_as_defined(gpu):
    b = Builder(22)
    x, y = images_in_both_layouts(b)
    window = {"kernel_shape": [3, 2], "strides": [2, 2]}
    outputs = [b.AveragePool(y, pads=[1, 0, 2, 1], count_include_pad=counts, **window) for counts in (0, 1)]
    outputs += [b.MaxPool(y, auto_pad="SAME_UPPER", kernel_shape=[2, 3], strides=[2, 2])]
    # The last window would start behind the image.
    outputs += [b.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2], pads=[1] * 4, ceil_mode=1)]
    outputs += [b.AveragePool(y, pads=[0, 1, 0, 0], ceil_mode=1, **window)]
    # The zeros count, as values of a maximum and in the size of a mean, so only some of these pads can be folded.
    for source in x, b.Relu(x):
        outputs += [b.MaxPool(b.Pad(source, [0, 0, 1, 1] * 2), **window)]
    for pads in [0] * 4, [1, 0, 0, 0]:
        outputs += [b.AveragePool(b.Pad(x, [0, 0, 1, 1] * 2), pads=pads, **window)]
    assert_matches_reference(gpu, b.model(*outputs))


def test_convolutions_and_products_take_every_attribute(gpu):
    b = Builder()
    x, y = images_in_both_layouts(b)
    outputs = [b.conv(y, 4, 4, 2, auto_pad=mode, strides=[2, 1]) for mode in ("SAME_LOWER", "SAME_UPPER", "VALID")]
    outputs += [b.conv(b.Pad(x, [0, 0, 1, 0] * 2, 2.0), 4, 4, 3, dilations=[2, 1], pads=[0, 1, 2, 0])]
    rows, addend = b.Flatten(x, axis=3), b.input(6, 3, name="addend")
    outputs += [b.Gemm(rows, b.normal(40, 3), addend, transA=1, alpha=0.5, beta=-2.0), b.MatMul(y, b.normal(6, 3))]
    outputs += [b.Gemm(rows, b.normal(6, 3), b.normal(40, 1), beta=3.0)]
    assert_matches_reference(gpu, b.model(*outputs))


def test_padding_that_is_computed_from_the_shape_is_folded(gpu, tmp_path):
    b = Builder(11)
    x = b.input("N", 4, 5, 5)
    extra = b.Clip(b.Sub(b.Cast(b.Slice(b.Shape(x), [2], [4]), to=TensorProto.FLOAT), [4.0, 7.0]), 0.0)
    zeros = b.ConstantOfShape([6], value=helper.make_tensor("zero", TensorProto.INT64, [1], [0]))
    padded = b.Pad(x, b.Concat(zeros, b.Cast(extra, to=TensorProto.INT64), axis=0))
    model = b.model(b.conv(padded, 4, 4, 1))
    assert_matches_reference(gpu, model)
    assert operations(model, tmp_path) == ["conv2d"]


def test_folding_changes_no_value_that_is_read_elsewhere_and_keeps_the_order_of_steps(gpu):
    b = Builder()
    x = b.input(2, 4, 3, 3)
    shared, shown, gated = (b.conv(x, 4, 4, 1) for _ in range(3))
    outputs = [b.Add(b.Relu(shared), shared), shown, b.Relu(shown), b.norm(b.Relu(b.conv(x, 4, 4, 1)), 4)]
    outputs += [b.norm(b.Add(b.conv(x, 4, 4, 1), x), 4), b.Add(b.Add(b.conv(x, 4, 4, 1), x), x)]
    outputs += [b.Mul(b.conv(x, 4, 4, 1), b.normal(3)), b.Mul(gated, b.HardSigmoid(gated))]
    outputs += [b.Div(b.Mul(shared, b.Clip(b.Add(x, 3.0), 0.0, 6.0)), 6.0)]
    assert_matches_reference(gpu, b.model(*outputs), layout="nhwc")


def test_lrn_and_the_softmax_of_old_opsets_follow_their_definitions(gpu):
    """The evaluator is no reference here: it loops over the batch for the channels, and has only the newer softmax."""
    b = Builder(11)
    _, y = images_in_both_layouts(b)
    model = b.model(b.LRN(y, size=4, alpha=0.5, beta=0.6, bias=2.0), b.Softmax(y, axis=2))
    inputs = random_inputs({"x": (2, 4, 5, 6), "y": (2, 5, 6, 4)})
    normalised, softmax = Network(gpu, model)(**inputs)
    values = inputs["y"].transpose(0, 3, 1, 2).astype("f8")
    sums = np.stack([(values[:, max(c - 1, 0) : c + 3] ** 2).sum(1) for c in range(4)], 1)
    assert_close(normalised, values / (2 + 0.5 / 4 * sums) ** 0.6)
    assert_close(softmax, np.exp(values) / np.exp(values).sum((2, 3), keepdims=True))


def test_a_batch_norm_from_mxnet_is_by_channel(gpu):
    """The evaluator runs the batch norm of old opsets in training mode, so a newer one is the reference."""
    b = Builder(15)
    model, inputs = b.model(b.norm(b.input(2, 3, 3, 3), 3)), random_inputs({"x": (2, 3, 3, 3)})
    [want] = reference(model, inputs)
    model.opset_import[0].version = 7
    model.graph.node[0].attribute.append(helper.make_attribute("spatial", 0))
    assert_close(Network(gpu, model)(**inputs), want)


def test_constants_are_computed_with_axes_in_any_order_and_either_name_of_the_domain(gpu):
    """The evaluator is right about such axes only from opset 13."""
    row, inputs = np.arange(3.0), random_inputs({"x": (3, 3, 3)})
    old, new = Builder(11), Builder(13)
    term = old.Neg(old.Unsqueeze(old.Squeeze(row[None, :, None], axes=[2, 0]), axes=[-2, -1]), domain="ai.onnx")
    model = old.model(old.Add(old.input(3, 3, 3), term))
    term = new.Neg(new.Unsqueeze(new.Squeeze(row[None, :, None], [2, 0]), [-2, -1]))
    [want] = reference(new.model(new.Add(new.input(3, 3, 3), term)), inputs)
    assert_close(Network(gpu, model)(**inputs), want)


def test_external_data_functions_and_open_shapes_are_resolved(gpu, tmp_path):
    b = Builder()
    x = b.conv(b.input("N", 3, "height", "width"), 3, 4, 1)
    model = b.model(b.Twice(x, domain="own"))
    body = [helper.make_node("Add", ["a", "a"], ["b"])]
    model.functions.append(helper.make_function("own", "Twice", ["a"], ["b"], body, model.opset_import))
    model.opset_import.append(helper.make_opsetid("own", 1))
    inputs = random_inputs({"x": (2, 3, 4, 5)})
    [want] = reference(model, inputs)
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True, location="net.data", size_threshold=0)
    assert (tmp_path / "net.data").stat().st_size > 0
    assert_close(Network(gpu, tmp_path / "net.onnx", batch=2, shapes={"x": (3, 4, 5)})(inputs["x"]), want)


def test_the_examples_resnet18_is_valid_and_folds_into_its_twenty_convolutions(tmp_path):
    example = runpy.run_path(str(ROOT / "python/examples/resnet18_onnx.py"))
    layers = {"conv1": ("bn1", (2, 3, 7, 7))}
    for block in example["BLOCKS"]:
        layers |= {f"{block}.conv{i}": (f"{block}.bn{i}", (2, 2, 3, 3)) for i in (1, 2)}
    layers |= {f"layer{i}.0.downsample.0": (f"layer{i}.0.downsample.1", (2, 2, 1, 1)) for i in (2, 3, 4)}
    shapes = {"fc.weight": (5, 2), "fc.bias": 5}
    for conv, (norm, shape) in layers.items():
        shapes[f"{conv}.weight"] = shape
        shapes |= {f"{norm}.{key}": 2 for key in ("weight", "bias", "running_mean", "running_var")}
    model = example["resnet18"]({name: np.ones(shape, "f4") for name, shape in shapes.items()})
    onnx.checker.check_model(model, full_check=True)
    assert operations(model, tmp_path, dtype="f16") == ["conv2d", "max_pool", *["conv2d"] * 19, "mean_pool", "gemm"]
