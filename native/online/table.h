/* Reading and changing a table of weights. */
#ifndef CHARES_ONLINE_TABLE_H
#define CHARES_ONLINE_TABLE_H
#include <math.h>
#include <string.h>

#include "random.h"

enum { GATHERED = 128 };

/* Some rows of a table that are to be added up, and are on their way from memory. */
typedef struct {
    const float *rows[GATHERED];
    float values[GATHERED];
    int count;
} Gathered;

INLINE const float *row_in(const Table *table, int32_t id) {
    return table->weights + (int64_t)table->slots[id] * table->width;
}

INLINE float value_at(const Rows *rows, int64_t at) { return rows->values ? rows->values[at] : 1; }

INLINE int is_dropped(const Lesson *lesson, int64_t at) {
    if (!lesson || lesson->dropout == 0) return 0;
    uint64_t bits = (lesson->key + (uint64_t)at) * 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 32) * 0xbf58476d1ce4e5b9u;
    return (float)(int32_t)(bits >> 40) < lesson->dropout * 0x1p24f;
}

#define ADD_ROWS(Vector, lanes)                                                    \
    for (int32_t k = 0; k < width; k += lanes) {                                   \
        Vector even = *(Vector *)(out + k), odd = {0};                             \
        int n = 0;                                                                 \
        for (; n + 1 < from->count; n += 2) {                                      \
            even += from->values[n] * *(const Vector *)(from->rows[n] + k);        \
            odd += from->values[n + 1] * *(const Vector *)(from->rows[n + 1] + k); \
        }                                                                          \
        if (n < from->count) even += from->values[n] * *(const Vector *)(from->rows[n] + k); \
        *(Vector *)(out + k) = even + odd;                                         \
    }

INLINE void add_gathered(float *out, Gathered *from, int32_t width) {
    if (width % LANES == 0) ADD_ROWS(Widest, LANES)
    else ADD_ROWS(Floats4, 4)
    from->count = 0;
}

/* out += value x the feature's row, by the next `add_gathered` at the latest. */
INLINE void gather(float *out, Gathered *into, const Table *table, int32_t id, float value) {
    const float *row = row_in(table, id);
    for (int32_t k = 0; k < table->width && k < 64; k += 16) __builtin_prefetch(row + k);
    into->rows[into->count] = row, into->values[into->count] = value;
    into->count += (row != table->weights) & (value != 0);
    if (into->count == GATHERED) add_gathered(out, into, table->width);
}

/* Where a feature's row starts, which is made if need be. The spare rows are zeros. */
INLINE int64_t claim_row(Table *table, int32_t id) {
    if (!table->slots[id]) table->slots[id] = (int32_t)table->used++;
    return (int64_t)table->slots[id] * table->width;
}

/* The mean of the weights over time is weights - sums / clock. */
INLINE void change(Table *table, int64_t cell, float by) {
    table->weights[cell] += by;
    if (table->sums) table->sums[cell] += (float)table->clock * by;
}

#endif
