/* Runs coordinate descent over the data's columns, on a quadratic model of any smooth loss plus an
 * L1 penalty (newGLMNET: Yuan, Ho and Lin, 2012). The tables have a row for each example. */

KERNEL void OWN(lasso_quadratic)(double *loss, float *model, const float *margins, int64_t count,
                                 const Examples *given) {
    const Examples examples = *given;
    Floats losses[PARTS] = {0};
    for (int64_t i = 0; i < count; i++) {
        EACH_PART {
            OWN(Label) label = OWN(label_of)(&examples, (int32_t)i, p);
            OWN(Derivatives) here = OWN(derivatives)(&examples, label, AT(margins, i)[p]);
            losses[p] += here.loss;
            AT(model, 2 * i)[p] = here.slope;
            AT(model, 2 * i + 1)[p] = here.curvature;
        }
        if (FLUSH_NOW(i, count)) OWN(flush_sums)(loss, losses);
    }
}

INLINE int64_t OWN(lasso_loop)(PassStats *stats, float *model, int32_t *order, int64_t count,
                               const Examples *given, const Lasso *state, int descend, int ones) {
    const Examples examples = *given;
    const Lasso lasso = *state;
    const int64_t stride = 2 * WIDTH;
    float *slopes = model, *curvatures = model + WIDTH;
    const Floats zero = {0};
    Floats violations[PARTS] = {0};
    int64_t kept = 0;
    for (int64_t n = 0; n < count; n++) {
        int32_t j = order[n];
        if (n + 8 < count) {
            __builtin_prefetch(examples.rows.offsets + order[n + 8]);
            __builtin_prefetch(lasso.penalties + order[n + 8]);
            __builtin_prefetch(AT(lasso.weights, order[n + 8]));
            if (descend) __builtin_prefetch(AT(lasso.diagonal, order[n + 8]));
        }
        Row row = row_at(&examples.rows, j, ones);
        Floats gradients[PARTS], steps[PARTS], penalty = zero + lasso.penalties[j];
        OWN(dot)(gradients, slopes, stride, row, PREFETCH(0, 0), ones);

        Mask active = {0}, moves = {0};
        EACH_PART {
            Floats w = AT(lasso.weights, j)[p], g = gradients[p], excess = absolute(g) - penalty;
            Floats violation = choose(w == 0, maximum(excess, zero),
                                      absolute(g + choose(w > 0, penalty, -penalty)));
            violations[p] += violation;
            AT(stats->highest, 0)[p] = maximum(AT(stats->highest, 0)[p], violation);
            active |= (w != 0) | (excess > -AT(lasso.slack, 0)[p]);
            if (!descend) continue;

            Floats h = AT(lasso.diagonal, j)[p];
            Floats step = minimum(maximum(-w, -(g + penalty) / h), -(g - penalty) / h);
            steps[p] = minimum(maximum(step, zero - 10), zero + 10); /* h may be nearly 0. */
            AT(lasso.weights, j)[p] = w + steps[p];
            moves |= steps[p] != 0;
        }
        if (descend && some(moves)) {
            for (int64_t at = 0; at < row.size; at++) {
                int32_t id = row.ids[at];
                float value = VALUE(at);
                EACH_PART CELLS(slopes, id)[p] +=
                    value * ((Cell *)steps)[p] * CELLS(curvatures, id)[p];
            }
        } else if (!descend && some(active)) {
            Cell sums[2][PARTS] = {0};
            int64_t at = 0;
            for (; at + 2 <= row.size; at += 2)
                for (int s = 0; s < 2; s++)
                    EACH_PART sums[s][p] += VALUE(at + s) * VALUE(at + s) *
                                            CELLS(curvatures, row.ids[at + s])[p];
            if (at < row.size)
                EACH_PART sums[0][p] += VALUE(at) * VALUE(at) * CELLS(curvatures, row.ids[at])[p];
            EACH_PART ((Cell *)AT(lasso.diagonal, j))[p] = sums[0][p] + sums[1][p] + 1e-12f;
        }
        order[kept] = j;
        kept += some(active);
        if (FLUSH_NOW(n, count)) OWN(flush_sums)(stats->gap, violations);
    }
    return kept;
}

INLINE void OWN(add_columns)(float *margins, const int32_t *order, int64_t count,
                             const Examples *given, const float *changes, int ones) {
    const Examples examples = *given;
    for (int64_t n = 0; n < count; n++) {
        Mask moves = {0};
        EACH_PART moves |= AT(changes, n)[p] != 0;
        if (some(moves))
            OWN(add_row)(margins, WIDTH, AHEAD(0), AT(changes, n), ones);
    }
}

KERNEL int64_t OWN(lasso_visit)(PassStats *stats, float *model, int32_t *order, int64_t count,
                                const Examples *examples, const Lasso *lasso, int descend) {
    return BY_VALUES(lasso_loop, stats, model, order, count, examples, lasso, descend);
}

KERNEL void OWN(lasso_add_columns)(float *margins, const int32_t *order, int64_t count,
                                   const Examples *examples, const float *changes) {
    BY_VALUES(add_columns, margins, order, count, examples, changes);
}
