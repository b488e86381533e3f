"""Trains a small network on the labelled digits that scikit-learn ships, and measures what `tickgraph tune` gains.

    python bench/peers/tune_digits.py --tickgraph target/release/tickgraph --out target/digits

It needs PyTorch and scikit-learn. The digits are split three ways: to train on, to search on, and to report on. The
network is tuned twice, with f32 and with f16 tensors, after tickgraph's exact scores have been checked against
PyTorch's. Times are those of `tune`: the sum of the device's times for each operation alone.
"""

import argparse
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import torch
import tuner
from sklearn.datasets import load_digits
from torch import nn

TYPES = {"f32": torch.float32, "f16": torch.float16}
# Of the largest score.
TOLERANCES = {"f32": 1e-4, "f16": 1e-2}
CLASSES = 10
# The digits that are not trained on. Half of them are held out from the search.
MOST_SCORED = 1024


@dataclass(frozen=True)
class Digits:
    """Images of shape [N, 1, side, side], and their classes."""

    images: torch.Tensor
    labels: torch.Tensor


def split_digits(side: int, scored: int) -> tuple[Digits, Digits]:
    """The digits to train on and those to score, shuffled, and enlarged from 8 pixels a side."""
    digits = load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32).unsqueeze(1) / 16
    order = torch.randperm(len(images))
    images = nn.functional.interpolate(images[order], size=side, mode="bilinear")
    labels = torch.tensor(digits.target)[order]
    return Digits(images[MOST_SCORED:], labels[MOST_SCORED:]), Digits(images[:scored], labels[:scored])


