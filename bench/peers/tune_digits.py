"""Trains a small network on the labelled digits that scikit-learn ships, and measures what `tickgraph tune` gains.

    python bench/peers/tune_digits.py --out target/digits

It needs PyTorch with `onnxscript`, scikit-learn, and tickgraph with its extra `onnx`. The digits are split three ways: to
train on, to search on, and to report on. The network is exported, and tuned twice, with f32 and with f16 tensors, after
tickgraph's exact scores have been checked against PyTorch's. Times are those of `tune`: the sum of the device's times
for each operation alone.
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
import tuner
from sklearn.datasets import load_digits
from torch import nn

import tickgraph as tg
from tickgraph.onnx import Network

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
    model.cpu().eval().requires_grad_(False)


def exported(model: nn.Sequential, images: torch.Tensor) -> onnx.ModelProto:
    """Ends the program unless tickgraph's exact network gives PyTorch's scores for `images`, in both types."""
    program = torch.onnx.export(model, (images,), input_names=["images"], output_names=["scores"], verbose=False)
    proto: onnx.ModelProto = program.model_proto
    want = model(images).numpy()
    with tg.Manager() as gpu:
        for dtype in tuner.TYPES:
            error = np.abs(Network(gpu, proto, dtype=dtype)(images.numpy()) - want).max() / np.abs(want).max()
            # NaN fails too.
            if not error <= TOLERANCES[dtype]:
                sys.exit(f"the exact {dtype} network is off by {error:.1e} of the largest score")
    return proto


def print_table(reports: dict[str, tuner.Report]) -> None:
    """The loss is that of the held-out digits against exact f32, for the f16 network too."""

    def judge(point: tuner.Point) -> tuple[str, float]:
        accuracy = point["held_out"]["accuracy"]
        loss = reports["f32"]["front"][0]["held_out"]["accuracy"] - accuracy
        return f"{accuracy:10.2%}{100 * loss:13.2f}", loss

    tuner.print_table(reports, "digits", "accuracy  points lost", judge)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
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
    proto = exported(model, scored.images[: args.batch])
    print_table(tuner.tune(proto, scored.images.numpy(), scored.labels.numpy(), args.batch, args.out, args.options))


if __name__ == "__main__":
    main()
