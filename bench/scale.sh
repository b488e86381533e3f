#!/usr/bin/env bash
# Times `tickgraph check` and `tickgraph plan` on scenarios of several shapes, at 10,000 and 100,000 operations, and
# checks each plan's levels. Growth in proportion shows as a ratio near 10, and one above 20 makes the exit status 1.
# Arguments pick shapes. SIZES gives two other sizes, which moves that bound to twice their ratio, and
# TICKGRAPH names a binary to time in place of this checkout's release build.
set -euo pipefail

here=$(dirname -- "$(readlink -f -- "$0")")
tickgraph=${TICKGRAPH:-$here/../scripts/tickgraph}
read -r small large <<<"${SIZES:-10000 100000}"
folder=$(mktemp -d)
trap 'rm -rf -- "$folder"' EXIT
cp -- "$here/../shaders/add_one.comp" "$folder"
export TICKGRAPH_CACHE=$folder/.cache

# Prints the line $2 for each number below $1, with the number in place of @, and the one before it in place of ^.
each() {
    local i line
    for ((i = 0; i < $1; i++)); do
        line=${2//@/$i}
        echo "${line//^/$((i - 1))}"
    done
}

one_algorithm() {
    echo 'tensors.a.shape = [64]'
    echo 'algorithms.add = { shader = "add_one.comp", bind = ["a"] }'
}

main() {
    echo 'steps = [{ run = "main" }]'
    echo 'sequences.main.ops = ['
    cat
    echo ']'
}

# Each shape prints a scenario of $1 operations, and sets the number of levels that its plan must have.

chain() {
    one_algorithm
    each "$1" '{ dispatch = "add" },' | main
    levels=$1
}

independent() {
    each "$1" 'tensors.t@.shape = [64]'
    each "$1" 'algorithms.a@ = { shader = "add_one.comp", bind = ["t@"] }'
    each "$1" '{ dispatch = "a@" },' | main
    levels=1
}

# Each output takes its shape from the one before.
operators() {
    echo 'tensors.t-1.shape = [64]'
    each "$1" 'tensors.t@ = {}'
    each "$1" 'algorithms.a@ = { op = "relu", bind = { x = "t^", out = "t@" } }'
    each "$1" '{ dispatch = "a@" },' | main
    levels=$1
}

# Each is after the one before, and they are asked for in reverse.
sequences() {
    one_algorithm
    echo 'sequences.s-1 = {}'
    each "$1" 'sequences.s@ = { ops = [{ dispatch = "add" }], after = "s^" }'
    echo 'steps = [{ run = ['
    each "$1" '"s@",' | tac
    echo '] }]'
    levels=$1
}

# Many runs of one sequence, after many runs of another.
runs() {
    one_algorithm
    echo 'sequences = { a.ops = [{ dispatch = "add" }], b = { ops = [{ dispatch = "add" }], after = "a" } }'
    echo 'steps = [{ run = ['
    each $(($1 / 2)) '"b", "a",'
    echo '] }]'
    levels=$(($1 / 2 * 2))
}

steps() {
    one_algorithm
    echo 'sequences.main.ops = [{ dispatch = "add" }]'
    each "$1" $'[[steps]]\nrun = "main"'
    levels=$1
}

# Writes to views of one tensor from last to first, then as many reads of the whole.
views() {
    echo "tensors = { a.shape = [$(($1 / 2))], b.shape = [$(($1 / 2))] }"
    {
        each $(($1 / 2)) '{ fill = { tensor = "a", offset = @, len = 1 }, value = 1 },' | tac
        each $(($1 / 2)) '{ copy = "a", to = "b" },'
    } | main
    levels=$(($1 / 2 + 1))
}

# Prints the seconds that a command takes.
timed() {
    local start=$EPOCHREALTIME
    "$tickgraph" "$@" >"$folder/output"
    awk -v start="$start" -v end="$EPOCHREALTIME" 'BEGIN { print end - start }'
}

(($#)) || set -- chain independent operators sequences runs steps views
chain 1 >"$folder/s.toml"
timed check "$folder/s.toml" >/dev/null
printf '%-12s %-6s %10s %10s %6s\n' shape '' "$small" "$large" ratio
status=0
for shape in "$@"; do
    checks=() plans=()
    for size in "$small" "$large"; do
        "$shape" "$size" >"$folder/s.toml"
        checks+=("$(timed check "$folder/s.toml")")
        grep -q '^ok ' "$folder/output"
        plans+=("$(timed plan "$folder/s.toml")")
        found=$(awk '/^  level / { n++ } /^  levels / { n += $4 - $2 + 1 } END { print n }' "$folder/output")
        if ((found != levels)); then
            echo "$shape at $size has $found levels, not $levels" >&2
            exit 1
        fi
    done
    printf '%s\n' "$shape check ${checks[*]}" "$shape plan ${plans[*]}" |
        awk -v small="$small" -v large="$large" '
            { steep = $4 / $3 > 2 * large / small; failed += steep }
            { printf "%-12s %-6s %9.3fs %9.3fs %6.1f%s\n", $1, $2, $3, $4, $4 / $3, steep ? "  too steep" : "" }
            END { exit failed > 0 }' || status=1
done
exit "$status"
