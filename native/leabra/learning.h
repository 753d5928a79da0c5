/* XCAL, with its normaliser, momentum, soft bounds and contrast enhancement. */

static const float LEAST_LEARNING = 0.01f; /* the activity of a sender whose synapses change */

INLINE Floats enhanced(Floats v) {
    const Floats on = v * v * v, off = (1 - v) * (1 - v) * (1 - v);
    return on * on / (on * on + off * off);
}

KERNEL void enhance(float *weights, const float *linear, int64_t count) {
    for (int64_t at = 0; at < count; at += LANES) VECTOR(weights + at) = enhanced(VECTOR(linear + at));
}

INLINE Floats xcal(Floats product, Floats threshold) {
    return choose(product > 0.1f * threshold, product - threshold, -9 * product);
}

INLINE void learn_row(const Sheet *s, const Plasticity *given, const Fan *fan, int64_t unit) {
    const Plasticity l = *given;
    const float *medium = s->averages + 2 * s->size;
    const float recent = l.recent[fan->sender + unit], before = medium[fan->sender + unit];
    const Floats least = ALL(l.norms ? 0.999f * l.norms[fan->norms + unit] : 0);
    const int64_t width = fan->width;
    float *weights = s->weights;
    Floats largest = least;
    int64_t at = fan->weights + unit * fan->count * width;
    for (int64_t k = 0; k < fan->count; k++)
        for (int64_t j = s->targets[fan->targets + k], end = j + width; j < end;
             j += LANES, at += LANES) {
            const Floats product = recent * VECTOR(l.recent + j);
            Floats d = xcal(product, before * VECTOR(medium + j));
            d += VECTOR(l.hebbian + j) * xcal(product, VECTOR(l.slow + j));
            d = choose(product < 1e-4f, ALL(0), d);
            Floats step = l.rate * (VECTOR(l.momenta + at) = l.momentum * VECTOR(l.momenta + at) + d);
            if (l.norms) {
                const Floats norm = larger_widest(least, size_of(d));
                largest = larger_widest(largest, norm);
                step /= larger_widest(norm, ALL(0.001f));
            }
            Floats v = VECTOR(l.linear + at);
            VECTOR(l.linear + at) = v += step * choose(step > 0, 1 - v, v);
            VECTOR(weights + at) = enhanced(v);
        }
    float most = 0;
    for (int k = 0; k < LANES; k++) most = largest[k] > most ? largest[k] : most;
    if (l.norms) l.norms[fan->norms + unit] = most;
}

KERNEL void learn_synapses(Sheet *s, const Plasticity *plasticity) {
    const uint32_t mode = flush_subnormals();
    const float *brief = s->averages + s->size, *medium = brief + s->size;
    for (const Fan *fan = s->fans; fan < s->fans + s->fan_count; fan++)
        for (int64_t unit = 0, i = fan->sender; unit < fan->units; unit++, i++)
            if (brief[i] >= LEAST_LEARNING || medium[i] >= LEAST_LEARNING)
                learn_row(s, plasticity, fan, unit);
    restore_subnormals(mode);
}
