/* The body of dual.h, included once for each WIDTH. A row of weights is PARTS vectors of SPAN. */
#define PARTS (WIDTH / SPAN)
#define Floats PASTE(Floats, SPAN)
#define Mask PASTE(Mask, SPAN)
#define choose PASTE(choose, SPAN)
#define larger PASTE(larger, SPAN)
#define smaller PASTE(smaller, SPAN)
#define any PASTE(any, SPAN)
#define dot PASTE(dot, WIDTH)
#define add_row PASTE(add_row, WIDTH)
#define visit_rows PASTE(visit_rows, WIDTH)
#define EACH_PART for (int p = 0; p < PARTS; p++)
#define VALUE(at) (ones ? 1.0f : row.values[at])

#if WIDTH == 1
#define Weights float
#else
#define Weights Floats
#endif
#define WEIGHTS(id) ((Weights *)(weights + (int64_t)(id) * WIDTH))

/* out[PARTS] = row . weights. Four sums hide the latency of the addition. A later row is fetched
 * a line at a time along the way: in one burst, the prefetches would stall on each other. */
INLINE void dot(Weights *out, float *weights, Row row, Row later, int ones) {
    Weights sums[4][PARTS] = {0};
    int64_t at = 0;
    for (; at + 16 <= row.size; at += 16) {
        if (at < later.size + 15) prefetch_line(later, at, ones);
        for (int k = 0; k < 16; k++)
            EACH_PART sums[k % 4][p] += VALUE(at + k) * WEIGHTS(row.ids[at + k])[p];
    }
    for (int64_t rest = at; rest < later.size + 15 && rest < at + 1024; rest += 16)
        prefetch_line(later, rest, ones);
    for (; at + 4 <= row.size; at += 4)
        for (int s = 0; s < 4; s++)
            EACH_PART sums[s][p] += VALUE(at + s) * WEIGHTS(row.ids[at + s])[p];
    for (; at < row.size; at++) EACH_PART sums[0][p] += VALUE(at) * WEIGHTS(row.ids[at])[p];
    EACH_PART out[p] = (sums[0][p] + sums[1][p]) + (sums[2][p] + sums[3][p]);
}

/* weights += row x steps[PARTS]. The row was just read, so this waits on nothing, and is the
 * time to fetch the weights of the next. */
INLINE void add_row(float *weights, Row row, const Weights *steps, Row next, int ones) {
    int64_t at = 0;
    int64_t both = WIDTH < 16 ? 0 : next.size < row.size ? next.size : row.size;
#pragma GCC unroll 4
    for (; at < both; at++) {
        __builtin_prefetch(WEIGHTS(next.ids[at]));
        Weights *to = WEIGHTS(row.ids[at]);
        float value = VALUE(at);
        EACH_PART to[p] += value * steps[p];
    }
#pragma GCC unroll 4
    for (; at < row.size; at++) {
        Weights *to = WEIGHTS(row.ids[at]);
        float value = VALUE(at);
        EACH_PART to[p] += value * steps[p];
    }
}

