"""Small seeded ONNX models, in the forms that exporters write, and their comparison with ONNX's reference evaluator."""

import math
import tomllib

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tickgraph.onnx import Network, write_scenario

# Of the largest output.
TOLERANCES = {"f32": 1e-5, "f16": 1e-2}


class Builder:
    """`b.Relu(x)` appends a node and gives its output's name. An input that is not a name becomes an initializer."""

    def __init__(self, opset=17):
        self.opset = opset
        self.rng = np.random.default_rng(opset)
        self.nodes, self.weights, self.inputs = [], [], []

    def __getattr__(self, op):
        def add(*inputs, name=None, outputs=None, **attributes):
            names = [it if isinstance(it, str) else self.weight(it) for it in inputs]
            outputs = outputs or [f"/{op}_{len(self.nodes)}_output"]
            self.nodes.append(helper.make_node(op, names, outputs, name or f"/{op}_{len(self.nodes)}", **attributes))
            return outputs[0]

        return add

    def input(self, *shape, name="x", dtype=TensorProto.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def weight(self, data):
        self.weights.append(numpy_helper.from_array(self.array(data), f"onnx::w_{len(self.weights)}"))
        return self.weights[-1].name

    def array(self, data):
        array = np.asarray(data)
        return array.astype("f4") if array.dtype == "f8" else array

    def constant(self, data):
        return self.Constant(value=numpy_helper.from_array(self.array(data)))

    def normal(self, *shape):
        return self.rng.normal(0, math.prod(shape[1:]) ** -0.5, shape)

    def conv(self, x, channels, filters, side, bias=True, group=1, **attributes):
        if "auto_pad" not in attributes:
            attributes.setdefault("pads", [side // 2] * 4)
        operands = [2 * self.normal(filters, channels // group, side, side), *[self.normal(filters)] * bias]
        return self.Conv(x, *operands, group=group, **attributes)

    def norm(self, x, channels):
        gamma, variance = self.rng.uniform(0.5, 1.5, (2, channels))
        return self.BatchNormalization(x, gamma, self.normal(channels), self.normal(channels), variance, epsilon=0.01)

    def linear(self, x, depth, columns):
        return self.Gemm(x, self.normal(columns, depth), self.normal(columns), transB=1)

    def model(self, *outputs):
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, results, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)])


def lenet():
    """As PyTorch writes `x.view(x.size(0), -1)`, with `MatMul` and `Add` for a dense layer."""
    b = Builder(11)
    x = b.input("batch", 1, 12, 12)
    x = b.AveragePool(b.Tanh(b.conv(x, 1, 3, 5)), kernel_shape=[2, 2], strides=[2, 2])
    x = b.Relu(b.MaxPool(b.conv(x, 3, 4, 3, pads=[0] * 4), kernel_shape=[2, 2], strides=[2, 2]))
    rows = b.Unsqueeze(b.Gather(b.Shape(x), b.constant(0), axis=0), axes=[0])
    x = b.Reshape(x, b.Concat(rows, b.constant([-1]), axis=0))
    x = b.Sigmoid(b.Add(b.normal(7), b.MatMul(x, b.Transpose(b.normal(7, 16)))))
    return b.model(b.Softmax(b.linear(x, 7, 5), axis=1))


def alexnet():
    """As converted from Caffe: groups, a fixed batch of 1, unused masks, and weights among the inputs."""
    b = Builder(7)
    x = b.Relu(b.conv(b.input(1, 3, 15, 15), 3, 4, 5, strides=[2, 2]))
    x = b.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[0, 0, 1, 1])
    x = b.Reshape(b.Relu(b.conv(x, 4, 6, 3, group=2)), [1, 96])
    x = b.Dropout(b.Relu(b.linear(x, 96, 7)), ratio=0.5, outputs=["kept", "mask"])
    b.inputs += [helper.make_tensor_value_info(it.name, it.data_type, it.dims) for it in b.weights]
    return b.model(b.Softmax(b.linear(x, 7, 5)))


def vgg():
    """With a normalised input, a bias that is shared through `Identity`, and an adaptive pool that does nothing."""
    b = Builder(15)
    x = b.Div(b.Sub(b.input("N", 3, 7, 7), b.normal(3, 1, 1)), np.reshape([0.5, 2, 3], (1, 3, 1, 1)))
    bias = b.weight(b.normal(8))
    x = b.Relu(b.Conv(x, b.normal(8, 3, 3, 3), bias, pads=[1] * 4))
    x = b.Relu(b.norm(b.Conv(x, b.normal(8, 8, 3, 3), b.Identity(bias), pads=[1] * 4), 8))
    x = b.AveragePool(b.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1), kernel_shape=[1, 1])
    x = b.Dropout(b.Relu(b.norm(b.linear(b.Flatten(x), 128, 7), 7)), b.constant(0.5), b.constant(False))
    return b.model(b.linear(x, 7, 5))


def resnet():
    b = Builder(17)
    x = b.Relu(b.norm(b.conv(b.input("N", 3, 12, 12), 3, 8, 3, bias=False), 8))
    x = b.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for filters, stride in (8, 1), (16, 2):
        y = b.Relu(b.norm(b.conv(x, 8, filters, 3, bias=False, strides=[stride] * 2), filters))
        y = b.norm(b.conv(y, filters, filters, 3, bias=False), filters)
        if stride == 2:
            x = b.norm(b.conv(x, 8, filters, 1, bias=False, strides=[2, 2]), filters)
        x = b.Relu(b.Add(y, x))
    return b.model(b.linear(b.Flatten(b.GlobalAveragePool(x)), 16, 5))


