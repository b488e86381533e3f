"""Times cuDNN and cuBLAS on the operands of the `conv` benchmark, and checks its results in float64.

The benchmark starts it in a folder of raw tensors, with the `Method` as arguments and its own times as input.
"""

import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.nn.functional import conv2d, max_pool2d

TYPES = {"f32": torch.float32, "f16": torch.float16}
LAYOUTS = {"NCHW": torch.contiguous_format, "NHWC": torch.channels_last}


@dataclass(frozen=True)
class Method:
    """Runs in one submission, submissions whose median counts, and seconds to warm up."""

    runs: int
    rounds: int
    warm_up: float


@dataclass(frozen=True)
class Case:
    """One form of one layer, as tickgraph ran it. Approximations have rate 2 and offset 1."""

    dtype: str
    layer: str
    form: str
    microseconds: float
    tolerance: float

    def load(self, name: str) -> torch.Tensor:
        data = bytearray(Path(f"{self.dtype}-{self.layer}-{name}").read_bytes())
        return torch.frombuffer(data, dtype=TYPES[self.dtype]).cuda()

    @property
    def kind(self) -> str:
        return self.layer.partition("=")[0]

    def sizes(self) -> list[int]:
        return [int(size) for size in self.layer.partition("=")[2].split(",")]

    def operands(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The axes of a convolution's input are N, C, H and W, whatever their order in memory."""
        x, w = self.load("x"), self.load("w")
        if self.kind == "gemm":
            rows, depth, columns = self.sizes()
            return x.view(rows, depth), w.view(columns, depth)
        images, channels, side, filters, window = self.sizes()[:5]
        w = w.view(filters, -1, window, window)
        if self.kind.endswith("nchw"):
            return x.view(images, channels, side, side), w
        return x.view(images, side, side, channels).permute(0, 3, 1, 2), w

    def operator(self) -> Callable[[torch.Tensor, torch.Tensor], torch.Tensor]:
        if self.kind == "gemm":
            return lambda x, w: x @ w.T
        _, channels, _, _, window, stride, pad = self.sizes()
        if self.kind.startswith("pool"):
            return lambda x, _: max_pool2d(x, window, stride, pad)
        groups = channels if self.kind == "depthwise" else 1
        return lambda x, w: conv2d(x, w, stride=stride, padding=pad, groups=groups)

    def peers(self) -> dict[str, torch.memory_format]:
        """The libraries to compare with, and the layout that each is given."""
        if self.kind == "gemm":
            return {"cuBLAS": torch.contiguous_format}
        library = "PyTorch" if self.kind.startswith("pool") else "cuDNN"
        return {f"{library} {name}": layout for name, layout in LAYOUTS.items()}


def reference(case: Case) -> torch.Tensor:
    """In the order of tickgraph's output."""
    x, w = case.operands()
    w = w.double()
    if case.form == "sampled":
        # An odd window does not rotate, so every odd element of a filter goes.
        w.flatten(1)[:, 1::2] = 0
        w *= 2
    with torch.backends.cudnn.flags(enabled=False):
        y = case.operator()(x.double(), w)
    if case.form in ("rows", "columns"):
        lines = y.movedim(2 if case.form == "rows" else 3, 0)
        for i in range(1, len(lines), 2):
            lines[i] = (lines[i - 1] + lines[i + 1]) / 2 if i + 1 < len(lines) else lines[i - 1]
    return y if case.kind in ("nchw", "pool-nchw", "gemm") else y.permute(0, 2, 3, 1)


def error(case: Case) -> float:
    """The largest difference from the reference, as a part of the largest output."""
    want = reference(case).flatten()
    return float((case.load(case.form).double() - want).abs().max() / want.abs().max())


def peer_microseconds(case: Case, layout: torch.memory_format, method: Method) -> float:
    """Replays a graph of many runs, so that no time in Python counts against the peer."""
    x, w = case.operands()
    operator = case.operator()
    x, w = x.contiguous(memory_format=layout), w.contiguous(memory_format=layout)
    for _ in range(3):
        operator(x, w)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(method.runs):
            operator(x, w)
    warm = time.perf_counter() + method.warm_up
    times: list[float] = []
    while len(times) < method.rounds:
        start = time.perf_counter()
        graph.replay()
        torch.cuda.synchronize()
        if start > warm:
            times.append((time.perf_counter() - start) * 1e6 / method.runs)
    return statistics.median(times)


def report(cases: list[Case], method: Method) -> None:
    """Prints the table for one type and one kind of layer."""
    layouts = cases[0].peers()
    ratios: dict[str, list[float]] = {name: [] for name in layouts}
    for exact in (case for case in cases if case.form == "exact"):
        cells = [f"{exact.dtype} {exact.layer:<34} {exact.microseconds:6.1f} µs"]
        for name, layout in layouts.items():
            theirs = peer_microseconds(exact, layout, method)
            ratios[name].append(exact.microseconds / theirs)
            cells.append(f"{name} {theirs:6.1f} ({ratios[name][-1]:.2f})")
        for case in cases:
            if case.layer == exact.layer and case != exact:
                cells.append(f"{case.form} {case.microseconds:5.1f} ({case.microseconds / exact.microseconds:.2f})")
        print(" | ".join(cells))
    for name, values in ratios.items():
        print(f"{cases[0].dtype} geometric mean: {statistics.geometric_mean(values):.2f} of the time of {name}")


def main() -> int:
    method = Method(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
    rows = [line.split() for line in sys.stdin]
    cases = [Case(dtype, layer, form, float(ours), float(tolerance)) for dtype, layer, form, ours, tolerance in rows]
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    print(f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    status = 0
    for dtype, kind in dict.fromkeys((case.dtype, case.kind) for case in cases):
        errors = {case: error(case) for case in cases if (case.dtype, case.kind) == (dtype, kind)}
        report(list(errors), method)
        print(f"{dtype} largest error: {max(errors.values()):.1e} of the largest output")
        for case, found in errors.items():
            # NaN fails too.
            if not found <= case.tolerance:
                print(f"wrong values: {case} is off by {found:.1e}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
