"""Turns an ONNX graph into layers, and computes every node that needs only constants and shapes.

A refused node does not end the work. ONNX infers the shapes of its results where it can, so that later nodes are checked
too, and one message lists them all. Nodes that no output depends on are left out unchecked.
"""

from collections import defaultdict
from typing import Any

import numpy as np
import onnx
from onnx import helper, shape_inference
from onnx.reference import ReferenceEvaluator

from tickgraph._errors import UsageError
from tickgraph.onnx import _layer_rules, _pointwise_rules, _shape_rules
from tickgraph.onnx._graph import Graph, Shape, Value, constant
from tickgraph.onnx._model import STANDARD_DOMAINS, array_of, opset_of, true_inputs
from tickgraph.onnx._node import Node, Unsupported

RULES = _layer_rules.RULES | _pointwise_rules.RULES | _shape_rules.RULES

# What exporters compute shapes and weights with. None is random, and none has a graph of its own.
CONSTANT_TYPES = frozenset(
    """Abs Add Cast CastLike Ceil Clip Concat Constant ConstantOfShape Div Equal Expand Flatten Floor Gather Greater
    Identity Less Max Min Mod Mul Neg Not Pow Range Reciprocal ReduceProd Reshape Shape Size Slice Split Sqrt Squeeze
    Sub Sum Tile Transpose Unsqueeze Where""".split()  # noqa: SIM905
)
# The input of which a node needs only the shape or the type.
_UNREAD_INPUT = {"Shape": 0, "Size": 0, "CastLike": 1}
# Inference needs the values of shapes and axes, and would only be slowed by weights.
_MOST_INFERRED_FROM = 64


def translate(model: onnx.ModelProto, shapes: dict[str, Shape]) -> Graph:
    """The layers of the model for inputs of these shapes."""
    graph = Graph({name: Value(shape) for name, shape in shapes.items()})
    nodes, needed = _needed_nodes(model.graph)
    translator = _Translator(model, graph, needed)
    refused: dict[tuple[str, str], list[str]] = defaultdict(list)
    for node in nodes:
        try:
            translator.add(node)
        except Unsupported as reason:
            refused[_type_of(node), str(reason)].append(f"`{_name_of(node)}`")
    if refused:
        count = sum(map(len, refused.values()))
        lines = [f"  {kind} {', '.join(names)}: {reason}" for (kind, reason), names in refused.items()]
        raise UsageError("\n".join([f"{count} of the model's nodes cannot be imported:", *lines]))
    for output in model.graph.output:
        value = translator.values.get(output.name)
        if value is None or value.data is not None:
            raise UsageError(f"the output `{output.name}` is not computed from the model's inputs")
        graph.outputs[output.name] = value
    return graph


def _name_of(node: onnx.NodeProto) -> str:
    return str(node.name or next(filter(None, node.output)))


def _type_of(node: onnx.NodeProto) -> str:
    return str(node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}")


def _needed_nodes(graph: onnx.GraphProto) -> tuple[list[onnx.NodeProto], set[str]]:
    """The nodes that the outputs depend on, and the names of all that is read."""
    needed = {output.name for output in graph.output}
    nodes = []
    for node in reversed(graph.node):
        if any(name and name in needed for name in node.output):
            nodes.append(node)
            needed.update(filter(None, node.input))
    return nodes[::-1], needed


