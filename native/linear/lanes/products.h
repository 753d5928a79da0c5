/* Multiplies a sparse row with a table, whose rows are `stride` floats apart. */

#if WIDTH == 1
#define Cell float /* Compilers keep a vector of one float in the integer registers. */
#else
#define Cell Floats
#endif
#define CELLS(table, id) ((Cell *)((table) + (int64_t)(id) * stride))
#define VALUE(at) (ones ? 1.0f : row.values[at])

INLINE void OWN(prefetch_line)(Row row, int64_t at, int ones) {
    __builtin_prefetch(row.ids + at);
    if (!ones) __builtin_prefetch(row.values + at);
}

/* Prefetches the cells of soon.ids[from..to), in the table and in up to two others. */
INLINE void OWN(prefetch_cells)(const float *table, int64_t stride, Prefetch ahead, int64_t from,
                                int64_t to) {
    for (int64_t at = from; at < to; at++) {
        int32_t id = ahead.soon.ids[at];
        __builtin_prefetch(CELLS(table, id));
        for (int t = 0; t < ahead.others; t++) __builtin_prefetch(CELLS(ahead.other[t], id));
    }
}

#if WIDTH == 1
/* A row of a dense matrix has the ids 0, 1, 2 and so on. With one lane, whole vectors of its values
 * can then meet whole vectors of a table. */
typedef float Eight __attribute__((vector_size(32), aligned(4), may_alias));
typedef int32_t EightIds __attribute__((vector_size(32), aligned(4), may_alias));
#define IN_ORDER ((EightIds){0, 1, 2, 3, 4, 5, 6, 7})

INLINE int is_dense(Row row, int64_t stride) {
    if (!row.values || stride != 1 || row.size < 8) return 0;
    if (row.ids[row.size - 1] != row.size - 1) return 0;
    const int32_t last = (int32_t)row.size - 8; /* The last vector overlaps the one before. */
    EightIds strays = *(const EightIds *)(row.ids + last) ^ (IN_ORDER + last);
    for (int32_t at = 0; at < last; at += 8)
        strays |= *(const EightIds *)(row.ids + at) ^ (IN_ORDER + at);
    const uint64_t __attribute__((may_alias)) *words = (const void *)&strays;
    return !(words[0] | words[1] | words[2] | words[3]);
}

INLINE float dense_dot(const float *table, Row row) {
    Eight sums[2] = {0};
    int64_t at = 0;
    for (; at + 16 <= row.size; at += 16) {
        const Eight *values = (const Eight *)(row.values + at);
        const Eight *cells = (const Eight *)(table + at);
        sums[0] += values[0] * cells[0], sums[1] += values[1] * cells[1];
    }
    if (at + 8 <= row.size) {
        sums[0] += *(const Eight *)(row.values + at) * *(const Eight *)(table + at);
        at += 8;
    }
    if (at < row.size) {
        const int64_t last = row.size - 8;
        const Eight products = *(const Eight *)(row.values + last) * *(const Eight *)(table + last);
        sums[1] += (Eight)((EightIds)products & (IN_ORDER >= (int32_t)(at - last)));
    }
    const Eight s = sums[0] + sums[1];
    const Floats4 half = (Floats4){s[0], s[1], s[2], s[3]} + (Floats4){s[4], s[5], s[6], s[7]};
    return (half[0] + half[2]) + (half[1] + half[3]);
}

/* Adds the row's values, or with `squares` their squares, times a factor. */
INLINE void dense_add(float *table, Row row, float factor, int squares) {
    int64_t at = 0;
    for (; at + 8 <= row.size; at += 8) {
        Eight values = *(const Eight *)(row.values + at);
        if (squares) values *= values;
        *(Eight *)(table + at) += values * factor;
    }
    if (at + 4 <= row.size) {
        Floats4 values = *(const Floats4 *)(row.values + at);
        if (squares) values *= values;
        *(Floats4 *)(table + at) += values * factor;
        at += 4;
    }
    for (int left = 0; left < 3 && at < row.size; left++, at++) {
        const float value = row.values[at];
        table[at] += (squares ? value * value : value) * factor;
    }
}
#endif

/* Computes out[PARTS] = row . table. Four sums hide the latency of the addition. The prefetches are
 * spread along the way, since in one burst they would stall on each other. */
INLINE void OWN(dot)(Floats *out, const float *table, int64_t stride, Row row, Prefetch ahead,
                     int ones) {
#if WIDTH == 1
    if (is_dense(row, stride)) {
        for (int64_t at = 0; at < ahead.later.size && at < 256; at += 16)
            OWN(prefetch_line)(ahead.later, at, ones);
        *(float *)out = dense_dot(table, row);
        return;
    }
#endif
    if (row.size > 128) ahead.soon = (Row){row.ids + 64, 0, row.size - 64};
    Cell sums[4][PARTS] = {0};
    int64_t at = 0, seen = 0;
    for (; at + 16 <= row.size; at += 16) {
        if (at < ahead.later.size + 15) OWN(prefetch_line)(ahead.later, at, ones);
        if (at + 16 <= ahead.soon.size) {
            OWN(prefetch_cells)(table, stride, ahead, at, at + 16);
            seen = at + 16;
        }
#pragma GCC unroll 16
        for (int k = 0; k < 16; k++)
            EACH_PART sums[k % 4][p] += VALUE(at + k) * CELLS(table, row.ids[at + k])[p];
    }
    for (int64_t rest = at; rest < ahead.later.size + 15 && rest < at + 1024; rest += 16)
        OWN(prefetch_line)(ahead.later, rest, ones);
    OWN(prefetch_cells)(table, stride, ahead, seen,
                        ahead.soon.size < seen + 64 ? ahead.soon.size : seen + 64);
    for (; at + 4 <= row.size; at += 4)
        for (int s = 0; s < 4; s++)
            EACH_PART sums[s][p] += VALUE(at + s) * CELLS(table, row.ids[at + s])[p];
    for (; at < row.size; at++) EACH_PART sums[0][p] += VALUE(at) * CELLS(table, row.ids[at])[p];
    EACH_PART ((Cell *)out)[p] = (sums[0][p] + sums[1][p]) + (sums[2][p] + sums[3][p]);
}

/* Computes table += row x factors[PARTS]. */
INLINE void OWN(add_row)(float *table, int64_t stride, Row row, const Floats *factors, int ones) {
    Cell steps[PARTS];
    EACH_PART steps[p] = ((const Cell *)factors)[p];
#if WIDTH == 1
    if (is_dense(row, stride)) {
        dense_add(table, row, steps[0], 0);
        return;
    }
#endif
#pragma GCC unroll 4
    for (int64_t at = 0; at < row.size; at++) {
        Cell *to = CELLS(table, row.ids[at]);
        float value = VALUE(at);
        EACH_PART to[p] += value * steps[p];
    }
}

/* Moves sums[PARTS] into totals[WIDTH]. It is called often, before the float sums lose digits. */
INLINE void OWN(flush_sums)(double *totals, Floats *sums) {
    for (int k = 0; k < WIDTH; k++) totals[k] += sums[k / SPAN][k % SPAN];
    EACH_PART sums[p] = (Floats){0};
}

#define FLUSH_NOW(n, count) ((n) % 128 == 127 || (n) == (count) - 1)
/* Gives the row that is visited so many places after the nth, or the nth near the end. */
#define AHEAD(places) row_at(&examples.rows, order[n + places < count ? n + places : n], ones)
#define PREFETCH(others, ...) ((Prefetch){AHEAD(2), AHEAD(5), others, {__VA_ARGS__}})