def network(side: int, channels: int) -> nn.Sequential:
    """Two stages of two convolutions and a pool, and then a dense layer."""
    layers: list[nn.Module] = []
    for before, after in [(1, channels), (channels, 2 * channels)]:
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.ReLU()]
        layers += [nn.Conv2d(after, after, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(2 * channels * (side // 4) ** 2, CLASSES))


def train(model: nn.Sequential, digits: Digits, epochs: int) -> None:
    """Leaves the model on the CPU, where its reference scores are computed in full f32."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model.to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for _ in range(epochs):
        for rows in torch.randperm(len(digits.labels)).split(32):
            optimizer.zero_grad()
            scores = model(digits.images[rows].to(device))
            nn.functional.cross_entropy(scores, digits.labels[rows].to(device)).backward()
            optimizer.step()
    model.cpu().requires_grad_(False)


class Scenario:
    """The text of a scenario as it is put together, whose data files go to a folder."""

    def __init__(self, folder: Path, dtype: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.dtype = dtype
        self.tensors: list[str] = []
        self.algorithms: dict[str, str] = {}
        self.steps: list[str] = []

    def file(self, name: str, values: torch.Tensor) -> str:
        """Writes the values, and gives the key that reads them."""
        values.to(TYPES[self.dtype]).contiguous().numpy().tofile(self.folder / f"{name}.bin")
        return f'file = "{name}.bin"'

    def constant(self, name: str, values: torch.Tensor) -> str:
        shape = list(values.shape)
        self.tensors.append(f'{name} = {{ dtype = "{self.dtype}", shape = {shape}, {self.file(name, values)} }}')
        return name

    def output(self, name: str) -> str:
        self.tensors.append(f"{name} = {{}}")
        return name

    def operator(self, name: str, op: str, bind: list[str], args: str = "") -> None:
        self.algorithms[name] = f'{{ op = "{op}", bind = {json.dumps(bind)}, args = {{{args}}} }}'

    def add_layer(self, index: int, layer: nn.Module, x: str) -> str:
        """Gives the tensor that holds the layer's result."""
        out = x
        if isinstance(layer, nn.Conv2d):
            out = self.output(f"features_{index}")
            self.operator(f"conv_{index}", "conv2d", [x, self.constant(f"w_{index}", layer.weight), out], "pad = 1")
        elif isinstance(layer, nn.Linear):
            out = self.output("scores")
            self.operator("dense", "gemm", [x, self.constant(f"w_{index}", layer.weight.T), out])
        elif isinstance(layer, nn.MaxPool2d):
            out = self.output(f"pooled_{index}")
            self.operator(f"pool_{index}", "max_pool", [x, out], "window = 2")
        elif isinstance(layer, nn.ReLU):
            self.operator(f"relu_{index}", "relu", [x, x])
        if isinstance(layer, nn.Conv2d | nn.Linear):
            self.operator(f"bias_{index}", "add", [out, self.constant(f"b_{index}", layer.bias), out])
        return out

    def save(self) -> Path:
        ops = ", ".join(f'{{ dispatch = "{name}" }}' for name in self.algorithms)
        lines = ["steps = [", *self.steps, "]", f"sequences.forward.ops = [{ops}]", "[tensors]", *self.tensors]
        lines += ["[algorithms]", *(f"{name} = {table}" for name, table in self.algorithms.items())]
        path = self.folder / "digits.toml"
        path.write_text("\n".join(lines) + "\n")
        return path


def write_scenario(folder: Path, dtype: str, model: nn.Sequential, digits: Digits, batch: int) -> Path:
    """A scenario that classifies the digits batch by batch, and expects PyTorch's scores."""
    scenario = Scenario(folder, dtype)
    scenario.tensors.append(f'labels = {{ dtype = "i32", data = {digits.labels.tolist()} }}')
    x = scenario.constant("images", digits.images[:batch])
    for index, layer in enumerate(model):
        x = scenario.add_layer(index, layer, x)
    for index, images in enumerate(digits.images.split(batch)):
        scores = model(images)
        atol = TOLERANCES[dtype] * float(scores.abs().max())
        scenario.steps += [
            f'{{ write = "images", {scenario.file(f"images_{index}", images)} }},',
            '{ run = "forward" },',
            f'{{ expect = "scores", {scenario.file(f"scores_{index}", scores)}, atol = {atol} }},',
        ]
    return scenario.save()


def tune(tickgraph: str, scenario: Path, options: list[str]) -> tuner.Report:
    """Checks the exact network, and gives the tuner's report."""
    subprocess.run([tickgraph, "run", scenario], check=True)
    return tuner.tune([tickgraph], scenario, "scores", options)


def print_table(reports: dict[str, tuner.Report]) -> None:
    """The loss is that of the held-out digits against exact f32, for the f16 network too."""

    def judge(point: tuner.Point) -> tuple[str, float]:
        accuracy = point["held_out"]["accuracy"]
        loss = reports["f32"]["front"][0]["held_out"]["accuracy"] - accuracy
        return f"{accuracy:10.2%}{100 * loss:13.2f}", loss

    tuner.print_table(reports, "digits", "accuracy  points lost", judge)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tickgraph", default="tickgraph", help="the binary")
    parser.add_argument("--out", type=Path, required=True, help="the folder for scenarios, choices and plots")
    parser.add_argument("--side", type=int, default=32, help="the side of an enlarged digit, in pixels")
    parser.add_argument("--channels", type=int, default=64, help="the channels of the first stage")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--batches", type=int, default=4)
    parser.add_argument("options", nargs="*", help="further options for `tune`, after --")
    args = parser.parse_args()
    for name, least in [("side", 4), ("channels", 1), ("epochs", 1), ("batch", 1), ("batches", 1)]:
        if getattr(args, name) < least:
            parser.error(f"--{name} is {getattr(args, name)}, and must be at least {least}")
    if args.batch * args.batches > MOST_SCORED:
        parser.error(f"the batches hold {args.batch * args.batches} digits; the limit is {MOST_SCORED}")

    torch.manual_seed(0)
    training, scored = split_digits(args.side, args.batch * args.batches)
    model = network(args.side, args.channels)
    train(model, training, args.epochs)
    scenarios = {dtype: write_scenario(args.out / dtype, dtype, model, scored, args.batch) for dtype in TYPES}
    print_table({dtype: tune(args.tickgraph, path, args.options) for dtype, path in scenarios.items()})


if __name__ == "__main__":
    main()
