"""Gives another batch size to a graph whose model fixes one.

Such a model has its size in the constants of its reshapes, so it is translated at that size first. The first axis of
every computed value is then scaled, which is right only if no layer mixes the rows of a batch. That is checked.
"""

from tickgraph._errors import UsageError
from tickgraph.onnx._graph import Graph, Layer
from tickgraph.onnx._model import size_fault


def change_batch(graph: Graph, batch: int) -> None:
    sizes = sorted({value.shape[0] for value in graph.inputs.values()})
    if len(sizes) != 1:
        raise UsageError(f"the batch cannot be {batch}, because the inputs have the fixed first axes {sizes}")
    [own] = sizes
    if own == batch:
        return
    if mixing := dict.fromkeys(f"`{layer.name}`" for layer in graph.layers if not _keeps_rows_apart(layer, own)):
        raise UsageError(
            f"the batch cannot be {batch}, because these nodes need the model's {own}: {', '.join(mixing)}"
        )
    for name, value in [*graph.inputs.items(), *((layer.name, layer.output) for layer in graph.layers)]:
        value.shape = (value.shape[0] // own * batch, *value.shape[1:])
        if fault := size_fault(value.shape):
            raise UsageError(f"with a batch of {batch}, `{name}` {fault}")


def _keeps_rows_apart(layer: Layer, batch: int) -> bool:
    rows = layer.output.shape[0]
    if layer.op == "reshape":
        return rows % batch == 0
    if layer.op == "transpose" and layer.args["axes"][0] != 0:
        return False
    for operand, value in layer.inputs.items():
        if value.data is None:
            fits = value.shape[0] == rows
        else:
            fits = operand in ("w", "bias") or (operand == "b" and value.shape[0] == 1)
        if not fits:
            return False
    return True
