#!/usr/bin/env bash
# Times a sweep of Circles whose runs share a world, beside the same runs one after another in one process
# (--together 1), on one device and with warm caches. Each run saves its agents. Arguments go to `tickgraph sweep`.
# TICKGRAPH names a binary to time in place of this checkout's release build. RUNS, TICKS and ROUNDS change the size.
set -euo pipefail

root=$(dirname -- "$(readlink -f -- "$0")")/..
tickgraph=${TICKGRAPH:-$root/scripts/tickgraph}
runs=${RUNS:-256} ticks=${TICKS:-200} rounds=${ROUNDS:-5}
options=("$@")
folder=$(mktemp -d)
trap 'rm -rf -- "$folder"' EXIT
export TICKGRAPH_CACHE=$folder/.cache TICKGRAPH_DEVICE=${TICKGRAPH_DEVICE:-0}

# sweep NAME SEEDS TOGETHER DETERMINISTIC: adds a line to NAME.times, with the seconds of work and of opening the device.
sweep() {
    rm -rf -- "${folder:?}/$1"
    "$tickgraph" sweep "$root/scenarios/circles.toml" --seeds "$2" --together "$3" --set "deterministic=$4" \
        --set "ticks=$ticks" --scalar 'met[0]' --out "$folder/$1" --stats "$folder/$1.json" "${options[@]}" \
        >"$folder/log" 2>&1 || { cat "$folder/log" >&2; exit 1; }
    echo "$(stat_of "$1" seconds) $(stat_of "$1" opening_seconds)" >>"$folder/$1.times"
}

stat_of() { sed -n "s/^  \"$2\": \([^,]*\),\?\$/\1/p" "$folder/$1.json"; }

median() { cut -d ' ' -f "$2" "$folder/$1.times" | sort -g | sed -n "$(((rounds + 1) / 2))p"; }

# A deterministic grid gives the same bits. Otherwise sums have no fixed order, and the model magnifies that in a few
# runs, so 9 in 10 must count their neighbours to within 1%. Two seeds differ by about 8%.
check() {
    if [[ $1 == true ]]; then
        diff "$folder"/{shared,serial}/results.csv >&2
        diff -rq "$folder"/{shared,serial}/runs >&2
    else
        paste -d , "$folder"/{shared,serial}/results.csv | awk -F , -v runs="$runs" '
            NR > 1 && ($4 - $9) ^ 2 <= (0.01 * $9) ^ 2 { agreeing++ }
            END { if (agreeing < 0.9 * runs) { print "only " agreeing " runs agree" >"/dev/stderr"; exit 1 } }'
    fi
}

echo "$runs runs of 1,000 agents and $ticks steps; medians of $rounds rounds, in ms, without opening the device"
for deterministic in true false; do
    sweep warming "$runs" "$runs" "$deterministic"
    sweep warming 8 1 "$deterministic"
    rm -f "$folder"/*.times
    for ((round = 0; round < rounds; round++)); do
        sweep serial "$runs" 1 "$deterministic"
        sweep shared "$runs" "$runs" "$deterministic"
        check "$deterministic"
        sweep single 1 1 "$deterministic"
        sweep twice "$((2 * runs))" "$runs" "$deterministic"
    done
    echo "deterministic=$deterministic on $(sed -n 's/^ *"name": "\(.*\)".*/\1/p' "$folder/shared.json")"
    awk -v serial="$(median serial 1)" -v shared="$(median shared 1)" -v single="$(median single 1)" \
        -v twice="$(median twice 1)" -v opening="$(median shared 2)" -v serial_dispatches="$(stat_of serial dispatches)" \
        -v shared_dispatches="$(stat_of shared dispatches)" 'BEGIN {
        printf "  one after another %9.1f  in %d dispatches\n", 1000 * serial, serial_dispatches
        printf "  in one world      %9.1f  in %d dispatches: 1/%.1f of the time\n", 1000 * shared, shared_dispatches, serial / shared
        printf "  a second group    %9.1f  what twice the runs add, with every pipeline loaded already\n", 1000 * (twice - shared)
        printf "  one run alone     %9.1f  mostly loading cached pipelines, which both do once\n", 1000 * single
        printf "  opening a device  %9.1f\n", 1000 * opening
    }'
done
