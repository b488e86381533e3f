// Moves each tile's keys and values to their places by one digit. The tile is put in order in shared memory first,
// so that neighbouring invocations write neighbouring elements.
//
// A team of LANES invocations ranks ITEMS · LANES keys in a row. With BALLOTS, a team is a subgroup.
#version 450
#if BALLOTS
#extension GL_KHR_shader_subgroup_ballot : require
#endif
#if LOOKS_BACK
#extension GL_KHR_shader_subgroup_arithmetic : require
#include "look_back.glsl"
#endif
#define SIZES tiles, shift, mask, flip, values_are_positions
#include "live.glsl"
#include "digits.glsl"

// For each digit and tile, where its first key goes. A single tile needs none. With LOOKS_BACK, these are the running
// sums of all keys, for each pass and digit.
layout(binding = 2) readonly buffer Starts { uint starts[]; };
layout(binding = 3) writeonly buffer PlacedKeys { KEY placed_keys[]; };
#if HAS_VALUES
layout(binding = 6) readonly buffer Values { uint values[]; };
layout(binding = 7) writeonly buffer PlacedValues { uint placed_values[]; };
#endif

#define TEAMS (LOCAL / LANES)
// The less shared memory a tile takes, the more tiles a GPU works on at once. So `words` serves two purposes in turn.
shared uint words[max(TEAMS * DIGITS, TILE * KEY_WORDS)];
// First, how many keys of each digit a team has met, and then the slot of its first.
#define BY_TEAM(team, digit) words[(team) * DIGITS + (digit)]
// After that, the keys by slot, and then the values.
#if KEY_WORDS == 2
KEY key_in(uint slot) { return KEY(words[slot], words[TILE + slot]); }
void put_key(uint slot, KEY key) { words[slot] = key.x, words[TILE + slot] = key.y; }
#else
KEY key_in(uint slot) { return words[slot]; }
void put_key(uint slot, KEY key) { words[slot] = key; }
#endif
// What turns the slot of a key of each digit into its place.
shared uint slot_to_place[DIGITS];

#if BALLOTS
#define OWN (gl_SubgroupID * LANES + gl_SubgroupInvocationID)
void team_barrier() {
    subgroupMemoryBarrierShared();
    subgroupBarrier();
}

// A bit for each lane of the team that has this digit.
uint lanes_with(uint digit) {
    uint lanes = ~0u >> 32 - LANES;
    [[unroll]] for (uint bit = 1; bit < DIGITS; bit *= 2) {
        bool is_set = (digit & bit) != 0;
        uint set = subgroupBallot(is_set).x;
        lanes &= is_set ? set : ~set;
    }
    return lanes;
}
#else
#define OWN gl_LocalInvocationIndex
void team_barrier() { barrier(); }

shared uint holders[TEAMS][DIGITS];

uint lanes_with(uint digit) {
    atomicAnd(holders[OWN / LANES][digit], 0);
    barrier();
    atomicOr(holders[OWN / LANES][digit], 1u << OWN % LANES);
    barrier();
    return holders[OWN / LANES][digit];
}
#endif

// The number of keys with this digit that come before this one in its team.
uint rank_in_team(uint digit) {
    uint lanes = lanes_with(digit), team = OWN / LANES;
    uint met = BY_TEAM(team, digit), lower = bitCount(lanes & (1u << OWN % LANES) - 1);
    team_barrier();
    if (lower == 0) BY_TEAM(team, digit) = met + bitCount(lanes);
    team_barrier();
    return met + lower;
}

#if LOOKS_BACK
#include "place_look_back.glsl"

shared uint team_totals[TEAMS];

// Gives the sum of the values of the invocations before this one, and in `total` that of all. All must call it.
uint combine_before(uint own, uint value, out uint total) {
    uint through = subgroupInclusiveAdd(value), before = 0;
    if (LOCAL < DIGITS) barrier();
    if (own % LANES == LANES - 1) team_totals[own / LANES] = through;
    barrier();
    total = 0;
    [[unroll]] for (uint team = 0; team < min(LOCAL, DIGITS) / LANES; team++) {
        if (team == own / LANES) before = total;
        total += team_totals[team];
    }
    return before + through - value;
}
#else
#define T uint
#define IDENTITY 0u
uint combine(uint a, uint b) { return a + b; }
#include "group_scan.glsl"
#endif

