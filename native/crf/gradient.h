/* The gradient of the negative log-likelihood: the features' expected counts, less the true ones.
 */

/* Sorts each token's features into the common, the rare, and those that read the tag before. */
INLINE void sort_terms(const CrfData *data, const Decoder *decoder, Rows rows, int64_t first,
                       int64_t length) {
    const int32_t common = data->common, plain = decoder->ends[0];
    Term *terms = decoder->terms, *rare = data->rare;
    int64_t count = decoder->term_ends[0] = 0, rare_count = data->rare_ends[0] = 0;
    int64_t histories = decoder->history_ends[0] = 0;
    for (int64_t t = 0, at = rows.offsets[first]; t < length; t++) {
        for (int64_t stop = rows.offsets[first + t + 1]; at < stop; at++) {
            int32_t id = rows.ids[at];
            float value = value_at(&rows, at);
            if (id >= plain) {
                decoder->histories[histories++] = (History){id, 1, value};
                continue;
            }
            terms[count] = (Term){id + 1, value};
            rare[rare_count] = (Term){id - common, value};
            count += id < common, rare_count += id >= common;
        }
        decoder->term_ends[t + 1] = count, data->rare_ends[t + 1] = rare_count;
        decoder->history_ends[t + 1] = histories;
    }
    memset(terms + count, 0, TERMS_AHEAD * sizeof(Term));
}

INLINE void score_sentence(const CrfGradient *gradient, const WeightTable *table,
                           const float *pairs, const CrfData *data, const Decoder *decoder,
                           int64_t first, int64_t length) {
    const Rows *rows = &data->rows;
    const int32_t *starts = data->pair_starts;
    if (rows->values) sort_terms(data, decoder, *rows, first, length);
    else
        sort_terms(data, decoder, (Rows){.offsets = rows->offsets, .ids = rows->ids}, first,
                   length);
    for (int64_t n = 0; n < data->rare_ends[length]; n++)
        __builtin_prefetch(starts + data->rare[n].slot);
    for (int64_t t = 0; t < length; t++) {
        add_terms(decoder->scores + t * table->width, row_in(table, table->features), table,
                  decoder->terms + decoder->term_ends[t],
                  decoder->terms + decoder->term_ends[t + 1]);
        for (int64_t n = decoder->term_ends[t]; n < decoder->term_ends[t + 1]; n++)
            for (int32_t k = 0; k < table->width; k += 16)
                __builtin_prefetch(
                    gradient->table + (int64_t)decoder->terms[n].slot * table->width + k, 1);
        for (int64_t n = data->rare_ends[t]; n < data->rare_ends[t + 1]; n++) {
            int32_t start = starts[data->rare[n].slot];
            __builtin_prefetch(pairs + start), __builtin_prefetch(data->pair_tags + start);
            __builtin_prefetch(gradient->pairs + start, 1);
        }
    }
    for (int64_t t = 0; t < length; t++) {
        float *scores = decoder->scores + t * table->width;
        for (const Term *x = data->rare + data->rare_ends[t];
             x < data->rare + data->rare_ends[t + 1]; x++)
            for (int32_t at = starts[x->slot]; at < starts[x->slot + 1]; at++)
                scores[data->pair_tags[at]] += x->value * pairs[at];
        scores[data->labels[first + t]] -= data->margin;
    }
}

#define SPREAD_TERMS(Vector, lanes, vectors, greater)                                 \
    {                                                                                 \
        Vector own[vectors];                                                          \
        for (int j = 0; j < vectors; j++) own[j] = ((const Vector *)(errors + k))[j]; \
        for (const Term *term = first; term < stop; term++) {                         \
            Vector *row = (Vector *)(table + k + term->slot * width);                 \
            const float value = term->value;                                          \
            for (int j = 0; j < vectors; j++) row[j] += value * own[j];               \
        }                                                                             \
    }

/* Adds errors[width], times each term's value, to the term's row. */
INLINE void spread_terms(float *table, int64_t width, const float *errors, const Term *first,
                         const Term *stop){OVER_A_ROW(SPREAD_TERMS, width)}

INLINE void add_token(const CrfGradient *gradient, const WeightTable *table, const CrfData *data,
                      const Decoder *decoder, int64_t t, const float *errors) {
    const Term bias = {table->slots[table->features], 1};
    spread_terms(gradient->table, table->width, errors, &bias, &bias + 1);
    spread_terms(gradient->table, table->width, errors, decoder->terms + decoder->term_ends[t],
                 decoder->terms + decoder->term_ends[t + 1]);
    for (const Term *x = data->rare + data->rare_ends[t]; x < data->rare + data->rare_ends[t + 1];
         x++)
        for (int32_t at = data->pair_starts[x->slot]; at < data->pair_starts[x->slot + 1]; at++)
            gradient->pairs[at] += x->value * errors[data->pair_tags[at]];
}