def _attribute(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _fixed_shape(kind: onnx.TypeProto | None) -> Shape | None:
    if kind is None or not kind.tensor_type.HasField("shape"):
        return None
    axes = kind.tensor_type.shape.dim
    # Inference gives a negative length for a window that is larger than its image.
    is_fixed = all(axis.HasField("dim_value") and axis.dim_value >= 0 for axis in axes)
    return tuple(axis.dim_value for axis in axes) if is_fixed else None


class _Translator:
    """`values` has `None` for a result of a refused node whose shape is unknown, and for all that follows from one."""

    def __init__(self, model: onnx.ModelProto, graph: Graph, needed: set[str]) -> None:
        self.graph = graph
        self.needed = needed
        self.opset = opset_of(model)
        self.values: dict[str, Value | None] = dict(graph.inputs)
        # All that depends on the elements of an input, whether or not its shape is known.
        self.computed = set(graph.inputs)
        self.types: dict[str, int] = {entry.name: entry.type.tensor_type.elem_type for entry in true_inputs(model)}
        for tensor in model.graph.initializer:
            if tensor.name in needed:
                self.values[tensor.name] = constant(array_of(tensor))
                self.types[tensor.name] = tensor.data_type

    def add(self, node: onnx.NodeProto) -> None:
        inputs, kind = list(filter(None, node.input)), _type_of(node)
        self._declare(node, inputs)
        read = [name for index, name in enumerate(node.input) if name and index != _UNREAD_INPUT.get(kind)]
        if is_computed := not self.computed.isdisjoint(read):
            self.computed.update(node.output)
        if any(self.values[name] is None for name in inputs):
            if is_computed or kind not in CONSTANT_TYPES:
                self._check_form(node)
            return
        known = {name: value for name in inputs if (value := self.values[name]) is not None}
        is_constant = all(known[name].data is not None for name in read)
        if is_constant and kind in CONSTANT_TYPES:
            self._evaluate(node, known, self._infer(node, known))
            return
        if kind in RULES or (node.domain in STANDARD_DOMAINS and onnx.defs.has(kind, self.opset)):
            inferred = self._infer(node, known)
        else:
            inferred = {}
        # These stand in for the results, should the node be refused.
        for name, result in inferred.items():
            shape = _fixed_shape(result)
            if name and shape is not None and not is_constant:
                self.values[name] = Value(shape)
                self.types[name] = result.tensor_type.elem_type
        self._check_form(node)
        if is_constant:
            raise Unsupported("all its inputs are constant")
        first = node.output[0]
        attributes = {attribute.name: _attribute(attribute) for attribute in node.attribute}
        operands = [known.get(name) for name in node.input]
        view = Node(_name_of(node), self.opset, operands, attributes, _fixed_shape(inferred.get(first)), [])
        self.values[first] = RULES[kind].translate(view)
        self.types.setdefault(first, self.types[inputs[0]])
        self.graph.layers += view.layers

    def _declare(self, node: onnx.NodeProto, inputs: list[str]) -> None:
        for name in [*inputs, *node.output]:
            if not isinstance(name, str):
                raise UsageError(f"the node `{_name_of(node)}` uses the name {name!r}, which is not UTF-8 text")
        for name in inputs:
            if name not in self.values:
                raise UsageError(f"the node `{_name_of(node)}` reads `{name}`, which nothing before it defines")
        for name in filter(None, node.output):
            if name in self.values:
                raise UsageError(f"the node `{_name_of(node)}` writes `{name}`, which is already defined")
            self.values[name] = None

    def _check_form(self, node: onnx.NodeProto) -> None:
        """The checks that need no shapes."""
        kind = _type_of(node)
        if kind not in RULES:
            raise Unsupported("it is supported only on constants" if kind in CONSTANT_TYPES else "it is not supported")
        for attribute in node.attribute:
            if attribute.name not in RULES[kind].attributes:
                raise Unsupported(f"its attribute `{attribute.name}` is not supported")
            if attribute.ref_attr_name:
                raise Unsupported(f"its attribute `{attribute.name}` refers to a function's, but it is in no function")
        # Before opset 14, it is the further outputs of a batch norm that mean training, whether or not they are read.
        if any(name in self.needed or (name and kind == "BatchNormalization") for name in node.output[1:]):
            raise Unsupported("only its first output is supported")

    def _infer(self, node: onnx.NodeProto, inputs: dict[str, Value]) -> dict[str, onnx.TypeProto]:
        """Checks the node against ONNX's definition, and gives the types of its results."""
        types = {name: helper.make_tensor_type_proto(self.types[name], value.shape) for name, value in inputs.items()}
        data = {
            name: onnx.numpy_helper.from_array(value.data, name)
            for name, value in inputs.items()
            if value.data is not None and value.data.size <= _MOST_INFERRED_FROM
        }
        if not onnx.defs.has(node.op_type, self.opset):
            raise Unsupported(f"opset {self.opset} has no such node")
        schema, opsets = onnx.defs.get_schema(node.op_type, self.opset), [helper.make_opsetid("", self.opset)]
        try:
            # A node that leaves an input out is looked up under the empty name.
            return shape_inference.infer_node_outputs(schema, node, {"": onnx.TypeProto()} | types, data, None, opsets)
        except (onnx.checker.ValidationError, shape_inference.InferenceError, ValueError, RuntimeError) as error:
            if node.op_type not in RULES and node.op_type not in CONSTANT_TYPES:
                return {}
            shapes = ", ".join(str(list(value.shape)) for value in inputs.values())
            fault = f"it is invalid for inputs of {shapes}" if inputs else "it is invalid"
            raise Unsupported(f"{fault}: {' '.join(str(error).split())}") from error

    def _evaluate(self, node: onnx.NodeProto, inputs: dict[str, Value], inferred: dict[str, onnx.TypeProto]) -> None:
        # Before opset 13 the evaluator takes these nodes' axes one at a time, which is wrong unless they ascend.
        if node.op_type in ("Squeeze", "Unsqueeze"):
            data, shape = inputs[node.input[0]].data, _fixed_shape(inferred.get(node.output[0]))
            if data is not None and shape is not None:
                self.values[node.output[0]] = constant(data.reshape(shape))
                self.types[node.output[0]] = self.types[node.input[0]]
                return
        arrays = {}
        for name, value in inputs.items():
            # One zero, repeated, has a shape and a type and takes no memory.
            zeros = np.broadcast_to(np.zeros((), helper.tensor_dtype_to_np_dtype(self.types[name])), value.shape)
            arrays[name] = zeros if value.data is None else value.data
        # Given a node alone, the evaluator would take it for one of the newest opset.
        sources, targets = ([*map(helper.make_empty_tensor_value_info, names)] for names in (arrays, node.output))
        graph = helper.make_graph([node], "constant", sources, targets)
        # It knows the standard domain by only one of its names.
        graph.node[0].domain = ""
        try:
            results: Any = ReferenceEvaluator(graph, opsets={"": self.opset}).run(None, arrays)
            for name, result in zip(node.output, results, strict=True):
                array = np.asarray(result)
                self.types[name] = helper.np_dtype_to_tensor_dtype(array.dtype)
                self.values[name] = constant(array)
        # The evaluator passes on whatever NumPy raises.
        except Exception as error:
            raise Unsupported(f"its constant result cannot be computed: {error}") from error
