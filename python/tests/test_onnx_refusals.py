"""What the importer cannot do is refused, with the node's name and the reason."""

import numpy as np
import onnx
import onnx_models as models
import pytest
from onnx import TensorProto
from onnx_models import Builder

import tickgraph as tg
from tickgraph.onnx import Network, write_scenario


@pytest.fixture
def refusal(tmp_path):
    def message(model, **options):
        with pytest.raises(tg.UsageError) as raised:
            write_scenario(model, tmp_path / "out", **options)
        assert not (tmp_path / "out").exists()
        return str(raised.value)

    return message


def test_all_unsupported_nodes_are_named_in_one_message(refusal):
    b = Builder()
    x = b.Erf(b.Relu(b.Erf(b.input(1, 2, 6, 6), name="first")), name="second")
    b.Cos(x, name="unused")
    # This is checked although it follows refused nodes, and so is the type of what follows an unknown shape.
    x = b.MaxPool(x, kernel_shape=[2, 2], dilations=[2, 2], name="pool")
    x = b.Sqrt(b.Relu(b.Relu(x, domain="vendor", name="custom")), name="root")
    x = b.LeakyRelu(b.Reshape(x, b.Abs(b.Shape(x))), name="last")
    assert refusal(b.model(x)).splitlines() == [
        "6 of the model's nodes cannot be imported:",
        "  Erf `first`, `second`: it is not supported",
        "  MaxPool `pool`: `dilations` is [2, 2], but must be [1, 1]",
        "  vendor.Relu `custom`: it is not supported",
        "  Sqrt `root`: it is supported only on constants",
        "  LeakyRelu `last`: it is not supported",
    ]


ONES = np.ones(2)
FORMS = {
    "`mode` is reflect": lambda b, x: b.Pad(x, [0, 0, 1, 1] * 2, mode="reflect"),
    "two numbers of at least 0": lambda b, x: b.Pad(x, [0, 0, -1, 0] * 2),
    "`W` is computed": lambda b, x: b.Conv(x, x),
    "`B` is computed": lambda b, x: b.Div(x, x),
    "`max` is computed": lambda b, x: b.Clip(x, "", x),
    "must be [N, C, H, W]": lambda b, x: b.Conv(b.Reshape(x, [1, 2, 16]), b.normal(2, 2, 3)),
    "do not fit an input of [1, 2, 4, 4]": lambda b, x: b.conv(x, 3, 4, 1),
    "`auto_pad` is SAME,": lambda b, x: b.conv(x, 2, 4, 1, auto_pad="SAME"),
    "less than its window": lambda b, x: b.MaxPool(x, kernel_shape=[2, 2], pads=[2] * 4),
    "has the shape [1, 2, -4, -4]": lambda b, x: b.Reshape(x, b.Shape(b.conv(x, 2, 2, 9, pads=[0] * 4))),
    "are 0.0001, 0.75 and 0, but must be finite": lambda b, x: b.LRN(x, size=3, bias=0.0),
    "only its first output": lambda b, x: b.MaxPool(x, kernel_shape=[2, 2], outputs=["y", "indices"]) and "indices",
    "`training_mode` is true": lambda b, x: b.Dropout(x, 0.5, True),
    "`training_mode` is 1": lambda b, x: b.BatchNormalization(x, *[ONES] * 4, training_mode=1, outputs=["y", "", ""]),
    "Unrecognized attribute: slope": lambda b, x: b.Relu(x, slope=0.1),
    "it casts to int32": lambda b, x: b.Cast(x, to=TensorProto.INT32),
    "has 5 axes, but must have from 1 to 4": lambda b, x: b.Unsqueeze(x, [0]),
    "one must be the result's shape": lambda b, x: b.Add(x, b.normal(3, 1, 1, 1)),
    "cannot become [1, 33]": lambda b, x: b.Reshape(x, [1, 33]),
    "supported only on constants": lambda b, x: b.Gather(x, 0),
    "RandomNormal `/RandomNormal_0`": lambda b, x: b.Add(x, b.RandomNormal(shape=[4])),
    "constant result cannot be computed": lambda b, x: b.Add(x, b.Reshape(ONES, [3])),
    "reads `nothing`, which nothing before it defines": lambda b, x: b.Add(x, "nothing"),
    "is not computed from the model's inputs": lambda b, x: b.Shape(x),
}


