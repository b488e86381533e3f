"""Chooses the order in which each value's axes are stored, and lists the tensors and operations that follow from it.

A value may be stored in several orders, and its first is the one in which it was computed. A `transpose` layer only
changes how a tensor is read. Elements are moved when a reader cannot take any stored order, and for the graph's
outputs, which like its inputs are in the model's order.
"""

from typing import Any, Literal

import numpy as np

from tickgraph.onnx._graph import Graph, Layer, Shape, Value, constant
from tickgraph.onnx._program import Copy, Dispatch, FloatType, Names, Program, TensorSpec, rounded

Layout = Literal["nchw", "nhwc"]
# Axis `i` of the tensor is axis `order[i]` of the value.
Order = tuple[int, ...]

ORDERS: dict[str, Order] = {"nchw": (0, 1, 2, 3), "nhwc": (0, 2, 3, 1)}
_LAYOUTS = {order: name for name, order in ORDERS.items()}


def lay_out(graph: Graph, dtype: FloatType, layout: Layout) -> Program:
    """`layout` is the one that convolutions write, where nothing speaks for the other."""
    builder = _Builder(graph, dtype, ORDERS[layout])
    for layer in graph.layers:
        builder.add(layer)
    for name, value in graph.outputs.items():
        builder.add_output(name, value)
    return builder.program


def _plain(value: Value) -> Order:
    return tuple(range(len(value.shape)))


def _stored_shape(value: Value, order: Order) -> Shape:
    return tuple(value.shape[axis] for axis in order)


def _long_axes(value: Value, order: Order) -> list[int]:
    """Two orders that agree in these have the elements in the same places."""
    return [axis for axis in order if value.shape[axis] > 1]


