struct Knobs { salt: u32 }

@group(0) @binding(0) var<storage, read> now: array<u32>;
@group(0) @binding(1) var<storage, read_write> next: array<u32>;
var<immediate> knobs: Knobs;

@compute @workgroup_size(64)
fn advance(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&next) {
        next[id.x] = now[id.x] * 3u + knobs.salt;
    }
}
