"""Times the imported ResNet-18 beside PyTorch's forms of it, and checks all their results in float64.

    PYTHONPATH=python/examples python bench/peers/resnet18_speed.py

It needs PyTorch, and tickgraph with its extra `onnx`. PyTorch runs as a CUDA graph with TF32 off, in either layout, and
either plain or fused. Fused has batch norm folded, and uses cuDNN's kernels for convolution, bias, add and ReLU. A time
is the median wall time of a pass, with no transfers. The contestants take turns. tickgraph always starts from NCHW
images, while PyTorch is given them in its own layout.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from resnet18_onnx import BLOCKS, SIDE, read_weights, resnet18
from torch.nn import functional

import tickgraph as tg
from tickgraph.onnx import Network

FloatType = Literal["f32", "f16"]
Layout = Literal["nchw", "nhwc"]
Weights = Mapping[str, NDArray[Any]]

CASES: dict[str, tuple[FloatType, int]] = {"f32-32": ("f32", 32), "f16-1": ("f16", 1), "f16-32": ("f16", 32)}
TYPES = {"f32": torch.float32, "f16": torch.float16}
LAYOUTS: dict[Layout, torch.memory_format] = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}
# Of the largest logit.
TOLERANCES = {"f32": 1e-4, "f16": 1e-2}
EPSILON = 1e-5


class TorchNetwork:
    """ResNet-18 in one of PyTorch's forms."""

    def __init__(self, weights: Weights, device: str, dtype: torch.dtype, layout: Layout, is_fused: bool) -> None:
        self.is_fused = is_fused
        state = {name: torch.tensor(array, dtype=torch.float64) for name, array in weights.items()}
        if is_fused:
            for conv in [name.removesuffix(".weight") for name, array in weights.items() if array.ndim == 4]:
                norm = norm_of(conv)
                scale = state[f"{norm}.weight"] / (state[f"{norm}.running_var"] + EPSILON).sqrt()
                state[f"{conv}.weight"] *= scale[:, None, None, None]
                state[f"{conv}.bias"] = state[f"{norm}.bias"] - state[f"{norm}.running_mean"] * scale
            # A shortcut's bias goes to the kernel that adds it, which saves a pass.
            for block in BLOCKS:
                state[f"{block}.conv2.bias"] += state.pop(f"{block}.downsample.0.bias", 0)
        self.state = {
            name: value.to(device, dtype, memory_format=LAYOUTS[layout] if value.ndim == 4 else torch.preserve_format)
            for name, value in state.items()
        }

    def convolve(self, x: torch.Tensor, conv: str, stride: int) -> torch.Tensor:
        w = self.state[f"{conv}.weight"]
        y = functional.conv2d(x, w, self.state.get(f"{conv}.bias"), stride, w.shape[2] // 2)
        if self.is_fused:
            return y
        keys = ("running_mean", "running_var", "weight", "bias")
        mean, variance, gamma, beta = (self.state[f"{norm_of(conv)}.{key}"] for key in keys)
        return functional.batch_norm(y, mean, variance, gamma, beta, eps=EPSILON)

    def layer(self, x: torch.Tensor, conv: str, stride: int, residual: torch.Tensor | None = None) -> torch.Tensor:
        if not (self.is_fused and x.is_cuda):
            y = self.convolve(x, conv, stride)
            return (y if residual is None else y.add_(residual)).relu_()
        w, bias = self.state[f"{conv}.weight"], self.state[f"{conv}.bias"]
        geometry = ([stride] * 2, [w.shape[2] // 2] * 2, [1, 1], 1)
        if residual is None:
            return torch.cudnn_convolution_relu(x, w, bias, *geometry)
        return torch.cudnn_convolution_add_relu(x, w, residual, 1, bias, *geometry)

    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        x = functional.max_pool2d(self.layer(images, "conv1", 2), 3, 2, 1)
        for block in BLOCKS:
            stride = 2 if f"{block}.downsample.0.weight" in self.state else 1
            shortcut = self.convolve(x, f"{block}.downsample.0", stride) if stride == 2 else x
            x = self.layer(self.layer(x, f"{block}.conv1", stride), f"{block}.conv2", 1, shortcut)
        return functional.linear(x.mean((2, 3)), self.state["fc.weight"], self.state["fc.bias"])


def norm_of(conv: str) -> str:
    return conv.replace("conv", "bn").replace("downsample.0", "downsample.1")


@dataclass(frozen=True)
class Contestant:
    """`run` does that many passes and waits for them. `logits` gives the result of the last."""

    run: Callable[[int], None]
    logits: Callable[[], NDArray[Any]]


def ours(gpu: tg.Manager, model: onnx.ModelProto, images: NDArray[Any], dtype: FloatType, layout: Layout) -> Contestant:
    network = Network(gpu, model, batch=len(images), dtype=dtype, layout=layout)
    network.inputs["images"].write(images)
    return Contestant(lambda passes: network.forward.eval(ticks=passes), network.outputs["logits"].numpy)


class Replayed:
    """A network as a CUDA graph, so that no time in Python counts against it. On the CPU it is simply called."""

    def __init__(self, network: TorchNetwork, images: torch.Tensor) -> None:
        # A graph does not keep the tensors that it reads alive.
        self.network = network
        self.images = images
        self.graph = None
        # This lets cuDNN choose its kernels, which it cannot do during a capture.
        self.result = network(images)
        if images.is_cuda:
            torch.cuda.synchronize()
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.result = network(images)

    def run(self, passes: int) -> None:
        for _ in range(passes):
            if self.graph is None:
                self.result = self.network(self.images)
            else:
                self.graph.replay()
        if self.graph is not None:
            torch.cuda.synchronize()

    def logits(self) -> NDArray[Any]:
        return np.asarray(self.result.cpu())


def microseconds(contestants: dict[str, Contestant], passes: int, rounds: int, warm_up: float) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for contestant in contestants.values():
        contestant.run(passes)
    warm = time.perf_counter() + warm_up
    while min(map(len, times.values())) < rounds:
        for name, contestant in contestants.items():
            start = time.perf_counter()
            contestant.run(passes)
            if start >= warm:
                times[name].append((time.perf_counter() - start) * 1e6 / passes)
    return {name: statistics.median(values) for name, values in times.items()}


def compare(gpu: tg.Manager, weights: Weights, dtype: FloatType, batch: int, args: argparse.Namespace) -> bool:
    """Prints the table of one case, and says whether all results are right."""
    images = np.random.default_rng(0).standard_normal((batch, 3, SIDE, SIDE), np.float32)
    device, model = args.torch_device, resnet18(weights)
    exact = TorchNetwork(weights, device, torch.float64, "nchw", is_fused=False)
    want = np.asarray(exact(torch.tensor(images, dtype=torch.float64, device=device)).cpu())
    contestants = {}
    for layout, memory_format in LAYOUTS.items():
        contestants[f"tickgraph {layout}"] = ours(gpu, model, images, dtype, layout)
        given = torch.tensor(images).to(device, TYPES[dtype], memory_format=memory_format)
        for form in "plain", "fused":
            peer = Replayed(TorchNetwork(weights, device, TYPES[dtype], layout, form == "fused"), given)
            contestants[f"PyTorch {layout} {form}"] = Contestant(peer.run, peer.logits)
    times = microseconds(contestants, args.passes, args.rounds, args.warm_up)
    best = min(value for name, value in times.items() if name.startswith("PyTorch"))
    print(f"\n{f'{dtype}, batch {batch}':<22}{'µs':>12}  of PyTorch's best     error")
    are_right = True
    for name, contestant in sorted(contestants.items()):
        error = np.abs(contestant.logits() - want).max() / np.abs(want).max()
        # NaN fails too.
        is_right = bool(error <= TOLERANCES[dtype])
        print(f"{name:<22}{times[name]:12.1f}{times[name] / best:19.2f}{error:10.1e}{'' if is_right else '  WRONG'}")
        are_right &= is_right
    return are_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--weights", type=Path, help="a copy of the model's model.safetensors (default: download it)")
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES), help="by type and batch")
    parser.add_argument("--passes", type=int, default=50, help="the passes between two waits")
    parser.add_argument("--rounds", type=int, default=15, help="the timings whose median counts")
    parser.add_argument("--warm-up", type=float, default=1, help="in seconds")
    parser.add_argument("--torch-device", choices=["cuda", "cpu"], default="cuda", help="cpu only tries the script out")
    args = parser.parse_args()
    if min(args.passes, args.rounds) < 1:
        parser.error(f"--passes and --rounds are {args.passes} and {args.rounds}, and must be at least 1")
    if args.torch_device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no CUDA device")
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    weights = read_weights(args.weights)
    with tg.Manager() as gpu:
        print(f"{gpu.device.name}; PyTorch {torch.__version__} on {args.torch_device}")
        results = [compare(gpu, weights, *CASES[case], args) for case in args.cases]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