class _Builder:
    def __init__(self, graph: Graph, dtype: FloatType, preferred: Order) -> None:
        self.program = Program(dtype)
        self.preferred = preferred
        self.outputs = set(graph.outputs.values())
        self.names = Names([*graph.inputs, *graph.outputs])
        self.stored: dict[Value, dict[Order, TensorSpec]] = {}
        for name, value in graph.inputs.items():
            tensor = self.program.inputs[name] = TensorSpec(name, value.shape)
            self.program.tensors.append(tensor)
            self.stored[value] = {_plain(value): tensor}

    def add(self, layer: Layer) -> None:
        match layer.op:
            case "conv2d":
                self._convolution(layer)
            case "gemm":
                self._product(layer)
            case "max_pool" | "mean_pool" | "lrn":
                order = self._image_order(layer.inputs["x"])
                self._dispatch(layer, order, layout=_LAYOUTS[order])
            case "softmax" | "log_softmax":
                self._dispatch(layer, _plain(layer.output))
            case "concat":
                order = self._shared_order(layer)
                self._dispatch(layer, order, axis=order.index(layer.args["axis"]))
            case "pad":
                self._pad(layer)
            case "transpose":
                axes = layer.args["axes"]
                forms = self.stored[layer.inputs["x"]].items()
                self.stored[layer.output] = {tuple(map(axes.index, order)): tensor for order, tensor in forms}
            case "reshape":
                source = self._row_major(layer.inputs["x"])
                self.stored[layer.output] = {_plain(layer.output): self._reshaped(source, layer.output.shape)}
            case _:
                self._dispatch(layer, self._shared_order(layer))

    def add_output(self, name: str, value: Value) -> None:
        tensor = self._in_order(value, _plain(value), name)
        if tensor.name != name and not self.program.is_scratch(tensor):
            # It is an input or another output already, and a tensor has one name.
            source, tensor = tensor, self._tensor(name, value.shape)
            self.program.ops.append(Copy(source, tensor))
        tensor.name = name
        self.program.outputs[name] = tensor

    def _convolution(self, layer: Layer) -> None:
        x = layer.inputs["x"]
        source = self._image_order(x)
        if 1 < layer.args["groups"] == x.shape[1] == layer.output.shape[1]:
            # The depthwise shader needs one layout for both.
            target = source
        else:
            target = ORDERS["nchw"] if layer.output in self.outputs else self.preferred
        orders = {name: _plain(layer.inputs[name]) for name in ("w", "bias") if name in layer.inputs} | {"x": source}
        self._dispatch(layer, target, orders, layout=_LAYOUTS[source], output_layout=_LAYOUTS[target])

    def _product(self, layer: Layer) -> None:
        """The weights are put in the order of the input, so that the input need not move."""
        x, w = layer.inputs["x"], layer.inputs["w"]
        order = next((order for order in self.stored.get(x, ()) if order[0] == 0), _plain(x))
        assert w.data is not None
        weights = constant(w.data.reshape(-1, *x.shape[1:]).transpose(order).reshape(w.shape))
        reordered = Layer(layer.name, layer.op, layer.inputs | {"w": weights}, layer.output, layer.args)
        self._dispatch(reordered, (0, 1), {"x": order, "bias": (0,)})

    def _pad(self, layer: Layer) -> None:
        """Joins constant blocks to the value, one axis at a time."""
        value = layer.inputs["x"]
        for axis, (before, after) in enumerate(zip(layer.args["before"], layer.args["after"], strict=True)):
            if not before and not after:
                continue
            outer, inner = value.shape[:axis], value.shape[axis + 1 :]
            first, last = (constant(np.full((*outer, n, *inner), layer.args["value"])) for n in (before, after))
            parts = [part for part in (first, value, last) if part.shape[axis]]
            value = Value((*outer, layer.output.shape[axis], *inner))
            operands = {f"x{index}": part for index, part in enumerate(parts)}
            self.add(Layer(layer.name, "concat", operands, value, {"inputs": len(parts), "axis": axis}))
        self.stored[layer.output] = self.stored[value]

    def _dispatch(self, layer: Layer, order: Order, orders: dict[str, Order] | None = None, **args: Any) -> None:
        """The result is stored in `order`, and so is each operand that `orders` does not list."""
        name = self.names.new(layer.name)
        bind = {
            operand: self._in_order(value, (orders or {}).get(operand, order), f"{name}_{operand}")
            for operand, value in layer.inputs.items()
        }
        bind["out"] = self._tensor(f"{name}_out", _stored_shape(layer.output, order))
        self.stored[layer.output] = {order: bind["out"]}
        self.program.ops.append(Dispatch(name, layer.op, bind, layer.args | args))

    def _image_order(self, value: Value) -> Order:
        return next((order for order in self.stored.get(value, ()) if order in _LAYOUTS), self.preferred)

    def _shared_order(self, layer: Layer) -> Order:
        """That of the first computed operand."""
        orders = (order for value in layer.inputs.values() if value.data is None for order in self.stored[value])
        return next(orders, _plain(layer.output))

    def _row_major(self, value: Value) -> TensorSpec:
        """A tensor of any shape that has the value's elements in the model's order."""
        return self._already_in(value, _plain(value)) or self._in_order(value, _plain(value), "")

    def _already_in(self, value: Value, order: Order) -> TensorSpec | None:
        forms = self.stored[value].items()
        return next((tensor for own, tensor in forms if _long_axes(value, own) == _long_axes(value, order)), None)

    def _in_order(self, value: Value, order: Order, name: str) -> TensorSpec:
        """The value with its axes in this order. `name` is for a constant that has no tensor yet."""
        forms = self.stored.setdefault(value, {})
        if order in forms:
            return forms[order]
        shape = _stored_shape(value, order)
        if value.data is not None:
            tensor = self._tensor(name, shape)
            tensor.data = rounded(f"the constant `{tensor.name}`", value.data.transpose(order), self.program.dtype)
        elif source := self._already_in(value, order):
            tensor = self._reshaped(source, shape)
        else:
            own, source = next(iter(forms.items()))
            step = self.names.new(f"{source.name}_transpose")
            tensor = self._tensor(f"{step}_out", shape)
            axes = [own.index(axis) for axis in order]
            self.program.ops.append(Dispatch(step, "transpose", {"x": source, "out": tensor}, {"axes": axes}))
        forms[order] = tensor
        return tensor

    def _reshaped(self, source: TensorSpec, shape: Shape) -> TensorSpec:
        """An operator checks the shapes of its inputs, so another shape takes a copy."""
        if source.shape == shape:
            return source
        target = self._tensor(f"{source.name}_reshaped", shape)
        self.program.ops.append(Copy(source, target))
        return target

    def _tensor(self, name: str, shape: Shape) -> TensorSpec:
        self.program.tensors.append(TensorSpec(self.names.new(name), shape))
        return self.program.tensors[-1]
