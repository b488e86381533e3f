// Walks the output of the neighbour grid operator. `grid` is a `uint[]` that is bound to the whole of that tensor:
// where each cell's agents start, their number in all, and then the eight words of a GridShape.
#ifndef TICKGRAPH_GRID
#define TICKGRAPH_GRID

struct GridShape {
    vec3 origin;
    float inverse_side;
    uvec3 cells;
    uint agents;
};

#define GRID_WORD_(grid, n) grid[grid.length() - 8 + n]
#define GRID_WORDS_(grid, n) uvec3(GRID_WORD_(grid, n), GRID_WORD_(grid, n + 1), GRID_WORD_(grid, n + 2))

// The number of live agents. They are the first rows of `sorted` and `order`.
#define grid_agents(grid) GRID_WORD_(grid, 7)

#define grid_shape(grid) GridShape(uintBitsToFloat(GRID_WORDS_(grid, 0)), uintBitsToFloat(GRID_WORD_(grid, 3)), \
                                   GRID_WORDS_(grid, 4), grid_agents(grid))

// A position outside the grid counts in the nearest edge cell, and a NaN in the first.
uvec3 grid_cell(GridShape shape, vec3 position) {
    precise vec3 scaled = (position - shape.origin) * shape.inverse_side;
    vec3 inside = mix(vec3(0.0), min(scaled, 16777216.0), greaterThan(scaled, vec3(0.0)));
    return min(uvec3(inside), shape.cells - 1u);
}

uvec3 grid_cell(GridShape shape, vec2 position) { return grid_cell(shape, vec3(position, 0.0)); }

// Cell n holds the slots from grid[n] up to grid[n + 1].
uint grid_number(GridShape shape, uvec3 cell) { return (cell.z * shape.cells.y + cell.y) * shape.cells.x + cell.x; }

// Cells that are neighbours along x are neighbours in memory, so a walk is at most nine runs of slots.
struct GridWalk {
    uint first, width;   // the cells of this run
    uint row, rows, runs;
    uint row_step, layer_step;
};

GridWalk grid_walk_around(GridShape shape, uvec3 cell) {
    uvec3 low = max(cell, 1u) - 1u, size = min(cell + 2u, shape.cells) - low;
    uint layer_step = (shape.cells.y - size.y + 1u) * shape.cells.x;
    return GridWalk(grid_number(shape, low), size.x, 0u, size.y, size.y * size.z, shape.cells.x, layer_step);
}

void grid_next_run(inout GridWalk walk) {
    bool ends_layer = ++walk.row == walk.rows;
    walk.first += ends_layer ? walk.layer_step : walk.row_step;
    walk.row = ends_layer ? 0u : walk.row;
    walk.runs--;
}

// Repeats a statement for each run of slots, from `begin` up to `end`, in the 9 or 27 cells around a vec2 or a vec3.
#define GRID_FOR_RUNS(begin, end, grid, position) \
    for (GridWalk begin##_walk = grid_walk_around(grid_shape(grid), grid_cell(grid_shape(grid), position)); \
         begin##_walk.runs > 0u; grid_next_run(begin##_walk)) \
        for (uint begin = grid[begin##_walk.first], end = grid[begin##_walk.first + begin##_walk.width], \
             begin##_once = 1u; begin##_once > 0u; begin##_once = 0u)

// Repeats a statement for each slot in those cells, in rising order. `break` only ends the present run.
#define GRID_FOR_NEIGHBOURS(slot, grid, position) \
    GRID_FOR_RUNS(slot##_begin, slot##_end, grid, position) for (uint slot = slot##_begin; slot < slot##_end; slot++)

#endif
