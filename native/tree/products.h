/* Multiplies rows of unit length with tables of 16 columns, whose rows are each one cache line. */

#define PARTS (TREE_WIDTH / LANES)
#define EACH_PART for (int p = 0; p < PARTS; p++)
#define LINE(table, i) ((Widest *)((table) + (int64_t)(i) * TREE_WIDTH))

INLINE void prefetch_nonzeros(UnitRow row) {
    for (int32_t at = 0; at < row.size && at < 256; at += 16) {
        __builtin_prefetch(row.ids + at);
        if (row.values) __builtin_prefetch(row.values + at);
    }
}

/* Computes out[PARTS] = row . table. Four sums hide the latency of the addition. */
INLINE void multiply_row(Widest *out, const float *table, UnitRow row) {
    Widest sums[4][PARTS] = {0};
    int32_t at = 0;
    if (row.values) {
        for (; at + 4 <= row.size; at += 4)
            for (int s = 0; s < 4; s++)
                EACH_PART sums[s][p] += row.values[at + s] * LINE(table, row.ids[at + s])[p];
        for (; at < row.size; at++)
            EACH_PART sums[0][p] += row.values[at] * LINE(table, row.ids[at])[p];
    } else {
        for (; at + 4 <= row.size; at += 4)
            for (int s = 0; s < 4; s++) EACH_PART sums[s][p] += LINE(table, row.ids[at + s])[p];
        for (; at < row.size; at++) EACH_PART sums[0][p] += LINE(table, row.ids[at])[p];
    }
    EACH_PART out[p] = row.scale * ((sums[0][p] + sums[1][p]) + (sums[2][p] + sums[3][p]));
}

/* Computes table += row x factors[PARTS]. */
INLINE void add_row(float *table, UnitRow row, const Widest *factors) {
    Widest steps[PARTS];
    EACH_PART steps[p] = row.scale * factors[p];
    if (row.values) {
#pragma GCC unroll 4
        for (int32_t at = 0; at < row.size; at++) {
            Widest *line = LINE(table, row.ids[at]);
            float value = row.values[at];
            EACH_PART line[p] += value * steps[p];
        }
    } else {
#pragma GCC unroll 4
        for (int32_t at = 0; at < row.size; at++) {
            Widest *line = LINE(table, row.ids[at]);
            EACH_PART line[p] += steps[p];
        }
    }
}

KERNEL void multiply_rows(float *products, const UnitRow *rows, int64_t count, const float *table) {
    for (int64_t n = 0; n < count; n++) {
        if (n + 2 < count) prefetch_nonzeros(rows[n + 2]);
        multiply_row(LINE(products, n), table, rows[n]);
    }
}

KERNEL void add_rows(float *table, const UnitRow *rows, int64_t count, const float *factors) {
    for (int64_t n = 0; n < count; n++) {
        if (n + 2 < count) prefetch_nonzeros(rows[n + 2]);
        add_row(table, rows[n], LINE(factors, n));
    }
}
