// Combines one T from each invocation of a workgroup, in a fixed order and with no subgroup operations.
// It needs `combine` and IDENTITY.

#define RUN 16u
// The gap after each run keeps the invocations that walk the runs on different banks.
shared T within_runs[LOCAL / RUN][RUN + 1];

// Gives the values of the invocations before `own` combined, and in `total` those of all. All must call it.
T combine_before(uint own, T value, out T total) {
    barrier();
    within_runs[own / RUN][own % RUN] = value;
    barrier();
    if (own < LOCAL / RUN) {
        T before = IDENTITY;
        [[unroll]] for (uint i = 0; i < RUN; i++) {
            T next = within_runs[own][i];
            within_runs[own][i] = before;
            before = combine(before, next);
        }
        within_runs[own][RUN] = before;
    }
    barrier();
    T before = IDENTITY;
    total = IDENTITY;
    [[unroll]] for (uint run = 0; run < LOCAL / RUN; run++) {
        if (run == own / RUN) before = total;
        total = combine(total, within_runs[run][RUN]);
    }
    return combine(before, within_runs[own / RUN][own % RUN]);
}
