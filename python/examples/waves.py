"""Plots a wave that passes two slits. Usage: waves.py [OUT.png]. With no path, it opens a window."""

import sys

import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import NDArray

import tickgraph as tg

SIDE = 192
# The square of the cells that a wave crosses in a tick. Above 0.5, the scheme is unstable.
COURANT = 0.25
TICKS_PER_PICTURE = 100

# The leapfrog scheme. The next heights replace those of the tick before.
STEP = tg.Shader.glsl("""#version 450
layout(local_size_x = 8, local_size_y = 8) in;
layout(binding = 0, r32f) uniform image2D now;
layout(binding = 1, r32f) uniform image2D before;
layout(binding = 2, r8ui) uniform uimage2D walls;
layout(push_constant) uniform Knobs { float courant; };

float height(ivec2 at) { return imageLoad(now, clamp(at, ivec2(0), imageSize(now) - 1)).x; }

void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID), x = ivec2(1, 0), y = ivec2(0, 1);
    if (any(greaterThanEqual(at, imageSize(now)))) return;
    float curvature = height(at - x) + height(at + x) + height(at - y) + height(at + y) - 4.0 * height(at);
    float next = 2.0 * height(at) - imageLoad(before, at).x + courant * curvature;
    imageStore(before, at, vec4(imageLoad(walls, at).x == 0 ? next : 0.0));
}""")


def scene() -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
    """A train of ripples at rest by the left edge, and a wall with two slits."""
    rows, columns = np.indices((SIDE, SIDE))
    heights = np.cos(columns * 2 * np.pi / 12) * np.exp(-((columns / 22) ** 2))
    in_slit = abs(abs(rows - SIDE // 2) - 20) < 5
    return heights.astype(np.float32), ((abs(columns - 64) < 2) & ~in_slit).astype(np.uint8)


def simulate(gpu: tg.Manager, pictures: int) -> list[NDArray[np.float32]]:
    heights, walls = scene()
    now, before = gpu.image(heights), gpu.image(heights)
    advance = gpu.algorithm(STEP, {"now": now, "before": before, "walls": gpu.image(walls)}, push={"courant": COURANT})
    step = gpu.sequence([advance, tg.swap(now, before)])
    frames = []
    for _ in range(pictures):
        step.eval(ticks=TICKS_PER_PICTURE)
        frames.append(now.numpy())
    return frames


def main() -> None:
    frames = simulate(tg.Manager(), pictures=3)
    figure, panels = plt.subplots(1, len(frames), figsize=(10, 3.6), layout="constrained")
    colours = plt.get_cmap("RdBu_r").with_extremes(bad="black")
    for number, (panel, frame) in enumerate(zip(panels, frames, strict=True), 1):
        panel.imshow(np.ma.masked_array(frame, scene()[1] != 0), cmap=colours, vmin=-0.5, vmax=0.5)
        panel.set(title=f"tick {number * TICKS_PER_PICTURE}", xticks=[], yticks=[])
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1])
    else:
        plt.show()


if __name__ == "__main__":
    main()