@pytest.mark.parametrize("message", FORMS)
def test_a_form_that_is_not_handled_is_refused(refusal, message):
    b = Builder()
    assert message in refusal(b.model(FORMS[message](b, b.input(1, 2, 4, 4))))


def test_an_attribute_of_a_function_is_refused_outside_one(refusal):
    b = Builder()
    model = b.model(b.Softmax(b.input(1, 2), axis=1))
    model.graph.node[0].attribute[0].ref_attr_name = "outer"
    assert "`axis` refers to a function's" in refusal(model)


def test_names_must_be_text_and_be_listed_once(refusal):
    b = Builder()
    b.Tanh(b.Relu(b.input(1, 2, name="first"), outputs=["inner"]), outputs=["last"])
    assert "lists the output `last` 2 times" in refusal(b.model("last", "last"))
    for name in b"first", b"inner", b"last":
        encoded = b.model("last").SerializeToString().replace(name, b"\xe9" + name[1:])
        assert "UTF-8 text" in refusal(onnx.load_from_string(encoded))
    b.input(1, 3, name="first")
    assert "lists the input `first` 2 times" in refusal(b.model("last"))


def test_opsets_inputs_and_weights_that_do_not_fit_are_refused(refusal):
    def scaling(*shape, opset=17, dtype=TensorProto.FLOAT):
        b = Builder(opset)
        return b.model(b.Mul(b.input(*shape, dtype=dtype), 1e6, name="scale"))

    assert "has opset 6, but it must be from 7 to" in refusal(scaling(2, opset=6))
    assert "has opset 999" in refusal(scaling(2, opset=999))
    assert "`x` has the type uint8" in refusal(scaling(2, dtype=TensorProto.UINT8))
    assert "`x` has the open shape [N, 3, side]" in refusal(scaling("N", 3, "side"))
    assert "an axis of the input `x` is -1" in refusal(scaling("N", "side"), shapes={"x": [-1]})
    assert "`scale_b` has the value 1e+06, but f16 ends at 65504" in refusal(scaling(2), dtype="f16")
    assert "the type is 'f64'" in refusal(scaling(2), dtype="f64")


def test_a_fixed_batch_stays_if_its_rows_are_mixed(refusal):
    b = Builder()
    x = b.input(2, 2)
    outputs = [b.Softmax(x, axis=0, name="a"), b.Transpose(x, name="b"), b.Add(x, b.normal(2, 1), name="c")]
    model = b.model(*outputs, b.Concat(x, x, axis=0, name="d"), b.Relu(x))
    assert refusal(model, batch=4).endswith("these nodes need the model's 2: `a`, `b`, `c`, `d`")


def test_a_call_and_a_tuned_choice_are_checked(gpu, tmp_path):
    b = Builder()
    network = Network(gpu, b.model(b.Add(b.input(1, 2), b.input(1, 2, name="self"))))
    assert network([[1, 2]], self=[[3, 4]]).tolist() == [[4, 6]]
    with pytest.raises(TypeError, match="must be a path or an onnx.ModelProto, not bytes"):
        Network(gpu, models.lenet().SerializeToString())
    row = np.zeros((1, 2))
    with pytest.raises(TypeError, match="must be a dict of arrays by input, not ndarray"):
        write_scenario(models.lenet(), tmp_path, data=row)
    for arrays, named, message in [
        ([row], {}, "one array for each of `x`, `self`, but was given 1 by position"),
        ([row, row], {"x": row}, "but was given 2 by position, `x`"),
        ([row], {"y": row}, "`y`, which is no input"),
        ([row, row[0]], {}, r"`self` has the shape \(1, 2\), but its array has \(2,\)"),
        ([row, [[1], [2, 3]]], {}, "the array for `self` cannot be read as an array"),
        ([row, row + 1j], {}, "must hold real numbers"),
    ]:
        with pytest.raises(tg.UsageError, match=message):
            network(*arrays, **named)
    for text, message in [
        ("[", "is not a choice"),
        ('{"version": 2}', "its version is 2, but must be 1"),
        ('{"version": 1, "chosen": 0, "points": [{"knobs": {"other": 11}}]}', "`other`, which is no convolution"),
    ]:
        (tmp_path / "choice.json").write_text(text)
        with pytest.raises(tg.UsageError, match=message):
            Network(gpu, models.lenet(), tuned=tmp_path / "choice.json")
