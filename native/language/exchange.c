/* Clusters words by the exchange algorithm (Kneser and Ney, 1993). Each word in turn moves to the
 * class that most raises the likelihood of a class bigram model, which up to a constant is
 *
 *   the sum of n log n over the pairs of classes - 2 x the sum of n log n over the classes.
 *
 * A penalty on each token for the size of its class keeps the output layer quick. */
#include <math.h>
#include <string.h>

#include "kernels.h"

static inline double n_log_n(const WordClasses *state, int32_t n) {
    return n < state->tabulated ? state->entropies[n] : n * log(n);
}

static inline double growth(const WordClasses *state, int32_t n, int32_t more) {
    return n_log_n(state, n + more) - n_log_n(state, n);
}

/* Counts the classes of the other words before and after a word. Returns how often it repeats. */
static int32_t count_neighbours(const WordClasses *state, int32_t word) {
    int32_t *before = state->neighbours, *after = before + state->classes, repeats = 0;
    memset(before, 0, 2 * (size_t)state->classes * sizeof(int32_t));
    for (int64_t at = state->offsets[word]; at < state->offsets[word + 1]; at++) {
        const int32_t *token = state->tokens + state->places[at];
        if (token[-1] == word) repeats++;
        else before[state->class_of[token[-1]]]++;
        if (token[1] != word) after[state->class_of[token[1]]]++;
    }
    return repeats;
}

/* Adds the word whose neighbours have been counted to a class or, with a sign of -1, removes it. */
static void shift(const WordClasses *state, int64_t own, int32_t count, int32_t repeats, int sign) {
    const int64_t classes = state->classes;
    const int32_t *before = state->neighbours, *after = before + classes;
    for (int64_t other = 0; other < classes; other++) {
        const int64_t into = other * classes + own, from = own * classes + other;
        const int32_t leaving = after[other] + (other == own ? repeats : 0);
        if (before[other]) state->reversed[from] = state->pairs[into] += sign * before[other];
        if (leaving) state->reversed[into] = state->pairs[from] += sign * leaving;
    }
    state->totals[own] += sign * count, state->sizes[own] += sign;
}

static int32_t best_class(const WordClasses *state, int32_t count, int32_t repeats, int32_t best) {
    const int64_t classes = state->classes;
    const int32_t *before = state->neighbours, *after = before + classes;
    double *gains = state->gains;
    for (int64_t k = 0; k < classes; k++) {
        /* The loops below count the pair of a class with itself twice, and this corrects them. */
        const int32_t same = state->pairs[k * classes + k];
        gains[k] = growth(state, same, before[k] + after[k] + repeats);
        gains[k] -= growth(state, same, before[k]) + growth(state, same, after[k]);
        gains[k] -= 2 * growth(state, state->totals[k], count);
        gains[k] -= state->size_penalty * (state->totals[k] + (count + 1.0) * state->sizes[k]);
    }
    for (int64_t other = 0; other < 2 * classes; other++) {
        const int32_t more = state->neighbours[other];
        const int32_t *row = (other < classes ? state->pairs : state->reversed);
        row += other % classes * classes;
        for (int64_t k = 0; more && k < classes; k++) gains[k] += growth(state, row[k], more);
    }
    for (int32_t k = 0; k < classes; k++)
        if (gains[k] > gains[best]) best = k;
    return best;
}

int32_t exchange_words(const WordClasses *state, int32_t first, int32_t stop) {
    int32_t moved = 0;
    for (int32_t word = first; word < stop; word++) {
        const int32_t own = state->class_of[word];
        if (state->sizes[own] == 1) continue;
        const int32_t count = (int32_t)(state->offsets[word + 1] - state->offsets[word]);
        const int32_t repeats = count_neighbours(state, word);
        shift(state, own, count, repeats, -1);
        state->class_of[word] = best_class(state, count, repeats, own);
        shift(state, state->class_of[word], count, repeats, 1);
        moved += state->class_of[word] != own;
    }
    return moved;
}
