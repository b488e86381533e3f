// Moves each triangle of the mesh to its boid, and colours it by its heading.
import bevy_sprite_render::mesh2d::view_bindings::view;

@group(constants::MATERIAL_BIND_GROUP) @binding(0) var<storage, read> boids: array<vec4<f32>>;

struct Corner {
    @builtin(position) position: vec4<f32>,
    @location(0) colour: vec3<f32>,
}

// `corner` has the corner's offset in xy, and the number of its boid in z.
@vertex
fn vertex(@location(0) corner: vec3<f32>) -> Corner {
    let boid = boids[u32(corner.z)];
    let position = boid.xy + corner.x * boid.zw + corner.y * vec2(-boid.w, boid.z);
    let shade = 0.62 + 0.38 * cos(atan2(boid.w, boid.z) + vec3(0.0, 2.1, 4.2));
    return Corner(view.clip_from_world * vec4(position, 0.0, 1.0), shade * shade);
}

@fragment
fn fragment(corner: Corner) -> @location(0) vec4<f32> {
    return vec4(corner.colour, 1.0);
}
