/* Computes products with a transposed matrix, for the words of one class. */
#include "products.h"

enum { AHEAD_ROWS = 12 };

INLINE Floats4 folded(Floats vector) {
    union {
        Floats whole;
        Floats4 quarters[LANES / 4];
    } parts = {vector};
    for (int k = 1; k < LANES / 4; k++) parts.quarters[0] += parts.quarters[k];
    return parts.quarters[0];
}

INLINE Floats4 paired(Floats4 a, Floats4 b) {
    return (Floats4){a[0], a[2], b[0], b[2]} + (Floats4){a[1], a[3], b[1], b[3]};
}

/* A class's words are seldom in the cache, so this prefetches two later rows as it goes. */
INLINE void dot_tile(float *out, int64_t stride, const float *left, const float *const *right,
                     const float *later, int64_t width, int rows) {
    Floats sums[3][4] = {0};
    for (int64_t at = 0; at < width; at += LANES) {
        for (int k = 0; k < 2 * LANES; k += 16) __builtin_prefetch(later + 2 * at + k, 0, 2);
        for (int j = 0; j < 4; j++)
            for (int i = 0; i < rows; i++)
                sums[i][j] +=
                    *(const Floats *)(left + i * width + at) * *(const Floats *)(right[j] + at);
    }
    for (int i = 0; i < rows; i++)
        *(Floats4 *)(out + i * stride) = paired(paired(folded(sums[i][0]), folded(sums[i][1])),
                                                paired(folded(sums[i][2]), folded(sums[i][3])));
}

/* Computes out[rows, stride] = left[rows, width] x the transpose of right[columns, width]. It
 * writes columns in whole groups of four. */
KERNEL __attribute__((noinline)) void multiply_transposed(float *out, int64_t stride,
                                                          const float *left, const float *right,
                                                          int64_t rows, int64_t columns,
                                                          int64_t width) {
    for (int64_t column = 0; column < columns; column += 4) {
        const float *four[4];
        for (int j = 0; j < 4; j++)
            four[j] = right + (column + j < columns ? column + j : column) * width;
        for (int64_t i = 0; i < rows; i += 3) {
            float *to = out + i * stride + column;
            const float *later = four[0] + (AHEAD_ROWS + 2 * (i % 2)) * width;
            if (rows - i >= 3) dot_tile(to, stride, left + i * width, four, later, width, 3);
            if (rows - i == 2) dot_tile(to, stride, left + i * width, four, later, width, 2);
            if (rows - i == 1) dot_tile(to, stride, left + i * width, four, later, width, 1);
        }
    }
}

/* Writes the transpose of from[rows, width] to out[columns, stride], and leaves the rest alone. */
INLINE void transpose(float *out, int64_t stride, const float *from, int64_t rows, int64_t columns,
                      int64_t width) {
    for (int64_t first = 0; first < rows; first += 16)
        for (int64_t j = 0; j < columns; j++)
            for (int64_t i = first; i < first + 16 && i < rows; i++)
                out[j * stride + i] = from[i * width + j];
}

INLINE float squared_length(const float *row, int64_t width) {
    Floats sums = {0};
    for (const Floats *at = (const Floats *)row; at < (const Floats *)(row + width); at++)
        sums += *at * *at;
    return sum_lanes(sums);
}