// How often the invocations go round to cover the digits, and the tile's keys with this one's digit in each turn.
#define TURNS ((DIGITS + LOCAL - 1) / LOCAL)
uint in_tile[TURNS];

void assign_slots(uint tile) {
    uint carried = 0;
    [[unroll]] for (uint turn = 0; turn < TURNS; turn++) {
        uint digit = turn * LOCAL + OWN, met = 0, start = 0, total;
        if (digit < DIGITS) {
            [[unroll]] for (uint team = 0; team < TEAMS; team++) met += BY_TEAM(team, digit);
#if LOOKS_BACK
            // The last tile counts what lies past the end too, but no tile looks at it.
            publish(tile, digit, OWN_SUM, met);
#else
            if (tiles > 1) start = starts[digit * tiles + tile];
#endif
        }
        in_tile[turn] = met;
        uint slot = carried + combine_before(OWN, met, total);
        carried += total;
        if (digit >= DIGITS) continue;
        slot_to_place[digit] = tiles > 1 ? start - slot : 0;
        [[unroll]] for (uint team = 0; team < TEAMS; team++) {
            uint in_team = BY_TEAM(team, digit);
            BY_TEAM(team, digit) = slot;
            slot += in_team;
        }
    }
}

void main() {
    uint tile = group_number(), live = live_len();
    if (tile >= (live + TILE - 1) / TILE) return;
    uint team = OWN / LANES, first = tile * TILE + team * ITEMS * LANES + OWN % LANES;
    uint filled = min(live - tile * TILE, TILE);

    KEY held[ITEMS];
    if (filled == TILE) {
        [[unroll]] for (uint nth = 0; nth < ITEMS; nth++) held[nth] = keys[first + nth * LANES];
    } else {
        [[unroll]] for (uint nth = 0; nth < ITEMS; nth++) held[nth] = keys[min(first + nth * LANES, live - 1)];
    }
    for (uint digit = OWN % LANES; digit < DIGITS; digit += LANES) BY_TEAM(team, digit) = 0;
#if LOOKS_BACK
    if (OWN == 0) awaited = 0;
#endif
    team_barrier();

    // What lies past the end gets the last digit, and so the last slots. A rank shares a word with its digit.
    uint slot_of[ITEMS];
    [[unroll]] for (uint nth = 0; nth < ITEMS; nth++) {
        uint digit = first + nth * LANES < live ? digit_of(held[nth]) : DIGITS - 1;
        slot_of[nth] = rank_in_team(digit) * DIGITS + digit;
    }
    barrier();
    assign_slots(tile);
    barrier();
    [[unroll]] for (uint nth = 0; nth < ITEMS; nth++) {
        slot_of[nth] = BY_TEAM(team, slot_of[nth] % DIGITS) + slot_of[nth] / DIGITS;
    }
    barrier();
    [[unroll]] for (uint nth = 0; nth < ITEMS; nth++) put_key(slot_of[nth], held[nth]);
#if HAS_VALUES
    uint held_values[ITEMS];
    if (filled == TILE && values_are_positions == 0) {
        [[unroll]] for (uint nth = 0; nth < ITEMS; nth++) held_values[nth] = values[first + nth * LANES];
    } else {
        [[unroll]] for (uint nth = 0; nth < ITEMS; nth++) {
            uint position = min(first + nth * LANES, live - 1);
            held_values[nth] = values_are_positions != 0 ? position : values[position];
        }
    }
#endif
#if LOOKS_BACK
    [[unroll]] for (uint turn = 0; turn < TURNS; turn++) {
        if (turn > 0) barrier();
        look_back(tile, turn * LOCAL + OWN, in_tile[turn]);
    }
#else
    barrier();
#endif

    uint places[ITEMS];
    [[unroll]] for (uint nth = 0; nth < ITEMS; nth++) {
        uint slot = nth * LOCAL + OWN;
        KEY key = key_in(slot);
        places[nth] = slot + slot_to_place[digit_of(key)];
        if (slot < filled) placed_keys[places[nth]] = key;
    }
#if HAS_VALUES
    barrier();
    [[unroll]] for (uint nth = 0; nth < ITEMS; nth++) words[slot_of[nth]] = held_values[nth];
    barrier();
    [[unroll]] for (uint nth = 0; nth < ITEMS; nth++) {
        uint slot = nth * LOCAL + OWN;
        if (slot < filled) placed_values[places[nth]] = words[slot];
    }
#endif
}
