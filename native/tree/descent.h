/* Dual coordinate descent on the squared hinge (Hsieh et al., 2008), for up to 16 siblings.
 *
 *   primal   min_w  |w|^2 / 2 + sum_i C_i max(0, 1 - y_i w.x_i)^2
 *   dual     max_a  sum_i (a_i - a_i^2 / 4C_i) - |w|^2 / 2,   where w = sum_i a_i y_i x_i, a >= 0
 *
 * At the optimum both are sum_i a_i / 2, to which the duality gap is compared.
 *
 * A tenth of the rows wait until the rest are nearly fitted. Their scores then show how likely a
 * child is, given its score on a new example, and the last passes fit them too. */

enum { HELD_OUT_ONE_IN = 10, ROW_WORK = 10 };
#define HELD_OUT_SLACK 2 /* The first stage ends at this multiple of the tolerance. */

INLINE Mask lane_numbers(int p) {
    Mask numbers;
    for (int k = 0; k < LANES; k++) numbers[k] = p * LANES + k;
    return numbers;
}

/* Visits order[from..to), and adds to the gap and to the sum of alpha. */
INLINE int64_t visit_rows(const SiblingDescent *given, int64_t from, int64_t to, int64_t work) {
    const SiblingDescent d = *given; /* No store to the weights can alias this copy. */
    const Widest zero = {0}, one = zero + 1;
    Widest gap = {0}, alpha_sum = {0}, *intercepts = LINE(d.weights, d.features);
    int64_t n = from;
    for (; n < to && work > 0; n++) {
        if (n + 8 < to) {
            int32_t later = d.order[n + 8];
            __builtin_prefetch(d.rows + later), __builtin_prefetch(LINE(d.alpha, later));
            __builtin_prefetch(d.masks + later), __builtin_prefetch(d.costs + later);
            prefetch_nonzeros(d.rows[d.order[n + 3]]);
        }
        const int32_t i = d.order[n];
        const UnitRow row = d.rows[i];
        const float cost = d.costs[i], diagonal = 0.5f / cost;
        const float step_size = 1 / ((row.scale > 0) + d.bias * d.bias + diagonal);
        Widest steps[PARTS];
        multiply_row(steps, d.weights, row);
        uint32_t moves = 0;
        EACH_PART {
            Mask is_positive = (((Mask){0} + 1) << lane_numbers(p) & (int32_t)d.masks[i]) != 0;
            Widest sign = choose(is_positive, one, -one), alpha = LINE(d.alpha, i)[p];
            Widest miss = 1 - sign * (steps[p] + d.bias * intercepts[p]);
            miss = choose(lane_numbers(p) < d.lanes, miss, zero);
            Widest excess = larger_widest(miss, zero), slope = miss - diagonal * alpha;
            Widest next = larger_widest(alpha + step_size * slope, zero);
            gap += cost * excess * excess - alpha * (miss - 0.5f * diagonal * alpha);
            alpha_sum += LINE(d.alpha, i)[p] = next;
            steps[p] = sign * (next - alpha);
            intercepts[p] += d.bias * steps[p];
            moves |= lane_bits(next != alpha);
        }
        if (moves) add_row(d.weights, row, steps);
        work -= ROW_WORK + row.size;
    }
    d.progress->position = (double)n;
    d.progress->gap += sum_lanes(gap), d.progress->alpha_sum += sum_lanes(alpha_sum);
    return work;
}

/* Scores order[from..count) as the pruned model will, and adds them to the histogram. */
INLINE void score_held_out(const SiblingDescent *d, int64_t from) {
    for (int64_t n = from; n < d->count; n++) {
        const int32_t i = d->order[n];
        const UnitRow row = d->rows[i];
        if (n + 2 < d->count) prefetch_nonzeros(d->rows[d->order[n + 2]]);
        Widest scores[PARTS];
        EACH_PART scores[p] = d->bias * LINE(d->weights, d->features)[p];
        for (int32_t at = 0; at < row.size; at++) {
            float value = row.values ? row.scale * row.values[at] : row.scale;
            EACH_PART {
                Widest weights = LINE(d->weights, row.ids[at])[p];
                scores[p] += value * choose(absolute(weights) >= d->min_weight, weights, (Widest){0});
            }
        }
        for (int k = 0; k < d->lanes; k++) {
            float bin = (scores[k / LANES][k % LANES] + 3) * (MARGIN_BINS / 6);
            int at = bin >= MARGIN_BINS ? MARGIN_BINS - 1 : bin > 0 ? (int)bin : 0;
            d->histogram[(d->masks[i] >> k & 1) * MARGIN_BINS + at] += d->costs[i];
        }
    }
}

KERNEL void descend_siblings(const SiblingDescent *d, int64_t work) {
    DescentProgress *progress = d->progress;
    if (progress->passes == 0 && progress->position == 0) shuffle(d->order, d->count, d->seed, 1, 0);
    while (progress->stage < 2 && work > 0) {
        const int64_t count = d->count - (progress->stage ? 0 : d->count / HELD_OUT_ONE_IN);
        if (progress->position == 0) shuffle(d->order, count, d->seed, 0, (uint64_t)progress->passes);
        work = visit_rows(d, (int64_t)progress->position, count, work);
        if (progress->position < count) break;
        const double tolerance = d->tolerance * (progress->stage ? 1 : HELD_OUT_SLACK);
        const double passes_left = d->most_passes - ++progress->passes;
        if (progress->gap <= tolerance * progress->alpha_sum / 2 || passes_left <= !progress->stage) {
            if (progress->stage++ == 0) score_held_out(d, count);
        }
        progress->position = progress->gap = progress->alpha_sum = 0;
    }
}

KERNEL int64_t collect_weights(int32_t *row_numbers, float *weights, float *table, int32_t rows,
                               int32_t first_child, float min_weight) {
    int64_t count = 0;
    for (int32_t row = 0; row < rows; row++) {
        Widest *line = LINE(table, row);
        uint32_t kept = 0;
        EACH_PART kept |= lane_bits((absolute(line[p]) >= min_weight) & (line[p] != 0)) << p * LANES;
        for (; kept; kept &= kept - 1) {
            int lane = __builtin_ctz(kept);
            row_numbers[count] = row;
            weights[count++] = with_child(((float *)line)[lane], first_child + lane);
        }
        EACH_PART line[p] = (Widest){0};
    }
    return count;
}