def mobilenet_v1():
    """As converted from TensorFlow: channels last, explicit and `SAME` padding, and a norm as `Mul` and `Add`."""
    b = Builder(10)
    x = b.Transpose(b.input("unk__1", 8, 8, 3), perm=[0, 3, 1, 2])
    x = b.Clip(b.conv(x, 3, 8, 3, strides=[2, 2], auto_pad="SAME_UPPER"), min=0.0, max=6.0)
    x = b.conv(b.Pad(x, pads=[0, 0, 0, 0, 0, 0, 1, 1]), 8, 8, 3, group=8, strides=[2, 2], pads=[0] * 4)
    x = b.Clip(b.Add(b.Mul(x, b.normal(8, 1, 1)), b.normal(8, 1, 1)), min=0.0, max=6.0)
    x = b.Transpose(b.conv(x, 8, 16, 1), perm=[0, 2, 3, 1])
    return b.model(b.Add(b.MatMul(b.Reshape(x, [-1, 64]), b.normal(64, 5)), b.normal(5)))


def mobilenet_v2():
    b = Builder(18)
    x = b.conv(b.input("N", 3, 6, 6), 3, 8, 3)
    y = b.Clip(b.conv(x, 8, 16, 1), b.constant(0.0), b.constant(6.0))
    y = b.Clip(b.conv(y, 16, 16, 3, group=16), 0.0, 6.0)
    x = b.ReduceMean(b.Add(x, b.conv(y, 16, 8, 1)), [-1, -2])
    return b.model(b.linear(b.Reshape(x, [0, -1]), 8, 5))


def mobilenet_v3():
    """With each spelling of the hard activations, and a squeeze-and-excitation block."""
    b = Builder(14)

    def relu6_of_shifted(x):
        return b.Clip(b.Add(x, 3.0), 0.0, 6.0)

    x = b.HardSwish(b.conv(b.input("N", 3, 6, 6), 3, 8, 3))
    x = b.conv(x, 8, 8, 3, group=8)
    x = b.Mul(x, b.HardSigmoid(x, alpha=1 / 6))
    gate = b.conv(b.Relu(b.conv(b.GlobalAveragePool(x), 8, 4, 1)), 4, 8, 1)
    x = b.conv(b.Mul(b.Div(relu6_of_shifted(gate), 6.0), x), 8, 8, 1)
    x = b.conv(b.Div(b.Mul(x, relu6_of_shifted(x)), 6.0), 8, 8, 1)
    x = b.Mul(b.Mul(relu6_of_shifted(x), 1 / 6), x)
    return b.model(b.linear(b.ReduceMean(x, axes=[2, 3], keepdims=0), 8, 5))


def mobilenet_v3_from_keras():
    """As tf2onnx leaves it: only the convolutions have their channels first."""
    b = Builder(15)

    def conv(x, *sizes, **attributes):
        return b.Transpose(b.conv(b.Transpose(x, perm=[0, 3, 1, 2]), *sizes, **attributes), perm=[0, 2, 3, 1])

    def hard_sigmoid(x):
        return b.Mul(b.Clip(b.Add(x, 3.0), 0.0, 6.0), 1 / 6)

    x = conv(b.input("unk__1", 6, 5, 3), 3, 8, 3)
    x = b.Pad(b.Mul(x, hard_sigmoid(x)), [0, 0, 1, 0, 0, 1, 2, 0])
    x = b.Relu(b.Add(conv(x, 8, 8, 3, group=8, strides=[2, 2], pads=[0] * 4), b.normal(8)))
    gate = hard_sigmoid(conv(b.ReduceMean(x, axes=[1, 2]), 8, 8, 1))
    x = b.Add(x, conv(b.Mul(x, gate), 8, 8, 1))
    return b.model(b.linear(b.Flatten(x), 72, 5))


def random_inputs(shapes):
    rng = np.random.default_rng(1)
    return {name: rng.standard_normal(shape, "f4") for name, shape in shapes.items()}


def reference(model, inputs):
    return ReferenceEvaluator(model).run(None, inputs)


def assert_close(got, want, dtype="f32"):
    assert got.shape == want.shape
    assert np.ptp(want) > 0, "the reference tells no elements apart"
    np.testing.assert_allclose(got, want, rtol=0, atol=TOLERANCES[dtype] * np.abs(want).max())


def assert_matches_reference(gpu, model, dtype="f32", **options):
    network = Network(gpu, model, dtype=dtype, **options)
    inputs = random_inputs({name: tensor.shape for name, tensor in network.inputs.items()})
    got = network(**inputs)
    for one, want in zip(got if isinstance(got, tuple) else [got], reference(model, inputs), strict=True):
        assert_close(one, want, dtype)


def operations(model, folder, **options):
    """What the written scenario does, in order."""
    scenario = tomllib.loads(write_scenario(model, folder, **options).read_text())
    ops = scenario["sequences"]["forward"]["ops"]
    return [scenario["algorithms"][op["dispatch"]]["op"] if "dispatch" in op else "copy" for op in ops]
