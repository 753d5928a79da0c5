/* The second half of a cycle updates conductances, inhibition, potentials and activity. */

static const float SLOW = 1 / 3.3f; /* This is the rate at which potential and activity change. */
static const float THRESHOLD = 0.5f, LEAK_LEVEL = 0.3f, INHIBITION_LEVEL = 0.25f;

/* Returns feed-forward plus feedback inhibition, before its gain. */
INLINE float fffb(Group *group, float excitation, float activity) {
    group->feedback += FAST * (activity - group->feedback);
    return (excitation > LEAST_FORWARD ? excitation - LEAST_FORWARD : 0) + group->feedback;
}

INLINE void inhibit_area(ColumnState *s, int64_t a) {
    const Area *area = s->areas + a;
    Group *group = s->now.areas + a;
    const int64_t units = area->pools * area->units;
    double input = group->remote + (area->is_shared ? 0 : group->given);
    if (s->delay) {
        double *late = s->now.late_sums + s->cycle % s->delay * s->area_count + a, due = *late;
        *late = input, input = due;
    }
    group->excitation += FAST * ((float)(input / units) - group->excitation);
    group->mean = (group->active + group->active_elsewhere) / units;
    group->inhibition =
        area->inhibition * fffb(group, group->excitation, area->feedback * group->mean);
    group->remote = group->active = group->active_elsewhere = 0;
}

/* Updates a pool's excitatory conductances, and returns their sum. */
INLINE float excite(const ColumnState *s, const Area *area, int64_t start) {
    const TrialState now = s->now;
    float *late = s->delay ? now.late + s->cycle % s->delay * s->size : 0;
    const float own = !area->is_shared;
    Floats sum = {0};
    for (int64_t at = start; at < start + area->width; at += LANES) {
        Floats input = VECTOR(now.remote + at) + own * VECTOR(now.given + at);
        VECTOR(now.remote + at) = ALL(0);
        if (late) {
            const Floats due = VECTOR(late + at);
            VECTOR(late + at) = input, input = due;
        }
        sum += VECTOR(now.excitation + at) += FAST * (input - VECTOR(now.excitation + at));
    }
    return sum_lanes(sum);
}

/* Updates the potentials, and lets the activity decay. It lists the vectors in which some unit is
 * driven enough to respond, after the `count` already listed, and returns their new count. */
INLINE int64_t update_potentials(const ColumnState *s, const Curve *curve, const Area *area,
                                 int64_t start, float inhibition, int64_t count) {
    const TrialState now = s->now;
    const float leak = s->leak, pull = leak * LEAK_LEVEL + inhibition * INHIBITION_LEVEL;
    const float enough = (pull - (leak + inhibition) * THRESHOLD) / (THRESHOLD - 1);
    float *drives = s->changes;
    int64_t *driven = s->changed;
    Floats numbers;
    for (int k = 0; k < LANES; k++) numbers[k] = k;
    for (int64_t at = start; at < start + area->units; at += LANES, numbers += LANES) {
        const Floats ge = VECTOR(now.excitation + at), y = VECTOR(now.activity + at);
        Floats v = VECTOR(now.potential + at);
        v += SLOW * (ge + pull - (ge + (leak + inhibition)) * v);
        VECTOR(now.potential + at) = v = smaller(larger_widest(v, ALL(0)), ALL(2));
        VECTOR(now.activity + at) = (1 - SLOW) * y;
        Floats drive = choose((y < 0.01f) & (v <= THRESHOLD), v - THRESHOLD, ge - enough);
        drive = choose(numbers < (float)area->units, drive, ALL(-10));
        VECTOR(drives + count * LANES) = drive, driven[count] = at;
        count += responds(curve, drive);
    }
    return count;
}

/* Updates a pool's running averages, and returns the sum of its activity. */
INLINE float update_averages(const ColumnState *s, const Area *area, int64_t start) {
    const float *activity = s->now.activity;
    float *averages = s->averages;
    Floats sum = {0};
    for (int64_t at = start, size = s->size; at < start + area->units; at += LANES) {
        Floats y = VECTOR(activity + at);
        sum += y;
        if (!averages) continue;
        y = VECTOR(averages + at) += 0.5f * (y - VECTOR(averages + at));
        y = VECTOR(averages + size + at) += 0.5f * (y - VECTOR(averages + size + at));
        VECTOR(averages + 2 * size + at) += 0.1f * (y - VECTOR(averages + 2 * size + at));
    }
    return sum_lanes(sum);
}

/* It takes several short loops, as one long loop would wait on each unit's chain of results. */
INLINE void fire_area(ColumnState *s, const Curve *curve, const Area *area, Group *whole,
                      const float *clamp) {
    const int64_t first = area->start + area->first * area->width;
    const int64_t stop = area->start + area->stop * area->width;
    const float each = 1.0f / area->units;
    Group *pools = s->now.pools;
    float *activity = s->now.activity;
    for (int64_t start = first; start < stop; start += area->width) {
        Group *pool = pools + start / 16;
        const float own =
            area->pool_inhibition * fffb(pool, each * excite(s, area, start), pool->mean);
        pool->inhibition = own > whole->inhibition ? own : whole->inhibition;
    }
    int64_t count = 0;
    for (int64_t start = first; start < stop; start += area->width)
        count = update_potentials(s, curve, area, start, pools[start / 16].inhibition, count);
    for (int64_t n = 0; n < count; n++)
        VECTOR(activity + s->changed[n]) +=
            SLOW * response_to(curve, VECTOR(s->changes + n * LANES));
    if (clamp) memcpy(activity + first, clamp + first, sizeof(float) * (stop - first));
    for (int64_t start = first; start < stop; start += area->width) {
        const float active = update_averages(s, area, start);
        pools[start / 16].mean = each * active, whole->active += active;
    }
}

KERNEL void fire(ColumnState *s) {
    const uint32_t mode = flush_subnormals(); /* Silent units decay to those. */
    const Curve curve = curve_of(&s->response);
    for (int64_t a = 1; a < s->area_count; a++) {
        const Area area = s->areas[a];
        inhibit_area(s, a);
        fire_area(s, &curve, &area, s->now.areas + a, a == s->area_count - 1 ? s->target : 0);
    }
    s->cycle++;
    restore_subnormals(mode);
}

KERNEL void run_cycles(ColumnState *s, int64_t cycles) {
    while (cycles--) send_changes(s), fire(s);
}
