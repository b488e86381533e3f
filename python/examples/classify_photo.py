"""Prints the likeliest ImageNet classes of a photo, by an imported ResNet-18.

    python classify_photo.py photo.jpg

It needs tickgraph's extra `onnx`, Pillow and huggingface_hub. The first run downloads 47 MB of weights.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image, ImageOps
from resnet18_onnx import SIDE, normalised, read_weights, resnet18

import tickgraph as tg
from tickgraph.onnx import Network

# The share of the photo's shorter side that the network's authors keep.
CROP = 0.95
# timm's repository has no names for the classes. This one has them, in the same order.
NAMES_REPOSITORY = "microsoft/resnet-50"


def centre_of(path: Path) -> NDArray[np.uint8]:
    with Image.open(path) as photo:
        upright = ImageOps.exif_transpose(photo).convert("RGB")
    return np.asarray(ImageOps.fit(upright, (SIDE, SIDE), Image.Resampling.BICUBIC, bleed=(1 - CROP) / 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--dtype", choices=["f32", "f16"], default="f32")
    args = parser.parse_args()
    try:
        pixels = centre_of(args.photo)
    except OSError as error:
        parser.error(f"cannot read the photo: {error}")
    names = json.loads(Path(hf_hub_download(NAMES_REPOSITORY, "config.json")).read_bytes())["id2label"]

    with tg.Manager() as gpu:
        network = Network(gpu, resnet18(read_weights()), dtype=args.dtype)
        [logits] = network(normalised(pixels[None])).astype(np.float64)

    odds = np.exp(logits - logits.max())
    for index in np.argsort(-odds)[:5]:
        print(f"{odds[index] / odds.sum():6.1%}  {names[str(index)]}")


if __name__ == "__main__":
    main()
