"""Tunes the imported ResNet-18 on crops of sample photos, and reports its gain and its agreement with the exact network.

    PYTHONPATH=python/examples python bench/peers/resnet18_agreement.py --out target/agreement

It needs Pillow, tickgraph with its extra `onnx`, and scikit-image for its photos unless you give others. Agreement is the
share of crops that get the same first class as from the exact f32 network. It is not accuracy, since the crops have no
labels. Half are held out from the search, but they come from the same photos, so they say little of other photos. Times
are those of `tune`: the sum of the device's times for each operation alone.
"""

import argparse
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import tuner
from numpy.typing import NDArray
from PIL import Image
from resnet18_onnx import SIDE, normalised, read_weights, resnet18

import tickgraph as tg
from tickgraph.onnx import Network

# Those of everyday things that scikit-image's wheel holds.
PHOTOS = ["astronaut.png", "camera.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg"]


def sample_photos() -> list[Path]:
    spec = find_spec("skimage")
    if spec is None or spec.origin is None:
        raise FileNotFoundError("install scikit-image, or give --photos")
    return [Path(spec.origin).parent / "data" / name for name in PHOTOS]


def crops(paths: list[Path], count: int) -> NDArray[np.float32]:
    """Seeded squares of half to all of a photo's shorter side, half of them mirrored. The photos take turns."""
    rng = np.random.default_rng(0)
    photos = [Image.open(path).convert("RGB") for path in paths]
    squares = []
    for index in range(count):
        photo = photos[index % len(photos)]
        side = rng.uniform(0.5, 1) * min(photo.size)
        left, top = (rng.uniform(0, length - side) for length in photo.size)
        square = np.asarray(photo.resize((SIDE, SIDE), Image.Resampling.BICUBIC, (left, top, left + side, top + side)))
        squares.append(square[:, ::-1] if rng.random() < 0.5 else square)
    return normalised(np.stack(squares))


def print_table(reports: dict[str, tuner.Report]) -> None:
    """The labels are the exact f32 network's classes, so what the tuner calls accuracy is agreement."""

    def judge(point: tuner.Point) -> tuple[str, float]:
        held_out = point["held_out"]["accuracy"]
        return f"{point['accuracy']:11.2%}{held_out:10.2%}", 1 - held_out

    tuner.print_table(reports, "crops", "agreement  held out", judge)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="the folder for scenarios, choices and plots")
    parser.add_argument("--weights", type=Path, help="a copy of the model's model.safetensors (default: download it)")
    parser.add_argument("--photos", type=Path, nargs="+", help="the photos to crop (default: scikit-image's)")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--batches", type=int, default=16)
    parser.add_argument("options", nargs="*", help="further options for `tune`, after --")
    args = parser.parse_args()
    if min(args.batch, args.batches) < 1 or args.batch * args.batches < 2:
        parser.error(f"there are {args.batches} batches of {args.batch} crops, but at least 2 crops are needed")
    try:
        images = crops(args.photos or sample_photos(), args.batch * args.batches)
    except OSError as error:
        parser.error(f"cannot read the photos: {error}")

    model = resnet18(read_weights(args.weights))
    with tg.Manager() as gpu:
        exact = Network(gpu, model, batch=args.batch)
        labels = np.concatenate([exact(batch).argmax(1) for batch in np.split(images, args.batches)])
    print(f"{len(images)} crops, in {len(set(labels))} classes by the exact network")
    print_table(tuner.tune(model, images, labels, args.batch, args.out, args.options))


if __name__ == "__main__":
    main()
