"""The rules for nodes that move elements and change none: reshaping, transposing, joining and padding."""

from tickgraph.onnx._graph import Value
from tickgraph.onnx._node import Node, Rule, Unsupported

# The operator's limit.
_MOST_JOINED = 16


def _reshape(node: Node) -> Value:
    if node.inferred is None:
        raise Unsupported("the shape of its result is not constant")
    return node.reshape(node.input(0), node.inferred)


def _transpose(node: Node) -> Value:
    x = node.input(0)
    every = list(range(len(x.shape)))
    axes = node.attributes.get("perm", every[::-1])
    if sorted(axes) != every:
        raise Unsupported(f"`perm` is {axes}, but must be an order of {every}")
    return node.transpose(x, axes)


def _concat(node: Node) -> Value:
    parts = [node.input(index) for index in range(len(node.inputs))]
    axis = node.axis(node.attributes["axis"], len(parts[0].shape))
    if len({(len(part.shape), part.shape[:axis], part.shape[axis + 1 :]) for part in parts}) > 1:
        raise Unsupported(f"the shapes {[list(part.shape) for part in parts]} must differ only in axis {axis}")
    parts = [part for part in parts if part.shape[axis]]
    while len(parts) > 1:
        first, rest = parts[:_MOST_JOINED], parts[_MOST_JOINED:]
        shape = list(first[0].shape)
        shape[axis] = sum(part.shape[axis] for part in first)
        operands = {f"x{index}": part for index, part in enumerate(first)}
        parts = [node.layer("concat", operands, shape, inputs=len(first), axis=axis), *rest]
    return parts[0]


def _pad(node: Node) -> Value:
    x = node.input(0)
    rank = len(x.shape)
    pads = node.setting("pads", 1, [])
    axes = [node.axis(axis, rank) for axis in node.setting("axes", 3, list(range(rank)))]
    if not len(pads) == 2 * len(axes) == 2 * len(set(axes)) or min(pads, default=0) < 0:
        raise Unsupported(f"`pads` is {pads}, but must be two numbers of at least 0 for each of the axes {axes}")
    if not any(pads):
        return x
    if (mode := node.attributes.get("mode", "constant")) != "constant":
        raise Unsupported(f"`mode` is {mode}, but must be constant")
    before, after = [0] * rank, [0] * rank
    for index, axis in enumerate(axes):
        before[axis], after[axis] = pads[index], pads[len(axes) + index]
    shape = [sum(lengths) for lengths in zip(before, x.shape, after, strict=True)]
    return node.layer("pad", {"x": x}, shape, before=before, after=after, value=node.number("value", 2, 0))


RULES = {
    "Concat": Rule(_concat, ("axis",)),
    "Flatten": Rule(_reshape, ("axis",)),
    "Pad": Rule(_pad, ("mode", "pads", "value")),
    "Reshape": Rule(_reshape, ("allowzero",)),
    "Squeeze": Rule(_reshape, ("axes",)),
    "Transpose": Rule(_transpose, ("perm",)),
    "Unsqueeze": Rule(_reshape, ("axes",)),
}
