/* Learns online from one example at a time. A rule gives each class a step, and the class's
 * weights move by that times the example. With y = ±1 for whether the class is right, and s its
 * score or, where one class is to win, the lead of the right one over the best of the others:
 *
 *   BY_MISTAKE   rate y, if y s <= margin (Rosenblatt, 1958)
 *   BY_FACTOR    the same, on the exponents of w = (e^θ - e^-θ) / 2 (Littlestone, 1989)
 *   BY_DISTANCE  the least that brings the loss to 0, and at most `rate` (Crammer et al., 2006)
 *   BY_LOGISTIC, BY_HINGE, BY_SQUARE   -rate x the slope of the loss, each class against the rest
 *   BY_COUNT     rate for the right classes, and for one more column that counts every example */
#include "online/table.h"

INLINE float step_for_square(Training *training, float error, float length) {
    training->loss += (double)error * error;
    return error * fminf(training->rate, 1 / length); /* It never steps past the target. */
}

/* Returns the step for a given lead, in a direction of the given squared length. */
INLINE float step_for_lead(Training *training, float lead, float length) {
    float shortfall = training->margin - lead;
    switch (training->rule) {
    case BY_DISTANCE:
        training->loss += fmaxf(shortfall, 0);
        return fminf(fmaxf(shortfall, 0) / length, training->rate);
    case BY_LOGISTIC:
        if (lead > 12) return 0;
        training->loss += lead < -12 ? -lead : log1pf(expf(-lead));
        return training->rate / (1 + expf(lead));
    case BY_HINGE:
        training->loss += fmaxf(shortfall, 0);
        return shortfall > 0 ? training->rate : 0;
    case BY_SQUARE:
        return step_for_square(training, 1 - lead, length);
    default:
        training->loss += shortfall >= 0;
        return shortfall >= 0 ? training->rate : 0;
    }
}

INLINE float step_for_error(Training *training, float error, float length) {
    if (training->rule == BY_DISTANCE)
        return copysignf(step_for_lead(training, 2 * training->margin - fabsf(error), length),
                         error);
    return step_for_square(training, error, length);
}

/* Turns scores[width] into steps. `signs` is scratch. */
INLINE void find_steps(float *scores, float *signs, Training *training, int32_t row, float length) {
    if (training->targets) {
        scores[0] = step_for_error(training, training->targets[row] - scores[0], length);
        return;
    }
    int32_t classes = training->classes, label = training->labels[row];
    const Rows *sets = training->sets;
    if (!sets && training->rule <= BY_DISTANCE) {
        int32_t rival = !label;
        for (int32_t k = 0; k < classes; k++)
            if (k != label && scores[k] > scores[rival]) rival = k;
        float step = step_for_lead(training, scores[label] - scores[rival], 2 * length);
        memset(scores, 0, (size_t)classes * sizeof(float));
        scores[label] = step, scores[rival] = -step;
        return;
    }
    for (int32_t k = 0; k < classes; k++) signs[k] = sets || k != label ? -1 : 1;
    if (sets)
        for (int64_t at = sets->offsets[label]; at < sets->offsets[label + 1]; at++)
            signs[sets->ids[at]] = 1;
    for (int32_t k = 0; k < classes; k++)
        scores[k] = training->rule == BY_COUNT
                        ? training->rate * (signs[k] > 0)
                        : signs[k] * step_for_lead(training, signs[k] * scores[k], length);
    if (training->rule == BY_COUNT) scores[classes] = training->rate;
}

INLINE void take_steps(WeightTable *table, Rule rule, int32_t id, float value, const float *steps,
                       const int32_t *moved, int32_t count) {
    int64_t first = claim_row(table, id);
    for (int32_t n = 0; n < count; n++) {
        float by = steps[moved[n]] * value, weight = table->weights[first + moved[n]];
        if (rule == BY_FACTOR) by = sinhf(fmaxf(fminf(asinhf(weight) + by, 30), -30)) - weight;
        change(table, first + moved[n], by);
    }
}

/* Fills scores[width], and returns the example's squared length, with the bias. */
INLINE float score_example(float *scores, const WeightTable *table, const Training *training, int64_t at,
                           int64_t stop) {
    enum { SOME = 128 };
    Term terms[SOME + TERMS_AHEAD];
    float length = 1;
    const float *start = row_in(table, table->features);
    do {
        int count = 0;
        for (int64_t end = at + SOME < stop ? at + SOME : stop; at < end; at++) {
            float value = is_dropped(training, at) ? 0 : value_at(&training->rows, at);
            length += value * value;
            int32_t slot = table->slots[training->rows.ids[at]];
            __builtin_prefetch(table->weights + (int64_t)slot * table->width);
            terms[count] = (Term){slot, value};
            count += (slot != 0) & (value != 0);
        }
        memset(terms + count, 0, TERMS_AHEAD * sizeof(Term));
        add_terms(scores, start, table, terms, terms + count);
        start = scores;
    } while (at < stop);
    return length;
}

KERNEL int64_t learn_examples(WeightTable *table, Training *training, const int32_t *order,
                              int64_t count) {
    const Rows *rows = &training->rows;
    float *steps = training->scratch;
    for (int64_t n = 0; n < count; n++, table->clock++) {
        int64_t first = rows->offsets[order[n]], stop = rows->offsets[order[n] + 1];
        if (table->used + stop - first + 1 > table->room) return n;
        if (n + 1 < count) __builtin_prefetch(rows->ids + rows->offsets[order[n + 1]]);

        float length = score_example(steps, table, training, first, stop);
        double earlier_loss = training->loss;
        find_steps(steps, steps + table->width, training, order[n], length);
        if (training->costs) {
            float cost = training->costs[order[n]];
            training->loss = earlier_loss + cost * (training->loss - earlier_loss);
            for (int32_t k = 0; k < table->width; k++) steps[k] *= cost;
        }

        int32_t moving = 0, *moved = training->moved;
        for (int32_t k = 0; k < training->classes + (training->rule == BY_COUNT); k++)
            if (steps[k] != 0) moved[moving++] = k;
        if (!moving) continue;
        for (int64_t at = first; at < stop; at++) {
            if (is_dropped(training, at)) continue;
            float value = value_at(rows, at);
            take_steps(table, training->rule, rows->ids[at], value, steps, moved, moving);
        }
        take_steps(table, training->rule, table->features, 1, steps, moved, moving);
    }
    return count;
}
