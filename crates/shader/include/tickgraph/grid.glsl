// Walks the output of the neighbour grid operator. `grid` is a `uint[]` that is bound to the whole of that tensor:
// where each cell's agents start, their number in all, and then the eight words of a GridShape. The top bit of a
// number of cells says that its axis wraps around.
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
                                   GRID_WORDS_(grid, 4) & 0x7fffffffu, grid_agents(grid))

// A bvec3: the axes that wrap around.
#define grid_wraps(grid) lessThan(ivec3(GRID_WORDS_(grid, 4)), ivec3(0))

// A position outside the grid counts in the nearest edge cell, and a NaN in the first.
uvec3 grid_cell(GridShape shape, vec3 position) {
    precise vec3 scaled = (position - shape.origin) * shape.inverse_side;
    vec3 inside = mix(vec3(0.0), min(scaled, 16777216.0), greaterThan(scaled, vec3(0.0)));
    return min(uvec3(inside), shape.cells - 1u);
}

uvec3 grid_cell(GridShape shape, vec2 position) { return grid_cell(shape, vec3(position, 0.0)); }

// The same in a grid that `wraps` along some axes. There, a position counts in the cell of its image inside the grid.
uvec3 grid_cell(GridShape shape, bvec3 wraps, vec3 position) {
    uvec3 cell = grid_cell(shape, position);
    if (!any(wraps)) return cell;
    precise vec3 scaled = (position - shape.origin) * shape.inverse_side;
    bvec3 is_before = lessThan(scaled, vec3(0.0));
    vec3 whole = mix(mix(vec3(0.0), scaled, greaterThan(scaled, vec3(0.0))), ceil(-scaled) - 1.0, is_before);
    uvec3 rest = uvec3(min(whole, 16777216.0)) % shape.cells;
    return mix(cell, mix(rest, shape.cells - 1u - rest, is_before), wraps);
}

uvec3 grid_cell(GridShape shape, bvec3 wraps, vec2 position) { return grid_cell(shape, wraps, vec3(position, 0.0)); }

// The length of the grid along each axis.
vec3 grid_extent(GridShape shape) { return vec3(shape.cells) / shape.inverse_side; }

vec3 grid_nearest_(GridShape shape, bvec3 wraps, vec3 offset) {
    return mix(offset, offset - grid_extent(shape) * roundEven(offset / grid_extent(shape)), wraps);
}

vec3 grid_inside_(GridShape shape, bvec3 wraps, vec3 position) {
    return mix(position, position - grid_extent(shape) * floor((position - shape.origin) / grid_extent(shape)), wraps);
}

vec2 grid_nearest_(GridShape shape, bvec3 wraps, vec2 offset) { return grid_nearest_(shape, wraps, vec3(offset, 0)).xy; }
vec2 grid_inside_(GridShape shape, bvec3 wraps, vec2 position) { return grid_inside_(shape, wraps, vec3(position, 0)).xy; }

// The offset from one position to the nearest image of another.
#define grid_offset(grid, from, to) grid_nearest_(grid_shape(grid), grid_wraps(grid), (to) - (from))
// The image of a position that lies inside the grid, along the axes that wrap.
#define grid_wrap(grid, position) grid_inside_(grid_shape(grid), grid_wraps(grid), position)

// Cell n holds the slots from grid[n] up to grid[n + 1].
uint grid_number(GridShape shape, uvec3 cell) { return (cell.z * shape.cells.y + cell.y) * shape.cells.x + cell.x; }

// Cells that are neighbours along x are neighbours in memory, so a box of up to 27 cells is at most nine runs of slots.
struct GridWalk {
    uint first, width;   // the cells of this run
    uint row, rows, runs;
    uint row_step, layer_step;
};

GridWalk grid_walk_box_(GridShape shape, uvec3 low, uvec3 size) {
    uint layer_step = (shape.cells.y - size.y + 1u) * shape.cells.x;
    return GridWalk(grid_number(shape, low), size.x, 0u, size.y, size.y * size.z, shape.cells.x, layer_step);
}

GridWalk grid_walk_around(GridShape shape, uvec3 cell) {
    uvec3 low = max(cell, 1u) - 1u;
    return grid_walk_box_(shape, low, min(cell + 2u, shape.cells) - low);
}

void grid_next_run(inout GridWalk walk) {
    bool ends_layer = ++walk.row == walk.rows;
    walk.first += ends_layer ? walk.layer_step : walk.row_step;
    walk.row = ends_layer ? 0u : walk.row;
    walk.runs--;
}

// At an edge that wraps, the neighbours also lie at the other edge, which makes up to eight boxes.
struct GridBoxes {
    uvec3 cell;
    uint edges;   // a bit for each axis along which there are two ranges of cells
    uint far;     // those along which this box has the far one; 8 after the last box
};

GridBoxes grid_boxes_(GridShape shape, bvec3 wraps, uvec3 cell) {
    // With one or two cells, the near range has them all.
    uvec3 has_far = uvec3(wraps) & uvec3(greaterThan(shape.cells, uvec3(2u)));
    has_far &= uvec3(equal(cell, uvec3(0u))) | uvec3(equal(cell, shape.cells - 1u));
    return GridBoxes(cell, has_far.x | has_far.y << 1 | has_far.z << 2, 0u);
}

GridWalk grid_walk_(GridShape shape, GridBoxes boxes) {
    bvec3 is_far = notEqual(boxes.far & uvec3(1u, 2u, 4u), uvec3(0u));
    uvec3 low = max(boxes.cell, 1u) - 1u, size = min(boxes.cell + 2u, shape.cells) - low;
    return grid_walk_box_(shape, mix(low, shape.cells - 1u - boxes.cell, is_far), mix(size, uvec3(1u), is_far));
}

void grid_next_box_(inout GridBoxes boxes) {
    boxes.far = boxes.far == boxes.edges ? 8u : (boxes.far - boxes.edges) & boxes.edges;
}

// Repeats a statement for each run of slots, from `begin` up to `end`, in the 9 or 27 cells around a vec2 or a vec3.
#define GRID_FOR_RUNS(begin, end, grid, position) \
    for (GridBoxes begin##_boxes = \
             grid_boxes_(grid_shape(grid), grid_wraps(grid), grid_cell(grid_shape(grid), grid_wraps(grid), position)); \
         begin##_boxes.far < 8u; grid_next_box_(begin##_boxes)) \
        for (GridWalk begin##_walk = grid_walk_(grid_shape(grid), begin##_boxes); \
             begin##_walk.runs > 0u; grid_next_run(begin##_walk)) \
            for (uint begin = grid[begin##_walk.first], end = grid[begin##_walk.first + begin##_walk.width], \
                 begin##_once = 1u; begin##_once > 0u; begin##_once = 0u)

// Repeats a statement for each slot in those cells, once. `break` only ends the present run.
#define GRID_FOR_NEIGHBOURS(slot, grid, position) \
    GRID_FOR_RUNS(slot##_begin, slot##_end, grid, position) for (uint slot = slot##_begin; slot < slot##_end; slot++)

#endif
