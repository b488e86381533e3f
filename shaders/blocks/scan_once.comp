// Scans 32-bit integers in one pass. `x` must not overlap `sums`, since a tile may read the tiles before it.
#version 450
#extension GL_EXT_shader_atomic_int64 : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_vote : require
#define SIZES is_inclusive
#include "look_back.glsl"
#include "live.glsl"

layout(binding = 1) readonly buffer X { uint x[]; };
layout(binding = 2) readonly buffer XQuads { uvec4 x_quads[]; };
// For each tile a sum, and in the high word which sum it is. All start as UNKNOWN.
layout(binding = 3) buffer Statuses { uint64_t statuses[]; };
layout(binding = 4) writeonly buffer Sums { uint sums[]; };
layout(binding = 5) writeonly buffer SumQuads { uvec4 sum_quads[]; };

#define TEAMS (LOCAL / LANES)
#define TILE (4 * QUADS * LOCAL)

// The sum of each subgroup's part of the tile, and that of the tiles before.
shared uint by_team[TEAMS];
shared uint before_tile;

uint sum_of(uvec4 quad) { return quad.x + quad.y + quad.z + quad.w; }

void publish(uint tile, uint kind, uint sum) {
    if (subgroupElect()) RAISE_STATUS(statuses[tile], packUint2x32(uvec2(sum, kind)));
}

uint sum_of_full_tile(uint tile) {
    uint sum = 0;
    for (uint quad = gl_SubgroupInvocationID; quad < TILE / 4; quad += LANES) sum += sum_of(x_quads[tile * (TILE / 4) + quad]);
    return subgroupAdd(sum);
}

// One subgroup calls it, and each of its lanes looks at another tile.
uint look_back(uint tile) {
    uint lane = gl_SubgroupInvocationID, sum = 0, tries = 0;
    for (;;) {
        uvec2 status = uvec2(0, WHOLE_SUM);
        if (lane < tile) status = unpackUint2x32(LOAD_STATUS(statuses[tile - 1 - lane]));
        // The lanes before the first that has a whole sum or none have their tiles' own.
        uint stop = subgroupMin(status.y != OWN_SUM ? lane : LANES);
        bool has_ended = subgroupAny(lane == stop && status.y == WHOLE_SUM);
        sum += subgroupAdd(lane < stop + uint(has_ended) ? status.x : 0);
        if (has_ended) return sum;
        tile -= stop;
        if (stop < LANES && ++tries > PATIENCE) publish(tile - 1, OWN_SUM, sum_of_full_tile(tile - 1));
    }
}

void main() {
    uint tile = group_number(), live = live_len(), team = gl_SubgroupID;
    if (tile >= (live + TILE - 1) / TILE) return;
    bool is_full = tile < live / TILE;
    uint first_quad = (tile * TEAMS + team) * QUADS * LANES + gl_SubgroupInvocationID;

    uvec4 quads[QUADS];
    if (is_full) {
        [[unroll]] for (uint nth = 0; nth < QUADS; nth++) quads[nth] = x_quads[first_quad + nth * LANES];
    } else {
        [[unroll]] for (uint nth = 0; nth < QUADS; nth++) {
            uint first = 4 * (first_quad + nth * LANES);
            [[unroll]] for (uint i = 0; i < 4; i++) quads[nth][i] = first + i < live ? x[first + i] : 0;
        }
    }
    uint in_team = 0;
    [[unroll]] for (uint nth = 0; nth < QUADS; nth++) in_team += sum_of(quads[nth]);
    in_team = subgroupAdd(in_team);
    if (subgroupElect()) by_team[team] = in_team;
    barrier();

    uint before = 0, in_tile = 0;
    [[unroll]] for (uint other = 0; other < TEAMS; other++) {
        if (other == team) before = in_tile;
        in_tile += by_team[other];
    }
    if (team == 0) {
        if (!IS_STALLED(tile)) publish(tile, OWN_SUM, in_tile);
        uint sum = look_back(tile);
        if (!IS_STALLED(tile)) publish(tile, WHOLE_SUM, sum + in_tile);
        if (subgroupElect()) before_tile = sum;
    }
    [[unroll]] for (uint nth = 0; nth < QUADS; nth++) {
        uvec4 quad = quads[nth];
        uint through = before + subgroupInclusiveAdd(sum_of(quad));
        before = subgroupBroadcast(through, LANES - 1);
        uvec4 inclusive = through - uvec4(quad.y + quad.z + quad.w, quad.z + quad.w, quad.w, 0);
        quads[nth] = is_inclusive != 0 ? inclusive : inclusive - quad;
    }
    barrier();

    if (is_full) {
        [[unroll]] for (uint nth = 0; nth < QUADS; nth++) sum_quads[first_quad + nth * LANES] = quads[nth] + before_tile;
        return;
    }
    [[unroll]] for (uint nth = 0; nth < QUADS; nth++) {
        uint first = 4 * (first_quad + nth * LANES);
        [[unroll]] for (uint i = 0; i < 4; i++) {
            if (first + i < live) sums[first + i] = quads[nth][i] + before_tile;
        }
    }
}
