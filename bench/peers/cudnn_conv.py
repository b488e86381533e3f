"""Times cuDNN on the operands of the `conv` benchmark, and checks that benchmark's results in float64.

The benchmark starts it in a folder of raw tensors, with the `Method` as arguments and its own times as input.
"""

import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.nn.functional import conv2d

TYPES = {"f32": torch.float32, "f16": torch.float16}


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

    def operands(self) -> tuple[torch.Tensor, torch.Tensor, int, int]:
        images, channels, side, filters, window, stride, pad = map(int, self.layer.split(","))
        x = self.load("x").view(images, channels, side, side)
        return x, self.load("w").view(filters, channels, window, window), stride, pad


def reference(case: Case) -> torch.Tensor:
    x, w, stride, pad = case.operands()
    w = w.double()
    if case.form == "sampled":
        # An odd window does not rotate, so every odd element of a filter goes.
        w.flatten(1)[:, 1::2] = 0
        w *= 2
    with torch.backends.cudnn.flags(enabled=False):
        y = conv2d(x.double(), w, stride=stride, padding=pad)
    if case.form in ("rows", "columns"):
        lines = y.movedim(2 if case.form == "rows" else 3, 0)
        for i in range(1, len(lines), 2):
            lines[i] = (lines[i - 1] + lines[i + 1]) / 2 if i + 1 < len(lines) else lines[i - 1]
    return y


def error(case: Case) -> float:
    """The largest difference from the reference, as a part of the largest output."""
    want = reference(case).flatten()
    return float((case.load(case.form).double() - want).abs().max() / want.abs().max())


def cudnn_microseconds(case: Case, layout: torch.memory_format, method: Method) -> float:
    """Replays a graph of many convolutions, so that no time in Python counts against cuDNN."""
    x, w, stride, pad = case.operands()
    x, w = x.contiguous(memory_format=layout), w.contiguous(memory_format=layout)
    for _ in range(3):
        conv2d(x, w, stride=stride, padding=pad)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(method.runs):
            conv2d(x, w, stride=stride, padding=pad)
    warm = time.perf_counter() + method.warm_up
    times: list[float] = []
    while len(times) < method.rounds:
        start = time.perf_counter()
        graph.replay()
        torch.cuda.synchronize()
        if start > warm:
            times.append((time.perf_counter() - start) * 1e6 / method.runs)
    return statistics.median(times)


def report(cases: list[Case], layouts: dict[str, torch.memory_format], method: Method) -> None:
    """Prints the table for one type."""
    ratios: dict[str, list[float]] = {name: [] for name in layouts}
    for exact in (case for case in cases if case.form == "exact"):
        cells = [f"{exact.dtype} {exact.layer:<22} {exact.microseconds:6.1f} µs"]
        for name, layout in layouts.items():
            theirs = cudnn_microseconds(exact, layout, method)
            ratios[name].append(exact.microseconds / theirs)
            cells.append(f"cuDNN {name} {theirs:6.1f} ({ratios[name][-1]:.2f})")
        for case in cases:
            if case.layer == exact.layer and case != exact:
                cells.append(f"{case.form} {case.microseconds:5.1f} ({case.microseconds / exact.microseconds:.2f})")
        print(" | ".join(cells))
    for name, values in ratios.items():
        print(f"{cases[0].dtype} geometric mean: {statistics.geometric_mean(values):.2f} of cuDNN's time in {name}")


def main() -> int:
    method = Method(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
    rows = [line.split() for line in sys.stdin]
    cases = [Case(dtype, layer, form, float(ours), float(tolerance)) for dtype, layer, form, ours, tolerance in rows]
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    print(f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    nchw = {"NCHW": torch.contiguous_format}
    status = 0
    for dtype, layouts in {"f32": nchw, "f16": nchw | {"NHWC": torch.channels_last}}.items():
        errors = {case: error(case) for case in cases if case.dtype == dtype}
        report(list(errors), layouts, method)
        print(f"{dtype} largest error: {max(errors.values()):.1e} of the largest output")
        for case, found in errors.items():
            # NaN fails too.
            if not found <= case.tolerance:
                print(f"wrong values: {case} is off by {found:.1e}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
