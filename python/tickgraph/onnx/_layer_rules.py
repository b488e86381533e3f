"""The rules for nodes that sum or compare many elements: convolutions, matrix products, pools and reductions.

`pad` is always `[top, left, bottom, right]`, and the `w` of a `gemm` is always `[M, K]`.
"""

import math
from collections.abc import Sequence
from functools import partial

from tickgraph._dtypes import Array
from tickgraph.onnx._graph import Value, constant
from tickgraph.onnx._node import Node, Rule, Unsupported
from tickgraph.onnx._pointwise_rules import combine, scaled


def _images(node: Node) -> Value:
    x = node.input(0)
    if len(x.shape) != 4:
        raise Unsupported(f"its input has the shape {list(x.shape)}, but must be [N, C, H, W]")
    return x


def _numbers(node: Node, name: str, count: int, least: int) -> list[int]:
    values: list[int] = node.attributes.get(name, [least] * count)
    if len(values) != count or not all(least <= value < 2**31 for value in values):
        raise Unsupported(f"`{name}` is {values}, but must be {count} numbers from {least} to {2**31 - 1}")
    return values


def _padding(node: Node, image: Sequence[int], reach: Sequence[int], stride: Sequence[int]) -> list[int]:
    """`reach` is the size of the window with its dilation."""
    mode, pad = node.attributes.get("auto_pad", "NOTSET"), _numbers(node, "pads", 4, 0)
    if mode in ("NOTSET", ""):
        return pad
    if any(pad) or node.attributes.get("ceil_mode", 0):
        raise Unsupported(f"`auto_pad` is {mode}, which cannot go with `pads` or `ceil_mode`")
    if mode == "VALID":
        return pad
    if mode not in ("SAME_UPPER", "SAME_LOWER"):
        raise Unsupported(f"`auto_pad` is {mode}, but must be NOTSET, VALID, SAME_UPPER or SAME_LOWER")
    totals = [max((image[i] - 1) // stride[i] * stride[i] + reach[i] - image[i], 0) for i in range(2)]
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return less + more if mode == "SAME_UPPER" else more + less


def _convolution(node: Node) -> Value:
    x, w = _images(node), node.constant(1, "W")
    groups = node.attributes.get("group", 1)
    if w.ndim != 4 or w.size == 0 or w.shape[1] * groups != x.shape[1] or len(w) % groups:
        raise Unsupported(f"filters of {list(w.shape)} in {groups} groups do not fit an input of {list(x.shape)}")
    if node.attributes.get("kernel_shape", list(w.shape[2:])) != list(w.shape[2:]):
        raise Unsupported(f"`kernel_shape` is {node.attributes['kernel_shape']}, but the filters are {list(w.shape)}")
    stride, dilation = _numbers(node, "strides", 2, 1), _numbers(node, "dilations", 2, 1)
    reach = [dilation[i] * (w.shape[2 + i] - 1) + 1 for i in range(2)]
    pad = _padding(node, x.shape[2:], reach, stride)
    sides = [(pad[i] + x.shape[2 + i] + pad[2 + i] - reach[i]) // stride[i] + 1 for i in range(2)]
    inputs = {"x": x, "w": constant(w)}
    if node.optional(2) is not None:
        inputs["bias"] = constant(node.constant(2, "B"))
        if inputs["bias"].shape != (len(w),):
            raise Unsupported(f"its bias has the shape {list(inputs['bias'].shape)}, but must have [{len(w)}]")
    shape = [x.shape[0], len(w), *sides]
    return node.layer("conv2d", inputs, shape, pad=pad, stride=stride, dilation=dilation, groups=groups)


def _product(node: Node, x: Value, w: Array) -> Value:
    if len(x.shape) != 2 or w.ndim != 2 or x.shape[1] != w.shape[1]:
        raise Unsupported(f"it multiplies {list(x.shape)} by {list(w.T.shape)}, but these must be [N, K] and [K, M]")
    return node.layer("gemm", {"x": x, "w": constant(w)}, [x.shape[0], len(w)], flat=True, transposed=True)


def _gemm(node: Node) -> Value:
    x, w = node.input(0), node.constant(1, "B")
    if node.attributes.get("transA", 0):
        x = node.transpose(x, range(len(x.shape))[::-1])
    product = _product(node, x, w if node.attributes.get("transB", 0) else w.T)
    product = scaled(node, product, node.attributes.get("alpha", 1))
    addend, beta = node.optional(2), node.attributes.get("beta", 1)
    return product if addend is None or beta == 0 else combine(node, "add", product, scaled(node, addend, beta))


def _matrix_product(node: Node) -> Value:
    x = node.input(0)
    product = _product(node, node.reshape(x, [math.prod(x.shape[:-1]), x.shape[-1]]), node.constant(1, "B").T)
    return node.reshape(product, [*x.shape[:-1], product.shape[1]])


def _pool(op: str, node: Node) -> Value:
    x = _images(node)
    if _numbers(node, "dilations", 2, 1) != [1, 1]:
        raise Unsupported(f"`dilations` is {node.attributes['dilations']}, but must be [1, 1]")
    window, stride = _numbers(node, "kernel_shape", 2, 1), _numbers(node, "strides", 2, 1)
    pad = _padding(node, x.shape[2:], window, stride)
    if any(amount >= window[side % 2] for side, amount in enumerate(pad)):
        raise Unsupported(f"its padding is {pad}, but must be less than its window of {window}")
    # PyTorch writes such a pool for an adaptive one that changes nothing.
    if window == stride == [1, 1]:
        return x
    flags = {name: True for name in ("ceil_mode", "count_include_pad") if node.attributes.get(name, 0)}
    sides = []
    for i, side in enumerate(x.shape[2:]):
        room = pad[i] + side + pad[2 + i] - window[i] + (stride[i] - 1 if "ceil_mode" in flags else 0)
        # No window starts behind the image. ONNX's inference of shapes has that rule only from opset 22.
        sides.append(min(room, pad[i] + side - 1) // stride[i] + 1)
    return node.layer(op, {"x": x}, [*x.shape[:2], *sides], window=window, stride=stride, pad=pad, **flags)


def _pool_axes(op: str, node: Node, axes: Sequence[int], keeps_axes: bool) -> Value:
    """A global pool, with `axes` moved to where it has the image."""
    x = node.input(0)
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    order = [*kept, *axes]
    images = node.transpose(x, order)
    has_image = len(kept) == len(axes) == 2
    if not has_image:
        lengths = [x.shape[axis] for axis in kept] or [1]
        images = node.reshape(images, [lengths[0], math.prod(lengths[1:]), 1, math.prod(images.shape[len(kept) :])])
    pooled = node.layer(op, {"x": images}, [*images.shape[:2], 1, 1], output_size=1)
    if has_image and keeps_axes:
        # Unlike a reshape, this never takes a copy.
        return node.transpose(pooled, [order.index(axis) for axis in range(4)])
    shape = [1 if axis in axes else length for axis, length in enumerate(x.shape) if keeps_axes or axis in kept]
    return node.reshape(pooled, shape)


def _global_pool(op: str, node: Node) -> Value:
    return _pool_axes(op, node, range(2, len(node.input(0).shape)), keeps_axes=True)


def _reduce(op: str, node: Node) -> Value:
    rank = len(node.input(0).shape)
    axes = sorted({node.axis(axis, rank) for axis in node.setting("axes", 1, [])})
    if not axes and node.attributes.get("noop_with_empty_axes", 0):
        return node.input(0)
    return _pool_axes(op, node, axes or range(rank), bool(node.attributes.get("keepdims", 1)))


def _lrn(node: Node) -> Value:
    x = _images(node)
    if not 1 <= node.attributes["size"] < 2**31:
        raise Unsupported(f"`size` is {node.attributes['size']}, but must be from 1 to {2**31 - 1}")
    args = {"alpha": 1e-4, "beta": 0.75, "bias": 1.0} | node.attributes
    if not all(map(math.isfinite, args.values())) or args["alpha"] < 0 or args["bias"] <= 0:
        given = "`alpha`, `beta` and `bias` are {alpha:g}, {beta:g} and {bias:g}".format_map(args)
        raise Unsupported(f"{given}, but must be finite, with `alpha` at least 0 and `bias` above 0")
    return node.layer("lrn", {"x": x}, x.shape, **args)


_WINDOW = ("auto_pad", "dilations", "kernel_shape", "pads", "strides")
_REDUCTION = ("axes", "keepdims", "noop_with_empty_axes")

RULES = {
    "AveragePool": Rule(partial(_pool, "mean_pool"), (*_WINDOW, "ceil_mode", "count_include_pad")),
    "Conv": Rule(_convolution, (*_WINDOW, "group")),
    "Gemm": Rule(_gemm, ("alpha", "beta", "transA", "transB")),
    "GlobalAveragePool": Rule(partial(_global_pool, "mean_pool")),
    "GlobalMaxPool": Rule(partial(_global_pool, "max_pool")),
    "LRN": Rule(_lrn, ("alpha", "beta", "bias", "size")),
    "MatMul": Rule(_matrix_product),
    # `storage_order` matters only for the second output, which is refused.
    "MaxPool": Rule(partial(_pool, "max_pool"), (*_WINDOW, "ceil_mode", "storage_order")),
    "ReduceMax": Rule(partial(_reduce, "max_pool"), _REDUCTION),
    "ReduceMean": Rule(partial(_reduce, "mean_pool"), _REDUCTION),
}
