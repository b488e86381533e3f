"""Merges layers, so that the network takes fewer passes over memory.

Each merge keeps the result, up to rounding. A layer absorbs another's work only if nothing else reads what lay between
them. Constants may be shared, so they are replaced and never changed.
"""

import math
from typing import Any

import numpy as np

from tickgraph._dtypes import Array
from tickgraph.onnx._graph import ACTIVATIONS, Graph, Layer, Value, constant

Writers = dict[Value, Layer]


def fold(graph: Graph) -> None:
    writers = graph.writers()
    for layer in graph.layers:
        _skip_reshapes(layer, writers)
        _absorb_padding(layer, writers)
        _recognise_hard_activation(layer, writers)
    graph.drop_unused_layers()
    _merge_into_products(graph)
    graph.drop_unused_layers()


def _written_by(op: str, value: Value, writers: Writers) -> Layer | None:
    writer = writers.get(value)
    return writer if writer is not None and writer.op == op else None


def _skip_reshapes(layer: Layer, writers: Writers) -> None:
    """`gemm` flattens each row itself, and a reshape can start from any shape."""
    while layer.op in ("gemm", "reshape") and (reshape := _written_by("reshape", layer.inputs["x"], writers)):
        source = reshape.inputs["x"]
        if layer.op == "gemm" and (len(source.shape) < 2 or source.shape[0] != layer.output.shape[0]):
            return
        layer.inputs["x"] = source


def _absorb_padding(layer: Layer, writers: Writers) -> None:
    if "pad" not in layer.args or not (pad := _written_by("pad", layer.inputs["x"], writers)):
        return
    before, after, value = pad.args["before"], pad.args["after"], pad.args["value"]
    if any(before[:2] + after[:2]):
        return
    total = [own + added for own, added in zip(layer.args["pad"], before[2:] + after[2:], strict=True)]
    if layer.op == "conv2d":
        fits = value == 0
    elif layer.args.get("ceil_mode") or any(n >= layer.args["window"][side % 2] for side, n in enumerate(total)):
        fits = False
    elif layer.op == "mean_pool":
        fits = value == 0 and (layer.args.get("count_include_pad", False) or not any(layer.args["pad"]))
    else:
        # Padding that is no larger than any value cannot change a maximum.
        fits = value <= _lower_bound(pad.inputs["x"], writers)
    if fits:
        layer.inputs["x"] = pad.inputs["x"]
        layer.args["pad"] = total
        if layer.op == "mean_pool":
            layer.args["count_include_pad"] = True


def _lower_bound(value: Value, writers: Writers) -> float:
    if clip := _written_by("clipped_relu", value, writers):
        return float(clip.args["lo"])
    return 0 if _written_by("relu", value, writers) else -math.inf


def _is_number(value: Value, number: float) -> bool:
    """Whether it is that constant, to the precision of f32."""
    return value.data is not None and value.data.size == 1 and math.isclose(value.data.item(), number, rel_tol=1e-6)


def _shifted_relu6_input(value: Value, writers: Writers) -> Value | None:
    """The `x` of `clip(x + 3, 0, 6)`."""
    clip = _written_by("clipped_relu", value, writers)
    if clip is None or clip.args != {"lo": 0, "hi": 6}:
        return None
    add = _written_by("add", clip.inputs["x"], writers)
    return add.inputs["x"] if add and _is_number(add.inputs["b"], 3) else None


def _recognise_hard_activation(layer: Layer, writers: Writers) -> None:
    """Finds the ways in which MobileNet v3's activations are spelt out, as they must be before opset 14."""
    if layer.op != "multiply":
        return
    a, b = layer.inputs["a"], layer.inputs["b"]
    if _is_number(b, 1 / 6):
        if x := _shifted_relu6_input(a, writers):
            layer.op, layer.inputs, layer.args = "hard_sigmoid", {"x": x}, {"alpha": 1 / 6, "beta": 0.5}
        elif product := _written_by("multiply", a, writers):
            factors = list(product.inputs.values())
            for x, gate in factors, factors[::-1]:
                if _shifted_relu6_input(gate, writers) is x:
                    layer.op, layer.inputs = "hard_swish", {"x": x}
        return
    for x, gate in (a, b), (b, a):
        sigmoid = _written_by("hard_sigmoid", gate, writers)
        if sigmoid is None or sigmoid.inputs["x"] is not x:
            continue
        if math.isclose(sigmoid.args["alpha"], 1 / 6, rel_tol=1e-6) and sigmoid.args["beta"] == 0.5:
            layer.op, layer.inputs = "hard_swish", {"x": x}


def _merge_into_products(graph: Graph) -> None:
    """Lets each `conv2d` and `gemm` take over the scaling, bias, residual and activation that follow it."""
    readers = graph.readers()
    # The products that can still take more, by their results.
    open_products: Writers = {}
    for index, layer in enumerate(graph.layers):
        for value in layer.inputs.values():
            product = open_products.get(value)
            if product is None or readers[value] > 1 or value.shape != layer.output.shape:
                continue
            others = [other for other in layer.inputs.values() if other is not value]
            if merged := _merged(product, layer, others):
                # It takes the later place, where its residual has been computed.
                graph.layers[index] = merged
                break
        placed = graph.layers[index]
        if placed.op in ("conv2d", "gemm") and "activation" not in placed.args:
            open_products[placed.output] = placed


def _merged(product: Layer, follower: Layer, others: list[Value]) -> Layer | None:
    inputs = dict(product.inputs)
    args: dict[str, Any] = dict(product.args)
    if follower.op in ACTIVATIONS:
        args["activation"] = {follower.op: follower.args} if follower.args else follower.op
    elif follower.op not in ("add", "multiply"):
        return None
    elif (each := _per_channel(others[0], product.output)) is not None:
        if follower.op == "add":
            bias = inputs["bias"].data if "bias" in inputs else None
            inputs["bias"] = constant(each if bias is None else bias + each)
        elif "residual" in inputs:
            return None
        else:
            for operand, value in product.inputs.items():
                if operand != "x" and value.data is not None:
                    inputs[operand] = constant(value.data * each.reshape(-1, *[1] * (value.data.ndim - 1)))
    elif follower.op == "add" and others[0].shape == product.output.shape and "residual" not in inputs:
        inputs["residual"] = others[0]
    else:
        return None
    return Layer(product.name, product.op, inputs, follower.output, args)


def _per_channel(value: Value, result: Value) -> Array | None:
    """One number for each channel of `result`, if `value` is a finite constant that varies along no other axis."""
    if value.data is None or value.data.size != value.shape[1] or not np.isfinite(value.data).all():
        return None
    return np.broadcast_to(value.data.reshape(-1).astype(np.float64), result.shape[1])
