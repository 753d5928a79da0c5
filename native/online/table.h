/* Reads and updates a table of weights. */
#ifndef CHARES_ONLINE_TABLE_H
#define CHARES_ONLINE_TABLE_H
#include <math.h>
#include <string.h>

#include "random.h"

INLINE const float *row_in(const WeightTable *table, int32_t id) {
    return table->weights + (int64_t)table->slots[id] * table->width;
}

INLINE float value_at(const Rows *rows, int64_t at) { return rows->values ? rows->values[at] : 1; }

INLINE int is_dropped(const Training *training, int64_t at) {
    if (!training || training->dropout == 0) return 0;
    uint64_t bits = (training->key + (uint64_t)at) * 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 32) * 0xbf58476d1ce4e5b9u;
    return (float)(int32_t)(bits >> 40) < training->dropout * 0x1p24f;
}

/* Runs a block for each part of a row, starting at `k`, with as many floats as registers can
 * hold. */
#define OVER_A_ROW(BLOCK, width)                                             \
    for (int64_t k = 0; k < width; k += 48) {                                \
        if (width - k >= 48) BLOCK(Widest, LANES, 48 / LANES, larger_widest) \
        else if (width - k == 32) BLOCK(Widest, LANES, 32 / LANES, larger_widest) \
        else if (width - k == 16) BLOCK(Widest, LANES, 16 / LANES, larger_widest) \
        else if (width == 8) BLOCK(Floats4, 4, 2, larger4)                   \
        else BLOCK(Floats4, 4, 1, larger4)                                   \
    }

#define ADD_TERMS(Vector, lanes, vectors, greater)                                     \
    {                                                                                  \
        Vector sums[vectors];                                                          \
        for (int j = 0; j < vectors; j++) sums[j] = ((const Vector *)(start + k))[j];  \
        for (const Term *term = first; term < stop; term++) {                          \
            const Vector *row = (const Vector *)(weights + k + term->slot * width);    \
            const float *later = weights + k + term[TERMS_AHEAD].slot * width;         \
            for (int j = 0; j < vectors * lanes; j += 16) __builtin_prefetch(later + j); \
            for (int j = 0; j < vectors; j++) sums[j] += term->value * row[j];         \
        }                                                                              \
        for (int j = 0; j < vectors; j++) ((Vector *)(out + k))[j] = sums[j];          \
    }

/* Writes `start` plus the terms' rows to out[width]. It prefetches TERMS_AHEAD terms past
 * `stop`. */
INLINE void add_terms(float *out, const float *start, const WeightTable *table, const Term *first,
                      const Term *stop) {
    const float *weights = table->weights;
    int64_t width = table->width;
    OVER_A_ROW(ADD_TERMS, width)
}

/* Returns the offset of a feature's row, and gives it a spare row of zeros if it has none. */
INLINE int64_t claim_row(WeightTable *table, int32_t id) {
    if (!table->slots[id]) table->slots[id] = (int32_t)table->used++;
    return (int64_t)table->slots[id] * table->width;
}

/* Adds to one weight. The mean of the weights over time is then weights - sums / clock. */
INLINE void change(WeightTable *table, int64_t cell, float by) {
    table->weights[cell] += by;
    if (table->sums) table->sums[cell] += (float)table->clock * by;
}

#endif