INLINE int64_t visit_rows(DualTally *tally, float *weights, int32_t *order, int64_t count,
                          const Dual *problem, int descend, int ones) {
    const Dual dual = *problem; /* a copy, which no store to the weights can alias */
    const Floats zero = {0}, one = zero + 1;
    const float diagonal = dual.squared ? 0.5f / dual.cost : 0;
    const float upper = dual.squared ? INFINITY : dual.cost, per_keep = 1 / dual.keep;
    Mask classes[PARTS], used[PARTS];
    for (int k = 0; k < WIDTH; k++) {
        classes[k / SPAN][k % SPAN] = dual.first_class + k;
        used[k / SPAN][k % SPAN] = -(k < dual.classes);
    }
    Floats *highest = (Floats *)tally->highest, *lowest = (Floats *)tally->lowest;
    Floats gap[PARTS] = {0}, loss[PARTS] = {0};

    int64_t kept = 0;
    for (int64_t n = 0; n < count; n++) {
        int32_t i = order[n];
        if (n + 4 < count) {
            int32_t soon = order[n + 4];
            __builtin_prefetch(dual.rows.offsets + soon);
            __builtin_prefetch(dual.labels + soon);
            __builtin_prefetch(dual.norms + soon);
            __builtin_prefetch(dual.alpha + (int64_t)soon * WIDTH);
            __builtin_prefetch(dual.previous + (int64_t)soon * WIDTH);
        }

        Row row = row_at(&dual.rows, i, ones);
        Floats *alpha = (Floats *)(dual.alpha + (int64_t)i * WIDTH);
        const Floats *previous = (const Floats *)(dual.previous + (int64_t)i * WIDTH);
        float curvature = dual.coupling * dual.norms[i] + diagonal;
        Weights scores[PARTS], steps[PARTS];
        Row later = row_at(&dual.rows, order[n + 2 < count ? n + 2 : n], ones);
        dot(scores, weights, row, later, ones);

        Mask restless = {0}, moving = {0};
        EACH_PART {
            /* Momentum can carry alpha out of bounds. It comes back in full, whatever `keep` is. */
            Floats a = smaller(larger(alpha[p], zero), zero + upper);
            Floats back = (a - alpha[p]) * per_keep;
            Floats y = choose(classes[p] == dual.labels[i], one, -one);
            Floats slack = 1 - y * (scores[p] + dual.bias * WEIGHTS(dual.features)[p]);
            slack -= back * (dual.coupling * dual.norms[i]);
            Floats gradient = diagonal * a - slack;
            Floats hinge = larger(slack, zero);
            Floats paid = dual.cost * hinge;
            if (dual.squared) paid *= hinge;
            loss[p] += paid;
            gap[p] += paid + a * (0.5f * diagonal * a - slack);

            /* With keep < 1, alpha only ever nears a bound, so near has to count as there. */
            Mask at_zero = a * curvature <= 1e-7f, at_upper = a >= upper * (1 - 2e-6f);
            Mask pinned = (at_zero & (gradient > 0)) | (at_upper & (gradient < 0)) | ~used[p];
            Floats projected = choose(pinned, zero, gradient);
            highest[p] = larger(highest[p], projected);
            lowest[p] = smaller(lowest[p], projected);
            restless |= used[p] & ~(at_zero & (gradient > ((const Floats *)dual.rest_above)[p])) &
                        ~(at_upper & (gradient < ((const Floats *)dual.rest_below)[p]));
            restless |= (back != 0) | (a != previous[p]);
            if (!descend) continue;

            Floats best = smaller(larger(a - gradient / curvature, zero), zero + upper);
            Floats step = choose(pinned, zero, best - a);
            alpha[p] = a + dual.keep * step;
            step = (step + back) * dual.coupling * y;
            moving |= step != 0;
            __builtin_memcpy(&steps[p], &step, sizeof step);
        }
        if (descend && any(moving)) {
            Row next = row_at(&dual.rows, order[n + 1 < count ? n + 1 : n], ones);
            add_row(weights, row, steps, next, ones);
            EACH_PART WEIGHTS(dual.features)[p] += dual.bias * steps[p];
        }
        order[kept] = i;
        kept += any(restless);

        if (n % 128 == 127 || n == count - 1) { /* before float sums lose digits */
            for (int k = 0; k < WIDTH; k++) {
                tally->gap[k] += gap[k / SPAN][k % SPAN];
                tally->loss[k] += loss[k / SPAN][k % SPAN];
            }
            EACH_PART gap[p] = loss[p] = zero;
        }
    }
    return kept;
}

KERNEL int64_t PASTE(visit, WIDTH)(DualTally *tally, float *weights, int32_t *order, int64_t count,
                                   const Dual *dual, int descend) {
    return dual->rows.values ? visit_rows(tally, weights, order, count, dual, descend, 0)
                             : visit_rows(tally, weights, order, count, dual, descend, 1);
}

#undef WIDTH
#undef SPAN
#undef Weights
