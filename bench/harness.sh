#!/usr/bin/env bash
# Times `tickgraph test` on 200 small scenarios, each with a shader of its own: with empty caches, then three times
# warm. Arguments go to `tickgraph test`. TICKGRAPH names a binary to time in place of this checkout's release build.
set -euo pipefail

tickgraph=${TICKGRAPH:-$(dirname -- "$(readlink -f -- "$0")")/../scripts/tickgraph}
folder=$(mktemp -d)
trap 'rm -rf -- "$folder"' EXIT

for ((n = 1; n <= 200; n++)); do
    cat >"$folder/$n.toml" <<TOML
tensors = { x = { shape = [256], range = {} }, y = { shape = [256] } }
sequences.main.ops = [{ dispatch = "scale" }]
steps = [{ run = "main", ticks = 2 }, { expect = "y", range = { step = $((2 * n)) } }]

[algorithms.scale]
bind = ["x", "y"]
glsl = '''
#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
void main() { y[gl_GlobalInvocationID.x] += $n * x[gl_GlobalInvocationID.x]; }
'''
TOML
done

export TICKGRAPH_CACHE=$folder/.cache MESA_SHADER_CACHE_DIR=$folder/.mesa
for state in cold warm warm warm; do
    echo "$state: $("$tickgraph" test "$folder" "$@" | tail -n 2 | paste -sd ' ')"
done
