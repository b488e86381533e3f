// Draws element y of the buffer in row y, with bit x in red. Rows past the end of the buffer are blue.
@group(constants::MATERIAL_BIND_GROUP) @binding(0) var<storage, read> values: array<u32>;

@fragment
fn fragment(@builtin(position) position: vec4<f32>) -> @location(0) vec4<f32> {
    let pixel = vec2<u32>(position.xy);
    if pixel.y >= arrayLength(&values) {
        return vec4(0.0, 0.0, 1.0, 1.0);
    }
    return vec4(f32((values[pixel.y] >> pixel.x) & 1u), 0.0, 0.0, 1.0);
}
