// Reverses each 64 values through shared memory. `Pair` is used in every kind of memory, and is copied whole.
struct Pair { parts: array<u32, 2> }

@group(0) @binding(0) var<storage, read> now: array<u32>;
@group(0) @binding(1) var<storage, read_write> next: array<u32>;
var<immediate> salt: u32;
var<workgroup> tile: array<Pair, 64>;
var<workgroup> count: atomic<u32>;
var<private> factors = Pair(array(1u, 2u));

fn weigh(pair: ptr<function, Pair>) -> u32 {
    return (*pair).parts[0] * factors.parts[0] + (*pair).parts[1] * factors.parts[1];
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
    tile[local] = Pair(array(now[id.x], now[id.x]));
    atomicAdd(&count, 1u);
    workgroupBarrier();
    var pair = tile[63u - local];
    next[id.x] = weigh(&pair) + salt + atomicLoad(&count) - 64u;
}
