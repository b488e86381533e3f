// Birds steer towards the middle and the heading of the others, heeding the near ones most,
// and away from the nearest.
// `steer` works from the old birds alone, and `fly` then moves them, so no bird sees another half done.
#version 450

layout(local_size_x = 64) in;

struct Bird {
    vec2 position;
    vec2 velocity;
};

layout(binding = 0) buffer Birds { Bird birds[]; };
layout(binding = 1) buffer Steering { vec2 steering[]; };
layout(binding = 2) uniform Clock { uint tick; float time; float step; };

const float SIGHT = 8.0, ROOM = 1.0, SPEED = 4.0;

void steer() {
    uint me = gl_GlobalInvocationID.x;
    if (me >= birds.length()) return;

    vec2 pull = vec2(0.0);
    float seen = 0.0;
    for (uint other = 0; other < birds.length(); other++) {
        vec2 apart = birds[other].position - birds[me].position;
        float far = length(apart);
        if (other == me) continue;
        float heed = 1.0 / (1.0 + far * far / (SIGHT * SIGHT));
        pull += heed * (0.1 * apart + 2.0 * (birds[other].velocity - birds[me].velocity) - 4.0 * max(ROOM - far, 0.0) * apart);
        seen += heed;
    }
    steering[me] = pull / max(seen, 1e-6);
}

void fly() {
    uint me = gl_GlobalInvocationID.x;
    if (me >= birds.length()) return;

    birds[me].velocity = SPEED * normalize(birds[me].velocity + step * steering[me]);
    birds[me].position += step * birds[me].velocity;
}
