/* The sums of an interior-point method for the hinge and the absolute loss, in double precision.
 * learners/linear/interior.py has the mathematics. */

typedef double Doubles __attribute__((vector_size(4 * LANES), aligned(8), may_alias));
enum { DOUBLES = LANES / 2 };

INLINE double interior_score(const double *vector, Row row, double bias, int32_t features) {
    double sums[4] = {bias * vector[features]};
    int64_t at = 0;
    for (; at + 4 <= row.size; at += 4)
        for (int s = 0; s < 4; s++)
            sums[s] += (row.values ? row.values[at + s] : 1) * vector[row.ids[at + s]];
    for (; at < row.size; at++) sums[0] += (row.values ? row.values[at] : 1) * vector[row.ids[at]];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* Adds the row to each column of pairs[features + 1, 2], times that column's factor. */
INLINE void interior_add(double *pairs, Row row, double bias, int32_t features, double first,
                         double second) {
    typedef double Pair __attribute__((vector_size(16), aligned(8), may_alias));
    const Pair factors = {first, second};
    for (int64_t at = 0; at < row.size; at++)
        ((Pair *)pairs)[row.ids[at]] += (double)(row.values ? row.values[at] : 1) * factors;
    ((Pair *)pairs)[features] += bias * factors;
}

/* Adds a row's outer product to the lower triangle, and to a little of the upper. `dense` is 0. */
INLINE void interior_outer(double *matrix, int64_t stride, double *dense, Row row, double bias,
                           int32_t features, double factor) {
    for (int64_t at = 0; at < row.size; at++) dense[row.ids[at]] = row.values ? row.values[at] : 1;
    dense[features] = bias;
    for (int64_t at = 0; at <= row.size; at++) {
        const int32_t id = at < row.size ? row.ids[at] : features;
        const double scale = factor * dense[id];
        Doubles *line = (Doubles *)(matrix + id * stride);
        for (int32_t k = 0; k <= id / DOUBLES; k++) line[k] += scale * ((Doubles *)dense)[k];
    }
    for (int64_t at = 0; at < row.size; at++) dense[row.ids[at]] = 0;
}

KERNEL void interior_move(InteriorSums *sums, LossTerm *terms, int64_t count,
                          const Examples *examples, const double *weights, double length) {
    const int32_t features = examples->features;
    const double bias = examples->bias;
    const int64_t stride = sums->stride;
    double *dense = sums->matrix + (features + 1) * stride;
    for (LossTerm *t = terms; t < terms + count; t++) {
        t->above += length * t->step, t->below -= length * t->step;
        t->slack += length * t->slack_step, t->excess += length * t->excess_step;
        t->step = t->slack_step = t->excess_step = 0;

        const Row row = row_at(&examples->rows, (int32_t)t->row, !examples->rows.values);
        const double error = t->error = t->target - interior_score(weights, row, bias, features);
        const double alpha = t->above < t->below ? t->low + t->above : t->high - t->below;
        const double theta = t->above * t->below / (t->slack * t->below + t->excess * t->above);
        sums->loss += error * (error > 0 ? t->high : t->low);
        sums->dual += alpha * t->target;
        sums->products += t->above * t->slack + t->below * t->excess;
        interior_add(sums->vectors, row, bias, features, alpha, theta * error);
        interior_outer(sums->matrix, stride, dense, row, bias, features, theta);
    }
}

KERNEL void interior_aim(InteriorSums *sums, LossTerm *terms, int64_t count,
                         const Examples *examples, const double *change, double barrier) {
    const int32_t features = examples->features;
    const double bias = examples->bias;
    double steepest = sums->steepest;
    for (LossTerm *t = terms; t < terms + count; t++) {
        const Row row = row_at(&examples->rows, (int32_t)t->row, !examples->rows.values);
        const double over_above = 1 / t->above, over_below = 1 / t->below;
        const double theta = 1 / (t->slack * over_above + t->excess * over_below);
        const double lower = (barrier - t->step * t->slack_step) * over_above;
        const double upper = (barrier + t->step * t->excess_step) * over_below;
        const double moved = interior_score(change, row, bias, features);
        const double step = t->step = theta * (t->error - moved + lower - upper);
        t->slack_step = lower - t->slack * (1 + step * over_above);
        t->excess_step = upper - t->excess * (1 - step * over_below);

        const double falls[4] = {-step * over_above, step * over_below, -t->slack_step / t->slack,
                                 -t->excess_step / t->excess};
        for (int k = 0; k < 4; k++) steepest = falls[k] > steepest ? falls[k] : steepest;
        if (barrier) continue;
        sums->products += step * (t->slack_step - t->excess_step);
        const double second_order = t->slack_step * over_above + t->excess_step * over_below;
        interior_add(sums->vectors, row, bias, features, theta * (over_above - over_below),
                     -theta * step * second_order);
    }
    sums->steepest = steepest;
}

KERNEL void cholesky(double *matrix, int32_t size, int32_t stride) {
    for (int64_t i = 0; i < size; i++) {
        double *line = matrix + i * stride;
        for (int64_t j = 0; j <= i; j++) {
            const double *other = matrix + j * stride;
            Doubles parts = {0};
            int64_t k = 0;
            for (; k + DOUBLES <= j; k += DOUBLES)
                parts += *(const Doubles *)(line + k) * *(const Doubles *)(other + k);
            double sum = 0;
            for (int lane = 0; lane < DOUBLES; lane++) sum += parts[lane];
            for (; k < j; k++) sum += line[k] * other[k];
            /* No pivot is under 1, unless rounding has made it so. */
            if (j < i) line[j] = (line[j] - sum) / other[j];
            else line[i] = sqrt(fmax(1 + line[i] - sum, 1 + 1e-14 * line[i]));
        }
    }
}
