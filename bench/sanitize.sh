#!/usr/bin/env bash
# Times some kinds of shader with and without --sanitize, and makes the exit status 1 if any takes over 20 times as long.
# A tick's time is the difference between a long run and a short one, so that compiling is left out. It is the time of
# the processor, which suits lavapipe and a busy machine. Arguments pick kinds. TICKS gives the ticks of the long run,
# and TICKGRAPH names a binary to time in place of this checkout's release build.
set -euo pipefail

here=$(dirname -- "$(readlink -f -- "$0")")
tickgraph=${TICKGRAPH:-$here/../scripts/tickgraph}
ticks=${TICKS:-50}
folder=$(mktemp -d)
trap 'rm -rf -- "$folder"' EXIT
export TICKGRAPH_CACHE=$folder/.cache

# Each kind prints the tensors `x` and `y`, and the algorithm `k`.

shader() {
    echo 'tensors = { x = { shape = [1048576], fill = 1 }, y.shape = [1048576] }'
    echo "algorithms.k = { bind = ['x', 'y'], workgroups = [$1], glsl = '''
#version 450
layout(local_size_x = 256) in;
layout(binding = 0) buffer X { $2 x[]; };
layout(binding = 1) buffer Y { $2 y[]; };
$3''' }"
}

operator() {
    echo "tensors = { $1 }"
    echo "algorithms.k = { $2 }"
}

in_place() { shader 4096 float 'void main() { y[gl_GlobalInvocationID.x] += x[gl_GlobalInvocationID.x]; }'; }
vectors() { shader 1024 vec4 'void main() { y[gl_GlobalInvocationID.x] += x[gl_GlobalInvocationID.x]; }'; }
stencil() {
    shader 4096 float 'void main() {
        uint i = gl_GlobalInvocationID.x, last = 1048575;
        y[i] = x[i - 1 & last] + x[i + 1 & last] + x[i - 1024 & last] + x[i + 1024 & last] - 4 * x[i];
    }'
}
image() {
    echo 'tensors = { x = { shape = [1024, 1024], image = "2d", fill = 1 }, y = { shape = [1024, 1024], image = "2d" } }'
    echo "algorithms.k = { bind = ['x', 'y'], glsl = '''
#version 450
layout(local_size_x = 16, local_size_y = 16) in;
layout(binding = 0, r32f) uniform image2D x;
layout(binding = 1, r32f) uniform image2D y;
void main() { ivec2 at = ivec2(gl_GlobalInvocationID); imageStore(y, at, imageLoad(y, at) + imageLoad(x, at)); }''' }"
}
addresses() {
    echo 'tensors = { x = { shape = [1048576], fill = 1 }, y.shape = [1048576] }'
    echo "algorithms.k = { push = { x = 'x', y = 'y' }, workgroups = [4096], glsl = '''
#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 256) in;
layout(buffer_reference) buffer Floats { float at[]; };
layout(push_constant) uniform Pointers { Floats x; Floats y; };
void main() { y.at[gl_GlobalInvocationID.x] += x.at[gl_GlobalInvocationID.x]; }''' }"
}
sum() { operator 'x = { shape = [1048576], fill = 1 }, y = {}' 'op = "sum", bind = ["x", "y"]'; }
scan() { operator 'x = { shape = [1048576], fill = 1 }, y = {}' 'op = "scan", bind = ["x", "y"]'; }
sort() { operator 'x = { shape = [65536], random = { seed = 1, uniform = [0, 1] } }' 'op = "sort", bind = ["x"]'; }
gemm() { operator 'x = { shape = [256, 256], fill = 1 }, y = {}' 'op = "gemm", bind = ["x", "x", "y"]'; }
conv2d() {
    operator 'x = { shape = [2, 32, 32, 32], fill = 1 }, w = { shape = [32, 32, 3, 3], fill = 1 }, y = {}' \
        'op = "conv2d", bind = ["x", "w", "y"]'
}

# Prints the processor's seconds for $1 ticks.
timed() {
    local TIMEFORMAT='%U %S'
    { time "$tickgraph" run "$folder/s.toml" --set "ticks=$1" "${@:2}" 2>&3; } 3>&2 2>"$folder/time"
    awk '{ print $1 + $2 }' "$folder/time"
}

# Prints the milliseconds of a tick.
tick() {
    local short long
    timed 2 "$@" >/dev/null
    short=$(timed 2 "$@")
    long=$(timed $((ticks + 2)) "$@")
    awk -v short="$short" -v long="$long" -v ticks="$ticks" 'BEGIN { print 1000 * (long - short) / ticks }'
}

shopt -s inherit_errexit
(($#)) || set -- in_place vectors stencil image addresses sum scan sort gemm conv2d
printf '%-10s %10s %12s %6s\n' kind plain sanitized ratio
status=0
for kind in "$@"; do
    {
        echo 'params.ticks = 1'
        echo 'sequences.main.ops = [{ dispatch = "k" }]'
        echo "steps = [{ run = 'main', ticks = '\$ticks' }]"
        "$kind"
    } >"$folder/s.toml"
    plain=$(tick)
    sanitized=$(tick --sanitize)
    awk -v kind="$kind" -v plain="$plain" -v sanitized="$sanitized" 'BEGIN {
        ratio = sanitized / plain
        printf "%-10s %7.2f ms %9.2f ms %6.1f%s\n", kind, plain, sanitized, ratio, (ratio > 20 ? "  too slow" : "")
        exit ratio > 20
    }' || status=1
done
exit "$status"
