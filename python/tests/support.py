"""Shaders and helpers that several test files share."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import tickgraph as tg

ROOT = Path(__file__).resolve().parents[2]

ADD = tg.Shader.glsl("""#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Values { float values[]; };
layout(push_constant) uniform Knobs { float amount; };
void main() { uint i = gl_GlobalInvocationID.x; if (i < values.length()) values[i] += amount; }""")

BLUR_GLSL = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Signal { float signal[]; };
layout(binding = 1) buffer Blurred { float blurred[]; };
layout(push_constant) uniform Knobs { float side; };
void main() {
    uint i = gl_GlobalInvocationID.x, n = signal.length();
    if (i < n) blurred[i] = side * (signal[(i + n - 1) % n] + signal[(i + 1) % n]) + (1.0 - 2.0 * side) * signal[i];
}"""


def blur_wgsl(declaration="@group(0) @binding(2) var<uniform> side: f32;", side="side"):
    return f"""@group(0) @binding(0) var<storage, read> signal: array<f32>;
@group(0) @binding(1) var<storage, read_write> blurred: array<f32>;
{declaration}
@compute @workgroup_size(64)
fn blur(@builtin(global_invocation_id) id: vec3u) {{
    let i = id.x;
    let n = arrayLength(&signal);
    if i < n {{ blurred[i] = {side} * (signal[(i + n - 1) % n] + signal[(i + 1) % n]) + (1 - 2 * {side}) * signal[i]; }}
}}"""


def blurred(signal, side, rounds=1):
    values = np.asarray(signal, "f8")
    for _ in range(rounds):
        values = side * (np.roll(values, 1) + np.roll(values, -1)) + (1 - 2 * side) * values
    return values


BALLS = tg.Shader.glsl("""#version 450
struct Spring { float rest; uint other; };
struct Ball { float mass; vec3 speed; Spring spring; mat3 turn; };
layout(binding = 0) buffer Balls { Ball balls[]; };
void main() {
    uint i = gl_WorkGroupID.x;
    balls[i].speed = balls[i].turn * balls[i].speed * balls[i].mass;
    balls[i].spring.other += 1;
}""")


def gate(gpu):
    """A sequence whose run goes on until the host writes 1 to an array, that array, and a tensor that the run writes.

    A software driver ends a loop after 65,535 rounds, so many dispatches wait one after another.
    """
    if gpu.device.kind != "CPU":
        pytest.skip("a GPU may never see what the host writes during a run")
    flag = gpu.zeros(1, "u4", memory="host")
    opening = flag.map()
    shader = tg.Shader.glsl("""#version 450
    layout(binding = 0) coherent volatile buffer Flag { uint flag; };
    layout(binding = 1) buffer Rounds { uint rounds; };
    void main() { for (int i = 0; i < 60000 && flag == 0; i++) rounds += 1; }""")
    rounds = gpu.zeros(1, "u4")
    wait = gpu.algorithm(shader, [flag, rounds], workgroups=512)
    return gpu.sequence(tg.repeat(1000, wait)), opening, rounds


def run_python(code):
    """Runs `code` in a process of its own, so that a crash or a hang fails only one test."""
    prelude = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\nimport numpy as np, tickgraph as tg\n"
    command = [sys.executable, "-P", "-c", prelude + textwrap.dedent(code)]
    return subprocess.run(command, check=False, capture_output=True, text=True, timeout=120)
