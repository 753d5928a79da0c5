/* The first half of a cycle sends changes in activity through the synapses, and between columns. */

static const float LEAST_SENT = 0.1f, LEAST_CHANGE = 0.005f;

/* Lists those of a pool's units whose activity has changed enough to send, and returns their
 * count. */
INLINE int64_t find_changed(ColumnState *s, int64_t start, int64_t units) {
    int64_t count = 0;
    for (int64_t at = 0; at < units; at += LANES) {
        const Floats y = VECTOR(s->now.activity + start + at);
        const Floats sent = VECTOR(s->now.sent + start + at);
        const Floats next = choose(y > LEAST_SENT, y, ALL(0)), change = next - sent;
        const Mask is_changed = absolute(change) > LEAST_CHANGE;
        uint32_t lanes = lane_bits(is_changed);
        if (lanes) VECTOR(s->now.sent + start + at) = choose(is_changed, next, sent);
        for (; lanes; lanes &= lanes - 1) {
            const int lane = __builtin_ctz(lanes);
            s->changed[count] = at + lane;
            s->changes[count++] = change[lane];
        }
    }
    return count;
}

/* What one pool gives to another is rounded to a multiple of 2^-21. Sums of those are exact up to
 * 8, so their order does not matter, and a network gives the same bits however it is cut. */
INLINE void add_input(float *to, const ColumnState *s, const float *weights, int64_t pitch,
                      int64_t count, float scale, const int vectors) {
    Floats sums[8];
    for (int v = 0; v < vectors; v++) sums[v] = ALL(0);
    for (int64_t n = 0; n < count; n++) {
        const float *row = weights + s->changed[n] * pitch, change = s->changes[n];
        for (int v = 0; v < vectors * LANES; v += 16) __builtin_prefetch(row + vectors * LANES + v);
        for (int v = 0; v < vectors; v++) sums[v] += change * VECTOR(row + v * LANES);
    }
    for (int v = 0; v < vectors; v++) VECTOR(to + v * LANES) += (scale * sums[v] + 6) - 6;
}

INLINE void send_projection(ColumnState *s, const Synapses *proj, int64_t count) {
    enum { MANY = LANES == 16 ? 4 : 8, FEW = 16 / LANES };
    const int64_t width = proj->width, pitch = proj->count * width;
    const float scale = s->scales[proj->pathway];
    for (int64_t k = 0; k < proj->count; k++) {
        const float *weights = s->weights + proj->weights + k * width;
        float *to = s->now.given + s->targets[proj->targets + k];
        int64_t at = 0;
        for (; at + MANY * LANES <= width; at += MANY * LANES)
            add_input(to + at, s, weights + at, pitch, count, scale, MANY);
        for (; at < width; at += 16) add_input(to + at, s, weights + at, pitch, count, scale, FEW);
    }
}

INLINE double exact_sum(const float *values, int64_t count) {
    double sums[16] = {0}, total = 0;
    for (int64_t at = 0; at < count; at += 16)
        for (int k = 0; k < 16; k++) sums[k] += values[at + k];
    for (int k = 0; k < 16; k++) total += sums[k];
    return total;
}

KERNEL void send_changes(ColumnState *s) {
    int64_t sender = -1, count = 0;
    for (const Synapses *proj = s->projections; proj < s->projections + s->projection_count;
         proj++) {
        if (s->cycle && proj->sender < s->areas[1].start) continue; /* The input is clamped. */
        if (proj->sender != sender) count = find_changed(s, sender = proj->sender, proj->units);
        if (count) send_projection(s, proj, count);
    }
    for (int64_t a = 1; a < s->area_count; a++) {
        const Area *area = s->areas + a;
        s->now.areas[a].given = exact_sum(s->now.given + area->start, area->pools * area->width);
    }
}

KERNEL void pack_message(uint8_t *message, const ColumnState *s, const Link *link) {
    *message++ = link->sender;
    for (int64_t a = 0; a < s->area_count; a++, message += sizeof(AreaTotals))
        memcpy(message, &(AreaTotals){s->now.areas[a].given, s->now.areas[a].active},
               sizeof(AreaTotals));
    for (int64_t n = 0; n < link->count; n++)
        memcpy(message + n * sizeof(float[16]), s->now.given + link->starts[n], sizeof(float[16]));
}

KERNEL void unpack_message(ColumnState *s, const Link *link, const uint8_t *message) {
    message++;
    for (int64_t a = 0; a < s->area_count; a++, message += sizeof(AreaTotals)) {
        AreaTotals totals;
        memcpy(&totals, message, sizeof totals);
        if (s->areas[a].is_shared || !link->is_own) s->now.areas[a].remote += totals.given;
        if (!s->areas[a].is_shared && !link->is_own)
            s->now.areas[a].active_elsewhere += totals.active;
    }
    for (int64_t n = 0; n < link->count; n++)
        for (int k = 0; k < 16; k += LANES, message += sizeof(Floats)) {
            Floats input;
            memcpy(&input, message, sizeof input);
            VECTOR(s->now.remote + link->starts[n] + k) += input;
        }
}
