/* What a trained field says of a sentence, beyond its best tags. */
#include <stdbool.h>

INLINE void add_like_pairs(double *marginals, const Lattice *self, const int32_t *types,
                           int64_t t) {
    const int32_t labels = self->labels;
    for (int32_t before = 0; before < labels; before++)
        for (int32_t tag = 0; tag < labels; tag++) {
            if (types[before] != types[tag]) continue;
            double both = alpha_at(self, t - 1)[before] * self->steps[before * self->span + tag] *
                          self->ahead[tag];
            marginals[labels + tag] += both, marginals[before - labels] += both;
        }
}

INLINE void go_forward(Lattice *self, const Decoder *decoder, const WeightTable *table,
                       const Rows *rows, int64_t first, int64_t length) {
    score_tokens(decoder, table, rows, NULL, first, length);
    for (int64_t t = 0; t < length; t++) {
        if (!has_steps_for(self, t)) find_steps(self, t, length);
        step_forward(self, t, length);
    }
    start_backward(self);
}

KERNEL void find_marginals(double *marginals, const int32_t *types, const WeightTable *table,
                           const Rows *rows, const Decoder *decoder, double *scratch,
                           const int64_t *starts, int64_t count) {
    Lattice lattice = lattice_in(scratch, decoder, table), *self = &lattice;
    for (int64_t s = 0; s < count; s++) {
        int64_t first = starts[s], length = starts[s + 1] - first;
        go_forward(self, decoder, table, rows, first, length);
        for (int64_t t = length - 1; t >= 0; t--) {
            const double *alpha = alpha_at(self, t);
            double *all = marginals + 3 * (first + t) * self->labels;
            for (int32_t k = 0; k < self->labels; k++) all[k] += alpha[k] * self->beta[k];
            if (!t) break;
            if (!has_steps_for(self, t)) find_steps(self, t, length);
            step_backward(self, t);
            add_like_pairs(all, self, types, t);
        }
    }
}

/* Sums the steps from a tag to the next token's that join it, or else to those that do not. Each
 * is weighted by shares[its tag], unless `shares` is NULL. */
INLINE double sum_of_steps(const Lattice *self, int32_t before, const uint8_t *joins, bool joined,
                           const double *shares) {
    double sum = 0;
    for (int32_t k = 0; k < self->labels; k++)
        if (joins[before * self->labels + k] == joined)
            sum += self->steps[before * self->span + k] * self->ahead[k] * (shares ? shares[k] : 1);
    return sum;
}

/* Going backward, shares[tag] is the probability that the span goes on and ends as it does in
 * `tags`, given that tag at the current token. */
KERNEL void find_span_chances(double *chances, const int32_t *tags, const int32_t *types,
                              const uint8_t *joins, const WeightTable *table, const Rows *rows,
                              const Decoder *decoder, double *scratch, const int64_t *starts,
                              int64_t count) {
    Lattice lattice = lattice_in(scratch, decoder, table), *self = &lattice;
    const int32_t labels = self->labels;
    double *shares = self->counts, *earlier = self->counts + self->span;
    for (int64_t s = 0; s < count; s++) {
        int64_t first = starts[s], length = starts[s + 1] - first;
        if (!length) continue;
        const int32_t *own = tags + first;
        go_forward(self, decoder, table, rows, first, length);
        for (int32_t k = 0; k < labels; k++) shares[k] = types[k] == types[own[length - 1]];
        for (int64_t t = length - 1; t > 0; t--) {
            if (!has_steps_for(self, t)) find_steps(self, t, length);
            step_backward(self, t);
            bool goes_on = joins[own[t - 1] * labels + own[t]];
            for (int32_t k = 0; k < labels; k++) {
                if (!goes_on && types[own[t]] >= 0)
                    chances[first + t] +=
                        alpha_at(self, t - 1)[k] * sum_of_steps(self, k, joins, false, shares);
                earlier[k] = 0;
                if (types[k] >= 0 && types[k] == types[own[t - 1]] && self->beta[k] > 0)
                    earlier[k] = sum_of_steps(self, k, joins, goes_on, goes_on ? shares : NULL) /
                                 self->beta[k];
            }
            memcpy(shares, earlier, (size_t)labels * sizeof(double));
        }
        for (int32_t k = 0; k < labels && types[own[0]] >= 0; k++)
            chances[first] += alpha_at(self, 0)[k] * self->beta[k] * shares[k];
    }
}

/* Writes the best[most] continuations of the sorted lists[labels, most], by merging those. A list's
 * score rises by steps[its tag], or by nothing if `steps` is NULL. */
INLINE void merge_prefixes(Prefix *best, int32_t most, const Prefix *lists, int32_t labels,
                           const double *steps, double own, int32_t *heads) {
    memset(heads, 0, (size_t)labels * sizeof(int32_t));
    for (int32_t rank = 0; rank < most; rank++) {
        Prefix found = {-INFINITY, 0, 0};
        for (int32_t tag = 0; tag < labels; tag++) {
            double score =
                lists[(int64_t)tag * most + heads[tag]].score + (steps ? steps[tag] : 0) + own;
            if (score > found.score) found = (Prefix){score, tag, heads[tag]};
        }
        best[rank] = found, heads[found.back]++;
    }
}

/* This is Viterbi's algorithm, with a list of prefixes for each tag in place of the best one. */
KERNEL int32_t find_best(int32_t *tags, double *probabilities, int32_t most,
                         const WeightTable *table, const Rows *rows, const Decoder *decoder,
                         double *scratch, Prefix *prefixes, int32_t *heads) {
    Lattice lattice = lattice_in(scratch, decoder, table), *self = &lattice;
    const int32_t labels = self->labels;
    const int64_t length = rows->count, layer = (int64_t)labels * most;
    score_tokens(decoder, table, rows, NULL, 0, length);
    for (int64_t t = 0; t < length; t++) {
        if (!has_steps_for(self, t)) {
            find_steps(self, t, length);
            for (int64_t at = 0; at < (int64_t)labels * self->span; at++)
                self->counts[at] = log(self->steps_back[at]);
        }
        if (!step_forward(self, t, length)) return 0;
        for (int32_t tag = 0; tag < labels; tag++) {
            Prefix *own = prefixes + t * layer + (int64_t)tag * most;
            if (t) {
                merge_prefixes(own, most, prefixes + (t - 1) * layer, labels,
                               self->counts + tag * self->span, log(factors_at(self, t)[tag]),
                               heads);
                continue;
            }
            for (int32_t rank = 0; rank < most; rank++)
                own[rank] = (Prefix){rank ? -INFINITY : log(alpha_at(self, 0)[tag]), 0, 0};
        }
    }
    Prefix *ends = prefixes + length * layer;
    merge_prefixes(ends, most, ends - layer, labels, NULL, 0, heads);
    int32_t found = 0;
    for (; found < most && ends[found].score > -INFINITY; found++) {
        Prefix prefix = ends[found];
        probabilities[found] = fmin(exp(prefix.score), 1);
        for (int64_t t = length - 1; t >= 0; t--) {
            tags[found * length + t] = prefix.back;
            prefix = prefixes[t * layer + (int64_t)prefix.back * most + prefix.rank];
        }
    }
    return found;
}
