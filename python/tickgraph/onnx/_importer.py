"""The stages of an import, in order. It needs no device, and does not change the model that it is given."""

import operator
from collections.abc import Iterable, Mapping

import numpy as np

from tickgraph._errors import UsageError
from tickgraph.onnx._batch import change_batch
from tickgraph.onnx._channels_first import put_channels_first
from tickgraph.onnx._folding import fold
from tickgraph.onnx._graph import MOST_ELEMENTS
from tickgraph.onnx._layouts import ORDERS, Layout, lay_out
from tickgraph.onnx._model import Model, input_shapes, read_model
from tickgraph.onnx._program import NUMPY_TYPES, FloatType, Program
from tickgraph.onnx._translation import translate

Shapes = Mapping[str, Iterable[int]]


def import_model(
    source: Model, batch: int | None, dtype: FloatType, shapes: Shapes | None, layout: Layout | None
) -> Program:
    if batch is not None and not 1 <= (batch := operator.index(batch)) <= MOST_ELEMENTS:
        raise UsageError(f"the batch is {batch}, but must be from 1 to {MOST_ELEMENTS}")
    if dtype not in NUMPY_TYPES:
        raise UsageError(f"the type is {dtype!r}, but must be 'f32' or 'f16'")
    if layout is not None and layout not in ORDERS:
        raise UsageError(f"the layout is {layout!r}, but must be 'nchw' or 'nhwc'")
    model = read_model(source)
    fixed, takes_batch = input_shapes(model, batch or 1, shapes or {})
    # Infinities and NaN among the constants are the model's own, and reach its outputs as they would anywhere.
    with np.errstate(all="ignore"):
        graph = translate(model, fixed)
        graph.drop_unused_layers()
        if batch is not None and not takes_batch:
            change_batch(graph, batch)
        put_channels_first(graph)
        fold(graph)
    # The register kernel writes only NHWC, and reads it without a pass that packs it.
    return lay_out(graph, dtype, layout or "nhwc")
