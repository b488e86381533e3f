#version 450
// The passes of the neighbour grid. CLEAR, COUNT and a scan give each cell's first slot. Then either SCATTER puts
// each agent where it arrived in its cell, or a stable sort orders them and GATHER fetches their rows.
#include "tickgraph/grid.glsl"

layout(local_size_x = 256) in;

#if PIECE_WORDS == 4
#define PIECE uvec4
#else
#define PIECE uint
#endif

// A row has PIECES, and starts with the coordinates.
layout(binding = 0) readonly buffer Positions { PIECE positions[]; };
layout(binding = 1) readonly buffer Count { uint count; };
layout(binding = 2) buffer Tallies { uint tallies[]; };
// Each agent's cell in deterministic mode, and otherwise how many agents reached its cell before it.
layout(binding = 3) buffer Keys { uint keys[]; };
layout(binding = 4) buffer Grid { uint grid[]; };
layout(binding = 5) writeonly buffer Sorted { PIECE sorted[]; };
layout(binding = 6) buffer Order { uint order[]; };

layout(push_constant) uniform Geometry {
    vec3 origin;
    float inverse_side;
    uvec3 cells;
    uint capacity;
    uvec3 wraps;
};

uint live() {
#ifdef HAS_COUNT
    return min(count, capacity);
#else
    return capacity;
#endif
}

vec3 coordinates(uint agent) {
    uint first = agent * PIECES;
#if PIECE_WORDS == 4
    uvec3 words = positions[first].xyz;
#else
    uvec3 words = uvec3(positions[first], positions[first + 1], positions[first + DIMENSIONS - 1]);
#endif
    // A flat grid has one layer of cells, so any third coordinate will do.
    return uintBitsToFloat(words);
}

uint cell_of(uint agent) {
    GridShape shape = GridShape(origin, inverse_side, cells, capacity);
    return grid_number(shape, grid_cell(shape, bvec3(wraps), coordinates(agent)));
}

void copy_row(uint agent, uint slot) {
#ifdef HAS_SORTED
    for (uint piece = 0; piece < PIECES; piece++) sorted[slot * PIECES + piece] = positions[agent * PIECES + piece];
#endif
}

void main() {
    uint item = (gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x) * 256 + gl_LocalInvocationID.x;
    uint all_cells = cells.x * cells.y * cells.z;
#ifdef CLEAR
    if (item <= all_cells) tallies[item] = 0;
#else
#ifdef COUNT
    if (item == 0) {
        uvec3 marked = cells | wraps << 31;
        uint shape[8] = { floatBitsToUint(origin.x), floatBitsToUint(origin.y), floatBitsToUint(origin.z),
                          floatBitsToUint(inverse_side), marked.x, marked.y, marked.z, live() };
        for (uint word = 0; word < 8; word++) grid[all_cells + 1 + word] = shape[word];
    }
#endif
    if (item >= capacity) return;
    bool is_live = item < live();
#if defined(COUNT) && defined(DETERMINISTIC)
    // The dead sort behind every cell.
    uint cell = is_live ? cell_of(item) : all_cells;
    if (is_live) atomicAdd(tallies[cell], 1);
    keys[item] = cell;
    order[item] = item;
#elif defined(COUNT)
    if (is_live) keys[item] = atomicAdd(tallies[cell_of(item)], 1);
#elif defined(SCATTER)
    uint slot = is_live ? grid[cell_of(item)] + keys[item] : item;
    copy_row(item, slot);
#ifdef HAS_ORDER
    order[slot] = item;
#endif
#elif defined(GATHER)
    copy_row(order[item], item);
#endif
#endif
}
