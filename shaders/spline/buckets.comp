// Lists the positions of an array of keys bucket by bucket, each in rising order. It is a stable radix sort with
// a digit for each invocation of a workgroup: COUNT, SCAN and PLACE for each byte of the keys, then STARTS.
#version 450
#include "common.glsl"

layout(binding = 0) readonly buffer Keys { INDEX keys[]; };
// The positions, in order of the bytes below `shift`.
layout(binding = 1) readonly buffer Sorted { uint sorted[]; };
// For each digit a row: how many each tile has, or after SCAN the tiles before it, and last the total.
layout(binding = 2) buffer Tallies { uint tallies[]; };
layout(binding = 3) writeonly buffer Result { uint result[]; };
layout(binding = 4) writeonly buffer Fault { uint bad_key; };
layout(push_constant) uniform Sizes { uint count, buckets, tiles, shift; };

#define WORDS (LOCAL / 32)
shared uint sums[LOCAL];

uint position_at(uint place) { return shift == 0 ? place : sorted[place]; }

// Invalid keys go to one more bucket, which nothing reads.
uint key_at(uint position) { return min(narrowed(keys[position]), buckets); }

uint digit_at(uint position) { return key_at(position) >> shift & (LOCAL - 1); }

// The sum of the values of the invocations before this one. It leaves the total in the last of `sums`.
uint sum_before(uint value) {
    uint own = gl_LocalInvocationIndex, sum = value;
    barrier();
    sums[own] = sum;
    for (uint reach = 1; reach < LOCAL; reach *= 2) {
        barrier();
        if (own >= reach) sum += sums[own - reach];
        barrier();
        sums[own] = sum;
    }
    barrier();
    return sum - value;
}

#if defined(COUNT)
void main() {
    uint own = gl_LocalInvocationIndex, tile = group_number();
    if (tile >= tiles) return;
    sums[own] = 0;
    barrier();
    for (uint place = tile * TILE + own; place < min((tile + 1) * TILE, count); place += LOCAL) {
        uint position = position_at(place);
        if (key_at(position) == buckets) bad_key = position + 1;
        atomicAdd(sums[digit_at(position)], 1);
    }
    barrier();
    tallies[own * (tiles + 1) + tile] = sums[own];
}
#elif defined(SCAN)
void main() {
    uint row = group_number() * (tiles + 1), carried = 0;
    for (uint first = 0; first <= tiles; first += LOCAL) {
        uint tile = first + gl_LocalInvocationIndex;
        uint before = carried + sum_before(tile < tiles ? tallies[row + tile] : 0);
        if (tile <= tiles) tallies[row + tile] = before;
        carried += sums[LOCAL - 1];
    }
}
#elif defined(PLACE)
// For each digit, a bit for each invocation that holds it in this round.
shared uint holders[WORDS][LOCAL];

void main() {
    uint own = gl_LocalInvocationIndex, tile = group_number(), row = own * (tiles + 1);
    if (tile >= tiles) return;
    uint next = sum_before(tallies[row + tiles]) + tallies[row + tile];
    for (uint first = tile * TILE; first < min((tile + 1) * TILE, count); first += LOCAL) {
        barrier();
        sums[own] = next;
        [[unroll]] for (uint word = 0; word < WORDS; word++) holders[word][own] = 0;
        barrier();
        bool has_key = first + own < count;
        uint position = has_key ? position_at(first + own) : 0, digit = digit_at(position);
        if (has_key) atomicOr(holders[own / 32][digit], 1u << own % 32);
        barrier();
        uint place = sums[digit] + bitCount(holders[own / 32][digit] & (1u << own % 32) - 1);
        [[unroll]] for (uint word = 0; word < WORDS; word++) {
            if (word < own / 32) place += bitCount(holders[word][digit]);
            next += bitCount(holders[word][own]);
        }
        if (has_key) result[place] = position;
    }
}
#elif defined(STARTS)
void main() {
    uint bucket = group_number() * LOCAL + gl_LocalInvocationIndex, low = 0, high = count;
    if (bucket > buckets) return;
    while (low < high) {
        uint middle = low + (high - low) / 2;
        if (key_at(sorted[middle]) < bucket) low = middle + 1;
        else high = middle;
    }
    result[bucket] = low;
}
#endif
