/* The loop of dual coordinate descent over the rows, which is the same for every loss.
 *
 *   primal   min_w  |w|^2 / 2 + sum_i C loss(y_i w.x_i)
 *   dual     max_a  sum_i dual_term(a_i) - |w|^2 / 2,   where w = sum_i a_i y_i x_i
 *
 * The duality gap is a sum over rows of terms that need only a_i and w.x_i, so every visit adds
 * it up for free. It is exact when the weights stand still, and an estimate while they move. */

INLINE void OWN(score_nth)(Floats *scores, const float *weights, int64_t stride,
                           const int32_t *order, int64_t n, int64_t count, const Examples *given,
                           int ones) {
    const Examples examples = *given;
    OWN(dot)(scores, weights, stride, AHEAD(0), PREFETCH(0, 0), ones);
}

/* The loops of the one-vs-rest losses share these two functions, and so need not be compiled again
 * for values that are all 1. With a copy of them in each loop, compiling took twice as long. */
KERNEL __attribute__((noinline)) void OWN(score_row)(Floats *scores, const float *weights,
                                                     const int32_t *order, int64_t n, int64_t count,
                                                     const Examples *examples) {
    BY_VALUES(score_nth, scores, weights, WIDTH, order, n, count, examples);
}

KERNEL __attribute__((noinline)) void OWN(move_by_row)(float *weights, const Rows *rows, int32_t i,
                                                       const Floats *factors) {
    if (rows->values) OWN(add_row)(weights, WIDTH, row_at(rows, i, 0), factors, 0);
    else OWN(add_row)(weights, WIDTH, row_at(rows, i, 1), factors, 1);
}

INLINE int64_t OWN(dual_loop)(PassStats *stats, float *weights, int32_t *order, int64_t count,
                              const Examples *given, const Dual *state, int descend, Loss loss,
                              int ones) {
    const Examples examples = *given; /* No store to the weights can alias these copies. */
    const Dual dual = *state;
    const int64_t stride = loss == JOINT_HINGE ? examples.width : WIDTH;
    float *bias_weights = weights + examples.features * stride;
    Floats lanes[PARTS], *scores = loss == JOINT_HINGE ? (Floats *)dual.scratch : lanes;
    OWN(Sums) sums = {0};

    int64_t kept = 0;
    for (int64_t n = 0; n < count; n++) {
        int32_t i = order[n];
        if (n + 8 < count) {
            int32_t soon = order[n + 8];
            __builtin_prefetch(examples.rows.offsets + soon);
            __builtin_prefetch(examples.labels ? (const void *)(examples.labels + soon)
                                               : examples.targets ? examples.targets + soon : 0);
            if (examples.masks) __builtin_prefetch(examples.masks + soon);
            __builtin_prefetch(dual.norms + soon);
            __builtin_prefetch(dual.alpha + soon * stride);
            __builtin_prefetch(dual.previous + soon * stride);
        }

        Row row = row_at(&examples.rows, i, ones);
        for (int64_t at = 0; at < stride; at += WIDTH) {
            if (loss != JOINT_HINGE) OWN(score_row)(scores, weights, order, n, count, given);
            else OWN(dot)(scores + at / SPAN, weights + at, stride, row, PREFETCH(0, 0), ones);
            EACH_PART scores[at / SPAN + p] += examples.bias * AT(bias_weights + at, 0)[p];
        }
        StepResult result =
            loss == JOINT_HINGE
                ? joint_step(dual.scratch, stats, i, &examples, &dual, descend)
                : OWN(dual_step)(scores, &sums, stats, i, &examples, &dual, descend, loss);
        for (int64_t at = 0; result.moves && at < stride; at += WIDTH) {
            if (loss != JOINT_HINGE) OWN(move_by_row)(weights, &given->rows, i, scores);
            else OWN(add_row)(weights + at, stride, row, scores + at / SPAN, ones);
            EACH_PART AT(bias_weights + at, 0)[p] += examples.bias * scores[at / SPAN + p];
        }
        order[kept] = i;
        kept += result.active;

        if (FLUSH_NOW(n, count)) {
            OWN(flush_sums)(stats->gap, sums.gap);
            OWN(flush_sums)(stats->loss, sums.loss);
            OWN(flush_sums)(stats->gain, sums.gain);
        }
    }
    return kept;
}

KERNEL int64_t OWN(dual_visit)(PassStats *stats, float *weights, int32_t *order, int64_t count,
                               const Examples *examples, const Dual *dual, int descend) {
#define LOOP(loss) OWN(dual_loop)(stats, weights, order, count, examples, dual, descend, loss, 1)
    switch (examples->loss) {
    case HINGE: return LOOP(HINGE);
    case SQUARED_HINGE: return LOOP(SQUARED_HINGE);
    case LOGISTIC: return LOOP(LOGISTIC);
#if WIDTH == 1
    case TUBE: return LOOP(TUBE);
    default: return LOOP(SQUARED_TUBE);
#else
    default:
        return BY_VALUES(dual_loop, stats, weights, order, count, examples, dual, descend,
                         JOINT_HINGE);
#endif
    }
}