/* Moves the transitions that have been counted into the gradient of each of these features. */
KERNEL void add_transitions(const CrfGradient *gradient, Lattice *self, const History *histories,
                            int64_t count) {
    for (int32_t before = 0; before <= self->labels; before++) {
        double *counts = self->counts + before * self->span;
        const double *steps = self->steps + before * self->span;
        for (const History *each = histories; each < histories + count && each->base >= 0; each++) {
            float *row = gradient->table +
                         (int64_t)self->table->slots[each->base + before] * self->table->width;
            for (int32_t tag = 0; tag < self->labels; tag++)
                row[tag] += gradient->factor * each->value * (float)(counts[tag] * steps[tag]);
        }
        memset(counts, 0, (size_t)self->span * sizeof(double));
    }
}

INLINE void prepare_steps(const CrfGradient *gradient, Lattice *self, int64_t t, int64_t length) {
    if (has_steps_for(self, t)) return;
    if (self->is_known) add_transitions(gradient, self, &self->known, 1);
    find_steps(self, t, length);
}

/* Counts a token's expected transitions, less the true one. */
INLINE void count_transitions(Lattice *self, int64_t t, int32_t before, int32_t tag) {
    const int64_t span = self->span;
    const double *alpha = t ? alpha_at(self, t - 1) : &(const double){1};
    double *counts = self->counts + (t ? 0 : self->labels * span);
    for (int32_t k = 0; k < span; k += HALF) {
        const Doubles ahead = DOUBLES(self->ahead + k);
        for (int32_t row = 0; row < (t ? self->labels : 1); row++)
            DOUBLES(counts + row * span + k) += alpha[row] * ahead;
    }
    self->counts[before * span + tag] -= 1 / self->steps[before * span + tag];
}

KERNEL double add_gradient(const CrfGradient *gradient, const WeightTable *table,
                           const float *pairs, const CrfData *data, const Decoder *decoder,
                           double *scratch, const int32_t *order, int64_t count) {
    Lattice lattice = lattice_in(scratch, decoder, table), *self = &lattice;
    const uint32_t mode = flush_subnormals();
    double loss = 0;
    for (int64_t n = 0; n < count; n++) {
        int64_t first = data->starts[order[n]], length = data->starts[order[n] + 1] - first;
        const int32_t *tags = data->labels + first;
        score_sentence(gradient, table, pairs, data, decoder, first, length);
        double likelihood = 1;
        for (int64_t t = 0; t < length; t++) {
            prepare_steps(gradient, self, t, length);
            if (!step_forward(self, t, length)) return restore_subnormals(mode), INFINITY;
            int32_t before = t ? tags[t - 1] : self->labels;
            likelihood *= self->steps[before * self->span + tags[t]] * factors_at(self, t)[tags[t]];
            if (likelihood < 1e-60 || likelihood > 1e60) loss -= log(likelihood), likelihood = 1;
        }
        loss -= log(likelihood);
        start_backward(self);
        for (int64_t t = length - 1; t >= 0; t--) {
            float *errors = decoder->scores + t * table->width;
            const double *alpha = alpha_at(self, t);
            memset(errors, 0, (size_t)table->width * sizeof(float));
            for (int32_t k = 0; k < self->labels; k++)
                errors[k] = gradient->factor * (float)(alpha[k] * self->beta[k]);
            const float missing = (float)(1 - alpha[tags[t]] * self->beta[tags[t]]);
            errors[tags[t]] = -gradient->factor * missing;
            if (missing > data->negligible) add_token(gradient, table, data, decoder, t, errors);
            prepare_steps(gradient, self, t, length);
            step_backward(self, t);
            count_transitions(self, t, t ? tags[t - 1] : self->labels, tags[t]);
            if (!self->is_known)
                add_transitions(gradient, self, decoder->histories + decoder->history_ends[t],
                                histories_at(decoder, t));
        }
        if (gradient->table == table->weights && self->is_known)
            add_transitions(gradient, self, &self->known, 1), self->is_known = 0;
    }
    if (self->is_known) add_transitions(gradient, self, &self->known, 1);
    restore_subnormals(mode);
    return loss;
}

KERNEL double add_and_dot(float *to, float factor, const float *from, const float *other,
                          int64_t count) {
    enum { BLOCK = 1024 }; /* A sum of so many floats is still precise. */
    double total = 0;
    int64_t at = 0;
    for (; at + BLOCK <= count; at += BLOCK) {
        Widest sums = {0};
        for (int64_t k = at; k < at + BLOCK; k += LANES) {
            *(Widest *)(to + k) += factor * *(const Widest *)(from + k);
            sums += *(Widest *)(to + k) * *(const Widest *)(other + k);
        }
        total += sum_lanes(sums);
    }
    for (; at < count; at++) to[at] += factor * from[at], total += (double)to[at] * other[at];
    return total;
}
