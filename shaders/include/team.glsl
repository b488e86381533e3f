// A team of invocations shares the terms of one item, and combines them in a fixed order.

layout(constant_id = 0) const uint TEAM = 1;
// Whether a team's lanes are neighbours. If not, the same lanes of neighbouring items are.
layout(constant_id = 1) const bool ADJACENT = true;
const uint TEAMS = LOCAL / TEAM;

shared float pooled[LOCAL];

uint team_lane() { return ADJACENT ? gl_LocalInvocationIndex % TEAM : gl_LocalInvocationIndex / TEAMS; }

uint team_item() {
    return group_number() * TEAMS + (ADJACENT ? gl_LocalInvocationIndex / TEAM : gl_LocalInvocationIndex % TEAMS);
}

// Unlike max, it never hides a NaN.
float larger(float a, float b) { return is_nan(a) ? a : is_nan(b) ? b : max(a, b); }

// The whole workgroup must call it, including teams that have no item.
float team_combine(float value, bool is_max) {
    if (TEAM == 1) return value;
    uint own = gl_LocalInvocationIndex, lane = team_lane(), apart = ADJACENT ? 1 : TEAMS;
    barrier();
    pooled[own] = value;
    for (uint reach = TEAM / 2; reach > 0; reach /= 2) {
        barrier();
        if (lane < reach) {
            float other = pooled[own + reach * apart];
            pooled[own] = is_max ? larger(pooled[own], other) : pooled[own] + other;
        }
    }
    barrier();
    return pooled[own - lane * apart];
}

float team_sum(float value) { return team_combine(value, false); }
float team_max(float value) { return team_combine(value, true); }
