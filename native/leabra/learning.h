/* Applies the XCAL learning rule, with its normaliser, momentum, soft bounds and contrast
 * enhancement. */

static const float LEAST_LEARNING = 0.01f; /* A sender's synapses change from this activity up. */

INLINE Floats enhanced(Floats v) {
    const Floats on = v * v * v, off = (1 - v) * (1 - v) * (1 - v);
    return on * on / (on * on + off * off);
}

KERNEL void enhance(float *weights, const float *linear, int64_t count) {
    for (int64_t at = 0; at < count; at += LANES)
        VECTOR(weights + at) = enhanced(VECTOR(linear + at));
}

INLINE Floats xcal(Floats product, Floats threshold) {
    return choose(product > 0.1f * threshold, product - threshold, -9 * product);
}

INLINE void learn_row(const ColumnState *s, const Plasticity *given, const Synapses *proj,
                      int64_t unit) {
    const Plasticity l = *given;
    const float *medium = s->averages + 2 * s->size;
    const float recent = l.recent[proj->sender + unit], before = medium[proj->sender + unit];
    const Floats least = ALL(l.norms ? 0.999f * l.norms[proj->norms + unit] : 0);
    const int64_t width = proj->width;
    float *weights = s->weights;
    Floats largest = least;
    int64_t at = proj->weights + unit * proj->count * width;
    for (int64_t k = 0; k < proj->count; k++)
        for (int64_t j = s->targets[proj->targets + k], end = j + width; j < end;
             j += LANES, at += LANES) {
            const Floats product = recent * VECTOR(l.recent + j);
            Floats d = xcal(product, before * VECTOR(medium + j));
            d += VECTOR(l.hebbian + j) * xcal(product, VECTOR(l.slow + j));
            d = choose(product < 1e-4f, ALL(0), d);
            const Floats velocity = l.momentum * VECTOR(l.momenta + at) + d;
            VECTOR(l.momenta + at) = velocity;
            Floats step = l.rate * velocity;
            if (l.norms) {
                const Floats norm = larger_widest(least, absolute(d));
                largest = larger_widest(largest, norm);
                step /= larger_widest(norm, ALL(0.001f));
            }
            Floats v = VECTOR(l.linear + at);
            v += step * choose(step > 0, 1 - v, v);
            VECTOR(l.linear + at) = v;
            VECTOR(weights + at) = enhanced(v);
        }
    float most = 0;
    for (int k = 0; k < LANES; k++) most = largest[k] > most ? largest[k] : most;
    if (l.norms) l.norms[proj->norms + unit] = most;
}

KERNEL void learn_synapses(ColumnState *s, const Plasticity *plasticity) {
    const uint32_t mode = flush_subnormals();
    const float *brief = s->averages + s->size, *medium = brief + s->size;
    for (const Synapses *proj = s->projections; proj < s->projections + s->projection_count;
         proj++)
        for (int64_t unit = 0, i = proj->sender; unit < proj->units; unit++, i++)
            if (brief[i] >= LEAST_LEARNING || medium[i] >= LEAST_LEARNING)
                learn_row(s, plasticity, proj, unit);
    restore_subnormals(mode);
}
