"""Builds the ONNX graph of timm's ResNet-18 from its published weights, with no need for PyTorch.

    python resnet18_onnx.py resnet18.onnx

The input `images` is [N, 3, 224, 224], as `normalised` gives it, and the output `logits` is [N, 1000].
"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

REPOSITORY = "timm/resnet18.a1_in1k"
SIDE = 224
# Those of ImageNet's colours, with which the network was trained.
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
BLOCKS = [f"layer{stage}.{block}" for stage in range(1, 5) for block in range(2)]


def read_weights(path: Path | None = None) -> dict[str, NDArray[Any]]:
    """From a copy of the repository's `model.safetensors`, or else from the Hugging Face Hub."""
    if path is not None:
        return load_file(path)
    from huggingface_hub import hf_hub_download

    return load_file(hf_hub_download(REPOSITORY, "model.safetensors"))


def normalised(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    """RGB images of [N, H, W, 3], as the network takes them."""
    return np.ascontiguousarray(((pixels / 255 - MEAN) / DEVIATION).transpose(0, 3, 1, 2), np.float32)


def resnet18(weights: Mapping[str, NDArray[Any]]) -> onnx.ModelProto:
    nodes = []

    def node(kind: str, name: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def convolve(x: str, conv: str, norm: str, stride: int) -> str:
        pad = weights[f"{conv}.weight"].shape[2] // 2
        x = node("Conv", conv, x, f"{conv}.weight", strides=[stride] * 2, pads=[pad] * 4)
        statistics = [f"{norm}.{key}" for key in ("weight", "bias", "running_mean", "running_var")]
        return node("BatchNormalization", norm, x, *statistics)

    x = node("Relu", "act1", convolve("images", "conv1", "bn1", 2))
    x = node("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in BLOCKS:
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = node("Relu", f"{block}.act1", convolve(x, f"{block}.conv1", f"{block}.bn1", stride))
        y = convolve(y, f"{block}.conv2", f"{block}.bn2", 1)
        if stride == 2:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = node("Relu", f"{block}.act2", node("Add", f"{block}.add", y, x))
    x = node("Flatten", "flatten", node("GlobalAveragePool", "global_pool", x))
    node("Gemm", "logits", x, "fc.weight", "fc.bias", transB=1)

    images = helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, ["N", 3, SIDE, SIDE])
    logits = helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["N", len(weights["fc.bias"])])
    used = {name for it in nodes for name in it.input}
    constants = [numpy_helper.from_array(array, name) for name, array in weights.items() if name in used]
    graph = helper.make_graph(nodes, "resnet18", [images], [logits], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, help="the .onnx file to write")
    args = parser.parse_args()
    onnx.save(resnet18(read_weights()), args.out)
