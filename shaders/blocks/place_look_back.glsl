// Finds where a tile's keys of each digit go, from the counts that the tiles before it publish. See look_back.glsl.

// For each tile and digit a count, under two bits that say which count it is. All start as UNKNOWN.
layout(binding = 4) buffer Statuses { uint statuses[]; };
// Those of the next pass, which this one clears.
layout(binding = 5) writeonly buffer NextStatuses { uint next_statuses[]; };

#define COUNT_BITS 30
// The statuses that are loaded at a time.
#define WINDOW 4

// One more than the latest tile that some digit has waited for in vain, or 0; and that tile's keys by digit.
shared uint awaited;
shared uint recounted[DIGITS];

void publish(uint tile, uint digit, uint kind, uint count) {
    if (!IS_STALLED(tile)) STORE_STATUS(statuses[tile * DIGITS + digit], kind << COUNT_BITS | count);
}

// All invocations call it, for a tile that is full.
void recount(uint tile) {
    for (uint digit = OWN; digit < DIGITS; digit += LOCAL) recounted[digit] = 0;
    barrier();
    if (OWN == 0) awaited = 0;
    for (uint slot = OWN; slot < TILE; slot += LOCAL) atomicAdd(recounted[digit_of(keys[tile * TILE + slot])], 1);
    barrier();
    for (uint digit = OWN; digit < DIGITS; digit += LOCAL) {
        RAISE_STATUS(statuses[tile * DIGITS + digit], OWN_SUM << COUNT_BITS | recounted[digit]);
    }
}

// Moves the places of a digit behind those of the tiles before. All invocations call it, with `awaited` at 0.
void look_back(uint tile, uint digit, uint in_tile) {
    uint left = digit < DIGITS ? tile : 0, sum = 0, tries = 0;
    bool has_ended = digit >= DIGITS;
    for (;;) {
        while (left > 0) {
            // Tiles end faster than one load after another could follow them.
            uint seen[WINDOW], nearest = left;
            [[unroll]] for (uint nth = 0; nth < WINDOW; nth++) {
                seen[nth] = nth < left ? LOAD_STATUS(statuses[(left - 1 - nth) * DIGITS + digit]) : UNKNOWN;
            }
            [[unroll]] for (uint nth = 0; nth < WINDOW; nth++) {
                uint kind = seen[nth] >> COUNT_BITS;
                if (kind == UNKNOWN || left == 0) break;
                sum += bitfieldExtract(seen[nth], 0, COUNT_BITS);
                left = kind == WHOLE_SUM ? 0 : left - 1;
            }
            if (left == nearest && ++tries > PATIENCE) {
                atomicMax(awaited, left);
                break;
            }
        }
        if (left == 0 && !has_ended) {
            has_ended = true;
            publish(tile, digit, WHOLE_SUM, sum + in_tile);
            next_statuses[tile * DIGITS + digit] = 0;
            uint row = shift / 8 * DIGITS;
            slot_to_place[digit] += starts[row + digit] - starts[row] + sum;
        }
        barrier();
        uint missing = awaited;
        if (missing == 0) return;
        recount(missing - 1);
    }
}
